"""One direction's whole chain as a file that needs neither this package nor Python."""

import copy
import logging
import math
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asbm.core.errors import InputError
from asbm.core.files import atomic
from asbm.core.pairs import Direction
from asbm.data.scaling import HEADROOM, ImageScaling, TableScaling
from asbm.nets.two_way import TwoWay
from asbm.translator.model import Model

log = logging.getLogger("asbm")

TOLERANCE = 1e-4
CHECKED_BATCHES = (1, 7)
Runner = Callable[[Tensor, Tensor], Tensor]


class GivenNoise:
    """Serves a chain's draws, in order, from the columns of one (N, size) input."""

    def __init__(self, numbers: Tensor | None) -> None:
        self.numbers, self.used = numbers, 0

    def like(self, x: Tensor) -> Tensor:
        return self._next(x, x.shape[1:])

    def latent(self, x: Tensor, size: int) -> Tensor:
        return self._next(x, (size,))

    def _next(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        first, self.used = self.used, self.used + math.prod(shape)
        if self.numbers is None:  # only counting
            return x.new_zeros(x.shape[0], *shape)
        return self.numbers[:, first : self.used].reshape(x.shape[0], *shape)


class Program(nn.Module):
    """``(x, noise) -> y`` in float32 and the data's units, with 8-bit images on [0, 1]."""

    centre_in: Tensor
    radius_in: Tensor
    centre_out: Tensor
    radius_out: Tensor

    def __init__(self, model: Model, backward: bool = False, nfe: int | None = None) -> None:
        super().__init__()
        job, self.space = model.job(backward, nfe=nfe), model.scaling.space
        self.route, self.nfe = (job.direction,), job.nfe
        self.sampler = copy.deepcopy(model.sampler).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        for part in self.sampler.modules():
            if isinstance(part, TwoWay):
                part.dtype, part.max_rows = torch.float32, None
        for end, side in (("in", job.direction), ("out", job.direction.opposite)):
            for name, values in zip(("centre", "radius"), _units(model.scaling, side), strict=True):
                per_channel = torch.tensor(values, dtype=torch.float32)
                self.register_buffer(
                    f"{name}_{end}", per_channel.reshape(-1, *[1] * (len(self.space.shape) - 1))
                )
        counter = GivenNoise(None)
        self.sampler(torch.zeros(1, *self.space.shape), self.route, counter, self.nfe)
        self.noise_size = max(1, counter.used)
        self.eval()

    def forward(self, x: Tensor, noise: Tensor) -> Tensor:
        x = (x - self.centre_in) * torch.where(self.radius_in != 0, 1 / self.radius_in, 0)
        x = x.clamp(-HEADROOM, HEADROOM) if self.space.bounded else x
        y = self.sampler(x.expand(-1, *self.space.shape), self.route, GivenNoise(noise), self.nfe)
        y = y.mean(1, keepdim=True) if len(self.centre_out) < y.shape[1] else y
        return self.centre_out + self.radius_out * (y.clamp(-1, 1) if self.space.bounded else y)

    def example(self, rows: int) -> tuple[Tensor, Tensor]:
        generator = torch.Generator().manual_seed(rows)
        unit = torch.rand(rows, len(self.centre_in), *self.space.shape[1:], generator=generator)
        noise = torch.randn(rows, self.noise_size, generator=generator)
        return self.centre_in + self.radius_in * (2 * unit - 1), noise


def export(
    model: Model,
    output: Path,
    backward: bool = False,
    nfe: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a .onnx or .pt2 file, or both into a folder. Each is kept only if it matches."""
    writers = {".onnx": _write_onnx, ".pt2": _write_pt2}
    name = Direction(backward).name.lower()
    paths = [output] if output.suffix in writers else [output / (name + end) for end in writers]
    for path in paths:
        if path.exists() and not overwrite:
            raise InputError(f"Already there: {path}. Write elsewhere, or pass --overwrite.")
        if path.suffix == ".onnx" and not all(map(find_spec, ("onnxscript", "onnxruntime"))):
            raise InputError('ONNX needs its libraries. In the checkout: pip install ".[export]"')
    program, batch = Program(model, backward, nfe), torch.export.Dim("batch")
    x, noise = program.example(2)
    traced = torch.export.export(program, (x, noise), dynamic_shapes=({0: batch}, {0: batch}))
    for node in traced.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names this machine's folders
    for path in paths:
        with atomic(path) as scratch, warnings.catch_warnings(action="ignore"):
            run = writers[path.suffix](traced, scratch)
            error = max(_error(program, run, rows) for rows in CHECKED_BATCHES)
            if not error <= TOLERANCE:
                raise InputError(
                    f"{path} would differ from the model by {error:.1e}, so it is not kept."
                )
        shape = ", ".join(map(str, x.shape[1:]))
        log.info(
            "Wrote %s: x (N, %s), noise (N, %d); matches to %.0e.",
            path,
            shape,
            noise.shape[1],
            error,
        )


def _units(scaling: ImageScaling | TableScaling, side: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(scaling, TableScaling):
        return np.array(scaling.mean), np.array(scaling.deviation)
    levels = scaling.levels[side]
    centre, radius = levels.centre_and_radius()
    return (centre / 255, radius / 255) if levels.dtype == "uint8" else (centre, radius)


def _error(program: Program, run: Runner, rows: int) -> float:
    """Relative to each output's own magnitude, where that is above 1."""
    inputs = program.example(rows)
    magnitude = (program.centre_out.abs() + program.radius_out.abs()).clamp(min=1)
    return float(((run(*inputs) - program(*inputs)) / magnitude).abs().max())


def _write_pt2(traced: torch.export.ExportedProgram, path: Path) -> Runner:
    torch.export.save(traced, path)
    return torch.export.load(path).module()


def _write_onnx(traced: torch.export.ExportedProgram, path: Path) -> Runner:
    import onnxruntime

    converted = torch.onnx.export(
        traced, input_names=["x", "noise"], output_names=["y"], verbose=False
    )
    assert converted is not None
    converted.save(path, external_data=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda x, noise: torch.from_numpy(
        session.run(None, {"x": x.numpy(), "noise": noise.numpy()})[0]
    )
