"""Finding the data that runs are scored on, and making sure that they never trained on it."""

import logging
from pathlib import Path

import numpy as np
import torch

from asbm.api.assembly import prepare_data
from asbm.config.reading import read_config
from asbm.config.schema import Config, validate
from asbm.core.errors import InputError
from asbm.data.images import Images
from asbm.data.inputs import Collection, Data, open_data
from asbm.data.splits import find_splits
from asbm.data.synthetic import MixturePair
from asbm.evaluation.exact import GaussianPlan, gaussian_bridge
from asbm.training.run_folder import RunFolder

log = logging.getLogger("asbm")

Sets = tuple[Collection, Collection]


def shared_config(paths: list[Path]) -> Config:
    """The first run's config, once all are known to have held out the same data."""
    files = [RunFolder(path if path.is_dir() else path.parent).config for path in paths]
    if not files or not all(file.is_file() for file in files):
        raise InputError(
            "Without a run's config.yaml, name held-out data with --source and --target."
        )
    configs = [validate(read_config(file)) for file in files]
    free = {"image_size", "crop", "flip", "invert", "scale"}
    held_out = {
        (
            c.data.model_dump_json(exclude=free),
            c.schedule.coupling == "paired",
            bool(known_plan(c)) and c.epsilon,
        )
        for c in configs
    }
    if len(held_out) > 1:
        raise InputError(
            "These runs have different data. Name a common test set with --source and --target."
        )
    return configs[0]


def run_data(config: Config, digests: set[str]) -> tuple[Sets, Sets]:
    """The test sets and the training sets. ``digests`` name what the models were trained on."""
    if config.data.source or config.data.dataset:
        source, target = find_splits(
            config.data, config.epsilon, config.schedule.coupling == "paired"
        )
        if source.test is not None and target.test is not None:
            carved = len(source.carved) or len(target.carved)
            if carved and digests - {prepare_data(config, torch.device("cpu")).fingerprint}:
                raise InputError(
                    "The data has changed since training, so its held-out part cannot be told. "
                    "Name a test set with --source and --target."
                )
            trained = source.pool.subset(source.train), target.pool.subset(target.train)
            return (source.test, target.test), trained
    raise InputError("This run has no test set on disk. Name one with --source and --target.")


def given_data(source: Data | None, target: Data | None, for_models: bool) -> Sets:
    """With no inputs, the real set stands in both places, and nothing is compared with inputs."""
    if target is None or (source is None and for_models):
        raise InputError("Give both --source and --target.")
    real = open_data(target, "target")
    return real if source is None else open_data(source, "source"), real


def readable(data: Collection) -> Collection:
    if not isinstance(data, Images):
        return data
    good = []
    for index in range(len(data)):
        try:
            data.read(index)
            good.append(index)
        except InputError as error:
            log.warning("unreadable, skipped: %s", error)
    return data.subset(good)


def known_plan(config: Config | None) -> MixturePair | GaussianPlan | None:
    if config is None or config.data.source or config.data.scale != "none":
        return None
    if config.data.dataset == "mixture":
        return MixturePair(config.data.dimension, config.epsilon, config.data.draw)
    unit = np.eye(config.data.dimension)
    return (
        gaussian_bridge(unit, unit, config.epsilon) if config.data.dataset == "gaussian" else None
    )
