import copy
import gc
import pickle
import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from robustcore import MeanFit, Step, bench, contamination, depth, fit_mean, online, shift

plt = pytest.importorskip("matplotlib.pyplot")
plot = pytest.importorskip("robustcore.plot")

CLEAN = np.random.default_rng(0).normal(size=(600, 30))
X, MASK = contamination.group(CLEAN, 0.1, distance=8)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def points(ax):
    """Kept, doubted and removed rows, whatever the step."""
    found = {}
    for dots in ax.collections:
        kind = "removed" if "removed" in dots.get_label() else dots.get_label().split(" (")[0]
        found[kind] = np.vstack([found.get(kind, np.empty((0, 2))), dots.get_offsets().data])
    return found


def fit_without(rows, mask, doubts=()):
    mean = rows[~mask].mean(axis=0)
    return MeanFit(mean, 1.0 - mask, np.zeros(len(rows)), 1.0, True, (), doubts)


def test_fit_plot_separates_the_rows_and_shows_the_true_spectra():
    fit = fit_mean(X)
    left, right = fit.plot()
    shown = points(left)
    assert len(shown["removed"]) == fit.outliers.sum()
    assert shown["removed"][:, 0].min() > shown["kept"][:, 0].max()
    assert_allclose(np.cov(shown["kept"].T, ddof=0), np.eye(2), atol=1e-6)
    for line, weights in zip(right.lines, [None, fit.weights], strict=True):
        exact = np.linalg.eigvalsh(np.cov(X.T, aweights=weights, ddof=0))[::-1]
        assert_allclose(line.get_ydata(), exact[:20], rtol=0.01)


def test_cells_are_drawn_where_they_are():
    table = np.where(MASK[:, None], X + 20, X)[:200]
    table[::3, 9], table[np.argmin(MASK), 20] = np.nan, 1e9
    fit = fit_mean(table.T, axis=1, cells=True)
    picture = plot.cells(fit).images[0].get_array()
    assert_array_equal((picture < 1).any(axis=2), fit.cells.T | fit.outliers[:, None])
    assert_array_equal(plot.cells(copy.copy(fit), axis=1).images[0].get_array(), picture)
    assert len(points(fit.plot()[0])["removed"]) == fit.outliers.sum()
    with pytest.raises(ValueError, match="cells=True"):
        plot.cells(fit_mean(X))


def test_sparse_and_weighted_fits_are_drawn_and_groups_get_no_projection():
    weights = np.arange(600) % 3
    for rows in X, sparse.csr_array(X):
        fit = fit_mean(rows, sample_weight=weights)
        after = fit.plot()[1].lines[1].get_ydata()
        exact = np.linalg.eigvalsh(np.cov(X.T, aweights=fit.weights * weights, ddof=0))[::-1]
        assert_allclose(after, exact[:20], rtol=0.01)
    with pytest.raises(ValueError, match="does not work with by"):
        plot.projection(fit_mean(X, by=weights))


def test_a_group_in_a_narrow_direction_is_shown():
    clean = bench.FAMILIES["factors"](np.random.default_rng(0), 1000, 200).X
    rows, mask = contamination.group(clean, 0.03, direction="narrowest", distance=1)
    shown = points(plot.projection(fit_without(rows, mask), rows))
    assert shown["removed"][:, 0].min() > shown["kept"][:, 0].max()


def test_doubted_rows_are_shown():
    doubt = Step("separated", np.flatnonzero(MASK), 60.0, 8.0)
    shown = points(plot.projection(fit_without(X, np.zeros_like(MASK), (doubt,)), X))
    assert shown["doubted, but kept"][:, 0].min() > shown["kept"][:, 0].max()


def test_a_sample_keeps_the_rare_removed_rows():
    rows = np.random.default_rng(0).normal(size=(100_000, 2))
    shown = points(plot.projection(fit_without(rows, np.arange(len(rows)) < 3), rows))
    assert len(shown["removed"]) == 3 and len(shown["kept"]) <= 4000


def spoilt(value):
    rows = CLEAN[:50, :3].copy()
    rows[0] = value
    return rows


