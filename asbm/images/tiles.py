"""Translating an image of any size in overlapping tiles, one row of tiles at a time.

Noise belongs to positions in the image, and the latent to the whole image. Neighbouring tiles
therefore nearly agree where they overlap, and a cross-fade hides what is left.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, count

import numpy as np
import torch
from torch import Tensor

from asbm.data.job import Job, Outputs
from asbm.images.resizing import pad_to
from asbm.images.scaling import ImageScaling
from asbm.restyle.sampler import Restyler
from asbm.system.randomness import generator_for

OVERLAP = 1 / 4
RESTYLE_VALUES, RESTYLE_OVERLAP = 3 * 1024 * 1024, 128


@dataclass(frozen=True)
class Axis:
    """Tiles of length ``tile`` at ``starts``, fading into each other over ``overlap`` pixels."""

    starts: list[int]
    tile: int
    overlap: int

    @classmethod
    def of_fixed_tiles(cls, length: int, tile: int) -> "Axis":
        overlap, last = max(1, int(tile * OVERLAP)), max(0, length - tile)
        return cls([*range(0, last, max(1, tile - overlap)), last], tile, overlap)

    @classmethod
    def on_grid(cls, length: int, longest: int, grid: int) -> "Axis":
        """As few equal tiles as will do, for a network that takes any size."""
        overlap = grid * math.ceil(RESTYLE_OVERLAP / grid)
        if length <= longest + overlap:
            return cls([0], length, overlap)
        tiles = math.ceil((length - overlap) / longest)
        stride = grid * math.ceil((length - overlap) / tiles / grid)
        return cls(list(range(0, length - overlap, stride)), stride + overlap, overlap)

    @property
    def length(self) -> int:
        return self.starts[-1] + self.tile

    def weights(self) -> Tensor:
        """(tiles, tile), summing to 1 everywhere."""
        inward = torch.arange(self.tile) + 0.5
        ramp = (inward.minimum(inward.flip(0)) / self.overlap).clamp(max=1)
        window = (ramp * torch.pi / 2).sin().square()
        total = torch.zeros(self.length)
        for start in self.starts:
            total[start : start + self.tile] += window
        return torch.stack([window / total[start : start + self.tile] for start in self.starts])


@dataclass
class BandNoise:
    """The noise of some tiles of one row, cut from a field that ``key`` names.

    The field is as wide as the ``last`` tile reaches, with a number for each ``cell`` pixels.
    """

    key: tuple[int | str, ...]
    top: int
    lefts: list[int]
    last: int
    cell: int
    sample: int
    draws: count = field(default_factory=count)

    def like(self, x: Tensor) -> Tensor:
        key, (channels, height, width) = (*self.key, self.sample, next(self.draws)), x.shape[1:]
        top, strip = self.top // self.cell, max(1, int(height * OVERLAP))
        numbers = range(top // strip, (top + height - 1) // strip + 1)
        shape = (channels, strip, self.last // self.cell + width)
        strips = [torch.randn(shape, generator=generator_for(*key, n)) for n in numbers]
        band = torch.cat(strips, dim=1).narrow(1, top % strip, height)
        lefts = [left // self.cell for left in self.lefts]
        return torch.stack([band[:, :, left : left + width] for left in lefts]).to(x.device)

    def latent(self, x: Tensor, size: int) -> Tensor:
        z = torch.randn(size, generator=generator_for(*self.key, self.sample, next(self.draws)))
        return z.to(x.device).expand(len(x), -1)


def translate_tiled(
    job: Job, scaling: ImageScaling, pixels: np.ndarray, key: str
) -> Outputs[np.ndarray]:
    """(H, W, C) to (H, W, C'). Only the input and the outputs are ever held whole."""
    channels, side = scaling.space.shape[0], job.direction.opposite
    if isinstance(job.sampler, Restyler):
        longest = math.isqrt(RESTYLE_VALUES // max(3, channels))
        down, across = (Axis.on_grid(n, longest, job.sampler.grid) for n in pixels.shape[:2])
        cell, at_once = job.sampler.patterns.cell, 1
    else:
        down, across = map(Axis.of_fixed_tiles, pixels.shape[:2], scaling.size)
        cell, at_once = 1, len(across.starts)
    padded, levels = pad_to(pixels, (down.length, across.length)), scaling.levels[side]
    outputs = {k: np.empty((*padded.shape[:2], levels.channels), levels.dtype) for k in job.moments}
    sums = {label: torch.zeros(channels, down.tile, across.length) for label in job.moments}
    columns = list(zip(across.starts, across.weights(), strict=True))
    ends = [*down.starts[1:], down.length]
    for top, next_top, fade in zip(down.starts, ends, down.weights(), strict=True):
        for group in batched(columns, at_once):
            lefts = [left for left, _ in group]
            cuts = [padded[top : top + down.tile, left : left + across.tile] for left in lefts]
            noise = partial(BandNoise, (job.seed, key), top, lefts, across.starts[-1], cell)
            results = job.run(scaling.encode(np.stack(cuts), job.direction, job.device), noise)
            for label, tiles in results.items():
                for (left, weight), tile in zip(group, tiles, strict=True):
                    sums[label].narrow(2, left, across.tile).addcmul_(tile, fade[:, None] * weight)
        for label, total in sums.items():
            done = next_top - top
            outputs[label][top:next_top] = scaling.decode(total[None, :, :done], side)[0]
            sums[label] = torch.cat([total[:, done:], torch.zeros_like(total[:, :done])], dim=1)
    return {label: y[: pixels.shape[0], : pixels.shape[1]] for label, y in outputs.items()}
