"""Clean tables. Besides the harness's own, they have the habits of real ones."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import ndtr

from robustcore import bench

Family = Callable[[Generator, int, int], np.ndarray]


def _correlated(rng: Generator, n: int, d: int) -> np.ndarray:
    """Standard Gaussian columns that share a few factors."""
    k = rng.choice([1, 1, 2, 3, 5])
    loadings = rng.standard_normal((k, d)) * rng.uniform(0.2, 1.2) / np.arange(1, k + 1)[:, None]
    X = rng.standard_normal((n, k)) @ loadings + rng.standard_normal((n, d))
    return X / np.sqrt(1 + (loadings**2).sum(axis=0))


def lognormal(rng: Generator, n: int, d: int) -> np.ndarray:
    Z = _correlated(rng, n, d) if rng.random() < 0.6 else rng.standard_normal((n, d))
    return np.exp(Z * rng.uniform(0.4, 1.3))


def zero_inflated(rng: Generator, n: int, d: int) -> np.ndarray:
    """Amounts that are often zero, and often so together."""
    present = _correlated(rng, n, d) > rng.uniform(-0.5, 1.5) + 0.3 * rng.standard_normal(d)
    return present * rng.gamma(rng.choice([0.4, 0.7, 1, 2, 5, 20]), size=(n, d))


def ratings(rng: Generator, n: int, d: int) -> np.ndarray:
    """Flags, or answers on a short scale."""
    levels = _correlated(rng, n, d) * rng.uniform(0.4, 1.5) + rng.uniform(-0.5, 2, d)
    return np.clip(levels.round(), 0, rng.choice([1, 2, 4]))


def counts(rng: Generator, n: int, d: int) -> np.ndarray:
    rates = np.exp(rng.uniform(0, 0.8) * _correlated(rng, n, d) + rng.normal(-0.5, 1, d))
    return rng.poisson(rates).astype(float)


def one_hot(rng: Generator, n: int, d: int) -> np.ndarray:
    """Categories, beside a few measurements."""
    X, size = np.zeros((n, d)), int(rng.integers(2, 40))
    for first in range(0, d, size):
        width = min(size, d - first)
        X[np.arange(n), first + rng.choice(width, n, p=rng.dirichlet(np.full(width, 2)))] = 1
    smooth = rng.integers(d // 2 + 1) * rng.integers(2)
    X[:, :smooth] = rng.standard_normal((n, smooth))
    return X


def blobs(rng: Generator, n: int, d: int) -> np.ndarray:
    """Clusters, from overlapping to crisp, none of which holds most of the rows."""
    k = rng.choice([4, 5, 6, 8, 12, 20, 40])
    centres = rng.standard_normal((k, d)) * 10 ** rng.uniform(-0.4, 1.4)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 15)))
    return centres[labels] + rng.standard_normal((n, d))


def duplicated(rng: Generator, n: int, d: int) -> np.ndarray:
    """Rows that recur, or many that rest on the floor of every column."""
    X = lognormal(rng, n, d)
    if rng.random() < 0.5:
        return X[rng.integers(max(n // rng.choice([2, 5, 20]), 8), size=n) % n]
    X = np.maximum(X - np.quantile(X, rng.uniform(0.05, 0.4), axis=0), 0)
    return X * (rng.random((n, 1)) > rng.uniform(0.1, 0.4))


def long_side(rng: Generator, n: int, d: int) -> np.ndarray:
    """One connected body, drawn out along a bent and skewed factor."""
    t = rng.gamma(rng.uniform(0.7, 3), size=(n, 1))
    t /= t.std()
    bend = np.sqrt(t) * rng.standard_normal(d)
    return t * rng.standard_normal(d) + bend + rng.uniform(0.2, 1) * _correlated(rng, n, d)


def ledger(rng: Generator, n: int, d: int) -> np.ndarray:
    """Related columns that each have a law of their own, as in a clinic's records."""
    laws = (
        lambda z: z,
        lambda z: np.exp(rng.uniform(0.3, 1.6) * z),
        lambda z: np.exp(rng.uniform(0.8, 1.3) * z),
        lambda z: ndtr(-z) ** -rng.uniform(0.15, 0.5),
        lambda z: np.sinh(rng.uniform(0.5, 1.2) * z),
        lambda z: np.maximum(z - rng.uniform(-0.5, 1.3), 0) ** rng.uniform(0.5, 2),
        lambda z: (z > rng.uniform(0, 1.8)) * 1.0,
        lambda z: np.floor(np.exp(rng.uniform(0.5, 1.2) * z)),
        ndtr,
    )
    usual = rng.choice(len(laws), rng.integers(1, 5))
    X = np.column_stack([laws[rng.choice(usual)](z) for z in _correlated(rng, n, d).T])
    return X / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)


def words(rng: Generator, n: int, d: int) -> np.ndarray:
    """Short texts, whose words have Zipf's frequencies."""
    X, length = np.zeros((n, d)), min(rng.choice([5, 15, 40]), d)
    used = ((d + 1) ** rng.random((n, length)) ** rng.choice([0.3, 1, 1])).astype(int) - 1
    counts = (
        rng.uniform(0.5, 1.5, used.shape) if rng.random() < 0.5 else rng.integers(1, 4, used.shape)
    )
    np.add.at(X, (np.arange(n)[:, None], used), counts)
    return X


def collinear(rng: Generator, n: int, d: int) -> np.ndarray:
    """Gaussian columns that nearly repeat each other."""
    k = rng.integers(1, 4)
    shared = rng.standard_normal((n, k)) @ rng.normal(1, rng.uniform(0, 2), (k, d))
    return shared + 10 ** rng.uniform(-1.3, 0) * rng.standard_normal((n, d))


def wandering(rng: Generator, n: int, d: int) -> np.ndarray:
    """A log in which a few slow causes move all columns, and lingers wherever they do."""
    k, memory = rng.integers(1, 6), 1 - rng.choice([0, 3, 30]) / n
    causes = lfilter([1], [1, -max(memory, 0)], rng.standard_normal((n, k)), axis=0)
    signal = causes / (causes.std() or 1) @ rng.standard_normal((k, d))
    return rng.permutation(signal + 10 ** rng.uniform(-1.5, 0) * rng.standard_normal((n, d)))


def bursts(rng: Generator, n: int, d: int) -> np.ndarray:
    """Sensors that are still for much of the time, and else swing widely and unevenly."""
    activity = np.where(rng.random((n, 1)) < rng.uniform(0.3, 0.7), 10 ** rng.uniform(-1.3, 0), 1)
    swings = np.sinh(rng.uniform(0.3, 1) * _correlated(rng, n, d) + rng.normal(0, 0.5, d))
    return activity * swings


def _of_the_harness(name: str) -> Family:
    return lambda rng, n, d: bench.FAMILIES[name](rng, n, d).X


ROUND = {
    name: _of_the_harness(name)
    for name in ("gaussian", "power_law", "factors", "student", "skewed", "binary")
}
LIFELIKE: dict[str, Family] = {
    "topics": _of_the_harness("topics"),
    "sparse": _of_the_harness("sparse"),
    **{
        family.__name__: family
        for family in (
            lognormal,
            zero_inflated,
            ratings,
            counts,
            one_hot,
            blobs,
            duplicated,
            long_side,
            ledger,
            words,
            collinear,
            wandering,
            bursts,
        )
    },
}
FAMILIES = ROUND | LIFELIKE
