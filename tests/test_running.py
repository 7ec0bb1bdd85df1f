"""`RunningMean`, against the plain mean of the rows that are known to be clean."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from robustcore import Aggregator, RunningMean

SEEDS = range(3)
CHANGES_MIND = pytest.mark.filterwarnings("ignore:the running mean changed its mind")
FAULTS = {
    "shift": lambda rng, rows: rows + 30,
    "noise": lambda rng, rows: rows + 100 * rng.normal(size=rows.shape),
    "code": lambda rng, rows: np.where(np.arange(rows.shape[1]) == 1, -9999, rows),
    "huge": lambda rng, rows: 1e300 * rows,
}


def normal(seed, n, d=5):
    return np.random.default_rng(seed).normal(size=(n, d))


def fed(X, size, running=None, **options):
    running = running or RunningMean(**options)
    masks = [running.update(X[start : start + size]) for start in range(0, len(X), size)]
    return running, np.concatenate(masks)


def errors(running, clean):
    """The root-mean-square distance from the clean rows' mean, in their standard errors."""
    varies = np.ptp(clean, axis=0) > 0
    gaps = (running.mean - clean.mean(axis=0))[varies] / stats.sem(clean)[varies]
    return np.sqrt(np.mean(gaps**2))


@pytest.mark.parametrize("size", [1, 3, 7, 64, 1000])
def test_clean_rows_give_the_plain_mean_and_its_standard_error(size):
    X = np.random.default_rng(0).uniform(size=(1000, 4)) * [1, 1e-100, 1e200, 0] + [1e9, 0, 0, 0.1]
    running, left_out = fed(X, size)
    assert (running.count, running.seen, left_out.sum()) == (1000, 1000, 0)
    assert_allclose(running.mean, X.mean(axis=0), 1e-12)
    unit = np.array([1, 1e-100, 1e200])
    assert_allclose(running.standard_error, [*stats.sem(X[:, :3] / unit) * unit, 0], 1e-5)


@CHANGES_MIND
@pytest.mark.parametrize("size", [1, 10, 200])
@pytest.mark.parametrize("table", ["digits", "breast_cancer", "money", "orders"])
def test_real_rows_and_long_tails_stay(table, size):
    rng = np.random.default_rng(0)
    if table == "money":
        X = rng.lognormal(3, 1.5, (2000, 3))
    elif table == "orders":
        X = (rng.random((2000, 1)) < 0.05) * [1, 1] * rng.lognormal(0, [0, 1], (2000, 2))
    else:
        X = rng.permutation(
            getattr(pytest.importorskip("sklearn.datasets"), f"load_{table}")().data
        )
    assert errors(fed(X, size)[0], X) < 0.5


@CHANGES_MIND
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("size", [1, 6, 100])
@pytest.mark.parametrize("first", [0, 4])
def test_a_tenth_of_the_batches_is_wholly_bad_even_the_first(fault, size, first):
    X = normal(first, 1500)
    bad = np.arange(1500) // size % 10 == first
    X[bad] = FAULTS[fault](np.random.default_rng(1), X[bad])
    running, left_out = fed(X, size)
    assert errors(running, X[~bad]) < 0.5
    assert_array_equal(left_out[400:], bad[400:])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_batch_goes_for_its_mean_though_each_row_is_ordinary(seed):
    running, _ = fed(normal(seed, 2000, 20), 200)
    assert running.update(normal(9, 200, 20) + 0.5).all()
    assert running.update(3 * normal(9, 200, 20)).all()
    assert not running.update(normal(9, 200, 20)).any()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [1, 50, 500])
def test_bad_rows_in_every_batch_go_alone(seed, size):
    X = normal(seed, 2000, 20)
    bad = np.random.default_rng(seed).random(2000) < 0.1
    X[bad] += 6
    X[[300, 900], 3], X[[301, 901], 4], bad[[300, 900, 301, 901]] = np.nan, 40, True
    running, left_out = fed(X, size)
    assert_array_equal(left_out[100:], bad[100:])
    assert errors(running, X[~bad]) < 0.5


