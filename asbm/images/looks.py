"""A first look at two sets of images: their size, their polarity, and where their shapes lie."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from asbm.images.sets import Images
from asbm.system.errors import InputError

FEW, MANY, SMALL_PIXELS = 24, 256, 128 * 128
LOOKED_AT, THUMBNAIL = 512, 8
SKEWED, FLAT = 0.5, 0.4


@dataclass(frozen=True)
class Look:
    """For each of some images: its (height, width), its brightness's skewness, its layout, and the
    share of it that has one and the same brightness."""

    sizes: np.ndarray
    skews: np.ndarray
    layouts: Tensor
    flatness: np.ndarray

    @property
    def is_drawn(self) -> bool:
        """Like digits and sketches, which stand on a blank ground."""
        return bool(np.median(self.flatness) > FLAT)

    @property
    def polarity(self) -> int:
        """1 for bright objects on a dark ground, -1 for dark on bright, and otherwise 0."""
        low, high = np.quantile(self.skews, (0.25, 0.75))
        return int(low > SKEWED) - int(high < -SKEWED)


def look_at(images: Images) -> Look | None:
    """None if no image that was tried can be read. The full check names those."""
    look = _look(images, FEW)
    small = look is not None and look.sizes.prod(1).max() <= SMALL_PIXELS
    return _look(images, MANY) if small else look


def layouts(images: Tensor, side: int) -> Tensor:
    """Grey thumbnails of (N, C, H, W), as unit vectors: without colour, level or contrast."""
    small = F.adaptive_avg_pool2d(images.mean(1, keepdim=True), side).flatten(1)
    return F.normalize(small - small.mean(1, keepdim=True), eps=1e-3)


def layout_gap(first: Tensor, second: Tensor) -> float:
    """The squared distance between two sets' mean layouts, less what chance would give."""
    if min(len(first), len(second)) < 2:
        return 0
    chance = sum(x.var(0) / len(x) for x in (first, second))
    excess = ((first.mean(0) - second.mean(0)).square() - chance).sum()
    return float(excess - 3 * 2**0.5 * torch.as_tensor(chance).norm())


def _look(images: Images, count: int) -> Look | None:
    found = []
    for index in np.unique(np.linspace(0, len(images) - 1, count, dtype=int)):
        with suppress(InputError):
            pixels = images.read(index).pixels
            gap = 1 + max(pixels.shape[:2]) // LOOKED_AT
            grey = pixels[::gap, ::gap].mean(2, dtype=float)
            grey = grey.clip(*np.quantile(grey, (0.001, 0.999)))  # a hot pixel is not an object
            grey = (grey - grey.mean()) / (grey.std() or 1)
            layout = layouts(torch.from_numpy(grey)[None, None], THUMBNAIL)
            flatness = np.unique(grey, return_counts=True)[1].max() / grey.size
            found.append((pixels.shape[:2], (grey**3).mean(), layout, flatness))
    if not found:
        return None
    sizes, skews, thumbnails, flat = zip(*found, strict=True)
    return Look(np.array(sizes), np.array(skews), torch.cat(thumbnails), np.array(flat))
