"""Choosing between the two image recipes, and saying why."""

import numpy as np

from asbm.config.reading import merge
from asbm.config.schema import Config, Tree, flatten, validate
from asbm.core.errors import InputError, listing
from asbm.data.images import Images
from asbm.data.looks import Look, layout_gap, look_at
from asbm.data.scaling import SIDES
from asbm.data.splits import Split

SMALL_SIDE, LAYOUT_GAP, CROP = 64, 0.03, 256
_OWN_KEYS = {
    "restyle": ("restyle.",),
    "reshape": (
        *("asbm.", "dsbm.", "schedule.", "start.denoisers", "train.critic_rate"),
        *("net.attention", "net.middle_blocks", "net.dropout", "net.checkpoint_activations"),
    ),
}
_DOES = {
    "restyle": "It changes colour, contrast and texture at full resolution, and moves nothing. "
    "To change shapes, use --config reshape.",
    "reshape": "It draws each image anew at a small size, so shapes can change. "
    "To keep every detail, use --config restyle.",
}


def choose_recipe(request: Tree, splits: tuple[Split, Split]) -> tuple[Tree, list[str]]:
    """The request with its recipe and how it reads images, and the lines that explain them."""
    asked, keys = validate(request), flatten(request)
    pools = [s.pool.subset(s.train) for s in splits if isinstance(s.pool, Images)]
    if not pools and (asked.recipe == "restyle" or asked.data.invert != "none"):
        raise InputError("The restyle recipe and data.invert are for images, not tables.")
    looks = [look for look in map(look_at, pools) if look]
    if len(looks) < 2:
        return request, []

    chosen: Tree = {}
    lines, invert = [], str(asked.data.invert)
    opposite = looks[0].polarity * looks[1].polarity < 0
    if opposite and "data.invert" not in keys and asked.preset == "auto":
        invert = chosen["data.invert"] = SIDES[looks[1].polarity > 0]
        lines.append(
            f"The {invert} is bright on dark and the other dark on bright, so the networks see "
            f"the {invert} inverted, and objects stay in place (data.invert=none turns this off)."
        )
    recipe, reason = _pick(asked, keys, looks, invert != "none")
    chosen["recipe"] = recipe
    if recipe == "restyle" and not (asked.data.crop or asked.data.image_size):
        shorter = np.concatenate([look.sizes.min(1) for look in looks])
        chosen["data.crop"] = min(CROP, int(np.median(shorter)))
    if recipe == "restyle" and asked.preset == "auto" and "data.flip" not in keys:
        chosen["data.flip"] = True
    return merge(request, chosen), [f"Recipe: {recipe}, {reason}. {_DOES[recipe]}", *lines]


def refuse_unused_keys(config: Config, typed: Tree) -> None:
    """A key that the run would ignore must be at its default."""
    other = "reshape" if config.recipe == "restyle" else "restyle"
    defaults, values = flatten(Config().tree()), flatten(config.tree())
    changed = [key for key in values if values[key] != defaults[key] and key in typed]
    if unused := [key for key in changed if key.startswith(_OWN_KEYS[other])]:
        raise InputError(f"Only the {other} recipe reads {listing(unused)}.")
    other = "dsbm" if config.method == "asbm" else "asbm"
    section = {key for key in values if key.startswith(f"{other}.")}
    # A run's own config.yaml has every key, whichever the method.
    if (unused := sorted(section.intersection(changed))) and not section <= typed.keys():
        raise InputError(f"Only --method {other} reads {listing(unused)}.")


def _pick(asked: Config, keys: Tree, looks: list[Look], inverted: bool) -> tuple[str, str]:
    if "recipe" in keys or asked.preset == "none":
        return asked.recipe, "as the config or the earlier model says"
    for recipe, own in _OWN_KEYS.items():
        if typed := [key for key in keys if key.startswith(own)]:
            return recipe, f"because it alone reads {listing(typed, 2)}"
    height, width = np.median(np.concatenate([look.sizes for look in looks]), axis=0).astype(int)
    if max(height, width) >= SMALL_SIDE:
        return "restyle", f"because images of {width} x {height} have detail to keep"
    if layout_gap(looks[0].layouts, (-1 if inverted else 1) * looks[1].layouts) > LAYOUT_GAP:
        return "reshape", "because the images are small, and the two sets' mean shapes differ"
    return "restyle", "because the two sets' mean shapes are alike"
