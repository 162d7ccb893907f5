"""From a config to a family's sampler and objective. A config never names an import path."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from asbm.adversarial import AdversarialObjective, Chain
from asbm.adversarial.critics import usual_critic
from asbm.bridges.latent import Autoencoder
from asbm.bridges.method import Objective, Sampler, Space
from asbm.nets import MLP, GatedMLP, UNet
from asbm.nets.autoencoder import ImageAutoencoder
from asbm.nets.two_way import Net
from asbm.reshape.objective import ReshapeObjective
from asbm.reshape.sampler import Reshaper
from asbm.restyle.objective import RestyleObjective
from asbm.restyle.sampler import Restyler
from asbm.runs.schema import Config
from asbm.system.errors import InputError
from dsbm import Diffusion, DriftMatching
from dsbm.reshape import ReshapeDiffusion
from dsbm.restyle import RestyleDiffusion

DRIFT_RESOLUTION = 32


@dataclass(frozen=True)
class Own:
    """The parts that the user brings. Files record only that there were such."""

    net: Net | None = None
    codec: Autoencoder | None = None

    @property
    def names(self) -> list[str]:
        ours = (type(None), ImageAutoencoder)
        return [name for name, part in vars(self).items() if not isinstance(part, ours)]


NONE = Own()


def build_sampler(config: Config, space: Space, net: Net | None = None) -> Sampler:
    is_asbm, common = config.method == "asbm", (space, config.epsilon, config.nfe)
    if config.recipe == "restyle":
        return (Restyler if is_asbm else RestyleDiffusion)(config.restyle, config.net, *common)
    if config.variant == "reshape_features":
        return (Reshaper if is_asbm else ReshapeDiffusion)(config.net, *common)
    if net is None:
        ours: dict[int, Any] = {1: GatedMLP if config.net.gated else MLP, 3: UNet}
        if len(space.shape) not in ours:
            raise InputError(
                f"Samples of shape {space.shape} need a network of your own: pass net=."
            )
        resolution = config.nfe if is_asbm else DRIFT_RESOLUTION
        net = partial(ours[len(space.shape)], settings=config.net, resolution=resolution)
    shared, closed_form = config.net.shared, config.net.closed_form
    if is_asbm:
        return Chain(
            net, *common, latent=config.asbm.latent, shared=shared, closed_form=closed_form
        )
    return Diffusion(net, *common, settings=config.dsbm, shared=shared, closed_form=closed_form)


def build_objective(config: Config, sampler: Any) -> Objective:
    if config.recipe == "restyle":
        return RestyleObjective(sampler, config.restyle)
    if config.variant == "reshape_features":
        return ReshapeObjective(sampler, config.reshape)
    if config.method == "dsbm":
        return DriftMatching(sampler)
    critic = partial(usual_critic, settings=config.asbm, resolution=config.nfe, net=config.net)
    return AdversarialObjective(sampler, config.asbm, critic)


def terms_of(config: Config) -> str:
    """What a run optimises, so that our recipes are never taken for the papers'."""
    if config.recipe == "restyle":
        return "ours, and not the paper's: a critic of feature moments, regression and restraint"
    if config.variant == "reshape_features":
        return "ours, and not the paper's: a learned critic on frozen features, and restraint"
    asbm, dsbm, schedule = config.asbm, config.dsbm, config.schedule
    own = (
        {
            "a relativistic critic": asbm.loss == "relativistic",
            "increments in place of states": asbm.critic_view == "increment",
            "a local critic": asbm.critic_local,
            "a critic of the last steps only": asbm.judged_steps(config.nfe) < config.nfe,
            f"a critic that joins at {asbm.critic_start:.0%}": asbm.critic_start,
            "regression on the end": asbm.anchor == "regression",
            "a kernel score": asbm.anchor == "kernel",
            "the energy distance of whole translations": asbm.marginal,
        }
        if config.method == "asbm"
        else {"the consistency loss": dsbm.consistency, "reflection": dsbm.reflection}
    )
    shared = {
        "a closed-form start": config.net.closed_form,
        f"pairs planned along {schedule.plan_axes} axes": schedule.plan_axes
        and schedule.coupling == "entropic",
        "pretraining pairs in later stages": schedule.rehearsal and schedule.rounds,
        "moment matching of generated pairs": schedule.calibration and schedule.rounds,
    }
    added = [name for name, used in (own | shared).items() if used]
    loss = (
        "the paper's adversarial loss" if config.method == "asbm" else "the paper's drift matching"
    )
    text = f"{loss}, with our additions: {', '.join(added)}" if added else f"{loss} alone"
    return text + "; one projection, with no generated pairs" * (not schedule.rounds)
