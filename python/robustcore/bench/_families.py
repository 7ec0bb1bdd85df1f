"""Clean rows with a known mean. Only the first kind is what the textbooks assume."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
from numpy.random import Generator
from scipy.fft import dct

from robustcore._common.checks import Floats
from robustcore._stored import Stored


@dataclass(frozen=True, eq=False)
class Sample(Stored):
    """Clean rows, and the truth about them. A family is ``family(rng, n, d) -> Sample``.

    Attributes
    ----------
    X : ndarray of shape (n, d)
    mean : ndarray of shape (d,), or None
        The population's mean; None if it is unknown, as for real data.
    sigma : float
        The population's largest standard deviation in any direction.
    unit : ndarray of shape (d,), optional
        Estimators see the attacked rows times `unit`, and their answers are divided by it.

    Examples
    --------
    >>> import numpy as np
    >>> from robustcore import bench
    >>> def uniform(rng, n, d):
    ...     return bench.Sample(rng.random((n, d)), mean=np.full(d, 0.5), sigma=12**-0.5)
    >>> bench.run("mean", families=uniform, attacks="none", repeats=1).trials[0].family
    'uniform'
    """

    X: Floats
    mean: Floats | None
    sigma: float
    unit: Floats | None = None


def gaussian(rng: Generator, n: int, d: int) -> Sample:
    """N(1, I)."""
    return Sample(rng.normal(1, 1, (n, d)), np.ones(d), 1.0)


def power_law(rng: Generator, n: int, d: int) -> Sample:
    """Gaussian, with eigenvalues 1, 1/2, 1/3 and so on."""
    return _rotated(rng, n, 1 / np.sqrt(np.arange(1.0, d + 1)))


def factors(rng: Generator, n: int, d: int) -> Sample:
    """Round noise under five strong factors."""
    variances = np.ones(d)
    variances[:5] += d * np.array([0.3, 0.15, 0.08, 0.04, 0.02])[:d]
    return _rotated(rng, n, np.sqrt(variances))


def student(rng: Generator, n: int, d: int) -> Sample:
    """Multivariate t with four degrees of freedom, scaled to unit variance."""
    X = rng.standard_normal((n, d)) / np.sqrt(rng.chisquare(4, (n, 1)) / 2)
    return Sample(X + 1, np.ones(d), 1.0)


def skewed(rng: Generator, n: int, d: int) -> Sample:
    """Independent exponential columns."""
    return Sample(rng.exponential(size=(n, d)), np.ones(d), 1.0)


def binary(rng: Generator, n: int, d: int) -> Sample:
    """Independent columns of zeros with 5% to 30% ones."""
    p = rng.uniform(0.05, 0.3, d)
    return Sample((rng.random((n, d)) < p).astype(float), p, float(np.sqrt(max(p * (1 - p)))))


def mixed_units(rng: Generator, n: int, d: int) -> Sample:
    """Gaussian, with each column in its own unit, from 0.01 to 1000."""
    return replace(gaussian(rng, n, d), unit=10 ** rng.uniform(-2, 3, d))


def topics(rng: Generator, n: int, d: int) -> Sample:
    """Eight clusters of unequal size, whose centres vary half as much as their rows."""
    shares = 1 / np.arange(2, 10)
    shares /= shares.sum()
    centres = rng.normal(1, 0.5, (len(shares), d))
    mean = shares @ centres
    between = np.linalg.norm(np.sqrt(shares)[:, None] * (centres - mean), 2)
    X = centres[rng.choice(len(shares), n, p=shares)] + rng.standard_normal((n, d))
    return Sample(X, mean, float(np.hypot(1, between)))


def sparse(rng: Generator, n: int, d: int) -> Sample:
    """Independent columns of zeros with 0.5% to 10% exponential values."""
    p = 0.005 * 20 ** rng.random(d)
    X = (rng.random((n, d)) < p) * rng.exponential(size=(n, d))
    return Sample(X, p, float(np.sqrt(max(p * (2 - p)))))


def _rotated(rng: Generator, n: int, spreads: np.ndarray) -> Sample:
    """Gaussian rows with these principal standard deviations, along no special axes."""
    d = len(spreads)
    X = rng.standard_normal((n, d)) * spreads
    for _ in range(2):
        X = dct(X * rng.choice([-1.0, 1.0], d), axis=1, norm="ortho")
    return Sample(X + 1, np.ones(d), float(spreads.max()))


def family_of(data: Floats) -> Callable[[Generator, int, int], Sample]:
    """Rows and columns of `data`, drawn without replacement."""

    def draw(rng: Generator, n: int, d: int) -> Sample:
        rows, columns = rng.permutation(len(data))[:n], rng.permutation(data.shape[1])[:d]
        X = data[np.ix_(rows, np.sort(columns))]
        return Sample(X, None, float(np.linalg.norm(X - X.mean(axis=0), 2) / np.sqrt(n)))

    return draw


_ALL = (gaussian, power_law, factors, student, skewed, binary, mixed_units, topics, sparse)

#: The built-in families, by name.
FAMILIES: Mapping[str, Callable[[Generator, int, int], Sample]] = MappingProxyType(
    {family.__name__: family for family in _ALL}
)
