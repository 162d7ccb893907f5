"""One translation request: a sampler, a direction and a seed, and the outputs that are wanted."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from asbm.core.errors import InputError
from asbm.core.method import Sampler, last
from asbm.core.pairs import Direction
from asbm.core.randomness import KeyedNoise, Noise, derive_seed
from asbm.data.resizing import cast

T = TypeVar("T")
Outputs = dict[str, T]
"""Results by label: "" alone, or "sample-1", ..., "spread", or "step-1", ..."""


@dataclass(frozen=True)
class Job:
    sampler: Sampler
    device: torch.device
    direction: Direction
    seed: int
    nfe: int
    samples: int = 1
    trajectory: bool = False
    ode: bool = False
    model: str = ""
    """The model's card, which with the weights identifies it."""

    def __post_init__(self) -> None:
        if self.samples < 1 or self.nfe < 1:
            raise InputError("samples and nfe must be at least 1.")
        if self.samples > 1 and self.trajectory:
            raise InputError("Ask for several samples or for a trajectory, not both.")

    @property
    def labels(self) -> list[str]:
        """Those of the sampler's own results. Several samples also have a "spread"."""
        if self.trajectory:
            return [f"step-{n + 1}" for n in range(self.nfe)]
        return [f"sample-{n + 1}" for n in range(self.samples)] if self.samples > 1 else [""]

    @property
    def all_labels(self) -> list[str]:
        return self.labels + ["spread"] * (self.samples > 1)

    def digest(self) -> str:
        """Equal for two jobs only if they make the same outputs."""
        options = (self.direction, self.seed, self.nfe, self.samples, self.trajectory, self.ode)
        digest = hashlib.sha256(f"{options} {self.model}".encode())
        for weights in self.sampler.state_dict().values():
            digest.update(weights.float().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def keyed(self, keys: Sequence[str]) -> Callable[[int], Noise]:
        """The noise of each sample, for inputs that ``keys`` identify."""
        return lambda sample: KeyedNoise([derive_seed(self.seed, key, sample) for key in keys])

    @torch.inference_mode()
    def run(self, x: Tensor, noise: Callable[[int], Noise]) -> Outputs[Tensor]:
        """Translate a batch in the networks' units."""
        x, route = x.to(self.device), (self.direction,)
        results = []
        for sample in range(self.samples):
            if self.ode:
                states = self.sampler.flow(x, route, self.nfe)
            else:
                states = self.sampler.states(x, route, noise(sample), self.nfe)
            results += [y.cpu() for y in (states if self.trajectory else [last(states)])]
        return dict(zip(self.labels, results, strict=True))

    def with_spread(self, outputs: Outputs[np.ndarray]) -> Outputs[np.ndarray]:
        """Add the samples' standard deviation, in their own units and type."""
        if self.samples == 1:
            return outputs
        samples = list(outputs.values())
        spread = np.empty_like(samples[0])
        for top in range(0, len(spread), 256):  # in strips, as the image may be very large
            strip = np.stack([sample[top : top + 256] for sample in samples])
            spread[top : top + 256] = cast(strip.std(0, np.float64, ddof=1), spread.dtype.name)
        return outputs | {"spread": spread}
