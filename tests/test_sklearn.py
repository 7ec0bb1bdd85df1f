import pickle
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import estimator_checks

from robustcore import fit_mean
from robustcore._mean import run
from robustcore.sklearn import RobustCovariance, RobustMean, Sever, SpectralOutlierDetector
from robustcore.sklearn._gradients import slopes_for

ESTIMATORS = [
    RobustCovariance(),
    RobustMean(),
    SpectralOutlierDetector(),
    Sever(Ridge()),
    Sever(LogisticRegression()),
]


def shifted(n=1000, d=50, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[: n // 10] += 8 / np.sqrt(d)
    return X, np.arange(n) < n // 10


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_own_checks(estimator):
    differs = {
        f"check_sample_weight_equivalence_on_{kind}_data": "copies of a row are evidence of a fault"
        for kind in ("dense", "sparse")
    }
    estimator_checks.check_estimator(estimator, expected_failed_checks=differs)
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_a_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import robustcore.sklearn"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "robustcore[sklearn]" in run.stderr


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RobustMean(eps=0.7), "eps must lie"),
        (RobustMean(n_jobs=0), "n_jobs must not be 0"),
        (RobustMean(random_state=-1), "random_state must be"),
        (SpectralOutlierDetector(contamination="some"), "contamination must be"),
        (SpectralOutlierDetector(false_alarm_rate=1), "false_alarm_rate must lie"),
        (Sever(SVC()), "estimator must be"),
        (Sever(SVC(kernel="linear")), "two classes only"),
        (Sever(SVC(kernel="linear"), eps=0), "two classes only"),
        (Sever(Ridge(), n_rounds=0), "n_rounds must be"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises((TypeError, ValueError), match=message):
        estimator.fit(shifted(60, 2)[0], np.arange(60) % 3)


@pytest.mark.parametrize("kind", [RobustCovariance, RobustMean, SpectralOutlierDetector])
def test_the_reference_reaches_the_fit_by_name(kind):
    frame = pd.DataFrame(shifted(d=3)[0], columns=list("abc"))
    with mock.patch.object(run, "trusted_rows", wraps=run.trusted_rows) as spy:
        kind(reference=frame[list("cab")].tail(30)).fit(frame)
    np.testing.assert_array_equal(spy.call_args.args[0], frame.tail(30))


def test_masked_cells_count_as_missing():
    X = np.ma.masked_array(shifted(100, 3)[0])
    X[-5:, 0] = np.ma.masked
    with pytest.warns(RuntimeWarning, match="5 of 100"):
        centre, detector = RobustMean().fit(X), SpectralOutlierDetector().fit(X)
    assert not centre.support_[-5:].any() and (detector.predict(X)[-5:] == -1).all()
    for rows in centre.transform(X), centre.inverse_transform(X):
        np.testing.assert_array_equal(np.isnan(rows), X.mask)


class TestRobustMean:
    @pytest.mark.parametrize("n_jobs", [None, 1, 3, -1, -99])
    def test_it_is_fit_mean(self, n_jobs):
        X, bad = shifted()
        centre = RobustMean(n_jobs=n_jobs).fit(X)
        np.testing.assert_array_equal(centre.location_, fit_mean(X).mean)
        np.testing.assert_allclose(centre.location_, np.average(X, 0, centre.weights_), atol=1e-9)
        np.testing.assert_array_equal(centre.support_, ~bad)
        np.testing.assert_allclose(centre.inverse_transform(centre.transform(X)), X, atol=1e-12)

    def test_scores_are_left_to_those_who_ask(self, monkeypatch):
        frame = pd.DataFrame(shifted(d=3)[0], columns=list("abc"))
        with monkeypatch.context() as patched:
            patched.delattr("robustcore._scores.scoring.Rule")
            result = RobustMean().fit(frame).result_
        expected = fit_mean(frame).score(frame)
        np.testing.assert_allclose(result.score(frame[list("cab")]), expected, atol=1e-4)

    def test_frames_keep_their_names_through_a_pickled_pipeline(self):
        frame = pd.DataFrame(shifted(d=3)[0], columns=list("abc"))
        pipeline = make_pipeline(RobustMean()).set_output(transform="pandas").fit(frame)
        centred = pickle.loads(pickle.dumps(pipeline)).transform(frame)
        pd.testing.assert_frame_equal(centred, frame - pipeline[0].location_)


class TestDetector:
    def test_old_and_new_rows_are_judged_alike(self):
        (X, bad), (new, _) = shifted(), shifted(seed=1)
        detector = SpectralOutlierDetector()
        labels = detector.fit_predict(X)
        np.testing.assert_array_equal(labels, detector.predict(X))
        for flagged in (labels == -1, pickle.loads(pickle.dumps(detector)).predict(new) == -1):
            assert flagged[bad].mean() > 0.97 and flagged[~bad].mean() < 0.03

    @pytest.mark.parametrize("shape", [(1000, 2), (300, 30), (500, 100), (100, 1000)])
    def test_false_alarms_on_new_clean_rows(self, shape):
        old, new = np.random.default_rng(0).normal(size=(2, *shape))
        detector = SpectralOutlierDetector(false_alarm_rate=0.05).fit(old)
        assert (detector.predict(new) == -1).mean() < 0.09

    @pytest.mark.parametrize("shape", [(500, 5), (60, 400)])
    def test_far_rows_in_directions_that_the_fit_never_saw(self, shape):
        X = np.random.default_rng(0).normal(size=shape)
        X[:, 0], X[:, 1] = 7, X[:, 2]
        detector = SpectralOutlierDetector().fit(X)
        new = np.tile(X[:10], (3, 1))
        new[:10, 0] += 30
        new[10:20, 1:3] += [20, -20]
        new[20:] += 1e200
        assert (detector.predict(new) == -1).all()

    def test_columns_in_different_units(self):
        X = np.random.default_rng(0).normal(size=(500, 3)) * [1e6, 1, 1e-6]
        detector = SpectralOutlierDetector().fit(X)
        assert detector.predict([[1e6, 1, 1e-6], [0, 0, 1e-5]]).tolist() == [1, -1]

    def test_broken_and_huge_rows_are_outliers_with_finite_scores(self):
        X, bad = shifted()
        X[-1, 0], X[-2], X[-10:-2] = np.nan, np.inf, 1e300
        with pytest.warns(Warning, match="NaN"):
            detector = SpectralOutlierDetector().fit(X)
        flagged = detector.predict(X) == -1
        assert flagged[-10:].all() and flagged[bad].all() and flagged.mean() < 0.13
        assert np.isfinite(detector.score_samples(X)).all()

    @pytest.mark.parametrize("n", [1, 2, 50])
    def test_identical_rows(self, n):
        detector = SpectralOutlierDetector().fit(np.ones((n, 3)))
        assert detector.predict([[1, 1, 1], [1, 1, 2]]).tolist() == [1, -1]

    def test_it_follows_the_textbook_filter_too(self):
        X, bad = shifted()
        flagged = SpectralOutlierDetector(method="filter", eps=0.1, sigma=1).fit_predict(X) == -1
        assert flagged[bad].mean() > 0.9 and flagged[~bad].mean() < 0.05

    @pytest.mark.parametrize("contamination", ["auto", 0.15])
    def test_rows_of_no_weight_teach_nothing(self, contamination):
        X, bad = shifted(500, 10)
        padded = np.r_[X, np.tile(X, (2, 1)) - 30]
        detector = SpectralOutlierDetector(contamination=contamination)
        flagged = detector.fit_predict(padded, sample_weight=np.arange(1500) < 500) == -1
        assert flagged[500:].all() and flagged[:500][bad].all()
        assert flagged[:500].sum() == 75 if contamination == 0.15 else flagged[:500].sum() < 65

    def test_with_cells_a_hole_is_no_outlier(self):
        X, bad = shifted()
        X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
        X[-1, 0] = 50
        flagged = SpectralOutlierDetector(cells=True).fit_predict(X) == -1
        assert flagged[-1] and flagged[bad].mean() > 0.95 and flagged[~bad].mean() < 0.03

    def test_sparse_rows_are_judged_as_dense_ones(self):
        X = shifted()[0].clip(0)
        dense, thin = (SpectralOutlierDetector().fit(rows) for rows in (X, sparse.csc_matrix(X)))
        expected = dense.score_samples(X)
        np.testing.assert_allclose(thin.score_samples(sparse.csr_array(X)), expected, atol=1e-2)

    def test_contamination_sets_the_share(self):
        X, bad = shifted()
        flagged = SpectralOutlierDetector(contamination=0.2).fit_predict(X) == -1
        assert flagged.sum() == 200 and flagged[bad].all()

    @pytest.mark.filterwarnings("ignore:left out")
    @pytest.mark.parametrize("value", [50, np.nan])
    @pytest.mark.parametrize("share", [0.05, 0.1])
    def test_equal_outliers_beyond_the_share_are_all_flagged(self, value, share):
        X, bad = shifted(200, 3)
        X[bad] = value
        detector = SpectralOutlierDetector(contamination=share)
        np.testing.assert_array_equal(detector.fit_predict(X) == -1, bad)
        assert detector.predict([[0, 0, -1e9]]) == -1

    def test_the_comparison_runs(self, capsys, monkeypatch):
        script = Path(__file__).parents[1] / "examples" / "compare_detectors.py"
        example = runpy.run_path(str(script))
        first = next(example["data_sets"](400))
        monkeypatch.setitem(example["main"].__globals__, "data_sets", lambda n: [first])
        monkeypatch.setattr(sys, "argv", [str(script)])
        example["main"]()
        ours, *others = map(float, capsys.readouterr().out.splitlines()[1][25:].split()[::3])
        assert ours > max(others)


class TestSever:
    @pytest.mark.parametrize(
        ("model", "classes", "factor"),
        [
            (Ridge(), 3, 1),
            (RidgeClassifier(), 2, 1),
            (RidgeClassifier(), 3, 1),
            (LogisticRegression(tol=1e-10), 2, 1),
            (LogisticRegression(tol=1e-10), 3, 1),
            (LinearSVC(tol=1e-10), 3, 2),
            (SVC(kernel="linear"), 2, 1),
        ],
    )
    def test_the_gradients_balance_the_penalty_at_the_optimum(self, model, classes, factor):
        y = np.arange(90) % classes
        X = np.random.default_rng(0).normal(size=(90, 4)) + np.eye(4)[y]
        slopes = slopes_for(model)(model.fit(X, y), X, y)
        np.testing.assert_allclose(factor * slopes.T @ X, -np.atleast_2d(model.coef_), atol=1e-4)

    @pytest.mark.parametrize("model", [Ridge(), LinearRegression()])
    @pytest.mark.parametrize("offset", [0, 1000])
    def test_regression_recovers_the_clean_fit(self, model, offset):
        rng = np.random.default_rng(0)
        X, truth = rng.normal(size=(1000, 20)), rng.normal(size=20)
        y = X @ truth + rng.normal(size=1000) / 10
        X[:50], y[:50] = truth + rng.normal(size=(50, 20)) / 10, -20
        sever = Sever(model).fit(X + offset, y)
        assert np.linalg.norm(clone(model).fit(X, y).coef_ - truth) > 2
        assert np.linalg.norm(sever.coef_ - truth) < 0.05
        assert not sever.support_[:50].any() and sever.support_.sum() == 925

    @pytest.mark.parametrize(
        "model",
        [
            LogisticRegression(),
            RidgeClassifier(),
            LinearSVC(),
            LinearSVC(loss="hinge", C=0.1, max_iter=10**5, random_state=0),
            SVC(kernel="linear"),
        ],
        ids=repr,
    )
    def test_classifiers_recover(self, model):
        rng = np.random.default_rng(0)
        X, test = rng.normal(size=(2, 600, 10))
        y, truth = (np.where(rows[:, 0] > 0, "yes", "no") for rows in (X, test))
        X[:30], y[:30] = X[:30] / 5 + 4 * np.eye(10)[0] + 4 * np.eye(10)[1], "no"
        assert clone(model).fit(X, y).score(test, truth) < 0.9
        assert Sever(model).fit(X, y).score(test, truth) > 0.94

    @pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:scipy")
    @pytest.mark.parametrize("scale", [1.0, 1e-170, 1e170, np.float32(1e20)])
    def test_neither_units_nor_an_estimator_that_overwrites_x_matter(self, scale):
        X = np.random.default_rng(0).normal(2, size=(200, 2))
        y = X @ [1, 2] + 5
        X[:10], y[:10] = 5, -20
        X, y = (scale * each.astype(type(scale)) for each in (X, y))
        before = X.copy()
        sever = Sever(LinearRegression(copy_X=False)).fit(X, y)
        np.testing.assert_array_equal(X, before)
        np.testing.assert_allclose([*sever.coef_, sever.intercept_ / scale], [1, 2, 5], rtol=1e-4)

    def test_no_class_loses_half_and_eps_zero_drops_nothing(self):
        X, y = shifted(100, 3)[0], np.r_[np.zeros(96), 1, 1, 1, 2]
        kept = Sever(LogisticRegression(), eps=0.49).fit(X, y).support_
        assert (2 * np.bincount(y[kept].astype(int)) > [96, 3, 1]).all()
        assert Sever(Ridge(), eps=0).fit(X, y).support_.all()

    def test_a_grid_search_reaches_the_wrapped_model(self):
        X = shifted(200, 3)[0]
        grid = {"sever__estimator__alpha": [1e6, 1e-3]}
        search = GridSearchCV(make_pipeline(RobustMean(), Sever(Ridge())), grid, cv=2)
        assert search.fit(X, X[:, 0]).best_estimator_[-1].estimator_.alpha == 1e-3
        assert not hasattr(Sever(LinearSVC()), "predict_proba")
