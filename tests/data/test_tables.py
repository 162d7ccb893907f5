import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import tiny_fit

from asbm import InputError
from asbm.data.columns import choose_features, locate
from asbm.data.settings import DataSettings
from asbm.data.tables import read_table


def numbers_in(path):
    table = read_table(path)
    return table.numbers(locate(table, choose_features(table, table, DataSettings())))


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
        ("a,b\n1.5,2\n2.5,\n3.5,4\n", "row 2, column 'b' is blank"),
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
        result = anndata.read_h5ad(output).to_df()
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
