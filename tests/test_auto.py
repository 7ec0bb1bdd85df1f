"""The default estimator, against the mean of the rows that no attack touched."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.covariance import MinCovDet

from robustcore import contamination, coordinate_median, fit_mean, robust_mean

seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def noise(n, d, seed=0):
    return np.random.default_rng(seed).standard_normal((n, d))


def topics(n, d, count=12, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((count, d))[rng.integers(count, size=n)] + noise(n, d, seed + 1)


def in_standard_errors(estimate, clean):
    error = np.linalg.norm(estimate - clean.mean(axis=0))
    return error / np.sqrt(clean.var(axis=0).sum() / len(clean))


def top_deviation(rows):
    return np.linalg.norm(rows - rows.mean(axis=0), 2) / np.sqrt(len(rows))


@pytest.mark.parametrize("attack", contamination.ATTACKS)
@pytest.mark.parametrize("shape", [(3000, 60), (80, 600)])
def test_every_attack_costs_about_a_standard_error_at_most(attack, shape):
    X, bad = contamination.ATTACKS[attack](noise(*shape) + 1, 0.2)
    assert in_standard_errors(robust_mean(X), X[~bad]) < 1.3


def test_error_grows_with_the_dimension_for_the_median_only():
    for d in (25, 400):
        X, bad = contamination.little_is_enough(noise(4000, d), 0.2)
        clean = X[~bad].mean(axis=0)
        assert np.linalg.norm(coordinate_median(X) - clean) > 0.2 * np.sqrt(d)
        assert np.linalg.norm(robust_mean(X) - clean) < 0.05


@pytest.mark.parametrize("d", [6, 150])
@pytest.mark.parametrize("eps", [0.1, 0.45])
def test_a_search_finds_no_group_that_does_unbounded_harm(d, eps):
    clean = noise(800, d) / np.sqrt(np.arange(1, d + 1))
    found = contamination.worst_case(robust_mean, clean, eps, budget=40)
    X, bad = found.corrupted, found.outliers
    assert np.linalg.norm(robust_mean(X) - X[~bad].mean(axis=0)) < 10 * eps * top_deviation(clean)


def test_a_group_below_the_top_eigenvalue_is_found():
    X = noise(3000, 40) * np.r_[10.0, 8.0, 6.0, np.ones(37)]
    X[:300, -1] += 12
    fit = fit_mean(X)
    assert np.array_equal(np.flatnonzero(fit.outliers), np.arange(300))
    assert [step.reason for step in fit.steps] == ["separated"]
    assert fit.steps[0].distance == pytest.approx(12, abs=1)


def test_a_crowd_inside_the_data_is_found():
    X = noise(2000, 10)
    X[:200] = np.eye(10)[0]
    fit = fit_mean(X)
    assert fit.outliers[:200].all() and fit.outliers[200:].sum() < 10
    assert fit.steps[0].reason == "tight"


def test_an_overlapping_group_gets_soft_weights():
    X = noise(10_000, 30)
    X[:2500, 0] += 2.5
    fit = fit_mean(X)
    assert fit.steps[0].reason == "overlapping"
    assert fit.removed_fraction == pytest.approx(0.25, abs=0.03)
    assert abs(fit.mean[0]) < 0.06


def test_a_tight_group_takes_no_clean_row_with_it():
    X = noise(2000, 100)
    X[:200] = 1 + 0.3 * X[:200]
    assert np.array_equal(fit_mean(X).weights, np.arange(2000) >= 200)


@pytest.mark.parametrize("n", [2000, 40_000])
def test_rows_that_lack_the_correlations_are_found(n):
    X = noise(n, 8) @ noise(8, 64, 1) + 0.3 * noise(n, 64, 2)
    X[: n // 20] = np.random.default_rng(0).permuted(X[: n // 20], axis=0)
    outliers = fit_mean(X).outliers
    assert outliers[: n // 20].mean() > 0.98 and outliers[n // 20 :].mean() < 0.002


def test_outliers_beyond_a_natural_second_mode_are_found():
    X = datasets.load_breast_cancer().data
    X, bad = contamination.group(X, 0.05, direction="widest", distance=8)
    assert in_standard_errors(robust_mean(X), X[~bad]) < 1


def clean_tables():
    rng, (n, d) = np.random.default_rng(1), (1500, 40)
    yield "exponential", rng.exponential(size=(n, d))
    yield "lognormal", np.exp(noise(n, d))
    yield "one lognormal column", np.exp(noise(n, 1))
    yield "student", noise(n, d) / np.sqrt(rng.chisquare(4, (n, 1)))
    yield "sparse", (rng.random((n, d)) < 0.1) * rng.exponential(size=(n, d))
    yield "a third of the rows zero", (rng.random((n, 30)) < 0.036) * rng.exponential(size=(n, 30))
    yield "one-hot", np.eye(d)[rng.integers(d, size=n)]
    yield "one flag", rng.random((n, 1)) < 0.2
    yield "a flag beside measurements", np.c_[noise(n, 5), rng.random(n) < 0.2]
    yield "counts", rng.poisson(1.0, (n, 4))
    yield "low rank", noise(n, 2) @ noise(2, d, 1)
    yield "topics", topics(n, 100)
    for name in ("wine", "breast_cancer", "digits", "diabetes"):
        yield name, getattr(datasets, f"load_{name}")().data


@pytest.mark.parametrize("X", [pytest.param(X, id=name) for name, X in clean_tables()])
def test_clean_data_stays_whole(X):
    fit = fit_mean(X)
    assert fit.removed_fraction < 0.02
    assert in_standard_errors(fit.mean, X) < 0.6


def test_no_class_of_digits_is_lost_in_any_order_of_the_rows():
    X = datasets.load_digits().data
    for seed in range(8):
        assert fit_mean(np.random.default_rng(seed).permutation(X)).removed_fraction < 0.02


@pytest.mark.parametrize("count", [5, 10])
def test_crisp_clusters_stay_whole(count):
    for seed in range(5):
        X, _ = datasets.make_blobs(800, 10, centers=count, cluster_std=0.4, random_state=seed)
        assert fit_mean(X).removed_fraction < 0.02


def test_topics_stay_and_an_intruder_among_them_is_removed():
    X = topics(1500, 100)
    assert not fit_mean(X).doubts and not fit_mean(X).steps
    X, bad = contamination.group(X, 0.15, distance=8)
    assert np.array_equal(fit_mean(X).outliers, bad)


def test_columns_in_different_units_count_alike():
    units = 10.0 ** np.linspace(-3, 3, 30)
    X = noise(2000, 30)
    X[:300, :3] += 6
    assert np.array_equal(np.flatnonzero(fit_mean(X * units).outliers), np.arange(300))


@pytest.mark.parametrize("kind", ["cluster", "scattered"])
def test_small_correlated_tables_are_level_with_the_minimum_covariance_determinant(kind):
    errors = np.zeros(2)
    for seed in range(8):
        Z, directions = noise(50, 4, seed), noise(10, 4, seed + 100)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        Z[:10] += 12 * (directions[0] if kind == "cluster" else directions)
        mixing = np.linalg.cholesky(0.1 * np.eye(4) + 0.9).T * [1e-2, 1, 30, 1e3]
        fit = fit_mean(Z @ mixing)
        assert fit.outliers[:10].all() and fit.outliers[10:].sum() <= 2
        for i, mean in enumerate((fit.mean, MinCovDet(random_state=0).fit(Z @ mixing).location_)):
            errors[i] += np.sum(np.linalg.solve(mixing.T, mean) ** 2)
    assert errors[0] < 1.1 * errors[1]


@seeded
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(60, 3), (600, 30), (40, 400)]),
    attack=st.sampled_from(["shell", "gross_errors", "wide_noise", "little_is_enough"]),
    scale=st.sampled_from([1e-9, 0.3, 1e9]),
)
def test_translation_scale_and_order_change_nothing(seed, shape, attack, scale):
    X, _ = contamination.ATTACKS[attack](noise(*shape, seed), 0.15, seed=seed)
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(shape[0]), rng.permutation(shape[1])
    offset = rng.uniform(-100, 100, shape[1])
    moved = robust_mean((X + offset)[rows][:, columns] * scale) / scale
    assert np.allclose(moved, (robust_mean(X) + offset)[columns], rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype, huge", [(np.float64, 1e200), (np.float32, 3e38)])
@pytest.mark.parametrize("shape", [(500, 8), (30, 300)])
def test_huge_rows_are_removed(dtype, huge, shape):
    X = noise(*shape).astype(dtype) + dtype(1e4)
    X[:3] = huge
    fit = fit_mean(X)
    assert np.array_equal(np.flatnonzero(fit.outliers), [0, 1, 2])
    assert np.allclose(fit.mean, X[3:].mean(axis=0, dtype=float), rtol=2e-7)


@pytest.mark.parametrize("scale", [1, 1e-100])
def test_rows_that_are_mostly_zero_give_no_opening(scale):
    X = (np.random.default_rng(0).random((300, 30)) < 0.02) * scale * 1.0
    X[:60] *= 1e8
    assert np.abs(robust_mean(X)).max() < 0.1 * scale


def test_identical_rows_and_tiny_tables():
    fit = fit_mean(np.full((1000, 3), 0.1))
    assert (fit.mean == 0.1).all() and not fit.steps
    for shape in [(1, 4), (2, 4), (3, 4), (20, 10)]:
        assert np.allclose(robust_mean(noise(*shape)), noise(*shape).mean(axis=0))


@pytest.mark.parametrize("eps", [0.0, 0.01, 0.05])
def test_told_eps_it_removes_at_most_three_and_a_half_times_that_or_warns(eps):
    X, _ = contamination.group(noise(1000, 20), 0.3, distance=4)
    assert fit_mean(X).removed_fraction > 0.25
    assert fit_mean(X, eps=eps).removed_fraction <= 3.5 * eps + 1e-9


@pytest.mark.parametrize("eps", [0.2, 0.4])
def test_told_eps_it_takes_a_group_that_it_would_else_keep(eps):
    errors = np.zeros(2)
    for seed in range(8):
        clean = noise(1500, 60, seed) / np.sqrt(np.arange(1, 61))
        X, bad = contamination.group(clean, 0.2, direction="widest", distance=3.3, seed=seed)
        errors += [in_standard_errors(robust_mean(X, eps=e), X[~bad]) for e in (eps, None)]
        assert in_standard_errors(robust_mean(clean, eps=eps), clean) < 0.6
    assert errors[0] < 0.3 * errors[1]


@pytest.mark.parametrize("eps", [None, 0.2, 0.4])
def test_shifted_digits_go_on_every_seed(eps):
    clean = datasets.load_digits().data
    for seed in range(8):
        X, bad = contamination.group(clean, 0.2, direction="widest", distance=3, seed=seed)
        assert in_standard_errors(robust_mean(X, eps=eps, seed=seed), X[~bad]) < 0.5
    assert in_standard_errors(robust_mean(clean, eps=eps), clean) < 0.6


def test_a_generous_eps_costs_nothing_and_sigma_tightens_the_net():
    X, _ = contamination.shell(noise(2000, 50), 0.1)
    assert np.array_equal(robust_mean(X, eps=0.2), robust_mean(X))
    clean = noise(3000, 20) / np.sqrt(np.arange(1, 21))
    X, bad = contamination.group(clean, 0.2, direction="widest", distance=1.8)
    told, untold = (robust_mean(X, sigma=sigma) for sigma in (1, None))
    assert in_standard_errors(told, X[~bad]) < 0.8 * in_standard_errors(untold, X[~bad])


def test_the_net_catches_what_no_group_explains():
    rng = np.random.default_rng(0)
    X = np.exp(noise(3000, 1))
    X[:600, 0] += 10 ** rng.uniform(0, 2.5, 600) * 10
    fit = fit_mean(X)
    assert fit.steps[-1].reason == "spectral"
    assert abs(fit.mean[0] - X[600:].mean()) < X[600:].std()
    assert np.linalg.norm(fit.mean - X[600:].mean()) <= fit.error_bound(0.2, X[600:].std())


@pytest.mark.parametrize("d", [24, 256])
@pytest.mark.parametrize("attack", ["fan", "overlapping_group", "duplicates", "nested_scales"])
def test_a_long_sorted_table_is_handled_through_its_sample(d, attack):
    X, bad = contamination.ATTACKS[attack](noise(40_000, d).astype(np.float32), 0.2)
    X, bad = X[np.argsort(bad)], np.sort(bad)
    fit = fit_mean(X, n_threads=1)
    assert in_standard_errors(fit.mean, X[~bad].astype(float)) < 1.5
    assert np.array_equal(fit.mean, robust_mean(X, n_threads=3))


def test_a_group_too_small_for_the_sample_is_still_removed():
    X = noise(200_000, 16)
    X[[7, 100_000, 199_999], 3] += 300
    assert np.array_equal(np.flatnonzero(fit_mean(X).outliers), [7, 100_000, 199_999])


def test_copies_of_a_text_in_rare_words_go_although_they_lack_the_common_ones():
    rng, X = np.random.default_rng(0), np.zeros((2000, 20_000), np.float32)
    words = (20_000 ** rng.random((2000, 30))).astype(int)
    values = rng.uniform(0.5, 1.5, words.shape)
    words[:100], values[:100] = rng.choice(20_000, 30), values[0]
    np.add.at(X, (np.arange(2000)[:, None], words), values)
    assert np.array_equal(np.flatnonzero(fit_mean(X).outliers), np.arange(100))


@pytest.mark.parametrize("shape", [(5, 600), (6, 30), (12, 3), (50, 1), (300, 100)])
def test_gaussian_tables_hardly_ever_lose_a_row(shape):
    assert sum(bool(fit_mean(noise(*shape, seed)).steps) for seed in range(100)) <= 3


def test_a_generous_eps_seldom_costs_a_gaussian_table_a_row():
    assert sum(bool(fit_mean(noise(1000, 20, seed), eps=0.2).steps) for seed in range(100)) <= 10


def test_rows_off_the_grid_of_discrete_columns_go():
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.uniform(0.3, 4, 12), (2000, 12)) * 10.0 ** rng.integers(-2, 4, 12)
    X[:600] += 3 * X.std(axis=0) * np.abs(noise(600, 12))
    assert in_standard_errors(robust_mean(X), X[600:]) < 1


def test_trusted_rows_keep_their_own_group_and_condemn_a_foreign_one():
    X, trusted = (
        noise(n, 12, seed) / np.sqrt(np.arange(1, 13)) for n, seed in [(1000, 0), (40, 1)]
    )
    near, far = X.copy(), X.copy()
    near[:300, 0] += 2.5
    assert in_standard_errors(robust_mean(near), X[300:]) > 8
    assert in_standard_errors(robust_mean(near, reference=trusted), X[300:]) < 2
    far[:300, 0] += 20
    trusted[:12, 0] += 20
    assert fit_mean(far).outliers[:300].all() and not fit_mean(far, reference=trusted).steps


def test_a_step_names_its_columns_and_a_group_near_the_bar_is_doubted():
    X = noise(1000, 30)
    X[:100, [4, 17]] += [10, -20]
    (step,) = fit_mean(X).steps
    assert step.columns.tolist() == [17, 4] and step.confidence > 0.99
    doubted = []
    for distance in np.arange(2, 5, 0.1):
        X = noise(1500, 60) / np.sqrt(np.arange(1, 61))
        X[:300, 0] += distance
        doubted += [doubt for doubt in fit_mean(X).doubts if np.mean(doubt.rows < 300) > 0.7]
    assert doubted and all(0.2 <= doubt.confidence < 0.5 for doubt in doubted)
