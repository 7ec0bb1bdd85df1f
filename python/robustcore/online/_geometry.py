"""Each domain paired with each regulariser R: all that a learner needs to know of either.

Points are measured from the domain's `origin`. R is zero at the first point played, and positive
elsewhere.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import norm
from scipy.special import rel_entr, xlogy

from robustcore._common.checks import Floats
from robustcore._input.arrays import finite_array
from robustcore._stored import Stored
from robustcore.online._domains import Ball, Box

MAX_LOSS = 1e100
ROUNDING = 1e-6  # relative slack in "is symmetric" and "lies in the domain"; enough for float32
LN2 = math.log(2)


class Geometry(Stored, ABC):
    """A convex set with a strongly convex regulariser on it."""

    region: str  # the set in words, for errors
    origin: Floats
    start: Floats  # where R is zero
    max_penalty: float  # the largest R in the set
    unit_variance: float  # the largest `variance` of a loss of the size that `horizon` assumes

    def read(self, value: ArrayLike, name: str) -> Floats:
        """Check a loss or a point that the user passed."""
        array = finite_array(value, name)
        if array.shape != self.start.shape:
            raise ValueError(f"{name} must have shape {self.start.shape}, not {array.shape}")
        if np.abs(array).max() > MAX_LOSS:
            raise ValueError(f"{name} must be at most {MAX_LOSS:g} in size")
        return array

    def centered(self, loss: Floats) -> Floats:
        """`loss` without the part that all points pay alike, which would only cost precision."""
        return loss

    def after_projection(self, pull: Floats, point: Floats, eta: float) -> Floats:
        """Minus the gradient of R / eta at `point`, the leader of `pull`.

        Entropy never meets the boundary, so for it that is `pull` itself.
        """
        return pull

    @abstractmethod
    def contains(self, point: Floats) -> bool:
        """Whether `point` is in the set, up to rounding."""

    @abstractmethod
    def best(self, loss: Floats) -> Floats:
        """A point with the least loss."""

    @abstractmethod
    def penalty(self, point: Floats) -> float:
        """R at `point`."""

    @abstractmethod
    def leader(self, pull: Floats, eta: float) -> tuple[Floats, float]:
        """The point x that minimises <pull, x> + R(x) / eta, and that minimum."""

    @abstractmethod
    def variance(self, loss: Floats) -> float:
        """The squared dual norm: this round adds at most eta / 2 times it to the regret bound."""


class Euclidean(Geometry):
    """R is half the squared distance from the start."""

    @abstractmethod
    def project(self, point: Floats) -> Floats:
        """The nearest point in the set."""

    def after_projection(self, pull: Floats, point: Floats, eta: float) -> Floats:
        return (self.start - point) / eta

    def penalty(self, point: Floats) -> float:
        step = point - self.start
        return float(step @ step) / 2

    def leader(self, pull: Floats, eta: float) -> tuple[Floats, float]:
        point = self.project(self.start - eta * pull)
        return point, float(pull @ point) + self.penalty(point) / eta

    def variance(self, loss: Floats) -> float:
        return float(loss @ loss)


def _softmin(losses: Floats, log_prior: Floats | float, eta: float) -> tuple[Floats, float]:
    """Weights proportional to prior * exp(-eta * losses), and -ln(their sum) / eta."""
    least = losses.min()
    logits = log_prior - eta * (losses - least)
    top = logits.max()
    weights = np.exp(logits - top)
    total = weights.sum()
    return weights / total, float(least - (top + math.log(total)) / eta)


def _coin_divergence(bias: Floats | float) -> float:
    """KL divergence from fair coins of coins that land heads with probability (1 + bias) / 2."""
    bias = np.clip(bias, -1, 1)
    return float(np.sum(xlogy(1 + bias, 1 + bias) + xlogy(1 - bias, 1 - bias))) / 2


def _log_cosh(x: Floats | float) -> float:
    return float(np.sum(np.logaddexp(x, -x) - LN2))


class OnSimplex(Geometry):
    region = "a probability vector"

    def centered(self, loss: Floats) -> Floats:
        return loss - loss.min()

    def contains(self, point: Floats) -> bool:
        return bool(point.min() >= -ROUNDING and abs(point.sum() - 1) <= ROUNDING)

    def best(self, loss: Floats) -> Floats:
        vertex = np.zeros_like(loss)
        vertex[np.where(loss == loss.min(), self.start, -1).argmax()] = 1  # ties: the least R
        return vertex


class EntropicSimplex(OnSimplex):
    """R is the KL divergence from the prior."""

    def __init__(self, weights: Floats) -> None:
        self._log_prior = np.log(weights) - np.log(weights.max())
        self._log_prior -= np.log(np.exp(self._log_prior).sum())
        self.origin = np.zeros_like(weights)
        self.start = np.exp(self._log_prior)
        self.max_penalty = -float(self._log_prior.min())
        self.unit_variance = 1 / 4

    def penalty(self, point: Floats) -> float:
        point = np.maximum(point, 0)
        return float(xlogy(point, point).sum() - point @ self._log_prior)

    def leader(self, pull: Floats, eta: float) -> tuple[Floats, float]:
        return _softmin(pull, self._log_prior, eta)

    def variance(self, loss: Floats) -> float:
        return float(loss.max() - loss.min()) ** 2 / 4  # Hoeffding's lemma


class EuclideanSimplex(OnSimplex, Euclidean):
    def __init__(self, dim: int) -> None:
        self.origin = np.zeros(dim)
        self.start = np.full(dim, 1 / dim)
        self.max_penalty = (1 - 1 / dim) / 2
        self.unit_variance = dim / 4

    def project(self, point: Floats) -> Floats:
        point = point - point.max()  # or the 1 below could be lost to rounding
        levels = (np.sort(point)[::-1].cumsum() - 1) / np.arange(1, len(point) + 1)
        return np.maximum(point - levels.max(), 0)

    def variance(self, loss: Floats) -> float:
        return super().variance(loss - loss.mean())


class OnBall(Geometry):
    region = "in the ball"

    def __init__(self, ball: Ball) -> None:
        self.radius = ball.radius
        self.origin = self.start = np.zeros(ball.dim)

    def contains(self, point: Floats) -> bool:
        return bool(norm(point) <= self.radius * (1 + ROUNDING))

    def best(self, loss: Floats) -> Floats:
        return -self.radius * (loss / (norm(loss) or 1))


class EntropicBall(OnBall):
    """R treats x as a coin that picks between the two ends of the diameter through x."""

    def __init__(self, ball: Ball) -> None:
        super().__init__(ball)
        self.max_penalty = LN2
        self.unit_variance = self.radius**2

    def penalty(self, point: Floats) -> float:
        return _coin_divergence(norm(point) / self.radius)

    def leader(self, pull: Floats, eta: float) -> tuple[Floats, float]:
        logit = eta * self.radius * norm(pull)
        return math.tanh(logit) * self.best(pull), -_log_cosh(logit) / eta

    def variance(self, loss: Floats) -> float:
        return (self.radius * norm(loss)) ** 2


class EuclideanBall(OnBall, Euclidean):
    def __init__(self, ball: Ball) -> None:
        super().__init__(ball)
        self.max_penalty = self.radius**2 / 2
        self.unit_variance = 1.0

    def project(self, point: Floats) -> Floats:
        return point * (self.radius / max(norm(point), self.radius))


class OnBox(Geometry):
    region = "in the box"

    def __init__(self, box: Box) -> None:
        self.half_width = (box.high - box.low) / 2
        self.origin = box.low + self.half_width
        self.start = np.zeros(box.dim)

    def contains(self, point: Floats) -> bool:
        reach = self.half_width * (1 + ROUNDING) + np.spacing(np.abs(self.origin))
        return bool((np.abs(point) <= reach).all())

    def best(self, loss: Floats) -> Floats:
        return -self.half_width * np.sign(loss)


class EntropicBox(OnBox):
    """R treats each entry as a coin that picks between its low and its high end."""

    def __init__(self, box: Box) -> None:
        super().__init__(box)
        self.max_penalty = box.dim * LN2
        self.unit_variance = float(self.half_width @ self.half_width)

    def penalty(self, point: Floats) -> float:
        return _coin_divergence(point / self.half_width)

    def leader(self, pull: Floats, eta: float) -> tuple[Floats, float]:
        logits = eta * self.half_width * pull
        return -self.half_width * np.tanh(logits), -_log_cosh(logits) / eta

    def variance(self, loss: Floats) -> float:
        return float(np.square(self.half_width * loss).sum())


class EuclideanBox(OnBox, Euclidean):
    def __init__(self, box: Box) -> None:
        super().__init__(box)
        self.max_penalty = float(self.half_width @ self.half_width) / 2
        self.unit_variance = float(box.dim)

    def project(self, point: Floats) -> Floats:
        return np.clip(point, -self.half_width, self.half_width)


class DensityMatrices(Geometry):
    """R is the von Neumann relative entropy from I / dim: the simplex's R, on eigenvalues."""

    region = "positive semidefinite with trace 1"

    def __init__(self, dim: int) -> None:
        self.origin = np.zeros((dim, dim))
        self.start = np.eye(dim) / dim
        self.max_penalty = math.log(dim)
        self.unit_variance = 1 / 4

    def read(self, value: ArrayLike, name: str) -> Floats:
        matrix = super().read(value, name)
        if np.abs(matrix - matrix.T).max() > ROUNDING * np.abs(matrix).max():
            raise ValueError(f"{name} must be symmetric")
        return (matrix + matrix.T) / 2

    def centered(self, loss: Floats) -> Floats:
        return loss - loss.trace() * self.start

    def contains(self, point: Floats) -> bool:
        lowest = np.linalg.eigvalsh(point)[0]
        return bool(lowest >= -ROUNDING and abs(point.trace() - 1) <= ROUNDING)

    def best(self, loss: Floats) -> Floats:
        vector = np.linalg.eigh(loss)[1][:, 0]
        return np.outer(vector, vector)

    def penalty(self, point: Floats) -> float:
        return float(rel_entr(np.maximum(np.linalg.eigvalsh(point), 0), 1 / len(point)).sum())

    def leader(self, pull: Floats, eta: float) -> tuple[Floats, float]:
        values, vectors = np.linalg.eigh(pull)
        weights, minimum = _softmin(values, -self.max_penalty, eta)
        root = vectors * np.sqrt(weights)
        return root @ root.T, minimum

    def variance(self, loss: Floats) -> float:
        # Golden-Thompson reduces the matrix case to Hoeffding's lemma.
        return float(np.ptp(np.linalg.eigvalsh(loss))) ** 2 / 4
