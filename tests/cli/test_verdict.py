import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("pyarrow")


def test_the_verdict_comes_before_an_embeddings_means(output, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 384))
    X[:, 5] *= 1e6
    X[100:110, 77] = -9999
    pd.DataFrame({"emb": list(X)}).to_parquet("t.parquet")
    verdict, moved, means = map(str.splitlines, output("mean", "t.parquet").split("\n\n"))
    assert verdict[0].startswith("Removed 10 of 300 rows") and "rows 100 to 109" in verdict[1]
    assert verdict[2].startswith("    emb[77] is -9999, where the kept rows have")
    name, *values = moved[1].split()[:3]
    assert (name, len(means)) == ("emb[77]", 385)
    assert_allclose(np.array(values, float), [X[X[:, 77] > -99, 77].mean(), X[:, 77].mean()], 1e-6)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert len(output("mean", "t.parquet").splitlines()) < 25
