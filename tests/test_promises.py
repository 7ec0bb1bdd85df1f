"""The five promises of docs/method.md, over shapes, units, shares and kinds of input."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets

from robustcore import contamination, fit_mean, robust_mean

seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)
FORMS = ("array", "weights", "groups", "sparse", "dask")
every_form = pytest.mark.parametrize("form", FORMS)


def weights_for(form, n):
    return np.random.default_rng(n).uniform(0.5, 1.5, n) if form == "weights" else np.ones(n)


def estimate(form, X, **told):
    n = len(X)
    if form == "groups":
        both = np.stack([X, X[::-1] * 3 + 1], axis=1).reshape(2 * n, -1)
        return robust_mean(both, by=np.tile([0, 1], n), **told)[0]
    if form == "weights":
        return robust_mean(X, sample_weight=weights_for(form, n), **told)
    kinds = {"sparse": sparse.csr_array, "dask": lambda X: da.from_array(X, (n // 3 + 1, -1))}
    return np.asarray(robust_mean(kinds.get(form, np.asarray)(X), **told))


def worst_column(found, clean, weights=None):
    """In standard errors of the clean rows' mean."""
    error = clean.std(axis=0, ddof=1) / np.sqrt(len(clean))
    gap = np.abs(found - np.average(clean, axis=0, weights=weights))
    return np.max(gap / np.where(error > 0, error, np.inf))


def in_any_units(rng, X):
    return X * 10 ** rng.uniform(-4, 4, X.shape[1])


def measurements(rng, n, d):
    """Correlated columns: even, skewed and rounded ones."""
    Z = rng.normal(size=(n, 1)) * rng.uniform(0, 1, d) + rng.normal(size=(n, d))
    laws = (lambda z: z + 5, lambda z: np.exp(z / 2), lambda z: np.round(2 * z))
    return np.column_stack([laws[rng.integers(3)](z) for z in Z.T])


# 1. What is absurd goes.

ABSURD = {
    "one value": lambda rng, x, m: x.max() + 1000 * np.ptp(x),
    "a code below": lambda rng, x, m: x.min() - 300 * np.ptp(x),
    "every size": lambda rng, x, m: x.max() + np.ptp(x) * 10 ** rng.uniform(1.5, 7, m),
}


@every_form
@seeded
@given(
    seed=seeds,
    n=st.sampled_from([40, 300, 2500, 12_000]),
    d=st.sampled_from([1, 2, 7, 40]),
    share=st.sampled_from([0, 0.01, 0.1, 0.3, 0.43]),
    kind=st.sampled_from(list(ABSURD)),
)
def test_absurd_cells_take_their_rows_out(form, seed, n, d, share, kind):
    rng = np.random.default_rng(seed)
    X, j = in_any_units(rng, measurements(rng, n, d)), rng.integers(d)
    bad = rng.permutation(n) < max(1, share * n)
    X[bad, j] = ABSURD[kind](rng, X[:, j], bad.sum())
    assert worst_column(estimate(form, X), X[~bad], weights_for(form, n)[~bad]) < 1.5


@pytest.mark.parametrize("form", ["array", "weights", "sparse", "dask"])
def test_one_absurd_cell_goes_wherever_it_lies_in_a_long_table(form):
    rng = np.random.default_rng(0)
    clean = in_any_units(rng, measurements(rng, 60_000, 5))
    for i in (0, 31_415, 59_999):
        X, others = clean.copy(), np.arange(len(clean)) != i
        X[i, i % 5] = X[:, i % 5].max() + 1e4 * np.ptp(X[:, i % 5])
        assert worst_column(estimate(form, X), X[others], weights_for(form, len(X))[others]) < 0.01


@every_form
@pytest.mark.parametrize("shape", [(30, 400), (500, 40), (12_000, 30)])
def test_absurd_cells_in_most_rows_go_one_by_one_or_are_refused(form, shape):
    rng = np.random.default_rng(0)
    X = in_any_units(rng, rng.normal(10, 1, shape))
    wild = rng.random(shape) < 0.05
    spoilt = np.where(wild, 1e4 * X.mean(axis=0), X)
    if form in ("sparse", "dask"):
        with pytest.raises(ValueError, match="absurd cells"):
            estimate(form, spoilt)
        return
    expected = np.ma.average(np.ma.array(X, mask=wild), 0, weights_for(form, len(X)))
    assert np.abs((estimate(form, spoilt) - expected) / X.std(axis=0)).max() < 1 / len(X) ** 0.5


