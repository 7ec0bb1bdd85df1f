"""`FitOnInliers` beside scikit-learn's robust regressors, on real tables. `-s` prints the ratios.

Each figure is the root mean squared error on clean test rows, over that of least squares on the
training rows that no fault touched.
"""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robustcore.sklearn import FitOnInliers

SPLITS, SHARE = 5, 0.1
MODELS = {
    "least_squares": LinearRegression(),
    "inliers": FitOnInliers(LinearRegression()),
    "huber": make_pipeline(StandardScaler(), HuberRegressor(max_iter=1000)),
    "ransac": RANSACRegressor(random_state=0),
}


def predicting(X, column):
    return np.delete(X, column, axis=1), X[:, column]


def tables():
    """scikit-learn's own. But for diabetes, one measurement is predicted from the others."""
    cancer, wine = datasets.load_breast_cancer().data, datasets.load_wine().data
    yield datasets.load_diabetes(return_X_y=True)
    yield predicting(cancer[:, :10], 7)
    yield predicting(np.c_[cancer[:, :10], cancer[:, 20]], 10)
    yield predicting(wine, 6)
    yield predicting(wine, 12)
    yield predicting(datasets.load_iris().data, 3)
    yield predicting(datasets.load_digits().data, 28)


def strongest_column(X, y):
    return np.abs(LinearRegression().fit(X, y).coef_ * X.std(axis=0)).argmax()


def offset(X, y, bad, rng):
    column = strongest_column(X, y)
    X[bad, column] += 10 * X[:, column].std()


def wrong_unit(X, y, bad, rng):
    X[bad, strongest_column(X, y)] *= 10


def foreign_cluster(X, y, bad, rng):
    """Some deviations out in every column, with a target on the wrong side."""
    side = np.sign(LinearRegression().fit(X, y).coef_)
    X[bad] = X.mean(axis=0) + X.std(axis=0) * (3 * side + rng.normal(size=X[bad].shape) / 2)
    y[bad] = y.mean() - y.std() * (2 + rng.normal(size=len(y[bad])) / 2)


def wrong_target(X, y, bad, rng):
    y[bad] += 10 * y.std()


FAULTS = [None, offset, wrong_unit, foreign_cluster, wrong_target]


def ratios(X, y, fault, seed):
    X, new_X, y, new_y = train_test_split(X, y, test_size=0.3, random_state=seed)
    bad = np.arange(len(y)) < SHARE * len(y) * bool(fault)
    if fault:
        fault(X, y, bad, np.random.default_rng(seed))
    errors = [np.linalg.norm(m.fit(X, y).predict(new_X) - new_y) for m in MODELS.values()]
    return errors / np.linalg.norm(LinearRegression().fit(X[~bad], y[~bad]).predict(new_X) - new_y)


@pytest.mark.filterwarnings("ignore:::sklearn")
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: getattr(fault, "__name__", "clean"))
def test_fit_on_inliers(figures, fault):
    logs = np.log([[ratios(*table, fault, seed) for seed in range(SPLITS)] for table in tables()])
    by_table = np.exp(logs.mean(axis=1))
    means = np.exp(logs.mean(axis=(0, 1)))
    figures.update(zip(MODELS, means, strict=True))
    found = zip(MODELS, means, by_table.max(axis=0), strict=True)
    print(
        f"\n{getattr(fault, '__name__', 'clean')}:",
        *(f"{k} {x:.2f} ({w:.2f})" for k, x, w in found),
    )
