"""The vector backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asbm.nets.blocks import zeroed
from asbm.nets.conditioning import Conditioning

EMBEDDING = 32


class MLP(nn.Module):
    """A residual MLP from (N, inputs), with any latent appended, to (N, outputs)."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int, resolution: int) -> None:
        super().__init__()
        self.conditioning = Conditioning(EMBEDDING, resolution)
        self.stem = nn.Linear(inputs + EMBEDDING, width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(depth - 1))
        self.scale = zeroed(nn.Linear(EMBEDDING, width))
        self.head = zeroed(nn.Linear(width, outputs))

    def forward(self, x: Tensor, t: Tensor, direction: Tensor, z: Tensor | None = None) -> Tensor:
        condition = self.conditioning(t, direction)
        h = self.stem(torch.cat([x, condition] if z is None else [x, z, condition], dim=1))
        for layer in self.hidden:
            h = h + layer(F.silu(h))
        return self.head(h * (1 + self.scale(condition)))
