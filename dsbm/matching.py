"""The continuous Markov projection: regress the drift on the bridges' own."""

import torch
from torch import Tensor

from asbm.core.bridge import per_row
from asbm.core.method import Moment, Objective
from asbm.core.pairs import Pairs
from asbm.core.randomness import FreshNoise
from dsbm.diffusion import Diffusion

MARGIN = 1e-4


class DriftMatching(Objective):
    """``E w(t) |v(x_t, t) - (end - x_t) / (1 - t)|^2``. No weight ``w`` moves the minimum."""

    sampler: Diffusion

    def __init__(self, sampler: Diffusion) -> None:
        super().__init__()
        self.sampler = sampler

    def forward(self, pairs: Pairs, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        times = torch.empty(len(pairs.end), device=pairs.end.device).uniform_(MARGIN, 1 - MARGIN)
        t = per_row(times, pairs.end)
        x = self.sampler.bridge.sample(pairs.start, pairs.end, t, FreshNoise().like(pairs.end))
        drift, scale = self.sampler.drift(x, times, pairs.directions)
        error = (drift - (pairs.end - x) / (1 - t)).square()
        if self.sampler.settings.weighting == "remaining":
            error = error * (1 - t)
        elif self.sampler.settings.weighting == "unit":
            error = error / scale.square()
        loss = error.mean()
        return loss, {"drift": loss.detach()}
