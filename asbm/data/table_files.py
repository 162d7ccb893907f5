"""Reading and writing a table in the format that its suffix names."""

import csv
import gzip
import io
import logging
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet
from scipy import sparse

from asbm.core.errors import InputError, listing, optional
from asbm.core.files import suffix_of
from asbm.data.delimited import Dialect, read_delimited, write_delimited
from asbm.data.tables import Table, check_size, table_in_frame

log = logging.getLogger("asbm")

_PLAIN = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t"}
DELIMITED = _PLAIN | {f"{suffix}.gz": delimiter for suffix, delimiter in _PLAIN.items()}
SUFFIXES = {*DELIMITED, ".parquet", ".npy", ".h5ad", ".xlsx"}
MAX_BYTES, CHUNK = 4 << 30, 16 << 20
_DERIVED = re.compile(
    r"(log1p_)?(n_(genes|counts|cells)|total_counts|pct_|mean_counts|n(Count|Feature)_).*"
    r"|leiden.*|louvain.*|highly_variable.*|dispersions.*|means?|std|variances.*|size_factors?"
    r"|(S|G2M|doublet)_score|dpt_.*|seurat_clusters|percent[._].*"
)


def read_table(path: Path) -> Table:
    suffix, label = suffix_of(path), str(path)
    _check_bytes(path, path.stat().st_size)
    try:
        if suffix in DELIMITED or suffix == ".xlsx":
            data = _sheet_as_csv(path) if suffix == ".xlsx" else _contents(path)
            return Table(label, *read_delimited(data, label))
        if suffix == ".parquet":
            described = pyarrow.parquet.read_metadata(path)
            check_size(label, described.num_rows, described.num_columns)
            return table_in_frame(pd.read_parquet(path), label)
        cells = optional("anndata", "h5ad", "An .h5ad file").read_h5ad(path)
        check_size(label, *cells.shape)
        matrix = cells.X.toarray() if sparse.issparse(cells.X) else cells.X
        return Table(
            label, pd.DataFrame(matrix, cells.obs_names, cells.var_names), True, None, cells
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def write_table(path: Path, table: Table) -> None:
    suffix, frame = suffix_of(path), table.frame
    indexed = not frame.index.equals(pd.RangeIndex(len(frame)))
    if suffix in DELIMITED:
        dialect = table.dialect or Dialect()
        if suffix.removesuffix(".gz") != suffix_of(table.label).removesuffix(".gz"):
            dialect = Dialect(DELIMITED[suffix])
        with gzip.open(path, "wb", 1) if suffix.endswith(".gz") else path.open("wb") as file:
            write_delimited(file, frame.reset_index() if indexed else frame, table.named, dialect)
    elif suffix == ".xlsx":
        _write_sheet(path, frame.reset_index() if indexed else frame, table.named)
    elif suffix == ".parquet":
        frame.rename(columns=str).to_parquet(path)
    elif not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        raise InputError(f"A {suffix} file cannot hold the text columns. Write .csv or .parquet.")
    elif suffix == ".npy":
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(frame.to_numpy()))
        path.write_bytes(buffer.getbuffer())
    else:
        _translated_cells(frame, table.cells).write_h5ad(path)


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a table.")


def _contents(path: Path) -> bytes:
    if not suffix_of(path).endswith(".gz"):
        return path.read_bytes()
    with gzip.open(path) as file:  # counted first, so that a bomb takes no memory
        while file.read(CHUNK):
            _check_bytes(path, file.tell())
        file.seek(0)
        return file.read()


def _sheet_as_csv(path: Path) -> bytes:
    """So that titles, blanks and headers are found as in any other export."""
    with zipfile.ZipFile(path) as archive:
        _check_bytes(path, sum(member.file_size for member in archive.infolist()))
    book = optional("openpyxl", "excel", "Excel").load_workbook(path, True, data_only=True)
    try:
        filled = [
            sheet for sheet in book if any(x is not None for row in sheet.values for x in row)
        ]
        if len(filled) > 1:
            names = listing(sheet.title for sheet in filled)
            raise InputError(f"{path} has several sheets: {names}. Save the table by itself.")
        text = io.StringIO()
        csv.writer(text).writerows(filled[0].values if filled else ())
        return text.getvalue().encode()
    finally:
        book.close()


def _write_sheet(path: Path, frame: pd.DataFrame, header: bool) -> None:
    book = optional("openpyxl", "excel", "Excel").Workbook()
    for row in [frame.columns] * header + list(frame.itertuples(index=False)):
        book.active.append([_cell(value) for value in row])
    for row in book.active:
        for cell in row:  # text that begins with = must stay text
            cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(buffer := io.BytesIO())
    path.write_bytes(buffer.getbuffer())


def _cell(value: Any) -> Any:
    """Numbers that were carried through as text become numbers again. Codes like 007 do not."""
    if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", value):
        return float(value)
    return None if pd.isna(value) or value == "" else value


def _translated_cells(frame: pd.DataFrame, cells: Any) -> Any:
    """Without what was computed from the old values: scanpy would plot that in place of X."""
    anndata = optional("anndata", "h5ad", "An .h5ad file")
    if cells is None:
        return anndata.AnnData(frame.rename(str, columns=str))
    obs, var = (
        part.rename(columns=lambda x: f"untranslated_{x}" if _DERIVED.fullmatch(str(x)) else x)
        for part in (cells.obs, cells.var)
    )
    obsm, uns = (
        {name: x for name, x in part.items() if name == "spatial"}
        for part in (cells.obsm, cells.uns)
    )
    parts = ("layers", "obsm", "obsp", "varm", "varp", "uns")
    dropped = [
        f"{p}['{k}']" for p in parts for k in getattr(cells, p) if k not in (None, "spatial")
    ]
    if dropped := ["raw"] * (cells.raw is not None) + dropped:
        log.warning("Left out, as they describe the untranslated cells: %s.", listing(dropped, 20))
    return anndata.AnnData(frame.to_numpy(), obs, var, uns, obsm=obsm)
