"""A table from any source, which can be written back with new numbers in some columns."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from asbm.core.errors import InputError, listing
from asbm.data.delimited import Dialect

MAX_COLUMNS = 50_000
MAX_CELLS = 500_000_000
LARGEST_NUMBER = 1e30


@dataclass(frozen=True)
class Table:
    """``named`` says whether the frame's column labels came from the user."""

    label: str
    frame: pd.DataFrame
    named: bool
    dialect: Dialect | None = None
    cells: Any = field(default=None, repr=False)  # the AnnData object, if it came from one

    def __post_init__(self) -> None:
        rows, columns = self.frame.shape
        if not rows or not columns:
            raise InputError(f"{self.label} has no rows of data.")
        check_size(self.label, rows, columns)
        if twice := [name for name, count in Counter(self.names).items() if name and count > 1]:
            raise InputError(f"{self.label} has more than one column named {listing(twice)}.")

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return [" ".join(str(label).split()) for label in self.frame.columns]

    def subset(self, rows: np.ndarray) -> "Table":
        return replace(self, frame=self.frame.iloc[rows], cells=None)

    def numbers(self, columns: list[int]) -> np.ndarray:
        """Those columns as (rows, columns) floats. The first bad cell is named."""
        part = self.frame.iloc[:, columns]
        if all(map(pd.api.types.is_numeric_dtype, part.dtypes)):
            values = part.to_numpy(np.float64, na_value=np.nan)
        else:
            values = np.stack([self.parse(series) for _, series in part.items()], axis=1)
        usable = np.abs(values) < LARGEST_NUMBER
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            cell = part.iat[row, column]
            blank = pd.isna(cell) or not str(cell).strip()
            raise InputError(
                f"{self.label}: data row {row + 1}, column '{self.names[columns[column]]}' is "
                f"{'blank' if blank else f'{str(cell)!r}, not a plain number'} "
                f"({(~usable).sum():,} such cell(s) in all). Mend it, or drop the row."
            )
        return values

    def parse(self, series: pd.Series) -> np.ndarray:
        """A column as floats, with NaN for each cell that is not a number."""
        if pd.api.types.is_numeric_dtype(series):
            return series.to_numpy(np.float64, na_value=np.nan)
        text = pc.utf8_trim_whitespace(pa.array(series.astype(pd.StringDtype("pyarrow"))))
        text = pc.replace_substring(text, "−", "-")
        if self.dialect and self.dialect.decimal == ",":  # so a point must not pass as one too
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        try:
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return pd.to_numeric(text.to_pandas(), errors="coerce").to_numpy(np.float64)

    def with_numbers(self, columns: list[int], values: np.ndarray) -> "Table":
        """A copy in which those columns hold ``values``, in their own float type if any."""
        new = dict(zip(columns, values.T, strict=True))
        parts = {}
        for i, (_, old) in enumerate(self.frame.items()):
            dtype = old.dtype if old.dtype in (np.float16, np.float32) else np.float64
            parts[i] = new[i].astype(dtype) if i in new else old.array
        frame = pd.DataFrame(parts, self.frame.index).set_axis(self.frame.columns, axis=1)
        return replace(self, frame=frame)


def check_size(label: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{label} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{label} has {rows:,} rows of {columns:,} columns; the limit is {MAX_CELLS:,} cells, "
            "zeros included. Choose fewer columns, or use principal components."
        )


def table_in_array(array: np.ndarray, label: str) -> Table:
    if array.dtype.kind not in "uif":
        raise InputError(f"{label}: an array of {array.dtype} is not a table of numbers.")
    return Table(label, pd.DataFrame(array[:, None] if array.ndim == 1 else array), named=False)


def table_in_frame(frame: pd.DataFrame, label: str) -> Table:
    return Table(label, frame, named=list(frame.columns) != list(range(frame.shape[1])))
