"""Experiments on Gaussians, where the bridge and each round of D-IMF are known exactly."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import asbm
from asbm.api.assembly import build_trainer
from asbm.api.running import plan
from asbm.bridges.pairs import Direction
from asbm.evaluation import GaussianPlan, gaussian_bridge, gaussian_d_imf
from asbm.runs.reading import merge, read_config
from asbm.system.randomness import KeyedNoise

Request = dict[str, Any]


@dataclass(frozen=True)
class Point:
    """Per coordinate, between N(0, I) inputs and their forward translations."""

    step: int
    seconds: float
    covariance: float
    variance: float


def _unit_gaussians(dimension: int, epsilon: float, changes: Request) -> Request:
    data = {"dataset": "gaussian", "dimension": dimension, "scale": "none"}
    return merge({"epsilon": epsilon, "data": data, "train": {"device": "cpu"}}, changes)


def _rounds(first: int, rounds: int, each: int) -> Request:
    return {
        "schedule": {"first_steps": first, "rounds": rounds, "round_steps": each},
        "train": {"minutes": None},
    }


_HOSTILE = {"schedule.coupling": "paired"}
_ITERATIVE = {"schedule.kind": "iterative"}
_OT = {"schedule.coupling": "ot", "schedule.ot_batch": None, "net.closed_form": False}
_INDEPENDENT = {"schedule.coupling": "independent"}
_DSBM = {"method": "dsbm"}
TABLE_5 = {
    name: _unit_gaussians(50, 0.25, changes)
    for name, changes in {
        "α-DSBM": _DSBM | _rounds(500, 1, 3000) | _HOSTILE,
        "DSBM": _DSBM | _rounds(300, 5, 800) | _HOSTILE | _ITERATIVE,
        "online ASBM": _rounds(500, 1, 3500) | _HOSTILE,
        "ASBM": _rounds(300, 8, 300) | _HOSTILE | _ITERATIVE,
        "bridge matching": _DSBM | _rounds(2000, 0, 1) | _HOSTILE,
        "OT bridge matching": _DSBM | _rounds(2000, 0, 1) | _OT,
    }.items()
}
D_IMF = _unit_gaussians(4, 1, _rounds(600, 2, 600) | _ITERATIVE)
# A constant rate leaves the small error in each fit whose fate Appendix I is about.
_NOISY = (
    _DSBM
    | _INDEPENDENT
    | _rounds(500, 1, 4000)
    | {"nfe": 30, "train.cooldown": 0, "train.rate": 2e-3}
)
DRIFT = {
    "forward and backward": _unit_gaussians(8, 2, _NOISY),
    "forward only": _unit_gaussians(8, 2, _NOISY | {"schedule.forward_only": True}),
}
# The two image defaults that move the fixed point, on Table 5's pair, from minibatch OT.
_FROM_OT = _rounds(300, 1, 900) | {"schedule.coupling": "ot", "train.batch_size": 256}
_FROM_OT |= {"schedule.rehearsal": 0, "net.closed_form": False}
# OT pairs would pick the recipe for one projection of a plan, and not that of online ASBM.
_ONLINE = merge(
    read_config("table_online_asbm"), {"asbm.marginal": False, "train.cooldown_power": 1}
)
_REGRESSION = {"asbm.anchor": "regression", "asbm.critic_share": 0.4}
_REHEARSAL = {"schedule.rehearsal": 0.35, "schedule.ot_batch": 1024}
TRADES = {
    name: _unit_gaussians(50, 0.25, merge(_ONLINE, _FROM_OT | changes))
    for name, changes in {
        "neither": {},
        "rehearsal": _REHEARSAL,
        "regression": _REGRESSION,
        "both": _REGRESSION | _REHEARSAL,
    }.items()
}
EXTENSIONS = {
    "α-DSBM": {},
    "with the consistency loss": {"dsbm": {"consistency": 1}},
    "with reflection": {"dsbm": {"reflection": 0.5}},
    "stitched from two denoisers": {},
}


def extension(name: str, seconds: float = 20) -> Point:
    """Table 5's pair from independent samples, at equal wall time, the denoisers' included."""
    rng = np.random.default_rng(0)
    source, target, x = rng.normal(size=(3, 100_000, 50))
    common: Request = {"method": "dsbm", "epsilon": 0.25, "scale": "none", **EXTENSIONS[name]}
    with tempfile.TemporaryDirectory() as folder:
        if name.startswith("stitched"):
            paths = [Path(folder, side) for side in ("source", "target")]
            for data, path in zip((source, target), paths, strict=True):
                asbm.fit(data, data, config="denoiser", minutes=0.1 * seconds / 60, **common).save(
                    path
                )
            common, seconds = common | {"start": {"denoisers": paths}}, 0.8 * seconds
        model = asbm.fit(source, target, minutes=seconds / 60, **common, **_INDEPENDENT)
    x = x[:8000]
    y = model.translate(x)
    return Point(
        model.card.steps,
        model.card.seconds,
        float((x * y).mean() / np.square(x).mean()),
        float(y.var(0).mean()),
    )


def follow(request: Request, every: int | None = None) -> list[Point]:
    """Train, measuring after each stage, and also ``every`` so many steps."""
    config, inputs, _ = plan(request)
    trainer = build_trainer(config, inputs)
    position, points, began = trainer.position, [], time.monotonic()

    def measure(values: int, direction: Direction) -> Point:
        shape = (values // config.data.dimension, config.data.dimension)
        x = torch.randn(shape, generator=torch.Generator().manual_seed(1))
        with torch.no_grad():
            y = trainer.learner.average(x, (direction,), KeyedNoise([2], len(x)))
        return Point(
            position.step,
            time.monotonic() - began,
            float((x * y).mean() / x.square().mean()),
            float(y.var(0).mean()),
        )

    for position.stage, stage in enumerate(trainer.budget.stages):
        position.stage_step = 0
        for _ in range(stage.steps):
            trainer.step(stage)
            if every and position.step % every == 0 and position.stage_step < stage.steps:
                points.append(measure(20_000, stage.directions[0]))
        last = stage is trainer.budget.stages[-1]
        points.append(measure(400_000 if last or not every else 20_000, stage.directions[0]))
    if stage.directions[0] != Direction.FORWARD and every:
        points.append(measure(400_000, Direction.FORWARD))
    return points


def exact_d_imf(rounds: int) -> list[float]:
    """From independent unit Gaussians, with three inner times and epsilon 1."""
    start = GaussianPlan(np.eye(1), np.eye(1), np.zeros((1, 1)))
    return [float(plan.cross[0, 0]) for plan in gaussian_d_imf(start, 1, rounds)]


def exact_convergence(dimension: int = 16, rounds: int = 100) -> list[float]:
    """KL from each closed-form round to the bridge, between random Gaussians, at epsilon 1."""
    source, target = _covariances(dimension, np.random.default_rng(0), 1 / dimension)
    start, bridge = GaussianPlan(source, target, 0 * source), gaussian_bridge(source, target, 1)
    return [plan.kl(bridge) for plan in gaussian_d_imf(start, 1, rounds)]


def full_covariance(method: str, minutes: float = 2, dimension: int = 5) -> list[float]:
    """The cross-covariance's relative Frobenius error each way, through ``asbm.fit``."""
    rng = np.random.default_rng(1)
    covariances = _covariances(dimension, rng, 1 / 2)
    means = 3 * rng.normal(size=(2, dimension))

    def draw(side: int, count: int) -> np.ndarray:
        return rng.multivariate_normal(means[side], covariances[side], count)

    model = asbm.fit(draw(0, 50_000), draw(1, 50_000), method, scale="none", minutes=minutes)
    exact, errors = gaussian_bridge(*covariances, 1).cross, []
    for side, truth in enumerate((exact, exact.T)):
        x = draw(side, 100_000)
        cross = np.cov(x.T, model.translate(x, backward=bool(side)).T)[:dimension, dimension:]
        errors.append(float(np.linalg.norm(cross - truth) / np.linalg.norm(truth)))
    return errors


def _covariances(
    dimension: int, rng: np.random.Generator, weight: float
) -> tuple[np.ndarray, np.ndarray]:
    first, second = (
        np.eye(dimension) + weight * z @ z.T for z in rng.normal(size=(2, dimension, dimension))
    )
    return first, second
