"""Running many small trainings side by side."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch


def one_core_each(workers: int | None = None) -> ProcessPoolExecutor:
    """Networks this small gain more from a process on each core than from threads."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(workers, context, torch.set_num_threads, (1,))
