"""MNIST, EMNIST letters and coloured digits, from the official IDX files."""

import gzip
import zlib
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from asbm.images.sets import Images, images_in_array
from asbm.system.errors import InputError

SIZE = 32
_MNIST = "MNIST (https://ossci-datasets.s3.amazonaws.com/mnist/)"
_EMNIST = "EMNIST (gzip.zip at https://www.nist.gov/itl/products-and-services/emnist-dataset)"


def coloured_mnist(root: Path, digits: tuple[int, int], test: bool) -> tuple[Images, Images]:
    images, labels = _read_set(root, "t10k" if test else "train", _MNIST)
    rng = np.random.default_rng(int(test))
    source, target = (
        images_in_array(colour(images[labels == d], rng), f"MNIST {d}s") for d in digits
    )
    return source, target


def emnist_mnist(root: Path, test: bool) -> tuple[Images, Images]:
    """The letters A to E, in both cases, and all ten digits."""
    letters, labels = _read_set(root, f"emnist-letters-{'test' if test else 'train'}", _EMNIST)
    digits, _ = _read_set(root, "t10k" if test else "train", _MNIST)
    upright = letters[labels <= 5].swapaxes(1, 2)
    return images_in_array(upright, "EMNIST A-E"), images_in_array(digits, "MNIST")


def colour(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Enlarge (N, 28, 28) digits to (N, 32, 32, 3), each in a random saturated hue."""
    large = F.interpolate(torch.tensor(grey, dtype=torch.float32)[:, None], SIZE, mode="bilinear")
    sextant = (6 * rng.random((len(grey), 1, 1, 1)) + [0, 4, 2]) % 6
    rgb = (np.abs(sextant - 3) - 1).clip(0, 1).astype(np.float32)
    return np.rint(large[:, 0, :, :, None].numpy() * rgb).astype(np.uint8)


def _read_set(root: Path, prefix: str, origin: str) -> tuple[np.ndarray, np.ndarray]:
    images = _read_idx(root, f"{prefix}-images-idx3-ubyte", origin)
    return images, _read_idx(root, f"{prefix}-labels-idx1-ubyte", origin)


def _read_idx(root: Path, name: str, origin: str) -> np.ndarray:
    paths = sorted(
        path for suffix in (".gz", "") for path in root.rglob(name + suffix) if path.is_file()
    )
    if not paths:
        raise InputError(f"Download {name}.gz of {origin} into {root}, or set data.root=FOLDER.")
    data = paths[0].read_bytes()
    try:
        data = gzip.decompress(data) if paths[0].suffix == ".gz" else data
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
    except (OSError, EOFError, ValueError, IndexError, zlib.error):
        raise InputError(f"{paths[0]} is damaged. Download it again.") from None
