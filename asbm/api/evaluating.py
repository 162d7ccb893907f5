"""``asbm.evaluate``: scoring runs on held-out data, and reporting."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from asbm import __version__
from asbm.api.held_out import given_data, known_plan, overlap, readable, run_data, shared_config
from asbm.api.loading import load
from asbm.api.talking import talking
from asbm.core import processes
from asbm.core.errors import InputError, listing
from asbm.core.hardware import pick_device, tune
from asbm.core.pairs import BOTH, Direction
from asbm.data.image_domains import image_domains
from asbm.data.images import Images
from asbm.data.inputs import Collection, Data, open_data
from asbm.data.scaling import ImageScaling, TableScaling
from asbm.data.settings import DataSettings
from asbm.data.splits import find_splits
from asbm.data.table_domains import table_domains
from asbm.evaluation.bench import Bench, directions_of, evenly
from asbm.evaluation.image_bench import ImageBench
from asbm.evaluation.networks import feature_network, perceptual_distance
from asbm.evaluation.report import write_report
from asbm.evaluation.results import Results
from asbm.evaluation.table_bench import TableBench
from asbm.evaluation.verdict import verdicts
from asbm.training.run_folder import RunFolder
from asbm.translator.model import Model, PathLike

log = logging.getLogger("asbm")

FEWEST_SAMPLES = 4
TABLE_LIMIT = 10_000
LONGEST_SIDE = 1024


@talking(verbose=True)
def evaluate(
    runs: PathLike | Model | Sequence[PathLike | Model] = (),
    out: PathLike = "results",
    *,
    source: Data | None = None,
    target: Data | None = None,
    outputs: Sequence[PathLike] = (),
    outputs_backward: Sequence[PathLike] = (),
    features: str = "inception",
    protocol: str = "clean",
    weights: PathLike | None = None,
    lpips: str = "none",
    lpips_weights: PathLike | None = None,
    seeds: int = 3,
    limit: int | None = None,
    nfe: Sequence[int] = (1, 2, 4),
    device: str = "auto",
) -> Results:
    """Score runs or models, and other tools' ``outputs``, on held-out data, as eval.py does."""
    listed = [runs] if isinstance(runs, str | os.PathLike | Model) else runs
    paths = [
        run.origin or Path(f"model {n}") if isinstance(run, Model) else Path(run).expanduser()
        for n, run in enumerate(listed, start=1)
    ]
    supplied = [(d, Path(path)) for d in BOTH for path in (outputs, outputs_backward)[d]]
    if not paths and not supplied:
        raise InputError(
            "Name a run, or another tool's results with --outputs FOLDER --target REAL."
        )
    place = pick_device(device)
    tune(place)
    names = _short_names([*paths, *(path for _, path in supplied)])
    models = {
        name: run if isinstance(run, Model) else load(run, device)
        for name, run in zip(names, listed, strict=False)
    }
    config = shared_config(paths) if source is None and target is None else None
    test, other_real = (
        run_data(config, list(models.values()))
        if config
        else (given_data(source, target, list(models.values())), None)
    )
    scaling = _common_scaling(list(models.values()), test)
    if isinstance(scaling, TableScaling):
        limit = limit or TABLE_LIMIT

    def usable(data: Any, count: int | None = limit) -> Any:
        if isinstance(data, Images) != isinstance(scaling, ImageScaling):
            raise InputError(
                f"{data.label} is not of the kind that is being scored: {scaling.kind}."
            )
        data = readable(evenly(data, count))
        if len(data) < FEWEST_SAMPLES:
            raise InputError(
                f"{data.label} has {len(data)} sample(s); scoring needs {FEWEST_SAMPLES}."
            )
        return data

    sets = (usable(test[1]),) * 2 if test[0] is test[1] else (usable(test[0]), usable(test[1]))
    others = other_real and tuple(usable(other_real[side], len(sets[1 - side])) for side in (0, 1))
    bench: Bench[Any]
    if isinstance(scaling, ImageScaling):
        files = [Path(file).expanduser() if file else None for file in (weights, lpips_weights)]
        network = feature_network(features, protocol, files[0], max(scaling.size), place)
        distance = None if lpips == "none" else perceptual_distance(lpips, files[1], place)
        bench = ImageBench(sets, others, scaling, network, features == "inception", distance, lpips)
    else:
        bench = TableBench(sets, others, scaling, known_plan(config))
    named = zip(names[len(paths) :], supplied, strict=True)
    foreign = [
        (name, d, usable(open_data(path, "", getattr(test[d.opposite], "reading", None))))
        for name, (d, path) in named
    ]

    log.info("Scoring on %s and %s samples.", len(sets[0]), len(sets[1]))
    facts = {"data": f"{Path(test[0].label).name} and {Path(test[1].label).name}", **bench.protocol}
    facts["real against real"] = bench.floor
    shared = {name: overlap(model, sets) for name, model in models.items()}
    warnings = [
        f"NOT HELD OUT: {name} was trained on {count:,} of the {sum(map(len, sets)):,} samples "
        "that are scored, so its scores flatter it."
        for name, count in shared.items()
        if count
    ]
    if models:
        unknown = [name for name, count in shared.items() if count is None]
        facts["held out"] = " ".join(warnings) or (
            f"not checked: the training data of {listing(unknown)} is not on disk"
            if unknown
            else "yes: no scored sample is in a training set"
        )
    facts["software"] = f"asbm {__version__}, torch {torch.__version__}, {_hardware(place)}"
    if models:
        facts["translated in"] = ", ".join(sorted({str(model.dtype) for model in models.values()}))
    curves = {name: _validation_curve(path) for name, path in zip(models, paths, strict=True)}
    rows = bench.rows(models, foreign, seeds, list(nfe))
    results = Results(facts, bench.quality, rows, curves, warnings + verdicts(rows, bench.quality))
    if processes.rank() == 0:
        able = {
            d: {name: m for name, m in models.items() if d in directions_of(m)} for d in Direction
        }
        made = {d: {name: data for name, way, data in foreign if way == d} for d in Direction}
        galleries = {
            d.name.lower(): bench.gallery(able[d], made[d], d) for d in BOTH if able[d] or made[d]
        }
        tables = write_report(results, galleries, Path(out).expanduser())
        log.info("\n%sOpen %s.", tables, Path(out) / "report.html")
    return results


