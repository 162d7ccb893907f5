"""Putting the parts of a run together from its config."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from asbm.api.own import Inputs, wrapped
from asbm.api.starting import load_teacher, take_weights
from asbm.bridges.method import Sampler
from asbm.data.codec import Codec
from asbm.data.domains import Domains
from asbm.data.inputs import Data
from asbm.data.kind import Preparation, Split
from asbm.data.settings import LOCATIONS
from asbm.data.splits import find_splits
from asbm.data.validation import Validate
from asbm.nets.transformer import Transformer
from asbm.nets.two_way import TwoWay, place
from asbm.reshape.critic import DINO
from asbm.reshape.objective import ReshapeObjective
from asbm.restyle.features import TINY
from asbm.restyle.objective import RestyleObjective
from asbm.runs.families import build_objective, build_sampler, terms_of
from asbm.runs.folder import RunFolder
from asbm.runs.kinds import kind_named, kind_of
from asbm.runs.model_file import Card, write_model
from asbm.runs.reading import merge
from asbm.runs.schema import Config, StartSettings, Tree
from asbm.runs.supervisor import Supervisor
from asbm.system.hardware import pick_device, tune
from asbm.system.randomness import reseed
from asbm.training.budget import Position
from asbm.training.loop import Trainer, measure, training_dtype

log = logging.getLogger("asbm")


def open_splits(
    config: Config, given: tuple[Data, Data] | None = None, kept: Codec | None = None
) -> tuple[Split, Split]:
    """``kept`` is the codec of a run that has begun. Its data is read as it was then."""
    kind, paired = (
        kind_of(config.data, given[0] if given else None),
        config.schedule.coupling == "paired",
    )
    return find_splits(kind, config.data, config.epsilon, paired, given, kept)


def prepare_data(
    config: Config,
    device: torch.device,
    splits: tuple[Split, Split] | None = None,
    kept: Codec | None = None,
) -> Domains:
    splits = splits or open_splits(config, None, kept)
    how = Preparation(
        config.data, device, config.schedule.coupling == "paired", config.unbalanced, kept
    )
    return kind_named(splits[0].pool.kind).prepare(splits, how)


def build_trainer(config: Config, inputs: Inputs, fresh: bool = True) -> Trainer:
    """A trainer that is not ``fresh`` is left to be filled from a checkpoint."""
    settings, schedule, device = config.train, config.schedule, pick_device(config.train.device)
    reseed(torch.device("cpu"), config.seed, "weights")
    objective = build_objective(config, build_sampler(config, inputs.space, inputs.own.net))
    measure(objective, inputs.sets)
    if fresh:
        take_weights(config, inputs, objective.sampler)
    teacher, seconds = None, 0.0
    if config.from_starts:
        schedule = schedule.model_copy(update={"first_steps": 0})
    if isinstance(objective, RestyleObjective):
        seconds = _survey(config, inputs.domains, objective, device, fresh)
    elif isinstance(objective, ReshapeObjective):
        dtype = training_dtype(inputs.space.shape, settings)
        objective.transformer = Transformer(DINO, config.reshape.weights, device, dtype)
    else:
        teacher = load_teacher(config, inputs, device)
    trainer = Trainer(
        objective, inputs.sets, settings, schedule, config.seed, teacher, inputs.stored
    )
    trainer.position.seconds = seconds
    if settings.compile:  # never the critic: R1's double backward fails through a compiled graph
        for part in (*objective.sampler.modules(), *trainer.learner.average.modules()):
            for net in part.nets if isinstance(part, TwoWay) else ():
                nn.Module.compile(net, dynamic=False)
    size = sum(weight.numel() for weight in trainer.learner.weights)
    log.info("Loss: %s.", terms_of(config))
    log.info("%s parameters, on %s in %s.", f"{size:,}", device, trainer.dtype)
    return trainer


def supervised(
    trainer: Trainer,
    config: Config,
    inputs: Inputs,
    folder: RunFolder,
    header: Tree,
    monitored: bool,
) -> Supervisor:
    restyle, own = config.recipe == "restyle", inputs.own
    guarded = restyle or (config.net.closed_form and not own.names)
    validate = _validator(config, inputs.domains, trainer.device) if guarded or monitored else None
    return Supervisor(
        trainer,
        folder,
        header,
        validate and (lambda sampler: validate(wrapped(sampler, own))),
        _publisher(config, inputs),
        trainer.learner.average.at_start if guarded else None,
        monitored,
    )


def _survey(
    config: Config, domains: Domains, objective: RestyleObjective, device: torch.device, fresh: bool
) -> float:
    """Returns the seconds that it took, which count toward the budget."""
    from asbm.images.surveying import survey

    shape = objective.sampler.space.shape
    dtype = training_dtype(shape, config.train)
    tune(device)
    place(objective, shape, device, dtype)
    if config.restyle.features:
        objective.transformer = Transformer(TINY, config.restyle.weights, device, dtype)
    began = time.monotonic()
    if fresh:
        survey(domains, objective, config.train, bool(config.start.weights or config.start.pairs))
    return time.monotonic() - began


def _validator(config: Config, domains: Domains, device: torch.device) -> Validate:
    if config.recipe == "restyle":
        from asbm.images.validation import RestyleValidator

        return RestyleValidator(domains, device)
    kind = kind_named(domains.codec.scaling.kind)
    return kind.validator(domains, config.schedule.directions, config.nfe, config.epsilon, device)


def _publisher(
    config: Config, inputs: Inputs
) -> Callable[[Sampler, Position, Path, str | None], None]:
    domains, own = inputs.domains, inputs.own
    shareable = merge(
        config.tree(),
        {"data": dict.fromkeys(LOCATIONS), "start": dict.fromkeys(StartSettings.model_fields)},
    )
    shareable["restyle"]["weights"] = shareable["reshape"]["weights"] = None
    calibrated: list[Any] = []

    def publish(sampler: Sampler, position: Position, path: Path, verdict: str | None) -> None:
        card = Card(
            config=shareable,
            scaling=domains.codec.scaling,
            data=domains.fingerprint,
            steps=position.step,
            seconds=position.seconds,
            verdict=verdict,
            own=tuple(own.names),
            latent=inputs.space.shape if own.codec is not None else None,
        )
        if calibrated != (weights := [sampler, position.step, position.recoveries]):
            domains.codec.calibrate(
                wrapped(sampler, own), domains.train, config.schedule.directions
            )
            calibrated[:] = weights
        write_model(path, wrapped(sampler, own), domains.codec, card)

    return publish
