"""The two families, by name. A config or a model file never names an import path."""

from collections.abc import Callable
from typing import Any, NamedTuple

from asbm.adversarial.chain import Chain
from asbm.adversarial.objective import AdversarialObjective
from asbm.config.schema import Config
from asbm.core.method import Objective, Sampler, Space
from asbm.restyle.objective import RestyleObjective
from asbm.restyle.sampler import Restyler
from dsbm.diffusion import Diffusion
from dsbm.matching import DriftMatching
from dsbm.restyle import RestyleDiffusion


class Family(NamedTuple):
    sampler: Callable[[Config, Space], Sampler]
    objective: Callable[[Config, Any], Objective]


def _restyling(sampler: type[Restyler]) -> Family:
    return Family(
        lambda c, space: sampler(c.restyle, c.net, space, c.epsilon, c.nfe),
        lambda c, restyler: RestyleObjective(restyler, c.restyle),
    )


_FAMILIES = {
    ("asbm", "reshape"): Family(
        lambda c, space: Chain(c.asbm, c.net, space, c.epsilon, c.nfe),
        lambda c, chain: AdversarialObjective(chain, c.asbm, c.net),
    ),
    ("dsbm", "reshape"): Family(
        lambda c, space: Diffusion(c.dsbm, c.net, space, c.epsilon, c.nfe),
        lambda c, diffusion: DriftMatching(diffusion),
    ),
    ("asbm", "restyle"): _restyling(Restyler),
    ("dsbm", "restyle"): _restyling(RestyleDiffusion),
}


def family_of(config: Config) -> Family:
    return _FAMILIES[config.method, config.recipe]
