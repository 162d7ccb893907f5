"""The pretrained networks behind the image metrics. Each takes (N, 3, H, W) on [0, 255]."""

import hashlib
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from asbm.nets.blocks import choose_attention
from asbm.nets.downloads import announce, timm_weights
from asbm.system.errors import InputError
from asbm.system.files import cache_folder
from asbm.system.hardware import pick_dtype

TIMM = {
    "dinov2": ("vit_small_patch14_dinov2.lvd142m", 14, 88, 12),
    "resnet18": ("resnet18.a1_in1k", 32, 47, 3.6),
    "imagenet-inception": ("inception_v3.tv_in1k", 299, 109, 6.4),
}
"""The weights, what the side must be a multiple of, megabytes, and GFLOP at 224 px."""
CPU_GFLOP, GPU_BOOST, INCEPTION_GFLOP = 7_000, 64, 11.4
SMALLEST_SIDE, LARGEST_SIDE = 96, 224
INCEPTION_SIDE = 299
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
"""That file is an old pickle, which torch reads only on trust, so it must be the very one."""
LPIPS_SMALLEST_SIDE = 32


@dataclass(frozen=True)
class FeatureNetwork:
    """``protocol`` says how features are made, and ``digest`` names the weights.

    About ``affordable`` images take half a minute. It is a fixed estimate, so that results repeat.
    """

    embed: Callable[[Tensor], Tensor]
    protocol: str
    digest: str
    affordable: int


def feature_network(
    name: str, protocol: str, weights: Path | None, side: int, device: torch.device
) -> FeatureNetwork:
    """``side`` is the images' size: small ones are not enlarged all the way to 224 px."""
    others = ", ".join(f"--features {other}" for other in ("inception", *TIMM) if other != name)
    with _explained(name, f"--weights FILE for a local copy, {others}"):
        if name == "inception":
            return _inception(protocol, weights, device)
        return _timm_network(name, weights, side, device)


def perceptual_distance(
    name: str, weights: Path | None, device: torch.device
) -> Callable[[Tensor, Tensor], Tensor]:
    """LPIPS, on pairs of images in [-1, 1]."""
    import lpips

    with _explained(
        f"LPIPS's {name}", "--lpips-weights FILE for a local copy, --lpips vgg, alex or none"
    ):
        downloads_itself = name == "alex" and weights is None
        if downloads_itself and not any(Path(torch.hub.get_dir()).glob("*/alexnet-*")):
            announce("torchvision's AlexNet", 244)
        network = lpips.LPIPS(False, name, pnet_rand=not downloads_itself, verbose=False)
        # An old pickle, which torch reads only on trust. It was installed with the package's code.
        linear = Path(lpips.__file__).parent / "weights" / "v0.1" / f"{name}.pth"
        network.load_state_dict(torch.load(linear, "cpu", weights_only=False), strict=False)
        if not downloads_itself:
            state = _read_weights(weights or timm_weights("vgg16.tv_in1k", 553))
            # The trunk's "slice2.5.weight" is the backbone's "features.5.weight".
            keys = network.net.state_dict()
            network.net.load_state_dict({k: state[f"features.{k.partition('.')[2]}"] for k in keys})
    network.to(device, memory_format=torch.channels_last)

    def distance(a: Tensor, b: Tensor) -> Tensor:
        size = [max(side, LPIPS_SMALLEST_SIDE) for side in a.shape[2:]]
        pair = (F.interpolate(x.to(device), size, mode="bilinear") for x in (a, b))
        return network(*pair).flatten().cpu()

    return distance


