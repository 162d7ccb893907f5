"""What the critic looks at: 2 x 2 pixel patches, and the tokens of a frozen vision transformer."""

import logging
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asbm.core.colours import pixels
from asbm.core.errors import InputError

log = logging.getLogger("asbm")

ARCHITECTURE, TAG = "vit_tiny_patch16_224", "augreg_in21k_ft_in1k"
REPOSITORY, FILE, MEGABYTES = f"timm/{ARCHITECTURE}.{TAG}", "model.safetensors", 23
BLOCKS, WIDTH, PATCH = (3, 7, 11), 192, 16
TOKENS_ACROSS = 8
PIXEL_ROWS = 2048


def patches(images: Tensor) -> Tensor:
    """Up to ``PIXEL_ROWS`` patches of each image, from a shifted grid: (rows, 4C)."""
    height, width = images.shape[2:]
    if min(height, width) < 2:
        return pixels(images).repeat(1, 4)
    gap = max(2, round((height * width / PIXEL_ROWS) ** 0.5))
    top, left = (int(torch.randint(min(gap, side - 1), ())) for side in (height, width))
    windows = images[:, :, top:, left:].unfold(2, 2, gap).unfold(3, 2, gap)
    return windows.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(0, 2)


class Transformer:
    """Not a module, so that no checkpoint, average or optimiser takes in its weights."""

    def __init__(self, weights: Path | None, device: torch.device, dtype: torch.dtype) -> None:
        file = weights or _download()
        self.network, self.dtype = _network(file), dtype
        self.network.to(device, dtype)
        for part in self.network.modules():
            if hasattr(part, "fused_attn"):  # on a CPU, its backward pass is five times slower
                part.fused_attn = device.type != "cpu"  # type: ignore[assignment]

    def __call__(self, images: Tensor) -> list[Tensor]:
        """Each block's tokens as rows, from a random view: a fixed one is fooled by a grid."""
        for axis in (2, 3):
            side = images.shape[axis]
            cut, at_end = int(torch.randint(side // PATCH + 1, ())), int(torch.randint(2, ()))
            images = images.narrow(axis, cut * at_end, side - cut)
        across = min(TOKENS_ACROSS, max(3, min(images.shape[2:]) // PATCH))
        side = PATCH * (across + int(torch.randint(-1, 2, ())))
        view = F.interpolate(images, (side, side), mode="bilinear", antialias=True)
        if view.shape[1] != 3:  # grey is repeated, and many channels are averaged in three groups
            view = F.adaptive_avg_pool1d(view.flatten(2).mT, 3).mT.unflatten(2, (side, side))
        tokens = self.network.forward_intermediates(  # type: ignore[operator]
            view.to(self.dtype), list(BLOCKS), norm=True, output_fmt="NLC", intermediates_only=True
        )
        return [rows.flatten(0, 1).float() for rows in tokens]


def _network(file: Path) -> nn.Module:
    import timm

    with torch.device("meta"):
        network = timm.create_model(ARCHITECTURE, dynamic_img_size=True)
    try:
        network.load_state_dict(safetensors.torch.load_file(file), assign=True)
    except (OSError, RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{file} is not the {FILE} of huggingface.co/{REPOSITORY}.") from None
    return network.eval().requires_grad_(False)


def _download() -> Path:
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(REPOSITORY, FILE), str):
        return Path(cached)
    log.warning(
        "Downloading the critic's features, once: huggingface.co/%s (%d MB). "
        "Nothing of your data is sent.",
        REPOSITORY,
        MEGABYTES,
    )
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # the hub's client has exceptions of its own for each failure
        raise InputError(
            f"Cannot download huggingface.co/{REPOSITORY}. Copy its {FILE} here and set "
            "restyle.weights=FILE, or train on pixels alone with restyle.features=false."
        ) from error
