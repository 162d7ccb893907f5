"""The tuned defaults: what the keys that a request leaves out become, for this data and device."""

import math

import torch

from asbm.config.reading import merge
from asbm.config.schema import Config, StartSettings, Tree, validate
from asbm.core.colours import Colours
from asbm.core.couplings import entropic_plan, plan_noise
from asbm.core.method import Space
from asbm.data.domains import batches_of, first_of
from asbm.data.stream import Samples
from asbm.restyle.smooth import Patterns

LONGEST_SIDE = {"cpu": 128, "mps": 128, "cuda": 256}
WIDEST = 64
HELD_VALUES = 1 << 26
SMALL_SET, STEPS_PER_IMAGE = 1000, 2
PLAN_ROWS, MOST_PLAN_NOISE, MOST_IMBALANCE, FEW_COLUMNS = 1024, 0.05, 0.05, 8

MOST_CELL = 128
NOISE_SHARE = 0.02
"""Restyle's default noise, beside the deviation of the images' own smooth patterns."""

_RESTYLE = {
    "net": {"shared": True, "patch": 4, "blocks": 1, "embedding": 32},
    "train": {
        "minutes": 5,
        "optimizer": "muon",
        "rate": 3e-3,
        "betas": [0.8, 0.99],
        "warmup_steps": 20,
        "cooldown": 0.7,
        "ema": 0.97,
        "checkpoint_seconds": 60,
    },
}
_COMMON = {
    "net": {"shared": True},
    "train": {
        "minutes": 5,
        "optimizer": "muon",
        "betas": [0.8, 0.99],
        "warmup_steps": 20,
        "checkpoint_seconds": 60,
    },
    "asbm": {"loss": "relativistic", "critic_view": "increment", "critic_rows": 0.25},
}
_IMAGES = {
    "schedule": {
        "first_steps": 8_000,
        "coupling": "ot",
        "reuse": 6,
        "refresh": 6,
        "calibration": 48,
        "rehearsal": 0.35,
    },
    "train": {"batch_size": 32, "rate": 8e-3, "critic_rate": 2e-3, "cooldown": 0.8, "ema": 0.98},
    "asbm": {
        "latent": 16,
        "r1": 9,
        "r1_interval": 4,
        "anchor": "regression",
        "critic_local": True,
        "critic_start": 0.25,
        "critic_share": [0.4, 0.4],
    },
}
_VECTORS = {
    "schedule": {
        "first_steps": 1_000,
        "round_steps": 9_000,
        "reuse": 2,
        "refresh": 8,
        "buffer": 1024,
        "calibration": 128,
    },
    "train": {"batch_size": 512, "rate": 8e-3, "critic_rate": 1e-3, "cooldown": 0.9, "ema": 0.95},
    "asbm": {"r1": 0.005, "r1_interval": 8, "anchor": "kernel", "critic_start": 0.7},
}
# On generated pairs alone, large modes gain mass round after round, most at a small epsilon.
_REHEARSED_OT = {"schedule": {"coupling": "ot", "rehearsal": 0.2}}
_ENTROPIC = {"schedule": {"coupling": "entropic", "ot_batch": PLAN_ROWS}}
# Where a minibatch's entropic plan is already the bridge, generated pairs could only add error.
_STEADY_PLAN = {
    "schedule": {"rounds": 0},
    "train": {"rate": 1.6e-2, "betas": [0.95, 0.99], "cooldown_power": 2},
}
# A DSBM pair costs tens of network calls, so each is used more often.
_DSBM_IMAGES = {
    "nfe": 30,
    "schedule": {"first_steps": 15_000, "pair_nfe": 20, "reuse": 16, "refresh": 16, "rehearsal": 0},
    "train": {"rate": 1e-2},
    "dsbm": {"weighting": "remaining"},
}
_DSBM_VECTORS = {
    "nfe": 100,
    "schedule": {
        "first_steps": 2_000,
        "round_steps": 8_000,
        "reuse": 16,
        "refresh": 16,
        "buffer": 2048,
        "calibration": 0,
    },
    "train": {"batch_size": 256, "rate": 6e-3, "cooldown": 0.8, "ema": 0.98},
    "dsbm": {"weighting": "unit"},
}
_CRITIC_ALONE = {"asbm": {"critic_start": 0, "critic_rows": 1, "critic_local": False}}
_ITERATIVE = {
    "net": {"shared": False},
    "schedule": {"first_steps": 6_000, "rounds": 5, "round_steps": 2_000},
}


