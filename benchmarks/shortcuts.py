"""Do the defaults' shortcuts cost quality? Train without each, for the same time, and score."""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import asbm
from asbm.core.hardware import pick_device, pick_dtype

SEEDS = (0, 1)
# For images of about 32 px.
VARIANTS = {
    "defaults": {},
    "no patch stem": {"net": {"patch": 1, "channels": [32, 32, 64, 96]}},
    "full-resolution critic": {"asbm": {"critic_patch": 1, "critic_channels": [32, 64, 96, 96]}},
    "fresh pairs every step": {"schedule": {"reuse": 1, "refresh": 1, "buffer": None}},
}
if pick_dtype(pick_device()) != torch.float32:
    VARIANTS["fp32"] = {"train": {"precision": "fp32"}}


def score(data: Path, minutes: float, variant: str, seed: int) -> str:
    with tempfile.TemporaryDirectory() as run:
        model = asbm.fit(data, minutes=minutes, seed=seed, out=run, **VARIANTS[variant])
        rows = asbm.evaluate(
            run, run, features="resnet18", lpips="none", seeds=1, limit=500, nfe=()
        ).rows
    forward, backward = (row.metrics["Fréchet"].mean for row in rows if row.kind == "model")
    steps = model.card.steps
    return f"{variant}, seed {seed}: {steps} steps, Fréchet {forward:.1f} and {backward:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with trainA, trainB, testA and testB")
    parser.add_argument("--minutes", type=float, default=1, help="for each run, on one core")
    options = parser.parse_args()
    workers = None if pick_device().type == "cpu" else 1
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, torch.set_num_threads, (1,)) as pool:
        jobs = [
            pool.submit(score, options.data, options.minutes, v, s) for v in VARIANTS for s in SEEDS
        ]
        for job in jobs:
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()
