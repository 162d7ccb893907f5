"""Time, direction and latent, joined into the one vector that conditions a network."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FREQUENCIES = 8


class Conditioning(nn.Module):
    """Map ``t`` (N,), ``direction`` (N,) and optionally ``z`` (N, latent) to (N, size).

    The fastest time feature turns by ``resolution`` radians over [0, 1]. A network trained on a
    grid of that many steps is therefore smooth between them.
    """

    def __init__(self, size: int, resolution: int, latent: int = 0) -> None:
        super().__init__()
        self.octaves = math.log2(max(resolution, 2))
        self.clock = nn.Linear(4 * FREQUENCIES, size)
        self.mapping = None
        if latent:
            self.mapping = nn.Sequential(nn.Linear(latent, size), nn.SiLU(), nn.Linear(size, size))
        self.mix = nn.Linear(size, size)

    def forward(self, t: Tensor, direction: Tensor, z: Tensor | None = None) -> Tensor:
        angles = t[:, None] * 2 ** torch.linspace(0, self.octaves, FREQUENCIES, device=t.device)
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)
        sign = 1 - 2 * direction[:, None]
        h = self.clock(torch.cat([waves, sign * waves], dim=1))
        if self.mapping is not None:
            h = h + self.mapping(z)
        return F.silu(self.mix(F.silu(h)))
