"""What a family must provide: a sampler, which is the model, and an objective that trains it."""

import copy
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from asbm.bridges.brownian import BrownianBridge
from asbm.bridges.pairs import Direction, Directions, Pairs
from asbm.system.randomness import FreshNoise, Noise


@dataclass(frozen=True)
class Space:
    """Where the bridge runs: one sample's shape, whether within [-1, 1], and how many labels."""

    shape: tuple[int, ...]
    bounded: bool = False
    labels: int = 0


@dataclass(frozen=True)
class Moment:
    """Where training stands: the step, the turn within it, and the share of the budget spent."""

    step: int = 0
    turn: int = 0
    progress: float = 1
    loss_scale: Tensor | float = 1.0
    """Under fp16, what any gradient that an objective takes itself must be scaled by."""
    steps: float = math.inf
    """How many steps the whole run is expected to take."""


def last(states: Iterator[Tensor]) -> Tensor:
    return deque(states, maxlen=1).pop()


class Sampler(nn.Module, ABC):
    """A stochastic map each way. This is what is averaged, saved and loaded."""

    space: Space
    bridge: BrownianBridge
    nfe: int

    @abstractmethod
    def states(
        self,
        start: Tensor,
        directions: Directions,
        noise: Noise,
        nfe: int | None = None,
        labels: Tensor | None = None,
    ) -> Iterator[Tensor]:
        """Yield the state after each step, at times ``1 / nfe, ..., 1``."""

    def flow(
        self, start: Tensor, directions: Directions, steps: int, labels: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Like ``states``, along the deterministic flow that has the same marginals."""
        raise NotImplementedError

    def rival(
        self,
        start: Tensor,
        directions: Directions,
        noise: Noise,
        nfe: int | None,
        labels: Tensor | None,
    ) -> Tensor | None:
        """A second translation to keep with each generated pair, if the objective needs one."""
        return None

    def reference(self, noise: Noise) -> Noise:
        """The reference process's noise, made from white noise."""
        return noise

    def forward(
        self,
        start: Tensor,
        directions: Directions,
        noise: Noise,
        nfe: int | None = None,
        labels: Tensor | None = None,
    ) -> Tensor:
        return last(self.states(start, directions, noise, nfe, labels))

    def at(
        self,
        times: Sequence[float],
        start: Tensor,
        directions: Directions,
        noise: Noise | None,
        nfe: int,
        labels: Tensor | None = None,
    ) -> list[Tensor]:
        """The states at rising ``times`` in [0, 1]. Without ``noise``, those of the flow."""
        if noise is None:
            path = [start, *self.flow(start, directions, nfe, labels)]
            return BrownianBridge(0).fill(path, times, FreshNoise())
        path = [start, *self.states(start, directions, noise, nfe, labels)]
        return self.bridge.fill(path, times, self.reference(noise))

    @torch.no_grad()
    def translate(self, x: Tensor, backward: bool = False, labels: Tensor | None = None) -> Tensor:
        """One translation of each row, with noise from torch's global stream."""
        with evaluating(self):
            return self(x, (Direction(backward),), FreshNoise(), None, labels)

    @torch.no_grad()
    def at_start(self) -> Self:
        """A copy whose networks are silent, so that only its closed form is left."""
        start = copy.deepcopy(self)
        for weight in start.parameters():
            weight.zero_()
        return start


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


@contextmanager
def evaluating(sampler: Sampler) -> Iterator[Sampler]:
    """Whole translations have one time in a batch, which batch norm must not learn from."""
    was_training = sampler.training
    try:
        yield sampler.eval()
    finally:
        sampler.train(was_training)
