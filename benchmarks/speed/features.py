"""Each feature as users meet it, through the command and through the API."""

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import asbm
from asbm.images import kind
from asbm.images.cache import decode_all
from asbm.images.resizing import resize
from asbm.images.sets import images_in_folder
from asbm.nets.two_way import batch_rows
from asbm.system.randomness import FreshNoise
from asbm.tables.files import write_table
from asbm.tables.table import table_in_frame
from benchmarks.speed.timing import Figures, command, isolated, seconds

Results = Iterator[tuple[str, Figures]]


def start_up(scratch: Path) -> Results:
    for name, arguments in (
        ("--help", ["-m", "asbm", "--help"]),
        ("import torch", ["-c", "import torch"]),
        ("import asbm.load", ["-c", "from asbm import load"]),
    ):
        run = [sys.executable, *arguments]
        yield (
            name,
            {
                "seconds": seconds(
                    lambda run=run: subprocess.run(run, capture_output=True, check=True), 3
                )
            },
        )


def loading(scratch: Path) -> Results:
    folder = _folder(scratch, 5000, (218, 178), ".jpg")
    for name in ("first time", "cached"):
        yield f"load 5,000 JPEGs at 128 px, {name}", isolated(_load, folder)


def images(scratch: Path) -> Results:
    small, large = (_folder(scratch, 64, (side, side)) for side in (32, 128))
    asbm.fit(small, small, config="reshape", steps=2, reshape={"features": False}).save(
        scratch / "32.safetensors"
    )
    budget = {"steps": 2, "train": {"batch_size": 2}}
    asbm.fit(large, large, config="celeba128_asbm_online", **budget).save(
        scratch / "128.safetensors"
    )
    for side, count in ((32, 1), (32, 100), (32, 1000), (32, 10_000), (128, 1), (128, 100)):
        model, folder = scratch / f"{side}.safetensors", _folder(scratch, count, (side, side))
        name = f"translate {count:,} at {side} px"
        yield f"{name}, command", command("translate", model, folder, f"{folder}-command")
        yield f"{name}, API", isolated(_write_images, model, folder)


def rows(scratch: Path) -> Results:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000_000, 16)).round(5)).add_prefix(
        "x"
    )
    asbm.fit(frame[:1000], frame[:1000], steps=2).save(model := scratch / "rows.safetensors")
    for suffix in (".csv", ".parquet"):
        write_table(path := scratch / f"rows{suffix}", table_in_frame(frame, ""))
        yield (
            f"translate a million rows of 16, {suffix}, command",
            command("translate", model, path, scratch / f"out{suffix}"),
        )
    yield "translate a million rows of 16, data frame, API", isolated(_translate_frame, model, path)


def tiling(scratch: Path) -> Results:
    folder = _folder(scratch, 1, (2000, 2000))
    recipes = {
        "reshape": {"data": {"crop": 128}, "reshape": {"features": False}},
        "restyle": {"restyle": {"features": False}},
    }
    for recipe, settings in recipes.items():
        model, name = scratch / f"{recipe}.safetensors", f"{recipe} 2,000 x 2,000"
        asbm.fit(folder, folder, config=recipe, steps=2, **settings).save(model)
        yield f"{name}, command", command("translate", model, folder, f"{folder}-{recipe}")
        yield f"{name}, API", isolated(_write_images, model, folder)


def evaluation(scratch: Path) -> Results:
    """Downloads ResNet-18."""
    real = _folder(scratch, 201, (32, 32))
    for count in (200, 2000):
        made = _folder(scratch, count, (32, 32))
        yield f"score {count:,} images, API", isolated(_score, made, real, scratch)
    options = ["--features", "resnet18", "--lpips", "none", "--out", scratch]
    yield (
        "score 2,000 images, command",
        command("eval", "--outputs", made, "--target", real, *options),
    )


def _folder(scratch: Path, count: int, size: tuple[int, int], suffix: str = ".png") -> Path:
    """Smooth random pictures, which compress about as photographs do."""
    folder, rng = scratch / f"{count}-{size[0]}", np.random.default_rng(count)
    if not folder.exists():
        folder.mkdir()
        for i in range(count):
            coarse = rng.integers(256, size=(size[0] // 6, size[1] // 6, 3), dtype=np.uint8)
            Image.fromarray(resize(coarse, size)).save(folder / f"{i}{suffix}")
    return folder


def _load(folder: Path) -> Figures:
    return {"seconds": seconds(lambda: decode_all(images_in_folder(folder), (128, 128)))}


def _write_images(path: Path, folder: Path) -> Figures:
    model, count = asbm.load(path), len(os.listdir(folder))
    shape, job = model.scaling.space.shape, model.job()
    x = torch.randn(batch_rows(shape, model.device), *shape).contiguous(
        memory_format=torch.channels_last
    )
    bare = seconds(lambda: job.run(x, lambda _: FreshNoise()), 7) / len(x)
    time = seconds(lambda: model.write(folder, f"{folder}-api-{path.stem}"))
    return {"seconds": time} | (
        {"share of the bare network's rate": count * bare / time} if count > 1 else {}
    )


def _translate_frame(path: Path, table: Path) -> Figures:
    model, frame = asbm.load(path), pd.read_parquet(table)
    return {"seconds": seconds(lambda: model.translate(frame))}


def _score(made: Path, real: Path, out: Path) -> Figures:
    load, inside, loading = kind.feature_network, [], []

    def watched(*arguments: object) -> object:
        loaded: list = []
        loading.append(seconds(lambda: loaded.append(load(*arguments))))

        def embed(x: torch.Tensor) -> torch.Tensor:
            results: list[torch.Tensor] = []
            inside.append(seconds(lambda: results.append(loaded[0].embed(x))))
            return results[0]

        return replace(loaded[0], embed=embed)

    kind.feature_network = watched
    time = seconds(
        lambda: asbm.evaluate(
            outputs=[made], target=real, out=out, features="resnet18", lpips="none"
        )
    )
    return {"seconds": time, "network's share of scoring": sum(inside) / (time - sum(loading))}
