"""The two families, by name. A config or a model file never names an import path."""

from collections.abc import Callable
from typing import Any, NamedTuple

from asbm.adversarial.chain import Chain
from asbm.adversarial.objective import AdversarialObjective
from asbm.config.schema import Config
from asbm.core.method import Objective, Sampler, Space
from dsbm.diffusion import Diffusion
from dsbm.matching import DriftMatching


class Family(NamedTuple):
    sampler: Callable[[Config, Space], Sampler]
    objective: Callable[[Config, Any], Objective]


FAMILIES = {
    "asbm": Family(
        lambda c, space: Chain(c.asbm, c.net, space, c.epsilon, c.nfe),
        lambda c, chain: AdversarialObjective(chain, c.asbm, c.net),
    ),
    "dsbm": Family(
        lambda c, space: Diffusion(c.dsbm, c.net, space, c.epsilon, c.nfe),
        lambda c, diffusion: DriftMatching(diffusion),
    ),
}
