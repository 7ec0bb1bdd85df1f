"""How time and NumPy's peak memory grow at ten times the rows, outside the robust mean."""

import time
import tracemalloc

import numpy as np
import pytest

import robustcore
from robustcore import adversarial, contamination, depth, linalg, shift


def side(X):
    return X[:, 0] + X[:, 1] > 0


def attack(X):
    return adversarial.pgd(adversarial.LinearModel(X[0]), X, side(X), radius=0.1, steps=5)


# The smaller number of rows, the columns, and the job.
JOBS = {
    "coordinate_median": (20_000, 20, robustcore.coordinate_median),
    "trimmed_mean": (20_000, 20, robustcore.trimmed_mean),
    "geometric_median": (10_000, 20, robustcore.geometric_median),
    "covariance": (20_000, 50, linalg.covariance),
    "top_eigenpairs": (20_000, 50, linalg.top_eigenpairs),
    "tukey_depth, 10 points": (20_000, 2, lambda X: depth.tukey_depth(X[:10], X)),
    "tukey_depth, approximate": (2000, 5, lambda X: depth.tukey_depth(X[:10], X)),
    "tukey_median, plane": (10_000, 2, depth.tukey_median),
    "tukey_median": (1000, 4, depth.tukey_median),
    "depth_contours": (3000, 2, lambda X: depth.depth_contours(X, 0.2)),
    "class_separation": (5000, 4, lambda X: adversarial.class_separation(X, side(X))),
    "class_separation, wide": (1000, 20, lambda X: adversarial.class_separation(X, side(X))),
    "pgd": (3000, 20, attack),
    "attacks": (3000, 20, lambda X: [f(X, 0.1) for f in contamination.ATTACKS.values()]),
    "earth_mover_distance, line": (20_000, 2, lambda X: shift.earth_mover_distance(*X.T)),
    "earth_mover_distance": (100, 5, lambda X: shift.earth_mover_distance(X, -X)),
}


def rows(n, d):
    """Clustered and long-tailed."""
    rng = np.random.default_rng(0)
    return 3 * rng.normal(size=(5, d))[rng.integers(5, size=n)] + rng.standard_t(4, (n, d))


def cost(job, X):
    tracemalloc.start()
    job(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    job(X)
    return np.array([time.process_time() - start, peak])


@pytest.mark.parametrize("name", JOBS)
def test_growth(name, capsys):
    n, d, job = JOBS[name]
    job(rows(100, d))  # imports
    small, large = cost(job, rows(n, d)), cost(job, rows(10 * n, d))
    seconds, memory = large / small
    with capsys.disabled():
        print(f"\n{name}, {n:,} x {d} and ten times the rows ({large[0]:.2f} s):", end=" ")
        print(f"time x {seconds:.0f}, memory x {memory:.0f}")
