"""Translating to files. Nothing is written until every destination is known to be safe."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from numpy.lib.format import open_memmap
from tqdm import tqdm

from asbm.core import processes
from asbm.core.errors import InputError, listing
from asbm.core.files import atomic
from asbm.data import image_files, tables
from asbm.data.image_files import fitting_name, write_image
from asbm.data.images import Images
from asbm.data.overlap import ahead
from asbm.data.scaling import ImageScaling, TableScaling
from asbm.data.tables import Table, write_table
from asbm.translator.job import Job
from asbm.translator.pictures import Item, files_at_once, translate_images
from asbm.translator.rows import translate_table


def write_images(
    job: Job,
    scaling: ImageScaling,
    images: Images,
    origin: Path | None,
    output: Path,
    overwrite: bool,
) -> None:
    """Mirror ``images`` into the folder ``output``, with a subfolder for each label."""
    if not isinstance(images.store, Path):
        _write_stack(job, scaling, images, origin, output, overwrite)
        return
    if origin and origin.is_dir() and output.resolve().is_relative_to(origin.resolve()):
        raise InputError(f"{output} is, or is inside, the input folder. Write somewhere else.")
    levels = scaling.levels[job.direction.opposite]
    one_file = bool(origin and origin.is_file()) and output.suffix.lower() in image_files.SUFFIXES

    def destination(name: str, label: str) -> Path:
        path = _labelled(output, label) if one_file else output / label / name
        return fitting_name(path, levels.dtype, levels.channels)

    def write(item: Item) -> None:
        for label, pixels in item.restored().items():
            path = destination(item.name, label)
            keeps_alpha = label != "spread" and path.suffix.lower() in image_files.WITH_ALPHA
            alpha = item.picture.alpha if keeps_alpha else None
            with atomic(path, durable=False) as scratch:
                write_image(scratch, replace(item.picture, pixels=pixels, alpha=alpha))

    destinations = (destination(name, label) for name in images.names for label in job.all_labels)
    _check(destinations, (images.store / name for name in images.names), overwrite)
    mine = images.subset(range(processes.rank(), len(images), processes.count()))
    failures: list[str] = []
    chunk = files_at_once(scaling, job.device)
    written = ahead(write, translate_images(job, scaling, mine, failures), chunk)
    for _ in tqdm(
        written, "translating", len(mine), leave=False, disable=processes.rank() > 0 or None
    ):
        pass
    if failed := sorted(chain(*processes.gather(failures))):
        done = len(images) - len(failed)
        raise InputError(
            "\n".join([f"Translated {done:,} image(s), but not {len(failed):,}:", *failed[:100]])
        )


def write_tables(
    job: Job,
    scaling: TableScaling,
    table: Table,
    origin: Path | None,
    output: Path,
    overwrite: bool,
) -> None:
    """Write to the file ``output``, or under the input's name if ``output`` is a folder."""
    if origin and (output.is_dir() or not output.suffix):
        output = output / origin.name
    if output.suffix.lower() not in tables.SUFFIXES:
        raise InputError(f"Cannot write {output}. Tables are: {' '.join(sorted(tables.SUFFIXES))}.")
    _check_file(job, origin, output, overwrite)
    if processes.rank() == 0:
        for label, result in translate_table(job, scaling, table).items():
            with atomic(_labelled(output, label)) as scratch:
                write_table(scratch, result)


def _write_stack(
    job: Job,
    scaling: ImageScaling,
    images: Images,
    origin: Path | None,
    output: Path,
    overwrite: bool,
) -> None:
    if output.suffix != ".npy":
        raise InputError(f"An array of images is written as one .npy file, not as {output}.")
    _check_file(job, origin, output, overwrite)
    if processes.rank() == 0:
        levels = scaling.levels[job.direction.opposite]
        shape = (len(images), *images.read(0).pixels.shape[:2], levels.channels)
        with ExitStack() as files:
            stacks = {}
            for label in job.all_labels:
                scratch = files.enter_context(atomic(_labelled(output, label)))
                stacks[label] = open_memmap(
                    scratch, "w+", levels.dtype, shape[: 3 + (shape[3] > 1)]
                )
            for row, item in enumerate(translate_images(job, scaling, images)):
                for label, pixels in item.restored().items():
                    stacks[label][row] = pixels.reshape(stacks[label].shape[1:])


def _check_file(job: Job, origin: Path | None, output: Path, overwrite: bool) -> None:
    _check(
        [_labelled(output, label) for label in job.all_labels],
        [origin] if origin else [],
        overwrite,
    )


def _labelled(path: Path, label: str) -> Path:
    return path.with_suffix(f".{label}{path.suffix}") if label else path


def _check(destinations: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    planned = Counter(map(str, destinations))
    if twice := [path for path, count in planned.items() if count > 1]:
        raise InputError(f"Two inputs would both be written to {listing(twice)}. Rename one.")
    if existing := [path for path in planned if os.path.exists(path)]:
        originals = {_identity(path) for path in inputs if path.exists()}
        if own := [path for path in existing if _identity(path) in originals]:
            raise InputError(
                f"That would overwrite the input {listing(own, 3)}. Write somewhere else."
            )
        if not overwrite:
            raise InputError(
                f"Already there: {listing(existing, 3)}. Write elsewhere, or pass --overwrite."
            )
    processes.wait_for_all()


def _identity(path: Path | str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
