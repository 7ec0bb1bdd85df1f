"""Intervals, `robustcore compare` and `robustcore mean --follow`."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from robustcore import fit_mean
from robustcore.cli import main

pytest.importorskip("pyarrow")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0, 10, 400), "y": rng.uniform(50, 60, 400)}).round(3)
    frame["arm"] = ["old", "new"] * 200
    frame.loc[1::2, "y"] += 2
    frame.loc[301, "y"] = -9999
    frame.to_csv("all.csv", index=False)
    return frame


@pytest.fixture
def follow(capsys, monkeypatch):
    def run(text, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        status, (out, err) = main(["mean", "--follow", "--json", *options]), capsys.readouterr()
        assert status == 0, err
        return [json.loads(line) for line in out.splitlines()], err

    return run


def test_mean_prints_standard_errors_and_intervals(table, output):
    clean, found = table.drop(301), output("mean", "all.csv", "--json", "--confidence", "0.9")
    assert found["standard_error"] == pytest.approx(dict(clean[["x", "y"]].sem()))
    low, high = fit_mean(table[["x", "y"]]).interval(0.9)
    assert found["interval"]["y"] == pytest.approx([low["y"], high["y"]])
    assert f"{low['y']:.2f} to {high['y']:.2f}" in output("mean", "all.csv", "--confidence", "0.9")
    errors = output("mean", "all.csv", "--by", "arm", "--json")["standard_error"]
    assert errors["new"]["y"] == pytest.approx(clean[clean["arm"] == "new"]["y"].sem())
    assert output("mean", "all.csv", "--by", "arm").count("95% interval") == 2


def test_one_row_still_gets_its_mean(output):
    Path("one.csv").write_text("a,b\n1.5,2\n")
    found = output("mean", "one.csv", "--json")
    assert found["mean"]["a"] == 1.5 and found["interval"]["a"] == [None, None]
    assert "1.5" in output("mean", "one.csv")


def test_compare_takes_two_files_or_one_with_labels(table, output):
    old, new = table[::2], table[1::2]
    old.to_csv("old.csv", index=False)
    new[["y", "arm", "x"]].to_parquet("new.parquet", index=False)
    welch = stats.ttest_ind(new.drop(301)["y"], old["y"], equal_var=False)
    for argv, row in ((["old.csv", "new.parquet"], 150), (["all.csv", "--by", "arm"], 301)):
        found = output("compare", *argv, "--json")
        assert_allclose(found["interval"]["y"], welch.confidence_interval(), 1e-3)
        assert [side["outliers"] for side in found["sides"]] == [[], [row]]
        assert found["pvalue"] == found["pvalues"]["y"] < 1e-6
    turned = output("compare", "all.csv", "--by", "arm", "--groups", "new", "old", "--json")
    assert turned["difference"]["y"] == pytest.approx(-found["difference"]["y"])
    text = output("compare", "all.csv", "--by", "arm", "--plot", "out.png")
    assert text.startswith("The means differ in 1 of 2") and "1 of 200 in new" in text
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("compare all.csv", "two files, or one table and --by"),
        ("compare all.csv --by x", "choose with --groups"),
        ("compare all.csv --by arm --groups old older", "'old', 'new'"),
        ("compare all.csv other.csv", "has the column 'y'"),
        ("compare all.csv all.csv --confidence 95", "--confidence must lie"),
        ("compare all.csv other.csv --columns x", "'other.csv' has 1 of the 2 rows"),
        ("mean all.csv --confidence 0", "--confidence must lie"),
        ("mean all.csv --half-life 9", "need --follow"),
        ("mean all.csv --follow --eps 0", "--eps does not work with --follow"),
        ("mean all.csv --follow --every 0", "--every must be at least 1"),
        ("mean absent.csv --follow", "No such file"),
        ("mean all.csv --follow --encoding hex", "not a text encoding"),
    ],
)
def test_refusals(table, refusal, argv, message):
    Path("other.csv").write_text("x,arm\n1.5,old\n")
    assert message in refusal(*argv.split())


@pytest.mark.parametrize("kind", ["csv", "semicolons", "jsonl", "bare"])
def test_follow_reports_after_each_batch(table, follow, kind):
    text = {
        "csv": "\ufeff" + table.to_csv(index=False, lineterminator="\r\n"),
        "semicolons": table.to_csv(index=False, sep=";", decimal=","),
        "jsonl": table.to_json(orient="records", lines=True).rstrip(),
        "bare": table[["x", "y"]].to_csv(index=False, header=False, sep=" "),
    }[kind]
    reports, _ = follow(text, "--every", "150")
    assert [(r["n_rows"], r["outliers"]) for r in reports] == [(150, []), (300, []), (400, [301])]
    clean = table.drop(301)[["x", "y"]]
    assert_allclose(list(reports[-1]["mean"].values()), clean.mean())
    assert_allclose(list(reports[-1]["standard_error"].values()), clean.sem())


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_follow_goes_on_past_lines_that_it_cannot_read(table, follow, kind):
    if kind == "csv":
        lines, junk = table.to_csv(index=False), ["1,2,old,4", "7", "ERR,3,old", "-1,55,old"]
    else:
        lines = table.to_json(orient="records", lines=True)
        junk = ['{"x": 1', "7", '{"x": "ERR", "y": 3}', '{"x": -1, "y": 55}']
    lines = lines.splitlines()
    lines[250:250] = lines[5:5] = [*junk, ""]
    reports, err = follow("\n".join(lines), "--missing", "-1")
    assert (reports[-1]["n_rows"], reports[-1]["count"]) == (408, 399)
    assert_allclose(reports[-1]["mean"]["x"], table.drop(301)["x"].mean())
    assert err.count("such rows are left out") == 1 and "line 6 " in err


def test_follow_says_when_it_changes_its_mind(table, follow):
    moved = pd.concat([table, table.assign(x=table["x"] + 500)])
    reports, err = follow(moved.to_csv(index=False), "--half-life", "150", "--reference", "all.csv")
    assert sum(report["changed"] for report in reports) == 1 and "changed its mind" in err
    assert reports[-1]["mean"]["x"] == pytest.approx(505, abs=1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_follow_prints_while_the_stream_is_open_and_stops_quietly():
    command = [sys.executable, "-m", "robustcore", "mean", "--follow"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        print("level\n1.5\n2.5", file=process.stdin, flush=True)
        assert process.stdout.readline().split() == ["rows", "removed", "level"]
        assert process.stdout.readline().split() == ["2", "0", "2", "+-", "0.5"]
        print("5", file=process.stdin, flush=True)
        assert process.stdout.readline().split()[:3] == ["3", "0", "3"]
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, "")
