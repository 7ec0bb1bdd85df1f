"""Generated cases whose answer is not in doubt. Random tables hold too few of them to teach."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from accuracy.cases import Case
from accuracy.lessons import Lesson
from robustcore import contamination

SOURCE = "anchor"


def _lesson(
    X: np.ndarray,
    bad: np.ndarray | None = None,
    eps: float | None = None,
    reference: np.ndarray | None = None,
) -> Lesson:
    bad = np.zeros(len(X), bool) if bad is None else bad
    spread = X[~bad].std(axis=0)
    unit = spread if spread.max() > 100 * spread.min() > 0 else np.ones(len(spread))
    case = Case(X[np.argsort(~bad, kind="stable")], int(bad.sum()), unit, X[:0])
    return Lesson(SOURCE, "planted" if bad.any() else "clean", case, eps, reference)


def _noise(rng: Generator) -> np.ndarray:
    shapes = [(80, 600), (200, 40), (1000, 20), (3000, 60), (3000, 9), (4800, 24), (4800, 24)]
    return rng.standard_normal(rng.choice(shapes))


def attack_on_round_noise(rng: Generator) -> Lesson:
    name = rng.choice([*contamination.ATTACKS, "fan", "fan", "ramp", "overlapping_group"])
    share, seed = rng.uniform(0.15, 0.36), int(rng.integers(1 << 30))
    return _lesson(*contamination.ATTACKS[name](_noise(rng), share, seed=seed))


def clean_noise(rng: Generator) -> Lesson:
    """Perhaps with long rows, or in mixed units."""
    X = _noise(rng)
    X *= np.exp(rng.choice([0, 0.4]) * rng.standard_normal((len(X), 1)))
    X *= 10 ** (rng.choice([0, 3]) * rng.uniform(-1, 1, X.shape[1]))
    return _lesson(X, eps=rng.uniform(0.1, 0.4) if rng.random() < 0.4 else None)


def told_of_a_shift(rng: Generator) -> Lesson:
    """Along the widest direction, and too small to be sure of otherwise."""
    n, d, share = rng.integers(800, 2000), rng.integers(20, 80), rng.uniform(0.15, 0.33)
    X, trusted = np.split(rng.standard_normal((n + 40, d)) / np.sqrt(np.arange(1, d + 1)), [n])
    bad = np.arange(n) < share * n * (rng.random() < 0.75)
    X[bad, 0] += rng.uniform(2.4, 3.2)
    if rng.random() < 0.4:
        return _lesson(X, bad, reference=trusted)
    return _lesson(X, bad, eps=min(share * rng.choice([1, 2]), 0.45))


def clusters(rng: Generator) -> Lesson:
    """Several alike, and perhaps an intruder far from them all."""
    count, d = rng.choice([5, 5, 6, 10, 12]), rng.choice([10, 10, 100])
    centres = rng.uniform(-1, 1, (count, d)) * rng.choice([2, 25])
    X = centres[np.arange(1000) % count] + rng.standard_normal((1000, d))
    if rng.random() < 0.6:
        return _lesson(X)
    return _lesson(*contamination.group(X, 0.15, distance=8, seed=int(rng.integers(1 << 30))))


def beyond_a_long_side(rng: Generator) -> Lesson:
    """Columns in mixed units that grow together, and a few rows well past their end."""
    n, d = rng.integers(300, 1500), rng.integers(15, 40)
    size = rng.standard_normal((n, 1)) + 2 * (rng.random((n, 1)) < 0.35)
    logs = 0.3 * size * rng.random(d) + 0.2 * rng.standard_normal((n, d))
    X = np.exp(logs) * 10 ** rng.uniform(-2, 3, d)
    seed = int(rng.integers(1 << 30))
    return _lesson(*contamination.group(X, 0.05, direction="widest", distance=8, seed=seed))


def stuck_among_flags(rng: Generator) -> Lesson:
    n = rng.integers(500, 2000)
    flags = rng.random((n, 6)) < rng.uniform(0.1, 0.6, 6)
    X = np.c_[rng.lognormal(9, 1, n), rng.poisson(2, n), rng.normal(40, 9, n), flags]
    bad, column = np.arange(n) < rng.uniform(0.03, 0.4) * n, rng.integers(4)
    X[bad, column] = rng.uniform(6, 30) * X[:, column].max()
    return _lesson(X, bad)


ANCHORS: list[Callable[[Generator], Lesson]] = [
    *(attack_on_round_noise, attack_on_round_noise, clean_noise, told_of_a_shift),
    *(clusters, beyond_a_long_side, stuck_among_flags),
]
