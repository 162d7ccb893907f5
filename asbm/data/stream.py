"""Batches of real samples, as a pure function of the seed and the batch's number."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from asbm.core import processes
from asbm.core.couplings import entropic_plan, optimal_partners
from asbm.core.randomness import derive_seed, generator_for
from asbm.core.stages import ScheduleSettings

Batch = tuple[Tensor, ...]
SURVEY_ROWS, SURVEY_VALUES, SURVEY_BATCHES = 16_384, 10_000_000, 16
DRAWS_PER_ROW = 4


class Samples(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Those samples in the networks' units, cropped and flipped as ``rng`` says."""


class Stream:
    """Walks each domain in shuffled epochs, of which every process takes its own part."""

    def __init__(
        self,
        domains: tuple[Samples, Samples],
        schedule: ScheduleSettings,
        epsilon: float,
        seed: int,
        device: torch.device,
    ) -> None:
        self.epsilon = epsilon
        self.domains, self.schedule, self.seed, self.device = domains, schedule, seed, device
        self._worker = ThreadPoolExecutor(1) if device.type == "cuda" else None
        self._ahead: dict[str, tuple[tuple[int, int], Future[Batch]]] = {}
        self._pool: tuple[tuple[int, int], Batch] | None = None

    def single(self, side: int, number: int, rows: int) -> Tensor:
        """Samples of one domain."""
        name = f"single {side}"
        return self._fetch(name, lambda *at: (self._take(side, name, *at),), number, rows)[0]

    def coupled(self, number: int, rows: int) -> Batch:
        """Source and target samples, paired row by row as the initial coupling says."""
        batches, pooled = 1, self.schedule.ot_batch or rows  # one plan serves several batches
        if self.schedule.coupling == "ot":
            batches = math.ceil(pooled / rows)
        elif self.schedule.coupling == "entropic":
            batches = math.ceil(DRAWS_PER_ROW * pooled / rows)
        at = (number // batches, rows * batches)
        if self._pool is None or self._pool[0] != at:
            make = self._draw_from_plan if self.schedule.coupling == "entropic" else self._couple
            self._pool = at, self._fetch("coupled", make, *at)
        return tuple(x.split(rows)[number % batches] for x in self._pool[1])

    def survey(self, side: int) -> Iterator[Tensor]:
        """One domain in equal batches on the host: once through it, or as far as is affordable."""
        size, values = len(self.domains[side]), self._take(side, "survey", 0, 1).numel()
        batches = math.ceil(size / max(2, min(SURVEY_ROWS, SURVEY_VALUES // values)))
        for number in range(min(batches, SURVEY_BATCHES)):
            yield self._take(side, "survey", number, size // batches)

    def _couple(self, number: int, rows: int) -> Batch:
        paired = self.schedule.coupling == "paired"
        source, target = (
            self._take(side, "paired" if paired else f"coupled {side}", number, rows)
            for side in (0, 1)
        )
        if self.schedule.coupling == "ot":
            target = target[optimal_partners(source, target)]
        return source, target

    def _draw_from_plan(self, number: int, rows: int) -> Batch:
        size = self.schedule.ot_batch or math.ceil(rows / DRAWS_PER_ROW)
        source, target = (self._take(side, f"coupled {side}", number, size) for side in (0, 1))
        generator = generator_for(self.seed, "partners", processes.rank(), number)
        plan = entropic_plan(source, target, self.epsilon)
        partners = plan.multinomial(math.ceil(rows / size), replacement=True, generator=generator)
        return source[torch.arange(rows) % size], target[partners.T.flatten()[:rows]]

    def _take(self, side: int, name: str, number: int, rows: int) -> Tensor:
        size = len(self.domains[side])
        first = (number * processes.count() + processes.rank()) * rows
        epochs = range(first // size, (first + rows - 1) // size + 1)
        indices = [
            _shuffled(size, self.seed, name, epoch)[
                max(0, first - epoch * size) : first + rows - epoch * size
            ]
            for epoch in epochs
        ]
        rng = np.random.default_rng(derive_seed(self.seed, name, "augment", first))
        return self.domains[side].take(np.concatenate(indices), rng)

    def _fetch(self, name: str, make: Callable[[int, int], Batch], number: int, rows: int) -> Batch:
        """Move a batch to the device. For a GPU, the next is meanwhile made in pinned memory."""
        if self._worker is None:
            return tuple(x.to(self.device) for x in make(number, rows))

        def pinned(number: int) -> Batch:
            # A grey domain's repeated channels share memory, which cannot be pinned as it is.
            return tuple(x.clone().pin_memory() for x in make(number, rows))

        at, ready = self._ahead.get(name, (None, None))
        if ready is None or at != (number, rows):
            ready = self._worker.submit(pinned, number)
        self._ahead[name] = (number + 1, rows), self._worker.submit(pinned, number + 1)
        return tuple(x.to(self.device, non_blocking=True) for x in ready.result())


@lru_cache(maxsize=8)
def _shuffled(size: int, seed: int, name: str, epoch: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, name, epoch)).permutation(size)
