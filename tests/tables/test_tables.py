import gzip
import tracemalloc

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import tiny_fit

from asbm import InputError
from asbm.data.settings import DataSettings
from asbm.tables.columns import choose_features
from asbm.tables.domains import read_numbers
from asbm.tables.files import read_table


def numbers_in(path):
    table = read_table(path)
    return read_numbers(table, choose_features(table, table, DataSettings()))


UNTIDY = {
    "semicolons": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "quoted commas": lambda f: f.to_csv(index=False, decimal=","),
    "tabs": lambda f: f.to_csv(index=False, sep="\t"),
    "bom and crlf": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda f: "Export of 3 May, run 2\n\n" + f.to_csv(index=False),
    "padded title": lambda f: "Export,,\n,,\n" + f.to_csv(index=False),
    "empty rows": lambda f: f.to_csv(index=False).replace("\n", "\n\n,,\n \n"),
    "index": lambda f: f.to_csv(),
    "shuffled index": lambda f: f.set_axis(np.arange(len(f)) * 7 % 11).to_csv(),
    "r row names": lambda f: f.to_csv(index_label=False),
    "counter": lambda f: f.assign(sample=range(3, 3 + len(f))).to_csv(index=False),
    "reordered": lambda f: f[["c", "a", "b"]].to_csv(index=False),
    "trailing commas": lambda f: f.to_csv(index=False).replace("\n", ",\n"),
    "trailing commas below": lambda f: (
        "a,b,c\n" + f.to_csv(index=False, header=False).replace("\n", ",\n")
    ),
    "spaces and capitals": lambda f: f.to_csv(index=False).replace(",", ", ").upper(),
}


@pytest.mark.parametrize("form", UNTIDY)
def test_an_untidy_file_gives_the_clean_result(tmp_path, frames, table_model, form):
    (path := tmp_path / "a.csv").write_bytes(UNTIDY[form](frames[0]).encode())
    np.testing.assert_array_equal(numbers_in(path), frames[0])
    result = table_model.translate(path).rename(columns=lambda name: name.strip().lower())
    pd.testing.assert_frame_equal(result[["a", "b", "c"]], table_model.translate(frames[0]))


