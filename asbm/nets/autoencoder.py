"""A pretrained autoencoder, in whose latent space an image has a forty-eighth of its numbers."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from asbm.nets.downloads import hub_file
from asbm.nets.unet import pad_to_multiple
from asbm.system.errors import InputError

REPOSITORY, FILE, MEGABYTES = (
    "stabilityai/sd-vae-ft-mse",
    "diffusion_pytorch_model.safetensors",
    335,
)
WIDTHS, STRIDE, CHANNELS = (128, 256, 512, 512), 8, 4
UNIT = 0.18215
"""Its makers' factor, which gives the latents of photographs a deviation near 1."""


class ImageAutoencoder(nn.Module):
    """Between RGB images of ``size`` on [-1, 1] and (4, H / 8, W / 8). It starts untrained."""

    channels_last = True

    def __init__(self, size: tuple[int, ...]) -> None:
        super().__init__()
        self.size, self.dtype = size, torch.float32
        self.network = _library().AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * len(WIDTHS),
            up_block_types=("UpDecoderBlock2D",) * len(WIDTHS),
            block_out_channels=WIDTHS,
            layers_per_block=2,
            latent_channels=CHANNELS,
        )

    def encode(self, x: Tensor) -> Tensor:
        with self._precision(x):
            return self.network.encode(pad_to_multiple(x, STRIDE)).latent_dist.mean.float() * UNIT

    def decode(self, z: Tensor) -> Tensor:
        with self._precision(z):
            x = self.network.decode(z / UNIT).sample
        return x[:, :, : self.size[0], : self.size[1]].float()

    def _precision(self, x: Tensor) -> torch.autocast:
        """Never fp16, in which this network overflows."""
        return torch.autocast(x.device.type, torch.bfloat16, self.dtype == torch.bfloat16)


def pretrained_autoencoder(size: tuple[int, ...]) -> ImageAutoencoder:
    with torch.device("meta"):
        autoencoder = ImageAutoencoder(size)
    autoencoder.network = _trained()
    return autoencoder.eval().requires_grad_(False)


def _trained() -> nn.Module:
    try:
        hub_file(REPOSITORY, "config.json")
        folder = hub_file(REPOSITORY, FILE, MEGABYTES).parent
    except Exception as error:  # the hub's client has exceptions of its own for each failure
        raise InputError(
            f"data.autoencoder cannot download huggingface.co/{REPOSITORY}."
        ) from error
    return _library().AutoencoderKL.from_pretrained(folder, low_cpu_mem_usage=False)


def _library() -> Any:
    if not find_spec("diffusers"):
        raise InputError('An autoencoder needs diffusers. In the checkout: pip install ".[latent]"')
    import diffusers

    return diffusers
