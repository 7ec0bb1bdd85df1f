"""Estimators for scikit-learn. They need the extra ``sklearn``."""

from robustcore._common.extras import needs_extra

with needs_extra("sklearn"):
    from robustcore.sklearn._covariance import RobustCovariance
    from robustcore.sklearn._detector import SpectralOutlierDetector
    from robustcore.sklearn._inliers import FitOnInliers
    from robustcore.sklearn._mean import RobustMean
    from robustcore.sklearn._sever import Sever

__all__ = ["FitOnInliers", "RobustCovariance", "RobustMean", "Sever", "SpectralOutlierDetector"]
