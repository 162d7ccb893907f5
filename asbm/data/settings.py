"""The ``data`` and ``eval`` sections of a config."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from asbm.system.errors import InputError
from asbm.system.settings import Location, Section

Digit = Annotated[int, Field(ge=0, le=9)]
Side = Annotated[int, Field(ge=1, le=4096)]
ImageDataset = Literal["celeba", "coloured_mnist", "emnist_mnist"]
SyntheticDataset = Literal[
    "swiss_roll", "gaussian", "mixture", "moons", "scurve", "8gaussians", "moons_8gaussians"
]
SIDES = ("source", "target")
LOCATIONS = ("source", "target", "test_source", "test_target", "root")


def checked_axes(axes: str) -> str:
    axes = axes.upper().translate(str.maketrans("HWD", "YXZ"))
    if not ({*"YX"} <= {*axes} <= {*"YXCZT"}) or len({*axes}) < len(axes):
        raise InputError(f"axes are Y, X and any of C, Z and T, as in ZYX, and not '{axes}'")
    return axes


Axes = Annotated[str, AfterValidator(checked_axes)]


class DataSettings(Section):
    source: Location | None = None
    target: Location | None = None
    test_source: Location | None = None
    test_target: Location | None = None
    validation: float = Field(default=0.05, ge=0, lt=0.5)
    test: float = Field(default=0.1, ge=0, lt=0.5)
    scale: Literal["auto", "columns", "shared", "none"] = "auto"
    # Images
    image_size: Side | tuple[Side, Side] | None = None
    crop: Side | None = None
    flip: bool = False
    axes: Axes | None = None
    invert: Literal["none", "source", "target"] = "none"
    autoencoder: bool = False
    # Tables
    columns: tuple[str, ...] | None = Field(default=None, min_length=1)
    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    by: str | None = None
    groups: tuple[str, str] | None = None
    labels: str | None = None
    layer: str | None = None
    components: NonNegativeInt | None = Field(default=None, le=2048)
    # Built-in data sets
    dataset: ImageDataset | SyntheticDataset | None = None
    root: Location | None = None
    attribute: str = "Male"
    digits: tuple[Digit, Digit] = (2, 3)
    dimension: PositiveInt = 2
    draw: NonNegativeInt = 0

    @property
    def has_known_plan(self) -> bool:
        return self.dataset in ("gaussian", "mixture") and self.scale == "none" and not self.source

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.crop and self.image_size:
            raise ValueError("set image_size to resize or crop to cut tiles, not both")
        if self.crop and self.autoencoder:
            raise ValueError("data.autoencoder takes whole images: set image_size, not crop")
        if self.groups and not self.by:
            raise ValueError("groups need --by, the column that holds them")
        if self.groups and self.groups[0] == self.groups[1]:
            raise ValueError("the two groups must differ")
        return self


class EvalSettings(Section):
    """How a run's images are scored, unless ``eval`` is told otherwise."""

    features: Literal["dinov2", "resnet18", "imagenet-inception", "inception"] = "dinov2"
    protocol: Literal["clean", "legacy_pytorch", "legacy_tensorflow"] = "clean"
    reference: Literal["test", "train"] = "test"
