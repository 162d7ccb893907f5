"""The score that training watches. It needs no download, and never sees the test set."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from asbm.core.method import Sampler
from asbm.core.pairs import Directions
from asbm.core.randomness import KeyedNoise
from asbm.data.domains import Domains, first_of
from asbm.evaluation.distances import energy_distance, sliced_w2
from asbm.evaluation.pictures import grid, scatter

SHOWN = 8
LAYOUT, PATCH, PATCHES = 16, 5, 4096
CPU_PIXEL_CALLS = 128 * 4 * 32 * 32
ROWS = 1000


class Validator:
    """The distance from translated to real validation samples: for rows, sliced W2.

    A set too small to spare validation samples gets a preview of training samples, and no score.
    """

    def __init__(
        self, domains: Domains, directions: Directions, nfe: int, device: torch.device
    ) -> None:
        self.directions, space = directions, domains.scaling.space
        self.scored = min(map(len, domains.validation)) > 1
        count = ROWS
        if space.is_image:
            affordable = CPU_PIXEL_CALLS * (64 if device.type == "cuda" else 1)
            count = max(SHOWN, min(ROWS, affordable // (nfe * space.shape[1] * space.shape[2])))
        sets = domains.validation if self.scored else domains.train
        self.real = [first_of(samples, max(count, 128)) for samples in sets]
        self.inputs = [x[:count].to(device) for x in self.real]

    @torch.no_grad()
    def __call__(self, sampler: Sampler) -> tuple[float | None, np.ndarray]:
        panels = []
        for direction in self.directions:
            x = self.inputs[direction]
            y = sampler(x, (direction,), KeyedNoise([0], len(x))).nan_to_num()
            panels.append(([x.cpu(), y.cpu()], self.real[direction.opposite]))
        if self.real[0].ndim == 2:
            distance, picture = sliced_w2, scatter(panels)
        else:
            distance = image_distance  # type: ignore[assignment]
            picture = grid([x[:SHOWN] for states, _ in panels for x in states])
        if not self.scored:
            return None, picture
        return float(np.mean([distance(states[-1], real) for states, real in panels])), picture


def image_distance(a: Tensor, b: Tensor) -> float:
    """The sum of three distances between two sets: in layout, in colour, and in fine texture.

    Layout is judged without colour and contrast, whose sampling noise would otherwise hide it.
    """
    first, second = _patches(a), _patches(b)
    texture = sliced_w2(first - first.mean(2, True), second - second.mean(2, True), 64)
    colour = sliced_w2(first.mean(2), second.mean(2), 64)
    return energy_distance(_layout(a), _layout(b)) + (colour + texture) / 2


def _layout(x: Tensor) -> Tensor:
    small = F.adaptive_avg_pool2d(x.mean(1, keepdim=True), LAYOUT).flatten(1)
    return F.normalize(small - small.mean(1, keepdim=True), eps=1e-3)


def _patches(x: Tensor) -> Tensor:
    side = min(PATCH, *x.shape[2:])
    windows = x.unfold(2, side, 1).unfold(3, side, 1)
    rng = np.random.default_rng(0)
    image, row, column = (
        torch.from_numpy(rng.integers(windows.shape[axis], size=PATCHES)) for axis in (0, 2, 3)
    )
    return windows[image, :, row, column].flatten(2)
