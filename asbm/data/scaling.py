"""Between the data's own units and the networks'. A model file stores one of these."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from asbm.core.errors import InputError
from asbm.core.method import Space
from asbm.core.settings import Section
from asbm.data.resizing import cast

SIDES = ("source", "target")
HEADROOM = 1.25
"""New images may pass the training range a little. A hot pixel must not swamp a network."""


def depth(dtype: str) -> str:
    """Pixel types with one depth can be read on one scale."""
    return (
        "8-bit"
        if dtype == "uint8"
        else "float"
        if np.dtype(dtype).kind == "f"
        else "16-bit or wider"
    )


class Levels(Section):
    """One image domain's pixel type, and the values of each channel that map to -1 and 1."""

    dtype: Annotated[str, Field(pattern=r"^(u?int(8|16|32|64)|float(16|32|64))$")]
    low: tuple[float, ...]
    high: tuple[float, ...]
    inverted: bool = False

    @property
    def sign(self) -> int:
        return -1 if self.inverted else 1

    @property
    def channels(self) -> int:
        return len(self.low)

    def centre_and_radius(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(self.low), np.array(self.high)
        wide = np.float32 if np.dtype(self.dtype).itemsize <= 2 else np.float64
        return ((high + low) / 2).astype(wide), (self.sign * (high - low) / 2).astype(wide)


class ImageScaling(Section):
    """A grey domain is repeated to match a colour one, and averaged on the way out."""

    kind: Literal["images"] = "images"
    size: tuple[PositiveInt, PositiveInt]
    tiled: bool
    bounded: bool
    levels: tuple[Levels, Levels]

    @property
    def space(self) -> Space:
        return Space((max(side.channels for side in self.levels), *self.size), self.bounded)

    def upright(self) -> "ImageScaling":
        """The same scaling with neither domain inverted, for showing and scoring images."""
        levels = tuple(side.model_copy(update={"inverted": False}) for side in self.levels)
        return self.model_copy(update={"levels": levels})

    def conform(self, pixels: np.ndarray, side: int) -> np.ndarray:
        """Check that an image (H, W, C) can belong to a domain, and give it its channels."""
        levels, channels = self.levels[side], pixels.shape[-1]
        if channels == 3 and levels.channels == 1 and (pixels == pixels[..., :1]).all():
            pixels, channels = pixels[..., :1], 1
        fits = channels == levels.channels or (channels, levels.channels) == (1, 3)
        if not fits or depth(pixels.dtype.name) != depth(levels.dtype):
            raise InputError(
                f"it is {pixels.dtype} with {channels} channel(s), but the model's {SIDES[side]} "
                f"domain is {levels.dtype} with {levels.channels}. Is the direction right?"
            )
        return np.broadcast_to(pixels, (*pixels.shape[:2], levels.channels))

    def encode(self, pixels: np.ndarray, side: int) -> Tensor:
        """From (N, H, W, C) pixels to (N, C, H, W) in the networks' units."""
        centre, radius = self.levels[side].centre_and_radius()
        gain = np.divide(1, radius, out=np.zeros_like(radius), where=radius != 0)
        # Whole rows at a time: NumPy is slow over an innermost axis of length 3.
        centre, gain = (np.tile(x, (pixels.shape[2], 1)) for x in (centre, gain))
        x = torch.from_numpy(((pixels - centre) * gain).astype(np.float32, copy=False))
        if self.bounded and self.levels[side].dtype != "uint8":
            x = x.clamp_(-HEADROOM, HEADROOM)
        return x.permute(0, 3, 1, 2).expand(-1, self.space.shape[0], -1, -1)

    def decode(self, x: Tensor, side: int) -> np.ndarray:
        """From (N, C, H, W) to (N, H, W, C) pixels of that domain's type."""
        levels = self.levels[side]
        x = x.mean(1, keepdim=True) if levels.channels < x.shape[1] else x
        x = x.clamp(-1, 1) if self.bounded else x
        centre, radius = (np.tile(v, (x.shape[3], 1)) for v in levels.centre_and_radius())
        return cast(
            x.permute(0, 2, 3, 1).contiguous().cpu().numpy() * radius + centre, levels.dtype
        )


class Features(Section):
    """A table's feature columns: names, or else positions in a table of that ``width``."""

    columns: tuple[str, ...]
    named: bool
    width: int


class TableScaling(Features):
    """One shift and scale for each column, the same in both domains."""

    kind: Literal["table"] = "table"
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @property
    def space(self) -> Space:
        return Space((len(self.columns),))

    def encode(self, values: np.ndarray) -> Tensor:
        deviation = np.array(self.deviation)
        gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        return torch.from_numpy(((values - self.mean) * gain).astype(np.float32, order="C"))

    def decode(self, x: Tensor) -> np.ndarray:
        return x.cpu().numpy() * np.array(self.deviation) + self.mean


Scaling = Annotated[ImageScaling | TableScaling, Field(discriminator="kind")]
