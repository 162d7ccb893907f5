"""Scoring tables, with exact errors where the true plan is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from asbm.core.pairs import Direction
from asbm.data.columns import locate
from asbm.data.scaling import TableScaling
from asbm.data.synthetic import MixturePair
from asbm.data.tables import Table
from asbm.evaluation.bench import Batches, Bench, evenly
from asbm.evaluation.distances import energy_distance, sliced_w2
from asbm.evaluation.exact import GaussianPlan, bw2_uvp, cbw2_uvp
from asbm.evaluation.pictures import scatter
from asbm.evaluation.results import Scores
from asbm.translator.job import Job, Outputs
from asbm.translator.model import Model
from asbm.translator.rows import translate_table

SHOWN = 1000
GAUSSIAN_SAMPLES = 50_000


@dataclass
class TableBench(Bench[Table]):
    scaling: TableScaling
    truth: MixturePair | GaussianPlan | None

    @property
    def protocol(self) -> dict[str, str]:
        own = not any(self.scaling.mean) and set(self.scaling.deviation) == {1}
        units = "in their own units" if own else "standardised"
        return {
            "columns": f"{len(self.scaling.columns)}, {units}",
            "sliced W2": "256 fixed directions",
            "cost": "mean squared distance from input to output, summed over the columns",
        }

    @property
    def quality(self) -> str:
        return "energy distance"

    def view(self, data: Table, side: int) -> Iterator[Tensor]:
        yield self.scaling.encode(data.numbers(locate(data, self.scaling)))

    def translate(self, model: Model, job: Job, data: Table) -> Iterator[Outputs[Tensor]]:
        assert isinstance(model.scaling, TableScaling)
        results = translate_table(job, model.scaling, data)
        yield {label: next(self.view(results[label], 0)) for label in job.labels}

    def score(
        self, outputs: Batches, inputs: Table | None, real: Table, side: int, quick: bool
    ) -> Scores:
        made, reference = torch.cat(list(outputs)), next(self.view(real, side))
        scores = {
            self.quality: energy_distance(made, reference),
            "sliced W2": sliced_w2(made, reference),
        }
        scores["BW2-UVP"] = bw2_uvp(made.numpy(), reference.numpy())
        if inputs is not None:
            scores["cost"] = float((made - next(self.view(inputs, 0))).square().sum(1).mean())
        return scores

    def extras(self, model: Model, direction: Direction, nfe: int, seed: int) -> Scores:
        translate = partial(model.translate, backward=bool(direction), seed=seed, nfe=nfe)
        if isinstance(self.truth, MixturePair) and direction == Direction.FORWARD:
            return {"cBW2-UVP": cbw2_uvp(translate, self.truth, seed=seed)}
        if isinstance(self.truth, GaussianPlan):  # between unit Gaussians
            cross = self.truth.cross
            x = np.random.default_rng([seed, 7]).normal(size=(GAUSSIAN_SAMPLES, len(cross)))
            slope = np.linalg.lstsq(x, translate(x))[0]
            return {
                "cross-covariance error": float(
                    np.linalg.norm(slope - cross) / np.linalg.norm(cross)
                )
            }
        return {}

    def gallery(
        self, models: dict[str, Model], outputs: dict[str, Table], direction: Direction
    ) -> list[tuple[str, np.ndarray]]:
        shown, real = (evenly(self.test[side], SHOWN) for side in (direction, direction.opposite))
        inputs, reference = next(self.view(shown, 0)), next(self.view(real, 0))
        one_row, pictures = shown.subset(np.zeros(SHOWN // 4, int)), []
        for name, model in models.items():
            job, panels = model.job(bool(direction), trajectory=True), []
            for data, start in ((shown, inputs), (one_row, inputs[:1].expand(len(one_row), -1))):
                panels.append(
                    ([start, *next(self.translate(model, job, data)).values()], reference)
                )
            pictures.append(
                (f"{name}: trajectories of many inputs, and many samples of one", scatter(panels))
            )
        return pictures