@pytest.mark.parametrize("size", [1, 100])
def test_a_bad_start_is_outvoted_and_that_is_told(size):
    X = normal(0, 1500)
    X[:200] += 50
    with pytest.warns(RuntimeWarning, match="changed its mind"):
        running, _ = fed(X, size)
    assert len(running.changes) == 1 and 400 <= running.changes[0] <= 600
    assert errors(running, X[200:]) < 0.3 and "changed its mind" in repr(running)


def test_one_batch_does_not_outvote_the_past_however_large():
    running, _ = fed(normal(0, 200), 100)
    assert running.update(normal(1, 5000) + 50).all()
    assert running.count == 200


@CHANGES_MIND
@pytest.mark.parametrize("size", [1, 20])
def test_without_a_half_life_a_drifting_stream_gives_its_plain_mean(size):
    X = normal(0, 3000, 3) + np.linspace(0, 1, 3000)[:, None] * [0, 3, 3000]
    assert errors(fed(X, size)[0], X) < 0.5
    losses = np.exp(-np.arange(3000) / 500)[:, None] * (1 + normal(0, 3000, 3) / 10)
    assert errors(fed(losses, size)[0], losses) < 0.5


@pytest.mark.parametrize("size", [1, 10, 700])
def test_a_half_life_weighs_as_pandas_does(size):
    X = np.random.default_rng(0).uniform(size=(3000, 3))
    running, _ = fed(X, size, half_life=100)
    smoothed, w = pd.DataFrame(X).ewm(halflife=100), 0.5 ** (np.arange(3000) / 100)
    assert_allclose(running.mean, smoothed.mean().iloc[-1], 1e-5)
    assert_allclose(
        running.standard_error, smoothed.std().iloc[-1] * np.hypot.reduce(w) / w.sum(), 1e-4
    )
    assert running.count == 3000


@pytest.mark.parametrize("size", [1, 25])
@pytest.mark.parametrize("step", [3, 100])
def test_a_half_life_follows_a_change_and_ignores_a_glitch(size, step):
    X = normal(0, 3000)
    X[1000:1050] += step
    X[2000:] += step
    running, _ = fed(X[:1100], size, half_life=200)
    assert np.abs(running.mean).max() < 0.25 and running.changes == ()
    with pytest.warns(RuntimeWarning, match="changed its mind"):
        fed(X[1100:], size, running)
    assert np.abs(running.mean - step).max() < 0.25
    assert len(running.changes) == 1 and 2150 <= running.changes[0] <= 2400


@CHANGES_MIND
def test_trusted_rows_judge_from_the_start_and_are_not_averaged_in():
    running, X = RunningMean(reference=normal(0, 30)), normal(1, 100)
    assert np.isnan(running.mean).all() and running.count == 0
    assert running.update(X[:1] + 50).all() and fed(normal(2, 900) + 50, 100, running)[1].all()
    assert not running.update(X).any()
    assert_allclose(running.mean, X.mean(axis=0))
    following = fed(normal(2, 900) + 50, 20, half_life=100, reference=X)[0]
    assert np.abs(following.mean - 50).max() < 0.4


def test_a_group_that_the_trusted_rows_hold_stays():
    X = normal(0, 1100) + 500 * (np.arange(1100) % 7 == 0)[:, None]
    assert fed(X[100:], 50, reference=X[:100])[0].count == 1000


@pytest.mark.parametrize("size", [1, 30, 300])
@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("shift", [1, 100])
def test_a_bad_shard_among_several_goes(size, place, shift):
    tables = [normal(k, 300) + shift * (k == place) for k in range(4)]
    shards = [fed(X, size)[0] for X in tables]
    before = pickle.dumps(shards)
    merged = shards[0].merge(shards[1]).merge(shards[2].merge(shards[3]))
    assert errors(merged, np.vstack(np.delete(tables, place, 0))) < 0.5
    assert merged.seen == 1200 and pickle.dumps(shards) == before


