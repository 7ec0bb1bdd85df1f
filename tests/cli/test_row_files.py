"""--clean, --removed, --missing and several files."""

import csv
import datetime
import decimal
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustcore.cli import main

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

N, BAD = 60, [7, 21]
KEPT = [i for i in range(N) if i not in BAD]
X = np.random.default_rng(0).uniform(-1, 1, (N, 3)).round(2)
X[BAD] = [[1e6, 2e6, 3e6], [4e6, 5e6, 6e6]]
TEXTS = ["plain", " padded ", 'a "b", c', "two\r\nlines", "NA", "é; 😀"] * 10
TABLE = pa.table(
    {
        "id": 2**60 + np.arange(N),
        "text": pa.array(TEXTS).dictionary_encode(),
        "a": X[:, 0],
        "v": pa.array(list(X[:, 1:].astype(np.float32)), pa.list_(pa.float32(), 2)),
        "when": pa.array(np.arange(N), pa.timestamp("ns", "UTC")),
        "price": [decimal.Decimal(i).scaleb(-2) for i in range(N)],
        "extra": [{"blob": b"\xff", "tags": ["x"] * (i % 3)} for i in range(N)],
    },
    metadata={"origin": "a test"},
)
CELLS = [["", "zip", "Text", "a", "b", "c"]]
CELLS += [[str(i), f"0{i}", TEXTS[i], *(f"{v:+.3f}" for v in X[i])] for i in range(N)]


def save_cells(name, cells=CELLS, **options):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(cells)
    return name


def cells_of(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def records_of(name):
    return list(map(json.loads, Path(name).read_text("utf-8").splitlines()))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("robustcore.cli._read.part.BATCH_CELLS", 50)
    monkeypatch.setattr("robustcore.cli._read.parquet.BATCH_CELLS", 50)
    monkeypatch.setattr("robustcore.cli._read.join.CELLS_IN_MEMORY", 50)


def test_parquet_keeps_every_column_type_and_order(output, small_batches):
    pq.write_table(TABLE, "t.parquet", row_group_size=25)
    output("mean", "t.parquet", "--clean", "c.parquet", "--removed", "r.parquet")
    source, clean, removed = map(pq.read_table, ("t.parquet", "c.parquet", "r.parquet"))
    assert clean.schema.equals(source.schema, check_metadata=True)
    assert clean.to_pylist() == source.take(KEPT).to_pylist()
    assert removed.select(source.column_names).to_pylist() == source.take(BAD).to_pylist()
    assert removed.column_names[-3:] == ["row", "reason", "detail"]
    assert removed["row"].to_pylist() == BAD and all(removed["reason"].to_pylist())
    assert "a is 4000000" in removed["detail"][1].as_py()


def test_rare_types_come_through(output):
    columns = {"a": X[:, 0], "raw": [b"\xff"] * N, "wait": [datetime.timedelta(1, 5)] * N}
    columns["tensor"] = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((N, 1, 2)))
    if int(pa.__version__.split(".")[0]) >= 21:
        columns["view"] = pa.array(TEXTS, pa.string_view())
    pq.write_table(pa.table(columns), "t.parquet")
    output("mean", "t.parquet", "--clean", "c.parquet", "--removed", "r.csv")
    rows = pq.read_table("t.parquet").to_pylist()
    assert pq.read_table("c.parquet").to_pylist() == [rows[i] for i in KEPT]
    assert cells_of("r.csv")[1][1:4] == ["/w==", "1 day, 0:00:05", "[1.0, 1.0]"]


