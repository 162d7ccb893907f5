"""The whole config, and its validation into messages that name the key."""

from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, ValidationError, model_validator

from asbm.adversarial.settings import AdversarialSettings
from asbm.bridges.pairs import BOTH
from asbm.bridges.schedules import ScheduleSettings
from asbm.data.settings import DataSettings, EvalSettings
from asbm.nets.settings import NetSettings
from asbm.reshape.settings import ReshapeSettings
from asbm.restyle.settings import RestyleSettings
from asbm.system.errors import InputError
from asbm.system.settings import Location, Section
from asbm.training.settings import TrainSettings
from dsbm.settings import DriftSettings

Tree = dict[str, Any]
_ELSEWHERE = {
    **dict.fromkeys(("random_state", "random_seed"), "seed"),
    **dict.fromkeys(("lr", "learning_rate"), "train.rate"),
    **dict.fromkeys(("epochs", "max_iter", "n_iter", "iterations"), "train.steps"),
    **dict.fromkeys(("eps", "reg"), "epsilon"),
}
"""What other libraries call our keys."""


class StartSettings(Section):
    """Earlier models to begin from."""

    weights: Location | None = None
    denoisers: tuple[Location, Location] | None = None
    pairs: Location | None = None


class Config(Section):
    method: Literal["asbm", "dsbm"] = "asbm"
    recipe: Literal["restyle", "reshape", "table"] = "reshape"
    preset: Literal["auto", "none"] = "auto"
    epsilon: NonNegativeFloat = 1.0
    unbalanced: float = Field(default=0, ge=0, le=100)
    nfe: int = Field(default=4, ge=1, le=10_000)
    seed: int = 0
    start: StartSettings = StartSettings()
    data: DataSettings = DataSettings()
    net: NetSettings = NetSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    train: TrainSettings = TrainSettings()
    asbm: AdversarialSettings = AdversarialSettings()
    dsbm: DriftSettings = DriftSettings()
    reshape: ReshapeSettings = ReshapeSettings()
    restyle: RestyleSettings = RestyleSettings()
    eval: EvalSettings = EvalSettings()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.train.steps and self.train.minutes:
            raise ValueError("give a budget of steps or of minutes, not both")
        if self.net.shared and self.schedule.kind == "iterative" and not self.schedule.forward_only:
            raise ValueError(
                "an iterative schedule needs net.shared=false: one network would forget "
                "each direction while it learns the other"
            )
        if self.train.cosine_floor and self.train.later_rate:
            raise ValueError("train.cosine_floor is already the rate after pretraining")
        if self.unbalanced and (self.data.labels or self.schedule.coupling == "paired"):
            raise ValueError(
                "unbalanced is for data with no labels or pairs, which settle the masses"
            )
        no_anchor = self.preset == "none" or "anchor" in self.asbm.model_fields_set
        if self.asbm.critic_start and self.asbm.anchor == "none" and no_anchor:
            raise ValueError("asbm.critic_start needs an asbm.anchor to learn from until then")
        if self.asbm.critic_rows < 1 and self.asbm.anchor == "none" and no_anchor:
            raise ValueError("asbm.critic_rows below 1 needs an asbm.anchor for the other rows")
        two_way_online = self.schedule.kind == "online" and not self.schedule.forward_only
        if self.dsbm.consistency and not (two_way_online and self.epsilon):
            raise ValueError("dsbm.consistency needs a two-way online schedule and epsilon above 0")
        if self.dsbm.reflection and self.schedule.forward_only:
            raise ValueError("dsbm.reflection needs both directions")
        if self.start.denoisers and (self.start.weights or self.net.shared):
            raise ValueError("start.denoisers needs net.shared=false, and no start.weights")
        if self.recipe == "restyle" and self.net.patch.bit_count() > 1:
            raise ValueError("the restyle recipe needs a net.patch that is a power of 2")
        if self.reshape.features and self.schedule.directions != BOTH:
            raise ValueError("reshape.features needs both directions")
        return self

    @property
    def variant(self) -> str:
        """The recipe, with reshaping on features as one of its own."""
        on_features = self.recipe == "reshape" and self.reshape.features
        return "reshape_features" if on_features else self.recipe

    @property
    def from_starts(self) -> bool:
        """Whether the loss is on real starts' translations, and needs no pairs."""
        return self.variant in ("restyle", "reshape_features")

    def tree(self) -> Tree:
        return self.model_dump(mode="json")


def validate(tree: Tree) -> Config:
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        by_key = {_key(problem["loc"]): problem for problem in reversed(error.errors())}
        raise InputError("\n".join(_explain(*item) for item in reversed(by_key.items()))) from None


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """From nested sections to dotted keys."""
    flat: Tree = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _key(location: tuple[int | str, ...]) -> str:
    """Anything deeper than a section's key is a list index or a branch of a union."""
    return ".".join(map(str, location[:2]))


def _explain(key: str, problem: Any) -> str:
    if problem["type"] == "value_error":
        return f"Config: {problem['ctx']['error']}."
    if problem["type"] != "extra_forbidden":
        return f"Config key '{key}': {problem['msg'].lower()}, not {problem['input']!r}."
    known = [*flatten(Config().tree()), *Config.model_fields]
    leaves = {name.rpartition(".")[2]: name for name in known}
    by_leaf = get_close_matches(key.rpartition(".")[2], leaves, n=1, cutoff=0.75)
    guesses = [_ELSEWHERE.get(key.rpartition(".")[2]), *map(leaves.get, by_leaf)]
    nearest = next(filter(None, guesses + get_close_matches(key, known, n=1, cutoff=0.7)), None)
    hint = f"Did you mean '{nearest}'?" if nearest else "docs/configuration.md lists the keys."
    return f"Unknown config key '{key}'. {hint}"
