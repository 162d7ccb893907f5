"""The model file: safetensors, with everything else that inference needs as JSON in its header."""

import json
from pathlib import Path
from typing import Annotated, Any

import safetensors
import safetensors.torch
import torch
from pydantic import Field, ValidationError
from torch import Tensor

from asbm.bridges.method import Sampler
from asbm.data.codec import Codec
from asbm.images.scaling import ImageScaling
from asbm.runs.kinds import kind_named
from asbm.runs.migrations import upgraded_config
from asbm.system.errors import InputError
from asbm.system.files import atomic
from asbm.system.settings import Section
from asbm.tables.scaling import TableScaling

MODEL_FORMAT = 2
MODEL_NAME, CODEC = "model.safetensors", "data."


class Card(Section):
    """What a model knows of itself. The config is without paths, so that it is safe to share."""

    format: int = MODEL_FORMAT
    config: dict[str, Any]
    scaling: Annotated[ImageScaling | TableScaling, Field(discriminator="kind")]
    data: str
    steps: int
    seconds: float
    verdict: str | None = None
    own: tuple[str, ...] = ()
    latent: tuple[int, ...] | None = None
    """The shape that the autoencoder, or the user's own codec, encodes a sample to."""


def write_model(path: Path, sampler: Sampler, codec: Codec, card: Card) -> None:
    state = sampler.state_dict() | codec.state_dict(prefix=CODEC)
    # Copies, because safetensors refuses weights that are tied.
    tensors = {
        name: x.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, x in state.items()
    }
    card = card.model_copy(update={"format": MODEL_FORMAT})
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {"asbm": card.model_dump_json()}))


def read_model(path: Path) -> tuple[dict[str, Tensor], Codec, Card]:
    """The sampler's weights, the codec and the card. ``path`` is a model file or a run folder."""
    file = path / MODEL_NAME if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"No model at {file}. Give a run folder or a .safetensors file.")
    try:
        with safetensors.safe_open(file, "pt") as opened:
            card = json.loads((opened.metadata() or {})["asbm"])
            if card["format"] > MODEL_FORMAT:
                raise InputError(
                    f"{file} has format {card['format']}, and this asbm reads up to "
                    f"{MODEL_FORMAT}. Upgrade asbm."
                )
            card = Card.model_validate(card | {"config": upgraded_config(card["config"])})
            names = opened.keys()
            weights = {name: opened.get_tensor(name).clone() for name in names}
        codec = kind_named(card.scaling.kind).codec(card.scaling)
        codec.load_state_dict(
            {k.removeprefix(CODEC): weights.pop(k) for k in names if k.startswith(CODEC)}
        )
        return weights, codec, card
    except safetensors.SafetensorError:
        raise InputError(f"{file} is cut off or damaged, or is not a model file.") from None
    except (
        KeyError,
        TypeError,
        AttributeError,
        RuntimeError,
        json.JSONDecodeError,
        ValidationError,
    ):
        raise InputError(f"{file} is not an asbm model.") from None
