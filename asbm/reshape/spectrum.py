"""Reference noise with the data's own spectrum: strong in light and layout, faint in detail."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asbm.bridges.gaussians import identities
from asbm.system.randomness import Noise


class Spectrum(nn.Module):
    """A covariance of images, diagonal in the principal axes of channels, rows and columns.

    For photographs the last two are nearly cosines. It is scaled so that a pixel has variance 1.
    """

    colours: Tensor
    down: Tensor
    across: Tensor
    deviations: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, size in zip(("colours", "down", "across"), shape, strict=True):
            self.register_buffer(name, identities(size))
        self.register_buffer("deviations", torch.ones(shape))

    def measure(self, centred: Tensor) -> None:
        """From images (N, C, H, W)."""
        for axis, axes in enumerate((self.colours, self.down, self.across), start=1):
            rows = centred.movedim(axis, -1).flatten(0, -2)
            axes[:] = torch.linalg.eigh((rows.T @ rows).double()).eigenvectors
        turned = _turn(centred, self.colours.T, self.down.T, self.across.T)
        variances = turned.square().mean(0) + 1e-12
        self.deviations[:] = (variances / variances.mean()).sqrt()

    def forward(self, white: Tensor) -> Tensor:
        return _turn(white * self.deviations, self.colours, self.down, self.across)


@dataclass(frozen=True)
class SpectrumNoise:
    """Makes any source of white noise a source of the reference's."""

    source: Noise
    spectrum: Spectrum

    def like(self, x: Tensor) -> Tensor:
        return self.spectrum(self.source.like(x))

    def latent(self, x: Tensor, size: int) -> Tensor:
        return self.source.latent(x, size)


def _turn(x: Tensor, colours: Tensor, down: Tensor, across: Tensor) -> Tensor:
    return down @ (colours @ x.flatten(2)).unflatten(2, x.shape[2:]) @ across.T