def test_merging_clean_shards_is_exact_and_goes_by_name():
    frame = pd.DataFrame(normal(0, 503), columns=list("abcde"))
    parts = frame[:200], frame[200:500][list("edcba")], frame[500:]
    merged = RunningMean()
    for part in parts:
        merged = merged.merge(fed(part, 100)[0]).merge(RunningMean())
    pd.testing.assert_series_equal(merged.mean, frame.mean())
    pd.testing.assert_series_equal(merged.standard_error, frame.sem())


@CHANGES_MIND
@pytest.mark.parametrize("half_life", [None, 300])
def test_the_state_stays_small_and_holds_few_rows(half_life):
    rng, running, most = np.random.default_rng(0), RunningMean(half_life), 0
    for k in range(400):
        rows = rng.normal(size=(10, 384)) + (k % 4 == 3) * rng.normal(0, 50, 384)
        rows[0, 0] += 100
        running.update(rows[: 1 if k % 5 == 0 else 10])
        most = max(most, len(pickle.dumps(running)) if k % 7 == 0 else 0)
    state = running.__getstate__()
    assert most < 2.5e6 and len(state["waiting_cells"]) + len(state["held_cells"]) < 96
    assert state["rows"].min() >= 4


@CHANGES_MIND
@pytest.mark.parametrize("stop", [0, 3, 700])
@pytest.mark.parametrize("half_life", [None, 150])
def test_a_saved_stream_goes_on_exactly(stop, half_life, tmp_path):
    X = normal(0, 1500) + 40 * (np.arange(1500) % 300 > 270)[:, None]
    X = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a"], range(5)]))
    running = RunningMean(half_life)
    for rows in (X[start : min(start + 9, stop)] for start in range(0, stop, 9)):
        running.update(rows)
    running.save(tmp_path / "state.npz")
    copies = RunningMean.load(tmp_path / "state.npz"), pickle.loads(pickle.dumps(running))
    expected = fed(X[stop:], 4, running)[1]
    for copy in copies:
        assert_array_equal(fed(X[stop:], 4, copy)[1], expected)
        pd.testing.assert_series_equal(copy.mean, running.mean, check_exact=True, check_index=False)
        assert list(copy.mean.index) == list(X.columns) and copy.half_life == half_life


def test_a_file_that_is_damaged_foreign_or_newer_is_refused(tmp_path, monkeypatch):
    path, running = tmp_path / "state.npz", fed(normal(0, 100), 100)[0]
    running.save(path)
    whole = path.read_bytes()
    dated = fed(pd.DataFrame(normal(0, 9, 1), columns=[pd.Timestamp(0)]), 9)[0]
    with pytest.raises(TypeError, match="cannot save the column"):
        dated.save(path)
    assert path.read_bytes() == whole and list(tmp_path.iterdir()) == [path]
    for write in (lambda: path.write_bytes(whole[:-40]), lambda: Aggregator().save(path)):
        write()
        with pytest.raises(ValueError, match="cannot load a RunningMean"):
            RunningMean.load(path)
    with monkeypatch.context() as future:
        future.setattr("robustcore._stored.door.FORMAT", 99)
        running.save(path)
    with pytest.raises(ValueError, match="format 99 by a newer robustcore"):
        RunningMean.load(path)


