"""Scoring images as a stream: only their features are ever kept."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from asbm.core.files import atomic
from asbm.core.pairs import Direction
from asbm.data.cache import cache_folder
from asbm.data.images import Images
from asbm.data.overlap import batched
from asbm.data.resizing import pad_to, resize
from asbm.data.scaling import ImageScaling
from asbm.evaluation.bench import Batches, Bench, evenly
from asbm.evaluation.feature_metrics import frechet_distance, kernel_distance, precision_recall
from asbm.evaluation.networks import FeatureNetwork
from asbm.evaluation.pictures import as_rgb, grid
from asbm.evaluation.results import Scores
from asbm.translator.job import Job, Outputs
from asbm.translator.model import Model
from asbm.translator.pictures import read_item, translate_images

BATCH = 16
DIVERSITY_INPUTS = 32
SHOWN, SHOWN_SAMPLES, SHOWN_STATES = 12, 5, 5


@dataclass
class ImageBench(Bench[Images]):
    """Images are compared at ``scaling``'s size: resized, or if it is tiled, cropped centrally."""

    scaling: ImageScaling
    network: FeatureNetwork
    is_inception: bool
    lpips: Callable[[Tensor, Tensor], Tensor] | None
    lpips_name: str
    _known: dict[tuple[str, int, int], Tensor] = field(default_factory=dict)

    @property
    def protocol(self) -> dict[str, str]:
        height, width = self.scaling.size
        how = "cropped" if self.scaling.tiled else "resized"
        return {
            "images": f"{how} to {width} x {height}, 8-bit RGB for the networks",
            "features": f"{self.network.protocol}; weights {self.network.digest}",
            "KID": "over all pairs, not subsets",
            "precision, recall": "3 nearest neighbours in those features",
            "MSD": "mean squared distance from input to output, pixels on [-1, 1]",
            "LPIPS": f"backbone {self.lpips_name}, from input to output",
            "diversity": f"LPIPS between two samples, for up to {DIVERSITY_INPUTS} inputs",
        }

    @property
    def quality(self) -> str:
        return "FID" if self.is_inception else "Fréchet"

    def view(self, data: Images, side: int) -> Iterator[Tensor]:
        for indices in batched(range(len(data)), BATCH):
            yield self._encode(
                (read_item(self.scaling, data, side, i).picture.pixels for i in indices), side
            )

    def translate(self, model: Model, job: Job, data: Images) -> Iterator[Outputs[Tensor]]:
        assert isinstance(model.scaling, ImageScaling)
        for items in batched(translate_images(job, model.scaling, data), BATCH):
            results = [item.outputs or {} for item in items]
            yield {
                k: self._encode((r[k] for r in results), job.direction.opposite) for k in job.labels
            }

    @torch.inference_mode()
    def score(
        self, outputs: Batches, inputs: Batches | None, real: Images, side: int, quick: bool
    ) -> Scores:
        features, squares, perceptual = [], [], []
        for y, x in zip(outputs, repeat(None) if inputs is None else inputs, strict=False):
            features.append(self.network.embed(as_rgb(y)))
            if x is not None:
                squares += (x - y).square().mean((1, 2, 3)).tolist()
                perceptual += [] if quick else self._perceptual(x, y)
        made, reference = torch.cat(features), self._reference(real, side)
        scores = {
            self.quality: frechet_distance(made, reference),
            "KID": kernel_distance(made, reference),
        }
        scores["precision"], scores["recall"] = precision_recall(made, reference)
        return scores | {
            k: float(np.mean(x)) for k, x in (("MSD", squares), ("LPIPS", perceptual)) if x
        }

    @torch.inference_mode()
    def extras(self, model: Model, direction: Direction, nfe: int, seed: int) -> Scores:
        if self.lpips is None:
            return {}
        job = model.job(bool(direction), seed, nfe, samples=2)
        batches = self.translate(model, job, evenly(self.test[direction], DIVERSITY_INPUTS))
        return {
            "diversity": float(
                np.mean([d for pair in batches for d in self._perceptual(*pair.values())])
            )
        }

    def inputs_of(self, outputs: Images, direction: Direction) -> Images | None:
        inputs = self.test[direction]
        places = {os.path.splitext(name)[0]: i for i, name in enumerate(inputs.names)}
        stems = [os.path.splitext(name)[0] for name in outputs.names]
        known = inputs is not self.test[direction.opposite] and all(
            stem in places for stem in stems
        )
        return inputs.subset([places[stem] for stem in stems]) if known else None

    def gallery(
        self, models: dict[str, Model], direction: Direction
    ) -> list[tuple[str, np.ndarray]]:
        shown = evenly(self.test[direction], SHOWN)
        inputs = next(self.view(shown, direction))
        first, samples, paths = [inputs], [], []
        for name, model in models.items():
            job = model.job(bool(direction), samples=SHOWN_SAMPLES)
            results = list(next(self.translate(model, job, shown)).values())
            states = list(
                next(
                    self.translate(model, model.job(bool(direction), trajectory=True), shown)
                ).values()
            )
            times = np.unique(np.ceil(np.linspace(0, len(states), SHOWN_STATES)[1:]).astype(int))
            first.append(results[0])
            samples.append(
                (f"{name}: inputs, then {SHOWN_SAMPLES} samples of each", grid([inputs, *results]))
            )
            caption = f"{name}: inputs, then the state after step {', '.join(map(str, times))}"
            paths.append((caption, grid([inputs, *(states[n - 1] for n in times)])))
        return [
            (f"The same inputs (top row) through: {'; '.join(models)}", grid(first)),
            *samples,
            *paths,
        ]

    def _encode(self, images: Iterable[np.ndarray], side: int) -> Tensor:
        return self.scaling.encode(np.stack([self._framed(pixels) for pixels in images]), side)

    def _framed(self, pixels: np.ndarray) -> np.ndarray:
        height, width = size = self.scaling.size
        if not self.scaling.tiled:
            return resize(pixels, size)
        pixels = pad_to(pixels, size)
        top, left = (pixels.shape[0] - height) // 2, (pixels.shape[1] - width) // 2
        return pixels[top : top + height, left : left + width].copy()

    def _perceptual(self, a: Tensor, b: Tensor) -> list[float]:
        return (
            self.lpips(as_rgb(a) / 127.5 - 1, as_rgb(b) / 127.5 - 1).tolist() if self.lpips else []
        )

    def _reference(self, real: Images, side: int) -> Tensor:
        """Cached under the pixels' own digest, so that neither a move nor an edit misleads."""
        key = (real.label, len(real), side)
        if key not in self._known:
            digest = hashlib.sha256(
                f"{self.network.protocol} {self.network.digest} {self.scaling.size}".encode()
            )
            for x in self.view(real, side):
                digest.update(as_rgb(x).byte().numpy().tobytes())
            path = cache_folder("features") / f"{digest.hexdigest()}.npy"
            if not path.exists():
                features = torch.cat([self.network.embed(as_rgb(x)) for x in self.view(real, side)])
                with atomic(path) as scratch:
                    np.save(scratch, features.numpy())
            self._known[key] = torch.from_numpy(np.load(path))
        return self._known[key]
