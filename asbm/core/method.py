"""What a family must provide: a sampler, which is the model, and an objective that trains it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from asbm.core.pairs import Directions, Pairs
from asbm.core.randomness import Noise


@dataclass(frozen=True)
class Space:
    """Where the networks work: (columns,) or (channels, height, width), within [-1, 1] or not."""

    shape: tuple[int, ...]
    bounded: bool = False

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3


@dataclass(frozen=True)
class Moment:
    """Where training stands: the step, the turn within it, and the share of the budget spent."""

    step: int
    turn: int
    progress: float
    loss_scale: Tensor | float = 1.0
    """Under fp16, what any gradient that an objective takes itself must be scaled by."""


@dataclass(frozen=True)
class Judgement:
    """What validation finds. A lower score is better, and an ``acceptable`` one beats the start."""

    score: float | None
    picture: np.ndarray
    verdict: str
    acceptable: bool = True


def last(states: Iterator[Tensor]) -> Tensor:
    return deque(states, maxlen=1).pop()


class Sampler(nn.Module, ABC):
    """A stochastic map each way. This is what is averaged, saved and loaded."""

    nfe: int

    @abstractmethod
    def states(
        self, start: Tensor, directions: Directions, noise: Noise, nfe: int | None = None
    ) -> Iterator[Tensor]:
        """Yield the state after each step, at times ``1 / nfe, ..., 1``."""

    def rival(
        self, start: Tensor, directions: Directions, noise: Noise, nfe: int | None
    ) -> Tensor | None:
        """A second translation to keep with each generated pair, if the objective needs one."""
        return None

    def flow(self, start: Tensor, directions: Directions, steps: int) -> Iterator[Tensor]:
        """Like ``states``, along the deterministic flow that has the same marginals."""
        raise NotImplementedError

    def forward(
        self, start: Tensor, directions: Directions, noise: Noise, nfe: int | None = None
    ) -> Tensor:
        return last(self.states(start, directions, noise, nfe))


class Objective(nn.Module, ABC):
    """A Markov projection: a loss whose minimum has the transitions of the pairs' bridges."""

    sampler: Sampler
    turns = 1
    """Batches, and optimiser updates, in one step."""
    makes_pairs = False
    """Whether it wants real starts alone, and translates them itself."""

    @abstractmethod
    def forward(self, pairs: Pairs, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        """One loss for one backward pass, as DDP needs, and detached figures to log."""
