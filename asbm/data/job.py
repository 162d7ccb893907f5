"""One translation request: a sampler, a direction and a seed, and the outputs that are wanted."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from asbm.bridges.method import Sampler
from asbm.bridges.pairs import Direction
from asbm.data.codec import Codec
from asbm.data.settings import DataSettings
from asbm.system.errors import InputError
from asbm.system.randomness import KeyedNoise, Noise, derive_seed

type Outputs[T] = dict[str, T]
"""Results by name: "" alone; "sample-1", ..., "spread"; "step-1", ...; or "time-0.25", ..."""


@dataclass(frozen=True)
class Job:
    sampler: Sampler
    codec: Codec
    device: torch.device
    direction: Direction
    seed: int
    nfe: int
    samples: int = 1
    trajectory: bool = False
    ode: bool = False
    times: tuple[float, ...] = ()
    settings: DataSettings = field(default_factory=DataSettings)
    model: str = ""
    """The model's card, which with the weights identifies it."""

    def __post_init__(self) -> None:
        if self.samples < 1 or self.nfe < 1:
            raise InputError("samples and nfe must be at least 1.")
        if self.samples > 1 and (self.trajectory or self.times):
            raise InputError("Ask for several samples or for a trajectory, not both.")
        if not all(0 <= t <= 1 for t in self.times) or len(self.moments) < len(self.times):
            raise InputError(f"Times must differ, and lie between 0 and 1, unlike {self.times}.")

    @property
    def moments(self) -> dict[str, float]:
        """The time of each of the sampler's own results, by its name."""
        if self.times:
            return {f"time-{t:g}": t for t in self.times}
        if self.trajectory:
            return {f"step-{n + 1}": (n + 1) / self.nfe for n in range(self.nfe)}
        return {f"sample-{n + 1}" if self.samples > 1 else "": 1 for n in range(self.samples)}

    @property
    def names(self) -> list[str]:
        """Of all the results. Several samples also have a spread."""
        return [*self.moments] + ["spread"] * (self.samples > 1)

    def digest(self) -> str:
        """Equal for two jobs only if they make the same outputs."""
        options = (
            self.direction,
            self.seed,
            self.nfe,
            self.samples,
            self.trajectory,
            self.ode,
            self.times,
        )
        digest = hashlib.sha256(f"{options} {self.model}".encode())
        for weights in self.sampler.state_dict().values():
            digest.update(weights.float().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def keyed(self, keys: Sequence[str]) -> Callable[[int], Noise]:
        """The noise of each sample, for inputs that ``keys`` identify."""
        return lambda sample: KeyedNoise([derive_seed(self.seed, key, sample) for key in keys])

    @torch.inference_mode()
    def run(
        self, x: Tensor, noise: Callable[[int], Noise], labels: Tensor | None = None
    ) -> Outputs[Tensor]:
        """Translate a batch in the networks' units."""
        x, route = x.to(self.device), (self.direction,)
        labels = None if labels is None else labels.to(self.device)
        times, results = sorted({*self.moments.values()}), []
        for sample in range(self.samples):
            if self.ode or times != [1]:
                found = self.sampler.at(
                    times, x, route, None if self.ode else noise(sample), self.nfe, labels
                )
                results += [found[times.index(t)] for t in dict.fromkeys(self.moments.values())]
            else:
                results.append(self.sampler(x, route, noise(sample), self.nfe, labels))
        return {name: y.cpu() for name, y in zip(self.moments, results, strict=True)}

    def with_spread(self, outputs: Outputs[np.ndarray]) -> Outputs[np.ndarray]:
        """Add the samples' standard deviation, in their own units and type."""
        if self.samples == 1:
            return outputs
        samples = list(outputs.values())
        spread = np.empty_like(samples[0])
        for top in range(0, len(spread), 256):  # in strips, as the image may be very large
            strip = np.stack([sample[top : top + 256] for sample in samples])
            deviation = strip.std(0, np.float64, ddof=1)
            spread[top : top + 256] = deviation if spread.dtype.kind == "f" else deviation.round()
        return outputs | {"spread": spread}
