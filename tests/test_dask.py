"""A Dask array gives what the same table gives in memory."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustcore import coordinate_median, fit_mean, robust_mean

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

TOLD = {"eps": 0.2, "sigma": 1, "method": "filter"}


def poisoned(n, d):
    """The first eighth of the rows, a whole chunk in most tests, is corrupted."""
    X = np.random.default_rng(0).normal(size=(n, d))
    X[: n // 8] = 2 + 0.3 * X[: n // 8]
    return X


def assert_same_fit(found, expected):
    assert_allclose(found.mean, expected.mean, atol=1e-4, strict=True)
    assert_allclose(found.weights, expected.weights, atol=1e-3)
    assert found.top_eigenvalue == pytest.approx(expected.top_eigenvalue, rel=1e-3)


@pytest.mark.parametrize("told", [{}, TOLD], ids=["auto", "filter"])
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((800, 12), (100, 12)),
        ((800, 12), ((0, 1, 99, 0, 700, 0), (12,))),
        ((800, 12), ((300, 0, 500), (5, 0, 7))),
        ((800, 4, 3), (300, 3, 2)),
        ((800,), 300),
        ((400, 200), (150, 200)),
        ((40, 3000), (5, 3000)),
        ((40, 3000), (40, 700)),
    ],
)
def test_any_chunks_give_the_same_fit(shape, chunks, told):
    X = poisoned(shape[0], int(np.prod(shape[1:]))).reshape(shape)
    assert_same_fit(fit_mean(da.from_array(X, chunks), **told), fit_mean(X, **told))


def test_chunks_of_unknown_size_other_axes_and_dtypes():
    X = poisoned(800, 12).astype(np.float32)
    lazy = da.from_array(X, (100, 12))
    selected = lazy[lazy[:, 0] < 1]
    assert_same_fit(fit_mean(selected, **TOLD), fit_mean(X[X[:, 0] < 1], **TOLD))
    assert np.isnan(selected.shape[0])
    assert_same_fit(fit_mean(lazy.T, axis=1, **TOLD), fit_mean(X, **TOLD))
    assert_same_fit(fit_mean(lazy > 0, **TOLD), fit_mean(X > 0, **TOLD))


def test_weights_a_reference_and_keepdims_work_together():
    X = poisoned(800, 12)
    lazy = da.from_array(X, (100, 12))
    options = {"sample_weight": np.arange(800) % 3, "reference": X[-20:], "keepdims": True}
    assert_same_fit(fit_mean(lazy, **options), fit_mean(X, **options))


def test_bad_dask_input():
    X = poisoned(800, 12)
    X[700:, 5] = 99
    masked = da.ma.masked_equal(da.from_array(X, (100, 4)), 99)
    with pytest.warns(RuntimeWarning, match="100 of 800"):
        assert not fit_mean(masked).weights[700:].any()
    with pytest.raises(ValueError, match=r"first in row 700.*: 5 \(100\)$"):
        robust_mean(masked, nan_policy="raise")
    with pytest.raises(TypeError, match="complex"):
        robust_mean(masked * 1j)
    with pytest.raises(ValueError, match="empty"):
        robust_mean(masked[:0])
    with pytest.raises(TypeError, match="Dask"):
        coordinate_median(masked)
    with pytest.raises(ZeroDivisionError):
        robust_mean(masked.map_blocks(lambda chunk: 1 // 0, meta=X[:0]))


def test_dask_works_before_distributed_is_imported():
    code = "import dask.array as da, robustcore; print(robustcore.robust_mean(da.ones(9)))"
    assert float(subprocess.check_output([sys.executable, "-c", code])) == 1


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even without a dashboard, the scheduler would claim a fixed port for its status page.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_rows_stay_on_the_workers(client):
    received = []

    def get(*args, **kwargs):
        results = client.get(*args, **kwargs)
        received.append(dask.sizeof.sizeof(results))
        return results

    with client.as_current():
        lazy = da.random.default_rng(0).normal(size=(80_000, 128), chunks=(10_000, 128))
        lazy = da.concatenate([2 + 0.3 * lazy[:10_000], lazy[10_000:]]).persist()
        X = lazy.compute()
    for told, most_calls in (TOLD, 8), ({}, 30):
        received.clear()
        with dask.config.set(scheduler=get):
            found = robust_mean(lazy, **told)
        assert_allclose(found, robust_mean(X, **told), atol=1e-4)
        assert np.linalg.norm(found - X[10_000:].mean(axis=0)) < 0.2
        assert len(received) <= most_calls and sum(received) < X.nbytes / 4


def test_a_worker_may_die_mid_run(client, tmp_path):
    def fragile(chunk, block_id=None):
        if block_id[0] == 3:
            with open(tmp_path / "reads", "ab") as reads:
                reads.write(b".")
                if reads.tell() == 3:
                    reads.flush()
                    os._exit(1)
        return chunk

    X = poisoned(8000, 20)
    lazy = da.from_array(X, (1000, 20))
    with client.as_current():
        expected = robust_mean(lazy, **TOLD)
        before = set(client.run(os.getpid).values())
        found = robust_mean(lazy.map_blocks(fragile, meta=X[:0]), **TOLD)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_array_equal(found, expected)
