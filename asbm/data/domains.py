"""The two domains, checked and ready to train on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from asbm.data.codec import Codec
from asbm.data.settings import SIDES
from asbm.training.samples import Samples


@dataclass(frozen=True)
class Domains:
    """``findings`` is the data check, line by line, and ``fingerprint`` names the training data.

    ``fewest`` counts the smaller training set. ``seen`` counts a collection's samples that are in
    either. ``adapt`` does to a new batch of one side what has been done to its training set.
    """

    codec: Codec
    train: tuple[Samples, Samples]
    validation: tuple[Samples, Samples]
    findings: list[str]
    fingerprint: str
    fewest: int
    seen: Callable[[Any], int]
    adapt: Callable[[int, Tensor, np.random.Generator], Tensor]


def fingerprint(*parts: bytes | memoryview) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def headcount(side: int, label: str, train: int, validation: int, test: int) -> str:
    name = SIDES[side] if label in SIDES else f"{SIDES[side]}: {label}"  # data in memory has none
    return f"{name}: {train:,} to train, {validation:,} to validate, {test:,} to test"
