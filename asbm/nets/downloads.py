"""Fetching pretrained weights, and saying so first."""

import logging
from pathlib import Path

FILE = "model.safetensors"


def announce(what: str, megabytes: int) -> None:
    logging.getLogger("asbm").warning(
        "Downloading %s (%d MB), once. None of your data is sent.", what, megabytes
    )


def hub_file(repository: str, name: str, megabytes: int = 0) -> Path:
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name), str):
        return Path(cached)
    if megabytes:
        announce(f"huggingface.co/{repository}", megabytes)
    return Path(huggingface_hub.hf_hub_download(repository, name))


def timm_weights(name: str, megabytes: int) -> Path:
    return hub_file(f"timm/{name}", FILE, megabytes)
