"""A set of images, from a folder or an array, that is read one image at a time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asbm.core.errors import InputError
from asbm.data.image_files import SUFFIXES, Picture, checked, read_image

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


@dataclass(frozen=True)
class Images:
    """``names`` are paths within ``store`` if that is a folder, or else its row numbers."""

    label: str
    store: Path | np.ndarray
    names: Sequence[str]
    ignored: int = 0

    def __len__(self) -> int:
        return len(self.names)

    def read(self, index: int) -> Picture:
        name = self.names[index]
        if isinstance(self.store, Path):
            return read_image(self.store / name)
        try:
            return Picture(checked(self.store[int(name)]))
        except InputError as error:
            raise InputError(f"{self.label}, image {name}: {error}") from None

    def subset(self, indices: Sequence[int] | np.ndarray) -> "Images":
        return Images(self.label, self.store, [self.names[i] for i in indices])


def images_in_array(array: np.ndarray, label: str) -> Images:
    """``array`` is N x H x W or N x H x W x C."""
    if array.ndim not in (3, 4) or not array.size:
        raise InputError(f"{label}: images are N x H x W [x C], and this has shape {array.shape}.")
    store = array[..., None] if array.ndim == 3 else array
    if store.shape[1] in (1, 3) and store.shape[3] > 4:
        raise InputError(
            f"{label}: shape {array.shape} looks channels-first. Arrays are N x H x W x C; "
            "pass a tensor for N x C x H x W."
        )
    return Images(label, store, [str(i) for i in range(len(store))])


def images_in_folder(folder: Path) -> Images:
    """Every image under ``folder``, by relative name, without hidden and system files."""
    names, ignored, seen = [], 0, set()
    for parent, folders, files in os.walk(folder, onerror=_refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # a link has led back
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SYSTEM_FOLDERS)
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        visible = [name for name in files if name[0] != "."]
        found = [name for name in visible if os.path.splitext(name)[1].lower() in SUFFIXES]
        names += [prefix + name for name in found]
        ignored += len(visible) - len(found)
    if not names:
        raise InputError(f"No images in {folder}. Looked for: {' '.join(sorted(SUFFIXES))}.")
    return Images(str(folder), folder, sorted(names), ignored)


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename}: {error.strerror}.")
