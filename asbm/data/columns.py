"""Which of a table's columns are features, and where a model's features stand in a new table."""

import re

import numpy as np
import pandas as pd

from asbm.core.errors import InputError, listing
from asbm.data.delimited import MISSING, NUMBER
from asbm.data.scaling import Features
from asbm.data.settings import DataSettings
from asbm.data.tables import Table

SAMPLE_ROWS = 200
SHORTEST_COUNTER = 5
_CODE_OR_DATE = re.compile(r"0\d+|\d{1,4}[./-]\d{1,2}[./-]\d{1,4}")
_AMOUNT = re.compile(rf"[-$€£(' ]*{NUMBER.pattern}([$€£%)]| [^\W\d]{{1,3}})?")  # also $5 or 5 kg
_IDENTIFIER = re.compile(
    r"(?i:|#|no\.?|index|idx|level_\d|unnamed: ?\d+|row[ _.]?(n[or]|num(ber)?|index|names?)?"
    r"|(.*[\W_])?ids?|id[\W_].*)|.*[a-z]I[dD]"
)


def choose_features(source: Table, target: Table, settings: DataSettings) -> Features:
    """By name if both tables have names, and else by position in the source."""
    tables = (source, target)
    if unknown := set(settings.ignore) - {*source.names, *target.names}:
        raise InputError(
            f"data.ignore names no column in either table: {listing(sorted(unknown))}."
        )
    named, width = source.named and target.named, len(source.names)
    found = [
        [t.names[i] for i in _measured(t) if t.names[i] not in settings.ignore] for t in tables
    ]
    if settings.columns:
        by_name = Features(columns=settings.columns, named=True, width=width)
        found = [[source.names[i] for i in _by_name(source, by_name)]] * 2
    for table, names in zip(tables, found, strict=True):
        if not names:
            raise InputError(
                f"{table.label} has no columns of numbers, only: {listing(table.names)}."
            )
    if not named:
        positions = tuple(str(source.names.index(name)) for name in found[0])
        return Features(columns=positions, named=False, width=width)
    keys = [{_key(name) for name in names} for names in found]
    if lone := [
        name for side in (0, 1) for name in found[side] if _key(name) not in keys[1 - side]
    ]:
        raise InputError(
            f"These columns hold numbers in only one of the two tables: {listing(lone)}. "
            "Rename them to match, or leave them out with data.ignore=[NAME,...]."
        )
    # Sorted, so that the files' own order plays no part.
    return Features(columns=tuple(sorted(found[0], key=_natural)), named=True, width=width)


def locate(table: Table, features: Features) -> list[int]:
    """The position in ``table`` of each feature."""
    width, count = len(table.names), len(features.columns)
    if features.named and not table.named:
        raise InputError(
            f"{table.label} has no column names, so it cannot be matched to "
            f"{listing(features.columns)}. Give it a header, or pass a data frame."
        )
    if features.named:
        return _by_name(table, features)
    if width == features.width:
        return [int(position) for position in features.columns]
    positions = list(range(width)) if width == count else _measured(table)
    if len(positions) != count:
        raise InputError(f"{table.label} has {len(positions)} columns of numbers, not {count}.")
    return positions


def _by_name(table: Table, features: Features) -> list[int]:
    exact = {name: i for i, name in enumerate(table.names)}
    loose = {_key(name): i for name, i in exact.items()}
    if missing := [name for name in features.columns if _key(name) not in loose]:
        raise InputError(
            f"{table.label} lacks the column(s) {listing(missing)}. It has: {listing(table.names)}."
        )
    return [exact.get(name, loose[_key(name)]) for name in features.columns]


def _key(name: str) -> str:
    return name.casefold()


def _natural(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", _key(name)))]


def _measured(table: Table) -> list[int]:
    """The columns that hold measurements: not text, identifiers or a count of the rows."""
    head, names = table.frame.head(SAMPLE_ROWS), table.names
    return [
        i
        for i, (_, series) in enumerate(head.items())
        if not (table.named and table.cells is None and _IDENTIFIER.fullmatch(names[i]))
        and _holds_numbers(series)
        and not _counts_rows(table.parse(series))
    ]


def _holds_numbers(series: pd.Series) -> bool:
    """Mostly numbers counts, so that one mistyped cell is reported and does not hide a column."""
    if series.dtype.kind in "uif":
        return True
    if series.dtype.kind not in "OU" or isinstance(series.dtype, pd.CategoricalDtype):
        return False
    cells = [text for cell in series.dropna() if (text := str(cell).strip()).lower() not in MISSING]
    is_code = any(_CODE_OR_DATE.fullmatch(cell) for cell in cells)
    amounts = sum(bool(_AMOUNT.fullmatch(cell)) for cell in cells)
    return amounts > len(cells) / 2 and not is_code


def _counts_rows(values: np.ndarray) -> bool:
    return (
        len(values) >= SHORTEST_COUNTER
        and values[0] % 1 == 0
        and bool((np.diff(values) == 1).all())
    )
