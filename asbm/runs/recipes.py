"""Picking a recipe, sizing its network, and saying why."""

import torch

from asbm.bridges.method import Space
from asbm.data.domains import Domains
from asbm.data.kind import Kind, Split, Suggestion
from asbm.runs.families import NONE, Own
from asbm.runs.kinds import kind_named
from asbm.runs.reading import merge, read_config, shipped
from asbm.runs.schema import Config, Tree, flatten, validate
from asbm.system.errors import InputError, listing

ALGORITHMS = {
    ("asbm", "online"): "online_asbm",
    ("asbm", "iterative"): "asbm",
    ("dsbm", "online"): "alpha_dsbm",
    ("dsbm", "iterative"): "dsbm",
}
_PAIR_KEYS = ("asbm.", "dsbm.", "schedule.", "start.denoisers", "data.autoencoder")
_OWN_KEYS = {
    "restyle": ("restyle.",),
    "reshape": (
        *(*_PAIR_KEYS, "reshape.", "train.critic_rate"),
        *("net.attention", "net.middle_blocks", "net.dropout", "net.checkpoint_activations"),
    ),
}
_ON_FEATURES = (
    "These look like photographs, so the bridge starts near the identity and its critic sees the "
    "features of a pretrained network (reshape.features=false trains on pixels alone)."
)
_PLANS = ("ot", "entropic")
_FAR_PAIRS = {"schedule.rehearsal": 0, "net.closed_form": False}
"""Pairs that are not a transport plan would pull a model away from the bridge."""
_NO_ANCHOR = {"asbm.critic_start": 0, "asbm.critic_rows": 1, "asbm.critic_local": False}
"""The critic must then teach every step, from the start."""


def choose_recipe(
    request: Tree, kind: Kind, splits: tuple[Split, Split], own: Own = NONE
) -> tuple[Tree, list[str]]:
    """The request with its recipe and the keys for reading its data, and the lines that explain."""
    asked = validate(request)
    chosen = kind.suggest(splits, asked.data, _wanted(asked, own), asked.preset == "auto")
    if asked.data.autoencoder and chosen.recipe == "restyle":
        raise InputError("data.autoencoder is for the reshape recipe.")
    notes = [*chosen.notes]
    if chosen.recipe == "reshape" and chosen.photographs and _free_to_choose(asked, own):
        request = merge(request, {"reshape.features": True})
        notes.append(_ON_FEATURES)
    request = merge(request, chosen.keys | {"recipe": chosen.recipe})
    config = validate(request)
    request = merge({"data": {"flip": config.from_starts and asked.preset == "auto"}}, request)
    if config.reshape.features and (own.names or chosen.recipe != "reshape"):
        raise InputError("reshape.features is for reshaping images, with our own network.")
    if own.names and (chosen.recipe == "restyle" or (own.codec and asked.data.crop)):
        raise InputError("Your own net or codec cannot restyle, and a codec cannot train on crops.")
    if asked.preset == "none":
        return request, ["No recipe: the config has preset: none.", *notes]
    return request, [f"Recipe: {chosen.recipe}, {chosen.reason}.", *notes]


def resolve(
    request: Tree, space: Space, device: torch.device, domains: Domains | None = None
) -> Config:
    """Fill in a request from its recipe and the data's size, unless it has ``preset: none``."""
    asked, is_vector = validate(request), len(space.shape) == 1
    restyle = asked.recipe == "restyle"
    request = merge(request, {} if restyle else {"recipe": "table" if is_vector else "reshape"})
    if asked.preset == "none":
        return validate(request)
    kind = kind_named("table" if is_vector else "images")
    sizes = kind.sizes(space, validate(request).variant, device, domains)
    tuned = merge(merge({}, sizes), read_config(shipped("recipes")[recipe_name(validate(request))]))
    keys = flatten(merge(tuned, request))
    far = keys.get("schedule.coupling") not in _PLANS
    follow = (_FAR_PAIRS if far else {}) | (_NO_ANCHOR if keys.get("asbm.anchor") == "none" else {})
    return validate(merge(merge(tuned, follow), request))


def recipe_name(config: Config) -> str:
    schedule = config.schedule
    name = f"{config.variant}_{ALGORITHMS[config.method, schedule.kind]}"
    planned = schedule.coupling in _PLANS or "coupling" not in schedule.model_fields_set
    return "table_plan_asbm" if name == "table_online_asbm" and planned else name


def refuse_unused_keys(config: Config, typed: Tree) -> None:
    """A key that the run would ignore must be at its default."""
    other = "reshape" if config.recipe == "restyle" else "restyle"
    changed = [key for key in _changed(config) if key in typed]
    if unused := [key for key in changed if key.startswith(_OWN_KEYS[other])]:
        raise InputError(f"Only the {other} recipe reads {listing(unused)}.")
    if config.reshape.features and (unused := [k for k in changed if k.startswith(_PAIR_KEYS)]):
        raise InputError(f"With reshape.features, nothing reads {listing(unused)}.")
    if not config.reshape.features and (unused := [k for k in changed if k.startswith("reshape.")]):
        raise InputError(f"Only reshape.features=true reads {listing(unused)}.")
    other = "dsbm" if config.method == "asbm" else "asbm"
    section = {key for key in flatten(config.tree()) if key.startswith(f"{other}.")}
    # A run's own config.yaml has every key, whichever the method.
    if (unused := sorted(section.intersection(changed))) and not section <= typed.keys():
        raise InputError(f"Only --method {other} reads {listing(unused)}.")


def _wanted(asked: Config, own: Own) -> Suggestion | None:
    if "recipe" in asked.model_fields_set or asked.preset == "none":
        return Suggestion(asked.recipe, "as the config or the earlier model says")
    if own.names:
        return Suggestion("reshape", f"because it can take your own {own.names[0]}")
    for recipe, prefixes in _OWN_KEYS.items():
        if typed := [key for key in _changed(asked) if key.startswith(prefixes)]:
            return Suggestion(recipe, f"because it alone reads {listing(typed, 2)}")
    return None


def _free_to_choose(asked: Config, own: Own) -> bool:
    """Whether nothing that was asked for needs the loss on pairs."""
    needs_pairs = own.names or any(key.startswith(_PAIR_KEYS) for key in _changed(asked))
    unset = "features" not in asked.reshape.model_fields_set
    return unset and asked.preset == "auto" and asked.data.scale != "none" and not needs_pairs


def _changed(config: Config) -> list[str]:
    defaults = flatten(Config().tree())
    return [key for key, value in flatten(config.tree()).items() if value != defaults[key]]
