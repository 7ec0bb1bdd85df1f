"""The mean, and how sure it is: calls, results and groups."""

from robustcore._mean.calls import Method, fit_mean, robust_mean
from robustcore._mean.fit import MeanFit, Step

__all__ = ["MeanFit", "Method", "Step", "fit_mean", "robust_mean"]
