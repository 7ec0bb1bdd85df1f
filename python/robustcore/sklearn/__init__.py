"""Estimators for scikit-learn. They need the extra ``sklearn``."""

from .._extras import needs_extra

with needs_extra("sklearn"):
    from ._covariance import RobustCovariance
    from ._detector import SpectralOutlierDetector
    from ._mean import RobustMean
    from ._sever import Sever

__all__ = ["RobustCovariance", "RobustMean", "Sever", "SpectralOutlierDetector"]
