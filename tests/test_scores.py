import pickle
import runpy
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

from robustcore import fit_mean
from robustcore._scores.band import Band
from robustcore._scores.scoring import Scoring, score_new_rows


def gaussian(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def scoring(X, removed=0, axis=0, n=None, sample_weight=None, threads=1):
    """The scores, had a fit removed the first rows."""
    weights = 1.0 * (np.arange(n or X.shape[0]) >= removed)
    return Scoring(X, axis, weights, [np.arange(removed)], sample_weight, 0, threads)


def area(scores, bad):
    return roc_auc_score(np.arange(len(scores)) < bad, scores)


@pytest.mark.parametrize(("clusters", "width"), [(20, 0.7), (100, 0.5)])
def test_scattered_rows_outrank_tight_clusters(clusters, width):
    X = gaussian(clusters, 200, 1)[np.arange(2050) % clusters] + 0.1 * gaussian(2050, 200)
    X[:50] = width * gaussian(50, 200, 2)
    assert area(scoring(X).scores, 50) > 0.99


@pytest.mark.parametrize("d", [1, 2, 5])
def test_in_a_few_dimensions_the_centre_of_a_cloud_is_no_outlier(d):
    assert fit_mean(gaussian(2000, d)).score(np.zeros((1, d))) < 1


def unit_vectors(n, d, offset=0.0):
    X = gaussian(n, d) + offset
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@pytest.mark.parametrize("dead", [1, 5, 200])
@pytest.mark.parametrize(
    "X",
    [
        unit_vectors(2000, 384),
        unit_vectors(2000, 384, 1.0).astype(np.float32),
        gaussian(2000, 50),
        gaussian(2000, 200).clip(0),
    ],
    ids=["sphere", "cone", "cloud", "rectified"],
)
def test_dead_rows_rank_first(X, dead):
    X = X.copy()
    X[:dead] = 0
    found = scoring(X)
    assert found.scores[:dead].min() > max(found.scores[dead:].max(), 5)
    assert score_new_rows(found, sparse.csr_array(X[:1])) > 5


def test_a_row_at_the_centre_or_of_another_length_is_an_outlier():
    X = unit_vectors(1000, 100, 1.0)
    centre = X.mean(axis=0)
    assert (fit_mean(X).score([centre / np.linalg.norm(centre), 0.9 * X[0], 1.1 * X[0]]) > 5).all()


def test_rows_of_flags_are_ordinary():
    flags = 1.0 * (np.random.default_rng(0).random((2000, 4)) < 0.3)
    assert scoring(flags).scores.max() < 5


def test_a_length_that_many_rows_have_is_ordinary():
    band = Band.learn(np.repeat([1.0, 1.5], [950, 50]), 300)
    common, unknown = band.too_long(np.array([1.5, 4]))
    assert common < 0 and unknown > 5


def test_rows_that_the_fit_itself_makes_central_are_not_dead():
    X, labels = gaussian(400, 100), np.r_[7, 8, 8, np.arange(397) % 2]
    assert fit_mean(X, by=labels).scores[:3].max() < 5
    X[0, 5:] = np.nan
    fit = fit_mean(X, cells=True)
    assert max(fit.scores[0], *fit.score(X[:1])) < 5


def test_rows_off_the_subspace_and_in_a_hole():
    X = gaussian(1000, 3) @ gaussian(3, 80, 1) + 0.1 * gaussian(1000, 80, 2)
    X[:20] += 0.4 * gaussian(20, 80, 3)
    assert area(scoring(X).scores, 20) > 0.99
    ring = gaussian(1000, 2)
    ring /= np.linalg.norm(ring, axis=1, keepdims=True)
    ring[:3] *= 0.3
    assert area(scoring(ring + 0.02 * gaussian(1000, 2, 1)).scores, 3) > 0.99


def test_a_clump_that_the_fit_kept_ranks_high():
    X = gaussian(1000, 30)
    X[:80] = 1 + 0.2 * X[:80]
    assert area(scoring(X).scores, 80) > 0.99


@pytest.mark.parametrize("shape", [(3000, 1), (500, 8), (3000, 100), (200, 300), (60, 5000)])
def test_a_value_means_the_same_on_any_table_and_for_new_rows(shape):
    found = scoring(gaussian(*shape))
    for scores in found.scores, score_new_rows(found, gaussian(*shape, seed=1)):
        assert abs(np.median(scores)) < 1.5 and np.mean(scores > 5) < 0.015


def test_removed_rows_rank_above_kept_ones_which_score_as_new_rows_do():
    X = gaussian(500, 10)
    X[-1] += 50
    found = scoring(X, removed=20)
    assert found.scores[:20].min() > found.scores[20:].max()
    assert_allclose(score_new_rows(found, X[20:]), found.scores[20:], atol=1e-6)


@pytest.mark.parametrize(("spread", "shift"), [(1, 0.3), (0.1, 0.05)])
def test_new_rows_in_a_removed_group_score_high(spread, shift):
    old, new = gaussian(2000, 500), gaussian(400, 500, 1)
    for X in old, new:
        X[:200] = spread * X[:200] + shift
    high = score_new_rows(scoring(old, removed=200), new) >= 5
    assert high[:200].mean() > 0.97 and high[200:].mean() < 0.02


def test_units_and_offsets_do_not_matter():
    X = gaussian(300, 6)
    expected = scoring(X, 10).scores
    for unit in 1e-300, 1e300, 10.0 ** np.linspace(-50, 50, 6):
        assert_allclose(scoring((X + 100) * unit, 10).scores, expected, atol=1e-2)


def test_broken_and_huge_rows_hide_nothing_even_if_kept():
    X = gaussian(400, 5)
    X[0, 0], X[1], X[2:12], X[12, 3], X[13] = np.nan, np.inf, -1.7e308, 1e12, 5
    scores = scoring(X, removed=2).scores
    assert np.isinf(scores[:2]).all() and np.isfinite(scores[2:]).all()
    assert scores[2:13].min() > scores[13] > scores[14:].max()


@pytest.mark.parametrize("n", [1, 2, 50])
def test_identical_rows(n):
    found = scoring(np.full((n, 3), 0.1))
    assert not found.scores.any()
    assert score_new_rows(found, [[0.1, 0.1, 0.2]]) > 5


def test_every_container_gives_the_same_scores(tmp_path):
    X = np.round(2 * gaussian(3000, 12)).clip(0)
    X[:100] += 4
    expected = scoring(X, 100).scores
    np.save(tmp_path / "X.npy", X.astype(">i4"))
    cube = X.reshape(-1, 3, 4)
    for table, axis in [
        (np.load(tmp_path / "X.npy", mmap_mode="r"), 0),
        (np.asfortranarray(cube), 0),
        (cube.transpose(1, 0, 2), 1),
        (X.reshape(30, 100, 12), (0, 1)),
        (da.from_array(X, (700, 5)), 0),
        (sparse.coo_matrix(X), 0),
        (sparse.csr_array(X.T), 1),
    ]:
        found = scoring(table, 100, axis, len(X))
        assert_allclose(found.scores, expected, atol=1e-3)
        assert_allclose(score_new_rows(found, table)[100:], expected[100:], atol=1e-3)
    assert_array_equal(scoring(X, 100, threads=3).scores, expected)
    assert scoring(X, axis=None, n=X.size).scores.shape == (X.size,)


def test_new_spam_in_a_wide_sparse_table():
    X = sparse.random_array((3000, 20_000), density=1e-3, format="csr", rng=0)
    X = X[np.r_[[0] * 150, 1:2800]]
    scores = score_new_rows(scoring(X, 150), X[[0, 200, 201]])
    assert scores[0] >= 5 > scores[1:].max()


def test_rows_of_no_weight_are_not_learnt_from():
    X = gaussian(600, 4)
    X[:400] += 20
    scores = scoring(X, sample_weight=1.0 * (np.arange(600) >= 400)).scores
    assert scores[:400].min() > scores[400:].max()


def test_writing_to_the_table_never_gives_wrong_scores():
    X = gaussian(300, 4)
    expected, waiting = scoring(X).scores, scoring(X)
    X[:] = 0
    assert_array_equal(waiting.scores, expected)
    large = np.zeros((2200, 1000), np.float32)
    fit = fit_mean(large)
    large[1234, 567] = 1
    stored = pickle.loads(pickle.dumps(fit))
    assert not stored.mean.any()
    for each in fit, stored:
        with pytest.raises(ValueError, match="X has changed since it was fitted"):
            _ = each.scores


def test_after_a_fit_by_cells_new_rows_may_have_holes():
    X, new = gaussian(400, 10), gaussian(100, 10, 1)
    X[::3, 0], new[:, 1], new[0, 2], new[1, 2] = np.nan, np.nan, 40, np.inf
    scores = fit_mean(X, cells=True).score(new)
    assert np.inf == scores[1] > scores[0] > 5 > scores[2:].max()


def test_new_rows_must_match_the_table():
    frame = pd.DataFrame(gaussian(100, 3) * [1, 10, 100], columns=list("abc"))
    fit = fit_mean(frame)
    assert_allclose(fit.score(frame[list("cab")]), fit.scores, atol=1e-6)
    with pytest.raises(ValueError, match="fitted table's columns"):
        fit.score(frame[list("ab")])
    for wrong in np.ones(3), np.ones((5, 4)):
        with pytest.raises(ValueError, match=r"rows of shape \(3,\)"):
            fit.score(wrong)
    with pytest.raises(ValueError, match="earlier release"):
        score_new_rows(None, frame)


def test_the_example_finds_the_turned_images(tmp_path, monkeypatch, capsys):
    script = str(Path(__file__).parents[1] / "examples" / "plot_worst_rows.py")
    monkeypatch.setattr("sys.argv", [script, str(tmp_path / "worst.png")])
    runpy.run_path(script, run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