def test_a_pandas_frame_comes_back(output):
    frame = pd.DataFrame(X, pd.Index(np.arange(N) ** 2, name="key"), list("abc"))
    frame["size"] = pd.Categorical(["lo", "hi"] * 30, ["lo", "mid", "hi"], ordered=True)
    frame["month"] = pd.period_range("2020-01", periods=N, freq="M")
    frame.to_parquet("t.parquet")
    output("mean", "t.parquet", "--clean", "c.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("c.parquet"), frame.iloc[KEPT])


def test_parquet_as_text(output, small_batches):
    pq.write_table(TABLE, "t.parquet")
    (
        output("mean", "t.parquet", "--clean", "c.csv"),
        output("mean", "t.parquet", "--clean", "c.jsonl"),
    )
    (header, *rows), records = cells_of("c.csv"), records_of("c.jsonl")
    assert header == list(records[0]) == TABLE.column_names
    for i, row, record in zip(KEPT, rows, records, strict=True):
        expected = [2**60 + i, TEXTS[i], X[i, 0], TABLE["v"][i].as_py()]
        assert [int(row[0]), row[1], float(row[2]), json.loads(row[3])] == expected
        assert list(record.values())[:4] == expected
        assert pd.Timestamp(row[4]).value == pd.Timestamp(record["when"]).value == i
        assert row[5] == record["price"] == f"0.{i:02}"
        assert json.loads(row[6]) == record["extra"] == {"blob": "/w==", "tags": ["x"] * (i % 3)}


@pytest.mark.parametrize(("name", "delimiter"), [("c.csv", ","), ("c.tsv", "\t")])
def test_text_keeps_every_cell_as_it_was_spelt(output, small_batches, name, delimiter):
    output("mean", save_cells("t.csv"), "--exclude", "zip", "--clean", name, "--removed", "r.csv")
    assert cells_of(name, delimiter=delimiter) == [CELLS[0], *(CELLS[i + 1] for i in KEPT)]
    assert [row[:7] for row in cells_of("r.csv")[1:]] == [[*CELLS[i + 1], str(i)] for i in BAD]


@pytest.mark.parametrize(
    "text",
    ["a;b\n1,50;-2,0\n2,50;-3,0\n", "1.5,2\n2.5,3\n", "a,a\n1,2\n3,4\n"],
)
def test_a_clean_file_is_written_as_it_is(output, text):
    Path("t.csv").write_text(text)
    output("mean", "t.csv", "--clean", "c.csv", "--removed", "r.parquet")
    assert Path("c.csv").read_text() == text
    assert pq.read_table("r.parquet").shape == (0, 5)


def test_text_gets_types_that_lose_nothing(output):
    Path("t.csv").write_text(
        "id;zip;phone;n;x;ok;long;note\n"
        f"{2**60 + 1};01234;+4930;1;1.234,5;TRUE;{10**20};NA\n2;20000;+4931;NA;2,5;false;1;x\n"
        "3;30000;+4932;3;3,5;true;2;\n"
    )
    output("mean", "t.csv", "--columns", "x", "--clean", "c.parquet", "--removed", "r.parquet")
    kept = pq.read_table("c.parquet")
    table = pa.concat_tables([pq.read_table("r.parquet").select(kept.column_names), kept])
    assert table.to_pydict() == {
        "id": [2**60 + 1, 2, 3],
        "zip": ["01234", "20000", "30000"],
        "phone": ["+4930", "+4931", "+4932"],
        "n": [1, None, 3],
        "x": [1234.5, 2.5, 3.5],
        "ok": [True, False, True],
        "long": [str(10**20), "1", "2"],
        "note": ["NA", "x", None],
    }
    assert (table["n"].type, table["ok"].type) == (pa.int64(), pa.bool_())


def test_a_workbook_keeps_its_dates(output):
    days = [datetime.date(2024, 1, 1), datetime.date(2024, 2, 29)]
    times = [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 10, 30)]
    columns = {"day": days, "time": times, "a": [1.5, 2.0], "n": [1, 2]}
    pd.DataFrame(columns).to_excel("t.xlsx", index=False, engine="xlsxwriter")
    output("mean", "t.xlsx", "--clean", "c.parquet")
    assert pq.read_table("c.parquet").to_pydict() == columns


def test_json_lines_keep_their_spelling_and_nesting(output):
    lines = [f'{{"reason":"s","at":{{"a":{a:.3f}}},"v":[{b},{c}],"odd":{{}}}}' for a, b, c in X]
    Path("t.jsonl").write_text("\n\n".join(lines))
    output("mean", "t.jsonl", "--clean", "c.jsonl", "--removed", "r.jsonl")
    assert Path("c.jsonl").read_text().splitlines() == [lines[i] for i in KEPT]
    removed = records_of("r.jsonl")
    assert [(r["reason"], r["row"], r["v"]) for r in removed] == [
        ("s", i, [*X[i, 1:]]) for i in BAD
    ]
    assert all(record["reason (2)"] for record in removed)
    output("mean", "t.jsonl", "--clean", "c.parquet")
    expected = [json.loads(lines[i]) | {"odd": "{}"} for i in KEPT]
    assert pq.read_table("c.parquet").to_pylist() == expected


def test_a_word_for_no_value_leaves_a_json_column_numeric(output):
    Path("t.jsonl").write_text("".join(json.dumps({"a": a}) + "\n" for a in [1, "NA", 2.5, 3]))
    output("mean", "t.jsonl", "--clean", "c.parquet")
    assert pq.read_table("c.parquet")["a"].to_pylist() == [1, 2.5, 3]


def test_an_array_keeps_its_type(output, small_batches):
    np.save("t.npy", X.astype(">f4"))
    output("mean", "t.npy", "--columns", "0,2", "--clean", "c.parquet")
    assert_array_equal(pd.read_parquet("c.parquet"), X[KEPT].astype(np.float32), strict=True)


