"""The trained model that ``asbm.fit`` and ``asbm.load`` return."""

import copy
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asbm.core.errors import InputError
from asbm.core.hardware import Precision, pick_dtype, tune
from asbm.core.method import Sampler
from asbm.core.pairs import Direction
from asbm.data.images import Images
from asbm.data.inputs import Collection, Data, open_data
from asbm.data.scaling import ImageScaling, TableScaling
from asbm.data.tables import Table
from asbm.nets.two_way import place
from asbm.translator.job import Job, Outputs
from asbm.translator.model_file import Card, write_model
from asbm.translator.pictures import translate_images
from asbm.translator.rows import translate_table
from asbm.translator.writing import write_images, write_tables

PathLike = str | os.PathLike[str]


class Model:
    """A stochastic map each way between two domains.

    Results come in the input's type, layout and size, and in the other domain's units. A table
    file gives a data frame, and a folder an array in order of file name (a list, if sizes differ).
    """

    def __init__(
        self, sampler: Sampler, card: Card, device: torch.device, precision: Precision = "auto"
    ) -> None:
        self.sampler, self.card, self.device = sampler.eval().requires_grad_(False), card, device
        self.scaling = scaling = card.scaling
        # bf16 has eight bits, which is enough only for 8-bit images.
        coarse = isinstance(scaling, ImageScaling) and all(
            x.dtype == "uint8" for x in scaling.levels
        )
        self.dtype = pick_dtype(device, precision if coarse or precision != "auto" else "fp32")
        tune(device)
        place(sampler, scaling.space.shape, device, self.dtype)

    def translate(
        self,
        x: Data,
        backward: bool = False,
        seed: int = 0,
        nfe: int | None = None,
        ode: bool = False,
    ) -> Any:
        """One translation of each image or row of ``x``. ``ode`` takes DSBM's probability flow."""
        return self._outputs(x, self.job(backward, seed, nfe, ode))[""]

    def sample(self, x: Data, samples: int, **options: Any) -> tuple[list[Any], Any]:
        """Several translations of ``x``, and their standard deviation. Options as in translate."""
        if samples < 2:
            raise InputError("A spread needs at least 2 samples.")
        *results, spread = self._outputs(x, self.job(samples=samples, **options)).values()
        return results, spread

    def trajectory(self, x: Data, **options: Any) -> list[Any]:
        """The states at times ``1 / nfe, ..., 1``. The last is what ``translate`` gives."""
        return list(self._outputs(x, self.job(trajectory=True, **options)).values())

    def write(self, x: Data, output: PathLike, overwrite: bool = False, **options: Any) -> None:
        """Translate into a folder or a file, as a stream. ``options`` are those of ``job``."""
        job, output = self.job(**options), Path(output).expanduser()
        data = self._open(x, job.direction)
        origin = Path(x).expanduser() if isinstance(x, str | os.PathLike) else None
        if isinstance(data, Images) and isinstance(self.scaling, ImageScaling):
            write_images(job, self.scaling, data, origin, output, overwrite)
        elif isinstance(data, Table) and isinstance(self.scaling, TableScaling):
            write_tables(job, self.scaling, data, origin, output, overwrite)

    def save(self, path: PathLike) -> None:
        write_model(Path(path).expanduser(), self.sampler, self.card)

    def job(
        self,
        backward: bool = False,
        seed: int = 0,
        nfe: int | None = None,
        ode: bool = False,
        samples: int = 1,
        trajectory: bool = False,
    ) -> Job:
        if (backward or ode) and self.forward_only:
            raise InputError("This model was trained forward only.")
        nfe = self.sampler.nfe if nfe is None else nfe
        direction = Direction(bool(backward))
        return Job(self._fast, self.device, direction, int(seed), nfe, samples, trajectory, ode)

    @property
    def forward_only(self) -> bool:
        return bool(self.card.config["schedule"]["forward_only"])

    @cached_property
    def _fast(self) -> Sampler:
        """Autocast would otherwise convert every weight again on every call."""
        if self.dtype == torch.float32:
            return self.sampler
        sampler = copy.deepcopy(self.sampler)
        for layer in sampler.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(self.dtype)
        return sampler

    def _open(self, x: Data, side: int) -> Collection:
        if isinstance(self.scaling, TableScaling):
            data = open_data(x, "the input")
            if isinstance(data, Images):
                raise InputError(f"This model translates tables, and {data.label} holds images.")
            return data
        grey = self.scaling.levels[side].channels == 1
        if isinstance(x, np.ndarray | Tensor) and x.ndim == 3:
            channels = x.shape[0 if isinstance(x, Tensor) else 2]
            if not grey and channels == self.scaling.levels[side].channels:
                raise InputError(f"Shape {tuple(x.shape)} looks like one image. Pass x[None].")
        images = open_data(x, "the input", image_axes=2 if grey else 3)
        if isinstance(images, Table):
            raise InputError(
                f"This model translates images (N x H x W [x C]), and {images.label} is a table."
            )
        return images

    def _outputs(self, x: Data, job: Job) -> Outputs[Any]:
        data = self._open(x, job.direction)
        if isinstance(data, Table) and isinstance(self.scaling, TableScaling):
            frames = {
                k: table.frame for k, table in translate_table(job, self.scaling, data).items()
            }
            if not isinstance(x, np.ndarray | Tensor):
                return frames
            return {k: _like(frame.to_numpy().reshape(x.shape), x) for k, frame in frames.items()}
        assert isinstance(data, Images) and isinstance(self.scaling, ImageScaling)
        results = [item.restored() for item in translate_images(job, self.scaling, data)]
        return {
            label: _gather([result[label] for result in results], x) for label in job.all_labels
        }


def _gather(images: list[np.ndarray], x: Data) -> Any:
    has_channel_axis = isinstance(x, np.ndarray | Tensor) and x.ndim == 4
    if images[0].shape[2] == 1 and not has_channel_axis:
        images = [image[..., 0] for image in images]
    if len({image.shape for image in images}) > 1:
        return images
    stack = np.stack(images)
    return _like(
        np.moveaxis(stack, 3, 1) if isinstance(x, Tensor) and stack.ndim == 4 else stack, x
    )


def _like(values: np.ndarray, x: Data) -> np.ndarray | Tensor:
    """On the input's device, and in its float type if both are floats."""
    if isinstance(x, Tensor):
        y = torch.from_numpy(np.array(values, order="C")).to(x.device)
        return y.to(x.dtype) if x.is_floating_point() and y.is_floating_point() else y
    both_floats = isinstance(x, np.ndarray) and x.dtype.kind == values.dtype.kind == "f"
    return np.array(values, getattr(x, "dtype", None) if both_floats else None, order="C")
