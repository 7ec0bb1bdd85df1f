"""The pictures in a column's own units, by row and by group."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from robustcore import MeanFit, Step, fit_mean

plt = pytest.importorskip("matplotlib.pyplot")
plot = pytest.importorskip("robustcore.plot")

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore:left out", "ignore:the mean is"
)

RNG = np.random.default_rng(0)
CLEAN = RNG.normal(170, 10, (1000, 3))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit_with(X, *steps):
    """A fit that removed these runs of rows, each in a step of its own."""
    weights = np.ones(len(X))
    weights[np.concatenate([np.empty(0, int), *steps])] = 0
    steps = tuple(Step("far", np.array(rows), len(rows), 1.0) for rows in steps)
    return MeanFit(X[weights > 0].mean(axis=0), weights, weights, 1.0, True, steps, ())


def lines(ax):
    return {line.get_label().rstrip("-.0123456789 "): line.get_xdata() for line in ax.lines}


def bars(ax):
    return {p.get_label(): p.get_data() for p in ax.patches if hasattr(p, "get_data")}


def test_a_histogram_has_the_values_both_means_and_the_cut():
    x = np.r_[CLEAN[:, 0], np.linspace(240, 250, 30)]
    ax = plot.histogram(fit_with(x, range(1000, 1030)), x)
    for label, values in ("kept (1,000)", x[:1000]), ("removed, far (30)", x[1000:]):
        tops, edges, bottoms = bars(ax)[label]
        assert_array_equal(tops - bottoms, np.histogram(values, edges)[0])
    drawn = lines(ax)
    assert_allclose([drawn["mean"][0], drawn["plain mean"][0]], [x[:1000].mean(), x.mean()])
    assert x[:1000].max() < drawn["cut"][0] < 240


def test_a_code_is_named_in_a_margin_and_leaves_the_data_their_room():
    frame = pd.DataFrame(CLEAN, columns=["a", "$b$", "c"])
    frame.loc[:19, "$b$"] = -999999
    ax = plot.histogram(fit_mean(frame))
    assert ax.get_xlabel() == r"\$b\$" and [text.get_text() for text in ax.texts] == ["-999999"]
    assert np.ptp(CLEAN[:, 1]) > 0.6 * np.ptp(ax.get_xlim())
    plain = lines(ax)[f"plain mean {frame['$b$'].mean():.0f}, off the scale"][0]
    assert ax.get_xlim()[0] < plain < CLEAN[:, 1].min()
    assert sum((tops - bottoms).sum() for tops, _, bottoms in bars(ax).values()) == 1000
    assert "cut" not in lines(plot.histogram(fit_mean(frame), column="c"))


def test_a_long_tail_gets_a_log_axis_and_whole_numbers_get_even_bins():
    x = np.r_[RNG.lognormal(0, 2, 1000), np.zeros(50)]
    ax = plot.histogram(fit_with(x), x)
    assert ax.get_xscale() == "log" and bars(ax)["kept (1,050)"].values[0] == 50
    x = np.tile(np.arange(73.0), 10)
    counts = bars(plot.histogram(fit_with(x), x))["kept (730)"].values
    assert len(set(counts[counts > 0][:-1])) == 1


def test_each_step_has_a_lane_and_the_same_colour_everywhere():
    X = CLEAN.copy()
    X[300:400] += 500
    X[::250] -= 500
    figure = fit_with(X, range(300, 400), range(0, 1000, 250)).plot(X)[0].figure
    projection, _, histogram, lanes = figure.axes
    tops, edges, floor = bars(lanes)["removed, far (100)"]
    assert_array_equal(edges[:-1][tops > floor] + 0.5, np.arange(300, 400, 5))
    tops, edges, floor = bars(lanes)["removed, far (4)"]
    assert_array_equal(edges[:-1][tops > floor] + 0.5, [0, 250, 500, 750])
    colours = [
        {part.get_label(): tuple(np.ravel(part.get_facecolor())[:3]) for part in parts}
        for parts in (projection.collections, histogram.patches, lanes.patches)
    ]
    assert len(set(colours[0].values())) == 3
    for label in colours[2]:
        assert colours[0][label] == colours[1][label] == colours[2][label]


def test_more_steps_than_colours_lose_no_row():
    fit = fit_with(CLEAN, *(range(10 * k, 11 * k) for k in range(1, 9)))
    assert list(bars(plot.by_row(copy.copy(fit))))[-2:] == [
        "removed, far (5)",
        "removed, in other steps (10)",
    ]


def test_one_column_is_drawn_against_the_row_number():
    x = RNG.normal(size=50_000)
    x[7], x[9] = np.nan, 3.0
    x[20_000:20_100] = 1e6
    _, ax = fit_mean(x).plot()
    kept, *removed = (dots.get_offsets().data for dots in ax.collections)
    assert_array_equal(kept[:, 1], x[kept[:, 0].astype(int)])
    assert kept[:, 1].min() == np.nanmin(x) and len(kept) < 5000
    assert set(range(20_000, 20_100)) <= set(np.vstack(removed)[:, 0])
    assert lines(ax)["no value (1)"].tolist() == [7]


@pytest.mark.parametrize("n", [30, 30_000])
def test_exact_copies_are_counted(n):
    X = np.vstack([RNG.normal(size=(3 * n, 4)), np.full((n, 4), 9.0)])
    ax = plot.projection(fit_with(X, range(3 * n, 4 * n)), X)
    assert [text.get_text() for text in ax.texts] == [f"{n:,} copies"]
    X[3 * n :] += RNG.normal(size=(n, 4)) / 1e6
    assert not plot.projection(fit_with(X, range(3 * n, 4 * n)), X).texts


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_groups_show_their_rows_and_both_means(convert):
    X, by = CLEAN + np.arange(1000)[:, None] // 50, np.arange(1000) // 50
    X[950:953, 2] = 2000
    fit = fit_mean(convert(X), by=by)
    ax, _ = fit.plot()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert (len(labels), labels[-1], ax.get_xlabel()) == (15, "19 (3 of 50)", "column 2")
    shown = [int(label.split()[0]) for label in labels]
    assert_allclose(lines(ax)["mean"], fit.mean[shown, 2])
    assert_allclose(lines(ax)["plain mean"], X[:, 2].reshape(20, 50).mean(axis=1)[shown])
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 15 * 50


ODD_COLUMNS = {
    "one row": [3.0],
    "constant": [5.0] * 20,
    "zeros and one code": [0.0] * 40 + [-999],
    "flag": [0.0, 1.0] * 20,
    "huge": [*range(40), 1.7e308, -1.7e308],
    "tiny": CLEAN[:50, 0] * 1e-200,
    "times": 1.7e18 + 1e9 * np.arange(50),
    "half precision": CLEAN[:50, 0].astype(np.float16),
    "gaps": [*range(20), np.nan, np.inf],
}


@pytest.mark.parametrize("x", ODD_COLUMNS.values(), ids=ODD_COLUMNS)
def test_every_value_of_an_odd_column_is_in_view(x):
    ax, _ = fit_mean(x).plot()
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    seen = [(tops - floor)[(low < e[1:]) & (e[:-1] < high)] for tops, e, floor in bars(ax).values()]
    assert np.sum(seen) == np.isfinite(x).sum()


def test_a_column_without_values_and_a_wrong_column():
    frame = pd.DataFrame({"a": np.nan, "b": CLEAN[:, 0], "c": CLEAN[:, 1]})
    fit = fit_mean(frame, cells=True)
    fit.plot()[0].figure.draw_without_rendering()
    assert not bars(plot.histogram(fit, column="a"))
    assert not plot.by_row(fit, column="a").collections
    for column in "d", 3, -1:
        with pytest.raises(ValueError, match="column must"):
            plot.histogram(fit, column=column)
    with pytest.raises(ValueError, match="no groups"):
        plot.groups(fit)
