"""Store one of each kind of result with the installed release: ``python record.py NAME.pickle``."""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

import robustcore
from robustcore import bench, contamination, linalg, online, poisoning, shift
from robustcore.sklearn import RobustCovariance, RobustMean, Sever, SpectralOutlierDetector

#: What a user reads from each object.
READINGS = {
    "fit": lambda f, X: np.r_[f.mean, f.weights, f.scores, f.top_eigenvalue, f.steps[0].rows],
    "named": lambda steps, X: steps[0].rows,
    "scoring": lambda f, X: np.r_[f.scores, f.sample_weight, f.score(X[[0, 50]] + 0.01) > 5],
    "groups": lambda f, X: np.r_[f.mean.ravel(), f.groups, f.cell_counts, f.error_bound(0.2)],
    "covariance": lambda f, X: np.r_[f.covariance.ravel(), f.support, f.mahalanobis(X)],
    "report": lambda r, X: r.weights,
    "round": lambda r, X: [*r.weights.values(), *r.shares.values()],
    "aggregator": lambda a, X: np.isfinite(a(dict(enumerate(X[20:30])))),
    "centre": lambda e, X: e.transform(X),
    "detector": lambda e, X: e.predict(X),
    "ellipse": lambda e, X: e.mahalanobis(X),
    "sever": lambda e, X: e.predict(X),
    "poison": lambda r, X: np.r_[r.scores, r.suspects, r.classes[0].size, r.classes[0].flagged],
    "flipped": lambda p, X: p.y,
    "eigenpairs": lambda e, X: np.r_[e.values, e.vectors.ravel(), e.converged],
    "learner": lambda learner, X: learner.probabilities,
    "line": lambda line, X: line.predict(0.7),
    "sample": lambda s, X: s.X,
    "worst": lambda w, X: np.c_[w.corrupted, w.outliers],
    "function": lambda f, X: f(X),
}


def objects():
    rng, aggregator = np.random.default_rng(0), robustcore.Aggregator()
    X, y = rng.standard_normal((80, 3)), np.arange(80) % 2
    X[:10] += 7
    learner = online.MultiplicativeWeights(3)
    learner.update([0.0, 0.5, 1.0])
    return X, {
        "fit": robustcore.fit_mean(X),
        "scoring": robustcore.fit_mean(X, sample_weight=1 + y),
        "groups": robustcore.fit_mean(X, by=y, cells=True),
        "covariance": robustcore.fit_covariance(X),
        "report": robustcore.aggregate(list(X[8:30]), return_report=True)[1],
        "round": aggregator(dict(enumerate(X[9:19])), return_report=True)[1],
        "aggregator": aggregator,
        "centre": RobustMean().fit(X),
        "detector": SpectralOutlierDetector().fit(X),
        "ellipse": RobustCovariance().fit(X),
        "sever": Sever(Ridge()).fit(X, X.sum(axis=1) + y),
        "poison": poisoning.find_poison(X, y),
        "flipped": poisoning.flip_labels(X, y, eps=0.1),
        "eigenpairs": linalg.top_eigenpairs(X, 2),
        "learner": learner,
        "line": shift.fit_line([0.6, 0.7, 0.8, 0.9], [0.5, 0.62, 0.69, 0.83]),
        "sample": bench.FAMILIES["gaussian"](rng, 20, 2),
        "worst": contamination.worst_case(robustcore.coordinate_median, X[10:], 0.1, budget=20),
        "function": robustcore.trimmed_mean,
    }


if __name__ == "__main__":
    X, stored = objects()
    copies = pickle.loads(pickle.dumps(stored))
    expected = {key: np.asarray(READINGS[key](copies[key], X), float) for key in stored}
    Path(sys.argv[1]).write_bytes(pickle.dumps((X, stored, expected)))
