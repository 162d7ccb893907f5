"""``asbm.fit``, and starting or resuming a run for it and the train command."""

import logging
import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any

import torch

from asbm.api.assembly import build_trainer, open_splits, prepare_data
from asbm.api.loading import load
from asbm.api.starting import inherited
from asbm.api.talking import talking
from asbm.config.changes import FREE_KEYS, differences
from asbm.config.presets import resolve
from asbm.config.reading import merge, read_config
from asbm.config.recipes import choose_recipe, refuse_unused_keys
from asbm.config.schema import Config, Tree, flatten, validate
from asbm.core import processes
from asbm.core.errors import InputError
from asbm.core.hardware import pick_device
from asbm.data.images import Images
from asbm.data.inputs import Data
from asbm.data.scaling import ImageScaling
from asbm.data.splits import Split
from asbm.training.loop import ONLY_THE_START
from asbm.training.run_folder import RunFolder
from asbm.training.signals import Stopped
from asbm.translator.model import Model, PathLike
from asbm.translator.model_file import read_model

log = logging.getLogger("asbm")


def fit(
    source: Data | None = None,
    target: Data | None = None,
    method: str | None = None,
    epsilon: float | None = None,
    nfe: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    *,
    steps: int | None = None,
    scale: str | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Model:
    """Learn the bridge between two unpaired sets, each a folder, table, array, tensor or frame.

    Left out, ``method`` is "asbm", ``nfe`` 4 for ASBM, ``minutes`` 5, ``seed`` 0, and ``epsilon``
    1, or for restyling a value from the data. ``config`` (a YAML file, or a shipped name such as
    "restyle" or "reshape") may say otherwise. ``settings`` are config sections, such as
    ``train={"batch_size": 64}``. With ``out`` the run is kept in that folder, and the same call
    resumes it. Without, nothing is held out, no run is kept, and Ctrl-C returns the model so far.
    ``verbose=False`` hides the data check and the progress bar.
    """
    named: Tree = {"method": method, "epsilon": epsilon, "nfe": nfe, "seed": seed}
    named |= {"data.scale": scale, "train.minutes": minutes, "train.steps": steps}
    if minutes is not None and steps is not None:
        raise InputError("Give a budget of steps or of minutes, not both.")
    given = None
    if all(x is None or isinstance(x, str | os.PathLike) for x in (source, target)):
        named |= {"data.source": source, "data.target": target}
    elif source is None or target is None:
        raise InputError("Give both a source and a target.")
    else:
        given = source, target
    request = {} if out else {"data": {"validation": 0, "test": 0}}
    for layer in (
        read_config(config) if config else {},
        settings,
        {k: v for k, v in named.items() if v is not None},
    ):
        request = merge(request, layer)
    with talking(verbose):
        asked = validate(request).train
        folder = Path(out).expanduser() if out else Path(tempfile.mkdtemp(prefix="asbm-"))
        try:
            train(request, folder, given, monitored=bool(out))
        except Stopped as stop:
            if out or stop.number != signal.SIGINT:
                log.warning("The run is kept in %s.", folder)
                raise
            log.warning("Stopped early. This is the model so far.")
        except BaseException:
            if not out:
                shutil.rmtree(folder)
            raise
        model = load(folder, asked.device, asked.precision)
    if not out:
        shutil.rmtree(folder)
        model.origin = None
    return model


def train(
    request: Tree, out: Path, given: tuple[Data, Data] | None = None, monitored: bool = True
) -> None:
    """Start the run that ``request`` describes in ``out``, or resume it."""
    folder, asked = RunFolder(out), validate(request)
    device = pick_device(asked.train.device)
    typed = {key: value for key, value in flatten(asked.tree()).items() if key in flatten(request)}
    settled = _as_first_resolved(typed, asked, folder.read_checkpoint())
    request = request if settled else merge(inherited(asked), request)
    kept = read_model(folder.model)[1].scaling if settled and folder.model.exists() else None
    splits, choices = open_splits(settled or validate(request), given, kept), list[str]()
    _refuse_inside_data(out, splits)
    if settled is None:
        request, choices = choose_recipe(request, splits)
        refuse_unused_keys(validate(request), typed)
    domains = prepare_data(settled or validate(request), device, splits, kept)
    if isinstance(domains.scaling, ImageScaling) and not domains.scaling.tiled:
        request = merge(request, {"data.image_size": asked.data.image_size or domains.scaling.size})
    config = settled or resolve(request, domains.scaling.space, device, domains.train)
    header = {"config": config.tree(), "request": typed, "data": domains.fingerprint}
    with folder.locked(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        checkpoint = folder.read_checkpoint()
        if checkpoint:
            _refuse_changes(checkpoint, header, out)
            if checkpoint["finished"] and folder.model.exists():
                log.info("%s is already finished, and is left as it is.", out)
                return
            log.info("Resuming %s from step %d.", out, checkpoint["position"]["step"])
        log.info("%s", "\n".join(domains.findings + choices))
        if config.recipe == "restyle" and "epsilon" not in flatten(request) and not settled:
            log.info("Epsilon is %g, from the data. At 1 to 10, samples vary.", config.epsilon)
        if config.train.minutes and config.train.step_limit:
            log.info(
                "Training ends by step %d (train.step_limit): longer, and a small set is copied.",
                config.train.step_limit,
            )
        trainer = build_trainer(config, domains, device, folder, header, monitored, not checkpoint)
        trainer.run(checkpoint)
        processes.wait_for_all()
    log.info(
        "Finished %s after %s steps.",
        folder.model if monitored else "training",
        f"{trainer.position.step:,}",
    )
    _, card = read_model(folder.model)
    if card.steps != trainer.position.step and card.verdict != ONLY_THE_START:
        log.warning("The last weights scored worse than the start. Step %d is kept.", card.steps)
    if card.verdict:
        log.info("Verdict: %s", card.verdict)


def _refuse_inside_data(out: Path, splits: tuple[Split, Split]) -> None:
    for data in (part for split in splits for part in (split.pool, split.test)):
        is_folder = isinstance(data, Images) and isinstance(data.store, Path)
        if data and is_folder and out.resolve().is_relative_to(Path(data.label).resolve()):
            raise InputError(
                f"The run folder {out} is inside the data, which its previews would join."
            )


def _as_first_resolved(typed: Tree, asked: Config, checkpoint: Tree | None) -> Config | None:
    """The same request keeps the config that it began with, on any device and in any release."""
    # A run's config.yaml asks for all that it resolved, but lacks the keys of later releases.
    if checkpoint is None or all(differences(checkpoint[k], typed) for k in ("request", "config")):
        return None
    free = {key: value for key, value in flatten(asked.tree()).items() if key in FREE_KEYS}
    kept = {
        key: value for key, value in free.items() if key in typed or key in checkpoint["request"]
    }
    return validate(merge(checkpoint["config"], kept))


def _refuse_changes(checkpoint: Tree, header: Tree, out: Path) -> None:
    changes = differences(validate(checkpoint["config"]).tree(), header["config"])
    if not changes and checkpoint["data"] != header["data"]:
        changes = ["the training data has changed"]
    if changes:
        raise InputError(
            "\n  ".join([f"{out} holds a different run:", *changes])
            + "\nRepeat its command to resume it, or choose another --out. "
            + f"To train its model on, give a new --out and start.weights={out}."
        )
