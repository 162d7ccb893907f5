"""The ``reshape`` section of a config."""

from pydantic import Field, NonNegativeFloat

from asbm.system.settings import Location, Section


class ReshapeSettings(Section):
    features: bool = False
    weights: Location | None = None
    view: int = Field(default=64, ge=32, le=512, multiple_of=16)
    restraint: NonNegativeFloat = 1.5
