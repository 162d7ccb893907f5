"""Preparing two tables for training."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asbm.core.errors import InputError, listing
from asbm.core.randomness import scramble
from asbm.data.columns import choose_features, locate
from asbm.data.domains import Domains, fingerprint, headcount
from asbm.data.scaling import TableScaling
from asbm.data.settings import DataSettings
from asbm.data.splits import Split
from asbm.data.tables import Table


@dataclass(frozen=True)
class Rows:
    values: Tensor

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        return self.values.index_select(0, torch.from_numpy(indices))


def table_domains(
    splits: tuple[Split, Split], settings: DataSettings, kept: TableScaling | None = None
) -> Domains:
    """A run that has begun has ``kept`` its scaling, and with it its columns."""
    tables = [split.pool for split in splits if isinstance(split.pool, Table)]
    if settings.image_size or settings.crop or settings.flip:
        raise InputError("data.image_size, data.crop and data.flip are for images, not tables.")
    features = kept or choose_features(tables[0], tables[1], settings)
    count, how = len(features.columns), "name" if features.named else "position"
    findings = [f"columns used ({count}, by {how}): {listing(features.columns, 50)}"]
    train, validation = [], []
    for side, (table, split) in enumerate(zip(tables, splits, strict=True)):
        positions = locate(table, features)
        values = table.numbers(positions)
        train.append(values[split.train])
        validation.append(values[split.validation])
        counts = len(split.train), len(split.validation), len(split.test or ())
        findings.append(headcount(side, table.label, *counts))
        used = set(positions)
        if others := [name or "(unnamed)" for i, name in enumerate(table.names) if i not in used]:
            findings.append(f"  not features, carried through: {listing(others, 50)}")
        if isinstance(split.test, Table):
            test = split.test.numbers(
                positions if len(split.carved) else locate(split.test, features)
            )
            if repeated := np.isin(row_hashes(test), row_hashes(train[side])).sum():
                findings.append(f"  {repeated:,} test row(s) are also in the training set")

    mean, deviation = np.zeros(count), np.ones(count)
    if settings.scale == "columns":
        both = np.concatenate(train)
        constant = (both == both[0]).all(0)
        mean, deviation = np.where(constant, both[0], both.mean(0)), both.std(0) * ~constant
    scaling = kept or TableScaling(
        **features.model_dump(), mean=tuple(mean), deviation=tuple(deviation)
    )
    rows = [Rows(scaling.encode(values)) for values in (*train, *validation)]
    content = fingerprint(*(np.ascontiguousarray(values).data for values in train))
    known = row_hashes(train[0]), row_hashes(train[1])
    return Domains(scaling, (rows[0], rows[1]), (rows[2], rows[3]), findings, content, known)


def row_hashes(values: np.ndarray) -> np.ndarray:
    """64 bits for each row, from its values in single precision, which any format keeps."""
    bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)  # -0 is 0
    return scramble(scramble(bits + scramble(np.arange(bits.shape[1], dtype=np.uint64))).sum(1))
