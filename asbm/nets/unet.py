"""The image backbone."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from asbm.nets.blocks import Attention, ResidualBlock, group_norm, zeroed
from asbm.nets.conditioning import EDGES, RESOLUTION, Conditioning
from asbm.nets.settings import USUAL, NetSettings


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeat the last rows and columns until both sides divide by ``multiple``."""
    bottom, right = -x.shape[2] % multiple, -x.shape[3] % multiple
    if bottom or right:
        x = F.pad(x, (0, right, 0, bottom), mode="replicate")
    return x.contiguous(memory_format=torch.channels_last)


class Level(nn.ModuleList):
    """The residual blocks, and any attention, of one side of one resolution."""

    def __init__(self, settings: NetSettings, channels: int, blocks: int, size: int) -> None:
        super().__init__()
        self.recompute = settings.checkpoint_activations
        for _ in range(blocks):
            self.append(ResidualBlock(channels, settings.embedding, settings.dropout))
            if size in settings.attention:
                self.append(Attention(channels))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        for layer in self:
            if self.recompute and torch.is_grad_enabled():
                x = checkpoint(layer, x, condition, use_reentrant=False)
            else:
                x = layer(x, condition)
        return x


class UNet(nn.Module):
    """A U-Net on ``patch`` x ``patch`` cells, from (N, C, H, W) to the same shape, at any size.

    Each level has one additive skip, and a learned gain carries the input straight to the output.
    The result may have ``extra`` channels after those.
    """

    edges, channels_last = EDGES, True

    def __init__(
        self,
        shape: tuple[int, ...],
        context: int,
        settings: NetSettings = USUAL,
        resolution: int = RESOLUTION,
        extra: int = 0,
    ) -> None:
        super().__init__()
        colours, patch, widths = shape[0], settings.patch, settings.channels
        sizes = [max(shape[1:]) // (patch << level) for level in range(len(widths))]
        levels = list(zip(widths, sizes, strict=True))
        self.patch, self.multiple, self.extra = patch, patch << (len(widths) - 1), extra
        self.conditioning = Conditioning(settings.embedding, resolution, context)
        self.stem = nn.Conv2d(colours, widths[0], patch + 2, stride=patch, padding=1)
        self.encoder = nn.ModuleList(Level(settings, c, settings.blocks, s) for c, s in levels)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.middle = Level(settings, widths[-1], settings.middle_blocks, sizes[-1])
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(Level(settings, c, settings.blocks, s) for c, s in levels)
        self.norm = group_norm(widths[0])
        self.head = zeroed(nn.Conv2d(widths[0], (colours + extra) * patch**2, 3, padding=1))
        self.gain = zeroed(nn.Linear(settings.embedding, colours))

    def forward(self, x: Tensor, t: Tensor, context: Tensor) -> Tensor:
        condition = self.conditioning(t, context)
        h = self.encoder[0](self.stem(pad_to_multiple(x, self.multiple)), condition)
        skips = []
        for level, down in enumerate(self.down, start=1):
            skips.append(h)
            h = self.encoder[level](down(h), condition)
        h = self.decoder[-1](self.middle(h, condition), condition)
        for level in reversed(range(len(self.up))):
            h = F.interpolate(self.up[level](h), scale_factor=2.0).add_(skips.pop())
            h = self.decoder[level](h, condition)
        out = F.pixel_shuffle(self.head(F.silu(self.norm(h))), self.patch)
        skip = self.gain(condition)[:, :, None, None] * x
        if self.extra:
            skip = F.pad(skip, (0, 0, 0, 0, 0, self.extra))
        return out[:, :, : x.shape[2], : x.shape[3]] + skip
