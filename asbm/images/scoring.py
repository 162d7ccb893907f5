"""Scoring images as a stream: only their features are ever kept."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, repeat

import numpy as np
import torch
from torch import Tensor

from asbm.bridges.pairs import BOTH, Direction
from asbm.data.job import Job, Outputs
from asbm.data.scoring import Batches, Scorer, evenly
from asbm.images.likeness import psnr, ssim, structure
from asbm.images.networks import FeatureNetwork
from asbm.images.resizing import pad_to, resize
from asbm.images.scaling import ImageScaling
from asbm.images.sets import Images
from asbm.images.translation import read_item, translate_images
from asbm.metrics.features import frechet_distance, kernel_distance, precision_recall
from asbm.metrics.pictures import as_rgb, grid
from asbm.metrics.results import Scores
from asbm.metrics.verdict import COLOUR_MATCHING
from asbm.restyle.colours import Colours, recolour
from asbm.system.files import atomic, cache_folder

BATCH = 16
DIVERSITY_INPUTS, FEWEST_SCORED = 32, 300
PASSES = 8
"""Through the network, for one model: each way, its outputs and three rows that give the scale."""
SHOWN, SHOWN_SAMPLES, SHOWN_STATES, SHOWN_WIDTH = 12, 5, 5, 1280
PAIRED_MARGIN = 0.25


@dataclass
class ImageScorer(Scorer[Images]):
    """Images are compared at ``scaling``'s size: resized, or if it is tiled, cropped centrally."""

    scaling: ImageScaling
    network: FeatureNetwork
    is_inception: bool
    lpips: Callable[[Tensor, Tensor], Tensor] | None
    lpips_name: str
    _known: dict[tuple[object, ...], Tensor] = field(default_factory=dict)

    @property
    def protocol(self) -> dict[str, str]:
        height, width = self.scaling.size
        how = "cropped" if self.scaling.tiled else "resized"
        return {
            "images": f"{how} to {width} x {height}, 8-bit RGB for the networks",
            "features": f"{self.network.protocol}; weights {self.network.digest}",
            "KID": "over all pairs, not subsets",
            "precision, recall": "3 nearest neighbours in those features",
            "structure": "correlation of input and output edge strength, on 2 x 2 means",
            "PSNR, SSIM": "against the test image of the same name, where the test sets are paired",
            COLOUR_MATCHING: "the optimal affine map between the colours of the "
            + ("training sets" if self.other_real else "test sets themselves"),
            "MSD": "mean squared distance from input to output, pixels on [-1, 1]",
            "LPIPS": f"backbone {self.lpips_name}, from input to output",
            "spread": "a pixel's deviation between samples of one input, on [-1, 1]",
            "diversity": f"LPIPS between two samples, for up to {DIVERSITY_INPUTS} inputs",
        }

    @property
    def quality(self) -> str:
        return "FID" if self.is_inception else "Fréchet"

    @property
    def affordable(self) -> int:
        return self.network.affordable

    @property
    def enough(self) -> int | None:
        """FID is compared across papers, and depends on the count, so it takes every sample."""
        return None if self.is_inception else max(FEWEST_SCORED, self.affordable // PASSES)

    def view(self, data: Images, side: int) -> Iterator[Tensor]:
        for indices in batched(range(len(data)), BATCH):
            yield self._encode(
                (read_item(self.scaling, data, side, i).picture.pixels for i in indices), side
            )

    def baselines(self, direction: Direction) -> dict[str, Callable[[Tensor], Tensor]]:
        colour_map = self._colours[direction].map_to(self._colours[direction.opposite])
        return {COLOUR_MATCHING: lambda x: recolour(x, *colour_map).clamp(-1, 1)}

    @torch.inference_mode()
    def unchanged(
        self, data: Images, its_side: int, inputs: Images | None, real: Images, side: int
    ) -> Scores:
        made = self._features(data, its_side)
        return self.score(self.view(data, its_side), inputs, real, side, True, made)

    def translate(self, job: Job, data: Images) -> Iterator[Outputs[Tensor]]:
        for items in batched(translate_images(job, job.codec.scaling, data), BATCH):
            results = [
                item.restored() if self.scaling.tiled else item.outputs or {} for item in items
            ]
            yield {
                k: self._encode((r[k] for r in results), job.direction.opposite)
                for k in job.moments
            }

    @torch.inference_mode()
    def score(
        self,
        outputs: Batches,
        inputs: Images | None,
        real: Images,
        side: int,
        quick: bool,
        made: Tensor | None = None,
    ) -> Scores:
        """``made`` is the outputs' features, if they are already known."""
        features, each = [] if made is None else [made], defaultdict[str, list[float]](list)
        truth = _namesakes(inputs, self.test[side]) if inputs and self._paired else None
        views = (
            self.view(data, its_side) if data else repeat(None)
            for data, its_side in ((inputs, 1 - side), (truth, side))
        )
        for y, x, right in zip(outputs, *views, strict=False):
            if made is None:
                features.append(self.network.embed(as_rgb(y)))
            if right is not None:
                each["PSNR"] += psnr(y, right).tolist()
                each["SSIM"] += ssim(y, right).tolist()
            if x is not None:
                each["structure"] += structure(x, y).tolist()
                each["MSD"] += (x - y).square().mean((1, 2, 3)).tolist()
                each["LPIPS"] += [] if quick else self._perceptual(x, y)
        made, reference = torch.cat(features), self._features(real, side)
        scores = {
            self.quality: frechet_distance(made, reference),
            "KID": kernel_distance(made, reference),
        }
        scores["precision"], scores["recall"] = precision_recall(made, reference)
        return scores | {name: float(np.mean(x)) for name, x in each.items() if x}

    @torch.inference_mode()
    def extras(self, job: Job) -> Scores:
        inputs = evenly(self.test[job.direction], DIVERSITY_INPUTS)
        batches = self.translate(replace(job, samples=2), inputs)
        pairs = [tuple(batch.values()) for batch in batches]
        variances = torch.cat([(a - b).square().mean((1, 2, 3)) / 2 for a, b in pairs])
        scores = {"spread": float(variances.mean().sqrt())}
        perceptual = [distance for pair in pairs for distance in self._perceptual(*pair)]
        return scores | ({"diversity": float(np.mean(perceptual))} if perceptual else {})

    def inputs_of(self, outputs: Images, direction: Direction) -> Images | None:
        inputs = self.test[direction]
        return None if inputs is self.test[direction.opposite] else _namesakes(outputs, inputs)

    def gallery(
        self, jobs: dict[str, Job], outputs: dict[str, Images], direction: Direction
    ) -> list[tuple[str, np.ndarray]]:
        count, side = max(2, min(SHOWN, SHOWN_WIDTH // self.scaling.size[1])), direction.opposite
        shown = evenly(self.test[direction], count)
        inputs = next(self.view(shown, direction))
        first, samples, paths, apart = {"inputs": inputs}, [], [], []
        for name, job in jobs.items():
            results = list(
                next(self.translate(replace(job, samples=SHOWN_SAMPLES), shown)).values()
            )
            states = list(next(self.translate(replace(job, trajectory=True), shown)).values())
            times = np.unique(np.ceil(np.linspace(0, len(states), SHOWN_STATES)[1:]).astype(int))
            first[name] = results[0]
            samples.append(
                (f"{name}: inputs, then {SHOWN_SAMPLES} samples of each", grid([inputs, *results]))
            )
            caption = f"{name}: inputs, then the state after step {', '.join(map(str, times))}"
            paths.append((caption, grid([inputs, *(states[n - 1] for n in times)])))
        for name, data in outputs.items():
            if self.inputs_of(data, direction) and (same := _namesakes(shown, data)):
                first[name] = next(self.view(same, side))
                continue
            own, real = (evenly(x, count) for x in (data, self.test[side]))
            rows = [next(self.view(x, side)) for x in (own, real)]
            apart.append((f"{name}, above unrelated real images", grid(rows)))
        if len(first) == 1:
            return apart
        first[COLOUR_MATCHING] = self.baselines(direction)[COLOUR_MATCHING](inputs)
        if self._paired and (truth := _namesakes(shown, self.test[side])):
            first["the truth"] = next(self.view(truth, side))
        together = f"From the top: {'; '.join(first)}", grid(list(first.values()))
        return [together, *apart, *samples, *paths]

    @cached_property
    def _colours(self) -> list[Colours]:
        return [Colours.of(self.view((self.other_real or self.test)[d], d)) for d in BOTH]

    @cached_property
    def _paired(self) -> bool:
        """Sets are often numbered alike by chance, so namesakes must also share their edges."""
        source, target = self.test
        if source is target or not (_namesakes(source, target) and _namesakes(target, source)):
            return False
        some = evenly(source, BATCH)
        x, y = next(self.view(some, 0)), next(self.view(_namesakes(some, target) or target, 1))
        own, other = (float(structure(x, partners).median()) for partners in (y, y.roll(1, 0)))
        return own - other > PAIRED_MARGIN * (1 - other) > 0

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

    def _features(self, real: Images, side: int) -> Tensor:
        """Cached under the pixels' own digest, so that neither a move nor an edit misleads."""
        key = (real.label, side, *real.names, *real.slices)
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


def _namesakes(wanted: Images, among: Images) -> Images | None:
    """The image in ``among`` that has the name of each, whatever its format, if all have one."""
    places = {stem: i for i, stem in enumerate(_stems(among))}
    stems = _stems(wanted)
    return among.subset([places[stem] for stem in stems]) if places.keys() >= {*stems} else None


def _stems(images: Images) -> list[tuple[str, int | None]]:
    return [(os.path.splitext(n)[0], at) for n, at in zip(images.names, images.slices, strict=True)]