def test_text_stays_text_and_numbers_stay_numbers(output):
    formulas = ["=1+1", "@SUM(A1)", "-1-2", "+cmd", "\t=1", "+49 30 1234"]
    others = ["-5", "-1.5e3", "-", "-5%", "a-b", "x;=1+1"]
    rows = [["=name", "a"], *([text, "-1.50"] for text in formulas + others)]
    told = output("mean", save_cells("t.csv", rows), "--clean", "c.csv")
    assert cells_of("c.csv") == [[f"'{t}", a] for t, a in rows[:7]] + rows[7:]
    assert '"x;=1+1"' in Path("c.csv").read_text() and "given a leading ': 7" in told
    output("mean", "t.csv", "--clean", "c.parquet")
    assert pq.read_table("c.parquet")["=name"].to_pylist() == formulas + others


@pytest.mark.parametrize("target", ["c.csv", "c.parquet", "c.jsonl"])
@pytest.mark.parametrize("source", ["t.csv", "t.parquet", "t.jsonl"])
def test_wild_and_coded_cells_become_empty(output, small_batches, source, target):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"w": 1 + np.arange(90) % 2, "a": rng.uniform(size=90).round(3)})
    frame = frame.assign(n=rng.integers(0, 9, 90), text="some")
    frame.loc[3, "a"], frame.loc[80, "n"] = 1e7, -1
    frame.to_csv("t.csv", index=False), frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    output("mean", source, "--cells", "--missing", "-1,-200", "--weight", "w", "--clean", target)
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(target[2:])
    clean = read(target) if read else pd.DataFrame(records_of(target))
    pd.testing.assert_frame_equal(clean, frame.replace({1e7: np.nan, -1: np.nan}))
    assert not target.endswith("parquet") or pq.read_table(target)["n"].type == pa.int64()


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda entry: pa.list_(entry, 3)])
def test_a_wild_entry_of_a_list_becomes_null(output, small_batches, kind):
    lists = np.random.default_rng(0).uniform(size=(90, 3)).tolist()
    lists[40][1] = 1e9
    column = pa.array(lists, kind(pa.field("element", pa.float64(), nullable=False)))
    pq.write_table(pa.table({"v": column}), "t.parquet")
    Path("t.jsonl").write_text("".join(json.dumps({"at": {"v": v}}) + "\n" for v in lists))
    output("mean", "t.parquet", "--cells", "--clean", "c.parquet")
    output("mean", "t.jsonl", "--cells", "--clean", "c.jsonl")
    lists[40][1] = None
    assert pq.read_table("c.parquet")["v"].to_pylist() == lists
    assert type(pq.read_table("c.parquet")["v"].type) is type(column.type)
    assert [record["at"]["v"] for record in records_of("c.jsonl")] == lists


def test_codes_all_over_a_table_are_emptied_unasked_and_counted(output):
    rng = np.random.default_rng(0)
    coded = rng.random((200, 30)) < 0.05
    np.savetxt("t.csv", np.where(coded, -9999, rng.uniform(size=coded.shape)), "%.3f", ",")
    text = output("mean", "t.csv", "--clean", "c.parquet")
    assert f"Cells left out: {coded.sum()}\n  column {coded.sum(0).argmax()} is -9999" in text
    assert (pd.read_parquet("c.parquet").isna() == coded).all(axis=None)


def test_codes_match_by_value_or_as_words(output):
    Path("t.csv").write_text("a\n1\n-999.0\n2\nN.D.\n3\n4\n-200\n")
    found = output("mean", "t.csv", "--missing", "-999,n.d.", "--missing", "-200,5", "--json")
    assert (found["mean"], found["outliers"]) == ({"a": 2.5}, [1, 3, 6])
    assert found["notes"][0] == "cells taken as missing: -999 (1), -200 (1), 5 (0)"
    np.save("t.npy", np.array([1, 2, -99.9, 3], np.float32))
    before = Path("t.npy").read_bytes()
    assert output("mean", "t.npy", "--missing", "-99.9", "--json")["plain_mean"] == {"0": 2}
    assert Path("t.npy").read_bytes() == before