def test_it_can_be_read_at_any_time():
    running = RunningMean()
    assert np.isnan([running.mean, running.standard_error]).all() and running.count == 0
    assert running.update([[np.nan, 1]]).all() and running.update(np.full((99, 2), np.inf)).all()
    running.update([[1, 2]])
    assert running.mean.tolist() == [1, 2] and np.isnan(running.standard_error).all()
    running.update([[3, 2]])
    assert running.standard_error.tolist() == [1, 0] and (running.count, running.seen) == (2, 102)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((9, 3)), r"shape \(2,\) of the stream's, but have \(3,\)"),
        (pd.DataFrame({"a": [1], "c": [2]}), r"columns of the stream, but lacks \['b'\]"),
        (pd.DataFrame({"a": [1], "b": [2], "c": [2]}), r"but has \['c'\]"),
        ([1.0, 2.0], "must be 2-D"),
        (np.ones((0, 2)), "rows is empty"),
        ([["a", "b"]], "rows holds text"),
    ],
)
def test_a_wrong_batch_is_refused_and_changes_nothing(rows, message):
    running = fed(pd.DataFrame(normal(0, 100, 2), columns=["a", "b"]), 33, half_life=50)[0]
    before = pickle.dumps(running)
    with pytest.raises((ValueError, TypeError), match=message):
        running.update(rows)
    assert pickle.dumps(running) == before


def test_wrong_options_and_partners_are_refused():
    running = fed(normal(0, 10), 10)[0]
    for call, message in [
        (lambda: RunningMean(0), "half_life must lie"),
        (lambda: RunningMean(reference=np.ones((3, 2))), "at least 5 rows"),
        (lambda: running.merge(RunningMean(10)), "half_life 10"),
        (lambda: running.merge(fed(normal(0, 10, 2), 10)[0]), "rows of shape"),
        (lambda: running.merge(np.ones(5)), "must be a RunningMean"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_goes_on_from_either_kind_of_fit(start):
    pytest.importorskip("sklearn")
    from robustcore.sklearn import RobustMean

    X = pd.DataFrame(normal(0, 600), columns=list("abcde"))
    X[:10] = X[400:500] = 99
    centre = getattr(RobustMean(reference=X[100:130][list("edcba")]), start)(X[:300])
    assert centre.partial_fit(X[300:400]).support_.all()
    assert not centre.partial_fit(X[400:500]).support_.any()
    assert_allclose(centre.partial_fit(X[500:]).location_, X[X["a"] < 99].mean())
    assert_allclose(centre.transform(X), X - centre.location_)
    assert_allclose(centre.fit(X[10:200]).partial_fit(X[200:201]).location_, X[10:201].mean())
    assert not hasattr(centre, "result_") and not hasattr(RobustMean(cells=True), "partial_fit")
    with pytest.raises(ValueError, match="cannot go on"):
        RobustMean(eps=0.1).fit(X[10:200]).set_params(eps=None).partial_fit(X)


@CHANGES_MIND
def test_the_example_draws_its_picture(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib"), pytest.importorskip("sklearn")
    monkeypatch.setattr("sys.argv", ["plot_stream.py", str(tmp_path / "out.png")])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/plot_stream.py"), run_name="__main__")
    assert (
        "changed its mind after 12" in capsys.readouterr().out and (tmp_path / "out.png").exists()
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_group_within_the_fence_goes_without_its_batch(seed):
    running, _ = fed(normal(seed, 2000, 50), 200)
    batch = normal(9 + seed, 400, 50)
    batch[:100] += 0.8
    left_out = running.update(batch)
    assert left_out[:100].mean() > 0.9 and left_out[100:].mean() < 0.1


@pytest.mark.parametrize("size", [2, 200])
def test_wild_cells_in_most_rows_do_not_reach_the_mean(size):
    X = normal(0, 1000, 50)
    X[np.random.default_rng(1).random(X.shape) < 0.02] = 1e5
    assert errors(fed(X, size)[0], X[X.max(axis=1) < 1e5]) < 0.5


def test_a_flat_tail_that_the_first_fit_cuts_is_no_crowd():
    for rng in map(np.random.default_rng, range(60)):
        late = rng.random((2000, 1)) < 0.35
        delays = (rng.normal(-4, 3, (2000, 1)) + late * rng.exponential(70, (2000, 1))).round()
        assert errors(fed(delays, 1000)[0], delays) < 0.5
