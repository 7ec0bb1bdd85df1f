import itertools
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from robustcore import shift
from robustcore.shift import ToyShift, fit_line

SCALES = {"linear": lambda a: a, "probit": stats.norm.ppf, "logit": lambda a: np.log(a / (1 - a))}
TOY = ToyShift(alpha=0.8, beta=3, alpha_out=0.4, beta_out=2, dim=10)


def models(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1.5, n)
    return special.ndtr(x), special.ndtr(0.9 * x - 0.3 + 0.05 * rng.standard_normal(n))


@pytest.mark.parametrize("scale", SCALES)
def test_line_matches_scipy(scale):
    a, b = models(200)
    line = fit_line(a, b, scale=scale)
    reference = stats.linregress(SCALES[scale](a), SCALES[scale](b))
    assert_allclose(
        [line.slope, line.intercept, line.r2],
        [reference.slope, reference.intercept, reference.rvalue**2],
    )
    fitted = reference.slope * SCALES[scale](a) + reference.intercept
    assert_allclose(SCALES[scale](b - line.effective_robustness), fitted)
    assert_allclose(SCALES[scale](line.predict(a).accuracy), fitted)


def test_bootstrap_matches_scipys():
    a, b = models(60)
    line = fit_line(a, b, scale="linear", confidence=0.8, n_resamples=4000)
    reference = stats.bootstrap(
        (a, b),
        lambda x, y: np.r_[np.polyfit(x, y, 1), np.corrcoef(x, y)[0, 1] ** 2],
        paired=True,
        vectorized=False,
        method="percentile",
        confidence_level=0.8,
        n_resamples=2000,
        random_state=0,
    )
    ours = np.array([line.slope_interval, line.intercept_interval, line.r2_interval]).T
    assert (abs(ours - reference.confidence_interval) < 0.2 * reference.standard_error).all()


def test_prediction_intervals_cover_as_often_as_they_claim():
    new, true = [], []
    for seed in range(600):
        a, b = models(7, seed)
        line = fit_line(a[1:], b[1:], confidence=0.8, n_resamples=100)
        _, low, high = line.predict(a[0])
        new.append(low <= b[0] <= high)
        _, low, high = line.predict(a[0], interval="line")
        true.append(low <= special.ndtr(0.9 * special.ndtri(a[0]) - 0.3) <= high)
    assert_allclose([np.mean(new), np.mean(true)], 0.8, atol=0.05)


@pytest.mark.parametrize("scale", SCALES)
def test_zero_and_one_give_finite_ordered_answers(scale):
    line = fit_line([0, 0.5, 0.8, 0.999999, 1], [0, 0.4, 0.7, 0.95, 1], scale=scale)
    assert np.isfinite([*line.slope_interval, *line.effective_robustness]).all()
    accuracy, low, high = line.predict([0, 0.5, 0.999999, 1])
    assert (np.diff(accuracy) > 0).all()
    assert ((low >= 0) & (low <= accuracy) & (accuracy <= high) & (high <= 1)).all()


def test_a_perfect_score_counts_as_half_a_mistake():
    perfect = fit_line([0.6, 0.8, 1], [0.5, 0.7, 0.9], test_size=100)
    assert perfect.slope == pytest.approx(fit_line([0.6, 0.8, 0.995], [0.5, 0.7, 0.9]).slope)


def test_degenerate_resamples_and_flat_lines():
    line = fit_line([0.5, 0.5, 0.9], [0.1, 0.1, 0.1])
    assert_allclose([*line.slope_interval, line.r2], [0, 0, 1], atol=1e-12)


def test_line_is_seeded_and_independent_of_its_input():
    a, b = models(20)
    line = fit_line(a, b, scale="linear")
    assert line.slope_interval == fit_line(a, b, scale="linear").slope_interval
    assert line.slope_interval != fit_line(a, b, scale="linear", seed=1).slope_interval
    before = line.predict(0.7)
    a[:] = 0
    assert line.predict(0.7) == before


def test_sampler_has_the_stated_log_odds():
    linear_model = pytest.importorskip("sklearn.linear_model")
    for shifted, start in [(False, [3, 2.4, 0]), (True, [2, 0, 0.8])]:
        fit = linear_model.LogisticRegression(C=1e6).fit(*TOY.sample(40_000, shifted=shifted))
        assert_allclose(fit.coef_[0], start + [0] * 7, atol=0.1)


