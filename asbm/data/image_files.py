"""Reading and writing one image file, with every level kept."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from asbm.core.errors import InputError

MAX_PIXELS = 150_000_000
MAX_VALUES = 4 * MAX_PIXELS
MAX_CHANNELS = 256
TIFF = {".tif", ".tiff"}
WITH_ALPHA = {".png", ".webp", ".gif"} | TIFF
SUFFIXES = WITH_ALPHA | {".jpg", ".jpeg", ".jfif", ".bmp", ".npy"}

_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
_GREY_MODES = ("1", "L", "LA")
_SAVE_OPTIONS: dict[str, Any] = {
    "quality": 95,
    "subsampling": 0,
    "compress_level": 1,
    "lossless": True,
}
_TOO_LARGE = (
    f"over the limit of {MAX_PIXELS:,} pixels, {MAX_CHANNELS} channels or {MAX_VALUES:,} values"
)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # ours is the limit


@dataclass(frozen=True)
class Picture:
    """Upright pixels (H, W, C), and what is needed to write a result in the same form."""

    pixels: np.ndarray
    alpha: np.ndarray | None = None
    channels_first: bool = False


def read_image(path: Path) -> Picture:
    """Decode the whole file. Any failure is an ``InputError`` that names it."""
    try:
        if path.suffix.lower() == ".npy":
            picture = _from_array(np.load(path, mmap_mode="r"))
        else:
            picture = _read_tiff(path) if path.suffix.lower() in TIFF else _read_common(path)
        return Picture(checked(picture.pixels), picture.alpha, picture.channels_first)
    except Image.DecompressionBombError:
        raise InputError(f"{path}: {_TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{path}: not an image") from None
    except Exception as error:  # each decoder fails in its own way on a damaged file
        raise InputError(f"{path}: {error}") from error


def checked(pixels: np.ndarray) -> np.ndarray:
    """Refuse what is not a finite (H, W, C) image, and put the rest in native byte order."""
    _check_size(pixels.shape)
    if pixels.dtype.kind not in "buif":
        raise InputError(f"pixels of type {pixels.dtype} are not real numbers")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError("it has NaN or infinite pixels")
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255)
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def fitting_name(name: Path, dtype: str, channels: int) -> Path:
    """``name``, with ``.tif`` added if its format cannot hold such pixels."""
    suffix = name.suffix.lower()
    depths = ("uint8", "uint16") if suffix == ".png" else ("uint8",)
    fits = suffix in {".npy", *TIFF} or (dtype in depths and channels in (1, 3))
    return name if fits else name.with_name(f"{name.name}.tif")


def write_image(path: Path, picture: Picture) -> None:
    """Write in the format that the suffix names, which ``fitting_name`` has approved."""
    pixels, suffix = picture.pixels, path.suffix.lower()
    colours = pixels.shape[2]
    plain = pixels.dtype == np.uint8 and colours in (1, 3)
    if picture.alpha is not None and (plain or suffix == ".png"):
        levels = np.iinfo(pixels.dtype).max / np.iinfo(picture.alpha.dtype).max
        pixels = np.dstack(
            [pixels, np.rint(picture.alpha * np.float32(levels)).astype(pixels.dtype)]
        )
    first = picture.channels_first and pixels.shape[2] > 1
    flat = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    if suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, np.moveaxis(pixels, 2, 0) if first else flat)
    elif suffix in TIFF and (first or not plain):
        layout = None if flat.ndim == 2 else "separate" if first else "contig"
        photometric = "rgb" if colours == 3 else "minisblack"
        data = np.moveaxis(pixels, 2, 0) if first else flat
        tifffile.imwrite(path, data, photometric=photometric, planarconfig=layout)
    elif plain:
        Image.fromarray(flat).save(path, **({} if suffix in TIFF else _SAVE_OPTIONS))
    else:
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(flat), level=1))


def _check_size(shape: tuple[int, ...]) -> None:
    height, width, channels = shape
    if height * width > MAX_PIXELS or channels > MAX_CHANNELS or math.prod(shape) > MAX_VALUES:
        raise InputError(f"{width} x {height} with {channels} channels is {_TOO_LARGE}")
    if not math.prod(shape):
        raise InputError("it has no pixels")


def _read_common(path: Path) -> Picture:
    with Image.open(path, formats=_PILLOW_FORMATS) as image:
        _check_size((image.height, image.width, 1))
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            pixels = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))  # Pillow drops bits
            return _split_alpha(_upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1)))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return Picture(np.atleast_3d(np.array(image)))
        mode = ("L" if image.mode in _GREY_MODES else "RGB") + "A" * image.has_transparency_data
        return _split_alpha(
            np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))
        )


def _read_tiff(path: Path) -> Picture:
    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        kinds = tifffile.PHOTOMETRIC
        with_alpha = any(page.extrasamples) and page.samplesperpixel in (2, 4)
        plain = page.photometric in (kinds.MINISBLACK, kinds.RGB) and not with_alpha
        if not plain and page.bitspersample <= 8 and len(series) == 1:
            return _read_common(path)  # palettes, CMYK and alpha need a colour conversion
        if series.size > MAX_VALUES:
            raise InputError(_TOO_LARGE)
        picture = _from_array(series.asarray(), series.axes)
        pixels = _upright(picture.pixels, page.tags.valueof("Orientation", 1))
        return Picture(pixels, None, picture.channels_first)


def _from_array(array: np.ndarray, axes: str = "") -> Picture:
    if array.ndim not in (2, 3):
        raise InputError(f"an image has 2 or 3 axes, and this has shape {array.shape}")
    first = False
    if array.ndim == 3 and axes and "Q" not in axes:
        first = axes.endswith("YX")
    elif array.ndim == 3:  # unlabelled: two equal axes are the sides, or else the two longest
        a, b, c = array.shape
        first = (a != b and (b == c or a < c) and c > 4) or a <= 4 < c
    pixels = np.moveaxis(array, 0, 2) if first else np.atleast_3d(array)
    _check_size(pixels.shape)
    return Picture(pixels, None, first)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, for the depths that Pillow cannot hold."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    mirrored = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
    return np.flip(pixels, mirrored.get(orientation, ()))


def _split_alpha(pixels: np.ndarray) -> Picture:
    """Show the picture over white, so that colours hidden under transparency play no part."""
    if pixels.shape[2] in (1, 3):
        return Picture(pixels)
    colours, alpha, white = pixels[..., :-1], pixels[..., -1], np.iinfo(pixels.dtype).max
    if alpha.min() < white:
        shade = (white - colours) * (alpha[..., None] / np.float32(white))
        colours = white - np.rint(shade, out=shade).astype(pixels.dtype)
    return Picture(colours, alpha.copy())
