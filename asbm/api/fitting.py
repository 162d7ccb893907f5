"""``asbm.fit``, and the assembly of a training run behind it and the train command."""

import logging
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from asbm.api.loading import load
from asbm.config.changes import FREE_KEYS, differences
from asbm.config.families import FAMILIES
from asbm.config.presets import LONGEST_SIDE, resolve
from asbm.config.reading import merge, read_config
from asbm.config.schema import Config, Tree, flatten, validate
from asbm.core import processes
from asbm.core.errors import InputError
from asbm.core.hardware import pick_device, pick_dtype, tune
from asbm.core.method import Sampler
from asbm.core.randomness import reseed
from asbm.data.domains import Domains, first_of
from asbm.data.image_domains import image_domains
from asbm.data.images import Images
from asbm.data.inputs import Data
from asbm.data.settings import LOCATIONS
from asbm.data.splits import find_splits
from asbm.data.stream import Stream
from asbm.data.table_domains import table_domains
from asbm.evaluation.validation import Validator
from asbm.nets.predictor import Preconditioner
from asbm.nets.two_way import place
from asbm.nets.unet import UNet
from asbm.training.budget import Budget, Position
from asbm.training.learner import Learner
from asbm.training.loop import Trainer
from asbm.training.pair_source import PairSource
from asbm.training.run_folder import RunFolder
from asbm.translator.model import Model, PathLike
from asbm.translator.model_file import Card, write_model

log = logging.getLogger("asbm")

MOMENT_VALUES = 20_000_000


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
    and the same call resumes it; without, nothing is held out and nothing is left on disk.
    """
    named: Tree = {
        "method": method,
        "epsilon": epsilon,
        "nfe": nfe,
        "seed": seed,
        "data.scale": scale,
    }
    named |= {"train.minutes": minutes, "train.steps": steps}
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
    domains = prepare_data(settled or asked, device, given)
    config = settled or resolve(request, domains.scaling.space, device)
    header = {"config": config.tree(), "request": typed, "data": domains.fingerprint}
    with folder.locked(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        checkpoint = folder.read_checkpoint()
        if checkpoint:
            _refuse_changes(checkpoint, header, out)
            if checkpoint["finished"] and folder.model.exists():
                log.info("%s is already finished, and is left as it is.", out)
                return
            log.info("Resuming %s from step %d.", out, checkpoint["position"]["step"])
        log.info("%s", "\n".join(domains.findings))
        trainer = build_trainer(config, domains, device, folder, header, monitored)
        trainer.run(checkpoint)
        processes.wait_for_all()
    log.info("Finished %s after %s steps.", folder.model, f"{trainer.position.step:,}")


def prepare_data(
    config: Config, device: torch.device, given: tuple[Data, Data] | None = None
) -> Domains:
    paired = config.schedule.coupling == "paired"
    splits = find_splits(config.data, config.epsilon, paired, given)
    if isinstance(splits[0].pool, Images):
        return image_domains(splits, config.data, paired, LONGEST_SIDE[device.type])
    return table_domains(splits, config.data)


def build_trainer(
    config: Config,
    domains: Domains,
    device: torch.device,
    folder: RunFolder,
    header: Tree,
    monitored: bool,
) -> Trainer:
    space, family, settings = domains.scaling.space, FAMILIES[config.method], config.train
    tune(device)
    reseed(torch.device("cpu"), config.seed, "weights")
    objective = family.objective(config, family.sampler(config, space))
    count = max(2, MOMENT_VALUES // torch.Size(space.shape).numel())
    for part in objective.modules():
        if isinstance(part, Preconditioner):
            part.measure(*(first_of(samples, count) for samples in domains.train))
    precision = (
        "fp32" if settings.precision == "auto" and not space.is_image else settings.precision
    )
    dtype = pick_dtype(device, precision)
    place(objective, space.shape, device, dtype)
    learner = Learner(objective, settings, device, fp16=dtype == torch.float16)
    if settings.compile:  # never the critic: R1's double backward fails through a compiled graph
        for part in (*objective.sampler.modules(), *learner.average.modules()):
            if isinstance(part, UNet):
                part.compile(dynamic=False)
    size = sum(weight.numel() for weight in learner.weights)
    log.info(
        "%s %s: %s parameters, on %s in %s",
        config.schedule.kind,
        config.method,
        f"{size:,}",
        device,
        dtype,
    )

    shareable = merge(config.tree(), {"data": dict.fromkeys(LOCATIONS)})

    def publish(sampler: Sampler, position: Position, path: Path) -> None:
        card = Card(
            config=shareable, scaling=domains.scaling, steps=position.step, seconds=position.seconds
        )
        write_model(path, sampler, card)

    stream = Stream(domains.train, config.schedule, config.seed, device)
    maker = learner.average if config.schedule.ema_pairs else objective.sampler
    pairs = PairSource(stream, config.schedule, settings.batch_size, maker)
    validator = (
        Validator(domains, config.schedule.directions, config.nfe, device) if monitored else None
    )
    return Trainer(
        learner,
        pairs,
        Budget(config.schedule, settings),
        folder,
        config.seed,
        header,
        validator,
        publish,
    )


def _as_first_resolved(typed: Tree, asked: Config, checkpoint: Tree | None) -> Config | None:
    """The same request keeps the config that it began with, on any device and in any release."""
    if checkpoint is None or differences(checkpoint["request"], typed):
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
