"""The training loop of all four algorithms."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asbm.core import processes
from asbm.core.errors import InputError
from asbm.core.method import Judgement, Moment, Sampler
from asbm.core.randomness import reseed
from asbm.core.stages import Stage
from asbm.training.budget import Budget, Position
from asbm.training.learner import Learner
from asbm.training.logs import Logs
from asbm.training.pair_source import PairSource
from asbm.training.run_folder import RunFolder
from asbm.training.signals import Stopped, deferred_signals

log = logging.getLogger("asbm")

MAX_RECOVERIES = 3
LOG_SECONDS = 2
VALIDATIONS = 20
VALIDATION_SHARE = 0.02
ONLY_THE_START = "Training did not improve on the closed-form colour map, so the model is that map."


@dataclass
class Trainer:
    """Runs the stages in order. Every random number follows from the seed, rank and step.

    ``header`` goes into each checkpoint. ``publish`` writes a sampler, with its verdict, as a
    model file. Given a ``start``, the run's model files only ever hold that, or weights that
    ``validate`` has found acceptable.
    """

    learner: Learner
    pairs: PairSource
    budget: Budget
    folder: RunFolder
    seed: int
    header: dict[str, Any]
    validate: Callable[[Sampler], Judgement] | None
    publish: Callable[[Sampler, Position, Path, str | None], None]
    start: Callable[[], Sampler] | None = None
    position: Position = field(default_factory=Position)
    logs: Logs | None = None
    failures: int = 0  # since the last checkpoint
    rested: float = 0  # when validation is next affordable
    verdicts: dict[int, str] = field(default_factory=dict)  # the latest, by its step

    def run(self, checkpoint: dict[str, Any] | None) -> None:
        """Train to the end of the budget, from ``checkpoint`` if there is one."""
        processes.wait_for_all()  # all have looked at the folder before one writes to it
        try:
            self._restore(checkpoint or self._save())
            if processes.rank() == 0:
                self.folder.write_config(self.header["config"])
            finished = self.budget.finished(self.position)  # if so, its model file was missing
            if finished or (self.start and not checkpoint):
                self._validate()
                self._save()
            with deferred_signals() as signals:
                while not self._train_while_finite(signals):
                    self._roll_back()
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder.path}: {error}. The last checkpoint is whole: "
                "make room, and the same command resumes."
            ) from error
        finally:
            if self.logs:
                self.logs.close()

    def _train_while_finite(self, signals: list[int]) -> bool:
        position, budget = self.position, self.budget
        began = time.monotonic() - position.seconds
        logged = saved = position.seconds
        milestone = int(VALIDATIONS * budget.progress(position))
        history: dict[str, list[Tensor]] = defaultdict(list)
        while not budget.finished(position):
            stage = budget.stages[position.stage]
            for name, value in self.step(stage).items():
                history[name].append(value)
            now, signal = processes.largest(time.monotonic() - began, max(signals, default=0))
            position.seconds = now
            stage_over = budget.stage_progress(position) >= 1
            if stage_over:
                position.stage, position.stage_step = position.stage + 1, 0
            finished = budget.finished(position)
            must_save = (
                finished or signal or now - saved >= self.learner.settings.checkpoint_seconds
            )
            if not (must_save or stage_over or now - logged >= LOG_SECONDS):
                continue

            # Reading these makes the host wait for the device.
            figures = {name: float(torch.stack(values).mean()) for name, values in history.items()}
            history.clear()
            if processes.largest(not self.learner.is_healthy(sum(figures.values())))[0]:
                return False
            reached = int(VALIDATIONS * budget.progress(position))
            due = self.start is not None if signal else reached > milestone and now >= self.rested
            if finished or due:
                figures |= self._validate()
                milestone = reached
            if self.logs:
                self.logs.record(position, stage.name, budget.progress(position), figures)
            logged = now
            if must_save:
                self._save()
                self.failures = 0
                (saved,) = processes.largest(time.monotonic() - began)
            if signal and not finished:
                raise Stopped(int(signal))
        return True

    def step(self, stage: Stage) -> dict[str, Tensor]:
        """One step of ``stage``: a batch and an update for each of the objective's turns."""
        position, learner = self.position, self.learner
        if position.stage_step == 0:
            self.pairs.begin(stage)
            if learner.settings.reset_optimizer:
                learner.forget_momentum()
        reseed(
            self.pairs.stream.device,
            self.seed,
            processes.rank(),
            position.step,
            position.recoveries,
        )
        learner.set_rates(self.budget.rate_factor(position), stage.generated)
        figures: dict[str, Tensor] = {}
        for turn in range(learner.objective.turns):
            number = position.step * learner.objective.turns + turn
            moment = Moment(position.step, turn, self.budget.progress(position))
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

    def _validate(self) -> dict[str, float]:
        if not (self.logs and self.validate):
            return {}
        position, average = self.position, self.learner.average
        began, judgement = time.monotonic(), self.validate(average)
        self.rested = position.seconds + (time.monotonic() - began) / VALIDATION_SHARE
        self.logs.preview(position, judgement.picture)
        self.verdicts, score = {position.step: judgement.verdict}, judgement.score
        if self.start and judgement.acceptable:
            self.publish(average, position, self.folder.model, judgement.verdict)
        elif self.start and not self.folder.model.exists():
            self.publish(self.start(), Position(), self.folder.model, ONLY_THE_START)
        if score is None:
            return {}
        is_best = position.best_score is None or score < position.best_score
        if is_best and (judgement.acceptable or not self.start):
            position.best_score = score
            self.publish(average, position, self.folder.best, judgement.verdict)
        return {"validation": score}

    def _save(self) -> dict[str, Any]:
        state = self.header | {
            "position": asdict(self.position),
            "finished": self.budget.finished(self.position),
            "learner": self.learner.state_dict(),
            "pairs": self.pairs.state_dict() if self.position.stage_step else None,
            "metrics_size": self.logs.size if self.logs else 0,
        }
        if processes.rank() == 0:
            # First, so that a checkpoint marked finished has its model.
            if self.position.step and not self.start:
                verdict = self.verdicts.get(self.position.step)
                self.publish(self.learner.average, self.position, self.folder.model, verdict)
            self.folder.write_checkpoint(state)
        return state

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        self.position = Position(**checkpoint["position"])
        self.learner.load_state_dict(checkpoint["learner"])
        if checkpoint["pairs"]:
            self.pairs.begin(self.budget.stages[self.position.stage])
            self.pairs.load_state_dict(checkpoint["pairs"])
        if self.logs:
            self.logs.close()
        if processes.rank() == 0:
            progress = self.budget.progress(self.position)
            self.logs = Logs(self.folder, self.position, progress, checkpoint["metrics_size"])

    def _roll_back(self) -> None:
        """Return to the last checkpoint, and go on from there with other random numbers."""
        failed_at, recoveries = self.position.step, self.position.recoveries + 1
        self.failures += 1
        checkpoint = self.folder.read_checkpoint()
        if checkpoint is None or self.failures > MAX_RECOVERIES:
            raise InputError(
                f"The loss was not finite by step {failed_at}, after {MAX_RECOVERIES} recoveries. "
                "The last good checkpoint is kept. Resume with train.precision=fp32, or start "
                "anew with a lower train.rate (start.weights=RUN keeps what was learned)."
            )
        self._restore(checkpoint)
        self.position.recoveries = recoveries
        log.warning(
            "The loss was not finite by step %d. Back to step %d.", failed_at, self.position.step
        )
