"""What the critic looks at: groups of pixels, and the tokens of a frozen vision transformer."""

import torch
from torch import Tensor
from torch.nn import functional as F

from asbm.nets.transformer import PATCH, Pretrained, Transformer, resized
from asbm.restyle.colours import pixels

TINY = Pretrained("vit_tiny_patch16_224.augreg_in21k_ft_in1k", 192, 23, "restyle")
TOKENS_ACROSS = 8
PIXEL_ROWS, NEIGHBOURS, FAR = 2048, 5, 8


def patches(images: Tensor) -> Tensor:
    """Pixels of a shifted grid, each with two near and two far neighbours: (rows, 5C)."""
    images = images if min(images.shape[2:]) > 1 else F.pad(images, (0, 1, 0, 1), mode="replicate")
    far = min(FAR, min(images.shape[2:]) // 2)
    height, width = (side - far for side in images.shape[2:])
    gap = max(1, round((height * width / PIXEL_ROWS) ** 0.5))
    top, left = (int(torch.randint(min(gap, side), ())) for side in (height, width))
    groups = [
        images[:, :, top + down : height + down : gap, left + across : width + across : gap]
        for down, across in ((0, 0), (0, 1), (1, 0), (0, far), (far, 0))
    ]
    return pixels(torch.cat(groups, dim=1))


def tokens_across(side: int) -> int:
    return min(TOKENS_ACROSS, max(3, side // PATCH))


def tokens(transformer: Transformer, images: Tensor) -> list[Tensor]:
    """Each block's patch tokens as rows, from a random view: a fixed one is fooled by a grid."""
    for axis in (2, 3):
        side = images.shape[axis]
        cut, at_end = int(torch.randint(side // PATCH + 1, ())), int(torch.randint(2, ()))
        images = images.narrow(axis, cut * at_end, side - cut)
    side = PATCH * (tokens_across(min(images.shape[2:])) + int(torch.randint(-1, 2, ())))
    view = resized(images, side)
    return [block[:, 1:].flatten(0, 1) for block in transformer(view)]
