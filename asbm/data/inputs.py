"""Telling images from a table, in whatever the user passes."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from asbm.system.errors import InputError
from asbm.system.files import suffix_of

type Data = Any
"""A path, an array, a tensor, a data frame, a sparse matrix or an AnnData."""
type KindName = Literal["images", "table"]

_PLAIN = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t"}
DELIMITED = _PLAIN | {f"{suffix}.gz": delimiter for suffix, delimiter in _PLAIN.items()}
TABLE_SUFFIXES = {*DELIMITED, ".parquet", ".npy", ".h5ad", ".xlsx"}


def kind_name(data: Data, label: str, image_axes: int = 0) -> KindName:
    """A .npy file with ``image_axes`` axes or fewer is one image, whatever else it could be."""
    if path := path_of(data):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_dir() or suffix_of(path) not in TABLE_SUFFIXES:
            return "images"
        is_array = suffix_of(path) == ".npy"
        return "images" if is_array and not image_axes < load_array(path).ndim <= 2 else "table"
    if not len(getattr(data, "shape", ())):
        raise InputError(
            f"{label} is a {type(data).__name__}. Pass a path, an array, a tensor, a data frame "
            "or an AnnData."
        )
    return "table" if len(data.shape) <= 2 else "images"


def path_of(data: Data) -> Path | None:
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) else None


def load_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy array of numbers: {error}") from None


def as_array(x: np.ndarray | Tensor) -> np.ndarray:
    if isinstance(x, Tensor):
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
    return x


def like(values: np.ndarray, x: Data) -> np.ndarray | Tensor:
    """On the input's device, and in its float type if both are floats."""
    if isinstance(x, Tensor):
        y = torch.from_numpy(np.array(values, order="C")).to(x.device)
        return y.to(x.dtype) if x.is_floating_point() and y.is_floating_point() else y
    both_floats = isinstance(x, np.ndarray) and x.dtype.kind == values.dtype.kind == "f"
    return np.array(values, getattr(x, "dtype", None) if both_floats else None, order="C")
