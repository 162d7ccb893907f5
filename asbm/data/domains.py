"""The two domains, checked and ready to train on."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from asbm.data.scaling import SIDES, ImageScaling, TableScaling
from asbm.data.stream import Samples

BATCH = 8


@dataclass(frozen=True)
class Domains:
    """``findings`` is the data check, line by line. ``fingerprint`` names the training data,
    and ``digests`` each of its samples.
    """

    scaling: ImageScaling | TableScaling
    train: tuple[Samples, Samples]
    validation: tuple[Samples, Samples]
    findings: list[str]
    fingerprint: str
    digests: tuple[set[str] | np.ndarray, set[str] | np.ndarray]


def fingerprint(*parts: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def headcount(side: int, label: str, train: int, validation: int, test: int) -> str:
    return (
        f"{SIDES[side]}: {label}: {train:,} to train, {validation:,} to validate, {test:,} to test"
    )


def batches_of(samples: Samples, count: int, part: slice = slice(None)) -> Iterator[Tensor]:
    """A fixed draw of about ``count`` samples in equal batches, round a small set many times.

    They come from that ``part`` of the shuffled set, or from all of it if the part is empty.
    """
    order = np.random.default_rng(0).permutation(len(samples))
    order = order[part] if order[part].size else order
    order = np.resize(order, (max(1, count // BATCH), BATCH))
    rng = np.random.default_rng(part.start or 0)
    return (samples.take(indices, rng) for indices in order)


def first_of(samples: Samples, count: int) -> Tensor:
    """A fixed draw of up to ``count`` samples from all over the set."""
    rng = np.random.default_rng(0)
    return samples.take(rng.permutation(len(samples))[:count], rng)
