"""Training several algorithms on equal budgets, and reporting on them together."""

from pathlib import Path
from typing import Any

import torch

from asbm.api.evaluating import chosen_scoring, evaluate
from asbm.api.held_out import run_data
from asbm.api.running import train
from asbm.data.scoring import ScoringOptions, evenly
from asbm.runs.kinds import kind_named
from asbm.runs.reading import merge, read_config
from asbm.runs.schema import Tree, validate
from asbm.system.errors import InputError

_ON_PAIRS = {"recipe": "reshape", "reshape": {"features": False}}
ALGORITHMS: dict[str, Tree] = {
    "asbm": {"method": "asbm", **_ON_PAIRS, "schedule": {"kind": "iterative"}},
    "online-asbm": {"method": "asbm", **_ON_PAIRS},
    "dsbm": {"method": "dsbm", **_ON_PAIRS, "schedule": {"kind": "iterative"}},
    "alpha-dsbm": {"method": "dsbm", **_ON_PAIRS},
}


def compare(configs: list[str], common: Tree, out: Path, scoring: dict[str, Any]) -> None:
    """``configs`` take the place of the four algorithms. ``common`` is laid over each."""
    # A loss that needs no pairs has no iterative schedule.
    online = common.get("recipe") == "restyle" or common.get("reshape", {}).get("features")
    entrants = {Path(name).stem: read_config(name) for name in configs} or {
        name: tree for name, tree in ALGORITHMS.items() if not (online and "schedule" in tree)
    }
    requests = {name: merge(tree, common) for name, tree in entrants.items()}
    for request in requests.values():
        request.pop("dsbm" if validate(request).method == "asbm" else "asbm", None)
    checked = [validate(request) for request in requests.values()]
    if configs and len(entrants) < len(configs):
        raise InputError("Two configs have the same name, which is also their run's.")
    if configs and not (common.get("train", {}).keys() & {"steps", "minutes"}):
        raise InputError("Give --minutes or --steps, so that the configs have equal budgets.")
    first = checked[0]
    # A missing test set or missing weights should stop the command now, not after training.
    test, _ = run_data(first, [])
    how = chosen_scoring(
        first, *(scoring[k] for k in ("features", "protocol", "reference", "weights"))
    )
    networks = {key: scoring[key] for key in ("weights", "lpips", "lpips_weights")}
    few = evenly(test[0], 8), evenly(test[1], 8)
    kind_named(test[0].kind).scorer(
        few, None, [], ScoringOptions(torch.device("cpu"), how, **networks, data=first.data)
    )
    for name, request in requests.items():
        train(request, out / name)
    evaluate([out / name for name in requests], out, device=first.train.device, **scoring)
