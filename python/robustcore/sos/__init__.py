"""Robust means by semidefinite programming and sum-of-squares certificates.

They need the `sos` extra, and are far slower than `robustcore.robust_mean`.
"""

from robustcore.sos._mean import fit_sos, sos_mean
from robustcore.sos._result import SosFit

__all__ = ["SosFit", "fit_sos", "sos_mean"]
