"""Finding the data that runs are scored on, and making sure that they never trained on it."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from asbm.api.assembly import open_splits, prepare_data
from asbm.config.reading import read_config
from asbm.config.schema import Config, validate
from asbm.core.errors import InputError
from asbm.core.pairs import BOTH
from asbm.data.cache import pixel_digest
from asbm.data.columns import locate
from asbm.data.domains import Domains
from asbm.data.images import Images
from asbm.data.inputs import Collection, Data, open_data
from asbm.data.scaling import TableScaling
from asbm.data.synthetic import MixturePair
from asbm.data.table_domains import row_hashes
from asbm.evaluation.exact import GaussianPlan, gaussian_bridge
from asbm.training.run_folder import RunFolder
from asbm.translator.model import Model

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


def run_data(config: Config, models: list[Model]) -> tuple[Sets, Sets]:
    """The test sets and the training sets of the run that ``models`` came from."""
    if config.data.source or config.data.dataset:
        source, target = open_splits(config, None, models[0].scaling if models else None)
        if source.test is not None and target.test is not None:
            carved = len(source.carved) or len(target.carved)
            if carved and not all(map(_training_data, models)):
                raise InputError(
                    "The data has changed since training, so its held-out part cannot be told. "
                    "Name a test set with --source and --target."
                )
            trained = source.pool.subset(source.train), target.pool.subset(target.train)
            return (source.test, target.test), trained
    raise InputError("This run has no test set on disk. Name one with --source and --target.")


def given_data(source: Data | None, target: Data | None, models: list[Model]) -> Sets:
    """With no inputs, the real set stands in both places, and nothing is compared with inputs."""
    if target is None or (source is None and models):
        raise InputError("Give both --source and --target.")
    readings = [models[0].reading(side) if models else None for side in BOTH]
    real = open_data(target, "target", readings[1])
    return real if source is None else open_data(source, "source", readings[0]), real


def overlap(model: Model, test: Sets) -> int | None:
    """How many of the scored samples the model trained on. None if its data cannot be found."""
    if (domains := _training_data(model)) is None:
        return None
    count = 0
    for data in test:
        if isinstance(data, Images):
            known = {*domains.digests[0], *domains.digests[1]}
            count += sum(pixel_digest(data.read(i).pixels) in known for i in range(len(data)))
        elif isinstance(scaling := model.scaling, TableScaling):
            rows = row_hashes(data.numbers(locate(data, scaling)))
            count += int(np.isin(rows, np.hstack(domains.digests)).sum())  # type: ignore[arg-type]
    return count


def _training_data(model: Model) -> Domains | None:
    """What it was trained on, if that is still where its run's config says, and unchanged."""
    with suppress(InputError):
        config = shared_config([model.origin] if model.origin else [])
        domains = prepare_data(config, torch.device("cpu"), None, model.scaling)
        return domains if domains.fingerprint == model.card.data else None
    return None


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