def _short_names(paths: list[Path]) -> list[str]:
    """As few of each path's last parts as tell them apart."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise InputError("The same run or folder is named twice.")
    names = []
    for own in parts:
        count = next(
            n for n in range(1, len(own) + 1) if sum(p[-n:] == own[-n:] for p in parts) == 1
        )
        names.append("/".join(own[-count:]))
    return names


def _common_scaling(
    models: list[Model], test: tuple[Collection, Collection]
) -> ImageScaling | TableScaling:
    if len({(model.scaling.kind, model.scaling.space.shape[0]) for model in models}) > 1:
        raise InputError("These models work on different kinds of data.")
    images = [model.scaling for model in models if isinstance(model.scaling, ImageScaling)]
    if not all(scaling.bounded for scaling in images):
        raise InputError("Images trained with data.scale=none have no range to be scored on.")
    if images:  # full resolution if any has it, so that no loss of detail is hidden
        return max(images, key=lambda scaling: scaling.tiled).upright()
    if models:
        return models[0].scaling
    settings = DataSettings(validation=0)
    splits = find_splits(settings, 0, False, test)
    if isinstance(test[0], Images):
        return image_domains(splits, settings, False, LONGEST_SIDE).scaling
    return table_domains(splits, settings).scaling


def _validation_curve(run: Path) -> list[tuple[float, float]]:
    points = []
    with suppress(OSError, json.JSONDecodeError), RunFolder(run).metrics.open() as file:
        for line in map(json.loads, file):  # a run in progress may end in half a line
            if line.get("validation") is not None:
                points.append((line["seconds"], line["validation"]))
    return points


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type} with {torch.get_num_threads()} thread(s)"
