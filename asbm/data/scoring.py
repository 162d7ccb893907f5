"""What a kind of data must provide for models to be scored on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asbm.bridges.pairs import Direction
from asbm.data.job import Job, Outputs
from asbm.data.settings import DataSettings, EvalSettings
from asbm.metrics.results import Scores
from asbm.system.files import PathLike

Batches = Iterable[Tensor]


@dataclass(frozen=True)
class ScoringOptions:
    """``data`` and ``epsilon`` are those of the runs, where they share a config."""

    device: torch.device
    how: EvalSettings = field(default_factory=EvalSettings)
    weights: PathLike | None = None
    lpips: str = "none"
    lpips_weights: PathLike | None = None
    data: DataSettings = field(default_factory=DataSettings)
    epsilon: float = 1


@dataclass
class Scorer[Set: Any](ABC):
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

    @property
    @abstractmethod
    def affordable(self) -> int:
        """How many samples can be scored in about half a minute."""

    @property
    def enough(self) -> int | None:
        """The most samples of each set to score where no limit is given. None is all."""
        return None

    def keep(self, count: int) -> None:
        """Score no more than ``count`` samples of each test set."""
        self.test = evenly(self.test[0], count), evenly(self.test[1], count)

    @abstractmethod
    def view(self, data: Set, side: int) -> Iterator[Tensor]:
        """The set in batches, in the common units."""

    @abstractmethod
    def translate(self, job: Job, data: Set) -> Iterator[Outputs[Tensor]]:
        """Its translations, in the same batches and units."""

    @abstractmethod
    def score(
        self, outputs: Batches, inputs: Set | None, real: Set, side: int, quick: bool
    ) -> Scores:
        """Compare with ``real``, of domain ``side``, and with the ``inputs`` if there are any."""

    @abstractmethod
    def gallery(
        self, jobs: dict[str, Job], outputs: dict[str, Set], direction: Direction
    ) -> list[tuple[str, np.ndarray]]:
        """Captioned pictures of the models at work, and of other tools' outputs."""

    @abstractmethod
    def baselines(self, direction: Direction) -> dict[str, Callable[[Tensor], Tensor]]:
        """Simple translations to score beside the models, by name."""

    def unchanged(
        self, data: Set, its_side: int, inputs: Set | None, real: Set, side: int
    ) -> Scores:
        """Score real samples as if they were outputs."""
        return self.score(self.view(data, its_side), inputs, real, side, True)

    def extras(self, job: Job) -> Scores:
        """Scores that need translations of their own."""
        return {}

    def inputs_of(self, outputs: Set, direction: Direction) -> Set | None:
        """The input of each of another tool's outputs, if they can be told."""
        inputs = self.test[direction]
        return (
            inputs
            if len(inputs) == len(outputs) and inputs is not self.test[direction.opposite]
            else None
        )


def evenly[Set: Any](data: Set, count: int | None) -> Set:
    """At most ``count`` samples, from all over the set."""
    if count is None or count >= len(data):
        return data
    return data.subset(np.arange(count) * len(data) // count)
