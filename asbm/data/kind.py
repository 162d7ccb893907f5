"""What a kind of data offers, so that nothing else asks which kind it has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch

from asbm.bridges.method import Space
from asbm.bridges.pairs import Directions
from asbm.data.codec import Codec
from asbm.data.domains import Domains
from asbm.data.inputs import Data, KindName
from asbm.data.job import Job, Outputs
from asbm.data.scoring import Scorer, ScoringOptions
from asbm.data.settings import DataSettings
from asbm.data.validation import Validate


class Collection(Protocol):
    """A set of samples as the user holds them."""

    @property
    def kind(self) -> KindName: ...

    @property
    def label(self) -> str: ...

    @property
    def folder(self) -> Path | None:
        """Where new files would join the set."""

    def __len__(self) -> int: ...

    def subset(self, indices: np.ndarray, /) -> Self: ...

    def readable(self) -> Self: ...

    def lots(self, paired: bool) -> np.ndarray:
        """A fixed number in [0, 1) for each sample. Those that must stay together share one."""


@dataclass(frozen=True)
class Split:
    """One domain: which of ``pool`` is for training and for validation, and the test set."""

    pool: Any
    train: np.ndarray
    validation: np.ndarray
    test: Any | None
    carved: np.ndarray  # the test set's place in ``pool``; empty if it has its own files


@dataclass(frozen=True)
class Suggestion:
    """A recipe and the reason for it, with data keys that it needs and ``notes`` on those."""

    recipe: str
    reason: str
    keys: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    photographs: bool = False
    """Whether a network that was pretrained on photographs would make sense of the data."""


@dataclass(frozen=True)
class Preparation:
    """A run that has begun has ``kept`` its codec."""

    settings: DataSettings
    device: torch.device
    paired: bool = False
    unbalanced: float = 0
    kept: Any | None = None


class Kind(Protocol):
    @property
    def name(self) -> KindName: ...

    @property
    def unscaled(self) -> dict[str, Any]:
        """The config keys that give samples as a user's own codec would expect them."""

    # Reading
    def open(
        self, data: Data, label: str, settings: DataSettings, side: int, codec: Any
    ) -> Collection:
        """All the samples in ``data``, read as those of that ``side`` of a ``codec`` were."""

    def group(self, data: Any, settings: DataSettings, side: int, strict: bool) -> Collection:
        """The part that ``settings.by`` gives that side. Unless ``strict``, data need not say."""

    def built_in(self, settings: DataSettings, epsilon: float, test: bool) -> list[Any]: ...

    # Training
    def suggest(
        self,
        splits: tuple[Split, Split],
        settings: DataSettings,
        wanted: Suggestion | None,
        tuned: bool,
    ) -> Suggestion:
        """The ``wanted`` recipe or the fitting one. Only a ``tuned`` run has keys chosen for it."""

    def prepare(self, splits: tuple[Split, Split], how: Preparation) -> Domains: ...

    def sizes(
        self, space: Space, variant: str, device: torch.device, domains: Domains | None
    ) -> dict[str, Any]:
        """The config keys that depend on the data's size and the device."""

    def validator(
        self,
        domains: Domains,
        directions: Directions,
        nfe: int,
        epsilon: float,
        device: torch.device,
    ) -> Validate: ...

    # Translating
    def codec(self, scaling: Any) -> Codec: ...

    def translate(self, job: Job, x: Data) -> Outputs[Any]:
        """Results in the type and layout of ``x``."""

    def write(self, job: Job, x: Data, output: Path, overwrite: bool) -> None: ...

    # Scoring
    def scorer(
        self,
        test: tuple[Any, Any],
        other_real: tuple[Any, Any] | None,
        codecs: list[Any],
        options: ScoringOptions,
    ) -> Scorer[Any]: ...

    @property
    def most_scored(self) -> int | None: ...
