"""The mean of high-dimensional data in which some rows are wrong or hostile."""

from robustcore._baselines import coordinate_median, geometric_median, trimmed_mean
from robustcore._covariance.fit import CovarianceFit, fit_covariance
from robustcore._federated.aggregate import AggregateReport, aggregate
from robustcore._federated.aggregator import Aggregator, RoundReport
from robustcore._fit import MeanFit, Step
from robustcore._mean import fit_mean, robust_mean
from robustcore._robustcore import __version__

__all__ = [
    "AggregateReport",
    "Aggregator",
    "CovarianceFit",
    "MeanFit",
    "RoundReport",
    "Step",
    "__version__",
    "aggregate",
    "coordinate_median",
    "fit_covariance",
    "fit_mean",
    "geometric_median",
    "robust_mean",
    "trimmed_mean",
]
