"""`robust_mean` beside NumPy and scikit-learn. `ratios.py` turns these times into figures."""

import json
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from sklearn.covariance import MinCovDet

from robustcore import fit_mean, robust_mean

from .textbook import textbook_filter
from .workloads import GROWING, LENGTHS, LIFELIKE, SIGMA, WORKLOADS

ATTACKED = WORKLOADS | LIFELIKE
# Each takes the rows and the corrupted share, which only the filters are told.
METHODS = {
    "robust_mean": lambda X, eps: robust_mean(X),
    "fit_mean": lambda X, eps: fit_mean(X).mean,
    "1 thread": lambda X, eps: robust_mean(X, n_threads=1),
    "2 threads": lambda X, eps: robust_mean(X, n_threads=2),
    "filter": lambda X, eps: robust_mean(X, eps=eps, sigma=SIGMA, method="filter"),
    "X.mean": lambda X, eps: X.mean(axis=0),
    "np.median": lambda X, eps: np.median(X, axis=0),
    "NumPy filter": partial(textbook_filter, sigma=SIGMA),
    "MinCovDet": lambda X, eps: MinCovDet(random_state=0).fit(X).location_,
}
# The best of five rounds counts, except for these, which take seconds.
FEWER_ROUNDS = {"np.median": 2, "NumPy filter": 1, "MinCovDet": 1}
# Past these sizes, in cells, one call takes minutes.
MOST_CELLS = {"MinCovDet": 200_000, "NumPy filter": 60_000_000}


@pytest.fixture
def measure(benchmark, shrink):
    def run(group, method, sample, eps, order="C"):
        X = np.asarray(sample.X, order=order)
        benchmark.group = group
        estimate = benchmark.pedantic(
            lambda: METHODS[method](X, eps),
            # The pause lets the last call's worker threads stop spinning.
            setup=lambda: time.sleep(0.2 / shrink),
            rounds=FEWER_ROUNDS.get(method, 5),
        )
        benchmark.extra_info["error"] = sample.error(estimate)

    return run


def feasible(method, workload):
    if method == "MinCovDet" and workload.n <= workload.d:
        return False
    if method == "NumPy filter" and workload.d == 1:
        return False  # ARPACK needs two columns
    return workload.n * workload.d <= MOST_CELLS.get(method, np.inf)


@pytest.fixture(scope="module")
def draw(shrink):
    """Draws a workload, and keeps the last one, which the next test is likely to want."""
    last = {}

    def cached(workload, attacked=True):
        if (key := (workload, attacked)) not in last:
            last.clear()
            last[key] = workload.shrunk(shrink).draw(attacked=attacked)
        return last[key]

    return cached


@pytest.mark.parametrize(
    ("table", "method"),
    [(name, m) for name, workload in ATTACKED.items() for m in METHODS if feasible(m, workload)],
)
def test_attacked(measure, draw, table, method):
    workload = ATTACKED[table]
    measure(f"mean: {table}", method, draw(workload), workload.eps)


@pytest.mark.parametrize("variant", ["attacked", "Fortran", "clean"])
@pytest.mark.parametrize("table", WORKLOADS)
def test_variants(measure, draw, table, variant):
    sample = draw(WORKLOADS[table], attacked=variant != "clean")
    order = "F" if variant == "Fortran" else "C"
    measure(f"mean: {table}, variants", "robust_mean", sample, None, order)


@pytest.mark.parametrize(
    ("side", "length", "method"),
    [
        (side, length, method)
        for side, workload in GROWING.items()
        for length in LENGTHS
        for method in ("robust_mean", "X.mean", "np.median", "NumPy filter")
        if feasible(method, workload(length))
    ],
)
def test_scaling(measure, draw, side, length, method):
    workload = GROWING[side](length)
    measure(f"mean: {length:,} {side}", method, draw(workload), workload.eps)


@pytest.fixture
def alone(pytestconfig, shrink):
    def run(measurement, **environment):
        command = [sys.executable, "-m", "benches.alone", measurement, str(shrink)]
        printed = subprocess.check_output(
            command, cwd=pytestconfig.rootpath, env=os.environ | environment
        )
        return json.loads(printed)

    return run


@pytest.mark.parametrize("simd", ["avx512", "avx2", "neon", "portable"])
def test_kernels(alone, figures, simd):
    ask = "from robustcore._robustcore import instruction_set; print(instruction_set(), end='')"
    environment = os.environ | {"ROBUSTCORE_SIMD": simd}
    if subprocess.check_output([sys.executable, "-c", ask], env=environment, text=True) != simd:
        pytest.skip(f"this processor has no {simd}")
    figures.update(alone("kernels", ROBUSTCORE_SIMD=simd))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory(alone, figures):
    figures.update(alone("memory"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("side", ["row", "column"])
def test_memory_of_a_thin_table(alone, capsys, side):
    with capsys.disabled():
        print(f"\nextra peak memory: {alone(side)['bytes']:.1f} bytes a {side}")
