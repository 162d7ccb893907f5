"""Training in the pretrained autoencoder's latent space."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from asbm.api.own import Inputs
from asbm.bridges.latent import Autoencoder
from asbm.bridges.method import Space
from asbm.nets.autoencoder import pretrained_autoencoder
from asbm.nets.two_way import batch_rows, place
from asbm.runs.families import Own
from asbm.system.errors import InputError
from asbm.system.hardware import HOST, pick_device, pick_dtype, send, tune
from asbm.training.samples import Samples
from asbm.training.settings import TrainSettings


@dataclass(frozen=True)
class Latents:
    """``values`` is (samples, views, ...). A mirror image's latent is no mirrored latent."""

    values: Tensor
    labels = None

    def __len__(self) -> int:
        return len(self.values)

    def take(
        self, indices: np.ndarray, rng: np.random.Generator, device: torch.device = HOST
    ) -> Tensor:
        views = rng.integers(self.values.shape[1], size=len(indices))
        return send(self.values[indices.tolist(), views.tolist()], device).float()


def with_autoencoder(own: Own, space: Space, settings: TrainSettings) -> Own:
    if own.codec is not None:
        raise InputError("Give a codec of your own or data.autoencoder, not both.")
    if not (space.bounded and len(space.shape) == 3 and space.shape[0] == 3):
        raise InputError("data.autoencoder is for colour images, with the default data.scale.")
    device, codec = pick_device(settings.device), pretrained_autoencoder(space.shape[1:])
    tune(device)
    place(codec, space.shape, device, pick_dtype(device, settings.precision))
    return replace(own, codec=codec)


def encoded_once(inputs: Inputs, flip: bool, device: torch.device) -> Inputs:
    """Encoding an image costs far more than a step of training on it."""
    assert inputs.own.codec is not None
    rows = batch_rows(inputs.domains.codec.space.shape, device)
    source, target = (
        _encode(samples, inputs.own.codec, flip, rows, device) for samples in inputs.domains.train
    )
    return replace(inputs, sets=(source, target), stored=True)


@torch.no_grad()
def _encode(
    samples: Samples, codec: Autoencoder, flip: bool, rows: int, device: torch.device
) -> Latents:
    rng, parts = np.random.default_rng(0), []
    for first in tqdm(range(0, len(samples), rows), "encoding", leave=False, delay=2, disable=None):
        x = samples.take(np.arange(first, min(first + rows, len(samples))), rng, device)
        views = [x, x.flip(3)] if flip else [x]
        parts.append(torch.stack([codec.encode(view) for view in views], 1).half().cpu())
    return Latents(torch.cat(parts))
