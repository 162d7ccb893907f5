"""What does each default for digits buy? Train without it, for the same time, and score."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

import asbm
from asbm.system.hardware import pick_device, pick_dtype
from benchmarks.workers import one_core_each

ON_PAIRS: dict[str, Any] = {"config": "reshape", "reshape": {"features": False}}
# For images of about 32 px.
VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "no-calibration": {"schedule": {"calibration": 0}},
    "no-rehearsal": {"schedule": {"rehearsal": 0}},
    "no-critic": {"asbm": {"critic_start": 1}},
    "whole-image-critic": {"asbm": {"critic_local": False, "critic_rows": 1}},
    "no-patch-stem": {"net": {"patch": 1, "channels": [32, 32, 64, 96]}},
    "fresh-pairs": {"schedule": {"reuse": 1, "refresh": 1, "buffer": None}},
}
if pick_dtype(pick_device()) != torch.float32:
    VARIANTS["fp32"] = {"train": {"precision": "fp32"}}


def score(data: Path, minutes: float, variant: str, seed: int) -> str:
    with tempfile.TemporaryDirectory() as run:
        model = asbm.fit(data, minutes=minutes, seed=seed, out=run, **ON_PAIRS, **VARIANTS[variant])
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
    parser.add_argument("--only", choices=VARIANTS, nargs="+", default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    options = parser.parse_args()
    workers = None if pick_device().type == "cpu" else 1
    with one_core_each(workers) as pool:
        jobs = [
            pool.submit(score, options.data, options.minutes, variant, seed)
            for variant in options.only
            for seed in options.seeds
        ]
        for job in jobs:
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()
