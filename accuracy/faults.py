"""Recording faults and attacks, each of a random strength.

Most are those of `robustcore.contamination`. A fault gives a corrupted copy of `X`, and a mask.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from robustcore import contamination
from robustcore.contamination._scene import Corruption, Scene

Fault = Callable[[Generator, np.ndarray, float, int], Corruption]


def _between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _direction(rng: Generator, d: int, widest: float) -> str | np.ndarray:
    """The widest one with chance `widest`. Faults are also often in one column, or a few."""
    if rng.random() < 0.25:
        return rng.standard_normal(d) * (rng.permutation(d) < rng.choice([1, 1, 3]))
    return "widest" if rng.random() < widest else "random"


def gross(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Errors of many sizes."""
    return contamination.gross_errors(X, eps, far=rng.choice([10, 100, 1e6]), seed=seed)


def stuck(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """A few sensors report one impossible value."""
    scene = Scene(X, eps, seed)
    rows, d = scene.noise.copy(), scene.d
    columns = rng.permutation(d)[: max(1, rng.choice([1, d // 20, d // 20, d // 5]))]
    size = _between(rng, 2, rng.choice([6, 6, 300])) * np.abs(X - scene.centre).max()
    rows[:, columns] = rng.choice([-1, 1, 1]) * size
    return scene.place(rows)


def static(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Noise of several times the data's own, mostly of one sign."""
    scene = Scene(X, eps, seed)
    noise = _between(rng, 3, 6) * scene.typical_spread * rng.standard_normal((scene.m, scene.d))
    return scene.place(scene.noise + (np.abs(noise) if rng.random() < 0.8 else 2 * noise))


def moved(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Clean rows, moved clear of the others."""
    direction, distance = _direction(rng, X.shape[1], 0.2), _between(rng, 4, 10)
    return contamination.group(X, eps, direction=direction, distance=distance, seed=seed)


def nudged(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Clean rows, moved so little that they may overlap the others."""
    direction, distance = _direction(rng, X.shape[1], 0.35), _between(rng, 2.2, 4.2)
    return contamination.group(X, eps, direction=direction, distance=distance, seed=seed)


def discordant(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Clean rows, moved together or apart by many deviations of a direction that may be narrow."""
    scene = Scene(X, eps, seed)
    some = (X[:200] - scene.centre) / np.sqrt(len(X[:200]))
    steps = rng.standard_normal((rng.choice([1, scene.m]), len(some))) @ some
    rank = min(some.shape)
    return scene.place(scene.noise + (_between(rng, 6, 16) / np.sqrt(rank) + 1) * steps)


def shuffled(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Rows whose cells come from different records, as after a bad join, and are a little off."""
    scene = Scene(X, eps, seed)
    cells = X[rng.integers(scene.n, size=(scene.m, scene.d)), np.arange(scene.d)] - scene.centre
    return scene.place(cells * _between(rng, 1, 2) + rng.uniform(0, 0.7) * scene.column_spreads)


def shell(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """A tight cluster about as far out as a clean row."""
    return contamination.shell(X, eps, width=rng.uniform(0.15, 0.4), seed=seed)


def fan(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Several such clusters."""
    parts, width = rng.choice([2, 5, 10, 10, 14]), rng.uniform(0.15, 0.4)
    return contamination.shell(X, eps, parts=parts, width=width, seed=seed)


def copies(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Copies of one point: a little off in every column, or along one direction."""
    if rng.random() < 0.7:
        distance = rng.choice([-1, 1, 1]) * _between(rng, 0.7, 1.5)
        return contamination.little_is_enough(X, eps, distance=distance, seed=seed)
    direction, distance = _direction(rng, X.shape[1], 0.6), _between(rng, 1.5, 6)
    return contamination.group(X, eps, direction=direction, distance=distance, width=0, seed=seed)


def spam(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Copies of one row, whose cells are as large as a clean row's, or larger, in other columns."""
    usual, factor = np.median(X[:200], axis=0), _between(rng, 1, rng.choice([1.2, 5]))
    return Scene(X, eps, seed).write(usual + factor * rng.permutation(X[0] - usual))


def ramp(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """One direction at many distances, so that there is no gap."""
    if rng.random() < 0.5:
        return contamination.ladder(X, eps, direction=_direction(rng, X.shape[1], 0.2), seed=seed)
    direction, distance = _direction(rng, X.shape[1], 0.6), _between(rng, 3, 20)
    return contamination.ramp(X, eps, direction=direction, distance=distance, seed=seed)


def decoys(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """A small common shift, hidden under many larger ones."""
    scatter, direction = _between(rng, 5, 20), _direction(rng, X.shape[1], 0.4)
    distance, parts = scatter * rng.uniform(0.25, 0.55), rng.choice([20, 40, 64])
    return contamination.group(
        X, eps, direction=direction, distance=distance, parts=parts, scatter=scatter, seed=seed
    )


def two_kinds(rng: Generator, X: np.ndarray, eps: float, seed: int) -> Corruption:
    """Two faults at once."""
    if rng.random() < 0.5:
        return contamination.cube_and_point(X, eps, seed=seed)
    faults = rng.choice(np.array([moved, shell, copies, stuck]), 2)
    (first, bad), (second, _) = (fault(rng, X, eps, seed) for fault in faults)
    return np.where(np.cumsum(bad)[:, None] % 2, first, second), bad


PLAIN: dict[str, Fault] = {fault.__name__: fault for fault in (gross, stuck, discordant)}
SUBTLE: dict[str, Fault] = {
    fault.__name__: fault for fault in (moved, static, shuffled, shell, copies, spam)
}
CUNNING: dict[str, Fault] = {
    fault.__name__: fault for fault in (nudged, fan, ramp, decoys, two_kinds)
}
FAULTS: dict[str, Fault] = PLAIN | SUBTLE | CUNNING
