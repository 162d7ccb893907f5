"""Translating a table."""

from functools import partial

import numpy as np
import pandas as pd

from asbm.core.randomness import RowNoise, derive_seed, scramble
from asbm.data.columns import locate
from asbm.data.ranges import refuse_other_table_units
from asbm.data.scaling import TableScaling
from asbm.data.table_domains import row_hashes
from asbm.data.tables import Table
from asbm.nets.two_way import batch_rows
from asbm.translator.job import Job, Outputs


def translate_values(job: Job, scaling: TableScaling, values: np.ndarray) -> Outputs[np.ndarray]:
    """(rows, features) in the data's units, both ways.

    A row's noise follows from its values, and from how many equal rows came before it. So however
    a table is cut into calls, different rows never share noise.
    """
    outputs = {label: np.empty(values.shape) for label in job.labels}
    size = batch_rows(scaling.space.shape, job.device)
    parts = [slice(top, top + size) for top in range(0, len(values), size)]
    keys = np.concatenate([row_hashes(scaling.encode(values[part]).numpy()) for part in parts])
    keys += scramble(pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64))
    for part in parts:
        noise = partial(_noise, job.seed, keys[part])
        for label, y in job.run(scaling.encode(values[part]), noise).items():
            outputs[label][part] = scaling.decode(y)
    return job.with_spread(outputs)


def _noise(seed: int, keys: np.ndarray, sample: int) -> RowNoise:
    return RowNoise(scramble(keys + np.uint64(derive_seed(seed, sample))))


def translate_table(job: Job, scaling: TableScaling, table: Table) -> Outputs[Table]:
    """The table with its feature columns translated and all others as they were."""
    positions = locate(table, scaling)
    numbers = table.numbers(positions)
    refuse_other_table_units(table.label, numbers, scaling)
    outputs = translate_values(job, scaling, numbers)
    return {label: table.with_numbers(positions, values) for label, values in outputs.items()}