def _inception(protocol: str, weights: Path | None, device: torch.device) -> FeatureNetwork:
    """Every protocol runs pytorch-fid's port of the 2015 network, as torch has no TorchScript."""
    from cleanfid import features, inception_pytorch, resize

    url = inception_pytorch.FID_WEIGHTS_URL
    if weights is None:
        weights = cache_folder("weights") / url.rpartition("/")[2]
        if not weights.exists():  # unlike clean-fid's own download, this one is atomic and private
            announce(url, 96)
            torch.hub.download_url_to_file(url, str(weights))
    try:
        state = _read_weights(weights, trusted=_digest(weights, 64) == INCEPTION_SHA256)
    except (RuntimeError, UnpicklingError):
        raise InputError(f"it needs the file {url}") from None
    with _in_hub_cache(state, url):
        network = features.build_feature_extractor("legacy_pytorch", device, use_dataparallel=False)
    with warnings.catch_warnings():  # it switches all warnings off
        resizer = resize.build_resizer(protocol)

    def embed(x: Tensor) -> Tensor:
        resized = np.stack([resizer(image) for image in x.permute(0, 2, 3, 1).byte().numpy()])
        x = torch.from_numpy(resized).permute(0, 3, 1, 2).contiguous().float()
        x = _as_tensorflow_resizes(x) if protocol == "legacy_tensorflow" else x
        # The port maps 255 to 1. The other two protocols take (x - 128) / 128.
        return network(x.to(device) * (1 if protocol == "legacy_pytorch" else 255 / 256)).cpu()

    return FeatureNetwork(
        embed,
        f"Inception-v3 through clean-fid, mode {protocol}",
        _digest(weights),
        _affordable(INCEPTION_GFLOP, device),
    )


def _as_tensorflow_resizes(x: Tensor) -> Tensor:
    """Bilinear, with the first pixels' centres aligned, as in TensorFlow 1."""
    for axis in (2, 3):
        x, length = x.movedim(axis, -1), x.shape[axis]
        places = torch.arange(INCEPTION_SIDE) * (length / INCEPTION_SIDE)
        before = places.long()
        after = (before + 1).clamp(max=length - 1)
        x = x[..., before].lerp(x[..., after], places - before).movedim(-1, axis)
    return x


def _timm_network(
    name: str, weights: Path | None, side: int, device: torch.device
) -> FeatureNetwork:
    import timm

    architecture, multiple, megabytes, work = TIMM[name]
    size = multiple * max(1, round(min(max(side, SMALLEST_SIDE), LARGEST_SIDE) / multiple))
    weights = weights or timm_weights(architecture, megabytes)
    sized: dict[str, Any] = {"img_size": size} if name == "dinov2" else {}
    network: Any = timm.create_model(
        architecture,
        pretrained=True,
        num_classes=0,
        pretrained_cfg_overlay={"state_dict": _read_weights(weights)},
        **sized,
    )
    dtype = torch.bfloat16 if pick_dtype(device) == torch.bfloat16 else torch.float32
    network.eval().to(device, dtype, memory_format=torch.channels_last)
    choose_attention(network, device)
    mean, deviation = (
        255 * torch.tensor(x, device=device)[:, None, None]
        for x in (network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    )

    def embed(x: Tensor) -> Tensor:
        x = F.interpolate(
            (x.to(device) - mean) / deviation,
            (size, size),
            mode="bicubic",
            antialias=max(x.shape[2:]) > size,
        )
        return network(x.to(dtype, memory_format=torch.channels_last)).float().cpu()

    text, work = f"timm/{architecture} at {size} px in {dtype}", work * (size / LARGEST_SIDE) ** 2
    return FeatureNetwork(embed, text, _digest(weights), _affordable(work, device))


def _affordable(gflop: float, device: torch.device) -> int:
    return int(CPU_GFLOP * (GPU_BOOST if device.type == "cuda" else 1) / gflop)


def _read_weights(path: Path, trusted: bool = False) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return torch.load(path, "cpu", weights_only=not trusted)


@contextmanager
def _in_hub_cache(state: dict[str, Tensor], url: str) -> Iterator[None]:
    """clean-fid takes these weights only from torch.hub, so lend it a cache that has them."""
    usual = torch.hub.get_dir()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "checkpoints").mkdir()
        torch.save(state, Path(folder, "checkpoints", url.rpartition("/")[2]))
        torch.hub.set_dir(folder)
        try:
            yield
        finally:
            torch.hub.set_dir(usual)


def _digest(path: Path, digits: int = 12) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:digits]


@contextmanager
def _explained(name: str, options: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # the libraries use deprecated arguments
            yield
    except Exception as error:  # every downloader and loader has exceptions of its own
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"Cannot load the {name} weights ({cause}).\nOptions: {options}."
        ) from error
