"""The robust covariance beside `MinCovDet`, and the cost of row scores. `-s` prints the ratios."""

import time

import numpy as np
import pytest
from sklearn.covariance import MinCovDet

from robustcore import fit_mean
from robustcore.sklearn import RobustCovariance, SpectralOutlierDetector

# Each takes standard Gaussian rows and a unit vector.
FAULTS = {
    "clean": lambda Z, v: Z,
    "shifted": lambda Z, v: Z + 6 * v,
    "opposite": lambda Z, v: Z + 6 * np.resize([1, -1], (len(Z), 1)) * v,
    "wider": lambda Z, v: 2 * Z,
    "point": lambda Z, v: 0 * Z + 6 * v,
}
CASES = [("clean", 0.0), *((fault, share) for fault in list(FAULTS)[1:] for share in (0.1, 0.2))]


def seconds(call, rounds):
    """The least time that `call` took, and its result."""
    times = []
    for _ in range(rounds):
        start, result = time.perf_counter(), call()
        times.append(time.perf_counter() - start)
    return min(times), result


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize(("fault", "share"), CASES)
@pytest.mark.parametrize(("n", "d"), [(2000, 20), (5000, 100)])
def test_robust_covariance(figures, n, d, fault, share):
    rng, bad = np.random.default_rng(7), round(share * n)
    Z, v = rng.normal(size=(n, d)), rng.normal(size=d)
    Z[:bad] = FAULTS[fault](Z[:bad], v / np.linalg.norm(v))
    root = np.linalg.qr(rng.normal(size=(d, d)))[0] * np.geomspace(1, 10, d)
    X, inverse = Z @ root.T, np.linalg.inv(root)
    our_time, ours = seconds(lambda: RobustCovariance().fit(X).covariance_, 3)
    their_time, theirs = seconds(lambda: MinCovDet(random_state=0).fit(X).covariance_, 1)
    error, rival, oracle = (
        np.linalg.norm(inverse @ matrix @ inverse.T - np.eye(d))
        for matrix in (ours, theirs, np.cov(X[bad:].T))
    )
    figures.update(over_oracle=error / oracle, over_mcd=error / rival, speed=their_time / our_time)
    print(f"\n{n} x {d}, {fault} {share}:", *(f"{k} {x:.2f}" for k, x in figures.items()))


@pytest.mark.parametrize(("n", "d"), [(50, 5), (2000, 100), (1_000_000, 10), (100_000, 768)])
def test_row_scores(figures, n, d):
    X = np.random.default_rng(0).standard_normal((n, d), np.float32)
    X[: n // 10] += 3
    unit = seconds(lambda: X.mean(axis=0), 5)[0]
    for name, call in {
        "fit_mean": lambda: fit_mean(X),
        "scores": lambda: fit_mean(X).scores,
        "detector": lambda: SpectralOutlierDetector().fit(X),
    }.items():
        figures[name] = seconds(call, 3)[0] / unit
    print(f"\n{n} x {d}, in plain means:", *(f"{k} {x:.1f}" for k, x in figures.items()))
