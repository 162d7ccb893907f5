"""One domain as the loop sees it: a tensor, a Dataset, or a function that draws samples."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from asbm.system.errors import InputError
from asbm.system.hardware import HOST, send

BATCH = 8
ENDLESS = 1 << 16
"""The length of an epoch, for a function."""

type Source = Dataset[Any] | Callable[[int], Any]


@runtime_checkable
class Samples(Protocol):
    @property
    def labels(self) -> Tensor | None:
        """Each sample's class, from 0."""

    def __len__(self) -> int: ...

    def take(
        self, indices: np.ndarray, rng: np.random.Generator, device: torch.device = HOST
    ) -> Tensor:
        """Those samples in the networks' units, cropped and flipped as ``rng`` says."""


@dataclass(frozen=True)
class Tensors:
    """Samples along the first axis of ``values``, and optionally an integer label for each."""

    values: Tensor
    labels: Tensor | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(
        self, indices: np.ndarray, rng: np.random.Generator, device: torch.device = HOST
    ) -> Tensor:
        rows = send(torch.as_tensor(indices), self.values.device)
        return send(self.values.index_select(0, rows), device)


@dataclass(frozen=True)
class Drawn:
    """A Dataset's items (of a tuple, the first), or a function's draws, fetched anew each time."""

    source: Source
    labels = None

    def __post_init__(self) -> None:
        if isinstance(self.source, IterableDataset):
            raise InputError("An IterableDataset has no indices. Pass a function: count -> batch.")

    def __len__(self) -> int:
        return len(self.source) if isinstance(self.source, Dataset) else ENDLESS  # type: ignore[arg-type]

    def take(
        self, indices: np.ndarray, rng: np.random.Generator, device: torch.device = HOST
    ) -> Tensor:
        with _seeded(int(rng.integers(2**32))):
            if isinstance(self.source, Dataset):
                items = [self.source[index] for index in indices.tolist()]
                rows = [_as_tensor(x[0] if isinstance(x, tuple | list) else x, 3) for x in items]
                if len(shapes := {tuple(row.shape) for row in rows}) > 1:
                    raise InputError(
                        f"A Dataset's items must have one shape, not {sorted(shapes)[:3]}."
                    )
                return send(torch.stack(rows), device)
            batch = _as_tensor(self.source(len(indices)), 4)
        if batch.shape[:1] != indices.shape:
            raise InputError(
                f"Asked for {len(indices)} samples, the function gave {tuple(batch.shape)}."
            )
        return send(batch, device)


@dataclass(frozen=True)
class Mapped:
    """``samples`` after a ``change`` of each batch on the host, and only any ``members``."""

    samples: Samples
    change: Callable[[Tensor, np.random.Generator], Tensor] = lambda x, rng: x
    members: np.ndarray | None = None

    @property
    def labels(self) -> Tensor | None:
        labels = self.samples.labels
        return labels if labels is None or self.members is None else labels[self.members]

    def __len__(self) -> int:
        return len(self.samples if self.members is None else self.members)

    @torch.no_grad()
    def take(
        self, indices: np.ndarray, rng: np.random.Generator, device: torch.device = HOST
    ) -> Tensor:
        indices = indices if self.members is None else self.members[indices]
        return send(self.change(self.samples.take(indices, rng), rng), device)


def as_samples(data: Tensor | Source | Samples) -> Samples:
    if isinstance(data, Samples):
        return data
    if isinstance(data, Tensor):
        return Tensors(data.detach().float())
    return Mapped(Drawn(data), lambda x, rng: x.float())


def labelled(samples: Samples, count: int) -> tuple[Tensor, Tensor | None]:
    """A fixed draw of up to ``count`` samples from all over the set, and their labels."""
    rng, labels = np.random.default_rng(0), samples.labels
    indices = rng.permutation(len(samples))[:count]
    return samples.take(indices, rng), None if labels is None else labels[indices.tolist()]


def first_of(samples: Samples, count: int) -> Tensor:
    return labelled(samples, count)[0]


def batches_of(samples: Samples, count: int, part: slice = slice(None)) -> Iterator[Tensor]:
    """A fixed draw of about ``count`` samples in equal batches, round a small set many times.

    They come from that ``part`` of the shuffled set, or from all of it if the part is empty.
    """
    order = np.random.default_rng(0).permutation(len(samples))
    order = order[part] if order[part].size else order
    batches = np.resize(order, (max(1, count // BATCH), BATCH))
    rng = np.random.default_rng(part.start or 0)
    return (samples.take(indices, rng) for indices in batches)


def _as_tensor(x: Any, image_axes: int) -> Tensor:
    """Tensors have their channels first, and arrays and PIL images last."""
    if isinstance(x, Tensor):
        return x.detach().cpu()
    array = np.array(x)
    if array.dtype.kind not in "buif":
        raise InputError(
            f"A sample must be a tensor, an array or an image, not {type(x).__name__}."
        )
    tensor = torch.from_numpy(array)
    return tensor.movedim(-1, -3) if array.ndim == image_axes else tensor


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """So that the user's random draws follow from the run's seed, and disturb no others."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        for reset in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            reset(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