@pytest.mark.parametrize("shifted", [False, True])
def test_exact_accuracy_matches_sampling(shifted):
    weights = np.random.default_rng(0).standard_normal((4, 10))
    weights[:2] = 0
    weights[0, :2], weights[1, :3] = [1, 0.8], [-1, 0, -0.4]  # the best on D, the worst on D'
    X, y = TOY.sample(200_000, shifted=shifted)
    measured = (np.sign(X @ weights.T) == y[:, None]).mean(axis=0)
    assert_allclose(TOY.accuracy(weights, shifted=shifted), measured, atol=0.004)


@pytest.mark.parametrize(
    ("toy", "slope"),
    [
        (ToyShift(alpha=1, beta=3, alpha_out=1, beta_out=3), 1 / 2),
        (ToyShift(alpha=0, beta=1, alpha_out=2, beta_out=2), 2),
        (ToyShift(alpha=1, beta=1, alpha_out=0, beta_out=1, concept_norm=2, peculiar_norm=4), 0.2),
    ],
)
def test_trained_classifiers_land_on_the_line(toy, slope):
    run = toy.simulate(np.geomspace(30, 2000, 16).astype(int), steps=40)
    assert toy.slope == pytest.approx(slope)
    assert run.slope == pytest.approx(slope, rel=0.1)
    assert run.score_in.max() > 2 * run.score_in.min()
    assert_allclose(run.score_in, toy.score(run.weights), atol=0.07 * run.score_in.max())
    assert_allclose(run.accuracy_out, toy.accuracy(run.weights, shifted=True), atol=0.015)


def test_total_variation_bound_is_the_worst_bounded_loss():
    p, q = np.random.default_rng(0).dirichlet(np.ones(6), 2)
    worst = max(abs((p - q) @ loss) for loss in itertools.product([-1, 3], repeat=6))
    distance = shift.total_variation_distance(7 * p, q)
    assert shift.total_variation_bound(distance, loss_range=(-1, 3)).change == pytest.approx(worst)


def test_earth_mover_distance_matches_brute_force():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((6, 3)), rng.standard_normal((3, 3))
    doubled = np.repeat(Y, 2, axis=0)
    best = min(
        np.linalg.norm(X - doubled[list(order)], axis=1).mean()
        for order in itertools.permutations(range(6))
    )
    assert shift.earth_mover_distance(X, doubled) == pytest.approx(best)
    assert shift.earth_mover_distance(X, Y) == pytest.approx(best)
    assert shift.earth_mover_distance(1e-12 * X, 1e-12 * Y) / 1e-12 == pytest.approx(best)
    assert shift.earth_mover_distance([0, 1], [3]) == 2.5