@every_form
@pytest.mark.parametrize("eps", [0.0, 0.01, 0.05])
@pytest.mark.parametrize("distance", [30, 1e9])
def test_too_small_an_eps_gets_a_warning_and_keeps_nothing_in(form, eps, distance):
    X, bad = contamination.group(
        np.random.default_rng(0).normal(size=(1000, 20)), 0.3, distance=distance
    )
    with pytest.warns(RuntimeWarning, match=f"eps={eps} is too small"):
        found = estimate(form, X, eps=eps)
    assert worst_column(found, X[~bad], weights_for(form, len(X))[~bad]) < 1e-6


# 2. What is ordinary stays.


ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0]


def money(rng, n):
    return rng.lognormal(3, rng.uniform(0.7, 2), (n, rng.choice([1, 3]))).round(2)


def waits(rng, n):
    return rng.gamma(rng.uniform(0.15, 2), 60, (n, 1))


def visits(rng, n):
    return rng.negative_binomial(1, rng.uniform(0.05, 0.6, 5), (n, 5)).astype(float)


def flags(rng, n):
    return np.c_[rng.random((n, 3)) < rng.uniform(0.02, 0.5, 3), rng.normal(size=(n, 4))]


def levels(rng, n):
    count = rng.integers(2, 7)
    return np.eye(count)[rng.choice(count, n, p=rng.dirichlet(np.full(count, 0.8)))]


def orders(rng, n):
    """Columns that are zero together."""
    items = (rng.random(n) < rng.uniform(0.05, 0.9)) * rng.geometric(0.5, n)
    return np.c_[items > 0, items, items * rng.lognormal(3, 0.6, n), items * rng.gamma(4, 1, n)]


def two_kinds(rng, n):
    X = rng.normal(size=(n, 12)) / np.arange(1, 13)
    X[: int(rng.uniform(0.38, 0.5) * n), :3] += rng.uniform(2, 4)
    return rng.permutation(X) @ ROTATION


@every_form
@pytest.mark.parametrize("kind", [money, waits, visits, flags, levels, orders, two_kinds])
def test_ordinary_tables_keep_their_plain_mean(form, kind):
    moved = []
    for seed in range(12):
        rng, n = np.random.default_rng(seed), (150, 1500, 15_000)[seed % 3]
        X = kind(rng, n) * 10 ** rng.uniform(-3, 3)
        moved.append(worst_column(estimate(form, X), X, weights_for(form, n)))
    # The last cell or two of a tail may lie beyond a gap by chance.
    assert np.median(moved) < 1e-6 and max(moved) < 2


def test_a_large_cluster_goes_if_it_is_gross_or_in_round_noise_or_spoken_against():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2100, 12))
    for rows, distance, told, goes in [
        (noise / np.arange(1, 13), 7, {}, False),
        (noise / np.arange(1, 13), 40, {}, True),
        (noise, 7, {}, True),
        (noise / np.arange(1, 13), 7, {"eps": 0.4}, True),
        (
            noise / np.arange(1, 13),
            7,
            {"reference": noise[2000:] / np.arange(1, 13) @ ROTATION},
            True,
        ),
    ]:
        X = rows[:2000].copy()
        X[:800, 0] += distance
        assert fit_mean(X @ ROTATION, **told).outliers[:800].mean() == pytest.approx(
            float(goes), abs=0.01
        )


# 3. Trusted rows are final.


@pytest.mark.parametrize("form", ["array", "weights", "sparse", "dask"])
@seeded
@given(
    seed=seeds,
    n=st.sampled_from([300, 3000, 12_000]),
    d=st.sampled_from([1, 4, 30]),
    share=st.sampled_from([0.08, 0.2, 0.4]),
    distance=st.sampled_from([12, 300, 1e7]),
)
def test_a_group_that_holds_its_share_of_the_trusted_rows_stays(form, seed, n, d, share, distance):
    rng = np.random.default_rng(seed)
    rows, member = rng.normal(size=(n + 100, d)), np.arange(n + 100) * share % 1 < share
    rows[member] += distance * (rng.permutation(d) < rng.choice([1, d]))
    X, trusted = np.split(in_any_units(rng, rows), [n])
    assert worst_column(estimate(form, X, reference=trusted), X, weights_for(form, n)) < 0.5


