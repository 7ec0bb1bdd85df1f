"""The line that relates accuracy on shifted data to accuracy on the original data."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from robustcore._common.checks import Floats, choice, integer, number
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import require_same_names
from robustcore._stored import Stored, stored_tuple

_TO_SCALE = {"probit": special.ndtri, "logit": special.logit}
_FROM_SCALE = {"probit": special.ndtr, "logit": special.expit}
_MAX_RESAMPLES = 1_000_000
_BATCH_CELLS = 1 << 20  # resampled accuracies held at once


@stored_tuple
class Prediction(NamedTuple):
    """A predicted accuracy on shifted data, and the ends of its interval."""

    accuracy: Floats | float
    low: Floats | float
    high: Floats | float


@dataclass(frozen=True)
class _Axis(Stored, kind="shift.Axis"):
    """The map between accuracies and the scale on which the line is straight."""

    scale: str
    edge: float  # how far inside (0, 1) the accuracies 0 and 1 are put

    def forward(self, accuracy: Floats) -> Floats:
        if self.scale == "linear":
            return accuracy
        return _TO_SCALE[self.scale](np.clip(accuracy, self.edge, 1 - self.edge))

    def back(self, value: Floats) -> Floats | float:
        accuracy = (
            np.clip(value, 0, 1) if self.scale == "linear" else _FROM_SCALE[self.scale](value)
        )
        return accuracy if np.ndim(accuracy) else float(accuracy)


@dataclass(frozen=True, eq=False, kw_only=True)
class AccuracyLine(Stored):
    """The line `scale(accuracy_out) = slope * scale(accuracy_in) + intercept`, from `fit_line`.

    Attributes
    ----------
    scale : str
        The scale of both axes.
    slope, intercept, r2 : float
        The least-squares line on that scale, and the share of variance that it explains.
    slope_interval, intercept_interval, r2_interval : tuple of float
        Percentile bootstrap intervals, from resampling the models.
    confidence : float
        The level of every interval.
    effective_robustness : ndarray of shape (n_models,)
        Each model's accuracy on the shifted data, less what the line predicts for it.
    """

    scale: str
    slope: float
    intercept: float
    r2: float
    slope_interval: tuple[float, float]
    intercept_interval: tuple[float, float]
    r2_interval: tuple[float, float]
    confidence: float
    effective_robustness: Floats = field(repr=False)
    _axis: _Axis = field(repr=False)
    _x: Floats = field(repr=False)
    _residual_spread: float = field(repr=False)

    def predict(self, accuracy_in: ArrayLike, *, interval: str = "model") -> Prediction:
        """Predict accuracy on the shifted data.

        Parameters
        ----------
        accuracy_in : float or array_like
            Accuracy on the original data, as a fraction.
        interval : {"model", "line"}
            What the interval should hold: one new model's accuracy, or the line itself. Both are
            Student's t intervals, exact if residuals on the line's scale are independent draws
            from one normal distribution.

        Returns
        -------
        Prediction
            `(accuracy, low, high)`, each shaped like `accuracy_in`.

        Examples
        --------
        >>> line = fit_line([0.60, 0.70, 0.80, 0.90], [0.47, 0.59, 0.69, 0.83])
        >>> [round(value, 2) for value in line.predict(0.85)]
        [0.76, 0.72, 0.8]
        """
        of_model = choice(interval, "interval", ("model", "line")) == "model"
        x = self._axis.forward(_fractions(accuracy_in, "accuracy_in"))
        n = len(self._x)
        leverage = (1 + (x - self._x.mean()) ** 2 / self._x.var()) / n
        quantile = special.stdtrit(n - 2, (1 + self.confidence) / 2)
        reach = quantile * self._residual_spread * np.sqrt(leverage + of_model)
        y = self.slope * x + self.intercept
        return Prediction(*map(self._axis.back, (y, y - reach, y + reach)))


def fit_line(
    accuracy_in: ArrayLike,
    accuracy_out: ArrayLike,
    *,
    scale: str = "probit",
    confidence: float = 0.95,
    n_resamples: int = 2000,
    test_size: int = 10_000,
    seed: int = 0,
) -> AccuracyLine:
    """Fit a line through several models' accuracies on original and on shifted data.

    Parameters
    ----------
    accuracy_in, accuracy_out : array_like of shape (n_models,)
        Each model's accuracy on the original and on the shifted test set, as a fraction.
        At least three models are needed.
    scale : {"probit", "logit", "linear"}
        The transform applied to both axes before the least-squares fit.
    confidence : float
        The level of every interval.
    n_resamples : int
        How many bootstrap resamples to draw.
    test_size : int
        Matters only for accuracies of exactly 0 or 1, which have no probit or logit. They count
        as half an example, `0.5 / test_size`, from that end, or less if that is needed to keep
        the models in order.
    seed : int
        Seeds the bootstrap.

    Returns
    -------
    AccuracyLine

    Examples
    --------
    >>> line = fit_line([0.6, 0.7, 0.8, 0.9], [0.40, 0.55, 0.70, 0.85], scale="linear")
    >>> round(line.slope, 3), round(line.intercept, 3), round(line.r2, 3)
    (1.5, -0.5, 1.0)
    """
    inside = _fractions(accuracy_in, "accuracy_in", 1)
    outside = _fractions(accuracy_out, "accuracy_out", 1)
    scale = choice(scale, "scale", ("probit", "logit", "linear"))
    confidence = number(confidence, "confidence", 0, 1, "()")
    n_resamples = integer(n_resamples, "n_resamples", 100, _MAX_RESAMPLES)
    rng = np.random.default_rng(integer(seed, "seed"))
    if len(inside) != len(outside):
        raise ValueError(
            f"accuracy_in has {len(inside)} models, but accuracy_out has {len(outside)}"
        )
    require_same_names("index", accuracy_in=accuracy_in, accuracy_out=accuracy_out)
    if len(inside) < 3:
        raise ValueError(f"a line with an interval needs at least 3 models, not {len(inside)}")

    axis = _Axis(scale, _edge(np.r_[inside, outside], integer(test_size, "test_size", 2)))
    x, y = np.array(axis.forward(inside)), axis.forward(outside)
    if x.var() == 0 or np.ptp(x) == 0:
        raise ValueError("accuracy_in is the same for every model, so no line can be fitted")

    slope, intercept, r2 = _least_squares(x[None], y[None])[0].tolist()
    tails = [(1 - confidence) / 2, (1 + confidence) / 2]
    low, high = np.quantile(_bootstrap(x, y, n_resamples, rng), tails, axis=0).tolist()
    fitted = slope * x + intercept
    return AccuracyLine(
        scale=scale,
        slope=slope,
        intercept=intercept,
        r2=r2,
        slope_interval=(low[0], high[0]),
        intercept_interval=(low[1], high[1]),
        r2_interval=(low[2], high[2]),
        confidence=confidence,
        effective_robustness=outside - axis.back(fitted),
        _axis=axis,
        _x=x,
        _residual_spread=float(np.linalg.norm(y - fitted) / np.sqrt(len(x) - 2)),
    )


def _fractions(value: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    accuracy = finite_array(value, name, ndim)
    least, most = accuracy.min(), accuracy.max()
    if least >= 0 and 1 < most <= 100:
        raise ValueError(
            f"{name} reaches {most:g}, which looks like a percentage; "
            "accuracies are fractions, so divide by 100"
        )
    if least < 0 or most > 1:
        raise ValueError(f"{name} must lie in [0, 1], but holds {least if least < 0 else most:g}")
    return accuracy


def _edge(accuracies: Floats, test_size: int) -> float:
    """Half an example, but nearer to the end than any accuracy that is not itself 0 or 1."""
    gaps = np.minimum(accuracies, 1 - accuracies)
    return max(gaps[gaps > 0].min(initial=1 / test_size) / 2, float(np.finfo(float).epsneg))


def _least_squares(x: Floats, y: Floats) -> Floats:
    """Slope, intercept and r2 for each row of `x` and `y`."""
    dx, dy = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
    xx, xy, yy = (dx * dx).sum(axis=1), (dx * dy).sum(axis=1), (dy * dy).sum(axis=1)
    slope = xy / xx
    # A flat line through constant accuracies fits perfectly.
    r2 = np.divide(slope * xy, yy, out=np.ones_like(yy), where=np.ptp(y, axis=1) > 0)
    return np.column_stack([slope, y.mean(axis=1) - slope * x.mean(axis=1), np.minimum(r2, 1)])


def _bootstrap(x: Floats, y: Floats, n_resamples: int, rng: np.random.Generator) -> Floats:
    """The fits of resampled models. A resample with only one value of x has no line."""
    batch = max(1, _BATCH_CELLS // len(x))
    fits = []
    for done in range(0, n_resamples, batch):
        picks = rng.integers(len(x), size=(min(batch, n_resamples - done), len(x)))
        picks = picks[np.ptp(x[picks], axis=1) > 0]
        fits.append(_least_squares(x[picks], y[picks]))
    return np.concatenate(fits)
