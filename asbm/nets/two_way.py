"""A network for both directions, in the precision and batch size that the device likes."""

import math
from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from asbm.bridges.pairs import Direction, Directions, row_directions
from asbm.nets.autoencoder import ImageAutoencoder
from asbm.system.errors import InputError

CPU_BATCH_VALUES = 4 * 3 * 128 * 128
"""Beyond this many input values, a CPU's activations fall out of its cache."""


Net = Callable[[tuple[int, ...], int], nn.Module]
"""Makes a network from one sample's shape and the width of the context."""


class TwoWay(nn.Module):
    """One network told its direction, or one network for each. Results are always fp32.

    A row's context is its direction (0 or 1), then its ``latent``, then its label, one-hot.
    """

    def __init__(
        self, net: Net, shape: tuple[int, ...], shared: bool, latent: int = 0, labels: int = 0
    ) -> None:
        super().__init__()
        self.nets = nn.ModuleList(net(shape, 1 + latent + labels) for _ in range(2 - shared))
        self.labels, self.dtype = labels, torch.float32
        self.max_rows: int | None = None

    def forward(
        self,
        x: Tensor,
        t: Tensor,
        directions: Directions,
        z: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> Tensor:
        if (labels is None) == bool(self.labels):
            raise InputError("Give labels if, and only if, the model's Space counts some.")
        shared = len(self.nets) == 1
        context = [row_directions(directions if shared else (Direction.FORWARD,), x)[:, None]]
        context += [] if z is None else [z]
        if labels is not None:
            context.append(labels[:, None] == torch.arange(self.labels, device=x.device))
        x = x if hasattr(self.nets[0], "channels_last") else x.contiguous()
        inputs = [x, t, torch.cat([part.float() for part in context], dim=1)]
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
    return max(1, CPU_BATCH_VALUES * boost // (3 * math.prod(shape[1:])))


def place(
    module: nn.Module, shape: tuple[int, ...], device: torch.device, dtype: torch.dtype
) -> None:
    """Move ``module`` to ``device``, and set its networks' precision and memory format."""
    for part in module.to(device).modules():
        if hasattr(part, "channels_last"):  # any other network may call view()
            part.to(memory_format=torch.channels_last)
        if isinstance(part, ImageAutoencoder):
            part.dtype = dtype
        if isinstance(part, TwoWay):
            part.dtype, part.max_rows = dtype, batch_rows(shape, device)
