"""Which recipe suits two sets of images, and how large its networks should be."""

import math
from typing import Any

import numpy as np

from asbm.bridges.method import Space
from asbm.data.domains import Domains
from asbm.data.kind import Split, Suggestion
from asbm.data.settings import SIDES, DataSettings
from asbm.images.looks import Look, layout_gap, look_at
from asbm.restyle.colours import Colours
from asbm.restyle.smooth import Patterns
from asbm.training.samples import batches_of

SMALL_SIDE, LAYOUT_GAP, CROP = 64, 0.03, 256
WIDEST, HELD_VALUES, MOST_CELL = 64, 1 << 26, 128
PHOTOGRAPH_SIDE, REFERENCE_SHARE = 32, 0.04
SMALL_SET, STEPS_PER_IMAGE = 1000, 2
NOISE_SHARE = 0.02
"""Restyle's default noise, beside the deviation of the images' own smooth patterns."""
_DOES = {
    "restyle": "It changes colour, contrast and texture at full resolution, and moves nothing. "
    "To change shapes, use --config reshape.",
    "reshape": "It works on whole images at a small size, and shapes can change. "
    "To keep every detail, use --config restyle.",
}


def suggest(
    splits: tuple[Split, Split], settings: DataSettings, wanted: Suggestion | None, tuned: bool
) -> Suggestion:
    looks = [look for s in splits if (look := look_at(s.pool.subset(s.train)))]
    if len(looks) < 2:  # the data check will name what cannot be read
        return wanted or Suggestion("reshape", "by default")
    keys: dict[str, Any] = {}
    notes, invert = [], str(settings.invert)
    if (
        tuned
        and looks[0].polarity * looks[1].polarity < 0
        and "invert" not in settings.model_fields_set
    ):
        invert = keys["data.invert"] = SIDES[looks[1].polarity > 0]
        notes.append(
            f"The {invert} is bright on dark and the other dark on bright, so the networks see "
            f"the {invert} inverted, and objects stay in place (data.invert=none turns this off)."
        )
    chosen = wanted or _by_looks(looks, invert != "none")
    recipe = "restyle" if chosen.recipe == "restyle" else "reshape"
    if recipe == "restyle" and not (settings.crop or settings.image_size):
        shorter = np.concatenate([look.sizes.min(1) for look in looks])
        keys["data.crop"] = min(CROP, int(np.median(shorter)))
    side = settings.crop or settings.image_size or min(np.median(x.sizes.min(1)) for x in looks)
    photographs = np.min(side) >= PHOTOGRAPH_SIDE and not any(look.is_drawn for look in looks)
    reason = f"{chosen.reason}. {_DOES[recipe][:-1]}"
    return Suggestion(recipe, reason, keys, notes, bool(photographs))


def _by_looks(looks: list[Look], inverted: bool) -> Suggestion:
    height, width = np.median(np.concatenate([look.sizes for look in looks]), axis=0).astype(int)
    if max(height, width) >= SMALL_SIDE:
        return Suggestion("restyle", f"because images of {width} x {height} have detail to keep")
    if layout_gap(looks[0].layouts, (-1 if inverted else 1) * looks[1].layouts) > LAYOUT_GAP:
        return Suggestion(
            "reshape", "because the images are small, and the two sets' mean shapes differ"
        )
    return Suggestion("restyle", "because the two sets' mean shapes are alike")


def restyle_sizes(space: Space, large: bool, domains: Domains | None) -> dict[str, Any]:
    cell = min(MOST_CELL, 1 << max(1, round(math.log2(min(space.shape[1:]) / 2))))
    sized: dict[str, Any] = {"restyle.cell": cell, "train.batch_size": 32 if large else 8}
    sized["net.channels"] = [width * (1 + large) for width in (32, 64, 96, 128)]
    if domains:
        crops = (x for samples in domains.train for x in batches_of(samples, 64))
        smooth = Colours.of(map(Patterns(cell).coefficients, crops))
        sized["epsilon"] = float(f"{NOISE_SHARE**2 * smooth.covariance.diagonal().mean():.1g}")
    return sized


def reshape_sizes(space: Space, large: bool, domains: Domains | None) -> dict[str, Any]:
    side = max(space.shape[1:])
    patch = 1 if side < 16 else 2 if large or side <= 64 else 4
    while patch > 1 and space.shape[0] * patch**2 > 2 * WIDEST:
        patch //= 2
    levels = min(6, max(1, round(math.log2(side / patch)) - 1))  # down to about 4 x 4 cells
    base = max(64 if large else 32, 16 * math.ceil(space.shape[0] * patch**2 / 12))
    base = min(base, WIDEST * (1 + large))  # or the weights grow with the square of the channels
    channels = [base * min(level + 1, 4) for level in range(levels)]
    held = max(32, min(1024, HELD_VALUES // math.prod(space.shape)))
    sized: dict[str, Any] = {
        "net.channels": channels,
        "net.patch": patch,
        "net.blocks": 2 if large else 1,
        "net.middle_blocks": int(large),
        "net.embedding": 256 if large else 64,
        "asbm.critic_patch": patch,
        "asbm.critic_channels": [base * min(2**n, 4) for n in range(max(1, levels - 1))],
        "schedule.ot_batch": held,
        "schedule.buffer": min(held, 256),
    }
    if domains and domains.fewest < SMALL_SET and "data.crop" not in domains.codec.keys:
        # Any longer, and the network starts to return its training images.
        sized["train.step_limit"] = STEPS_PER_IMAGE * domains.fewest
    return sized


def feature_sizes(space: Space, large: bool, domains: Domains | None) -> dict[str, Any]:
    side = max(space.shape[1:])
    patch = 2 if side <= (128 if large else 64) else 4
    levels = max(1, round(math.log2(side / patch)) - 1)  # down to about 4 x 4 cells
    widths = [8 * patch + 8, 48, 96, *[128] * max(1, levels - 3)][-levels:]
    sized: dict[str, Any] = {
        "net.channels": [width * (1 + large) for width in widths],
        "net.patch": patch,
        "net.blocks": 1,
        "net.middle_blocks": int(large),
        "net.embedding": 64,
        "reshape.view": 128 if large else 64,
        "train.batch_size": 32 if large else 12,
    }
    if domains:
        colours = Colours.of(x for samples in domains.train for x in batches_of(samples, 64))
        sized["epsilon"] = float(f"{REFERENCE_SHARE * colours.covariance.diagonal().mean():.1g}")
    return sized


SIZES = {"restyle": restyle_sizes, "reshape": reshape_sizes, "reshape_features": feature_sizes}
