"""The tables on which the mean is timed. Clean rows have a largest standard deviation near 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.fft import dct

from robustcore import contamination

SIGMA = 1.0


@dataclass(frozen=True)
class Sample:
    X: np.ndarray
    truth: np.ndarray
    oracle: np.ndarray  # the mean of the untouched rows

    def error(self, estimate: np.ndarray) -> float:
        """The distance from `estimate` to the true mean, over the oracle's."""
        miss = np.linalg.norm(estimate - self.truth)
        return float(miss / np.linalg.norm(self.oracle - self.truth))


@dataclass(frozen=True)
class Workload:
    n: int
    d: int
    dtype: type
    attack: Callable
    eps: float
    decay: float = 0.0  # the k-th largest standard deviation is k ** -decay
    clusters: int = 0  # with any, the rows also have long tails, as real ones do

    def shrunk(self, factor: int) -> "Workload":
        """With the longer side `factor` times shorter, though never the shorter of the two."""
        if self.n > self.d:
            return replace(self, n=max(self.n // factor, 2 * self.d))
        return replace(self, d=max(self.d // factor, 2 * self.n))

    def draw(self, *, attacked: bool = True) -> Sample:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((self.n, self.d), self.dtype)
        if self.clusters:
            X *= np.exp(0.4 * rng.standard_normal((self.n, 1), self.dtype))
            centres = rng.standard_normal((self.clusters, self.d), self.dtype)
            X += (centres - centres.mean(axis=0))[rng.integers(self.clusters, size=self.n)]
            X /= 1.5
        if self.decay:
            X *= np.arange(1, self.d + 1) ** -self.decay
            # A rotation, so that no column is special.
            for _ in range(2):
                X *= rng.choice([-1, 1], self.d)
                X = dct(X, axis=1, norm="ortho")
        truth = rng.uniform(-5, 5, self.d)
        X += truth
        touched = np.zeros(self.n, bool)
        if attacked:
            X, touched = self.attack(X, self.eps)
        return Sample(X, truth, X.mean(axis=0, dtype=np.float64, where=~touched[:, None]))


WORKLOADS = {
    "small": Workload(2_000, 100, np.float64, contamination.shell, 0.1),
    "tall": Workload(400_000, 128, np.float64, partial(contamination.shell, parts=10), 0.1),
    "embeddings": Workload(50_000, 768, np.float32, contamination.group, 0.1, decay=0.5),
    "wide": Workload(100, 500_000, np.float32, contamination.little_is_enough, 0.2),
}


def lifelike(n: int, d: int, dtype: type) -> Workload:
    moved = partial(contamination.group, distance=12)
    return Workload(n, d, dtype, moved, 0.05, decay=0.4, clusters=40)


LIFELIKE = {
    "batch": lifelike(70, 384, np.float32),
    "corpus": lifelike(4_200, 384, np.float32),
    "sentences": lifelike(100_000, 384, np.float32),
    "images": lifelike(60_000, 512, np.float32),
    "sensors": lifelike(2_000_000, 9, np.float64),
    "column": lifelike(5_000_000, 1, np.float64),
    "group": lifelike(50, 5, np.float64),
}

# One side takes each of these lengths, while the other stays as it is here.
LENGTHS = (1_000, 10_000, 100_000, 1_000_000)
GROWING = {
    "rows": lambda n: Workload(n, 128, np.float32, contamination.shell, 0.1),
    "columns": lambda d: Workload(100, d, np.float32, contamination.little_is_enough, 0.2),
}
