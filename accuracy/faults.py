"""Recording faults and attacks, each of a random strength.

A fault sees the clean rows `C`, centred, and gives the `m` rows that replace the first ones.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Fault = Callable[[Generator, np.ndarray, int], np.ndarray]


def _between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _directions(rng: Generator, k: int, d: int) -> np.ndarray:
    vectors = rng.standard_normal((k, d))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _sigma_along(rng: Generator, C: np.ndarray, widest: float) -> np.ndarray:
    """A step of the largest standard deviation; along its own direction with chance `widest`."""
    top, rows = _directions(rng, 1, C.shape[1])[0], C[:1000]
    for _ in range(12):
        top = rows.T @ (rows @ top)
        top /= np.linalg.norm(top) or 1
    direction = top if rng.random() < widest else rng.standard_normal(len(top))
    if rng.random() < 0.3:
        # Faults are often in one column, or a few.
        direction = direction * (
            np.abs(direction) >= np.sort(np.abs(direction))[-rng.choice([1, 1, 3]) :][0]
        )
    return np.std(rows @ top) * direction / (np.linalg.norm(direction) or 1)


def gross(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Errors of many sizes."""
    sizes = 10 ** rng.uniform(0.5, rng.choice([1, 2, 6]), (m, 1))
    return (C[:m] + rng.choice([1, 3, 3]) * C.std()) * sizes


def stuck(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """A few sensors report one impossible value."""
    rows, d = C[:m].copy(), C.shape[1]
    columns = rng.permutation(d)[: max(1, rng.choice([1, d // 20, d // 20, d // 5]))]
    rows[:, columns] = (
        rng.choice([-1, 1, 1]) * _between(rng, 2, rng.choice([6, 6, 300])) * np.abs(C).max()
    )
    return rows


def static(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Noise of several times the data's own, mostly of one sign."""
    noise = _between(rng, 3, 6) * C.std() * rng.standard_normal((m, C.shape[1]))
    return C[:m] + (np.abs(noise) if rng.random() < 0.8 else 2 * noise)


def moved(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Clean rows, moved clear of the others."""
    return C[:m] + _between(rng, 4, 10) * _sigma_along(rng, C, 0.2)


def discordant(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Clean rows, moved together or apart by many deviations of a direction that may be narrow."""
    _, deviations, axes = np.linalg.svd(C[:200] / np.sqrt(len(C[:200])), full_matrices=False)
    steps = _directions(rng, rng.choice([1, m]), len(deviations)) * deviations @ axes
    return C[:m] + (_between(rng, 6, 16) + np.sqrt(len(deviations))) * steps


def nudged(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Clean rows, moved so little that they may overlap the others."""
    return C[:m] + _between(rng, 2.2, 4.2) * _sigma_along(rng, C, 0.35)


def shell(rng: Generator, C: np.ndarray, m: int, parts: int = 1) -> np.ndarray:
    """A tight cluster about as far out as a clean row."""
    radius = _between(rng, 0.8, 1.3) * np.median(np.linalg.norm(C, axis=1))
    centres = _directions(rng, parts, C.shape[1])[np.arange(m) % parts]
    return radius * centres + rng.uniform(0.15, 0.4) * C[:m]


def fan(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Several such clusters."""
    return shell(rng, C, m, parts=rng.choice([2, 5, 10, 10, 14]))


def copies(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Copies of one point: a little off in every column, or along one direction."""
    if rng.random() < 0.7:
        return np.tile(rng.choice([-1, 1, 1]) * _between(rng, 0.7, 1.5) * C.std(axis=0), (m, 1))
    return np.tile(_between(rng, 1.5, 6) * _sigma_along(rng, C, 0.6), (m, 1))


def spam(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Copies of one row, whose cells are as large as a clean row's, or larger, in other columns."""
    usual = np.median(C[:200], axis=0)
    return np.tile(
        usual + _between(rng, 1, rng.choice([1.2, 5])) * rng.permutation(C[0] - usual), (m, 1)
    )


def ramp(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """One direction at many distances, so that there is no gap."""
    if rng.random() < 0.5:
        return C[:m] + 2 * 100 ** rng.random((m, 1)) * _sigma_along(rng, C, 0.2)
    return C[:m] + _between(rng, 3, 20) * rng.exponential(size=(m, 1)) * _sigma_along(rng, C, 0.6)


def decoys(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """A small common shift, hidden under many larger ones."""
    step, parts = _sigma_along(rng, C, 0.4), rng.choice([20, 40, 64])
    own = _directions(rng, parts, C.shape[1])[np.arange(m) % parts] * np.linalg.norm(step)
    return C[:m] + _between(rng, 5, 20) * (own + rng.uniform(0.25, 0.55) * step)


def two_kinds(rng: Generator, C: np.ndarray, m: int) -> np.ndarray:
    """Two faults at once, or corners of a cube beside a point (Diakonikolas et al. 2017)."""
    if rng.random() < 0.5:
        first, second = rng.choice(np.array([moved, shell, copies, stuck]), 2)
        return np.vstack([first(rng, C, m)[: m // 2], second(rng, C, m)[m // 2 :]])
    rows = -rng.integers(2, size=(m, C.shape[1])).astype(float)
    rows[m // 2 :] = -1
    rows[m // 2 :, 0] = rng.uniform(5, 15)
    return rows * C.std()


PLAIN: dict[str, Fault] = {fault.__name__: fault for fault in (gross, stuck, discordant)}
SUBTLE: dict[str, Fault] = {fault.__name__: fault for fault in (moved, static, shell, copies, spam)}
CUNNING: dict[str, Fault] = {
    fault.__name__: fault for fault in (nudged, fan, ramp, decoys, two_kinds)
}
FAULTS: dict[str, Fault] = PLAIN | SUBTLE | CUNNING
