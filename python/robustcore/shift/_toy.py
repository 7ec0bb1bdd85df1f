"""A model of shift in which the line between two test sets has a closed form."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import integrate, special

from robustcore._common.checks import Floats, integer, number
from robustcore._input.arrays import finite_array
from robustcore._stored import Stored

_MAX_CELLS = 200_000_000  # 1.6 GB of float64


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation(Stored):
    """Classifiers trained by `ToyShift.simulate`, and how they did on fresh samples.

    Attributes
    ----------
    train_sizes : ndarray of shape (n_models,)
        How many rows of D each classifier saw.
    weights : ndarray of shape (n_models, dim)
        The trained classifiers.
    score_in, score_out : ndarray of shape (n_models,)
        Scores on D and on D', estimated from test labels.
    accuracy_in, accuracy_out : ndarray of shape (n_models,)
        Accuracies on the same test sets.
    slope : float
        The least-squares slope of `score_out` on `score_in`, through the origin.
    """

    train_sizes: NDArray[np.intp]
    weights: Floats
    score_in: Floats
    score_out: Floats
    accuracy_in: Floats
    accuracy_out: Floats
    slope: float


@dataclass(frozen=True, kw_only=True)
class ToyShift(Stored):
    """Two data sets that share a concept, each with a peculiarity of its own.

    Rows are standard normal and labels are -1 or 1. In D the log-odds of label 1 are
    `beta <x, C + alpha I>`; in the shifted set D' they are `beta_out <x, C + alpha_out I'>`.
    C, I and I' lie along the first three axes.

    Parameters
    ----------
    alpha, alpha_out : float
        The weight of the peculiar direction in D and in D'.
    beta, beta_out : float
        How sharp the labels are in D and in D'.
    concept_norm : float
        The length of C.
    peculiar_norm : float
        The length of I, and of I'.
    dim : int
        The number of features, at least 3.

    Examples
    --------
    >>> toy = ToyShift(alpha=0.5, beta=4, alpha_out=0.5, beta_out=3)
    >>> toy.theta, toy.slope
    (0.5, 0.6)
    >>> round(toy.simulate().slope, 1)
    0.6
    """

    alpha: float
    beta: float
    alpha_out: float
    beta_out: float
    concept_norm: float = 1.0
    peculiar_norm: float = 1.0
    dim: int = 200

    def __post_init__(self) -> None:
        for name in ("alpha", "alpha_out", "peculiar_norm"):
            number(getattr(self, name), name, 0)
        for name in ("beta", "beta_out", "concept_norm"):
            number(getattr(self, name), name, 0, ends="()")
        integer(self.dim, "dim", 3, _MAX_CELLS)

    @property
    def theta(self) -> float:
        """`alpha |I| / |C|`: the size of D's peculiarity beside the concept."""
        return self.alpha * self.peculiar_norm / self.concept_norm

    @property
    def slope(self) -> float:
        """`beta_out / (beta (1 + theta^2))`: a trained classifier's score on D' over that on D."""
        return self.beta_out / (self.beta * (1 + self.theta**2))

    def sample(
        self, n: int, *, shifted: bool = False, seed: int = 0
    ) -> tuple[Floats, NDArray[np.intp]]:
        """Draw `n` rows and their labels from D, or from D' if `shifted`.

        Examples
        --------
        >>> X, y = ToyShift(alpha=1, beta=2, alpha_out=1, beta_out=2, dim=5).sample(100)
        >>> X.shape, np.unique(y).tolist()
        ((100, 5), [-1, 1])
        """
        # D and D' get separate streams, so that one seed does not give both the same rows.
        rng = np.random.default_rng([integer(seed, "seed"), bool(shifted)])
        return self._draw(self._size(n, "n"), shifted, rng)

    def score(self, weights: ArrayLike, *, shifted: bool = False) -> Floats | float:
        """The exact score on D, or on D' if `shifted`, of one classifier or of one per row.

        The score is the expected log-odds of a row that lies one standard deviation on the
        classifier's positive side: `beta <w, C + alpha I> / |w|` on D.

        Examples
        --------
        >>> toy = ToyShift(alpha=1, beta=2, alpha_out=1, beta_out=2, dim=4)
        >>> trained = [1, 1, 0, 5]  # C + alpha I, plus noise
        >>> float(toy.score(trained, shifted=True) / toy.score(trained)), toy.slope
        (0.5, 0.5)
        """
        return self._unit(weights) @ self._log_odds(shifted)

    def accuracy(self, weights: ArrayLike, *, shifted: bool = False) -> Floats | float:
        """The exact accuracy of `sign(<w, x>)` on D, or on D' if `shifted`.

        Examples
        --------
        >>> toy = ToyShift(alpha=1, beta=2, alpha_out=1, beta_out=2, dim=4)
        >>> toy.accuracy([[1, 1, 0, 0], [0, 0, 0, 1]]).round(2)
        array([0.83, 0.5 ])
        """
        sharpness = self._sharpness(shifted)
        cosine = np.clip(self.score(weights, shifted=shifted) / sharpness, -1, 1)

        # The label is the sign of the log-odds plus logistic noise. Given the noise, the chance
        # that the classifier agrees is a bivariate normal orthant, which is Owen's T function.
        with np.errstate(divide="ignore"):
            tangent = cosine / np.sqrt(1 - cosine**2)
        edge, _ = integrate.quad_vec(
            lambda u: special.owens_t(special.logit(u) / sharpness, tangent), 0, 0.5, epsabs=1e-10
        )
        return 0.5 + 4 * edge

    def simulate(
        self,
        train_sizes: ArrayLike | None = None,
        *,
        steps: int = 100,
        test_size: int = 20_000,
        seed: int = 0,
    ) -> Simulation:
        """Train logistic classifiers on D by gradient descent, and test them on D and D'.

        Parameters
        ----------
        train_sizes : array_like of int, optional
            One classifier is trained on a fresh sample of each size. By default there are 24,
            from `dim / 10` to `20 dim` rows.
        steps : int
            Steps of full-batch gradient descent, from zero.
        test_size : int
            The number of rows in each test set.
        seed : int
            Seeds every sample.

        Returns
        -------
        Simulation

        Examples
        --------
        >>> run = ToyShift(alpha=1, beta=3, alpha_out=1, beta_out=3).simulate([50, 2000])
        >>> bool(run.accuracy_in[1] > run.accuracy_in[0] > run.accuracy_out[0])
        True
        """
        if train_sizes is None:
            train_sizes = np.ceil(np.geomspace(self.dim / 10, 20 * self.dim, 24)).astype(int)
        finite_array(train_sizes, "train_sizes", 1)
        sizes = np.array([self._size(n, "train_sizes") for n in np.asarray(train_sizes)])
        steps, test_size = integer(steps, "steps", 1), self._size(test_size, "test_size")
        rng = np.random.default_rng(integer(seed, "seed"))

        weights = np.array([_descend(*self._draw(n, False, rng), steps) for n in sizes])
        score_in, accuracy_in = self._test(weights, test_size, False, rng)
        score_out, accuracy_out = self._test(weights, test_size, True, rng)
        return Simulation(
            train_sizes=sizes,
            weights=weights,
            score_in=score_in,
            score_out=score_out,
            accuracy_in=accuracy_in,
            accuracy_out=accuracy_out,
            slope=float(score_in @ score_out / (score_in @ score_in)),
        )

    def _log_odds(self, shifted: bool) -> Floats:
        """The vector whose inner product with a row is that row's log-odds."""
        alpha, beta = (self.alpha_out, self.beta_out) if shifted else (self.alpha, self.beta)
        vector = np.zeros(self.dim)
        vector[0] = self.concept_norm
        vector[2 if shifted else 1] = alpha * self.peculiar_norm
        return beta * vector

    def _sharpness(self, shifted: bool) -> float:
        """The standard deviation of the log-odds."""
        return float(np.linalg.norm(self._log_odds(shifted)))

    def _size(self, n: object, name: str) -> int:
        return integer(n, name, 1, _MAX_CELLS // self.dim)

    def _unit(self, weights: ArrayLike) -> Floats:
        w = finite_array(weights, "weights", (1, 2))
        if w.shape[-1] != self.dim:
            raise ValueError(f"weights has {w.shape[-1]} features, but dim is {self.dim}")
        if not w.any(axis=-1).all():
            raise ValueError("weights holds a classifier that is all zeros, so has no direction")
        return w / np.hypot.reduce(w, axis=-1, keepdims=True)

    def _draw(
        self, n: int, shifted: bool, rng: np.random.Generator
    ) -> tuple[Floats, NDArray[np.intp]]:
        X = rng.standard_normal((n, self.dim))
        return X, np.where(X @ self._log_odds(shifted) + rng.logistic(size=n) > 0, 1, -1)

    def _test(
        self, weights: Floats, n: int, shifted: bool, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Each classifier's score and accuracy, measured on a fresh labelled sample."""
        X, y = self._draw(n, shifted, rng)
        margins = y[:, None] * (X @ self._unit(weights).T)
        # Stein's lemma: E[y <w, x>] is the score times E[2 p (1 - p)], with p the label's chance.
        noise = _label_noise(self._sharpness(shifted))
        return margins.mean(axis=0) / noise, (margins > 0).mean(axis=0)


def _label_noise(sharpness: float) -> float:
    """E[2 p (1 - p)], when the log-odds of p are normal with deviation `sharpness`."""
    # By Stein's lemma again, this is E[Z tanh(sharpness Z / 2)] / sharpness: a smooth integrand.
    half, _ = integrate.quad(
        lambda z: z * math.tanh(sharpness * z / 2) / sharpness * math.exp(-z * z / 2), 0, math.inf
    )
    return half * math.sqrt(2 / math.pi)


def _descend(X: Floats, y: NDArray[np.intp], steps: int) -> Floats:
    """Gradient descent on the mean logistic loss."""
    # One over the loss's curvature: a quarter of the top eigenvalue of the rows' second moment.
    rate = 4 / (1 + math.sqrt(X.shape[1] / len(X))) ** 2
    w = np.zeros(X.shape[1])
    for _ in range(steps):
        w += rate * (y * special.expit(-y * (X @ w))) @ X / len(X)
    return w
