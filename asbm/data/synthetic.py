"""Synthetic pairs of distributions from the two papers, and mixtures with a known bridge."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from asbm.data.settings import DataSettings


@dataclass(frozen=True)
class MixturePair:
    """``N(0, I / 4)`` and a five-mode target, built so that their bridge is known exactly.

    Given ``x``, a centre ``m`` is chosen with weight ``N(x; m, (s + epsilon) I)``, and then
    ``y ~ N((s x + epsilon m) / (s + epsilon), s epsilon / (s + epsilon) I)``, with ``s = 1 / 16``.
    """

    dimension: int
    epsilon: float
    draw: int = 0
    spread: float = 1 / 16

    @property
    def centres(self) -> np.ndarray:
        directions = np.random.default_rng([self.dimension, self.draw]).normal(
            size=(5, self.dimension)
        )
        return 5 * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def source(self, count: int, rng: Generator) -> np.ndarray:
        return 0.5 * rng.normal(size=(count, self.dimension))

    def target(self, count: int, rng: Generator) -> np.ndarray:
        return self.transport(self.source(count, rng), rng)

    def transport(self, x: np.ndarray, rng: Generator) -> np.ndarray:
        """One draw from the true plan for each row of ``x``."""
        chosen = (self._weights(x).cumsum(1)[:, :-1] < rng.random((len(x), 1))).sum(1)
        pull = self.epsilon / (self.spread + self.epsilon)
        noise = (self.spread * pull) ** 0.5 * rng.normal(size=x.shape)
        return (1 - pull) * x + pull * self.centres[chosen] + noise

    def moments(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true plan's mean (D,) and covariance (D, D), given one input (D,)."""
        weights, pull = self._weights(x[None])[0], self.epsilon / (self.spread + self.epsilon)
        between = np.atleast_2d(np.cov(pull * self.centres.T, aweights=weights, ddof=0))
        mean = (1 - pull) * x + pull * weights @ self.centres
        return mean, between + self.spread * pull * np.eye(self.dimension)

    def _weights(self, x: np.ndarray) -> np.ndarray:
        # All centres are equally long, so of the squared distance only this term differs.
        return softmax(x @ self.centres.T / (self.spread + self.epsilon), axis=1)


def synthetic_pair(
    settings: DataSettings, epsilon: float, count: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """``count`` samples of the source and of the target."""
    normal = rng.normal(size=(count, settings.dimension if settings.dataset == "gaussian" else 2))
    match settings.dataset:
        case "gaussian":
            return normal, -normal  # so the paired coupling is the paper's hostile x1 = -x0
        case "mixture":
            pair = MixturePair(settings.dimension, epsilon, settings.draw)
            return pair.source(count, rng), pair.target(count, rng)
        case "swiss_roll":
            angle = 1.5 * np.pi * (1 + 2 * rng.random(count))
            return normal, _jitter(angle * np.cos(angle), angle * np.sin(angle), 0.8, rng) / 7.5
        case "moons":
            return normal, 2 * _moons(count, 0.05, rng) - [1, 0]
        case "scurve":
            angle = 3 * np.pi * (rng.random(count) - 0.5)
            return normal, 1.5 * _jitter(
                np.sin(angle), np.sign(angle) * (np.cos(angle) - 1), 0.05, rng
            )
        case "8gaussians":
            return normal, _ring(count, 5, 1, rng)
        case _:
            moons = _moons(count, 0.1, rng)
            return 7 * (moons - moons.mean()) / moons.std(), _ring(count, 12, 1.5, rng)


def _jitter(x: np.ndarray, y: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    return np.stack([x, y], axis=1) + deviation * rng.normal(size=(len(x), 2))


def _moons(count: int, deviation: float, rng: Generator) -> np.ndarray:
    angle, lower = np.pi * rng.random(count), rng.permutation(count) % 2
    sign = 1 - 2 * lower
    return _jitter(lower + sign * np.cos(angle), lower / 2 + sign * np.sin(angle), deviation, rng)


def _ring(count: int, radius: float, deviation: float, rng: Generator) -> np.ndarray:
    angle = np.pi / 4 * rng.integers(8, size=count)
    return _jitter(radius * np.cos(angle), radius * np.sin(angle), deviation, rng)
