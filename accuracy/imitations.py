"""What an attacker gains by imitating what the shields keep: python -m accuracy.imitations

Each figure is the largest bias found, in the clean rows' largest standard deviation.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from robustcore import robust_mean

ROWS, COLUMNS = 2000, 10
SIZES = np.geomspace(1, 1000, 25)
Imitation = Callable[[Generator, int], Iterator[tuple[np.ndarray, np.ndarray]]]


def _clean(rng: Generator) -> np.ndarray:
    """Correlated Gaussian columns."""
    return rng.normal(size=(ROWS, COLUMNS)) + 0.7 * rng.normal(size=(ROWS, 1))


def tail(rng: Generator, m: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One column gets a tail with no gap."""
    clean = _clean(rng)
    for size in SIZES:
        for amounts in (rng.exponential(size, m), size ** rng.random(m)):
            yield clean, clean[:m] + np.outer(amounts, np.eye(COLUMNS)[0])


def flag(rng: Generator, m: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Flags that are set in a tenth of the rows are set in all of the attacker's."""
    clean = 1.0 * (rng.random((ROWS, COLUMNS)) < 0.1)
    for count in range(1, COLUMNS + 1):
        yield clean, np.maximum(clean[:m], np.arange(COLUMNS) < count)


def zeros(rng: Generator, m: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some columns of positive readings are set to zero."""
    for size in SIZES:
        clean = np.abs(_clean(rng) + size)
        for count in (1, 3, COLUMNS):
            yield clean, clean[:m] * (np.arange(COLUMNS) >= count)


def cluster(rng: Generator, m: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Clean rows are moved along the widest direction."""
    clean = _clean(rng)
    for size in np.geomspace(0.5, 20, 40):
        yield clean, clean[:m] + size


def gain(imitation: Imitation, share: float) -> float:
    m, biases = round(share * ROWS), []
    for clean, hostile in imitation(np.random.default_rng(0), m):
        bias = robust_mean(np.vstack([hostile, clean[m:]])) - clean[m:].mean(axis=0)
        biases.append(np.linalg.norm(bias) / np.sqrt(np.linalg.eigvalsh(np.cov(clean.T))[-1]))
    return max(biases)


if __name__ == "__main__":
    shares = (0.05, 0.2, 0.4)
    print(f"{'share':8}", *(f"{share:6.0%}" for share in shares))
    for imitation in (tail, flag, zeros, cluster):
        print(f"{imitation.__name__:8}", *(f"{gain(imitation, share):6.1f}" for share in shares))
