"""The chain for photographs: each step of the Gaussian bridge, then the network's correction."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from asbm.bridges.brownian import BrownianBridge
from asbm.bridges.gaussians import slope_at
from asbm.bridges.method import Sampler, Space
from asbm.bridges.pairs import Directions, row_directions
from asbm.nets.settings import NetSettings
from asbm.nets.two_way import TwoWay
from asbm.nets.unet import UNet
from asbm.reshape.spectrum import Spectrum, SpectrumNoise
from asbm.system.randomness import Noise

REACH, SHIFT = 0.3, 0.1
"""Of the network's outputs. Small first changes keep a picture sharp as the critic learns."""
SHIFT_CELLS = 16


class Reshaper(Sampler):
    """The Gaussian bridge has one slope for each coefficient of the data's spectrum.

    The network returns an offset and a gain for each value, with which it paints and erases, and
    a smooth displacement, with which it moves what is there without blurring it.
    """

    continuous = False
    """Whether training must cover all times, and not only those of ``nfe`` steps."""

    means: Tensor
    slopes: Tensor
    deviation: Tensor

    def __init__(self, net: NetSettings, space: Space, epsilon: float, nfe: int) -> None:
        super().__init__()
        self.space, self.nfe, self.bridge = space, nfe, BrownianBridge(epsilon)
        self.spectrum = Spectrum(space.shape)
        unet = partial(UNet, settings=net, extra=space.shape[0] + 2)
        self.backbone = TwoWay(unet, space.shape, net.shared)
        # By the domain that a direction starts in.
        self.register_buffer("means", torch.zeros(2, space.shape[0], 1, 1))
        self.register_buffer("slopes", torch.ones(2, *space.shape))
        self.register_buffer("deviation", torch.ones(()))

    def measure(self, sets: Sequence[Tensor]) -> None:
        """From the source's images and the target's."""
        self.means[:] = torch.stack([x.mean((0, 2, 3)) for x in sets])[:, :, None, None]
        centred = [x - mean for x, mean in zip(sets, self.means, strict=True)]
        variances = torch.stack([x.square().mean() for x in centred]).double() + 1e-8
        self.deviation.fill_(variances.mean().sqrt())
        self.spectrum.measure(torch.cat(centred))
        half = (self.bridge.epsilon / 2 * self.spectrum.noise / self.spectrum.data).double()
        cross = (variances.prod() + half**2).sqrt() - half
        self.slopes[:] = (cross / variances[:, None, None, None]).clamp(min=1e-6)

    def reference(self, noise: Noise) -> Noise:
        return SpectrumNoise(noise, self.spectrum)

    def gaussian_end(self, x: Tensor, t: float, directions: Directions) -> tuple[Tensor, Tensor]:
        """The end's mean given the state at ``t``, and the variance of its coefficients."""
        rows = row_directions(directions, x)
        start, end = self.means[rows], self.means[1 - rows]
        slope = slope_at(self.slopes[rows], x.new_full((), t))
        mean = end + self.spectrum.image(slope * self.spectrum.coefficients(x - start.lerp(end, t)))
        return mean, self.bridge.epsilon * (1 - t) * slope * self.spectrum.noise

    def correction(self, x: Tensor, t: float, step: float, directions: Directions) -> Tensor:
        """What the network adds to the Gaussian bridge's drift, over a ``step`` of time."""
        unit, channels = 2 * self.deviation, x.shape[1]
        seen = (x - self.means.mean(0)) / unit
        fields = self.backbone(seen, x.new_full(x.shape[:1], t), directions).contiguous()
        offset, gain, shift = fields.split([channels, channels, 2], dim=1)
        moved = displace(x, SHIFT * step * shift)
        return REACH * unit * offset.addcmul(gain, seen) + (moved - x) / step

    def walk(
        self, x: Tensor, directions: Directions, noise: Noise, times: Sequence[float]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """From ``x`` at the first of ``times``, yield each later state and its correction."""
        x = x.contiguous()
        for now, later in pairwise(times):
            end, doubt = self.gaussian_end(x, now, directions)
            share, variance = self.bridge.transition(x.new_full((), now), x.new_full((), later))
            deviations = (variance * self.spectrum.noise + share**2 * doubt).sqrt()
            x = x.lerp(end, share) + self.spectrum.image(deviations * noise.like(x))
            correction = self.correction(x, now, later - now, directions)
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


def displace(x: Tensor, shift: Tensor) -> Tensor:
    """Read each pixel from ``shift`` (N, 2, H, W) away: across, then down, in half sides."""
    size = x.shape[2:]
    shift = F.avg_pool2d(shift, max(1, min(size) // SHIFT_CELLS))
    shift = F.interpolate(shift, size, mode="bilinear")
    down, across = ((2 * torch.arange(n, device=x.device) + 1) / n - 1 for n in size)
    grid = torch.stack([shift[:, 0] + across, shift[:, 1] + down[:, None]], dim=3)
    return F.grid_sample(x, grid, "bicubic", "reflection", align_corners=False)
