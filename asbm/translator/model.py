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
from asbm.data.picture import Picture, Reading, restore
from asbm.data.ranges import refuse_other_image_units
from asbm.data.scaling import ImageScaling, TableScaling
from asbm.data.settings import checked_axes
from asbm.data.tables import Table
from asbm.nets.two_way import place
from asbm.translator.job import Job, Outputs
from asbm.translator.model_file import Card, write_model
from asbm.translator.pictures import translate_images, whole_results
from asbm.translator.rows import translate_table
from asbm.translator.writing import write_images, write_tables

PathLike = str | os.PathLike[str]


class Model:
    """A stochastic map each way between two domains.

    Results come in the input's type, layout and size, and in the other domain's units. A table
    file gives a data frame, and a folder an array in order of file name (a list, if sizes differ).
    """

    origin: Path | None = None
    """The run folder or file that it was loaded from."""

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
        axes: str | None = None,
    ) -> Any:
        """One translation of each image or row of ``x``. ``ode`` takes DSBM's probability flow.

        ``axes`` names one sample's axes, such as "ZYX", where the data does not say.
        """
        return self._outputs(x, self.job(backward, seed, nfe, ode), axes)[""]

    def sample(
        self, x: Data, samples: int, axes: str | None = None, **options: Any
    ) -> tuple[list[Any], Any]:
        """Several translations of ``x``, and their standard deviation. Options as in translate."""
        if samples < 2:
            raise InputError("A spread needs at least 2 samples.")
        *results, spread = self._outputs(x, self.job(samples=samples, **options), axes).values()
        return results, spread

    def trajectory(self, x: Data, axes: str | None = None, **options: Any) -> list[Any]:
        """The states at times ``1 / nfe, ..., 1``. The last is what ``translate`` gives."""
        return list(self._outputs(x, self.job(trajectory=True, **options), axes).values())

    def write(
        self,
        x: Data,
        output: PathLike,
        overwrite: bool = False,
        axes: str | None = None,
        **options: Any,
    ) -> None:
        """Translate into a folder or a file, as a stream. ``options`` are those of ``job``."""
        job, output = self.job(**options), Path(output).expanduser()
        data = self._open(x, job.direction, axes)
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
        if ode and self.card.config["method"] != "dsbm":
            raise InputError("Only a DSBM model has a probability-flow ODE.")
        nfe = self.sampler.nfe if nfe is None else nfe
        direction = Direction(bool(backward))
        options = (int(seed), nfe, samples, trajectory, ode, self.card.model_dump_json())
        return Job(self._fast, self.device, direction, *options)

    def reading(self, side: int, axes: str | None = None) -> Reading:
        """How to read images of one domain: by ``axes``, or as in training."""
        axes = axes or self.card.config["data"].get("axes")
        levels = self.scaling.levels[side] if isinstance(self.scaling, ImageScaling) else None
        return Reading(axes and checked_axes(axes), levels.channels if levels else None)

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

    def _open(self, x: Data, side: int, axes: str | None) -> Collection:
        if isinstance(self.scaling, TableScaling):
            data = open_data(x, "the input")
            if isinstance(data, Images):
                raise InputError(f"This model translates tables, and {data.label} holds images.")
            return data
        levels, reading = self.scaling.levels[side], self.reading(side, axes)
        grey = levels.channels == 1
        if isinstance(x, np.ndarray | Tensor) and x.ndim >= 3:
            channels = x.shape[0 if isinstance(x, Tensor) else 2]
            if x.ndim == len(reading.axes or "") or (
                x.ndim == 3 and channels == levels.channels > 1
            ):
                raise InputError(f"Shape {tuple(x.shape)} looks like one sample. Pass x[None].")
        images = open_data(x, "the input", reading, image_axes=2 if grey else 3)
        if isinstance(images, Table):
            raise InputError(
                f"This model translates images (N x H x W [x C]), and {images.label} is a table."
            )
        if self.scaling.bounded:
            refuse_other_image_units(images, levels, side)
        return images

    def _outputs(self, x: Data, job: Job, axes: str | None) -> Outputs[Any]:
        data = self._open(x, job.direction, axes)
        if isinstance(data, Table) and isinstance(self.scaling, TableScaling):
            frames = {
                k: table.frame for k, table in translate_table(job, self.scaling, data).items()
            }
            if not isinstance(x, np.ndarray | Tensor):
                return frames
            return {k: _like(frame.to_numpy().reshape(x.shape), x) for k, frame in frames.items()}
        assert isinstance(data, Images) and isinstance(self.scaling, ImageScaling)
        results = [x for _, x in whole_results(translate_images(job, self.scaling, data))]
        return {
            label: _gather([result[label] for result in results], x) for label in job.all_labels
        }


def _gather(pictures: list[Picture], x: Data) -> Any:
    """An array's results have its axes. Those of files are [slices x] H x W [x C]."""
    if not isinstance(x, np.ndarray | Tensor):
        grey = pictures[0].pixels.shape[-1] == 1
        images = [picture.pixels[..., 0] if grey else picture.pixels for picture in pictures]
        return images if len({image.shape for image in images}) > 1 else np.stack(images)
    stack, (_, axes) = np.stack([restore(p)[0] for p in pictures]), restore(pictures[0])
    given = pictures[0].form.axes
    if "C" in given and "C" not in axes:
        stack = np.expand_dims(stack, 1 + given.index("C"))
    elif "C" in axes and "C" not in given and isinstance(x, Tensor):
        stack = np.moveaxis(stack, -1, 1)
    return _like(stack, x)


def _like(values: np.ndarray, x: Data) -> np.ndarray | Tensor:
    """On the input's device, and in its float type if both are floats."""
    if isinstance(x, Tensor):
        y = torch.from_numpy(np.array(values, order="C")).to(x.device)
        return y.to(x.dtype) if x.is_floating_point() and y.is_floating_point() else y
    both_floats = isinstance(x, np.ndarray) and x.dtype.kind == values.dtype.kind == "f"
    return np.array(values, getattr(x, "dtype", None) if both_floats else None, order="C")
