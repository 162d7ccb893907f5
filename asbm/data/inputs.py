"""From whatever the user passes to a set of images or a table."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from asbm.core.errors import InputError
from asbm.core.files import suffix_of
from asbm.data import image_files, table_files
from asbm.data.images import Images, images_in_array, images_in_files, images_in_folder
from asbm.data.picture import Reading
from asbm.data.table_files import read_table
from asbm.data.tables import Table, table_in_array, table_in_frame

Data: TypeAlias = str | os.PathLike[str] | np.ndarray | Tensor | pd.DataFrame
Collection: TypeAlias = Images | Table


def open_data(
    data: Data | Collection, label: str, reading: Reading | None = None, image_axes: int = 0
) -> Collection:
    """``label`` names data in messages when it has no path.

    A .npy file with up to ``image_axes`` axes is one image, not a table or a set of images.
    """
    reading = reading or Reading()
    if isinstance(data, Images | Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_path(Path(data).expanduser(), reading, image_axes)
    if isinstance(data, pd.DataFrame):
        return table_in_frame(data, label)
    if isinstance(data, Tensor):
        if len(reading.axes or "") != data.ndim - 1:
            reading = Reading({4: "CYX", 5: "CZYX"}.get(data.ndim))
        tensor = data.detach().cpu()
        data = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    if not isinstance(data, np.ndarray) or not data.ndim:
        raise InputError(
            f"{label} is a {type(data).__name__}. Pass a path, an array, a tensor or a data frame."
        )
    return table_in_array(data, label) if data.ndim <= 2 else images_in_array(data, label, reading)


def _load_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy array of numbers: {error}") from None


def _open_path(path: Path, reading: Reading, image_axes: int) -> Collection:
    suffix = suffix_of(path)
    if path.is_dir():
        return images_in_folder(path, reading)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if suffix == ".npy" and (array := _load_array(path)).ndim > image_axes:
        if array.ndim != len(reading.axes or ""):
            return open_data(array, str(path), reading)
    elif suffix in table_files.SUFFIXES - {".npy"}:
        return read_table(path)
    if suffix in image_files.SUFFIXES:
        return images_in_files(str(path), path.parent, [path.name], reading)
    known = " ".join(sorted(table_files.SUFFIXES))
    raise InputError(f"Cannot read {path}. Give a folder of images, or a table: {known}.")
