"""The chain for photographs: each step of the Gaussian bridge, then the network's correction."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from asbm.bridges.brownian import BrownianBridge
from asbm.bridges.gaussians import bridge_slope, slope_at
from asbm.bridges.method import Sampler, Space
from asbm.bridges.pairs import BOTH, Directions, row_directions
from asbm.nets.two_way import Net, TwoWay
from asbm.reshape.spectrum import Spectrum, SpectrumNoise
from asbm.system.randomness import Noise

REACH = 0.3
"""Of the network's outputs. Small first changes keep the picture sharp while the critic learns."""


class Reshaper(Sampler):
    """The reference has the data's spectrum, so the Gaussian bridge is one slope for all of it.

    The network returns an offset and a gain for each value, so it can paint, and can erase.
    """

    continuous = False
    """Whether training must cover all times, and not only those of ``nfe`` steps."""

    means: Tensor
    slopes: Tensor
    deviation: Tensor

    def __init__(self, net: Net, space: Space, epsilon: float, nfe: int, shared: bool) -> None:
        super().__init__()
        self.space, self.nfe, self.bridge = space, nfe, BrownianBridge(epsilon)
        self.spectrum = Spectrum(space.shape)
        self.backbone = TwoWay(net, space.shape, shared)
        # By the domain that a direction starts in.
        self.register_buffer("means", torch.zeros(2, space.shape[0], 1, 1))
        self.register_buffer("slopes", torch.ones(2, 1, 1, 1))
        self.register_buffer("deviation", torch.ones(()))

    def measure(self, sets: Sequence[Tensor]) -> None:
        """From the source's images and the target's."""
        self.means[:] = torch.stack([x.mean((0, 2, 3)) for x in sets])[:, :, None, None]
        centred = [x - mean for x, mean in zip(sets, self.means, strict=True)]
        variances = torch.stack([x.square().mean() for x in centred]).double() + 1e-8
        self.deviation.fill_(variances.mean().sqrt())
        self.spectrum.measure(torch.cat(centred))
        for d in BOTH:
            start, end = variances[d].view(1, 1), variances[d.opposite].view(1, 1)
            self.slopes[d] = bridge_slope(start, end, self.bridge.epsilon).clamp(min=1e-6)

    def reference(self, noise: Noise) -> Noise:
        return SpectrumNoise(noise, self.spectrum)

    def gaussian_end(self, x: Tensor, t: float, directions: Directions) -> tuple[Tensor, Tensor]:
        """The end's mean given the state at ``t``, and its variance in units of the spectrum."""
        rows = row_directions(directions, x)
        start, end = self.means[rows], self.means[1 - rows]
        slope = slope_at(self.slopes[rows], x.new_full((), t))
        return end.addcmul(slope, x - start.lerp(end, t)), self.bridge.epsilon * (1 - t) * slope

    def correction(self, x: Tensor, t: float, directions: Directions) -> Tensor:
        """What the network adds to the Gaussian bridge's drift."""
        seen = (x - self.means.mean(0)) / (2 * self.deviation)
        offset, gain = self.backbone(seen, x.new_full(x.shape[:1], t), directions).chunk(2, dim=1)
        return (offset.contiguous() + gain.contiguous() * seen) * (REACH * 2 * self.deviation)

    def walk(
        self, x: Tensor, directions: Directions, noise: Noise, times: Sequence[float]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """From ``x`` at the first of ``times``, yield each later state and its correction."""
        x, noise = x.contiguous(), self.reference(noise)
        for now, later in pairwise(times):
            end, doubt = self.gaussian_end(x, now, directions)
            share, variance = self.bridge.transition(x.new_full((), now), x.new_full((), later))
            x = x.lerp(end, share).addcmul((variance + share**2 * doubt).sqrt(), noise.like(x))
            correction = self.correction(x, now, directions)
            x = x.add(correction, alpha=later - now)
            yield x, correction

    def states(
        self,
        start: Tensor,
        directions: Directions,
        noise: Noise,
        nfe: int | None = None,
        labels: Tensor | None = None,
    ) -> Iterator[Tensor]:
        nfe = nfe or self.nfe
        times = [n / nfe for n in range(nfe + 1)]
        return (x for x, _ in self.walk(start, directions, noise, times))
