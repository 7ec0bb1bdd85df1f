"""Damaged cells, sparse rows and groups, each beside what a user would otherwise call."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from robustcore import fit_mean, robust_mean
from robustcore._mean import core

CELL_SHAPES = {"sensors": (200_000, 20), "embeddings": (20_000, 384), "frames": (15, 512, 512)}


def damaged(shape):
    """A tenth of the cells are missing, and 3% are wild."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    wild = rng.random(shape) < 0.03
    X[wild] = 30 * 100 ** rng.random(np.count_nonzero(wild))
    X[rng.random(shape) < 0.1] = np.nan
    return X


def spammed(n=200_000, d=100_000, entries=30):
    """Words with Zipf's frequencies. One row in twenty is the same spam, in rare words."""
    rng = np.random.default_rng(0)
    words = (d ** rng.random((n, entries))).astype(np.int32)
    values = rng.uniform(0.5, 1.5, (n, entries))
    words[::20], values[::20] = rng.choice(d, entries, replace=False), values[0]
    X = sp.csr_array((values.ravel(), words.ravel(), np.arange(n + 1) * entries), shape=(n, d))
    X.sum_duplicates()
    return X


def grouped(groups=10_000, n=50, d=16):
    """One row in twenty-five is far from its group."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(groups), n))
    X = rng.normal(size=(groups, d))[labels] + rng.normal(size=(groups * n, d))
    X[::25] += 20
    return pd.DataFrame(X).groupby(labels)


@pytest.mark.parametrize("method", ["robust_mean", "np.nanmedian"])
@pytest.mark.parametrize("table", CELL_SHAPES)
def test_cells(benchmark, table, method):
    X = damaged(CELL_SHAPES[table])
    benchmark.group = f"cells=True, {table} {X.shape}"
    call = partial(robust_mean, cells=True) if method == "robust_mean" else np.nanmedian
    benchmark.pedantic(call, (X, 0), rounds=3)


@pytest.mark.parametrize("method", ["robust_mean", "X.mean"])
def test_sparse(benchmark, method):
    X = spammed()
    benchmark.group = f"sparse {X.shape}"
    call = robust_mean if method == "robust_mean" else lambda X: X.mean(axis=0)
    mean = benchmark.pedantic(call, (X,), rounds=3)
    # A time counts only if the spam is gone.
    assert (np.median(mean[X[[0]].indices]) < 0.005) == (method == "robust_mean")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sparse_peak(pytestconfig, capsys):
    code = (
        "from benches.alone import resident_bytes; from benches.test_data import *\n"
        "robust_mean(spammed()); print(resident_bytes('VmHWM'))"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath))
    with capsys.disabled():
        print(f"\nsparse: the whole process peaks at {peak / 1e6:.0f} MB")


@pytest.mark.parametrize("method", ["robust_mean", "median"])
def test_groups(benchmark, method):
    benchmark.group = "10,000 groups of 50 x 16"
    call = robust_mean if method == "robust_mean" else lambda groups: groups.median()
    # A group-by remembers its groups, so each round gets a new one.
    benchmark.pedantic(call, setup=lambda: ((grouped(),), {}), rounds=3)


@pytest.mark.parametrize("method", ["robust_mean", "extension alone", "np.median"])
def test_the_way_in(benchmark, method):
    """What Python adds to a small call."""
    X, options = np.random.default_rng(0).normal(size=(20, 1)), core.Options()
    benchmark.group = "20 x 1"
    calls = {
        "robust_mean": lambda: robust_mean(X),
        "extension alone": lambda: core.call(X, options, 1),
        "np.median": lambda: np.median(X, axis=0),
    }
    benchmark(calls[method])


@pytest.mark.parametrize(
    ("shape", "dtype"), [((80_000, 128), "f8"), ((40_000, 768), "f4"), ((200, 100_000), "f4")]
)
def test_dask_traffic(capsys, shape, dtype):
    """Passes over a Dask array, and what they bring to the client."""
    import dask.array  # here, since `test_sparse_peak` weighs this module's imports

    X = np.random.default_rng(0).standard_normal(shape, dtype)
    X[: len(X) // 8] = 1 + 0.3 * X[: len(X) // 8]
    chunks, sizes = dask.array.from_array(X, (len(X) // 8, -1)), []

    def get(*args, **options):
        results = dask.get(*args, **options)
        sizes.append(dask.sizeof.sizeof(results))
        return results

    calls = {
        "auto": robust_mean,
        "filter": partial(robust_mean, eps=0.125, sigma=1, method="filter"),
        "fit_mean": fit_mean,
    }
    for name, call in calls.items():
        sizes.clear()
        with dask.config.set(scheduler=get), capsys.disabled():
            call(chunks)
            print(f"\n{shape} {name}: {len(sizes)} passes, {sum(sizes) / 1e6:.1f} MB", end="")
