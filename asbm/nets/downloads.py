"""Fetching pretrained weights, and saying so first."""

import logging
from pathlib import Path

FILE = "model.safetensors"


def announce(what: str, megabytes: int) -> None:
    logging.getLogger("asbm").warning(
        "Downloading %s (%d MB), once. None of your data is sent.", what, megabytes
    )


def timm_weights(name: str, megabytes: int) -> Path:
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(f"timm/{name}", FILE), str):
        return Path(cached)
    announce(f"huggingface.co/timm/{name}", megabytes)
    return Path(huggingface_hub.hf_hub_download(f"timm/{name}", FILE))
