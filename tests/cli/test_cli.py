import csv
import gzip
import io
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import fit_mean
from robustcore._common.files import write_csv
from robustcore.cli import main
from robustcore.shift import fit_line

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

X = np.random.default_rng(0).normal([1700, 0, 5], [80, 1, 1], (40, 3)).round(2)
X[[7, 21]] *= 1000
FIT = fit_mean(X)
MEAN = dict(zip(["mass", "tilt", "age"], FIT.mean, strict=True))
LINES = ["id,mass,tilt,age", *(f"s{i},{a},{b},{c}" for i, (a, b, c) in enumerate(X))]
CLEAN = "\n".join(LINES) + "\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))
NUMBERS = "".join(line.split(",", 1)[1] + "\n" for line in LINES)
GROUPED = "id;mass;tilt;age\n" + "".join(f"s;{a:,};{b:,};{c:,}\n" for a, b, c in X.tolist())


def saved(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def european(text):
    return text.replace(",", ";").replace(".", ",")


def with_line(k, line):
    return "\n".join([*LINES[: k - 1], line, *LINES[k:]])


SAME_TABLE = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": european(CLEAN),
    "decimal commas, no text": european(NUMBERS),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "title": "Samples, by mass\nYear,2024\n\n" + CLEAN,
    "padded title": "Samples,,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + european(CLEAN),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n", 9),
    "spare delimiters": CLEAN.replace("\n", ",\n"),
    "ids like comments": CLEAN.replace("\ns1", "\n#1"),
    "units": CLEAN.replace("\n", "\n,g,deg,years\n", 1),
    "units and a dash": CLEAN.replace("\n", "\n,$,-,\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n,-,-,-\n", 1),
    "totals and means": CLEAN + "Total,{:.2f},{:.2f},{:.2f}\nMean,1,2,3".format(*X.sum(axis=0)),
    "one total": CLEAN + f"Sum,{X[:, 0].sum():.2f},,\n",
    "joined end to end": CLEAN.replace("\ns20,", f"\n{LINES[0]}\ns20,"),
    "footnote": NUMBERS + "\nMeasured in May\n",
    "totals": CLEAN + "Total,{:.2f},{:.2f},{:.2f}\n".format(*X.sum(axis=0)),
    "rounded totals, and a mean": CLEAN + f"Total,{X[:, 0].sum():.0f},,{X[:, 2].mean():.1f}\n",
    "line breaks in a cell": CLEAN.replace("s3,", '"s\n""3"", b",'),
    "quotes within a line": CLEAN.replace("s3,", '"s" 3,').replace("s4,", 's 4",'),
    "true minus signs": CLEAN.replace("-", "\u2212"),
    "thousands": GROUPED,
    "thousands, decimal commas": GROUPED.translate(str.maketrans(",.", ".,")),
    "row labels": "".join(f"{i or ''},{line}\n" for i, line in enumerate(LINES)),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_gives_one_result_however_it_was_saved(output, text):
    report = output("mean", saved(text), "--json")
    assert report["mean"] == pytest.approx(MEAN, rel=1e-12)
    assert (report["n_rows"], report["outliers"]) == (40, [7, 21])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN.replace(",", " "), ["--delimiter", " "]),
        ("1,2,3,4\n" + CLEAN, ["--skip", "1"]),
        (CLEAN.replace("\ns", "\n"), ["--exclude", "ID"]),
        (CLEAN.replace("\ns", "\n"), ["--columns", "Mass,t*", "--columns", "age"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_options_read_what_cannot_be_guessed(output, content, options):
    assert output("mean", saved(content), "--json", *options)["mean"] == pytest.approx(MEAN)


@pytest.mark.parametrize("first", ["", "0,1,2\n"])
def test_columns_without_names_are_numbered(output, first):
    report = output("mean", saved(first + NUMBERS.split("\n", 1)[1]), "--json")
    assert report["mean"] == pytest.approx(dict(zip("012", FIT.mean, strict=True)))
    assert report["n_rows"] == 40


@pytest.mark.parametrize(
    ("content", "options", "mean"),
    [
        (",0\n0,1.5\n1,2.5\n", [], {"0": 2}),
        (",0\nx,1.5\ny,2.5\n", [], {"0": 2}),
        (",0,1\n0,5,7\n1,3,9\n", [], {"0": 4, "1": 8}),
        ('n,a\n"Li, J",1.125\n"Wu, K",2.125\n', [], {"a": 1.625}),
        ("a  b\n1   5\n3  7\n", ["--delimiter", " "], {"a": 2, "b": 6}),
        ("n;kind;a\nx1;u;1,5\nx2;v;2,5\n", [], {"a": 2}),
        ("x;u;1,5\ny;v;2,5\n", [], {"2": 2}),
        ("# made here, today\na,b\n1,2\n3,4\n", [], {"a": 2, "b": 3}),
        ("id,a\nx,1\ny,3\nTotal,4\n", [], {"a": 2}),
        ("a\n1,5\n2,5\n", ["--decimal", "comma"], {"a": 2}),
        ('a,b\n"1,5",1\n"2,5",3\n', ["--decimal", "comma"], {"a": 2, "b": 2}),
        ("a\n1 500\n2 500\n", ["--delimiter", ";"], {"a": 2000}),
        ("id,a\nw,1\nx,2\ny,3\nz,2\nTotal,8\n", [], {"a": 2}),
        ("id,a\nw,1\nx,0\ny,0\nz,1\n", ["--eps", "0"], {"a": 0.5}),
    ],
)
def test_narrow_tables(output, content, options, mean):
    assert output("mean", saved(content), "--json", *options)["mean"] == pytest.approx(mean)


UNCLEAR = {
    "line 6, column 'tilt': 'oops' is not a number": with_line(6, "s,1,oops,3"),
    "line 9, column 'tilt'": "Title\n\n\n" + with_line(6, "s,1,oops,3"),
    "line 4, column 'a'": "a\n1\n\noops\n2\n",
    "line 2, column 'b': '$1.50'": "a,b\n1,$1.50\n2,$2.50\n",
    "line 6 has more cells": with_line(6, "s,1,2,3,4"),
    "line 30002 has more": "a,b\n" + "1.5,2\n" * 30_000 + "1,2,3\n",
    "line 30002 leaves a quote open": "a,b\n" + "1.5,2\n" * 30_000 + '"1,2\n' + "1.5,2\n" * 9,
    "line 4 leaves a quote open": CLEAN.replace("s2,", '"s2,').replace("s9,", '"s9,'),
    "line 41 leaves a quote open": with_line(41, '"s,1,2,3'),
    "100,001 columns are more than the 100,000": "1," * 100_000 + "1\n",
    "line 2 has far more cells": "a\n" + "," * 90_000 + "\n1" * 1000,
    "--decimal": "a;b\n1,234;5\n2,345;6\n",
    "--header or --no-header": "2019,2020,2021\n1.5,2,3\n4,5,7\n",
    "counts up from 2000": "land,2000,2005,2010\nx,1990,2100,2300\ny,1800,2000,2500\n",
    "'10 200.5' could be one number or several": "a b\n10 200.5\n30 400.1\n",
    "--encoding": "é,b\n1,2\n".encode("cp1252"),
    "no column of numbers": "a,b\nx,y\n",
    "no rows": "a,b\n",
    "is empty": "",
    "--exclude b (2)": "a,b\n1,\n2,NA\n3,4\n",
}


@pytest.mark.parametrize(("words", "content"), UNCLEAR.items(), ids=UNCLEAR)
def test_an_unclear_file_is_refused_with_its_cause(refusal, words, content):
    assert words in refusal("mean", saved(content))


@pytest.mark.parametrize("options", [[], ["--delimiter", " "]])
def test_what_numpy_saves_keeps_its_names(output, options):
    np.savetxt("t.txt", X, header="mass tilt age")
    assert output("mean", "t.txt", "--json", *options)["mean"] == pytest.approx(MEAN)


def test_the_decimal_mark_can_be_stated(output):
    saved("a;b\n1,250;5\n2,250;6\n")
    for mark, mean in [("comma", 1.75), ("point", 1750)]:
        assert output("mean", "t.csv", "--json", "--decimal", mark)["mean"]["a"] == mean


@pytest.mark.parametrize(
    ("cell", "options"), [("", []), ("N/A", []), ("#DIV/0!", []), ("x", ["--lenient"])]
)
def test_a_missing_cell_costs_its_row(output, cell, options):
    report = output("mean", saved(with_line(2, f"s,1,{cell},3")), "--json", *options)
    step = {key: report["steps"][0][key] for key in ("reason", "rows", "weight", "distance")}
    assert step == {"reason": "non-finite", "rows": [0], "weight": 1, "distance": None}


def test_repeated_names_and_booleans_are_kept(output):
    report = output("mean", saved("a,a,ok\n1,3,TRUE\n2,4,false\n"), "--json")
    assert report["mean"] == {"a": 1.5, "a (2)": 3.5, "ok": 0.5}


def test_the_manual_shows_what_is_printed(output):
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    shown = manual.split("$ cat samples.csv\n")[1].split("```")[0]
    table, run, removed = re.split(r"\$ robustcore |\$ cat removed.csv\n", shown)
    command, report = run.split("\n", 1)
    saved(table, "samples.csv")
    assert (output(*command.split()), Path("removed.csv").read_text()) == (report, removed)


def test_the_report_tells_all(output):
    text = output("mean", saved(CLEAN.replace("id", "i\x1bd")), "--eps", "0.1")
    bound = fit_mean(X, eps=0.1).error_bound(0.1)
    for words in (f"{MEAN['mass']:.8g}", r"i\x1bd (text)", "2 of 40", "7, 21", f"{bound:.4g}"):
        assert words in text


@pytest.mark.parametrize("name", ["t[1].csv", "t?.csv", "it's.CSV", "t.csv.gz"])
def test_a_name_is_only_a_name(output, name):
    if "?" in name and sys.platform == "win32":
        pytest.skip("not a valid name")
    saved("mass,tilt,age\n1,2,4\n", "t1.csv")
    saved(gzip.compress(CLEAN.encode()) if name.endswith("gz") else CLEAN, name)
    assert output("mean", name, "--json")["mean"] == pytest.approx(MEAN)


def test_rows_that_quotes_may_have_swallowed_are_pointed_out(output):
    dittos = saved(CLEAN.replace("s2,", '",').replace("s3,", '",'))
    assert "quotes join lines 4 to 5" in output("mean", dittos)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_gene_table_takes_little_memory():
    counts = np.random.default_rng(0).poisson(50, (6, 22_000))
    pd.DataFrame(counts).add_prefix("gene").to_csv("t.csv", index=False)
    # In a process of its own, the peak is this table's.
    code = (
        "import sys; from robustcore.cli import main\n"
        "main(['mean', 't.csv', '--json', '--eps', '0'])\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert_allclose(list(json.loads(done.stdout)["mean"].values()), counts.mean(axis=0))
    assert int(done.stderr) < 500_000  # kB


def test_a_long_name_is_shortened_only_in_text(output):
    names = [f"How {'very ' * 30}{word} {'much ' * 30}is it?" for word in ("good", "bad")]
    saved(",".join(names) + ",c\n1,2,7\n3,4,9\n")
    table = output("mean", "t.csv").split("\n\n")[1].splitlines()
    assert [line.split()[-5] for line in table[1:]] == ["2", "3", "8"]
    assert len(table[0].partition("  standard error")[0]) < 70
    assert list(output("mean", "t.csv", "--json")["mean"]) == [*names, "c"]


def test_parquet_with_text_lists_and_nulls(output, refusal):
    mass = pa.array(map(str, X[:, 0])).cast(pa.decimal128(12, 2))
    pq.write_table(pa.table({"id": FRAME["id"], "mass": mass, "v": list(X[:, 1:])}), "t.parquet")
    report = output("mean", "t.parquet", "--json")
    assert report["mean"] == pytest.approx(
        dict(zip(["mass", "v[0]", "v[1]"], FIT.mean, strict=True))
    )
    assert report["skipped_columns"] == {"id": "text"}
    holes = {"a": [1, None, 3, 2, 9], "v": [[2], [9], [4], [3], None], "w": [[1], [], [], [], []]}
    pq.write_table(pa.table(holes), "n.parquet")
    assert "lists of 0 to 1 numbers" in refusal("mean", "n.parquet")
    assert output("mean", "n.parquet", "--json", "--exclude", "w")["mean"] == {"a": 2, "v[0]": 3}
    assert "holds text" in refusal("mean", "t.parquet", "--columns", "id")
    assert "bad.parquet" in refusal("mean", saved(CLEAN, "bad.parquet"))


def test_what_pandas_stores_as_integers_is_not_averaged(output):
    frame = FRAME.assign(
        serial=np.arange(40) ** 2,
        wait=pd.to_timedelta(np.arange(40), "s"),
        month=pd.period_range("2020-01", periods=40, freq="M"),
    )
    frame.set_index("serial").to_parquet("t.parquet")
    report = output("mean", "t.parquet", "--json", "--rows", "rows.csv")
    assert report["mean"] == pytest.approx(MEAN)
    assert report["skipped_columns"].keys() == {"id", "serial", "wait", "month"}
    assert pd.read_csv("rows.csv")["serial"].tolist() == frame["serial"].tolist()


def test_a_folder_of_parts_is_one_table(output, refusal):
    for k in range(20):
        Path(folder := f"t/half={k // 10}").mkdir(parents=True, exist_ok=True)
        FRAME[2 * k : 2 * k + 2].to_parquet(f"{folder}/part.{k + 5}.parquet")
    saved("", "t/_SUCCESS"), saved("", "t/half=0/.part.5.parquet.crc"), saved("", "t/README.md")
    report = output("mean", "t", "--json")
    assert report["mean"] == pytest.approx(MEAN)
    assert (report["outliers"], list(report["skipped_columns"])) == ([7, 21], ["id", "half"])
    FRAME.drop(columns="age").to_parquet("t/half=1/z.parquet")
    assert "z.parquet and t/half=0/part.5.parquet has the column 'age'" in refusal("mean", "t")
    saved("cut", "t/half=1/z.parquet")
    assert "z.parquet: not readable" in refusal("mean", "t")
    Path("t/_delta_log").mkdir()
    assert "Delta" in refusal("mean", "t")


def test_parts_may_differ_in_the_type_of_a_number(output):
    Path("t").mkdir()
    for k, column in enumerate([[1], [2.5], [None], [2.5]]):
        pq.write_table(pa.table({"a": column}), f"t/{k}.parquet")
    assert output("mean", "t", "--json", "--eps", "0")["mean"] == {"a": 2}


def test_a_workbook(output, refusal):
    with pd.ExcelWriter("t.xlsx", engine="xlsxwriter") as book:
        book.book.add_worksheet("Cover").write_row(0, 0, ["Year", 2024])
        dated = FRAME.assign(day=pd.date_range("2024-01-01", periods=40))
        dated.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        book.sheets["Data"].write("B2", "Samples, by mass")
        book.sheets["Data"].write_row("B45", ["Total", *X.sum(axis=0)])
        pd.DataFrame({"a": [1.125, 2.125]}).to_excel(book, sheet_name="Small")
        pd.DataFrame({"a": [1.125, "2,125"]}).to_excel(book, sheet_name="Typed", startrow=2)
        book.book.add_worksheet("Blank")
    report = output("mean", "t.xlsx", "--json")
    assert report["mean"] == pytest.approx(MEAN)
    assert (report["n_rows"], list(report["skipped_columns"])) == (40, ["id", "day"])
    assert "read the sheet 'Data'" in report["notes"][0] and "line 45" in report["notes"][-1]
    assert output("mean", "t.xlsx", "--json", "--sheet", "Small")["mean"] == {"a": 1.625}
    typed = ["mean", "t.xlsx", "--sheet", "Typed"]
    assert "line 5, column 'a': '2,125'" in refusal(*typed)
    assert output(*typed, "--json", "--decimal", "comma")["mean"] == {"a": 1.625}
    assert "is empty" in refusal("mean", "t.xlsx", "--sheet", "Blank")
    assert "--sheet takes 'Cover', 'Data'" in refusal("mean", "t.xlsx", "--sheet", "Nope")


def test_json_lines(output, refusal):
    records = [{"id": "s", "at": {"mass": str(a)}, "v": [b, c]} for a, b, c in X.tolist()]
    records[3] = dict(reversed(records[3].items()), remark="late key")
    text = "\n\n".join(map(json.dumps, records))
    report = output("mean", saved(text, "t.jsonl"), "--json")
    assert report["mean"] == pytest.approx(
        dict(zip(["at.mass", "v[0]", "v[1]"], FIT.mean, strict=True))
    )
    assert report["outliers"] == [7, 21]
    assert list(output("mean", "t.jsonl", "--json", "--exclude", "v")["mean"]) == ["at.mass"]
    holes = '{"a": NaN}\n{"a": 1}\n{"a": 2}\n{"a": 3}\n{"a": null}\n'
    report = output("mean", saved(holes, "t.jsonl"), "--json")
    assert (report["mean"], report["outliers"]) == ({"a": 2}, [0, 4])
    assert "line 79 is not JSON" in refusal("mean", saved(text[:-3], "t.jsonl"))
    assert "a line of its own" in refusal("mean", saved(json.dumps(records), "t.jsonl"))


def test_numpy_files(output, refusal):
    np.save("t.npy", X)
    np.savez("one.npz", X)
    np.savez("two.npz", X=X, y=X[:, 0])
    for argv in (["t.npy"], ["one.npz"], ["two.npz", "--array", "X"]):
        assert_allclose(list(output("mean", *argv, "--json")["mean"].values()), FIT.mean)
    assert "--array: X, y" in refusal("mean", "two.npz")
    for name in ("t.npy", "one.npz"):
        assert "cut" in refusal("mean", saved(Path(name).read_bytes()[:200], "cut" + name))
    np.savez("none.npz")
    assert "no array" in refusal("mean", "none.npz")
    assert "bad.npy" in refusal(
        "mean", saved(Path("t.npy").read_bytes().replace(b")", b" "), "bad.npy")
    )


def test_nothing_is_unpickled(refusal):
    class Marker:
        def __reduce__(self):
            return open, ("unpickled", "w")

    np.save("a.npy", np.array([Marker()]))
    np.savez("b.npz", np.array([Marker()]))
    for name in ("a.npy", "b.npz", saved(pickle.dumps(Marker()), "c.npy")):
        assert "pickles are never loaded" in refusal("mean", name)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_mean_for_each_group(output, name):
    rows = np.random.default_rng(0).uniform(size=(120, 2))
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(site=[10, 2, 7] * 40, kind="x")
    frame["a"] += 100 * frame["site"]
    frame.loc[4, ["a", "b"]] = 1e6
    frame.to_csv("t.csv", index=False), frame.to_parquet("t.parquet")
    expected = frame.drop(4).groupby("site", sort=False)[["a", "b"]].mean()
    report = output("mean", name, "--by", "Site", "--json")
    assert list(report["mean"]) == ["10", "2", "7"]
    assert_allclose(pd.DataFrame(report["mean"]).T, expected)
    assert (report["outliers"], report["groups"]["2"]) == ([4], {"n_rows": 40, "n_outliers": 1})
    table = output("mean", name, "--by", "kind,site").split("\n\n")[1].splitlines()
    assert table[0].split() == ["group", "rows", "removed", "a", "b"]
    assert table[3].split() == ["x,", "2", "40", "1", *(f"{v:.8g}" for v in expected.loc[2])]
    plain = frame.groupby("site", sort=False)[["a", "b"]].mean()
    assert table[5].split() == ["plain", "mean", *(f"{v:.8g}" for v in plain.loc[2])]
    assert_allclose(pd.DataFrame(report["plain_mean"]).T, plain)
    assert report["steps"][0]["group"] == "2"


def test_rows_without_a_label_are_a_group(output):
    saved("g,h,a\nx,,1\n,,5\nx,,3\n,,7\n")
    assert output("mean", "t.csv", "--by", "g", "--json")["mean"] == {"x": {"a": 2}, "": {"a": 6}}
    assert output("mean", "t.csv", "--by", "h", "--json", "--eps", "0")["mean"] == {"": {"a": 4}}


@pytest.mark.parametrize("options", [[], ["--columns", "a,b"], ["--exclude", "w"]])
def test_a_column_of_weights(output, options):
    rows = np.random.default_rng(0).uniform(size=(200, 3)) + np.array([1, 0, 0])
    rows[:5, 1:] = 1e6
    pd.DataFrame(rows, columns=["w", "a", "b"]).to_csv("t.csv", index=False)
    report = output("mean", "t.csv", "--weight", "w", "--json", *options)
    expected = np.average(rows[5:, 1:], axis=0, weights=rows[5:, 0])
    assert report["mean"] == pytest.approx(dict(zip("ab", expected, strict=True)))
    assert report["removed_fraction"] == pytest.approx(rows[:5, 0].sum() / rows[:, 0].sum())


def test_single_cells_are_left_out(output, refusal):
    rows = np.random.default_rng(0).uniform(size=(90, 3))
    rows[:40, 0] = rows[40:60, 1] = np.nan
    rows[70, 2] = 1e6
    pd.DataFrame(rows, columns=list("abc")).to_csv("t.csv", index=False)
    assert "Pass --cells" in refusal("mean", "t.csv")
    assert "--cells would keep" in output("mean", "t.csv", "--exclude", "a")
    report = output("mean", "t.csv", "--cells", "--json", "--rows", "rows.csv")
    rows[70, 2] = np.nan
    assert_allclose(list(report["mean"].values()), np.nanmean(rows, axis=0))
    assert report["cell_counts"] == {"a": 40, "b": 20, "c": 1}
    assert pd.read_csv("rows.csv")["cells"].fillna("")[[0, 69, 70]].tolist() == ["a", "", "c"]
    assert output("mean", "t.csv", "--cells").splitlines()[1:5] == [
        "Cells left out: 61",
        "  a has no value in 40 rows",
        "  b has no value in 20 rows",
        "  c is 1000000 in 1 row",
    ]


def test_trusted_rows_are_matched_by_name(output, refusal):
    rng = np.random.default_rng(0)
    rows, trusted = rng.normal(size=(600, 3)), rng.normal(size=(60, 3))
    rows[:150, 0] += 12
    pd.DataFrame(rows, columns=list("abc")).to_csv("t.csv", index=False)

    def mean_given(reference):
        frame = pd.DataFrame(reference[:, ::-1], columns=list("CbA")).assign(price="$5")
        frame.to_csv("r.csv", index=False)
        return list(output("mean", "t.csv", "--reference", "r.csv", "--json")["mean"].values())

    assert_allclose(mean_given(trusted), rows[150:].mean(axis=0), atol=0.02)
    trusted[:15, 0] += 12
    assert_allclose(mean_given(trusted), rows.mean(axis=0), atol=0.02)
    argv = ["mean", "t.csv", "--reference", "r.csv"]
    for text, words in [
        ("a,c\n1,2\n", "b (absent)"),
        ("x,y\n1,2\n", "the table has 'a', 'b', 'c'"),
        ("a,b,c\n1,2,4\n", "at least 5 rows"),
    ]:
        saved(text, "r.csv")
        assert words in refusal(*argv)


def test_standard_input(output, monkeypatch):
    np.save(array := io.BytesIO(), X)
    for content, options in [(CLEAN.encode(), []), (array.getvalue(), ["--format", "npy"])]:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert_allclose(list(output("mean", "-", "--json", *options)["mean"].values()), FIT.mean)


def test_rows_file_holds_weights_and_inert_labels(output):
    output("mean", saved(CLEAN.replace("s3,", "=1+1,").replace("id", "@id")), "--rows", "rows.csv")
    rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert_array_equal([float(row["weight"]) for row in rows], FIT.weights)
    assert_allclose([float(row["score"]) for row in rows], FIT.scores)
    assert [row["'@id"] for row in rows if row["reason"]] == ["s7", "s21"]
    assert rows[3]["'@id"] == "'=1+1"


def test_an_output_never_replaces_the_input(refusal):
    Path("link.csv").hardlink_to(saved(CLEAN))
    for name in ("t.csv", "./t.csv", "link.csv"):
        assert "it is the input" in refusal("mean", "t.csv", "--rows", name)
    assert "it is the input" in refusal("bench", "--data", "t.csv", "--out", "t.csv")
    with open("t.csv") as source:
        command = [sys.executable, "-m", "robustcore", "mean", "-", "--rows", "t.csv"]
        done = subprocess.run(command, stdin=source, capture_output=True, text=True)
    assert (done.returncode, "it is the input" in done.stderr) == (1, True)
    assert Path("t.csv").read_text() == CLEAN


def test_an_interrupted_output_leaves_the_old_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_csv(saved("old"), ([1 / k] for k in (1, 0)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ("mean absent.csv", "absent.csv: No such file"),
        ("mean t.pkl", "cannot read .pkl"),
        ("mean t.csv --format xlsx", "not a readable workbook"),
        ("mean t.csv --sheet A", "--sheet is for xlsx"),
        ("mean .", "holds no Parquet files"),
        ("mean t.csv --eps 0.7", "eps must lie in"),
        ("mean t.csv --columns mas", "there are 'mass'"),
        ("mean t.csv --rows nowhere/r.csv", "folder does not exist"),
        ("mean t.csv --rows .", "not a regular file"),
        ("mean t.csv --rows r.csv.gz", "written as text"),
        ("mean t.csv --rows r.json", "CSV or TSV"),
        ("mean t.csv --skip -1", "--skip must be at least 0"),
        ("mean t.npy --skip 1", "--skip is for text"),
        ("mean t.csv --array X", "--array is for npz"),
        ("mean t.csv --by nope", "no column is called 'nope'"),
        ("mean t.csv --by id --reference t.csv", "--reference does not work with --by"),
        ("mean t.csv --weight age --method que", "--weight does not work with --method que"),
        ("mean t.csv --weight tilt", "--weight must be finite and not negative"),
        ("mean t.csv --weight id", "line 2, column 'id'"),
        ("mean t.csv --weight *a*", "--weight takes one column"),
        ("mean t.csv --weight age --columns age", "no column of numbers"),
        ("mean - --reference -", "both be standard input"),
        ("mean x.csv --reference t.csv --rows t.csv", "it is the input"),
        ("mean t.csv --plot p.doc", "must end in .png"),
        ("bench --attacks nope", "attacks must be among"),
        ("bench --out r.xml", "must end in .csv"),
        ("shift t.csv", "--columns ORIGINAL,SHIFTED"),
    ],
)
def test_errors_are_one_line(refusal, argv, words):
    saved(CLEAN)
    assert words in refusal(*argv.split())


def test_a_usage_error_is_one_line_too(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "--shapes", "10"])
    assert capsys.readouterr().err.count("\n") == 1


def test_bench_runs_an_estimator_from_the_current_folder(capsys):
    saved("def loud(X):\n    print('hello')\n    raise KeyError(7)\n", "my_estimators.py")
    argv = "bench --estimators mean my_estimators:loud --attacks shell --json --out r.json --data"
    assert main([*argv.split(), saved(CLEAN)]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == json.loads(Path("r.json").read_text())
    assert [trial["failure"] for trial in json.loads(out)["trials"]] == [None, "KeyError: 7"] * 3
    assert "failed in 3 trials" in err and "0/6" in err and "id (text)" in err


ACCURACIES = "model,test,shifted\na,60,47\nb,70,59\nc,80,69\nd,90,83\n"


def test_shift_agrees_with_the_library(output, refusal):
    assert "--percent" in refusal("shift", saved(ACCURACIES))
    report = output("shift", "t.csv", "--percent", "--predict", "85", "--json")
    line = fit_line([0.6, 0.7, 0.8, 0.9], [0.47, 0.59, 0.69, 0.83])
    assert (report["slope"], *report["slope_interval"]) == (line.slope, *line.slope_interval)
    assert report["predictions"][0]["shifted"] == pytest.approx(100 * line.predict(0.85).accuracy)
    assert f"{line.slope:.4f}" in output("shift", "t.csv", "--percent", "--predict", "85")


@pytest.mark.filterwarnings("default")
def test_shift_names_a_gap_and_doubts_tiny_percentages(refusal, capsys):
    gap = saved(ACCURACIES.replace("59", ""))
    assert "model b has no value in column 'shifted'" in refusal("shift", gap, "--percent")
    assert main(["shift", saved("x,y\n.6,.47\n.7,.59\n.8,.69\n.9,.83\n"), "--percent"]) == 0
    assert "leave out --percent" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("argv", "labels"),
    [
        ("mean t.csv", ["kept (38)", "eigenvalue", "plain mean", "Where in the table"]),
        ("mean t.csv --columns tilt", ["<!-- tilt -->"]),
        ("mean t.csv --by id", ["s7 (0 of 1)"]),
        ("mean t.csv --cells", ["cells were left out", "<!-- tilt -->"]),
        ("shift a.csv --percent", ["accuracy on shifted data"]),
        (
            "bench --attacks group --shapes 50x2 50x4 --eps .1 .2 --repeats 1",
            ["dimension", "share"],
        ),
    ],
)
def test_each_command_draws(output, argv, labels):
    pytest.importorskip("matplotlib")
    saved(CLEAN), saved(ACCURACIES, "a.csv")
    output(*argv.split(), "--plot", "p.svg")
    assert all(label in Path("p.svg").read_text() for label in labels)


def test_a_step_says_how_sure_it_is_and_in_which_columns(output):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    rows[:30] += [0, 20, 0, 40]
    pd.DataFrame(rows, columns=list("abcd")).to_csv("t.csv", index=False)
    step = output("mean", "t.csv", "--json", "--exclude", "a")["steps"][0]
    assert step["columns"] == ["bcd"[j] for j in fit_mean(rows[:, 1:]).steps[0].columns]
    assert step["columns"][0] == "d" and step["confidence"] > 0.9
    text = output("mean", "t.csv", "--exclude", "a")
    assert f"\n    d is {rows[:30, 3].min():.4g} to {rows[:30, 3].max():.4g}, where" in text
    assert f"confidence {step['confidence']:.2f}" in text
