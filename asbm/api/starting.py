"""Beginning a run from earlier models: their weights, two denoisers, or their pairs."""

import torch

from asbm.api.loading import load
from asbm.config.schema import Config, Tree, validate
from asbm.core.errors import InputError
from asbm.core.method import Sampler
from asbm.core.pairs import Direction
from asbm.data.scaling import ImageScaling, TableScaling
from asbm.nets.predictor import Predictor
from asbm.translator.model_file import read_model


def inherited(asked: Config) -> Tree:
    """The keys that an earlier model settles, unless the request sets them."""
    start = asked.start
    parent = start.weights or (start.denoisers and start.denoisers[0])
    earlier = parent or start.pairs
    if not earlier:
        return {}
    _, card = read_model(earlier)
    tree: Tree = {"epsilon": card.config["epsilon"], "data.scale": card.config["data"]["scale"]}
    config = validate(card.config)
    tree |= {"recipe": config.recipe, "data.invert": config.data.invert}
    tree |= {"data.axes": config.data.axes, "data.include": config.data.include}
    if isinstance(card.scaling, ImageScaling) and not (asked.data.crop or asked.data.image_size):
        size = card.scaling.size
        tree |= {"data.crop": size[0]} if card.scaling.tiled else {"data.image_size": size}
    if config.recipe == "restyle":
        tree |= {"net": card.config["net"], "restyle.cell": config.restyle.cell}
        tree |= {"restyle.features": config.restyle.features}
        return tree | ({"method": config.method, "nfe": config.nfe} if parent else {})
    if parent:
        tree |= {key: card.config[key] for key in ("method", "nfe", "net")}
        tree |= {"asbm.latent": card.config["asbm"]["latent"], "schedule.first_steps": 0}
        if start.weights:
            tree["schedule.forward_only"] = card.config["schedule"]["forward_only"]
        tree |= {f"dsbm.{key}": card.config["dsbm"][key] for key in ("precondition", "reflection")}
    return tree | ({"net.shared": False} if start.denoisers else {})


def take_weights(config: Config, scaling: ImageScaling | TableScaling, sampler: Sampler) -> None:
    """Fill a new run's sampler from ``start.weights`` or ``start.denoisers``, if either is set."""
    # Both families restyle with one network, so an earlier model's weights give its very pairs.
    parent = config.start.weights or (config.recipe == "restyle" and config.start.pairs)
    try:
        if parent:
            weights, card = read_model(parent)
            if getattr(card.scaling, "columns", None) != getattr(scaling, "columns", None):
                raise InputError(f"{parent} was trained on other columns.")
            sampler.load_state_dict(weights)
        for side, path in enumerate(config.start.denoisers or ()):
            denoiser = load(path, "cpu")
            if denoiser.card.config["schedule"]["coupling"] != "reference":
                raise InputError(f"{path} is not a denoiser. Train one with --config denoiser.")
            if denoiser.card.config["epsilon"] != config.epsilon:
                raise InputError(f"{path} has another epsilon than this run's {config.epsilon:g}.")
            if not _same_units(denoiser.scaling, scaling, side):
                raise InputError(
                    f"{path} scales its data otherwise than this run does. Give the source's "
                    "denoiser first, and train those of tables with data.scale=none."
                )
            _predictor(sampler).adopt(Direction(side).opposite, _predictor(denoiser.sampler))
    except RuntimeError:
        raise InputError(
            "The earlier model's network does not fit this run's config and data."
        ) from None


def load_teacher(
    config: Config, scaling: ImageScaling | TableScaling, device: torch.device
) -> Sampler | None:
    """The model whose translations are the initial coupling, if ``start.pairs`` names one."""
    if config.start.pairs is None:
        return None
    teacher = load(config.start.pairs, device.type)
    if teacher.scaling != scaling or (teacher.forward_only and not config.schedule.forward_only):
        raise InputError(f"{config.start.pairs} was not trained both ways on this run's data.")
    return teacher.sampler


def _predictor(sampler: Sampler) -> Predictor:
    return next(part for part in sampler.modules() if isinstance(part, Predictor))


def _same_units(
    denoiser: ImageScaling | TableScaling, run: ImageScaling | TableScaling, side: int
) -> bool:
    if isinstance(denoiser, ImageScaling) and isinstance(run, ImageScaling):
        return denoiser.levels[1] == run.levels[side]
    return denoiser == run
