"""Tables, as one kind of data."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from asbm.bridges.method import Space
from asbm.bridges.pairs import Directions
from asbm.data.domains import Domains
from asbm.data.inputs import Data, KindName, kind_name, like, path_of
from asbm.data.job import Job, Outputs
from asbm.data.kind import Preparation, Split, Suggestion
from asbm.data.scoring import ScoringOptions
from asbm.data.settings import SIDES, DataSettings
from asbm.data.splits import split_both
from asbm.data.validation import Validate
from asbm.system.errors import InputError
from asbm.tables.codec import TableCodec
from asbm.tables.domains import table_domains
from asbm.tables.files import as_numbers
from asbm.tables.matrix import Matrix
from asbm.tables.opening import group_of, open_rows, rows_to_translate
from asbm.tables.rows import Rows
from asbm.tables.scoring import TableScorer
from asbm.tables.synthetic import known_plan, synthetic_pair
from asbm.tables.table import table_in_array
from asbm.tables.translation import translate_table, write_tables
from asbm.tables.validation import Validator

SYNTHETIC_TRAIN, SYNTHETIC_TEST = 200_000, 10_000
SMALL_SET, STEPS_PER_ROW = 2000, 1


class TableKind:
    name: KindName = "table"
    unscaled: ClassVar[dict[str, Any]] = {"data.scale": "none", "data.components": 0}
    most_scored = 10_000
    codec = staticmethod(TableCodec)

    def open(
        self, data: Data, label: str, settings: DataSettings, side: int, codec: TableCodec | None
    ) -> Rows:
        if kind_name(data, label) != self.name:
            raise InputError(
                f"{path_of(data) or label} holds images. The data must be all images or all tables."
            )
        return open_rows(data, label, settings.layer)

    def group(self, rows: Rows, settings: DataSettings, side: int, strict: bool) -> Rows:
        if not settings.by:
            return rows
        return (group_of if strict else rows_to_translate)(rows, settings, side)

    def built_in(self, settings: DataSettings, epsilon: float, test: bool) -> list[Rows]:
        rng = np.random.default_rng([settings.draw, test])
        pair = synthetic_pair(settings, epsilon, SYNTHETIC_TEST if test else SYNTHETIC_TRAIN, rng)
        return [
            table_in_array(x, f"{settings.dataset} {side}")
            for x, side in zip(pair, SIDES, strict=True)
        ]

    def suggest(
        self,
        splits: tuple[Split, Split],
        settings: DataSettings,
        wanted: Suggestion | None,
        tuned: bool,
    ) -> Suggestion:
        if (wanted and wanted.recipe == "restyle") or settings.invert != "none":
            raise InputError("The restyle recipe and data.invert are for images, not tables.")
        return Suggestion("table", "because the data is rows of numbers")

    def prepare(self, splits: tuple[Split, Split], how: Preparation) -> Domains:
        data = how.settings
        if data.image_size or data.crop or data.flip:
            raise InputError("data.image_size, data.crop and data.flip are for images, not tables.")
        if data.layer and not all(getattr(split.pool, "layer", None) for split in splits):
            raise InputError("data.layer is for an AnnData or an .h5ad file.")
        return table_domains(splits, how)

    def sizes(
        self, space: Space, variant: str, device: torch.device, domains: Domains | None
    ) -> dict[str, Any]:
        size = space.shape[0]
        width = 64 if size <= 8 else 96 if size <= 128 else 256
        sized = {"net.width": 512 if device.type == "cuda" else width}
        if domains and domains.fewest < SMALL_SET:
            # Any longer, and the network starts to return its training rows.
            sized["train.step_limit"] = max(100, STEPS_PER_ROW * domains.fewest)
        return sized

    def validator(
        self,
        domains: Domains,
        directions: Directions,
        nfe: int,
        epsilon: float,
        device: torch.device,
    ) -> Validate:
        return Validator(domains, directions, epsilon, device)

    def translate(self, job: Job, x: Data) -> Outputs[Any]:
        return {
            name: _as_given(rows, x)
            for name, rows in translate_table(job, self._input(job, x)).items()
        }

    def write(self, job: Job, x: Data, output: Path, overwrite: bool) -> None:
        write_tables(job, self._input(job, x), path_of(x), output, overwrite)

    def scorer(
        self,
        test: tuple[Rows, Rows],
        other_real: tuple[Rows, Rows] | None,
        codecs: list[Any],
        options: ScoringOptions,
    ) -> TableScorer:
        how = Preparation(options.data.model_copy(update={"labels": None}), options.device)
        codec = codecs[0] if codecs else table_domains(split_both([*test], [None, None]), how).codec
        assert isinstance(codec, TableCodec)
        return TableScorer(test, other_real, codec, known_plan(options.data, options.epsilon))

    def _input(self, job: Job, x: Data) -> Rows:
        if kind_name(x, "the input") != self.name:
            raise InputError(
                f"This model translates tables, and {path_of(x) or 'the input'} holds images."
            )
        return self.group(
            open_rows(x, "the input", job.settings.layer), job.settings, job.direction, False
        )


def _as_given(rows: Rows, x: Data) -> Any:
    if isinstance(rows, Matrix):
        return type(x)(rows.values) if sparse.issparse(x) else rows.as_cells()
    if isinstance(x, np.ndarray | Tensor):
        return like(as_numbers(rows.annotations).reshape(-1, *x.shape[1:]), x)
    return rows.annotations


KIND = TableKind()