@pytest.mark.parametrize(("n", "m"), [(1, 7), (40, 40), (31, 17), (4, 90), (24, 36)])
@pytest.mark.parametrize("ties", [False, True])
def test_earth_mover_distance_matches_scipys_assignment_of_copies(n, m, ties):
    cells = np.random.default_rng(n).standard_normal((n + m, 2))
    X, Y = np.split(cells.round() if ties else cells, [n])
    size = np.lcm(n, m)
    costs = cdist(np.repeat(X, size // n, axis=0), np.repeat(Y + 1, size // m, axis=0))
    expected = costs[linear_sum_assignment(costs)].mean()
    assert shift.earth_mover_distance(X, Y + 1) == pytest.approx(expected, rel=1e-12)


def test_earth_mover_bound_is_tight_for_a_translation():
    X, move = np.random.default_rng(0).standard_normal((30, 2)), np.array([3.0, 4.0])
    bound = shift.earth_mover_bound(shift.earth_mover_distance(X, X + move), lipschitz=10)
    assert bound.change == pytest.approx(((X + move) @ [6, 8]).mean() - (X @ [6, 8]).mean())


@pytest.mark.parametrize(
    ("bound", "vacuous"),
    [
        (shift.total_variation_bound(1), True),
        (shift.total_variation_bound(0.6), False),
        (shift.total_variation_bound(0.6, loss=0.5), True),
        (shift.total_variation_bound(0.6, loss=0.1), False),
        (shift.earth_mover_bound(2, lipschitz=1, loss_range=(0, 2)), True),
        (shift.earth_mover_bound(1e9, lipschitz=1, loss=1), False),
    ],
)
def test_bounds_say_when_they_are_vacuous(bound, vacuous):
    assert bound.vacuous is vacuous
    assert ("vacuous" in str(bound)) is vacuous


def test_example_prints_the_manuals_figures(monkeypatch, capsys):
    pytest.importorskip("sklearn")
    monkeypatch.setattr("sys.argv", ["shift_line.py"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/shift_line.py"), run_name="__main__")
    words = capsys.readouterr().out.split()
    assert_allclose([float(words[2]), float(words[-3])], [0.48, 0.6], atol=0.02)


GOOD = [0.5, 0.6, 0.7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_line([50, 60, 70], GOOD), "accuracy_in .* percentage"),
        (lambda: fit_line(GOOD, [0.5, 60, 70]), "accuracy_out .* percentage"),
        (lambda: fit_line(GOOD, GOOD).predict(80), "percentage"),
        (lambda: fit_line(GOOD, [-0.1, 0.2, 0.3]), r"accuracy_out must lie in \[0, 1\]"),
        (lambda: fit_line(GOOD, [np.nan, 0.2, 0.3]), "NaN"),
        (lambda: fit_line(GOOD, GOOD[:2]), "3 models, but"),
        (lambda: fit_line(GOOD[:2], GOOD[:2]), "at least 3"),
        (lambda: fit_line([0.1] * 3, GOOD), "same for every model"),
        (lambda: fit_line(GOOD, GOOD, scale="log"), "scale"),
        (lambda: fit_line(GOOD, GOOD, confidence=95), "confidence"),
        (lambda: ToyShift(alpha=1, beta=0, alpha_out=1, beta_out=1), "beta"),
        (lambda: TOY.sample(10**12), "n must be at most"),
        (lambda: TOY.score(np.zeros(10)), "all zeros"),
        (lambda: TOY.accuracy([1, 2]), "2 features"),
        (lambda: TOY.simulate([0]), "train_sizes"),
        (lambda: shift.total_variation_bound(1.5), "distance"),
        (lambda: shift.total_variation_bound(0.1, loss_range=(0, np.inf)), "bounded loss"),
        (lambda: shift.total_variation_bound(0.1, loss_range=(1, 0)), "loss_range"),
        (lambda: shift.total_variation_bound(0.1, loss=2), "loss must lie"),
        (lambda: shift.earth_mover_bound(1, lipschitz=-1), "lipschitz"),
        (lambda: shift.total_variation_distance([1, -1], [1, 1]), "p must hold"),
        (lambda: shift.total_variation_distance([1], [1, 1]), "shape"),
        (lambda: shift.earth_mover_distance(np.ones((2, 2)), np.ones((2, 3))), "columns"),
        (lambda: shift.earth_mover_distance(np.ones((900, 2)), np.ones((901, 2))), "subsample"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("copies", [1, 2])
def test_distances_hold_in_any_units(scale, copies):
    assert_allclose(
        shift.earth_mover_distance([[0, 0]], [[3 * scale, 4 * scale]] * copies), 5 * scale
    )
    assert_allclose(shift.total_variation_distance([1e308, 1e308], [scale, 3 * scale]), 0.25)


def test_pandas_objects_whose_names_disagree_are_refused():
    p, q = (pd.Series(list(text)).value_counts() for text in ("aaab", "abbb"))
    with pytest.raises(ValueError, match="p and q differ in their index"):
        shift.total_variation_distance(p, q)
    assert_allclose(shift.total_variation_distance(*p.align(q)), 0.5)
    frame = pd.DataFrame(np.transpose(models(5)), columns=["old", "new"])
    with pytest.raises(ValueError, match="accuracy_in and accuracy_out differ in their index"):
        fit_line(frame["old"], frame["new"][::-1])
    assert fit_line(frame["old"], frame["new"]).slope == fit_line(*models(5)).slope
    with pytest.raises(ValueError, match="X and Y differ in their columns"):
        shift.earth_mover_distance(frame, frame[["new", "old"]])
    assert shift.earth_mover_distance(frame, frame[::-1]) == 0
