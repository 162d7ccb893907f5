"""The data's spectrum, and reference noise that is strong in light and absent from detail."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asbm.bridges.gaussians import identities
from asbm.system.randomness import Noise

STEEPNESS = 2
"""The noise's spectrum is the data's to this power. At 1 it leaves grain on skin and sky."""


class Spectrum(nn.Module):
    """The variances of images along the principal axes of their channels, rows and columns.

    For photographs the last two are nearly cosines. ``data`` and ``noise`` both have mean 1.
    """

    colours: Tensor
    down: Tensor
    across: Tensor
    data: Tensor
    noise: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, size in zip(("colours", "down", "across"), shape, strict=True):
            self.register_buffer(name, identities(size))
        self.register_buffer("data", torch.ones(shape))
        self.register_buffer("noise", torch.ones(shape))

    def measure(self, centred: Tensor) -> None:
        """From images (N, C, H, W)."""
        for axis, axes in enumerate((self.colours, self.down, self.across), start=1):
            rows = centred.movedim(axis, -1).flatten(0, -2)
            axes[:] = torch.linalg.eigh((rows.T @ rows).double()).eigenvectors
        variances = self.coefficients(centred).square().mean(0).double() + 1e-12
        self.data[:] = variances / variances.mean()
        self.noise[:] = variances**STEEPNESS / (variances**STEEPNESS).mean()

    def coefficients(self, images: Tensor) -> Tensor:
        return _turn(images, self.colours.T, self.down.T, self.across.T)

    def image(self, coefficients: Tensor) -> Tensor:
        return _turn(coefficients, self.colours, self.down, self.across)


@dataclass(frozen=True)
class SpectrumNoise:
    """Makes any source of white noise a source of the reference's."""

    source: Noise
    spectrum: Spectrum

    def like(self, x: Tensor) -> Tensor:
        return self.spectrum.image(self.source.like(x) * self.spectrum.noise.sqrt())

    def latent(self, x: Tensor, size: int) -> Tensor:
        return self.source.latent(x, size)


def _turn(x: Tensor, colours: Tensor, down: Tensor, across: Tensor) -> Tensor:
    return down @ (colours @ x.flatten(2)).unflatten(2, x.shape[2:]) @ across.T
