"""`compare`, against SciPy and on populations whose difference is known."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from robustcore import compare
from robustcore._compare.significance import fisher_pvalue

SEEDS = range(3)


def normal(seed=0, n=300, m=300, d=4):
    return np.split(np.random.default_rng(seed).normal(size=(n + m, d)), [n])


def orders(rng, n, rate=0.1):
    bought = rng.random(n) < rate
    return np.column_stack([bought, bought * rng.lognormal(3, 0.5, n), rng.normal(40, 10, n)])


def alarms(draw, n, m, trials):
    rng = np.random.default_rng(0)
    return sum(compare(draw(rng, n), draw(rng, m)).pvalue < 0.05 for _ in range(trials))


@pytest.mark.parametrize(("m", "spread"), [(300, 1), (200, 2)])
def test_on_the_kept_rows_it_is_welchs_test_with_holms_adjustment(m, spread):
    A, B = normal(m=m // 2)
    # Mirrored, so that there is no skew to correct.
    A, B = np.vstack([A[:150], -A[:150]]), spread * np.vstack([B, -B]) + [0.3, 0.2, 0.1, 0]
    result = compare(np.vstack([np.full((3, 4), -9999), A]), B)
    welch = stats.ttest_ind(B, A, equal_var=False)
    assert_allclose(result.means, [A.mean(axis=0), B.mean(axis=0)], atol=1e-12)
    assert_allclose(result.standard_error, np.hypot(stats.sem(A), stats.sem(B)))
    assert_allclose(result.interval(0.9), welch.confidence_interval(0.9))
    assert_allclose(result.pvalues, (welch.pvalue * [4, 3, 2, 1]).clip(0, 1), 1e-6)
    assert result.pvalue == result.pvalues.min()
    assert [np.flatnonzero(lost).tolist() for lost in result.outliers] == [[0, 1, 2], []]


@pytest.mark.parametrize("seed", SEEDS)
def test_one_typo_hides_an_effect_from_welch_but_not_from_compare(seed):
    A, B = normal(seed)
    B[:, 2] += 0.6
    A[7, 2] = 500
    assert stats.ttest_ind(A, B, equal_var=False).pvalue[2] > 0.2
    result = compare(A, B)
    assert result.pvalues[2] < 1e-4 and result.outliers[0][7] and not result.uneven_loss


@pytest.mark.parametrize("shift", [0.5, 3, 30, 1e6])
@pytest.mark.parametrize(("m", "d"), [(300, 3), (30, 3), (4, 20), (40, 600)])
@pytest.mark.parametrize("cells", [False, True])
def test_a_shift_of_a_whole_side_is_never_cleaned_away(shift, m, d, cells):
    A, B = normal(m=m, d=d)
    B += shift
    plain = B.mean(axis=0) - A.mean(axis=0)
    result = compare(np.vstack([A, np.full(d, -1e9)]), B, cells=cells)
    assert np.abs((result.difference - plain) / result.standard_error).max() < 0.5
    assert not result.outliers[1].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_small_side_that_is_wider_or_converts_more_keeps_its_rows(seed):
    rng = np.random.default_rng(seed)
    A, B = rng.lognormal(0, 0.5, (1000, 2)), 100 * rng.lognormal(0, 0.5, (60, 2))
    assert_allclose(compare(A, B).means[1], B.mean(axis=0), 0.05)
    A, B = orders(rng, 2000, 0.002), orders(rng, 200, 0.4)
    assert_allclose(compare(A, B).means[1], B.mean(axis=0), 0.05)


def test_a_fault_is_found_within_the_gap_between_the_sides():
    A, B = normal()
    B += 1000
    A[0] = B[0]
    assert np.flatnonzero(compare(A, B).outliers[0]).tolist() == [0]


@pytest.mark.parametrize(
    ("draw", "n", "m"),
    [
        (lambda rng, n: rng.lognormal(0, 1.5, (n, 3)), 150, 150),
        (lambda rng, n: rng.lognormal(0, 1.5, (n, 10)), 20, 300),
        (lambda rng, n: 1.0 * (rng.random((n, 5)) < 0.02), 40, 800),
        (lambda rng, n: rng.normal(size=(n, 300)) + rng.normal(size=(n, 1)), 25, 25),
        (lambda rng, n: rng.normal(size=(n, 300)) * 20 / n, 20, 60),
        (orders, 200, 200),
    ],
)
def test_false_alarms_keep_their_level(draw, n, m):
    assert alarms(draw, n, m, 150) <= stats.binom.ppf(0.999, 150, 0.05)


@pytest.mark.parametrize("seed", SEEDS)
def test_small_differences_in_many_columns_add_up(seed):
    A, B = normal(seed, 30, 30, 1000)
    result = compare(A, B + 0.16)
    assert result.pvalue < 1e-3 < result.pvalues.min()


def test_the_interval_covers_a_true_difference_between_skewed_sides():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        A, B = rng.exponential(1, (200, 4)), rng.exponential(3, (100, 4))
        B[:3, 0] = 1e5
        low, high = compare(A, B).interval()
        covered.append((low < 2) & (high > 2))
    assert 0.91 < np.mean(covered) < 0.99


@pytest.mark.parametrize("cells", [False, True])
def test_an_uneven_loss_is_told(cells):
    A, B = normal()
    B[:30, 1] = -9999
    result = compare(A, B, cells=cells)
    assert result.uneven_loss and "B lost significantly more than A" in repr(result)
    assert "A lost significantly more than B" in repr(compare(B, A, cells=cells))
    A[:25, 1] = -9999
    assert "UNEVEN" not in repr(compare(A, B, cells=cells))


@pytest.mark.parametrize("table", [(0, 10, 5, 10), (3, 1000, 40, 5000), (7, 7, 0, 3), (0, 5, 0, 5)])
def test_fishers_test_is_scipys(table):
    x, a, y, b = table
    tails = (stats.fisher_exact([[x, a - x], [y, b - y]], end)[1] for end in ("less", "greater"))
    assert fisher_pvalue(*table) == pytest.approx(min(2 * min(tails), 1))


def test_constant_columns_differ_only_as_surely_as_the_rows_allow():
    A, B = normal(n=50, m=50, d=3)
    A[:, 0] = B[:, 0] = 0.1
    A[:, 1], B[:, 1] = 1, 2
    result = compare(A, B)
    assert result.difference[:2].tolist() == [0, 1] and result.pvalues[0] == 1
    assert result.pvalues[1] < 1e-20
    assert compare([0, 0], [1, 1]).pvalue == pytest.approx(1 / 3)


def test_swapping_the_sides_or_changing_units_changes_nothing():
    A, B = normal(m=100, d=10)
    A[:5] = 1e4
    one, other = compare(A, B), compare(1e150 * B, 1e150 * A)
    assert_allclose(other.difference / -1e150, one.difference)
    assert_allclose(other.pvalues, one.pvalues)
    assert other.pvalue == pytest.approx(one.pvalue, 1e-3)


@pytest.mark.parametrize("shift", [0, 50])
@pytest.mark.parametrize("kind", ["sparse", "dask", "fortran"])
def test_other_kinds_of_input_give_the_same(kind, shift):
    A, B = normal(d=12)
    A[:4, 0], B[:, 1] = 1e5, B[:, 1] + shift
    copies, expected = (A.copy(), B.copy()), compare(A, B)
    if kind == "sparse":
        result = compare(sparse.csr_array(A), B)
    elif kind == "dask":
        result = compare(A, pytest.importorskip("dask.array").from_array(B, (100, 12)))
    else:
        result = compare(np.asfortranarray(A.reshape(-1, 3, 4)), B.reshape(-1, 3, 4))
    assert_allclose(result.difference.ravel(), expected.difference)
    assert_allclose(result.pvalues.ravel(), expected.pvalues, 1e-6)
    assert_array_equal((A, B), copies)


def test_frames_are_matched_by_name_and_label_the_result():
    A, B = (pd.DataFrame(rows, columns=list("abcd")) for rows in normal())
    B["c"] += 1
    result = pickle.loads(pickle.dumps(compare(A, pl.DataFrame(B[list("dcba")].to_dict("list")))))
    pd.testing.assert_series_equal(result.difference, B.mean() - A.mean())
    assert result.pvalues.idxmin() == "c" and list(result.interval()[0].index) == list("abcd")
    assert repr(result).splitlines()[4].split()[0] == "c"
    for other, cause in ((B.drop(columns="a"), r"lacks \['a'\]"), (B.assign(e=1), r"has \['e'\]")):
        with pytest.raises(ValueError, match=f"B must have the columns of A, but {cause}"):
            compare(A, other)


def test_missing_cells():
    A, B = normal()
    B[:20, 0] = np.nan
    with pytest.warns(RuntimeWarning, match="20 of 300 rows of B"):
        assert_allclose(compare(A, B).means[1], B[20:].mean(axis=0))
    with pytest.raises(ValueError, match=r"B holds NaN.*nan_policy"):
        compare(A, B, nan_policy="raise")
    B[:200, 0] = np.nan
    with pytest.raises(ValueError, match=r"B holds NaN.*200 of 300.*cells=True"):
        compare(A, B)
    result = compare(A, B, cells=True)
    assert_allclose(result.means[1], np.nanmean(B, axis=0))
    assert result.cell_counts.tolist() == [[0, 0, 0, 0], [200, 0, 0, 0]]
    B[:, 0] = np.nan
    assert np.isnan(compare(A, B, cells=True).pvalues).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("A", "B", "message"),
    [
        (np.ones((5, 2)), np.ones((5, 3)), r"A has rows of shape \(2,\), but B has \(3,\)"),
        (np.ones((5, 2)), np.ones((1, 2)), "B has 1 row"),
        (np.ones((0, 2)), np.ones((5, 2)), "A is empty"),
        ([1, 2], ["a", "b"], "B holds text"),
    ],
)
def test_bad_input_is_named(A, B, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(A, B)


def test_the_plot_shows_the_columns_that_differ_most():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    A, B = (pd.DataFrame(rows, columns=["a", "$b$", "c", "d"]) for rows in normal())
    A["d"], B["d"], B["$b$"] = 1, 2, B["$b$"] - 1
    ax = compare(A, B).plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == ["d", r"\$b\$"]
    assert "differ in 2 of 4 columns" in ax.get_title()
    pyplot.close(ax.figure)


def test_the_example_draws_its_picture(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib"), pytest.importorskip("sklearn")
    monkeypatch.setattr("sys.argv", ["plot_compare.py", str(tmp_path / "out.png")])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/plot_compare.py"), run_name="__main__")
    assert "differ in 7 of 9" in capsys.readouterr().out and (tmp_path / "out.png").exists()


@pytest.mark.parametrize("shift", [1e-3, 0.3, 1000])
def test_flags_and_zeros_keep_their_mean_when_a_side_is_moved(shift):
    rng = np.random.default_rng(0)
    A, B = orders(rng, 500), orders(rng, 500) + shift
    assert_allclose(compare(A, B).means, [A.mean(axis=0), B.mean(axis=0)], 0.03)


@pytest.mark.parametrize(("n", "share"), [(60, 0.01), (600, 0.01), (600, 0.05)])
def test_wild_cells_in_most_rows_of_a_side_do_not_reach_its_mean(n, share):
    A, B = normal(n=n, m=200, d=100)
    wild = np.random.default_rng(1).random(B.shape) < share
    result = compare(A, np.where(wild, 1e5, B))
    assert_allclose(result.means[1], B.mean(axis=0, where=~wild), atol=0.05)
    assert result.uneven_loss
