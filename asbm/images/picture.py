"""The content of one image file or array, and how its axes map to slices, rows and channels."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from asbm.system.errors import InputError

MAX_PIXELS = 150_000_000
MAX_VALUES = 4 * MAX_PIXELS
MAX_CHANNELS = 256
TOO_LARGE = (
    f"over the limit of {MAX_PIXELS:,} pixels, {MAX_CHANNELS} channels or {MAX_VALUES:,} values"
)
NAME_THE_AXES = (
    "Name one sample's axes: ZYX for slices, CYX or YXC for channels. That is data.axes=ZYX to "
    "train, and --axes ZYX (in Python, axes=) to translate."
)


@dataclass(frozen=True)
class Reading:
    """What settles a layout that the data does not state: its ``axes``, or a model's channels."""

    axes: str | None = None
    channels: int | None = None


UNTOLD = Reading()


@dataclass(frozen=True)
class Form:
    """What is needed to write a result as its input was.

    In ``axes``, Y, X and C are rows, columns and channels. The others, of lengths ``stack``, count
    slices. ``tiff`` and ``nifti`` place and scale the image in those formats' own terms.
    """

    axes: str = "YXC"
    stack: tuple[int, ...] = ()
    dpi: tuple[float, float] | None = None
    profile: bytes | None = None
    nodata: float | None = None
    tiff: dict[str, Any] = field(default_factory=dict)
    nifti: Any = None


@dataclass(frozen=True)
class Picture:
    """Upright pixels (H, W, C), or for a stack (slices, H, W, C). ``missing`` marks no-data."""

    pixels: np.ndarray
    alpha: np.ndarray | None = None
    form: Form = field(default_factory=Form)
    missing: np.ndarray | None = None

    def slice(self, index: int | None) -> "Picture":
        if index is None:
            return self
        missing = None if self.missing is None else self.missing[index]
        return replace(self, pixels=self.pixels[index], missing=missing)


def stack_of(shape: tuple[int, ...], axes: str) -> tuple[int, ...]:
    """The lengths of the axes that count slices. Also checks the limits."""
    if len(axes) != len(shape):
        raise InputError(f"it has shape {shape}, which the axes {axes} do not fit")
    sides = dict(zip(axes, shape, strict=True))
    height, width, channels = sides["Y"], sides["X"], sides.get("C", 1)
    if height * width > MAX_PIXELS or channels > MAX_CHANNELS or math.prod(shape) > MAX_VALUES:
        raise InputError(f"{width} x {height} with {channels} channels is {TOO_LARGE}")
    if not math.prod(shape):
        raise InputError("it has no pixels")
    return tuple(length for axis, length in zip(axes, shape, strict=True) if axis not in "YXC")


def arrange(array: np.ndarray, axes: str) -> Picture:
    stack = stack_of(array.shape, axes)
    pixels = (
        array.transpose(_order(axes)) if "C" in axes else array.transpose(_order(axes))[..., None]
    )
    return Picture(
        pixels.reshape(-1, *pixels.shape[-3:]) if stack else pixels, None, Form(axes, stack)
    )


def restore(picture: Picture) -> tuple[np.ndarray, str]:
    """The array in its file's order, and its axes. Grey that has become colour gains the last."""
    pixels, axes = picture.pixels, picture.form.axes
    pixels = pixels.reshape(*picture.form.stack, *pixels.shape[-3:])
    if pixels.shape[-1] == 1:
        pixels, axes = pixels[..., 0], axes.replace("C", "")
    elif "C" not in axes:
        axes += "C"
    return pixels.transpose(np.argsort(_order(axes)).tolist()), axes


def guess_axes(shape: tuple[int, ...], reading: Reading) -> str:
    """For an unlabelled image. Two equal axes are the sides, or else the two longest."""
    if reading.axes and (len(reading.axes) == len(shape) or len(shape) != 2):
        return reading.axes
    if len(shape) == 2:
        return "YX"
    if len(shape) != 3:
        raise InputError(
            f"it has shape {shape}, and does not say what its axes are. {NAME_THE_AXES}"
        )
    a, b, c = shape
    return "CYX" if (a != b and (b == c or a < c) and c > 4) or a <= 4 < c else "YXC"


def checked(pixels: np.ndarray) -> np.ndarray:
    """Refuse what is not finite, and put the rest in native byte order."""
    if pixels.dtype.kind not in "buif":
        raise InputError(f"pixels of type {pixels.dtype} are not real numbers")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError("it has NaN or infinite pixels")
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255)
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, for the depths that Pillow cannot hold."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    mirrored = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
    return np.flip(pixels, mirrored.get(orientation, ()))


def _order(axes: str) -> list[int]:
    """Slices first, in their own order, and then Y, X and C."""
    return sorted(range(len(axes)), key=lambda i: "YXC".find(axes[i]))