def test_several_files_are_one_table_and_a_bad_one_is_named(output):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(100, 2)), columns=["a", "b"])
    frame.insert(0, "id", np.r_[0:40, 0:10, 0:50])
    frame.loc[40:49, "a"] += 1000
    frame.loc[52:54, "a"] += 1000
    frame[:40].to_csv("mon.csv", index=False, sep=";", decimal=",")
    frame[40:50].to_parquet("tue.parquet")
    frame[50:].rename(columns=str.upper).iloc[:, ::-1].assign(by="Li").to_csv(
        "wed.csv", index=False
    )
    Path("thu.csv").write_text("id,a,b\n")
    files = ["mon.csv", "tue.parquet", "wed.csv", "thu.csv"]
    found = output("mean", *files, "--json", "--clean", "c.csv", "--removed", "r.jsonl")
    kept = frame[frame["a"] < 2].reset_index(drop=True)
    assert found["mean"] == pytest.approx(kept[["a", "b"]].mean().to_dict())
    assert [file["n_outliers"] for file in found["files"]] == [0, 10, 3]
    pd.testing.assert_frame_equal(pd.read_csv("c.csv").drop(columns="by"), kept)
    assert pd.read_csv("c.csv")["by"].isna().tolist() == [True] * 40 + [False] * 47
    assert [r["file"] for r in records_of("r.jsonl")] == ["tue.parquet"] * 10 + ["wed.csv"] * 3
    told = output("mean", *files)
    assert "all of tue.parquet" in told and "3 of the 50 in wed.csv: its rows 2 to 4" in told


def test_files_that_do_not_belong_together_are_refused(refusal, output):
    Path("a.csv").write_text("x,y\n1,2\n3,4\n"), Path("b.csv").write_text("x,z\n1,2\n3,oops\n")
    assert "only one of b.csv and a.csv has the column 'y'" in refusal("mean", "a.csv", "b.csv")
    assert output("mean", "a.csv", "b.csv", "--exclude", "y,z", "--json")["mean"] == {"x": 2}
    assert "count twice" in refusal("mean", "a.csv", "./a.csv")
    Path("b.csv").write_text("x,y\n1,2\n3,oops\n")
    assert "b.csv: line 3, column 'y'" in refusal("mean", "a.csv", "b.csv")


def test_no_input_is_replaced(refusal, capsys):
    save_cells("a.csv"), save_cells("b.csv"), Path("t").mkdir()
    pq.write_table(TABLE, "linked.parquet"), Path("t/0.parquet").symlink_to("../linked.parquet")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for flag in ("--clean", "--removed"):
        assert "it is the input" in refusal("mean", "a.csv", "b.csv", flag, "b.csv")
        assert "it is the input" in refusal("mean", "t", flag, "linked.parquet")
        assert "part of the input" in refusal("mean", "t", flag, "t/clean.parquet")
        assert "must end in .parquet" in refusal("mean", "a.csv", flag, "c.xlsx")
        with pytest.raises(SystemExit, match="2"):
            main(["mean", flag, "a.csv", "b.csv"])
        assert "would replace a.csv" in capsys.readouterr().err
    assert "same file" in refusal("mean", "a.csv", "--clean", "c.csv", "--removed", "./c.csv")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_outputs_appear_together_or_not_at_all(refusal, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("robustcore.cli._write.write_json_lines", full_disk)
    Path("c.csv").write_text("old")
    argv = ["--rows", "rows.csv", "--clean", "c.csv", "--removed", "r.jsonl"]
    assert "No space" in refusal("mean", save_cells("t.csv"), *argv)
    assert (sorted(os.listdir()), Path("c.csv").read_text()) == (["c.csv", "t.csv"], "old")


def test_a_file_that_changes_between_passes_is_refused(refusal, monkeypatch):
    from robustcore import fit_mean

    def fit_and_change(*args, **options):
        pq.write_table(TABLE.take(np.arange(N)[::-1]), "new"), os.replace("new", "t.parquet")
        return fit_mean(*args, **options)

    monkeypatch.setattr("robustcore.cli._mean.fit_mean", fit_and_change)
    pq.write_table(TABLE, "t.parquet")
    assert "changed while it was read" in refusal("mean", "t.parquet", "--clean", "c.parquet")
    assert os.listdir() == ["t.parquet"]


def test_parquet_is_streamed_even_from_one_row_group(output, monkeypatch):
    monkeypatch.setattr("robustcore.cli._read.parquet.BATCH_CELLS", 1 << 16)
    rows = np.random.default_rng(0).random((80_000, 128), np.float32)
    rows[:800] += 100
    column = pa.FixedSizeListArray.from_arrays(rows.ravel(), 128)
    pq.write_table(pa.table({"v": column}), "t.parquet", use_dictionary=False, compression="none")
    in_arrow, batches = [pa.total_allocated_bytes()], pq.ParquetFile.iter_batches

    def watched(*args, **options):
        for batch in batches(*args, **options):
            in_arrow.append(pa.total_allocated_bytes())
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", watched)
    tracemalloc.start()
    try:
        found = output("mean", "t.parquet", "--json", "--clean", "c.parquet")
        in_python = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(list(found["mean"].values()), rows[800:].mean(axis=0, dtype=float), 1e-5)
    assert pq.read_metadata("c.parquet").num_rows == 79_200
    assert in_python + max(in_arrow[1:]) - in_arrow[0] < rows.nbytes / 2
