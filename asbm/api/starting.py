"""Beginning a run from earlier models: their weights, two denoisers, or their pairs."""

import torch

from asbm.api.loading import load
from asbm.api.own import Inputs, wrapped
from asbm.bridges.latent import Latent
from asbm.bridges.method import Sampler
from asbm.bridges.pairs import Direction
from asbm.data.codec import Codec
from asbm.nets.predictor import Predictor
from asbm.runs.model_file import read_model
from asbm.runs.schema import Config, Tree, validate
from asbm.system.errors import InputError

READING = ("scale", "invert", "axes", "include", "layer", "labels", "components", "autoencoder")


def inherited(asked: Config) -> Tree:
    """The keys that an earlier model settles, unless the request sets them."""
    start = asked.start
    parent = start.weights or (start.denoisers and start.denoisers[0])
    earlier = parent or start.pairs
    if not earlier:
        return {}
    _, codec, card = read_model(earlier)
    config = validate(card.config)
    old = config.tree()
    tree: Tree = {"epsilon": config.epsilon, "recipe": config.recipe}
    tree |= {f"data.{key}": old["data"][key] for key in READING}
    if not (asked.data.crop or asked.data.image_size):
        tree |= codec.keys
    tree["reshape.features"] = config.reshape.features
    if config.recipe == "restyle":
        tree |= {"restyle.cell": config.restyle.cell, "restyle.features": config.restyle.features}
    if config.from_starts:
        tree["net"] = old["net"]
        return tree | ({"method": config.method, "nfe": config.nfe} if parent else {})
    if parent:
        tree |= {key: old[key] for key in ("method", "nfe", "net")}
        tree |= {"asbm.latent": config.asbm.latent, "schedule.first_steps": 0}
        if start.weights:
            tree["schedule.forward_only"] = config.schedule.forward_only
        tree |= {f"dsbm.{key}": old["dsbm"][key] for key in ("precondition", "reflection")}
    return tree | ({"net.shared": False} if start.denoisers else {})


def inherited_codec(asked: Config) -> Codec | None:
    earlier = asked.start.weights or asked.start.pairs
    return codec if earlier and (codec := read_model(earlier)[1]).learned else None


def take_weights(config: Config, inputs: Inputs, sampler: Sampler) -> None:
    """Fill a new run's sampler from ``start.weights`` or ``start.denoisers``, if either is set."""
    # There both families have one network, so an earlier model's weights give its very pairs.
    parent = config.start.weights or (config.from_starts and config.start.pairs)
    codec = inputs.domains.codec
    try:
        if parent:
            weights, earlier, _ = read_model(parent)
            if earlier.meaning != codec.meaning:
                raise InputError(f"{parent} was trained on other columns, categories or labels.")
            wrapped(sampler, inputs.own).load_state_dict(weights)
        for side, path in enumerate(config.start.denoisers or ()):
            denoiser = load(path, "cpu", net=inputs.own.net)
            if denoiser.card.config["schedule"]["coupling"] != "reference":
                raise InputError(f"{path} is not a denoiser. Train one with --config denoiser.")
            if denoiser.card.config["epsilon"] != config.epsilon:
                raise InputError(f"{path} has another epsilon than this run's {config.epsilon:g}.")
            if denoiser.codec.units(1) != codec.units(side):
                raise InputError(
                    f"{path} scales its data otherwise than this run does. Give the source's "
                    "denoiser first, and train those of tables with data.scale=none."
                )
            _predictor(sampler).adopt(Direction(side).opposite, _predictor(denoiser.sampler))
    except RuntimeError:
        raise InputError(
            "The earlier model's network does not fit this run's config and data."
        ) from None


def load_teacher(config: Config, inputs: Inputs, device: torch.device) -> Sampler | None:
    """The model whose translations are the initial coupling, if ``start.pairs`` names one."""
    if config.start.pairs is None:
        return None
    own = {name: getattr(inputs.own, name) for name in read_model(config.start.pairs)[2].own}
    teacher = load(config.start.pairs, device.type, **own)
    ours, theirs = (
        [x.meaning, x.units(0), x.units(1)] for x in (inputs.domains.codec, teacher.codec)
    )
    if (
        ours != theirs
        or teacher.sampler.space != inputs.space
        or (teacher.forward_only and not config.schedule.forward_only)
    ):
        raise InputError(f"{config.start.pairs} was not trained both ways on this run's data.")
    return teacher.sampler.sampler if isinstance(teacher.sampler, Latent) else teacher.sampler


def _predictor(sampler: Sampler) -> Predictor:
    return next(part for part in sampler.modules() if isinstance(part, Predictor))
