"""The processes of a ``torchrun`` job. Without torchrun there is one, and nothing is sent."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    """Join the job that torchrun started, if it did."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        yield
        return
    # Host-side agreement goes over gloo, so that it never waits for a GPU.
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()  # Windows has none
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=2))
    try:
        yield
        distributed.barrier()
    finally:
        # A group that DDP's garbage keeps alive has threads that abort the interpreter's exit.
        gc.collect()
        distributed.destroy_process_group()


def largest(*values: float) -> list[float]:
    """The largest of each value over all processes, so that all take the same decisions."""
    if count() == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return shared.tolist()


def gather[T](value: T) -> list[T]:
    """Every process's ``value``, in rank order."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    distributed.all_gather_object(values, value)
    return values


def wait_for_all() -> None:
    largest(0)
