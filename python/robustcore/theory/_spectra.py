"""The limiting eigenvalue distributions of large random matrices."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, number
from robustcore._input.arrays import real_array
from robustcore._stored import Stored

MIN_SCALE, MAX_SCALE = 1e-250, 1e250  # so that edges and densities stay finite
MIN_RATIO, MAX_RATIO = 1e-15, 1e15  # past these the edges can hardly be told apart in a float


@dataclass(frozen=True)
class Semicircle(Stored):
    """Wigner's semicircle law, for the eigenvalues of a large symmetric random matrix.

    Parameters
    ----------
    radius : float
        ``2 * s * sqrt(d)`` for a d x d matrix whose entries on and above the diagonal are
        independent, with mean 0 and standard deviation s.

    Examples
    --------
    >>> law = Semicircle()
    >>> law.edges, round(law.pdf(0), 4), law.cdf(0)
    ((-2.0, 2.0), 0.3183, 0.5)
    """

    radius: float = 2.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", number(self.radius, "radius", MIN_SCALE, MAX_SCALE))

    @property
    def edges(self) -> tuple[float, float]:
        """The limits of the smallest and of the largest eigenvalue."""
        return -self.radius, self.radius

    def pdf(self, x: ArrayLike) -> float | Floats:
        """The density at each `x`."""
        _, sine = _angle(_points(x), self.edges)
        return _unwrapped(2 * sine / (math.pi * self.radius))

    def cdf(self, x: ArrayLike) -> float | Floats:
        """The share of eigenvalues that are at most `x`."""
        angle, sine = _angle(_points(x), self.edges)
        return _unwrapped(np.clip((angle - sine * np.cos(angle)) / math.pi, 0, 1))


@dataclass(frozen=True)
class MarchenkoPastur(Stored):
    """The Marchenko-Pastur law, for the eigenvalues of ``X.T @ X / n`` when X is pure noise.

    Parameters
    ----------
    ratio : float
        d / n, for X with n rows and d columns.
    variance : float
        The variance of the entries of X, which are independent and have mean 0.

    Examples
    --------
    >>> law = MarchenkoPastur(4.0)
    >>> law.edges, law.mass_at_zero, law.cdf(0.5)
    ((1.0, 9.0), 0.75, 0.75)
    """

    ratio: float
    variance: float = 1.0

    def __post_init__(self) -> None:
        variance = number(self.variance, "variance", MIN_SCALE, MAX_SCALE)
        object.__setattr__(self, "variance", variance)
        object.__setattr__(self, "ratio", number(self.ratio, "ratio", MIN_RATIO, MAX_RATIO))

    @property
    def edges(self) -> tuple[float, float]:
        """The limits of the smallest non-zero eigenvalue and of the largest."""
        root = math.sqrt(self.ratio)
        return self.variance * (1 - root) ** 2, self.variance * (1 + root) ** 2

    @property
    def mass_at_zero(self) -> float:
        """The share of eigenvalues that are exactly zero: 1 - n / d when d > n."""
        return max(1 - 1 / self.ratio, 0.0)

    def pdf(self, x: ArrayLike) -> float | Floats:
        """The density at each `x`. It leaves out the mass at zero, and is 0 at ``x = 0``."""
        x = _points(x)
        _, sine = _angle(x, self.edges)
        return _unwrapped(sine / np.where(sine > 0, x, 1) / (math.pi * math.sqrt(self.ratio)))

    def cdf(self, x: ArrayLike) -> float | Floats:
        """The share of eigenvalues that are at most `x`, the mass at zero included."""
        x = _points(x)
        angle, sine = _angle(x, self.edges)
        # X.T @ X and X @ X.T share their non-zero eigenvalues, so one formula serves both shapes.
        s = math.sqrt(min(self.ratio, 1 / self.ratio))
        turn = np.arctan2(s * sine, 1 - s * np.cos(angle))
        bulk = np.clip((angle + (s * sine - (1 - s * s) * turn) / (s * s)) / math.pi, 0, 1)
        return _unwrapped(self.mass_at_zero * (x >= 0) + (1 - self.mass_at_zero) * bulk)


def _points(x: ArrayLike) -> Floats:
    points = real_array(x, "x").astype(np.float64, copy=False)
    if np.isnan(points).any():
        raise ValueError("x holds NaN or a masked cell")
    return points


def _angle(x: Floats, edges: tuple[float, float]) -> tuple[Floats, Floats]:
    """The angle, from 0 to pi, of the point above `x` on the half circle between the edges.

    Its sine comes with it, computed so that it is exactly 0 at the edges and beyond.
    """
    low, high = edges
    x = np.clip(x, low, high)
    left, right = np.sqrt((x - low) / (high - low)), np.sqrt((high - x) / (high - low))
    return 2 * np.arctan2(left, right), 2 * left * right


def _unwrapped(values: Floats) -> float | Floats:
    return values if values.ndim else float(values)