ODD_TABLES = {
    "one column": X[:, 0],
    "one row": X[:1],
    "wide": X[:8],
    "constant": np.ones((20, 3)),
    "constant but for one row": np.eye(20)[:, :1] * [5, 7],
    "images": X.reshape(600, 5, 6).astype(np.float32),
    "nan": spoilt(np.nan),
    "huge": spoilt(1e308),
    "tiny": X * 1e-200,
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:left out")
@pytest.mark.parametrize("rows", ODD_TABLES.values(), ids=ODD_TABLES)
def test_every_finite_row_of_an_odd_table_is_drawn(rows):
    fit = fit_mean(rows)
    fit.plot()[0].figure.draw_without_rendering()
    drawn = np.vstack(list(points(plot.projection(fit)).values()))
    assert np.isfinite(drawn).all()
    assert len(drawn) == np.isfinite(rows.reshape(len(rows), -1)).all(axis=1).sum()


def test_the_axis_of_the_fit_is_remembered_and_dask_is_sampled():
    expected = points(plot.projection(fit_mean(X)))["removed"]
    assert_allclose(points(fit_mean(X.T, axis=1).plot()[0])["removed"], expected, atol=1e-6)
    chunked = pytest.importorskip("dask.array").from_array(X, (200, 30))
    assert_allclose(points(fit_mean(X).plot(chunked)[0])["removed"], expected, atol=1e-6)


def test_a_pickled_or_copied_fit_lets_go_of_its_table():
    rows = X.copy()
    fit, table = fit_mean(rows), weakref.ref(rows)
    tall = np.random.default_rng(0).normal(size=(10_000, 30))
    assert len(pickle.dumps(fit_mean(tall))) < tall.nbytes / 5
    others = pickle.loads(pickle.dumps(fit)), copy.copy(fit), copy.deepcopy(fit)
    del fit, rows
    gc.collect()
    assert table() is None
    for other in others:
        with pytest.raises(ValueError, match="pass it as X"):
            other.plot()
    assert len(points(others[0].plot(X)[0])["removed"]) == others[0].outliers.sum()


def test_another_table_is_refused():
    rows = X.copy()
    fit = fit_mean(rows)
    with pytest.raises(ValueError, match="the fit was of"):
        fit.plot(X[:10])
    rows -= 1
    with pytest.raises(ValueError, match="has changed since"):
        fit.plot()


def test_given_axes_are_used():
    figure, (a, b, c) = plt.subplots(1, 3)
    fit = fit_mean(X)
    assert list(fit.plot(ax=(a, b))) == [a, b]
    assert list(fit.plot(ax=c)) == c.child_axes
    assert plt.get_fignums() == [figure.number]


def test_depth_contours_are_the_regions():
    ax = plot.depth_contours(X[:100, :2], [0.3, 0.1])
    for patch, region in zip(
        ax.patches, depth.depth_contours(X[:100, :2], [0.1, 0.3]), strict=True
    ):
        assert_array_equal(patch.get_xy()[:-1], region)


@pytest.mark.parametrize(("scale", "warp"), [("probit", special.ndtri), ("linear", np.array)])
def test_the_accuracy_line_is_straight_on_its_scale(scale, warp):
    accuracies = np.array([[0.6, 0.7, 0.8, 0.99], [0.47, 0.59, 0.69, 0.93]])
    ax = plot.accuracy_line(shift.fit_line(*accuracies, scale=scale))
    assert_allclose(ax.collections[0].get_offsets().data, accuracies.T)
    x, y = ax.transScale.transform(ax.lines[0].get_xydata()).T
    assert_allclose(y, np.polyval(np.polyfit(*warp(accuracies), 1), x), atol=1e-9)


def test_regret_curves_share_axes():
    learner = online.MultiplicativeWeights(30)
    for loss in np.random.default_rng(0).random((50, 30)):
        learner.update(loss)
    ax = plot.regret(learner.history, ax=plot.regret(learner, label="_a $^$"))
    ax.figure.draw_without_rendering()
    ends = [line.get_xydata()[-1] for line in ax.lines]
    assert_allclose(ends, [(50, learner.regret), (50, learner.regret_bound)] * 2)
    assert len(ax.get_legend().get_texts()) == 4


def test_benchmark_curves_average_the_repeats_and_name_failures():
    estimators = {"mean": "mean", "bad": lambda X: 1 / 0}
    results = bench.run(estimators, attacks="group", shapes=(50, 4), eps=[0.1, 0.2])
    good, bad = plot.benchmark(results, x="eps", y="excess").lines
    excess = np.reshape([t.error - t.oracle_error for t in results.trials[::2]], (3, 2))
    assert_allclose(good.get_xydata().T, [[0.1, 0.2], excess.mean(axis=0)])
    assert bad.get_label() == "bad, 6 failed"


def test_example_draws_the_readmes_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["plot_fit.py", str(tmp_path / "fit.png")])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/plot_fit.py"), run_name="__main__")
    assert "200 of them corrupted" in capsys.readouterr().out
    assert plt.imread(tmp_path / "fit.png").shape[1] == 960
