"""The mean of high-dimensional data in which some rows are wrong or hostile."""

from robustcore._compare.call import compare
from robustcore._compare.result import Comparison
from robustcore._covariance.estimate import CovarianceFit, fit_covariance
from robustcore._federated.aggregator import Aggregator, RoundReport
from robustcore._federated.one_round import AggregateReport, aggregate
from robustcore._mean import MeanFit, Step, fit_mean, robust_mean
from robustcore._mean.baselines import coordinate_median, geometric_median, trimmed_mean
from robustcore._robustcore import __version__
from robustcore._running.mean import RunningMean
from robustcore._stored import restore

__all__ = [
    "AggregateReport",
    "Aggregator",
    "Comparison",
    "CovarianceFit",
    "MeanFit",
    "RoundReport",
    "RunningMean",
    "Step",
    "__version__",
    "aggregate",
    "compare",
    "coordinate_median",
    "fit_covariance",
    "fit_mean",
    "geometric_median",
    "restore",
    "robust_mean",
    "trimmed_mean",
]
