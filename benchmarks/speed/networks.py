"""A translation and a training step, beside the work in them and the hardware's rate."""

import math
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from asbm.api.assembly import build_trainer
from asbm.api.comparing import ALGORITHMS
from asbm.api.running import plan
from asbm.bridges.couplings import optimal_partners
from asbm.bridges.pairs import Direction
from asbm.nets.two_way import TwoWay, batch_rows
from asbm.runs.reading import merge, read_config
from asbm.runs.schema import Tree
from asbm.system.hardware import pick_device, pick_dtype, tune
from asbm.system.randomness import FreshNoise
from asbm.training.loop import Trainer
from asbm.training.samples import first_of
from benchmarks.speed.timing import Figures, seconds


def hardware_rate(precision: str) -> Figures:
    """The best of several 3 x 3 convolutions, or on a GPU of a large matrix product."""
    device = pick_device()
    tune(device)
    ones = partial(torch.randn, device=device, dtype=pick_dtype(device, precision))
    if device.type == "cuda":
        a = ones(8192, 8192)
        return {"GFLOP/s": 2 * 8192**3 / seconds(lambda: a @ a, 9) / 1e9}
    rates = []
    for rows, channels, side in ((4, 64, 128), (8, 128, 32), (16, 256, 16)):
        x, weight = (
            ones(n, channels, s, s).contiguous(memory_format=torch.channels_last)
            for n, s in ((rows, side), (channels, 3))
        )
        time = seconds(partial(F.conv2d, x, weight, padding=1), 15)
        rates.append(18 * rows * (channels * side) ** 2 / time / 1e9)
    return {"GFLOP/s": max(rates)}


def celeba_config(name: str, changes: Tree) -> Figures:
    """Per 128 px image. A step holds its share of making pairs, of R1 and of minibatch OT."""
    request = merge(read_config(name), {"schedule.refresh": 1, "schedule.rehearsal": 0} | changes)
    trainer = _late_in_training(request, 128)
    stage, sampler = trainer.budget.stages[-1], trainer.learner.average
    device, batch = trainer.pairs.stream.device, trainer.learner.settings.batch_size
    interval = getattr(trainer.learner.objective.settings, "r1_interval", 1)
    x = first_of(trainer.pairs.stream.domains[0], batch_rows((3, 128, 128), device)).to(device)

    @torch.inference_mode()
    def translate() -> None:
        sampler(x, (Direction.FORWARD,), FreshNoise())

    def step(penalised: bool) -> None:
        trainer.position.step = (trainer.budget.bounds[-1] - 1) // interval * interval - (
            not penalised
        )
        trainer.step(stage)

    with FlopCounterMode(display=False) as translating:
        translate()
    with FlopCounterMode(display=False) as training:
        step(penalised=False)
    repeats, data = 9 if device.type != "cpu" else 1 if batch > 4 else 5, _data_seconds(trainer)
    plain, with_r1 = (seconds(partial(step, penalised), repeats) for penalised in (False, True))
    backbone = next(part for part in sampler.modules() if isinstance(part, TwoWay))
    translation = seconds(translate, max(5, 3 * repeats))
    return {
        "generator parameters": sum(w.numel() for w in backbone.nets[0].parameters()),
        "translate s": translation / len(x),
        "translate GFLOP": translating.get_total_flops() / len(x) / 1e9,
        "translate GFLOP/s": translating.get_total_flops() / translation / 1e9,
        "step s": (plain + (with_r1 - plain) / interval + data) / batch,
        "step GFLOP": training.get_total_flops() / batch / 1e9,
        "step GFLOP/s": training.get_total_flops() / plain / 1e9,
        "data share": data / plain,
    }


def default_step(algorithm: str) -> Figures:
    """With the defaults for 32 px images, over whole cycles of pair making and R1."""
    trainer = _late_in_training(ALGORITHMS[algorithm] | {"train": {"steps": 10_000}}, 32)
    stage = trainer.budget.stages[-1]
    trainer.step(stage)
    step = seconds(lambda: [trainer.step(stage) for _ in range(48)]) / 48
    return {"seconds": step, "data share": _data_seconds(trainer) / step}


def host_work(side: int) -> Figures:
    """What a GPU's host does for a batch of 32 pairs: gathering bytes, and minibatch OT.

    On the meta device, all that would run on a GPU takes no time.
    """
    request = ALGORITHMS["online-asbm"] | {"data": {"image_size": side, "flip": True}}
    config, inputs, _ = plan(request, _pictures(side))
    pool, rng = 32 * math.ceil(config.schedule.ot_batch / 32), np.random.default_rng(0)
    indices = rng.integers(len(inputs.sets[0]), size=pool)
    gathering = seconds(
        lambda: [x.take(indices, rng, torch.device("meta")) for x in inputs.sets], 5
    )
    source, target = (F.avg_pool2d(x.take(indices, rng), side // 8) for x in inputs.sets)
    pairing = seconds(lambda: optimal_partners(source, target), 5)
    return {"gathering ms": 32e3 * gathering / pool, "pairing ms": 32e3 * pairing / pool}


def busy_share(trainer: Trainer, steps: int = 48) -> float:
    """The time in CUDA kernels, over the time that the same steps take without the profiler."""

    def work() -> None:
        for _ in range(steps):
            trainer.step(trainer.budget.stages[-1])

    work()
    elapsed = seconds(work)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds(work)
    kernels = (x for x in profile.key_averages() if x.device_type == torch.autograd.DeviceType.CUDA)
    return sum(x.self_device_time_total for x in kernels) / 1e6 / elapsed


def late(trainer: Trainer) -> Trainer:
    """Near the end of its budget of steps, where every term of the loss has joined."""
    trainer.position.stage, trainer.position.step = -1, trainer.budget.bounds[-1] - 200
    return trainer


def _late_in_training(request: Tree, side: int) -> Trainer:
    return late(build_trainer(*plan(request, _pictures(side))[:2]))


def _pictures(side: int) -> tuple[np.ndarray, np.ndarray]:
    coarse = np.random.default_rng(0).integers(256, size=(2, 384, 8, 8, 3), dtype=np.uint8)
    source, target = coarse.repeat(side // 8, 2).repeat(side // 8, 3)
    return source, target


def _data_seconds(trainer: Trainer) -> float:
    """Of a pretraining step, which loads the most and also solves the minibatch OT."""
    pairs, stage = trainer.pairs, trainer.budget.stages[0]
    count = math.ceil((pairs.schedule.ot_batch or 1) / pairs.batch_size)
    return seconds(lambda: [pairs.draw(stage, n) for n in range(count)]) / count
