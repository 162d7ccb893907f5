"""Small data and small networks for the tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from scipy import ndimage
from torch import nn

import asbm
from asbm.runs.reading import merge

ROOT = Path(__file__).parent.parent
TINY = {
    "net": {"channels": [8, 16], "blocks": 1, "embedding": 16, "width": 16, "depth": 2},
    "asbm": {"critic_channels": [8, 16]},
    "train": {"batch_size": 4, "device": "cpu", "precision": "fp32"},
    "schedule": {"ot_batch": 8, "buffer": 16, "refresh": 2, "reuse": 2, "pair_nfe": 4},
}
TINY_KEYS = [f"{section}.{k}={v}" for section, keys in TINY.items() for k, v in keys.items()]


def tiny(name):
    """For a method or a config of that name, without the sections that it does not read."""
    unread = ["asbm"] * ("dsbm" in str(name) or name == "denoiser")
    unread += ["asbm", "schedule"] * (name == "celeba128_asbm_online")
    return {section: keys for section, keys in TINY.items() if section not in unread}


def tiny_keys(name):
    return [key for key in TINY_KEYS if key.partition(".")[0] in tiny(name)]


def tiny_fit(source, target, steps=4, **settings):
    return asbm.fit(
        source,
        target,
        steps=steps,
        **merge(tiny(settings.get("method") or settings.get("config")), settings),
    )


def noise_images(count, size=(8, 8), channels=3, seed=0, dtype=np.uint8, top=256):
    return np.random.default_rng(seed).integers(top, size=(count, *size, channels)).astype(dtype)


def scenes(count, size=(32, 32), channels=3, seed=0):
    """Pictures with edges, shading and fine texture, whose channels are correlated."""
    rng = np.random.default_rng(seed)

    def field(sigma, channels):
        x = rng.normal(size=(count, *size, channels))
        x = ndimage.gaussian_filter(x, (0, sigma, sigma, 0), mode="wrap")
        return x / x.std()

    x = 28 * np.sign(field(2, 1)) + 25 * field(3, 1) + 12 * field(3, channels) + 6 * field(0.7, 1)
    return (128 + x).clip(0, 255).astype(np.uint8)


def blobs(count, size=(32, 32), seed=0):
    """A few bright objects on a dark ground."""
    rng = np.random.default_rng(seed)
    x = ndimage.gaussian_filter(rng.normal(size=(count, *size, 1)), (0, 2, 2, 0), mode="wrap")
    x = (x / x.std((1, 2), keepdims=True) - 1).clip(0, 0.5)
    return (20 + 400 * x + rng.normal(0, 2, x.shape)).clip(0, 240).astype(np.uint8)


def save_folder(folder, images, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for i, pixels in enumerate(images):
        Image.fromarray(pixels.squeeze()).save(folder / f"{i:03}{suffix}")
    return folder


def save_celeba(root, count):
    save_folder(root / "celeba" / "img_align_celeba", noise_images(count, (22, 18)), ".jpg")
    rows = "".join(f"{i:03}.jpg {(-1) ** i}\n" for i in range(count))
    (root / "celeba" / "list_attr_celeba.txt").write_text(f"{count}\nMale\n{rows}")


def stir(model, amount=0.05):
    """Untrained networks start as zero, which would hide what the noise and latent do."""
    generator = torch.Generator().manual_seed(0)
    for weight in model.sampler.parameters():
        weight += amount * torch.randn(weight.shape, generator=generator).to(weight.device)
    return model


def same_weights(first, second):
    a, b = (safetensors.torch.load_file(run / "model.safetensors") for run in (first, second))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def small_inception():
    layers = nn.Sequential(nn.Conv2d(3, 32, 9, 7), nn.ReLU(), nn.AdaptiveAvgPool2d(8), nn.Flatten())
    nn.init.kaiming_normal_(layers[0].weight)
    return layers


class SmallInception(nn.Module):
    """Has the interface of clean-fid's Inception, and finds its weights in the same way."""

    def __init__(self, **options):
        super().__init__()
        from cleanfid.inception_pytorch import FID_WEIGHTS_URL

        self.layers = small_inception()
        self.layers.load_state_dict(torch.hub.load_state_dict_from_url(FID_WEIGHTS_URL))

    def forward(self, x):
        return [self.layers(2 * x - 1)[:, :, None, None]]


def launch(*arguments):
    """Start Python in the checkout, on one thread."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ
        | {"OMP_NUM_THREADS": "1", "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
