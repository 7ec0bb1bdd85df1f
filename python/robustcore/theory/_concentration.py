"""Bounds on the chance that the mean of n independent terms strays by t from its expectation.

Each bound is a sum over tails of exp(-n * rate), times a factor for matrices. An inequality
supplies only its two rates; the bound and the sample size follow from them in one way.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py

from robustcore._common.checks import Floats, choice, integer, number
from robustcore._input.arrays import finite_array

MAX_TERMS = 10**300  # n must fit a float
SERIES_BELOW = 1e-4  # here `_excess`'s series and its closed form are both good to about 1e-12

Rates = tuple[Floats, Floats]  # of the upper and of the lower tail


def hoeffding_bound(
    n: int, t: ArrayLike, *, low: float = 0.0, high: float = 1.0, tail: str = "both"
) -> float | Floats:
    """Bound the chance that a mean of bounded terms is `t` or more from its expectation.

    Each tail is at most ``exp(-2 n t^2 / (high - low)^2)``.

    Parameters
    ----------
    n : int
        The number of independent terms.
    t : float or array_like
        The deviation of their mean, at least 0.
    low, high : float
        Every term lies between these.
    tail : {"both", "upper", "lower"}
        The side on which deviations count.

    Returns
    -------
    float or ndarray
        A probability, at most 1, for each `t`.

    Examples
    --------
    >>> round(hoeffding_bound(1000, 0.05), 4)
    0.0135
    """
    return _bound(n, _hoeffding_rates(t, low, high), tail)


def hoeffding_sample_size(
    t: float, delta: float, *, low: float = 0.0, high: float = 1.0, tail: str = "both"
) -> int:
    """The least n at which `hoeffding_bound`, with the same arguments, is at most `delta`.

    Examples
    --------
    >>> hoeffding_sample_size(0.01, 0.05)
    18445
    """
    return _sample_size(delta, _hoeffding_rates(_positive(t, "t"), low, high), tail)


def chernoff_bound(n: int, t: ArrayLike, *, mean: float, tail: str = "both") -> float | Floats:
    """Bound the chance that a mean of terms in [0, 1] is `t` or more from its known expectation.

    The upper tail is at most ``exp(-n KL(mean + t || mean))``, with the KL divergence of two
    coins, and the lower tail likewise with ``mean - t``. This form implies Hoeffding's and the
    multiplicative ones: for a relative error r, pass ``t = r * mean``.

    Parameters
    ----------
    n, t, tail
        As for `hoeffding_bound`.
    mean : float
        The expectation of the mean, in [0, 1].

    Returns
    -------
    float or ndarray
        A probability, at most 1, for each `t`.

    Examples
    --------
    >>> round(chernoff_bound(1000, 0.01, mean=0.01, tail="upper"), 3)
    0.02
    """
    return _bound(n, _chernoff_rates(t, mean), tail)


def chernoff_sample_size(t: float, delta: float, *, mean: float, tail: str = "both") -> int:
    """The least n at which `chernoff_bound`, with the same arguments, is at most `delta`.

    Examples
    --------
    >>> chernoff_sample_size(0.01, 0.05, mean=0.02)
    1460
    """
    return _sample_size(delta, _chernoff_rates(_positive(t, "t"), mean), tail)


def bernstein_bound(
    n: int, t: ArrayLike, *, variance: float, max_deviation: float, tail: str = "both"
) -> float | Floats:
    """Bound the chance that a mean of terms of small variance is `t` or more from its expectation.

    Each tail is at most ``exp(-n t^2 / (2 variance + 2 max_deviation t / 3))``.

    Parameters
    ----------
    n, t, tail
        As for `hoeffding_bound`.
    variance : float
        A bound on the average variance of one term.
    max_deviation : float
        No term is farther than this from its own expectation.

    Returns
    -------
    float or ndarray
        A probability, at most 1, for each `t`.

    Examples
    --------
    >>> round(bernstein_bound(1000, 0.02, variance=0.02, max_deviation=1), 4)
    0.0011
    """
    return _bound(n, _bernstein_rates(t, variance, max_deviation), tail)


def bernstein_sample_size(
    t: float, delta: float, *, variance: float, max_deviation: float, tail: str = "both"
) -> int:
    """The least n at which `bernstein_bound`, with the same arguments, is at most `delta`.

    Examples
    --------
    >>> bernstein_sample_size(0.01, 0.05, variance=0.02, max_deviation=1)
    1722
    """
    return _sample_size(delta, _bernstein_rates(_positive(t, "t"), variance, max_deviation), tail)


def matrix_bernstein_bound(
    n: int, t: ArrayLike, *, dim: int, variance: float, max_deviation: float, tail: str = "both"
) -> float | Floats:
    """Bound the chance that a mean of symmetric matrices is `t` or more from its expectation.

    Distance is the spectral norm, and the bound is `dim` times `bernstein_bound`'s formula.

    Parameters
    ----------
    n, t
        As for `hoeffding_bound`.
    dim : int
        The side of the matrices.
    variance : float
        A bound on the spectral norm of the average of ``E[(A - E[A])^2]`` over the terms A.
    max_deviation : float
        A bound on the spectral norm of every ``A - E[A]``.
    tail : {"both", "upper", "lower"}
        "upper" counts only the error's largest eigenvalue, and "lower" only its smallest.

    Returns
    -------
    float or ndarray
        A probability, at most 1, for each `t`.

    Examples
    --------
    The second moments of isotropic rows of squared length d = 10:

    >>> round(matrix_bernstein_bound(2000, 0.25, dim=10, variance=9, max_deviation=9), 3)
    0.033
    """
    return _bound(n, _bernstein_rates(t, variance, max_deviation), tail, dim)


def matrix_bernstein_sample_size(
    t: float, delta: float, *, dim: int, variance: float, max_deviation: float, tail: str = "both"
) -> int:
    """The least n at which `matrix_bernstein_bound`, with the same arguments, is at most `delta`.

    Examples
    --------
    >>> matrix_bernstein_sample_size(0.25, 0.05, dim=10, variance=9, max_deviation=9)
    1870
    """
    rates = _bernstein_rates(_positive(t, "t"), variance, max_deviation)
    return _sample_size(delta, rates, tail, dim)


def _positive(value: float, name: str) -> float:
    return number(value, name, 0, ends="()")


def _deviations(t: ArrayLike) -> Floats:
    deviations = finite_array(t, "t")
    if deviations.min() < 0:
        raise ValueError(f"t must be at least 0, not {deviations.min():g}")
    return deviations


# A rate that overflows, or divides by zero, is rightly infinite: the deviation cannot happen.
@np.errstate(over="ignore")
def _hoeffding_rates(t: ArrayLike, low: float, high: float) -> Rates:
    low, high = number(low, "low"), number(high, "high")
    if high <= low:
        raise ValueError(f"high must exceed low, but they are {high:g} and {low:g}")
    rate = np.square(_deviations(t) / (high / 2 - low / 2)) / 2
    return rate, rate


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def _bernstein_rates(t: ArrayLike, variance: float, max_deviation: float) -> Rates:
    t, variance = _deviations(t), number(variance, "variance", 0)
    max_deviation = _positive(max_deviation, "max_deviation")
    rate = np.where(t > 0, t / (variance / t + max_deviation / 3) / 2, 0.0)
    return rate, rate


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def _chernoff_rates(t: ArrayLike, mean: float) -> Rates:
    t, mean = _deviations(t), number(mean, "mean", 0, 1)

    def divergence(growing: float, shrinking: float) -> Floats:
        """KL between coins, when a chance of t passes from one outcome to the other."""
        # Typed in decimal, a t that reaches the end exactly may round to just past it.
        possible = (t <= shrinking + np.spacing(1.0)) & (growing > 0) & (shrinking > 0)
        rate = _excess(growing, t) + _excess(shrinking, -np.minimum(t, shrinking))
        return np.where(t > 0, np.where(possible, rate, np.inf), 0.0)

    return divergence(mean, 1 - mean), divergence(1 - mean, mean)


def _excess(p: float, step: Floats) -> Floats:
    """(p + step) ln(1 + step / p) - step, without the cancellation at a small step."""
    x = np.minimum(step / p, np.finfo(float).max)
    series = step * x * (1 / 2 - x / 6 + x * x / 12)
    return np.where(np.abs(x) < SERIES_BELOW, series, xlog1py(p + step, x) - step)


def _chosen(rates: Rates, tail: str) -> Floats:
    upper, lower = rates
    tails = {"both": [upper, lower], "upper": [upper], "lower": [lower]}
    return np.array(tails[choice(tail, "tail", tuple(tails))])


@np.errstate(over="ignore")
def _probability(n: int, rates: Floats, dim: int) -> Floats:
    return np.minimum(np.exp(math.log(dim) - float(n) * rates).sum(axis=0), 1.0)


def _bound(n: int, rates: Rates, tail: str, dim: int = 1) -> float | Floats:
    n, dim = integer(n, "n", 1, MAX_TERMS), integer(dim, "dim", 1)
    bound = _probability(n, _chosen(rates, tail), dim)
    return bound if bound.ndim else float(bound)


def _sample_size(delta: float, rates: Rates, tail: str, dim: int = 1) -> int:
    delta, dim = number(delta, "delta", 0, 1, "()"), integer(dim, "dim", 1)
    chosen = _chosen(rates, tail)
    slowest, needed = float(chosen.min()), math.log(4 * dim) - math.log(delta)
    if slowest * MAX_TERMS < needed:
        raise ValueError("t is too small: it needs more than 1e300 terms")
    # Bisection on the bound itself, since two tails with unequal rates have no closed form.
    too_few, enough = 0, math.ceil(needed / slowest) + 1
    while enough - too_few > 1:
        n = (too_few + enough) // 2
        too_few, enough = (too_few, n) if _probability(n, chosen, dim) <= delta else (n, enough)
    return enough
