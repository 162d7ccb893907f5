"""The training loop of all four algorithms. It knows no files."""

import logging
import re
import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from asbm.bridges.method import Moment, Objective, Sampler
from asbm.bridges.schedules import ScheduleSettings, Stage
from asbm.nets.predictor import Predictor
from asbm.nets.two_way import place
from asbm.reshape.sampler import Reshaper
from asbm.system import processes
from asbm.system.errors import InputError
from asbm.system.hardware import pick_device, pick_dtype, tune
from asbm.system.randomness import reseed
from asbm.training.budget import Budget, Position
from asbm.training.learner import Learner
from asbm.training.pair_source import PairSource
from asbm.training.samples import Samples, Source, as_samples, labelled
from asbm.training.settings import TrainSettings
from asbm.training.stream import Stream

log = logging.getLogger("asbm")

MOMENT_VALUES, PACE_SHARE = 20_000_000, 0.1


def train(
    objective: Objective,
    source: Tensor | Source | Samples,
    target: Tensor | Source | Samples,
    settings: TrainSettings | None = None,
    schedule: ScheduleSettings | None = None,
    seed: int = 0,
) -> Sampler:
    """Train to the end of the budget, and return the moving average of the objective's sampler."""
    sets = as_samples(source), as_samples(target)
    measure(objective, sets)
    trainer = Trainer(
        objective, sets, settings or TrainSettings(), schedule or ScheduleSettings(), seed
    )
    figures: dict[str, Tensor] = {}
    for _, figures in trainer:  # noqa: B007
        pass
    if not trainer.learner.is_healthy(float(sum(figures.values()))):
        raise InputError("The loss is not finite. Try a lower rate.")
    return trainer.learner.average


def measure(module: nn.Module, sets: tuple[Samples, Samples]) -> None:
    """Give each part of ``module`` that has a closed form the two domains' moments."""
    for part in module.modules():
        if isinstance(part, Predictor | Reshaper):
            count = max(2, MOMENT_VALUES // labelled(sets[0], 1)[0].numel())
            drawn, labels = zip(*(labelled(samples, count) for samples in sets), strict=True)
            if isinstance(part, Predictor):
                part.measure([*drawn], [*labels])
            else:
                part.measure(drawn)


class Trainer:
    """Iterating takes the schedule's steps, and yields each one's stage and terms of the loss.

    Every random number follows from the seed, rank and step. A ``teacher``'s translations are the
    first stage's pairs. With ``prefetch``, a GPU's next batch is made in a thread.
    """

    def __init__(
        self,
        objective: Objective,
        sets: tuple[Samples, Samples],
        settings: TrainSettings,
        schedule: ScheduleSettings,
        seed: int = 0,
        teacher: Sampler | None = None,
        prefetch: bool = False,
    ) -> None:
        sampler, self.seed, self.position = objective.sampler, seed, Position()
        self.device, epsilon = pick_device(settings.device), sampler.bridge.epsilon
        self.pace = 0.0  # seconds for a step, lately
        self.dtype = training_dtype(sampler.space.shape, settings)
        tune(self.device)
        place(objective, sampler.space.shape, self.device, self.dtype)
        self.learner, self.budget = (
            Learner(objective, settings, self.dtype),
            Budget(schedule, settings),
        )
        stream = Stream(sets, schedule, epsilon, seed, self.device, prefetch)
        maker = self.learner.average if schedule.ema_pairs else sampler
        self.pairs = PairSource(
            stream, schedule, settings.batch_size, maker, epsilon, teacher, objective.makes_pairs
        )

    def __iter__(self) -> Iterator[tuple[Stage, dict[str, Tensor]]]:
        position, budget = self.position, self.budget
        began = time.monotonic() - position.seconds
        while not budget.finished(position):
            stage = budget.stages[position.stage]
            figures = self.step(stage)
            (now,) = processes.largest(time.monotonic() - began)
            self.pace += (now - position.seconds - self.pace) * (PACE_SHARE if self.pace else 1)
            position.seconds = now
            if budget.stage_progress(position) >= 1:
                position.stage, position.stage_step = position.stage + 1, 0
            yield stage, figures

    def step(self, stage: Stage) -> dict[str, Tensor]:
        """One step of ``stage``: a batch and an update for each of the objective's turns."""
        position, learner = self.position, self.learner
        if position.stage_step == 0:
            self.pairs.begin(stage)
            if learner.settings.reset_optimizer:
                learner.forget_momentum()
        reseed(self.device, self.seed, processes.rank(), position.step, position.recoveries)
        factor, annealing = self.budget.rate_factor(position), self.budget.annealing(position)
        learner.set_rates(factor, stage.generated, annealing)
        figures: dict[str, Tensor] = {}
        steps = self.budget.expected_steps(position, self.pace)
        for turn in range(learner.objective.turns):
            number = position.step * learner.objective.turns + turn
            moment = Moment(position.step, turn, self.budget.progress(position), steps=steps)
            figures |= self._within_memory(stage, number, moment)
            learner.update(position.step)
        position.step += 1
        position.stage_step += 1
        return figures

    def _within_memory(self, stage: Stage, number: int, moment: Moment) -> dict[str, Tensor]:
        """Take the batch's gradient, in ever smaller parts until it fits."""
        learner = self.learner
        while True:
            try:
                return learner.backward(self.pairs.draw(stage, number), moment)
            except RuntimeError as error:
                said = re.search("allocate memory|out of memory|not enough memory", str(error))
                if not (said or isinstance(error, torch.OutOfMemoryError)):
                    raise
            if processes.count() > 1 or learner.accumulate >= learner.settings.batch_size:
                raise InputError(
                    f"Out of memory. Resume with train.accumulate={2 * learner.accumulate} or "
                    "net.checkpoint_activations=true, or start anew with a smaller data.image_size."
                )
            learner.accumulate *= 2
            log.warning("Out of memory: taking each batch in %d parts.", learner.accumulate)


def training_dtype(shape: tuple[int, ...], settings: TrainSettings) -> torch.dtype:
    """Vectors stay in fp32 unless told otherwise: their networks are small, and their data fine."""
    exact = settings.precision == "auto" and len(shape) == 1
    return pick_dtype(pick_device(settings.device), "fp32" if exact else settings.precision)
