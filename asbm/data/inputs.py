"""From whatever the user passes to a set of images or a table."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from asbm.core.errors import InputError
from asbm.data import image_files, tables
from asbm.data.images import Images, images_in_array, images_in_folder
from asbm.data.tables import Table, read_table, table_in_array, table_in_frame

Data: TypeAlias = str | os.PathLike[str] | np.ndarray | Tensor | pd.DataFrame
Collection: TypeAlias = Images | Table


def open_data(data: Data | Collection, label: str, image_axes: int = 0) -> Collection:
    """``label`` names data in messages when it has no path.

    A .npy file with up to ``image_axes`` axes is one image, not a table or a stack of images.
    """
    if isinstance(data, Images | Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_path(Path(data).expanduser(), image_axes)
    if isinstance(data, pd.DataFrame):
        return table_in_frame(data, label)
    if isinstance(data, Tensor):
        tensor = data.detach().cpu()
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        data = (tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor).numpy()
    if not isinstance(data, np.ndarray) or not data.ndim:
        raise InputError(
            f"{label} is a {type(data).__name__}. Pass a path, an array, a tensor or a data frame."
        )
    return table_in_array(data, label) if data.ndim <= 2 else images_in_array(data, label)


def _load_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy array of numbers: {error}") from None


def _open_path(path: Path, image_axes: int) -> Collection:
    suffix = path.suffix.lower()
    if path.is_dir():
        return images_in_folder(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if suffix == ".npy" and (array := _load_array(path)).ndim > image_axes:
        return open_data(array, str(path))
    if suffix in tables.SUFFIXES - {".npy"}:
        return read_table(path)
    if suffix in image_files.SUFFIXES:
        return Images(str(path), path.parent, [path.name])
    known = " ".join(sorted(tables.SUFFIXES))
    raise InputError(f"Cannot read {path}. Give a folder of images, or a table: {known}.")
