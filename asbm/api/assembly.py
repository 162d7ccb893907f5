"""Putting the parts of a run together from its config."""

import logging
from pathlib import Path

import torch

from asbm.api.starting import load_teacher
from asbm.config.families import FAMILIES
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
from asbm.translator.model_file import Card, write_model

log = logging.getLogger("asbm")

MOMENT_VALUES = 20_000_000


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

    shareable = merge(
        config.tree(),
        {"data": dict.fromkeys(LOCATIONS), "start": dict.fromkeys(StartSettings.model_fields)},
    )

    def publish(sampler: Sampler, position: Position, path: Path) -> None:
        card = Card(
            config=shareable,
            scaling=domains.scaling,
            data=domains.fingerprint,
            steps=position.step,
            seconds=position.seconds,
        )
        write_model(path, sampler, card)

    stream = Stream(domains.train, config.schedule, config.epsilon, config.seed, device)
    maker = learner.average if config.schedule.ema_pairs else objective.sampler
    teacher = load_teacher(config, domains.scaling, device)
    pairs = PairSource(stream, config.schedule, settings.batch_size, maker, config.epsilon, teacher)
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
