"""Translating an image of any size in overlapping tiles, one row of tiles at a time.

Noise belongs to positions in the image, and the latent to the whole image. Neighbouring tiles
therefore nearly agree where they overlap, and a cross-fade hides what is left.
"""

from functools import partial
from itertools import count

import numpy as np
import torch
from torch import Tensor

from asbm.core.randomness import generator_for
from asbm.data.resizing import pad_to
from asbm.data.scaling import ImageScaling
from asbm.translator.job import Job, Outputs

OVERLAP = 1 / 4


class BandNoise:
    """The noise of one row of tiles, cut from an endless field that ``key`` names."""

    def __init__(self, key: tuple[int | str, ...], top: int, lefts: list[int], sample: int) -> None:
        self.key, self.top, self.lefts, self.draws = (*key, sample), top, lefts, count()

    def like(self, x: Tensor) -> Tensor:
        draw, (channels, height, width) = next(self.draws), x.shape[1:]
        strip = max(1, int(height * OVERLAP))
        numbers = range(self.top // strip, (self.top + height - 1) // strip + 1)
        shape = (channels, strip, self.lefts[-1] + width)
        strips = [torch.randn(shape, generator=generator_for(*self.key, draw, n)) for n in numbers]
        band = torch.cat(strips, dim=1).narrow(1, self.top % strip, height)
        return _cut(band, self.lefts, width).to(x.device)

    def latent(self, x: Tensor, size: int) -> Tensor:
        z = torch.randn(size, generator=generator_for(*self.key, next(self.draws)))
        return z.to(x.device).expand(len(x), -1)


def translate_tiled(
    job: Job, scaling: ImageScaling, pixels: np.ndarray, key: str
) -> Outputs[np.ndarray]:
    """(H, W, C) to (H, W, C'). Only the input and the outputs are ever held whole."""
    padded, (height, width) = pad_to(pixels, scaling.size), scaling.size
    tops, row_weights = _layout(padded.shape[0], height)
    lefts, column_weights = _layout(padded.shape[1], width)
    levels = scaling.levels[job.direction.opposite]
    outputs = {
        label: np.empty((*padded.shape[:2], levels.channels), levels.dtype) for label in job.labels
    }
    sums = {
        label: torch.zeros(scaling.space.shape[0], height, padded.shape[1]) for label in job.labels
    }
    for top, next_top, fade in zip(tops, [*tops[1:], padded.shape[0]], row_weights, strict=True):
        band = scaling.encode(padded[None, top : top + height], job.direction)[0]
        noise = partial(BandNoise, (job.seed, key), top, lefts)
        for label, tiles in job.run(_cut(band, lefts, width), noise).items():
            total, done = sums[label], next_top - top
            for left, tile in zip(
                lefts, tiles * (fade[:, None] * column_weights[:, None, None]), strict=True
            ):
                total[:, :, left : left + width] += tile
            outputs[label][top:next_top] = scaling.decode(
                total[None, :, :done], job.direction.opposite
            )[0]
            sums[label] = torch.cat([total[:, done:], torch.zeros_like(total[:, :done])], dim=1)
    return {label: y[: pixels.shape[0], : pixels.shape[1]] for label, y in outputs.items()}


def _cut(band: Tensor, lefts: list[int], width: int) -> Tensor:
    return torch.stack([band[:, :, left : left + width] for left in lefts])


def _layout(length: int, tile: int) -> tuple[list[int], Tensor]:
    """Where tiles begin along one axis, and (tiles, tile) weights that sum to 1 everywhere."""
    overlap = max(1, int(tile * OVERLAP))
    starts = [*range(0, length - tile, max(1, tile - overlap)), length - tile]
    inward = torch.arange(tile) + 0.5
    ramp = (inward.minimum(inward.flip(0)) / overlap).clamp(max=1)
    window = (ramp * torch.pi / 2).sin().square()
    total = torch.zeros(length)
    for start in starts:
        total[start : start + tile] += window
    return starts, torch.stack([window / total[start : start + tile] for start in starts])
