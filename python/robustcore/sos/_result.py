"""The result of a sum-of-squares fit."""

import math
from dataclasses import dataclass
from typing import Any

from robustcore._common.checks import Floats, number
from robustcore._mean import MeanFit
from robustcore._stored import Frozen
from robustcore.sos._bound import shift, unshared


@dataclass(frozen=True, eq=False, repr=False)
class SosFit(Frozen):
    """A mean, the weights behind it, and the certificate that they carry.

    Attributes
    ----------
    mean : ndarray or Series
        The weighted mean of the rows. In a hybrid fit it is that within `directions`, and the
        filter's mean in all other directions.
    weights : ndarray of shape (n,)
        Each row's weight, in [0, 1].
    degree : int
        The moment that is certified: 2 or 4.
    spread : float
        In no direction (within `directions`, in a hybrid fit) does that central moment of the
        weighted rows exceed ``spread ** degree``.
    directions : ndarray of shape (k, d), or None
        In a hybrid fit, the filter's leading directions, as orthonormal rows.
    filter_fit : MeanFit or None
        In a hybrid fit, the filter's own result, for the rows that are finite.
    """

    mean: Any
    weights: Floats
    degree: int
    spread: float
    directions: Floats | None = None
    filter_fit: MeanFit | None = None

    @property
    def removed_fraction(self) -> float:
        """The share of the weight that was removed."""
        return 1 - float(self.weights.mean())

    def error_bound(self, eps: float, sigma: float | None = None) -> float:
        """A proven bound on the Euclidean error of `mean`, whatever the corrupted rows are.

        Parameters
        ----------
        eps : float
            An upper bound on the corrupted share of the rows, in [0, 0.5).
        sigma : float, optional
            The clean rows' central moment of order `degree` is at most ``sigma ** degree`` in
            every direction. For Gaussian rows and degree 4, that is 1.32 standard deviations.

        Returns
        -------
        float
            With `sigma`, a bound on the distance to the plain mean of the clean rows. Without it,
            to their mean under the weights that they kept (the filter's, outside `directions`).
        """
        eps, removed = number(eps, "eps", 0, 0.5, "[)"), self.removed_fraction
        if sigma is None:
            lost, spread = eps / (1 - removed), self.spread
        else:
            lost, spread = unshared(eps, removed), self.spread + number(sigma, "sigma", 0)
        bound = shift(lost, self.degree) * spread if lost < 1 else math.inf
        if self.filter_fit is None:
            return bound
        return math.hypot(bound, self.filter_fit.error_bound(eps, sigma))

    def __repr__(self) -> str:
        within = "" if self.directions is None else f" in {len(self.directions)} directions"
        return (
            f"<SosFit of degree {self.degree}{within}: removed {self.removed_fraction:.1%} "
            f"of {len(self.weights)} rows, spread {self.spread:.4g}>"
        )
