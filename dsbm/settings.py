"""The ``dsbm`` section of a config."""

from typing import Literal

from asbm.core.settings import Section


class DriftSettings(Section):
    precondition: bool = True
    weighting: Literal["drift", "remaining", "unit"] = "drift"
