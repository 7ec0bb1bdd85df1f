"""The cost of error bars, comparisons and streams, as ratios. Run with -s to see them."""

import timeit

import numpy as np
import pytest

from robustcore import RunningMean, compare, fit_mean
from robustcore._mean.core import Options
from robustcore._mean.report import error_bars_of
from robustcore._mean.run import run

SHAPES = [(1000, 10), (1000, 384), (100_000, 100), (200, 20_000)]
BATCHES, BATCH = 200, (1000, 384)


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=5))


def faulty(shape, shrink, dtype=np.float64):
    X = np.random.default_rng(0).standard_normal((max(shape[0] // shrink, 100), shape[1]), dtype)
    X[-len(X) // 50 :, 0] = 9999
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_error_bars(shape, dtype, shrink):
    X, options = faulty(shape, shrink, dtype), Options(certify=True)
    found = run(X, 0, None, None, None, options)
    added = seconds(lambda: error_bars_of(found, options, None))
    print(
        f"\n{X.shape} {X.dtype}: error bars add {added / seconds(lambda: X.mean(axis=0)):.2f} "
        f"plain means, which is {added / seconds(lambda: fit_mean(X)):.1%} of fit_mean"
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_compare(shape, shrink):
    X = faulty(shape, shrink)
    (A, B), fit = np.array_split(X, 2), seconds(lambda: fit_mean(X))
    for shift in (0.1, 100):
        ratio = seconds(lambda moved=B + shift: compare(A, moved)) / fit
        print(f"\n{X.shape}, B moved by {shift}: compare / fit_mean {ratio:.2f}", end="")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("half_life", [None, 20_000])
def test_stream(half_life, dtype, shrink):
    """From the first batch on. Both sides read every batch from memory."""
    batches = np.random.default_rng(0).standard_normal((max(BATCHES // shrink, 2), *BATCH), dtype)

    def stream():
        running = RunningMean(half_life)
        for batch in batches:
            running.update(batch)

    ratio = seconds(stream) / seconds(lambda: [batch.mean(axis=0) for batch in batches])
    print(f"\n{batches.dtype}, half-life {half_life}: update / plain mean {ratio:.1f}")
