"""What images and tables have in common when models are scored on them."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor
from tqdm import tqdm

from asbm.core import processes
from asbm.core.pairs import BOTH, Direction, Directions
from asbm.data.images import Images
from asbm.data.tables import Table
from asbm.evaluation.results import Row, Scores, over_seeds
from asbm.evaluation.verdict import UNTRANSLATED
from asbm.translator.job import Job, Outputs
from asbm.translator.model import Model

Set = TypeVar("Set", Images, Table)
Batches = Iterable[Tensor]
FEWEST_FOR_FLOOR = 50


@dataclass
class Bench(ABC, Generic[Set]):
    """Held-out data, seen in one set of units whichever model is scored.

    ``other_real`` is more real data of each domain, apart from ``test``, to give the floor.
    """

    test: tuple[Set, Set]
    other_real: tuple[Set, Set] | None

    @property
    @abstractmethod
    def protocol(self) -> dict[str, str]: ...

    @property
    @abstractmethod
    def quality(self) -> str:
        """The name of the main metric."""

    @abstractmethod
    def view(self, data: Set, side: int) -> Iterator[Tensor]:
        """The set in batches, in the common units."""

    @abstractmethod
    def translate(self, model: Model, job: Job, data: Set) -> Iterator[Outputs[Tensor]]:
        """Its translations, in the same batches and units."""

    @abstractmethod
    def score(
        self, outputs: Batches, inputs: Set | None, real: Set, side: int, quick: bool
    ) -> Scores:
        """Compare with ``real``, of domain ``side``, and with the ``inputs`` if there are any."""

    @abstractmethod
    def gallery(
        self, models: dict[str, Model], outputs: dict[str, Set], direction: Direction
    ) -> list[tuple[str, np.ndarray]]:
        """Captioned pictures of the models at work, and of other tools' outputs."""

    def baselines(self, direction: Direction) -> dict[str, Callable[[Tensor], Tensor]]:
        """Simple translations to score beside the models, by name."""
        return {UNTRANSLATED: lambda x: x}

    def extras(self, model: Model, direction: Direction, nfe: int, seed: int) -> Scores:
        """Scores that need translations of their own."""
        return {}

    def rows(
        self,
        models: dict[str, Model],
        outputs: list[tuple[str, Direction, Set]],
        seeds: int,
        sweep: list[int],
    ) -> list[Row]:
        """Every row of the table. Under torchrun each process makes its share."""
        tasks: list[Callable[[], Row]] = []
        for direction in BOTH:
            able = {
                name: model for name, model in models.items() if direction in directions_of(model)
            }
            supplied = [(name, data) for name, way, data in outputs if way == direction]
            for name, model in able.items():
                tasks.append(partial(self._model_row, name, model, direction, None, seeds))
                others = sorted(set(sweep) - {model.sampler.nfe})
                tasks += [
                    partial(self._model_row, name, model, direction, nfe, 1) for nfe in others
                ]
            tasks += [partial(self._outputs_row, name, data, direction) for name, data in supplied]
            if able or supplied:
                tasks += [partial(self._floor_row, direction)] * self._has_floor
                if self.test[direction] is not self.test[direction.opposite]:
                    tasks += [
                        partial(self._baseline_row, name, change, direction)
                        for name, change in self.baselines(direction).items()
                    ]
        own = tasks[processes.rank() :: processes.count()]
        quiet = not logging.getLogger("asbm").isEnabledFor(logging.INFO)
        mine = [task() for task in tqdm(own, "scoring", unit="row", leave=False, disable=quiet)]
        shares = processes.gather(mine)
        return [shares[i % len(shares)][i // len(shares)] for i in range(len(tasks))]

    def _model_row(
        self, name: str, model: Model, direction: Direction, nfe: int | None, seeds: int
    ) -> Row:
        inputs, real = self.test[direction], self.test[direction.opposite]
        watch, scores, swept = Stopwatch(), [], nfe is not None
        for seed in range(seeds):
            job = model.job(bool(direction), seed, nfe)
            made = (batch[""] for batch in watch.over(self.translate(model, job, inputs)))
            scores.append(self.score(made, inputs, real, direction.opposite, swept))
            scores[-1] |= {} if swept else self.extras(model, direction, job.nfe, seed)
        return Row(
            *_heading(name, "sweep" if swept else "model", direction, inputs, real),
            metrics=over_seeds(scores),
            seeds=seeds,
            nfe=job.nfe,
            seconds_per_sample=watch.seconds / (seeds * len(inputs)),
            parameters=sum(weight.numel() for weight in model.sampler.parameters()),
            training_seconds=model.card.seconds,
        )

    def _outputs_row(self, name: str, data: Set, direction: Direction) -> Row:
        side, inputs = direction.opposite, self.inputs_of(data, direction)
        scores = self.score(self.view(data, side), inputs, self.test[side], side, False)
        return Row(
            *_heading(name, "outputs", direction, data, self.test[side]), over_seeds([scores])
        )

    def inputs_of(self, outputs: Set, direction: Direction) -> Set | None:
        """The input of each of another tool's outputs, if they can be told."""
        inputs = self.test[direction]
        return (
            inputs
            if len(inputs) == len(outputs) and inputs is not self.test[direction.opposite]
            else None
        )

    @property
    def floor(self) -> str:
        """How the row "real against real" is made."""
        if not self._has_floor:
            return "left out: with this few samples, chance would put it above the models"
        if self.other_real:
            return "training samples against the test set"
        return "two halves of the test set, which overstates it: distances fall as samples grow"

    @property
    def _has_floor(self) -> bool:
        return min(map(len, self.test)) >= FEWEST_FOR_FLOOR * (1 if self.other_real else 4)

    def _floor_row(self, direction: Direction) -> Row:
        side, real = direction.opposite, self.test[direction.opposite]
        if self.other_real:
            other = evenly(self.other_real[side], len(self.test[direction]))
        else:
            other, real = (real.subset(np.arange(half, len(real), 2)) for half in (0, 1))
        scores = self.score(self.view(other, side), None, real, side, False)
        return Row(
            *_heading("real against real", "reference", direction, other, real),
            over_seeds([scores]),
        )

    def _baseline_row(
        self, name: str, change: Callable[[Tensor], Tensor], direction: Direction
    ) -> Row:
        inputs, real = self.test[direction], self.test[direction.opposite]
        made = map(change, self.view(inputs, direction))
        scores = self.score(made, inputs, real, direction.opposite, True)
        return Row(*_heading(name, "reference", direction, inputs, real), over_seeds([scores]))


class Stopwatch:
    """The time spent inside iterators, and not in whoever consumes them."""

    seconds = 0.0

    def over(self, batches: Iterator[Outputs[Tensor]]) -> Iterator[Outputs[Tensor]]:
        began = time.perf_counter()
        for batch in batches:
            self.seconds += time.perf_counter() - began
            yield batch
            began = time.perf_counter()


def evenly(data: Set, count: int | None) -> Set:
    """At most ``count`` samples, from all over the set."""
    if count is None or count >= len(data):
        return data
    return data.subset(np.arange(count) * len(data) // count)


def directions_of(model: Model) -> Directions:
    return (Direction.FORWARD,) if model.forward_only else BOTH


def _heading(
    name: str, kind: str, direction: Direction, made: Set, real: Set
) -> tuple[str, str, str, int, int]:
    return name, kind, direction.name.lower(), len(made), len(real)
