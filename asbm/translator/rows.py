"""Translating a table."""

import numpy as np

from asbm.data.columns import locate
from asbm.data.scaling import TableScaling
from asbm.data.tables import Table
from asbm.nets.two_way import batch_rows
from asbm.translator.job import Job, Outputs

NOISE_ROWS = 512


def translate_values(job: Job, scaling: TableScaling, values: np.ndarray) -> Outputs[np.ndarray]:
    """(rows, features) in the data's units, both ways. A row's noise follows from its number."""
    outputs = {label: np.empty(values.shape) for label in job.labels}
    size = batch_rows(scaling.space.shape, job.device)
    for top in range(0, len(values), size):
        x = scaling.encode(values[top : top + size])
        noise = job.keyed(range(top, top + len(x), NOISE_ROWS), NOISE_ROWS)
        for label, y in job.run(x, noise).items():
            outputs[label][top : top + size] = scaling.decode(y)
    return job.with_spread(outputs)


def translate_table(job: Job, scaling: TableScaling, table: Table) -> Outputs[Table]:
    """The table with its feature columns translated and all others as they were."""
    positions = locate(table, scaling)
    outputs = translate_values(job, scaling, table.numbers(positions))
    return {label: table.with_numbers(positions, values) for label, values in outputs.items()}
