"""Translating a set of images as a stream, with reading done ahead of the network."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from asbm.core.errors import InputError
from asbm.data.image_files import Picture
from asbm.data.images import Images
from asbm.data.overlap import ahead
from asbm.data.resizing import resize
from asbm.data.scaling import ImageScaling
from asbm.nets.two_way import batch_rows
from asbm.translator.job import Job, Outputs
from asbm.translator.tiles import translate_tiled


@dataclass(frozen=True)
class Item:
    """An image on its way through. ``picture`` and ``outputs`` are at the model's working size."""

    name: str
    size: tuple[int, int]
    picture: Picture
    outputs: Outputs[np.ndarray] | None = None

    @property
    def key(self) -> str:
        """What its noise follows from: the same for a file in any format or company."""
        return os.path.splitext(self.name)[0]

    def restored(self) -> Outputs[np.ndarray]:
        return {label: resize(y, self.size) for label, y in (self.outputs or {}).items()}


def files_at_once(scaling: ImageScaling, device: torch.device) -> int:
    """For each reading or writing thread. Tiled images and alpha are held at full size."""
    return 1 if scaling.tiled else min(16, batch_rows(scaling.space.shape, device))


def read_item(scaling: ImageScaling, images: Images, side: int, index: int) -> Item:
    picture, name = images.read(index), images.names[index]
    try:
        pixels = scaling.conform(picture.pixels, side)
    except InputError as error:
        raise InputError(f"{images.label}, image {name}: {error}") from None
    working = pixels if scaling.tiled else resize(pixels, scaling.size)
    return Item(name, (pixels.shape[0], pixels.shape[1]), replace(picture, pixels=working))


def translate_images(
    job: Job, scaling: ImageScaling, images: Images, failures: list[str] | None = None
) -> Iterator[Item]:
    """Yield the images in order. A bad one raises, unless there is a list of ``failures``."""

    def read(index: int) -> Item | None:
        try:
            return read_item(scaling, images, job.direction, index)
        except InputError as error:
            if failures is None:
                raise
            failures.append(str(error))
            return None

    rows = batch_rows(scaling.space.shape, job.device)
    items = filter(None, ahead(read, range(len(images)), files_at_once(scaling, job.device)))
    waiting: list[Item] = []
    for item in items:
        if item.picture.pixels.shape[:2] == scaling.size:
            waiting.append(item)
            if len(waiting) == rows:
                yield from _translate_batch(job, scaling, waiting)
                waiting = []
        else:
            yield from _translate_batch(job, scaling, waiting)
            waiting = []
            outputs = translate_tiled(job, scaling, item.picture.pixels, item.key)
            yield replace(item, outputs=job.with_spread(outputs))
    yield from _translate_batch(job, scaling, waiting)


def _translate_batch(job: Job, scaling: ImageScaling, items: list[Item]) -> Iterator[Item]:
    if not items:
        return
    x = scaling.encode(np.stack([item.picture.pixels for item in items]), job.direction)
    results = job.run(x, job.keyed([item.key for item in items]))
    outputs = job.with_spread(
        {k: scaling.decode(y, job.direction.opposite) for k, y in results.items()}
    )
    for row, item in enumerate(items):
        yield replace(item, outputs={label: y[row] for label, y in outputs.items()})
