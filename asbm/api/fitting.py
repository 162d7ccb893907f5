"""``asbm.fit``, and starting or resuming a run for it and the train command."""

import logging
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from asbm.api.assembly import build_trainer, open_splits, prepare_data
from asbm.api.loading import load
from asbm.api.starting import inherited
from asbm.config.changes import FREE_KEYS, differences
from asbm.config.presets import resolve
from asbm.config.reading import merge, read_config
from asbm.config.recipes import choose_recipe, refuse_unused_keys
from asbm.config.schema import Config, Tree, flatten, validate
from asbm.core import processes
from asbm.core.errors import InputError
from asbm.core.hardware import pick_device
from asbm.data.inputs import Data
from asbm.data.scaling import ImageScaling
from asbm.training.loop import ONLY_THE_START
from asbm.training.run_folder import RunFolder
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
    **settings: Any,
) -> Model:
    """Learn the bridge between two unpaired sets, each a folder, table, array, tensor or frame.

    Left out, ``method`` is "asbm", ``epsilon`` 1, ``nfe`` 4 for ASBM, ``minutes`` 5 and ``seed``
    0, unless ``config`` (a YAML file or a shipped name) says otherwise. ``settings`` are config
    sections, such as ``train={"batch_size": 64}``. With ``out`` the run is kept in that folder,
    and the same call resumes it; without, nothing is held out and no run is kept.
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
    with nullcontext(out) if out else tempfile.TemporaryDirectory() as folder:
        train(request, Path(folder).expanduser(), given, monitored=bool(out))
        asked = validate(request).train
        return load(folder, asked.device, asked.precision)


def train(
    request: Tree, out: Path, given: tuple[Data, Data] | None = None, monitored: bool = True
) -> None:
    """Start the run that ``request`` describes in ``out``, or resume it."""
    folder, asked = RunFolder(out), validate(request)
    device = pick_device(asked.train.device)
    for data in (asked.data.source, asked.data.target):
        if data and out.resolve().is_relative_to(data.resolve()) and asked.data.target:
            raise InputError(
                f"The run folder {out} is inside the data, which its previews would join."
            )
    typed = {key: value for key, value in flatten(asked.tree()).items() if key in flatten(request)}
    settled = _as_first_resolved(typed, asked, folder.read_checkpoint())
    request = request if settled else merge(inherited(asked), request)
    splits, choices = open_splits(settled or validate(request), given), []
    if settled is None:
        request, choices = choose_recipe(request, splits)
        refuse_unused_keys(validate(request))
    domains = prepare_data(settled or validate(request), device, splits)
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
    log.info("Finished %s after %s steps.", folder.model, f"{trainer.position.step:,}")
    _, card = read_model(folder.model)
    if card.steps != trainer.position.step and card.verdict != ONLY_THE_START:
        log.warning("The last weights scored worse than the start. Step %d is kept.", card.steps)
    if card.verdict:
        log.info("Verdict: %s", card.verdict)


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
            + "\nRepeat its command to resume it, or choose another --out."
        )
