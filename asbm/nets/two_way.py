"""A network for both directions, in the precision and batch size that the device likes."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from asbm.core.pairs import Direction, Directions, labels

CPU_BATCH_VALUES = 4 * 3 * 128 * 128
"""Beyond this many input values, a CPU's activations fall out of its cache."""


class TwoWay(nn.Module):
    """One network told its direction, or one network for each. Results are always fp32."""

    def __init__(self, build: Callable[[], nn.Module], shared: bool) -> None:
        super().__init__()
        self.nets = nn.ModuleList(build() for _ in range(1 if shared else 2))
        self.dtype = torch.float32
        self.max_rows: int | None = None

    def forward(
        self, x: Tensor, t: Tensor, directions: Directions, z: Tensor | None = None
    ) -> Tensor:
        shared = len(self.nets) == 1
        inputs = [x, t, labels(directions if shared else (Direction.FORWARD,), x)]
        inputs += [] if z is None else [z]
        if shared or len(directions) == 1:
            return self._call(self.nets[0 if shared else directions[0]], inputs)
        halves = zip(directions, *(part.chunk(2) for part in inputs), strict=True)
        return torch.cat([self._call(self.nets[d], half) for d, *half in halves])

    def _call(self, net: nn.Module, inputs: list[Tensor]) -> Tensor:
        x = inputs[0]
        with (
            nullcontext()
            if self.dtype == torch.float32
            else torch.autocast(x.device.type, self.dtype)
        ):
            if self.max_rows is None or torch.is_grad_enabled() or x.shape[0] <= self.max_rows:
                return net(*inputs).float()
            parts = zip(*(part.split(self.max_rows) for part in inputs), strict=True)
            return torch.cat([net(*part) for part in parts]).float()


def batch_rows(shape: tuple[int, ...], device: torch.device) -> int:
    """How many samples to pass through a network at once when no gradient is needed."""
    boost = 1 if device.type == "cpu" else 16
    if len(shape) == 1:
        return 2048 * boost
    return max(1, CPU_BATCH_VALUES * boost // (3 * shape[1] * shape[2]))


def place(
    module: nn.Module, shape: tuple[int, ...], device: torch.device, dtype: torch.dtype
) -> None:
    """Move ``module`` to ``device``, channels last, and set its networks' precision."""
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for part in module.modules():
        if isinstance(part, TwoWay):
            part.dtype, part.max_rows = dtype, batch_rows(shape, device)
