"""Results and estimators that a released version pickled still open whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

sklearn = pytest.importorskip("sklearn")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=sorted(Path(__file__).with_name("released").glob("*.pickle")))
def released(request):
    """The table, the objects fitted to it, and what was read from each at the time."""
    return pickle.loads(request.param.read_bytes())


def test_a_fit_reads_as_it_did(released):
    _, stored, expected = released
    fit, step = stored["fit"], stored["fit"].steps[0]
    assert_array_equal(
        np.r_[fit.mean, fit.weights, fit.scores, fit.top_eigenvalue, step.rows], expected["fit"]
    )
    assert np.isnan(step.confidence) and step.columns.size == 0
    assert fit.removed_fraction == pytest.approx(1 - fit.weights.mean())
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    assert_array_equal(stored["report"].weights, expected["report"])


def test_estimators_predict_as_they_did_and_can_be_fitted_again(released):
    X, stored, expected = released
    assert_allclose(stored["centre"].transform(X), expected["centre"])
    assert_array_equal(stored["detector"].predict(X), expected["detector"])
    assert_allclose(stored["sever"].predict(X), expected["sever"])
    assert_allclose(sklearn.clone(stored["centre"]).fit(X).location_, X[15:].mean(axis=0), atol=0.1)
