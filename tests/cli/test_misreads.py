"""Files that hold more, or less, than they seem to."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

FRAME = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (24, 2)).round(3), columns=["a", "b"])
MEAN = pytest.approx(FRAME.mean().to_dict())


@pytest.fixture
def report(output):
    return lambda *argv: output("mean", *argv, "--json", "--eps", "0")


def part(frame, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path, **options)


def saved(text, name="t.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_linked_partitions_are_read_once(report, refusal):
    part(FRAME[:8], "t/k=1/0.parquet"), part(FRAME[8:], "elsewhere/0.parquet")
    Path("t/k=2").symlink_to("../elsewhere")
    Path("t/current").symlink_to("k=1"), Path("t/k=1/up").symlink_to("..")
    found = report("t", "--by", "k")
    assert {k: group["n_rows"] for k, group in found["groups"].items()} == {"1": 8, "2": 16}
    assert report("t")["mean"] == MEAN
    Path("t/k=3").symlink_to("../unmounted")
    assert "unmounted: No such file" in refusal("mean", "t")


@pytest.mark.parametrize("name", ["1.parquet.gzip", "1.parquet.gz", "1.PARQUET.snappy", "000001_0"])
def test_parts_are_read_under_any_usual_name(report, name):
    part(FRAME[:8], "t/0.parquet"), part(FRAME[8:], f"t/{name}", compression="gzip")
    part(FRAME[:8], "t/0.parquet.bak"), part(FRAME[:0], "t/empty.parquet")
    found = report("t")
    assert found["mean"] == MEAN and "and not 0.parquet.bak" in found["notes"][0]
    assert "parquet" not in name.lower() or report(f"t/{name}")["n_rows"] == 16


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Iceberg", "metadata/00001-a.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_a_table_that_keeps_old_rows_is_refused_by_name(refusal, kind, log):
    files = ["lake/t/data/k=1/old.parquet", "lake/t/data/k=1/new.parquet"]
    for name in files:
        part(FRAME, name)
    Path("lake/t", log).parent.mkdir(), Path("lake/t", log).touch()
    Path("link").symlink_to("lake/t/data/k=1")
    for sources in (["lake/t"], ["lake/t/data/k=1"], ["lake"], ["link"], files):
        assert f"{kind} table" in refusal("mean", *sources)


def test_a_partition_without_a_value_is_empty(report):
    part(FRAME[:8], "t/k=a%3Db/0.parquet"), part(FRAME[8:], "t/k=__HIVE_DEFAULT_PARTITION__/0.pq")
    found = report("t", "--by", "k", "--clean", "out.parquet")
    assert {k: group["n_rows"] for k, group in found["groups"].items()} == {"": 16, "a=b": 8}
    assert pq.read_table("out.parquet")["k"].to_pylist() == [None] * 16 + ["a=b"] * 8


def test_parts_may_differ_in_their_index_and_encoding(report):
    frame = FRAME.assign(kind=list("xyz") * 8)
    part(frame[:8], "t/0.parquet")
    part(frame[8:16].set_axis([9, 3, 4, 1, 7, 8, 20, 0]), "t/1.parquet")
    part(frame[16:].astype({"kind": "category"}), "t/2.parquet")
    assert report("t", "--clean", "out.parquet")["mean"] == MEAN
    assert pq.read_table("out.parquet").to_pydict() == frame.to_dict("list")


def test_merged_labels_hold_for_all_their_rows(report):
    frame = FRAME.assign(site=np.repeat(["north", "south"], 12), year=np.repeat([7, 8, 9, 7], 6))
    frame = frame.assign(plot=list("pqrstu") * 4).set_index(["site", "year", "plot"])
    with pd.ExcelWriter("t.xlsx", engine="xlsxwriter") as book:
        frame.to_excel(book, startrow=2, startcol=1)
        book.sheets["Sheet1"].merge_range("B1:F1", "Yields")
    expected = frame.groupby(["site", "year"], sort=False).mean()
    found = report("t.xlsx", "--by", "site,year")["mean"]
    assert list(found) == ["north, 7", "north, 8", "south, 9", "south, 7"]
    assert_allclose(pd.DataFrame(found).T, expected)


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("delimiter", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("names", ["{}", "row{}"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_what_r_writes_has_row_names_first(report, quote, delimiter, names, columns):
    rows = [[f"{quote}{name}{quote}" for name in columns]]
    for i, values in enumerate(FRAME[columns].to_numpy(), 1):
        rows.append([f"{quote}{names.format(i)}{quote}", *map(str, values)])
    found = report(saved("".join(delimiter.join(row) + "\n" for row in rows)))
    assert found["mean"] == pytest.approx(FRAME[columns].mean().to_dict())
    assert (found["n_rows"], list(found["skipped_columns"])) == (24, ["0"])


def test_what_r_writes_may_hold_text_and_gaps(report):
    text = '"car" "mpg" "hp"\n"A 1" "x, y" 21 110\n"B" "z" 23 NA\n"C" "w" 25 130\n'
    assert report(saved(text), "--cells")["mean"] == {"mpg": 23, "hp": 120}


@pytest.mark.parametrize(
    "text", ["a,b\n1,5,2\n2,5,3\n", "a;b\nx;1;2\nx;3;4\n", "a;b\n1.5;1;2\n2.5;3;4\n"]
)
def test_rows_that_are_just_too_long_get_no_row_names(refusal, text):
    assert "more cells" in refusal("mean", saved(text))


@pytest.mark.parametrize("head", ["", "weight\n"])
def test_a_column_of_decimal_commas_is_not_split(report, refusal, head):
    saved(head + "1,5\n2,25\n-3,75\n1.204\n")
    assert "--decimal comma" in refusal("mean", "t.csv")
    assert list(report("t.csv", "--decimal", "comma")["plain_mean"].values()) == [301]


def test_two_columns_of_integers_can_be_stated(report):
    assert report(saved("1,5\n3,7\n"), "--delimiter", ",")["mean"] == {"0": 2, "1": 6}


def test_half_an_emoji_costs_nothing(report):
    texts = ["cut \ud83d", "\ude00 cut", "whole \U0001f600", "a path \\ud83d"]
    lines = [json.dumps({"text": text, "a": k}) + "\n" for k, text in enumerate(texts)]
    found = report(saved("".join(lines), "t.jsonl"), "--clean", "out.jsonl", "--rows", "rows.csv")
    assert found["mean"] == {"a": 1.5} and Path("out.jsonl").read_text() == "".join(lines)
    report("t.jsonl", "--clean", "out.parquet")
    mended = ["cut \ufffd", "\ufffd cut", *texts[2:]]
    assert pq.read_table("out.parquet")["text"].to_pylist() == mended


def with_totals(label, on_top=False):
    frame = FRAME.assign(kind="item", site=np.repeat(list("NESW"), [10, 10, 1, 3]))
    blocks = []
    for site, rows in frame.groupby("site", sort=False):
        total = pd.DataFrame([rows[["a", "b"]].sum().round(2)]).assign(site=label.format(site))
        blocks += [total, rows] if on_top else [rows, total]
    return pd.concat([*blocks, pd.DataFrame([FRAME.sum()]).assign(site="Total")])


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "TOTAL {}", "Total", "Zwischensumme"])
def test_subtotals_are_left_out_and_named(report, label, on_top):
    with_totals(label, on_top).to_csv("t.csv", index=False)
    found = report("t.csv")
    assert (found["mean"], found["n_rows"]) == (MEAN, 24)
    assert f"line {2 if on_top else 12} is called {label.format('N')!r}" in found["notes"][0]


def test_a_subtotal_does_not_end_a_short_table(report):
    found = report(saved("g,a\nx,1\nx,2\nx total,3\ny,4\ny,5\ny total,9\n"))
    assert (found["mean"], found["n_rows"]) == ({"a": 3}, 4)


def test_a_firm_called_total_is_no_total(report):
    FRAME.assign(firm=["Shell", "Total", "BP"] * 8).to_csv("t.csv", index=False)
    found = report("t.csv")
    assert found["mean"] == MEAN and "'Total', but sums no rows" in found["notes"][0]


def test_reviews_that_speak_of_totals_are_data(report):
    rng = np.random.default_rng(0)
    texts = [f"{word} waste, {i}" for i, word in enumerate(rng.choice(["total", "some"], 400))]
    pd.DataFrame({"text": texts, "stars": rng.integers(1, 6, 400)}).to_csv("t.csv", index=False)
    assert report("t.csv")["n_rows"] == 400


COUNT = np.arange(24)
SCATTERED = np.random.default_rng(1).permutation(np.arange(11_000, 59_000, 2000))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("id", COUNT, "an id"),
        ("PassengerId", SCATTERED, "an id"),
        ("order_id", COUNT.clip(2), "an id"),
        ("tweet ID", 2**60 + COUNT, "an id"),
        ("No", COUNT + 1, "an id"),
        ("Unnamed: 0", COUNT, "an id"),
        ("Date", 45000 + COUNT // 2, "a date"),
        ("shipDate", 45000.5 + COUNT, "a date"),
        ("order_day", 45000 + COUNT, "a date"),
        ("date", 20240101 + COUNT, "a date"),
        ("created_at", 1_700_000_000 + 60 * COUNT, "a date"),
        ("paid", SCATTERED, None),
        ("NO", SCATTERED, None),
        ("ID", COUNT / 7, None),
        ("inner id", COUNT % 3, None),
        ("updates", 45000 + COUNT, None),
        ("days", COUNT, None),
        ("response_time", SCATTERED, None),
        ("steps per day", 45000 + COUNT, None),
        ("sales_to_date", 45000 + COUNT, None),
    ],
)
def test_ids_and_dates_are_left_out_unless_asked_for(report, name, values, reason):
    frame = FRAME.assign(**{name: values})
    frame.to_csv("t.csv", index=False), frame.to_parquet("t.parquet")
    for file in ("t.csv", "t.parquet"):
        found = report(file)
        assert found["skipped_columns"] == ({name: reason} if reason else {})
        assert (name in found["mean"]) == (reason is None)
    asked = report("t.csv", "--columns", name)["mean"]
    assert asked == pytest.approx({name: np.mean(values)})


def test_a_last_row_without_values_is_no_footnote(output):
    found = output("mean", saved("id,a,b\n1,1,2\n2,2,3\n3,3,4\n4,,\n"), "--json")
    assert (found["n_rows"], found["outliers"]) == (4, [3])
