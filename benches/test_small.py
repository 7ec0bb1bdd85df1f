"""The calls that people make in loops and group-bys, and the full fit. Add `-s` to see the ratios.

Each is the slower of a clean table and one with a tenth of its rows moved. Caches are warm.
"""

import timeit

import numpy as np
import pandas as pd
import pytest
from astropy.stats import sigma_clipped_stats
from scipy.stats import trim_mean

from robustcore import fit_mean, robust_mean

SHAPES = [(20, 1), (1000, 1), (50, 5), (200, 10), (70, 384), (1000, 30), (2000, 100), (10_000, 30)]


def seconds(call, *arguments, **options):
    timer = timeit.Timer(lambda: call(*arguments, **options))
    number = max(1, int(0.02 / timer.timeit(1)))
    return min(timer.repeat(5, number)) / number


def tables(n, d, correlated=False, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d), dtype) * rng.lognormal(0, 0.2, (n, 1)).astype(dtype)
    if correlated:
        X += rng.standard_normal((n, 3), dtype) @ rng.standard_normal((3, d), dtype) / 2
    return X, X + dtype(12) * (rng.random((n, 1)) < 0.1)


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_in_a_loop(shape, correlated):
    pairs = [
        (seconds(robust_mean, X), seconds(np.median, X, axis=0)) for X in tables(*shape, correlated)
    ]
    print(f"\n{shape} {correlated=}: {max(ours / median for ours, median in pairs):.2f} np.median")


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize(("count", "n", "d"), [(10_000, 50, 16), (50_000, 20, 1)])
def test_by_groups(count, n, d, correlated):
    keys = np.random.default_rng(1).permutation(np.arange(count * n) % count)
    ratios = [
        seconds(robust_mean, X, by=keys)
        / seconds(lambda X=X: pd.DataFrame(X).groupby(keys).median())
        for X in tables(count * n, d, correlated)
    ]
    print(f"\ngroups of {n} x {d} {correlated=}: {max(ratios):.2f} pandas medians")


@pytest.mark.parametrize("n", [20, 1000, 100_000, 5_000_000])
def test_one_column(n):
    rivals = {
        "np.median": np.median,
        "trim_mean": lambda x: trim_mean(x, 0.1),
        "sigma_clipped_stats": sigma_clipped_stats,
    }
    columns = [X[:, 0] for X in tables(n, 1)]
    ours = [seconds(robust_mean, x) for x in columns]
    for name, rival in rivals.items():
        ratio = max(time / seconds(rival, x) for time, x in zip(ours, columns, strict=True))
        print(f"\n{n:,} values: {ratio:.2f} {name}", end="")


def test_the_full_fit():
    X = tables(100_000, 768, dtype=np.float32)[1]
    plain = seconds(X.mean, axis=0)
    print(f"\nfit_mean: {seconds(fit_mean, X) / plain:.1f} plain means")
    print(f"with scores: {seconds(lambda: fit_mean(X).scores) / plain:.1f} plain means")
