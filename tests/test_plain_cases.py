"""Cases whose right answer anyone can see."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import datasets

from robustcore import fit_mean, robust_mean

pytestmark = pytest.mark.parametrize("seed", range(6))


@pytest.fixture
def r(seed):
    return np.random.default_rng(seed)


def test_one_code_in_a_real_table(r):
    X, i = datasets.load_breast_cancer().data, r.integers(569)
    X[i, 1] = -999999
    assert_allclose(robust_mean(X), np.delete(X, i, axis=0).mean(axis=0))


def test_a_typo_in_the_narrow_column(r):
    X = r.normal([50000, 170, 40], [10000, 10, 10], (200, 3))
    X[0, 2] = 99999
    assert_allclose(robust_mean(X), X[1:].mean(axis=0))


def test_junk_of_every_size(r):
    X = r.normal(size=(200, 5))
    X[:40, 0] = 10 ** r.uniform(2, 6, 40)
    fit = fit_mean(X)
    assert_allclose(fit.mean, X[40:].mean(axis=0))
    assert fit.converged


def test_an_offset_in_one_real_column(r):
    X, bad = datasets.load_wine().data, r.permutation(178) < 35
    X[bad, 0] += 8
    assert_allclose(robust_mean(X), X[~bad].mean(axis=0))


def test_codes_in_a_flag(r):
    X = np.c_[r.random(2000) < 0.05, r.integers(1, 6, (2000, 4))].astype(float)
    X[:120, 0] = r.choice([97, 98, 99], 120)
    assert_allclose(robust_mean(X), X[120:].mean(axis=0))


@pytest.mark.parametrize("cells", [False, True])
def test_a_code_under_a_skewed_column(r, cells):
    x = r.gamma(2, 120, 9000).round()
    x[:1600] = -200
    assert robust_mean(x, cells=cells) == pytest.approx(x[1600:].mean())


def test_a_dead_replicate(r):
    X = r.lognormal(3, 1.5, 1000) * r.normal(1, 0.03, (3, 1000))
    X[dead := r.integers(3)] = 0
    assert_allclose(robust_mean(X), np.delete(X, dead, axis=0).mean(axis=0))


@pytest.mark.parametrize("order", "CF")
def test_hot_pixels_in_every_frame(r, order):
    frames, hot = r.normal(100, 10, (15, 64, 64)), r.random((15, 64, 64)) < 0.01
    X = np.asarray(np.where(hot, 5000, frames), order=order)
    fit = fit_mean(X)
    assert_allclose(fit.mean, robust_mean(X, cells=True))
    assert fit.cells[hot].all() and fit.cells[~hot].mean() < 1e-3
    assert np.abs(fit.mean - np.ma.array(X, mask=hot).mean(axis=0)).max() < 5


def test_too_small_an_eps(r):
    X = r.normal(size=(2000, 20))
    X[:400] += 30 / np.sqrt(20)
    with pytest.warns(RuntimeWarning, match="eps=0.05 is too small"):
        assert_allclose(robust_mean(X, eps=0.05), X[400:].mean(axis=0))


def test_one_hot_columns(r):
    assert_allclose(robust_mean(np.eye(2)[r.permutation([0] * 900 + [1] * 100)]), [0.9, 0.1])


def test_columns_that_are_zero_together(r):
    bought = r.random(2000) < 0.1
    items = bought * (1 + r.poisson(1, 2000))
    X = np.c_[bought, items, items * r.lognormal(3.5, 0.5, 2000)]
    assert_allclose(robust_mean(X), X.mean(axis=0))


@pytest.mark.parametrize("d", [5, 20, 100])
@pytest.mark.parametrize("active", [0.25, 0.45])
@pytest.mark.parametrize("kind", ["sizes", "even", "counts", "signed"])
def test_many_columns_that_are_zero_together(r, d, active, kind):
    n = 2000
    amounts = {
        "sizes": r.lognormal(0, 1, (n, 1)) * r.lognormal(3, 0.3, (n, d)),
        "even": r.random((n, 1)) * r.beta(5, 1, (n, d)),
        "counts": r.poisson(r.gamma(2, 3, (n, 1)), (n, d)),
        "signed": r.exponential(1, (n, 1)) * r.normal(0.3, 1, (n, d)),
    }
    X = amounts[kind] * (r.random((n, 1)) < active) * 10 ** r.random(d)
    assert (abs(robust_mean(X) - X.mean(axis=0)) <= 2 * X.std(axis=0) / n**0.5).all()


@pytest.mark.parametrize(("levels", "code"), [([0, 1], -9), ([1, 2], 9), ([1, 2, 3, 4, 5], 9)])
def test_a_survey_code_of_one_digit(r, levels, code):
    X = np.c_[r.choice(levels, 2000), r.normal(40, 10, 2000), r.lognormal(10, 0.7, 2000)]
    X[:200, 0] = code
    assert_allclose(robust_mean(X), X[200:].mean(axis=0), rtol=1e-3)


@pytest.mark.parametrize("classes", [20, 40])
def test_embeddings_of_many_classes(r, classes):
    X = r.normal(size=(4000, 384)) * r.lognormal(0, 0.3, (4000, 1))
    X += r.normal(size=(classes, 384))[r.integers(classes, size=4000)]
    X = (X * np.arange(1, 385) ** -0.4) @ np.linalg.qr(r.normal(size=(384, 384)))[0]
    assert np.linalg.norm(robust_mean(X) - X.mean(axis=0)) <= np.sqrt(X.var(axis=0).sum() / 4000)


@pytest.mark.parametrize("n", [15, 25])
def test_chance_gaps_among_few_rows_and_very_many_columns(r, n):
    X = r.standard_normal((n + 3, 200_000), np.float32)
    X[n:] += 10
    assert_allclose(robust_mean(X), X[:n].mean(axis=0), atol=1e-5)


def test_dead_rows_among_embeddings(r):
    X = r.normal(size=(2000, 128)) / np.arange(1, 129) ** 0.5 + 0.1 * r.normal(size=128)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[:400] = 0
    assert_allclose(robust_mean(X), X[400:].mean(axis=0), atol=1e-9)


@pytest.mark.parametrize("idle", [0.05, 0.2])
def test_idle_rows_among_many_skewed_amounts(r, idle):
    X = (r.random((2000, 1)) > idle) * r.lognormal(3, 0.8, (2000, 30))
    assert (abs(robust_mean(X) - X.mean(axis=0)) <= 2 * X.std(axis=0) / 2000**0.5).all()


def test_a_long_tail(r):
    x = r.lognormal(3, 1.75, 20000)
    assert robust_mean(x) == pytest.approx(x.mean())


def test_a_table_that_is_its_own_reference(r):
    x = np.r_[r.normal(2, 0.1, 800), r.normal(550, 10, 200)]
    assert robust_mean(x, reference=x) == pytest.approx(x.mean())


def test_one_heavy_row(r):
    X, weights = r.normal(size=(50, 3)), np.r_[60, np.ones(49)]
    assert not fit_mean(X, sample_weight=weights).outliers.any()


def test_sizes_from_a_mouse_to_an_elephant_with_holes(r):
    size = r.normal(0, 2, (62, 1))
    X = np.exp(size * [1, 0.75, 0.2, 0.25, -0.1, -0.1] + r.normal(0, 0.4, (62, 6)))
    X[r.random(X.shape) < 0.08] = np.nan
    assert fit_mean(X, cells=True).outliers.sum() <= 2


def test_standardised_flags(r):
    X = (r.random((3000, 6)) < [0.005, 0.01, 0.02, 0.3, 0.98, 0.995]) * 1.0
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(robust_mean(Z), 0, atol=1e-9)


def test_rows_a_little_off_every_flag_do_not_frame_the_ones(r):
    X = (r.random((2000, 30)) < r.uniform(0.02, 0.2, 30)) * 1.0
    X[:300] = 0.03
    fit = fit_mean(X)
    assert fit.cells is None and np.abs(fit.mean - X[300:].mean(axis=0)).max() < 0.035


def test_a_small_far_group_at_the_end_of_a_long_table(r):
    X = r.standard_normal((150_000, 128), np.float32)
    X[-45:] += 2
    assert np.array_equal(np.flatnonzero(fit_mean(X).outliers), np.arange(149_955, 150_000))


@pytest.mark.parametrize("n", [7, 8, 12])
def test_a_height_in_metres_among_a_few_in_centimetres(r, n):
    X = r.uniform([162, 55, 25], [185, 90, 55], (n, 3))
    X[3, 0] /= 100
    assert np.array_equal(np.flatnonzero(fit_mean(X).outliers), [3])


LEVELS = {
    "memory": ([4, 8, 16, 32, 64], [0.1, 0.35, 0.35, 0.15, 0.05]),
    "prices": ([9.99, 29.99, 99], [0.7, 0.22, 0.08]),
    "banknotes": ([5, 10, 20, 50, 100], [0.2, 0.3, 0.3, 0.15, 0.05]),
    "hours": ([20, 37.5, 38, 40, 45, 50], [0.1, 0.15, 0.1, 0.5, 0.1, 0.05]),
    "months": ([28, 30, 31], [1 / 12, 4 / 12, 7 / 12]),
    "stars": ([1, 2, 3, 4, 5], [0.12, 0.03, 0.05, 0.15, 0.65]),
}


@pytest.mark.parametrize("kind", LEVELS)
def test_unevenly_spaced_levels(r, kind):
    values, shares = LEVELS[kind]
    for n, beside in [(100, 0), (1000, 0), (1000, 2)]:
        X = np.c_[r.choice(values, n, p=shares), r.normal(size=(n, beside))]
        assert_allclose(robust_mean(X), X.mean(axis=0))


def test_a_code_beyond_a_scale_that_has_thinned_out(r):
    X = np.minimum(r.geometric(0.55, (200, 9)), 8).astype(float)
    X[:30, 1] = 26.5
    assert_allclose(robust_mean(X), X[30:].mean(axis=0))


def test_a_few_cells_that_tower_over_a_rating(r):
    X = np.minimum(r.geometric(0.4, (400, 3)), 10).astype(float)
    X[:10, 1] = np.geomspace(60, 3000, 10)
    assert_allclose(robust_mean(X), X[10:].mean(axis=0))


def test_a_code_in_a_flag_beside_amounts_of_its_size(r):
    amounts = (r.random((2000, 8)) < 0.5) * r.uniform(0, 100, (2000, 8))
    X = np.c_[r.random((2000, 8)) < 0.3, amounts]
    X[:100, 0] = 99
    assert_allclose(robust_mean(X), X[100:].mean(axis=0))


@pytest.mark.parametrize("digits", [4, 15])
def test_a_flag_whose_holes_were_filled_with_its_mean(r, digits):
    X = np.c_[r.random(3000) < 0.04, r.normal(size=(3000, 2))]
    X[:400, 0] = X[400:, 0].mean().round(digits)
    for rows in (X, 7 * X, r.permutation(X)[:1500]):
        assert_allclose(robust_mean(rows), rows.mean(axis=0))


@pytest.mark.parametrize(("classes", "margin"), [(2, 7), (4, 10), (10, 8)])
def test_the_probabilities_of_a_confident_classifier(r, classes, margin):
    right = np.eye(classes)[r.integers(classes, size=1500)]
    P = softmax(margin * right + 1.5 * r.normal(size=right.shape), axis=1)
    assert_allclose(robust_mean(P), P.mean(axis=0))
    assert_allclose(robust_mean(P[:, 0]), P[:, 0].mean())
    P[:30, 0] = -999
    assert_allclose(robust_mean(P), P[30:].mean(axis=0))


@pytest.mark.parametrize("n", [300, 20_000])
def test_the_shares_of_rare_classes_and_topics(r, n):
    classes = softmax(r.normal([0, -3, -8], 3, (n, 3)), axis=1)
    topics = r.dirichlet([5, 1, 0.3, 0.1, 0.05], n)
    for P in (classes, topics):
        assert (abs(robust_mean(P) - P.mean(axis=0)) <= 2 * P.std(axis=0) / n**0.5).all()


def test_gradients_of_many_sizes(r):
    G = r.normal(size=(5000, 60)) * r.lognormal(0, 1.2, (5000, 1)) + 0.1
    assert np.linalg.norm(robust_mean(G) - G.mean(axis=0)) <= np.sqrt(G.var(axis=0).sum() / 5000)


def test_faint_features_among_wide_ones(r):
    X = r.normal(size=(1000, 120))
    X[:, :20] *= np.where(r.random((1000, 20)) < 0.01, 0.5, 0.002)
    assert_allclose(robust_mean(X), X.mean(axis=0))
    X[:10, 0] = 999
    assert_allclose(robust_mean(X), X[10:].mean(axis=0))


def test_a_long_tail_hides_no_group_in_the_other_columns(r):
    X = r.normal(size=(3000, 40))
    X[:, 0] = np.exp(2 * X[:, 0])
    X[:300, 1:4] += 6
    gone = fit_mean(X).outliers
    assert gone[:300].all() and gone[300:].sum() <= 5


def test_a_score_with_a_cap(r):
    for n in (200, 1000):
        x = np.minimum(100, r.normal(100, 8, n)).round()
        assert_allclose([robust_mean(x), robust_mean(x[::-1])], x.mean())


def test_the_largest_floats(r):
    most = np.finfo(float).max
    assert -most <= robust_mean(r.permutation([-most, -most, -most, 1, 2])) < 0
