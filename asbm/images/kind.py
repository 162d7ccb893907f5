"""Images, as one kind of data."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from asbm.bridges.method import Space
from asbm.bridges.pairs import Directions
from asbm.data.domains import Domains
from asbm.data.inputs import Data, KindName, kind_name, path_of
from asbm.data.job import Job, Outputs
from asbm.data.kind import Preparation, Split
from asbm.data.scoring import ScoringOptions
from asbm.data.settings import DataSettings
from asbm.data.splits import split_both
from asbm.data.validation import Validate
from asbm.images import choosing
from asbm.images.celeba import celeba
from asbm.images.digits import coloured_mnist, emnist_mnist
from asbm.images.domains import image_domains
from asbm.images.networks import feature_network, perceptual_distance
from asbm.images.picture import Reading
from asbm.images.ranges import refuse_other_image_units
from asbm.images.scaling import ImageCodec
from asbm.images.scoring import ImageScorer
from asbm.images.sets import Images, open_images
from asbm.images.translation import gathered, translate_images, whole_results
from asbm.images.validation import Validator
from asbm.images.writing import write_images
from asbm.system.errors import InputError

LONGEST_SIDE, LONGEST_SCORED = 128, 1024


class ImageKind:
    name: KindName = "images"
    unscaled: ClassVar[dict[str, Any]] = {}
    most_scored = None
    codec = staticmethod(ImageCodec)
    suggest = staticmethod(choosing.suggest)

    def open(
        self, data: Data, label: str, settings: DataSettings, side: int, codec: ImageCodec | None
    ) -> Images:
        if kind_name(data, label) != self.name:
            raise InputError(
                f"{path_of(data) or label} is a table. The data must be all images or all tables."
            )
        return open_images(data, label, _reading(settings, side, codec))

    def group(self, data: Images, settings: DataSettings, side: int, strict: bool) -> Images:
        return data

    def built_in(self, settings: DataSettings, epsilon: float, test: bool) -> list[Images]:
        root = settings.root or Path("data").absolute()
        if settings.dataset == "celeba":
            return list(celeba(root, settings.attribute, test))
        if settings.dataset == "coloured_mnist":
            return list(coloured_mnist(root, settings.digits, test))
        return list(emnist_mnist(root, test))

    def prepare(self, splits: tuple[Split, Split], how: Preparation) -> Domains:
        data = how.settings
        if data.by or data.labels or data.layer or data.components or how.unbalanced:
            raise InputError(
                "by, labels, layer, components and unbalanced are for tables, not images."
            )
        kept = how.kept and how.kept.scaling
        longest = LONGEST_SIDE * (2 if how.device.type == "cuda" else 1)
        return image_domains(splits, data, how.paired, longest, kept)

    def sizes(
        self, space: Space, variant: str, device: torch.device, domains: Domains | None
    ) -> dict[str, Any]:
        return choosing.SIZES[variant](space, device.type == "cuda", domains)

    def validator(
        self,
        domains: Domains,
        directions: Directions,
        nfe: int,
        epsilon: float,
        device: torch.device,
    ) -> Validate:
        return Validator(domains, directions, nfe, device)

    def translate(self, job: Job, x: Data) -> Outputs[Any]:
        items = translate_images(job, job.codec.scaling, _input(job, x))
        results = [pictures for _, pictures in whole_results(items)]
        return {name: gathered([result[name] for result in results], x) for name in job.names}

    def write(self, job: Job, x: Data, output: Path, overwrite: bool) -> None:
        write_images(job, job.codec.scaling, _input(job, x), path_of(x), output, overwrite)

    def scorer(
        self,
        test: tuple[Images, Images],
        other_real: tuple[Images, Images] | None,
        codecs: list[ImageCodec],
        options: ScoringOptions,
    ) -> ImageScorer:
        if not all(codec.space.bounded for codec in codecs):
            raise InputError("Images trained with data.scale=none have no range to be scored on.")
        if not codecs:
            splits = split_both([*test], [None, None])
            scaling = image_domains(splits, DataSettings(), False, LONGEST_SCORED).codec.scaling
        else:  # full resolution if any has it, so that no loss of detail is hidden
            scaling = max((codec.scaling for codec in codecs), key=lambda x: x.tiled).upright()
        name, side, distance = options.how.features, max(scaling.size), None
        network = feature_network(
            name, options.how.protocol, path_of(options.weights), side, options.device
        )
        if options.lpips != "none":
            distance = perceptual_distance(
                options.lpips, path_of(options.lpips_weights), options.device
            )
        return ImageScorer(
            test, other_real, scaling, network, name == "inception", distance, options.lpips
        )


def _reading(settings: DataSettings, side: int, codec: Any) -> Reading:
    return Reading(settings.axes, codec.scaling.levels[side].channels if codec else None)


def _input(job: Job, x: Data) -> Images:
    """What is to be translated, once it is known to suit the model."""
    levels, reading = (
        job.codec.scaling.levels[job.direction],
        _reading(job.settings, job.direction, job.codec),
    )
    if isinstance(x, np.ndarray | Tensor) and x.ndim >= 3:
        channels = x.shape[0 if isinstance(x, Tensor) else 2]
        if x.ndim == len(reading.axes or "") or (x.ndim == 3 and channels == levels.channels > 1):
            raise InputError(f"Shape {tuple(x.shape)} looks like one sample. Pass x[None].")
    image_axes = 2 if levels.channels == 1 else 3
    if kind_name(x, "the input", image_axes) != "images":
        label = path_of(x) or "the input"
        raise InputError(f"This model translates images (N x H x W [x C]), and {label} is a table.")
    images = open_images(x, "the input", reading, image_axes)
    if job.codec.space.bounded:
        refuse_other_image_units(images, levels, job.direction)
    return images


KIND = ImageKind()
