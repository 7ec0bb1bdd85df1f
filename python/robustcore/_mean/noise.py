"""How a mean would vary from sample to sample. docs/inference.md gives the formulas."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robustcore._common.checks import Floats, number
from robustcore._input.form import Form
from robustcore._mean.moments import Moments
from robustcore._stored import Frozen

# Offsets that agree this closely are the rounding of a constant column's mean.
_CONSTANT = 1e-6


class Noise(NamedTuple):
    """The sampling distribution of an estimate. NaN where fewer than two rows speak."""

    error: Floats
    #: The degrees of freedom of `error`.
    freedom: Floats
    #: The skewness of the estimate, which is that of the rows over the root of their number.
    skew: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, moments: Moments) -> "Noise":
        (first, second, third, _), unit, masses = moments
        s2, s3, s4, s5 = (masses[k] / masses[1] ** k for k in range(2, 6))
        # The expected sum of squared, weighted residuals, and Bell and McCaffrey's freedom for it.
        expected = s2 - 2 * s3 + s2**2
        spread = s4 - 4 * s5 + 4 * s2 * s4 + 2 * s3**2 + s2**4 - 4 * s2**2 * s3
        freedom = np.fmin(np.fmax(expected**2 / spread, 1), masses[0] - 1)
        varies = first**2 < (1 - _CONSTANT) * second * masses[2]
        error = unit * np.sqrt(np.where(varies, second, 0) * s2 / expected) / masses[1]
        skew = np.where(varies, third / second**1.5 * masses[3] / masses[2], 0).clip(-1, 1)
        known = (masses[0] > 1) & (expected > 0) & ~np.isnan(second)
        return cls(np.where(known, error, np.nan), freedom, skew)

    @np.errstate(over="ignore", invalid="ignore")
    def interval(self, estimate: Floats, confidence: float) -> tuple[Floats, Floats]:
        """Student's interval, stretched on the side of the long tail to Hall's end."""
        from scipy.special import stdtrit

        confidence = number(confidence, "confidence", 0, 1, "()")
        t = -stdtrit(self.freedom, (1 - confidence) / 2)
        below, above = (np.maximum(t, -_before_hall(-t, side * self.skew)) for side in (-1, 1))
        return estimate - below * self.error, estimate + above * self.error

    def pvalues(self, estimate: Floats) -> Floats:
        """For each estimate, one less the confidence at which `interval` reaches zero."""
        from scipy.special import stdtr

        with np.errstate(all="ignore"):
            t = np.where(estimate == 0, 0, estimate / self.error).clip(-1e50, 1e50)
        size = np.minimum(np.abs(t), np.sign(t) * _hall(t, self.skew)).clip(0)
        return np.where(np.isnan(self.error), np.nan, 2 * stdtr(self.freedom, -size))


def _hall(t: Floats, skew: Floats) -> Floats:
    """Hall's (1992) monotone transformation, which takes the skew out of a t statistic."""
    return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6


def _before_hall(value: Floats, skew: Floats) -> Floats:
    """The inverse of `_hall`, in a form that does not cancel at small skew."""
    value = value - skew / 6
    root = np.cbrt(1 + skew * value)
    return 3 * value / (root**2 + root + 1)


@dataclass(frozen=True, eq=False)
class ErrorBars(Frozen):
    """What a fit keeps for its standard errors: the fields of `Moments`, worked out when read."""

    means: Floats
    powers: Floats
    unit: Floats
    masses: Floats
    form: Form

    def standard_error(self) -> Any:
        return self.form.result(self._noise().error)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        noise = self._noise()
        low, high = noise.interval(self.means, confidence)
        if np.isnan(noise.error).all():
            raise ValueError("an interval needs at least 2 rows with weight behind a mean")
        return self.form.result(low), self.form.result(high)

    def _noise(self) -> Noise:
        return Noise.of(Moments(self.powers, self.unit, self.masses))