def test_trusted_rows_spare_their_own_group_and_no_other():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2100, 5))
    rows[::5, 0] += 500
    X, trusted = rows[:2000], rows[2000:]
    X[1:200:5, 3] = -1e4
    assert np.array_equal(fit_mean(X, reference=trusted).outliers, X[:, 3] == -1e4)


# 4. The answer is the data's.


def moved_by(first, second, clean):
    """The root mean square over the columns, in standard errors."""
    errors = clean.std(axis=0) / np.sqrt(len(clean))
    return np.sqrt(np.mean(((first - second)[errors > 0] / errors[errors > 0]) ** 2))


REAL = [getattr(datasets, f"load_{name}")().data for name in ("wine", "breast_cancer", "digits")]


@every_form
@seeded
@given(
    seed=seeds,
    table=st.sampled_from([0, 1, 2, (80, 5), (1500, 12), (12_000, 6)]),
    attack=st.sampled_from([None, "gross_errors", "few_columns", "wide_noise"]),
    share=st.sampled_from([0.03, 0.15]),
)
def test_order_units_and_seed_do_not_move_the_answer(form, seed, table, attack, share):
    rng = np.random.default_rng(seed)
    clean = REAL[table] if isinstance(table, int) else measurements(rng, *table)
    options = {"few_columns": {"distance": 40}, "wide_noise": {"width": 40}}.get(attack, {})
    # Errors of every size have no gap before them, so a sample cuts them a little differently.
    assume(attack != "gross_errors" or len(clean) < 3000)
    X = contamination.ATTACKS[attack](clean, share, seed=seed, **options)[0] if attack else clean
    first, (n, d) = estimate(form, X), X.shape
    columns, unit = rng.permutation(d), 10 ** rng.uniform(-3, 3, d)
    others = [
        estimate(form, X[:, columns])[np.argsort(columns)],
        estimate(form, X * unit) / unit,
        estimate(form, X, seed=seed + 1),
    ]
    if form != "weights":
        others.append(estimate(form, rng.permutation(X)))
    if form == "array":
        padded = np.vstack([X, 1e3 * rng.permutation(X)])
        others.append(robust_mean(padded, sample_weight=np.arange(2 * n) < n))
    assert max(moved_by(first, other, clean) for other in others) < 0.5


# 5. `converged` bounds the error.


def hostile_columns(rng, m):
    """Each is the corrupted cells of one column, in the clean rows' standard deviations."""
    for top in (1.5, 2.5, 4, 8):
        yield 10 ** rng.uniform(0, top, m)
    for shape in (0.3, 0.7, 1.0):
        yield 1 + rng.pareto(shape, m)
    for spread in (2, 3, 5):
        yield rng.lognormal(1, spread, m)
    yield 1.5 ** np.arange(m).clip(max=200)


@pytest.mark.parametrize("form", ["array", "weights", "sparse", "dask"])
@pytest.mark.parametrize("shape", [(200, 1), (200, 5), (3000, 20), (60, 300), (12_000, 3)])
def test_no_imitated_tail_moves_a_converged_mean_far(form, shape):
    rng, (n, d) = np.random.default_rng(0), shape
    errors = {False: [], True: []}
    for share in (0.02, 0.2, 0.4):
        for cells in hostile_columns(rng, m := int(share * n)):
            X = rng.normal(size=shape)
            X[:m] += np.outer(cells, np.eye(d)[0] if rng.random() < 0.5 else np.full(d, d**-0.5))
            given = {"sparse": sparse.csr_array, "dask": da.from_array}.get(form, np.asarray)(X)
            fit = fit_mean(given, sample_weight=weights_for(form, n) if form == "weights" else None)
            if fit.converged:
                errors[share > 0.25].append(np.linalg.norm(fit.mean - X[m:].mean(axis=0)))
    # Past a quarter of the rows, an attacker also sets the upper quartile.
    assert len(errors[False]) > 16 and max(errors[False]) < 40 and max(errors[True]) < 256
