from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robustcore.poisoning import find_poison

pytest.importorskip("pyarrow")

TRUE = np.arange(300) % 3
X = np.random.default_rng(0).normal(size=(300, 8)) + 12 * np.eye(8)[TRUE]
NAMES, WRONG = np.array(["cat", "dog", "emu"]), [5, 100, 201]
GIVEN = TRUE.copy()
GIVEN[WRONG] = (TRUE[WRONG] + 1) % 3
FRAME = pd.DataFrame({"text": [f"t{i}" for i in range(300)], "y": NAMES[GIVEN], "emb": list(X)})


def test_wrong_labels_are_listed_with_the_class_they_resemble(output):
    FRAME.assign(length=np.random.default_rng(0).integers(1, 9999, 300)).to_parquet("t.parquet")
    files = ["--clean", "c.parquet", "--removed", "r.csv", "--rows", "rows.csv"]
    report = output("labels", "t.parquet", "--label", "Y", "--json", *files)
    assert report["suspects"] == WRONG and report["skipped_columns"]["length"] == "no embedding"
    scores = find_poison(X, GIVEN).scores
    assert [row["row"] for row in report["review"]] == np.argsort(-scores)[:3].tolist()
    for row in report["review"]:
        assert (row["label"], row["nearest_class"]) == tuple(
            NAMES[np.array([GIVEN, TRUE])][:, row["row"]]
        )
        assert row["cells"] == {"text": f"t{row['row']}"}
    assert_allclose(pd.read_csv("rows.csv")["score"], scores)
    assert pd.read_parquet("c.parquet")["text"].tolist() == FRAME["text"].drop(WRONG).tolist()
    assert pd.read_csv("r.csv")["row"].tolist() == WRONG
    verdict, table = output("labels", "t.parquet", "--label", "y", "--top", "5").split("\n\n")
    assert verdict.startswith("3 of 300 rows are suspect") and len(table.splitlines()) == 6
    assert {line.split()[-1] for line in table.splitlines()[1:4]} == {"t5", "t100", "t201"}


def test_numeric_labels_are_no_feature_and_unlabelled_rows_are_not_judged(output):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=GIVEN.astype(object))
    frame.loc[[0, 1], "y"], frame.loc[9, "x0"] = [None, -1], np.nan
    frame.to_csv("t.csv", index=False)
    report = output("labels", "t.csv", "--label", "y", "--missing", "-1", "--json")
    assert (report["suspects"], report["n_features"]) == (sorted([9, *WRONG]), 8)
    assert sum(found["n_rows"] for found in report["classes"].values()) == 298
    assert "not judged: '' (1), '-1' (1)" in report["notes"][-1]


@pytest.mark.parametrize(
    ("label", "words"),
    [("text", "has 300 values"), ("nope", "no column is called"), ("y,text", "no column is")],
)
def test_a_column_that_holds_no_classes_is_refused(refusal, label, words):
    FRAME.to_parquet("t.parquet")
    assert words in refusal("labels", "t.parquet", "--label", label, "--clean", "c.csv")
    assert not Path("c.csv").exists()


def test_an_archive_may_hold_the_labels_as_an_array(output, refusal):
    np.savez("t.npz", X=X, y=NAMES[GIVEN], names=NAMES, pickled=FRAME["text"].to_numpy(object))
    argv = ["t.npz", "--array", "X"]
    report = output("labels", *argv, "--label", "y", "--json", "--clean", "c.parquet")
    assert report["suspects"] == WRONG
    assert pd.read_parquet("c.parquet")["y"].tolist() == FRAME["y"].drop(WRONG).tolist()
    assert "'y' is another array" in refusal("mean", *argv, "--columns", "y")
