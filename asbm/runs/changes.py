"""Which differences between two configs make them different runs."""

from asbm.data.settings import LOCATIONS, EvalSettings
from asbm.runs.schema import Tree, flatten

PATHS = tuple(f"data.{name}" for name in LOCATIONS)
FREE_KEYS = (
    *PATHS,  # data may move: a run checks its content instead
    *(f"eval.{name}" for name in EvalSettings.model_fields),
    "net.checkpoint_activations",
    "reshape.weights",
    "restyle.weights",
    "train.accumulate",
    "train.checkpoint_seconds",
    "train.compile",
    "train.device",
    "train.precision",
)


def differences(old: Tree, new: Tree) -> list[str]:
    before, after = flatten(old), flatten(new)
    return [
        f"{key}: {before.get(key)} -> {after.get(key)}"
        for key in before | after
        if key not in FREE_KEYS and before.get(key) != after.get(key)
    ]
