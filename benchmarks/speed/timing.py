"""Clocks, and fresh processes so that each peak of memory is the measured work's own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from asbm.core.hardware import pick_device

Figures = dict[str, Any]
_GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median over ``repeats``, with the device's queue drained."""

    def now() -> float:
        if pick_device().type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    times = []
    for _ in range(repeats):
        began = now()
        work()
        times.append(now() - began)
    return sorted(times)[repeats // 2]


def isolated(work: Callable[..., Figures], *arguments: Any) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def command(*arguments: object) -> Figures:
    """The wall time and peak memory of one ``asbm`` command, start-up included."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "asbm", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"asbm {arguments} failed")
    return {"seconds": time.perf_counter() - began, "peak GB": usage.ru_maxrss / _GB}


def _with_peak(work: Callable[..., Figures], *arguments: Any) -> Figures:
    figures = work(*arguments) | {
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _GB
    }
    if torch.cuda.is_available():
        figures["peak GPU GB"] = torch.cuda.max_memory_allocated() / 1e9
    return figures
