"""``asbm.load``."""

from pathlib import Path

import torch

from asbm.config.families import family_of
from asbm.config.schema import validate
from asbm.core.errors import InputError
from asbm.core.hardware import Precision, pick_device
from asbm.translator.model import Model, PathLike
from asbm.translator.model_file import read_model


def load(path: PathLike, device: str = "auto", precision: Precision = "auto") -> Model:
    """Open a model file or a run folder, of either family. No code from the file is run."""
    weights, card = read_model(Path(path).expanduser())
    config = validate(card.config)
    with torch.device("meta"):  # nothing is allocated on the header's word alone
        sampler = family_of(config).sampler(config, card.scaling.space)
    try:
        sampler.load_state_dict(weights, assign=True)
    except RuntimeError:
        raise InputError(
            f"The weights in {path} do not fit the network that it describes."
        ) from None
    model = Model(sampler, card, pick_device(device), precision)
    model.origin = Path(path).expanduser().absolute()
    return model