def resolve(
    request: Tree, space: Space, device: torch.device, sets: tuple[Samples, Samples] | None = None
) -> Config:
    """Fill in a request: from the tuned defaults, or with ``preset: none`` from the schema's.

    Some defaults look at the training ``sets``.
    """
    asked = validate(request)
    if asked.preset == "none":
        return asked
    if asked.recipe == "restyle":
        return validate(merge(_restyle(asked, space, device, sets), request))
    samples = min(map(len, sets)) if sets else SMALL_SET
    layers: list[Tree] = [
        _COMMON,
        _IMAGES if space.is_image else _VECTORS,
        _sizes(space, device),
    ]
    if asked.method == "dsbm":
        layers.append(_DSBM_IMAGES if space.is_image else _DSBM_VECTORS)
    if asked.schedule.kind == "iterative":
        layers.append(_ITERATIVE)
    if request.get("asbm", {}).get("anchor") == "none":
        layers.append(_CRITIC_ALONE)
    if request.get("schedule", {}).get("coupling", "ot") != "ot":
        layers.append({"schedule": {"rehearsal": 0}})  # any other is too far from the bridge
    if space.is_image and samples < SMALL_SET and not asked.data.crop:
        # Any longer, and the network starts to return its training images.
        layers.append({"train": {"step_limit": STEPS_PER_IMAGE * samples}})
    if sets and asked.method == "asbm" and not space.is_image:
        layers += _table_pairs(request, asked, sets)
    tree: Tree = {}
    for layer in (*layers, request):
        tree = merge(tree, layer)
    return validate(tree)


def _restyle(
    asked: Config, space: Space, device: torch.device, sets: tuple[Samples, Samples] | None
) -> Tree:
    cell = min(MOST_CELL, 1 << max(1, round(math.log2(min(space.shape[1:]) / 2))))
    large = device.type == "cuda"
    sized: Tree = {"restyle.cell": cell, "train.batch_size": 32 if large else 8}
    sized["net.channels"] = [width * (1 + large) for width in (32, 64, 96, 128)]
    sized["nfe"] = 4 if asked.method == "asbm" else 16
    if sets:
        crops = (x for samples in sets for x in batches_of(samples, 64))
        smooth = Colours.of(map(Patterns(cell).coefficients, crops))
        sized["epsilon"] = float(f"{NOISE_SHARE**2 * smooth.covariance.diagonal().mean():.1g}")
    return merge(_RESTYLE, sized)


def _table_pairs(request: Tree, asked: Config, sets: tuple[Samples, Samples]) -> list[Tree]:
    """How far online ASBM leans on minibatch plans, unless the request chooses its own pairs."""
    schedule = request.get("schedule", {})
    two_way_online = asked.schedule.kind == "online" and not asked.schedule.forward_only
    if "coupling" in schedule or asked.start != StartSettings() or not two_way_online:
        return []
    fewest = min(map(len, sets))
    rows = min(PLAN_ROWS, fewest)
    sources, target = first_of(sets[0], 2 * rows), first_of(sets[1], rows)
    if not _plan_is_solvable(sources[:rows], target, asked.epsilon):
        return [_REHEARSED_OT]
    checkable = not schedule and fewest >= 2 * PLAN_ROWS
    if not (checkable and plan_noise(sources, target, asked.epsilon) < MOST_PLAN_NOISE):
        return [_REHEARSED_OT, _ENTROPIC]
    # Sharp borders between modes want depth, and many steps.
    deep = {"net": {"width": 64, "depth": 5}} if target.shape[1] <= FEW_COLUMNS else {}
    return [_ENTROPIC, _STEADY_PLAN, deep]


def _plan_is_solvable(source: torch.Tensor, target: torch.Tensor, epsilon: float) -> bool:
    """Sinkhorn stops short where epsilon is tiny beside the distances, but there OT is as good."""
    if not epsilon:
        return False
    uses = entropic_plan(source, target, epsilon).sum(0)
    return float((uses - 1).abs().mean()) < MOST_IMBALANCE


def _sizes(space: Space, device: torch.device) -> Tree:
    large = device.type == "cuda"
    if not space.is_image:
        return {"net": {"width": 512 if large else 128 if space.shape[0] <= 64 else 256}}
    side = max(space.shape[1:])
    patch = 1 if side < 16 else 2 if large or side <= 64 else 4
    while patch > 1 and space.shape[0] * patch**2 > 2 * WIDEST:
        patch //= 2
    levels = min(6, max(1, round(math.log2(side / patch)) - 1))  # down to about 4 x 4 cells
    base = max(64 if large else 32, 16 * math.ceil(space.shape[0] * patch**2 / 12))
    base = min(base, WIDEST * (1 + large))  # or the weights grow with the square of the channels
    channels = [base * min(level + 1, 4) for level in range(levels)]
    held = max(32, min(1024, HELD_VALUES // math.prod(space.shape)))
    return {
        "schedule": {"ot_batch": held, "buffer": min(held, 256)},
        "net": {
            "channels": channels,
            "patch": patch,
            "blocks": 2 if large else 1,
            "middle_blocks": int(large),
            "embedding": 256 if large else 64,
        },
        "asbm": {
            "critic_patch": patch,
            "critic_channels": [base * min(2**n, 4) for n in range(max(1, levels - 1))],
        },
    }
