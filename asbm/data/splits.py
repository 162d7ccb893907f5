"""Finding the two domains that a config names, and their training, validation and test parts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asbm.core.errors import InputError
from asbm.core.randomness import derive_seed
from asbm.data.celeba import celeba
from asbm.data.digits import coloured_mnist, emnist_mnist
from asbm.data.images import Images
from asbm.data.inputs import Collection, Data, open_data
from asbm.data.picture import Reading
from asbm.data.settings import DataSettings
from asbm.data.synthetic import synthetic_pair

SMALLEST_TO_SPLIT = 100
MOST_VALIDATION, MOST_TEST = 1_000, 5_000
SYNTHETIC_TRAIN, SYNTHETIC_TEST = 200_000, 10_000


@dataclass(frozen=True)
class Split:
    """One domain: which of ``pool`` is for training and for validation, and the test set."""

    pool: Collection
    train: np.ndarray
    validation: np.ndarray
    test: Collection | None
    carved: np.ndarray  # the test set's place in ``pool``; empty if it has its own files


def find_splits(
    settings: DataSettings,
    epsilon: float,
    paired: bool,
    given: tuple[Data, Data] | None = None,
    channels: tuple[int | None, ...] = (None, None),
) -> tuple[Split, Split]:
    """``given`` is data held in memory, which stands in for the config's paths.

    ``channels`` are those of an earlier model's domains, and settle files that do not say.
    """
    readings = [Reading(settings.axes, count) for count in channels]
    tests: list[Collection | None]
    if given is not None:
        pools = [
            open_data(*side) for side in zip(given, ("source", "target"), readings, strict=True)
        ]
        tests = [None, None]
    elif settings.source or settings.target:
        paths = _training_paths(settings)
        named = (settings.test_source, settings.test_target)
        test_paths = [own or _test_beside(path) for own, path in zip(named, paths, strict=True)]
        pools = [open_data(path, "", readings[side]) for side, path in enumerate(paths)]
        tests = [
            open_data(p, "", readings[side]) if p else None for side, p in enumerate(test_paths)
        ]
    else:
        pools, tests = _built_in(settings, epsilon, False), list(_built_in(settings, epsilon, True))
    if len({type(part) for part in (*pools, *tests) if part is not None}) > 1:
        raise InputError("The data must be all images or all tables, not some of each.")
    if paired and len(pools[0]) != len(pools[1]):
        raise InputError(
            f"Paired sets must be equally long, not {len(pools[0])} and {len(pools[1])}."
        )
    if paired and (tests[0] is None) != (tests[1] is None):
        raise InputError("Paired sets need a test set on both sides, or on neither.")
    test_share = settings.test if given is None else 0  # nothing could find it again
    source, target = (
        _split(pool, test, settings.validation, test_share, paired)
        for pool, test in zip(pools, tests, strict=True)
    )
    return source, target


def _split(
    pool: Collection, test: Collection | None, validation: float, test_share: float, paired: bool
) -> Split:
    """Lots go by file name or row number, so the seed and any later additions move nothing."""
    count = len(pool)
    if isinstance(pool, Images) and not paired:
        lots = np.array([derive_seed("split", name) / 2**63 for name in pool.names])
    else:
        lots = np.random.default_rng(0).random(count)
    if isinstance(pool, Images):  # a stack's slices stay together, and count as one
        count = len({*pool.names})
        if paired:
            numbers = {name: n for n, name in enumerate(dict.fromkeys(pool.names))}
            lots = lots[[numbers[name] for name in pool.names]]
    enough = count >= SMALLEST_TO_SPLIT
    for_test = lots < min(test_share, MOST_TEST / count) * (enough and test is None)
    for_validation = 1 - lots < min(validation, MOST_VALIDATION / count) * enough
    carved = np.flatnonzero(for_test)
    train = np.flatnonzero(~for_test & ~for_validation)
    test = pool.subset(carved) if len(carved) else test
    return Split(pool, train, np.flatnonzero(for_validation), test, carved)


def _training_paths(settings: DataSettings) -> tuple[Path, Path]:
    source, target = settings.source, settings.target
    if source and target in (None, source) and (source / "trainA").is_dir():
        return source / "trainA", source / "trainB"
    if not (source and target):
        raise InputError("Give both --source and --target, or one folder with trainA and trainB.")
    if source in target.parents or target in source.parents:
        raise InputError(f"One of {source} and {target} is inside the other, so they would mix.")
    return source, target


def _test_beside(path: Path) -> Path | None:
    """``testA`` for ``trainA``, and ``test/cat`` or ``val/cat`` for ``train/cat``."""
    candidates = []
    if path.name.startswith("train"):
        candidates.append(path.with_name(path.name.replace("train", "test", 1)))
    if path.parent.name == "train":
        candidates += [path.parent.with_name(name) / path.name for name in ("test", "val")]
    return next((c for c in candidates if c.is_file() or (c.is_dir() and any(c.iterdir()))), None)


def _built_in(settings: DataSettings, epsilon: float, test: bool) -> list[Collection]:
    root = settings.root or Path("data").absolute()
    match settings.dataset:
        case None:
            raise InputError("No data. Give --source and --target, or a config that names some.")
        case "celeba":
            return list(celeba(root, settings.attribute, test))
        case "coloured_mnist":
            return list(coloured_mnist(root, settings.digits, test))
        case "emnist_mnist":
            return list(emnist_mnist(root, test))
    rng = np.random.default_rng([settings.draw, test])
    source, target = synthetic_pair(
        settings, epsilon, SYNTHETIC_TEST if test else SYNTHETIC_TRAIN, rng
    )
    return [
        open_data(source, f"{settings.dataset} source"),
        open_data(target, f"{settings.dataset} target"),
    ]
