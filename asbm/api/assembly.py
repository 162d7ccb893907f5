"""Putting the parts of a run together from its config."""

import logging
import time
from pathlib import Path

import torch

from asbm.api.starting import load_teacher, take_weights
from asbm.api.surveying import survey
from asbm.config.families import family_of
from asbm.config.presets import LONGEST_SIDE
from asbm.config.reading import merge
from asbm.config.schema import Config, StartSettings, Tree
from asbm.core.hardware import pick_dtype, tune
from asbm.core.method import Sampler
from asbm.core.randomness import reseed
from asbm.data.domains import Domains, first_of
from asbm.data.image_domains import image_domains
from asbm.data.images import Images
from asbm.data.inputs import Data
from asbm.data.scaling import ImageScaling, Scaling, TableScaling
from asbm.data.settings import LOCATIONS
from asbm.data.splits import Split, find_splits
from asbm.data.stream import Stream
from asbm.data.table_domains import table_domains
from asbm.evaluation.validation import RestyleValidator, Validator
from asbm.nets.local import LocalNet
from asbm.nets.predictor import Preconditioner
from asbm.nets.two_way import place
from asbm.nets.unet import UNet
from asbm.restyle.features import Transformer
from asbm.restyle.objective import RestyleObjective
from asbm.restyle.sampler import Restyler
from asbm.training.budget import Budget, Position
from asbm.training.learner import Learner
from asbm.training.loop import Trainer
from asbm.training.pair_source import PairSource
from asbm.training.run_folder import RunFolder
from asbm.translator.model_file import Card, write_model

log = logging.getLogger("asbm")

MOMENT_VALUES = 20_000_000


def open_splits(
    config: Config, given: tuple[Data, Data] | None = None, kept: Scaling | None = None
) -> tuple[Split, Split]:
    """``kept`` is the scaling of a run that has begun. Its data is read as it was then."""
    channels = [side.channels for side in kept.levels] if isinstance(kept, ImageScaling) else []
    paired = config.schedule.coupling == "paired"
    return find_splits(config.data, config.epsilon, paired, given, (*channels,) or (None, None))


def prepare_data(
    config: Config,
    device: torch.device,
    splits: tuple[Split, Split] | None = None,
    kept: Scaling | None = None,
) -> Domains:
    paired, splits = config.schedule.coupling == "paired", splits or open_splits(config, None, kept)
    if isinstance(splits[0].pool, Images):
        images = kept if isinstance(kept, ImageScaling) else None
        return image_domains(splits, config.data, paired, LONGEST_SIDE[device.type], images)
    return table_domains(splits, config.data, kept if isinstance(kept, TableScaling) else None)


def build_trainer(
    config: Config,
    domains: Domains,
    device: torch.device,
    folder: RunFolder,
    header: Tree,
    monitored: bool,
    fresh: bool = True,
) -> Trainer:
    """A trainer that is not ``fresh`` is left to be filled from a checkpoint."""
    space, family, settings = domains.scaling.space, family_of(config), config.train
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
    if fresh:
        take_weights(config, domains.scaling, objective.sampler)
    restyle, schedule, position = config.recipe == "restyle", config.schedule, Position()
    validator: Validator | None = None
    if isinstance(objective, RestyleObjective):
        schedule = schedule.model_copy(update={"first_steps": 0})
        if config.restyle.features:
            objective.transformer = Transformer(config.restyle.weights, device, dtype)
        began = time.monotonic()
        if fresh:
            survey(config, domains, objective)
        position.seconds = time.monotonic() - began
        validator = RestyleValidator(domains, device)
    elif monitored:
        validator = Validator(domains, schedule.directions, config.nfe, device)
    learner = Learner(objective, settings, device, dtype)
    if settings.compile:  # never the critic: R1's double backward fails through a compiled graph
        for part in (*objective.sampler.modules(), *learner.average.modules()):
            if isinstance(part, UNet | LocalNet):
                part.compile(dynamic=False)
    size = sum(weight.numel() for weight in learner.weights)
    log.info(
        "%s %s: %s parameters, on %s in %s",
        "restyle" if restyle else schedule.kind,
        config.method,
        f"{size:,}",
        device,
        dtype,
    )

    shareable = merge(
        config.tree(),
        {"data": dict.fromkeys(LOCATIONS), "start": dict.fromkeys(StartSettings.model_fields)},
    )
    shareable["restyle"]["weights"] = None

    def publish(sampler: Sampler, position: Position, path: Path, verdict: str | None) -> None:
        card = Card(
            config=shareable,
            scaling=domains.scaling,
            data=domains.fingerprint,
            steps=position.step,
            seconds=position.seconds,
            verdict=verdict,
        )
        write_model(path, sampler, card)

    stream = Stream(domains.train, schedule, config.epsilon, config.seed, device)
    maker = learner.average if schedule.ema_pairs else objective.sampler
    teacher = None if restyle else load_teacher(config, domains.scaling, device)
    pairs = PairSource(
        stream, schedule, settings.batch_size, maker, config.epsilon, teacher, objective.makes_pairs
    )
    start = learner.average.at_start if isinstance(learner.average, Restyler) else None
    budget = Budget(schedule, settings)
    return Trainer(
        learner, pairs, budget, folder, config.seed, header, validator, publish, start, position
    )
