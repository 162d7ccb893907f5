"""Pixels that a file marks as having no data: hidden from the network, and marked again after."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from asbm.images.picture import Picture


def fill(picture: Picture) -> Picture:
    """Give each its nearest real value, so that neither a range nor a neighbour feels it."""
    nodata = picture.form.nodata
    if nodata is None:
        return picture
    missing = np.isnan(picture.pixels) if np.isnan(nodata) else picture.pixels == nodata
    if picture.pixels.dtype == np.uint8:  # one channel of a real colour is often 0 or 255
        missing &= missing.all(-1, keepdims=True)
    if not missing.any():
        return picture
    pixels = np.where(missing, 0, picture.pixels)
    for *place, channel in np.argwhere(missing.any((-3, -2)) & ~missing.all((-3, -2))).tolist():
        plane: tuple[Any, ...] = (*place, ..., channel)
        nearest = ndimage.distance_transform_edt(missing[plane], None, False, True)
        pixels[plane] = pixels[plane][tuple(nearest)]
    return replace(picture, pixels=pixels, missing=missing)


def mark(picture: Picture) -> Picture:
    """Put the no-data value back, or the type's least if it cannot hold that one."""
    nodata, pixels, missing = picture.form.nodata, picture.pixels, picture.missing
    if nodata is None:
        return picture
    if pixels.dtype.kind != "f":
        limits = np.iinfo(pixels.dtype)
        nodata = int(nodata) if limits.min <= nodata <= limits.max else limits.min
        nearby = nodata - 1 if nodata == limits.max else nodata + 1
        pixels = np.where(pixels == nodata, nearby, pixels)  # a real pixel must not pass as none
    if missing is not None:
        gone = missing if missing.shape == pixels.shape else missing.any(-1, keepdims=True)
        pixels = np.where(gone, nodata, pixels)
    return replace(picture, pixels=pixels, form=replace(picture.form, nodata=nodata))
