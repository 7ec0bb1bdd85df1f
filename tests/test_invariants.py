"""What must hold for the default estimator on any table."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn import datasets

from robustcore import contamination, fit_mean, robust_mean

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)
shapes = st.sampled_from([(40, 1), (60, 3), (300, 1), (500, 10), (3000, 10), (30, 200), (9000, 4)])


def body(kind, rng, n, d):
    return {
        "gaussian": lambda: rng.standard_normal((n, d)),
        "skewed": lambda: rng.exponential(size=(n, d)),
        "ratings": lambda: rng.integers(1, 6, (n, d)).astype(float),
        "zero-inflated": lambda: (rng.random((n, d)) < 0.4) * rng.gamma(2, size=(n, d)),
    }[kind]()


bodies = st.sampled_from(["gaussian", "skewed", "ratings", "zero-inflated"])


def in_standard_errors(estimate, clean):
    error = np.linalg.norm(estimate - clean.mean(axis=0))
    return error / np.sqrt(clean.var(axis=0).sum() / len(clean))


@seeded
@given(seed=seeds, shape=shapes, parts=st.integers(2, 8), eps=st.sampled_from([None, 0.1, 0.49]))
def test_most_of_the_weight_stays(seed, shape, parts, eps):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.integers(-3, 12, (parts, 1))
    centres, labels = rng.standard_normal((parts, shape[1])) * scales, rng.choice(parts, shape[0])
    X = centres[labels] + rng.standard_normal(shape) * rng.choice([0, 1], (parts, 1))[labels]
    assert fit_mean(X, eps=eps).weights.mean() >= 0.5


def test_a_sentinel_that_is_the_commonest_value_goes():
    X = np.r_[[-999.0] * 45, [0] * 35, [1] * 15, [2] * 5]
    assert robust_mean(X) == pytest.approx(25 / 55)
    weighted = robust_mean([-999, 0, 1, 2], sample_weight=[45, 35, 15, 5])
    assert weighted == pytest.approx(25 / 55)


@seeded
@given(
    seed=seeds,
    kind=bodies,
    shape=shapes,
    share=st.sampled_from([0.03, 0.2, 0.45]),
    size=st.sampled_from([1e3, 1e8, 1e30, 1e200]),
)
@example(seed=0, kind="gaussian", shape=(3000, 10), share=0.45, size=1e30)
def test_a_gross_minority_goes(seed, kind, shape, share, size):
    rng, bad = np.random.default_rng(seed), int(share * shape[0])
    X = body(kind, rng, *shape)
    X[:bad] = size * (1 + 0.1 * rng.standard_normal((bad, shape[1])))
    fit = fit_mean(np.c_[X, np.full(len(X), 7.0)])
    assert fit.outliers[:bad].all() and fit.converged
    assert in_standard_errors(fit.mean[:-1], X[bad:]) < 1 and fit.mean[-1] == 7


@seeded
@given(
    seed=seeds,
    kind=bodies,
    share=st.sampled_from([0.25, 0.43]),
    most=st.sampled_from([12, 30]),
)
def test_gross_rows_of_every_size_go(seed, kind, share, most):
    rng, bad = np.random.default_rng(seed), int(share * 3000)
    X = body(kind, rng, 3000, 10)
    X[:bad] += 10 ** rng.uniform(2, most, (bad, 1))
    fit = fit_mean(np.c_[X, np.ones(3000)])
    assert fit.outliers[:bad].all() and in_standard_errors(fit.mean[:-1], X[bad:]) < 1


@pytest.mark.parametrize("seed", range(4))
def test_nearly_half_of_the_rows_in_another_unit_go(seed):
    X = np.random.default_rng(seed).standard_normal((20_000, 3))
    X[:9800] *= 1e4
    assert in_standard_errors(robust_mean(X), X[9800:]) < 1


@seeded
@given(seed=seeds, column=st.integers(0, 3), share=st.sampled_from([0.05, 0.3, 0.4]))
def test_a_sensor_stuck_among_flags_and_mixed_units_goes(seed, column, share):
    rng, bad = np.random.default_rng(seed), int(share * 1500)
    flags = rng.random((1500, 6)) < rng.uniform(0.1, 0.6, 6)
    X = np.c_[rng.lognormal(9, 1, 1500), rng.poisson(2, 1500), rng.normal(40, 9, 1500), flags]
    X[:bad, column] = 25 * X[:, column].max()
    fit = fit_mean(X)
    assert fit.outliers[:bad].all() and fit.outliers[bad:].mean() < 0.02


def test_an_error_code_in_place_of_a_set_point_goes():
    X = np.random.default_rng(0).standard_normal((1000, 5))
    X[:, 2] = np.repeat([-999, 5], [50, 950])
    assert robust_mean(X)[2] == robust_mean(X[:, 2]) == robust_mean([5, 5, 5, 5, 500]) == 5


@pytest.mark.parametrize("size", [50, 1e30])
@pytest.mark.parametrize("seed", range(4))
def test_a_gross_minority_goes_even_if_it_is_most_of_the_sample(size, seed):
    X = np.random.default_rng(seed).standard_normal((60_000, 3))
    X[:29_900] += size
    assert in_standard_errors(robust_mean(X), X[29_900:]) < 1


@seeded
@given(seed=seeds, kind=bodies, d=st.sampled_from([6, 60]), share=st.sampled_from([0.05, 0.3]))
def test_a_stuck_sensor_and_one_sided_noise_go(seed, kind, d, share):
    rng, bad = np.random.default_rng(seed), int(share * 1000)
    clean = body(kind, rng, 1000, d)
    stuck, noisy = clean.copy(), clean.copy()
    stuck[:bad, 2] = 4 * np.abs(clean).max()
    noisy[:bad] += 4 * clean.std() * np.abs(rng.standard_normal((bad, d)))
    assert fit_mean(stuck).outliers[:bad].all()
    errors = [in_standard_errors(m, clean[bad:]) for m in (robust_mean(noisy), noisy.mean(axis=0))]
    assert errors[0] < max(1.5, errors[1] / 8)


@seeded
@given(seed=seeds, distance=st.sampled_from([100, 1e3, 1e6]), eps=st.sampled_from([0, 0.01, 0.05]))
def test_too_small_an_eps_gives_the_answer_of_none(seed, distance, eps):
    X = np.random.default_rng(seed).standard_normal((2000, 20))
    X[:400] += distance
    with pytest.warns(RuntimeWarning, match="too small"):
        assert np.allclose(fit_mean(X, eps=eps).mean, X[400:].mean(axis=0))
    assert fit_mean(X).converged and fit_mean(X, eps=0.2).converged


@seeded
@given(seed=seeds, kind=bodies, shape=st.sampled_from([(200, 5), (40, 600), (350, 530)]))
def test_the_certified_eigenvalue_is_just_above_the_true_one(seed, kind, shape):
    X, _ = contamination.shell(body(kind, np.random.default_rng(seed), *shape), 0.1, seed=seed)
    fit = fit_mean(X)
    rows = (X - fit.mean) * np.sqrt(fit.weights / fit.weights.sum())[:, None]
    assert 1 <= fit.top_eigenvalue / np.linalg.norm(rows, 2) ** 2 < 1.035


@seeded
@given(seed=seeds, distance=st.sampled_from([2.5, 8]), extra=st.sampled_from(["0", "7", "copy"]))
def test_constant_and_repeated_columns_change_nothing(seed, distance, extra):
    X = np.random.default_rng(seed).standard_normal((3000, 20))
    X[:700] += distance / np.sqrt(20)
    more = X[:, [0, 0, 0, 1, 2]] if extra == "copy" else np.full((3000, 30), float(extra))
    alone, beside = fit_mean(X), fit_mean(np.c_[X, more])
    # Any change to a table changes the seed of its samples, and soft weights follow it a little.
    assert np.linalg.norm(beside.mean[:20] - alone.mean) < (0.15 if distance < 3 else 1e-12)
    assert beside.removed_fraction == pytest.approx(700 / 3000, abs=0.08)


@seeded
@given(seed=seeds, kind=bodies, shape=st.sampled_from([(1000, 8), (200, 40), (9000, 4)]))
def test_columns_in_any_units_behave_alike(seed, kind, shape):
    rng, bad = np.random.default_rng(seed), shape[0] // 8
    X = body(kind, rng, *shape)
    X[:bad] += 12 * X.std(axis=0)
    for most in (3, 50):
        units = 10.0 ** rng.permutation(np.linspace(-most, most, shape[1]))
        fit = fit_mean(X * units)
        assert fit.outliers[:bad].all() and fit.converged
        assert in_standard_errors(fit.mean / units, X[bad:]) < 0.6


@seeded
@given(k=st.floats(-100, 100).map(lambda power: 10**power), copies=st.sampled_from([1, 30, 500]))
@example(k=0.1, copies=1)
@example(k=2.0, copies=1)
def test_a_discrete_column_keeps_its_mean(k, copies):
    X = np.repeat([-1.0, 0, 1], np.array([20, 55, 25]) * copies) * k
    assert robust_mean(X) == pytest.approx(0.05 * k, rel=1e-12, abs=0)


@seeded
@given(
    seed=seeds,
    n=st.sampled_from([200, 2000, 50_000]),
    shape=st.sampled_from([1, 2, 5]),
    unit=st.sampled_from([1e-6, 1, 1e4]),
    beside=st.sampled_from([0, 4]),
    zeros=st.sampled_from([0.5, 0.6, 0.8]),
)
@example(seed=0, n=20_000, shape=0.5, unit=50, beside=0, zeros=0.8)
def test_a_zero_inflated_column_keeps_its_mean(seed, n, shape, unit, beside, zeros):
    rng = np.random.default_rng(seed)
    sales = (rng.random(n) > zeros) * rng.gamma(shape, unit, n)
    mean = robust_mean(np.c_[sales, rng.standard_normal((n, beside))])[0]
    assert abs(mean - sales.mean()) < 0.5 * sales.std() / np.sqrt(n)


@settings(seeded, max_examples=6)
@given(seed=seeds, d=st.sampled_from([1, 9]))
def test_more_rows_do_not_make_it_bolder_with_a_natural_tail(seed, d):
    rng = np.random.default_rng(seed)
    for n in (2000, 400_000):
        X = rng.standard_normal((n, d)) * np.exp(0.4 * rng.standard_normal((n, 1)))
        X[: n // 20] += 30 / np.sqrt(d)
        fit = fit_mean(X)
        assert fit.outliers[: n // 20].mean() > 0.999 and fit.removed_fraction < 0.053


@seeded
@given(seed=seeds, n=st.integers(5, 12), d=st.sampled_from([1, 3, 50]))
def test_one_wild_row_among_a_few_goes(seed, n, d):
    X = np.random.default_rng(seed).standard_normal((n, d))
    X[0] += 60
    assert np.array_equal(np.flatnonzero(fit_mean(X).outliers), [0])


@seeded
@given(seed=seeds, shape=st.sampled_from([(1000, 10), (20_000, 30)]), zipf=st.booleans())
def test_a_heavy_row_is_no_crowd(seed, shape, zipf):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    weights = rng.zipf(2.5, len(X)) if zipf else rng.lognormal(0, 1, len(X))
    assert np.allclose(robust_mean(X, sample_weight=weights), np.average(X, 0, weights))


@pytest.mark.parametrize(
    "X", [[[1, 10, 3], [2, 11, 4], [3, 12, 5]], [[1, 2], [2, 3], [3, 4], [2, 3]]]
)
def test_a_symmetric_table_converges(X):
    assert fit_mean(X).converged


def test_five_readings():
    assert robust_mean([31, 44.2, 47.5, 39.9, 210]) == pytest.approx(40.65)


@pytest.mark.parametrize("name", ["digits", "wine", "breast_cancer", "diabetes"])
def test_the_seed_hardly_matters(name):
    X = getattr(datasets, f"load_{name}")().data
    assert max(fit_mean(X, seed=seed).removed_fraction for seed in range(12)) < 0.01
