"""Sharing a budget of steps or minutes among the stages."""

import math
from dataclasses import dataclass
from itertools import accumulate

from asbm.bridges.schedules import ScheduleSettings, plan_stages
from asbm.training.settings import TrainSettings


@dataclass
class Position:
    """How far a run has come. This, with the weights, is what a checkpoint keeps."""

    step: int = 0
    stage: int = 0
    stage_step: int = 0
    seconds: float = 0
    recoveries: int = 0
    best_score: float | None = None


class Budget:
    """Answers how much of the run, or of its current stage, is spent."""

    def __init__(self, schedule: ScheduleSettings, settings: TrainSettings) -> None:
        self.settings, self.iterative = settings, schedule.kind == "iterative"
        self.stages = plan_stages(schedule, settings.steps)
        self.bounds = list(accumulate((stage.steps for stage in self.stages), initial=0))

    def finished(self, position: Position) -> bool:
        return position.stage == len(self.stages)

    def progress(self, position: Position) -> float:
        return min(1, self._spent(position) / self.bounds[-1])

    def stage_progress(self, position: Position) -> float:
        spent = self._spent(position) - self.bounds[position.stage]
        return min(1, spent / self.stages[position.stage].steps)

    def expected_steps(self, position: Position, pace: float) -> float:
        """For the whole run, if each step that is left takes ``pace`` seconds."""
        if self.settings.minutes is None:
            return self.bounds[-1]
        left = max(0, 60 * self.settings.minutes - position.seconds) / pace if pace else math.inf
        return min(position.step + left, self.settings.step_limit or math.inf)

    def rate_factor(self, position: Position) -> float:
        """Warm up once. Cool down at the end of the run, or of each iterative stage."""
        warm = min(1, (position.step + 1) / (self.settings.warmup_steps + 1))
        if not self.settings.cooldown:
            return warm
        spent = self.stage_progress(position) if self.iterative else self.progress(position)
        left = min(1, (1 - spent) / self.settings.cooldown)
        return warm * left**self.settings.cooldown_power

    def annealing(self, position: Position) -> float:
        """Half a cosine, from 1 to 0 over each direction's pretraining, and 0 afterward."""
        if self.stages[position.stage].generated:
            return 0
        return (1 + math.cos(math.pi * self.stage_progress(position))) / 2

    def _spent(self, position: Position) -> float:
        """In the schedule's own steps, which a budget of minutes stretches to fit."""
        if self.settings.minutes is None:
            return position.step
        limit = self.settings.step_limit
        by_steps = position.step / limit if limit else 0
        return self.bounds[-1] * max(position.seconds / (60 * self.settings.minutes), by_steps)