@given(
    st.integers(0, 99),
    st.integers(1, 4),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    st.sampled_from([False, True, "numbered"]),
)
def test_any_dialect_reads_back(tmp_path_factory, seed, width, marks, header):
    if width == 1 and (header is not True or marks[0] == "\t"):
        return  # 0,5 alone on each line could as well be two columns
    values = np.random.default_rng(seed).normal(size=(8, width)) * 10.0 ** (seed % 9 - 6)
    frame = pd.DataFrame(values, columns=None if header == "numbered" else list("wxyz"[:width]))
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], header=bool(header), index=False)
    np.testing.assert_array_equal(numbers_in(path), values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1.5,2\n2.5,3\n3.5,4x\n", "row 3, column 'b' is '4x'"),
        ("a,b\n1.5,inf\n2.5,3\n3.5,4\n", "row 1, column 'b'"),
        ('a,b\n1.5,"1,234"\n2.5,3\n', "'1,234'"),
        ("a;b\n1,5;1.234\n2,5;3\n", "'1.234'"),
        ("a,b\n1,2\n3,4\n5,6\n7,8,9\n", "3 cells, not 2: 7,8,9"),
        ("a,b\n1.5,2 kg\n2.5,3 kg\n", "'2 kg'"),
        ("n,b\nx,2\ny,3\nTotal,5\n", "looks like a summary"),
        ("a,a\n1,2\n", "more than one column named a"),
        ("a,b\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        numbers_in(tmp_path / "a.csv")


def test_columns_must_match_by_name(frames, table_model):
    with pytest.raises(InputError, match="only one of the two tables: c, d"):
        tiny_fit(frames[0], frames[1].rename(columns={"c": "d"}))
    with pytest.raises(InputError, match=r"lacks the column\(s\) b"):
        table_model.translate(frames[0].drop(columns="b"))


def test_ids_and_text_pass_through_a_file_untouched(tmp_path, frames, table_model):
    texts = {"id": [f"{i * 7:03}" for i in range(40)], "note": ["NA", 'x; "y"\nz', "", " é "] * 10}
    frames[0].assign(**texts).to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    table_model.write(tmp_path / "a.csv", tmp_path / "b.csv")
    result = pd.read_csv(
        tmp_path / "b.csv", sep=";", decimal=",", dtype={"id": str}, keep_default_na=False
    )
    pd.testing.assert_frame_equal(result, table_model.translate(frames[0]).assign(**texts))


@pytest.mark.parametrize("suffix", [".tsv", ".parquet", ".h5ad"])
def test_other_formats_keep_their_row_labels(tmp_path, frames, table_model, suffix):
    frame = frames[0].set_axis(pd.Index([f"cell{i}" for i in range(40)], name="cell"))
    source, output = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    if suffix == ".h5ad":
        cells = anndata.AnnData(frame, obs=pd.DataFrame({"donor": 7}, frame.index))
        cells.X = None
        cells.X = sparse.csr_matrix(frame.to_numpy())
        cells.write_h5ad(source)
    else:
        frame.to_parquet(source) if suffix == ".parquet" else frame.to_csv(source, sep="\t")
    table_model.write(source, output)
    if suffix == ".h5ad":
        assert (anndata.read_h5ad(output).obs["donor"] == 7).all()
        result = anndata.read_h5ad(output).to_df().astype(float)
    else:
        result = (
            pd.read_parquet(output)
            if suffix == ".parquet"
            else pd.read_csv(output, sep="\t", index_col=0)
        )
    pd.testing.assert_frame_equal(result, table_model.translate(frame))


def test_unnamed_tables_keep_their_columns_by_position(frames):
    rows = np.c_[np.arange(40), frames[0]]
    result = tiny_fit(rows, rows, data={"ignore": ["2"]}).translate(rows[::-3])
    assert (result == rows[::-3]).all(0).tolist() == [True, False, True, False]
    assert tiny_fit(frames[0], rows).translate(frames[0]).columns.tolist() == ["a", "b", "c"]


def features_of(frame, **settings):
    return tiny_fit(frame, frame, 2, data=settings).scaling.columns


def test_columns_are_judged_by_their_values_as_well_as_their_names(frames, caplog):
    frame = frames[0].assign(NO=frames[1]["a"], label=[0, 1] * 20, day=[20240101, 20231231] * 20)
    assert features_of(frame.assign(count=[0, 3, 1, 1] * 10)) == ("a", "b", "c", "count", "NO")
    assert "carried through: label, day" in caplog.text


@pytest.mark.parametrize(
    "column", [{"NO": [4, 9] * 20}, {"cell_id": 0.5}, {"year": [2020, 2021] * 20}]
)
def test_a_doubtful_column_is_asked_about(frames, column):
    frame, (name,) = frames[0].assign(**column), column
    with pytest.raises(InputError, match=rf"data.include=\[{name}.*data.ignore=\[{name}"):
        features_of(frame)
    assert name in features_of(frame, include=[name]) and name not in features_of(
        frame, ignore=[name]
    )


def test_a_column_that_begins_with_blanks_is_not_passed_over(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[*"abc"])
    frame.loc[:249, "b"] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_array_equal(numbers_in(tmp_path / "a.csv"), frame)


SAVED = {
    "a.csv.gz": lambda f, p: f.to_csv(p, index=False),
    "a.xlsx": lambda f, p: f.to_excel(p, index=False, startrow=2),
    "cp1252.csv": lambda f, p: f.to_csv(p, index=False, sep=";", decimal=",", encoding="cp1252"),
    "utf16.txt": lambda f, p: f.to_csv(p, index=False, sep="\t", encoding="utf-16"),
}


@pytest.mark.parametrize("name", SAVED)
def test_exports_read_as_a_clean_file_does_and_are_written_back(
    tmp_path, frames, table_model, name
):
    SAVED[name](frames[0].assign(**{"Größe µm": "café €"}), tmp_path / name)
    np.testing.assert_array_equal(numbers_in(tmp_path / name), frames[0])
    table_model.write(tmp_path / name, tmp_path / "out")
    np.testing.assert_allclose(
        numbers_in(tmp_path / "out" / name), table_model.translate(frames[0])
    )
    assert set(read_table(tmp_path / "out" / name).frame["Größe µm"]) == {"café €"}


@pytest.mark.parametrize(
    "options", [{}, {"header": "a b c"}, {"fmt": "%12.4f"}, {"delimiter": ",", "header": "a,b,c"}]
)
def test_what_savetxt_writes(tmp_path, frames, options):
    np.savetxt(tmp_path / "a.txt", frames[0], **options)
    np.testing.assert_array_equal(numbers_in(tmp_path / "a.txt"), frames[0])
    assert read_table(tmp_path / "a.txt").names == [*("abc" if "header" in options else "012")]


def test_text_stays_text_in_a_workbook(tmp_path, frames, table_model):
    table_model.write(frames[0].assign(note="=1+1", code="007"), tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2][3:]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s")]


def test_utf8_with_only_a_few_symbols_is_not_taken_for_cp1252(tmp_path):
    rows = "".join(f"{n}.5,early,−0.{n}5\n" for n in (3, 1, 4, 1, 5, 9, 2))
    (tmp_path / "a.csv").write_text(f"dose,stage,score\n{rows}", encoding="utf-8")
    assert numbers_in(tmp_path / "a.csv")[:2].tolist() == [[3.5, -0.35], [1.5, -0.15]]


def test_seven_thousand_columns_at_full_precision(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 7000))
    np.savetxt(tmp_path / "a.csv", values, delimiter=",")
    np.testing.assert_array_equal(numbers_in(tmp_path / "a.csv"), values)


def test_what_would_not_fit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    anndata.AnnData(sparse.eye(3, 60_000, format="csr")).write_h5ad(tmp_path / "a.h5ad")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 300)
    monkeypatch.setattr("asbm.tables.files.MAX_BYTES", 200 << 20)
    tracemalloc.start()
    try:
        for name in ("a.h5ad", "a.csv.gz"):
            with pytest.raises(InputError, match="limit"):
                read_table(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_nothing_of_the_untranslated_cells_passes_as_translated(tmp_path, frames, table_model):
    cells = anndata.AnnData(frames[0].rename(str))
    cells.raw, cells.layers["counts"], cells.uns["pca"] = cells.copy(), cells.X, {"variance": 1}
    cells.obsm.update(X_pca=cells.X, spatial=cells.X[:, :2])
    cells.obsp["distances"] = sparse.eye(40, format="csr")
    cells.obs = cells.obs.assign(donor=7, total_counts=1, leiden="0")
    cells.write_h5ad(tmp_path / "a.h5ad")
    table_model.write(tmp_path / "a.h5ad", tmp_path / "b.h5ad")
    result = anndata.read_h5ad(tmp_path / "b.h5ad")
    assert result.raw is None and [*result.obsm, *result.obsp, *result.uns] == ["spatial"]
    assert "counts" not in result.layers
    assert [*result.obs] == ["donor", "untranslated_total_counts", "untranslated_leiden"]
