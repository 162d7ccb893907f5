"""The model file: safetensors, with everything else that inference needs as JSON in its header."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from pydantic import ValidationError
from torch import Tensor

from asbm.core.errors import InputError
from asbm.core.files import atomic
from asbm.core.method import Sampler
from asbm.core.settings import Section
from asbm.data.scaling import Scaling

MODEL_FORMAT = 2
MODEL_NAME = "model.safetensors"


class Card(Section):
    """What a model knows of itself. The config is without paths, so that it is safe to share."""

    format: int = MODEL_FORMAT
    config: dict[str, Any]
    scaling: Scaling
    data: str
    steps: int
    seconds: float
    verdict: str | None = None


def write_model(path: Path, sampler: Sampler, card: Card) -> None:
    tensors = {name: x.detach().cpu().contiguous() for name, x in sampler.state_dict().items()}
    card = card.model_copy(update={"format": MODEL_FORMAT})
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {"asbm": card.model_dump_json()}))


def read_model(path: Path) -> tuple[dict[str, Tensor], Card]:
    """``path`` is a model file or a run folder."""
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
            names = opened.keys()
            return {name: opened.get_tensor(name).clone() for name in names}, Card.model_validate(
                card
            )
    except safetensors.SafetensorError:
        raise InputError(f"{file} is cut off or damaged, or is not a model file.") from None
    except (KeyError, TypeError, json.JSONDecodeError, ValidationError):
        raise InputError(f"{file} is not an asbm model.") from None
