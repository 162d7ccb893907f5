"""One direction's whole chain as a file that needs neither this package nor Python."""

import copy
import logging
import math
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from asbm.bridges.pairs import Direction
from asbm.nets.autoencoder import ImageAutoencoder
from asbm.nets.two_way import TwoWay
from asbm.runs.model import Model
from asbm.system.errors import InputError
from asbm.system.files import PathLike, atomic
from asbm.system.randomness import KeyedNoise

log = logging.getLogger("asbm")

TOLERANCE = 1e-4
CHECKED_BATCHES = (1, 7)
Runner = Callable[..., Tensor]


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
    """``(x, noise[, labels]) -> y`` in float32 and the data's units; 8-bit images are on [0, 1]."""

    def __init__(self, model: Model, backward: bool = False, nfe: int | None = None) -> None:
        super().__init__()
        job = model.job(backward, nfe=nfe)
        self.side, self.nfe, self.codec = job.direction, job.nfe, copy.deepcopy(model.codec).float()
        self.sampler = copy.deepcopy(model.sampler).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        for part in self.sampler.modules():
            if isinstance(part, TwoWay):
                part.dtype, part.max_rows = torch.float32, None
            if isinstance(part, ImageAutoencoder):
                part.dtype = torch.float32
        counter, self.noise_size = GivenNoise(None), 0
        x, _, *labels = self.example(2)
        self._translate(x, counter, *labels)
        self.noise_size = max(1, counter.used)
        self.eval()

    def forward(self, x: Tensor, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        return self._translate(x, GivenNoise(noise), labels)

    def example(self, rows: int) -> tuple[Tensor, ...]:
        generator = torch.Generator().manual_seed(rows)
        noise, classes = (
            torch.randn(rows, self.noise_size, generator=generator),
            self.codec.space.labels,
        )
        labels = [torch.randint(classes, (rows,), generator=generator)] if classes else []
        return self.samples(rows, self.side), noise, *labels

    def samples(self, rows: int, side: int) -> Tensor:
        """Made-up samples of one domain."""
        noise = KeyedNoise([rows], rows)
        unit = noise.like(torch.empty(rows, *self.codec.space.shape)).tanh()
        return self.codec.decode(unit, side, noise) / self.codec.file_unit(side)

    def _translate(self, x: Tensor, noise: GivenNoise, labels: Tensor | None = None) -> Tensor:
        codec, side = self.codec, self.side
        y = self.sampler(
            codec.encode(x * codec.file_unit(side), side), (side,), noise, self.nfe, labels
        )
        return codec.decode(y, side.opposite, noise) / codec.file_unit(side.opposite)


def export(
    model: Model,
    output: PathLike,
    backward: bool = False,
    nfe: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a .onnx or .pt2 file, or both into a folder. Each is kept only if it matches."""
    writers = {".onnx": _write_onnx, ".pt2": _write_pt2}
    name, output = Direction(backward).name.lower(), Path(output).expanduser()
    paths = [output] if output.suffix in writers else [output / (name + end) for end in writers]
    for path in paths:
        if path.exists() and not overwrite:
            raise InputError(f"Already there: {path}. Write elsewhere, or pass --overwrite.")
        if path.suffix == ".onnx" and not all(map(find_spec, ("onnxscript", "onnxruntime"))):
            raise InputError('ONNX needs its libraries. In the checkout: pip install ".[export]"')
    program, batch = Program(model, backward, nfe), torch.export.Dim("batch")
    x, noise, *labels = inputs = program.example(2)
    traced = torch.export.export(program, inputs, dynamic_shapes=[{0: batch}] * len(inputs))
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
            "Wrote %s: x (N, %s), noise (N, %d)%s; matches to %.0e.",
            path,
            shape,
            noise.shape[1],
            ", labels (N)" * len(labels),
            error,
        )


def _error(program: Program, run: Runner, rows: int) -> float:
    """Relative to each output's own magnitude, where that is above 1."""
    inputs = program.example(rows)
    magnitude = program.samples(8, program.side.opposite).abs().amax(0).clamp(min=1)
    return float(((run(*inputs) - program(*inputs)) / magnitude).abs().max())


def _write_pt2(traced: torch.export.ExportedProgram, path: Path) -> Runner:
    torch.export.save(traced, path)
    return torch.export.load(path).module()


def _write_onnx(traced: torch.export.ExportedProgram, path: Path) -> Runner:
    import onnxruntime

    names = ["x", "noise", "labels"][: len(traced.graph_signature.user_inputs)]
    converted = torch.onnx.export(traced, input_names=names, output_names=["y"], verbose=False)
    assert converted is not None
    converted.save(path, external_data=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda *inputs: torch.from_numpy(
        session.run(None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})[0]
    )
