"""Frozen vision transformers, whose tokens the critics of photographs look at."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asbm.nets.blocks import choose_attention
from asbm.nets.downloads import FILE, timm_weights
from asbm.system.errors import InputError
from asbm.system.hardware import send

BLOCKS, PATCH = (3, 7, 11), 16


@dataclass(frozen=True)
class Pretrained:
    """A network by its name in timm, and the config ``section`` that can replace or drop it."""

    name: str
    width: int
    megabytes: int
    section: str


class Transformer:
    """Not a module, so that no checkpoint, average or optimiser takes in its weights."""

    def __init__(
        self, which: Pretrained, weights: Path | None, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.network, self.dtype = _network(which, weights or _download(which)), dtype
        self.network.to(device, dtype)
        choose_attention(self.network, device)
        inputs: dict[str, list[float]] = self.network.pretrained_cfg  # type: ignore[assignment]
        self.mean, self.deviation = (
            torch.tensor(inputs[key])[:, None, None].to(device) for key in ("mean", "std")
        )

    def __call__(self, images: Tensor) -> list[Tensor]:
        """From images on [-1, 1] to three blocks' (N, 1 + patches, width), class token first."""
        if images.shape[1] != 3:  # grey is repeated, and many channels are averaged in three groups
            groups = F.adaptive_avg_pool1d(images.flatten(2).mT, 3)
            images = groups.mT.unflatten(2, images.shape[2:])
        found = self.network.forward_intermediates(  # type: ignore[operator]
            (((images + 1) / 2 - self.mean) / self.deviation).to(self.dtype),
            list(BLOCKS),
            return_prefix_tokens=True,
            norm=True,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return [torch.cat([first, patches], dim=1).float() for patches, first in found]


def resized(images: Tensor, side: int) -> Tensor:
    """With antialiasing, as two matrix products: torch's own has no gradient on Apple's GPUs."""
    down, across = (send(_weights(length, side), images.device) for length in images.shape[2:])
    return down @ images @ across.T


@lru_cache(maxsize=256)
def _weights(length: int, side: int) -> Tensor:
    identity = torch.eye(length)[None, None]
    return F.interpolate(identity, (side, length), mode="bilinear", antialias=True)[0, 0]


def _network(which: Pretrained, file: Path) -> nn.Module:
    import timm

    with torch.device("meta"):
        network = timm.create_model(which.name, dynamic_img_size=True)
    try:
        network.load_state_dict(safetensors.torch.load_file(file), assign=True)
    except (OSError, RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{file} is not the {FILE} of huggingface.co/timm/{which.name}.") from None
    return network.eval().requires_grad_(False)


def _download(which: Pretrained) -> Path:
    try:
        return timm_weights(which.name, which.megabytes)
    except Exception as error:  # the hub's client has exceptions of its own for each failure
        raise InputError(
            f"Cannot download huggingface.co/timm/{which.name}. Copy its {FILE} here and set "
            f"{which.section}.weights=FILE, or train on pixels alone with "
            f"{which.section}.features=false."
        ) from error
