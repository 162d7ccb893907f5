"""``asbm.load``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from asbm.api.own import own_parts, wrapped
from asbm.bridges.latent import Autoencoder
from asbm.bridges.method import Space
from asbm.nets.autoencoder import ImageAutoencoder
from asbm.nets.two_way import Net
from asbm.runs.families import build_sampler
from asbm.runs.model import Model
from asbm.runs.model_file import read_model
from asbm.runs.schema import validate
from asbm.system.errors import InputError
from asbm.system.files import PathLike
from asbm.system.hardware import Precision, pick_device


def load(
    path: PathLike,
    device: str = "auto",
    precision: Precision = "auto",
    *,
    net: Net | None = None,
    codec: Autoencoder | None = None,
) -> Model:
    """Open a model file or a run folder, of either family. No code from the file is run.

    So a model that was trained with your own ``net`` or ``codec`` needs it again. The file has
    their weights.
    """
    weights, scaling, card = read_model(Path(path).expanduser())
    own = own_parts(net, codec, torch.device("cpu"))
    if (*own.names,) != card.own:
        needed = " and ".join(f"{name}=" for name in card.own)
        raise InputError(
            f"{path} was trained with parts of your own. Open it by asbm.load, with {needed}."
            if card.own
            else f"{path} was trained with no net or codec of your own."
        )
    space = Space(card.latent, labels=scaling.space.labels) if card.latent else scaling.space
    # Nothing is allocated on the header's word alone. Other networks may hold more than weights.
    with torch.random.fork_rng([]), nullcontext() if net else _hollow():
        if (config := validate(card.config)).data.autoencoder:
            own = replace(own, codec=ImageAutoencoder(scaling.space.shape[1:]))
        sampler = wrapped(build_sampler(config, space, net), own)
    try:
        sampler.load_state_dict(weights, assign=net is None)
    except RuntimeError:
        whose = "the parts that were given" if card.own else "the network that it describes"
        raise InputError(f"The weights in {path} do not fit {whose}.") from None
    model = Model(sampler, scaling, card, pick_device(device), precision)
    model.origin = Path(path).expanduser().absolute()
    return model


class _Uninitialised(TorchFunctionMode):
    """On the meta device, drawing initial weights imports sympy, which takes a second."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


@contextmanager
def _hollow() -> Iterator[None]:
    with torch.device("meta"), _Uninitialised():
        yield
