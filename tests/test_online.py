import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm, logm
from scipy.optimize import linprog, minimize
from scipy.special import softmax
from scipy.stats import entropy

from robustcore.online import (
    Ball,
    Box,
    FollowTheRegularizedLeader,
    MatrixMultiplicativeWeights,
    MirrorDescent,
    MultiplicativeWeights,
    Simplex,
    solve_game,
)

LOW, HIGH, RADIUS = np.array([-1.0, 0.1, 5.0]), np.array([2.0, 0.3, 9.0]), 2.0
DOMAINS = {"simplex": Simplex(3), "ball": Ball(3, RADIUS), "box": Box(LOW, HIGH)}
LEAST_LOSS = {
    "simplex": np.min,
    "ball": lambda total: -RADIUS * np.linalg.norm(total),
    "box": lambda total: np.minimum(total * LOW, total * HIGH).sum(),
}
each_domain = pytest.mark.parametrize("domain", DOMAINS)
each_regularizer = pytest.mark.parametrize("regularizer", ["entropy", "euclidean"])
each_algorithm = pytest.mark.parametrize("algorithm", [FollowTheRegularizedLeader, MirrorDescent])
each_rate = pytest.mark.parametrize("rate", [{}, {"eta": 0.3}, {"horizon": 100}], ids=str)


def play(learner, losses):
    return sum(learner.update(loss) for loss in losses)


def punish_the_favorites(learner, rounds):
    for _ in range(rounds):
        p = learner.probabilities
        learner.update(np.argsort(np.argsort(p)) >= len(p) // 2)


def inside(domain, x):
    if domain == "simplex":
        return x.min() >= 0 and abs(x.sum() - 1) < 1e-12
    if domain == "ball":
        return np.linalg.norm(x) <= RADIUS * (1 + 1e-12)
    return (x >= LOW).all() and (x <= HIGH).all()


class TestMultiplicativeWeights:
    def test_matches_the_product_rule(self):
        losses = np.random.default_rng(0).random((40, 3))
        weights, paid = np.array([1.0, 2.0, 5.0]), 0.0
        learner = MultiplicativeWeights(3, eta=0.4, prior=weights)
        for loss in losses:
            assert_allclose(learner.probabilities, weights / weights.sum())
            paid += (charge := loss @ weights / weights.sum())
            assert learner.update(loss) == pytest.approx(charge)
            weights = weights * np.exp(-0.4 * loss)
        assert learner.regret == pytest.approx(paid - losses.sum(axis=0).min())

    @pytest.mark.parametrize("n", [2, 16])
    def test_an_adversary_nears_the_tuned_bound_but_cannot_pass_it(self, n):
        learner = MultiplicativeWeights(n, horizon=1000)
        punish_the_favorites(learner, 1000)
        textbook = math.sqrt(1000 * math.log(n) / 2)
        assert learner.regret_bound == pytest.approx(textbook)
        assert textbook / 5 < learner.regret <= textbook

    @pytest.mark.parametrize("n", [2, 16])
    def test_the_adaptive_rate_meets_its_bound_in_every_round(self, n):
        learner = MultiplicativeWeights(n)
        punish_the_favorites(learner, 1000)
        history = learner.history
        assert (history.regret <= history.regret_bound).all()
        assert (history.regret_bound <= np.sqrt(history.rounds * math.log(n)) + 2).all()

    def test_adaptive_regret_stops_growing_on_easy_losses(self):
        losses = np.random.default_rng(0).random((2000, 4)) < [0.2, 0.5, 0.5, 0.5]
        learner = MultiplicativeWeights(4)
        play(learner, losses[:500])
        early = learner.regret_bound
        play(learner, losses[500:])
        assert learner.regret_bound == pytest.approx(early, rel=1e-3)

    @pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e6, 0), (1e90, 0), (1, 1e9)])
    def test_the_adaptive_rate_ignores_units(self, scale, offset):
        losses = np.random.default_rng(1).integers(0, 8, (100, 4)) / 8
        plain, moved = MultiplicativeWeights(4), MultiplicativeWeights(4)
        play(plain, losses)
        play(moved, losses * scale + offset)
        assert_allclose(moved.probabilities, plain.probabilities)
        assert moved.regret / scale == pytest.approx(plain.regret)

    @pytest.mark.parametrize(("size", "rounds"), [(1e6, 3), (-1e6, 3), (1.0, 2000)])
    def test_an_action_comes_back_from_far_below_the_smallest_float(self, size, rounds):
        learner = MultiplicativeWeights(2, eta=1.0)
        play(learner, [[size, 0]] * rounds)
        assert sorted(learner.probabilities) == [0, 1]
        play(learner, [[0, size]] * rounds)
        assert_allclose(learner.probabilities, 0.5)

    def test_the_bound_uses_the_divergence_from_the_prior(self):
        prior, mix = np.array([0.7, 0.2, 0.1]), np.array([0.5, 0.5, 0.0])
        losses = np.array([[0, 1, 0.5], [1, 0, 1], [0, 1, 1]] * 10)
        learner = MultiplicativeWeights(3, eta=0.2, prior=prior)
        paid = play(learner, losses)
        noise = 0.2 * len(losses) / 8
        assert learner.regret_bound == pytest.approx(-math.log(0.7) / 0.2 + noise)
        assert learner.regret_bound_against(mix) == pytest.approx(entropy(mix, prior) / 0.2 + noise)
        assert learner.regret_against(mix) == pytest.approx(paid - losses.sum(axis=0) @ mix)

    @each_rate
    def test_a_wildly_wrong_prior_keeps_the_bound(self, rate):
        learner = MultiplicativeWeights(2, prior=[1e300, 1e-300], **rate)
        play(learner, [[1, 0]] * 100)
        assert 1 <= learner.regret <= learner.regret_bound < math.inf

    @each_rate
    def test_one_action_has_no_regret(self, rate):
        learner = MultiplicativeWeights(1, **rate)
        assert play(learner, [[3], [4]]) == 7
        assert learner.regret == learner.regret_bound == 0

    def test_callers_cannot_disturb_the_state(self):
        learner, loss = MultiplicativeWeights(2), np.array([3.0, 1.0])
        learner.update(loss)
        assert_array_equal(loss, [3, 1])
        before = pickle.dumps(learner)
        learner.probabilities[:] = 0
        loss[:] = 0
        with pytest.raises(ValueError, match="losses holds NaN"):
            learner.update([np.nan, 0])
        assert pickle.dumps(learner) == before

    def test_resumes_from_a_pickle(self):
        losses = np.random.default_rng(2).random((20, 3))
        learner = MultiplicativeWeights(3)
        play(learner, losses[:10])
        copy = pickle.loads(pickle.dumps(learner))
        assert play(copy, losses[10:]) == play(learner, losses[10:])
        assert_array_equal(copy.history.regret, learner.history.regret)


@pytest.mark.parametrize("rounds", [0, 5, 1023, 1024, 2047, 4101])
def test_history_is_a_bounded_even_sample_of_the_true_curve(rounds):
    learner, curve = MultiplicativeWeights(2, eta=0.1), []
    curve.append((learner.regret, learner.regret_bound))
    for loss in np.random.default_rng(3).random((rounds, 2)):
        learner.update(loss)
        curve.append((learner.regret, learner.regret_bound))
    history = learner.history
    assert min(rounds + 1, 512) <= len(history.rounds) <= 1024
    assert (history.rounds[0], history.rounds[-1]) == (0, rounds)
    assert len(set(np.diff(history.rounds[:-1]))) <= 1
    assert_array_equal(np.c_[history.regret, history.regret_bound], np.array(curve)[history.rounds])


class TestConvexLearners:
    @each_algorithm
    @each_rate
    def test_with_entropy_it_is_multiplicative_weights(self, algorithm, rate):
        learner = algorithm(Simplex(5), regularizer="entropy", **rate)
        weights, total = MultiplicativeWeights(5, **rate), np.zeros(5)
        for loss in np.random.default_rng(4).random((50, 5)):
            total += loss
            assert learner.update(loss) == pytest.approx(weights.update(loss))
            assert_allclose(learner.point, weights.probabilities)
            assert_allclose(learner.point, softmax(-learner.eta * total))

    @each_domain
    @each_regularizer
    @each_algorithm
    def test_each_move_solves_its_defining_problem(self, domain, regularizer, algorithm):
        learner = algorithm(DOMAINS[domain], regularizer=regularizer, eta=0.5)
        center, total = learner.point, np.zeros(3)

        def penalty(x):
            if regularizer == "euclidean":
                return np.sum((x - center) ** 2) / 2
            if domain == "simplex":
                return -entropy(np.abs(x))
            if domain == "ball":
                return -entropy(np.maximum(RADIUS + np.array([1, -1]) * np.linalg.norm(x), 0))
            return -entropy(np.abs([x - LOW, HIGH - x])).sum()

        region = {
            "simplex": {
                "bounds": [(0, 1)] * 3,
                "constraints": {"type": "eq", "fun": lambda x: x.sum() - 1},
            },
            "ball": {"constraints": {"type": "ineq", "fun": lambda x: RADIUS**2 - x @ x}},
            "box": {"bounds": np.c_[LOW, HIGH]},
        }[domain]
        size = 4 if regularizer == "euclidean" else 0.7  # so that the Euclidean ones must project
        for loss in size * np.array([[1, -1, 0.5], [-0.5, 0.2, -0.7], [0.1, 0.9, 0.3]]):
            total += loss
            linear = 0.5 * total
            if algorithm is MirrorDescent:
                x = learner.point
                slope = [(penalty(x + h) - penalty(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
                linear = 0.5 * loss - slope
            solved = minimize(lambda x, g=linear: g @ x + penalty(x), center, tol=1e-12, **region)
            learner.update(loss)
            assert_allclose(learner.point, solved.x, atol=1e-4)

    @each_domain
    @each_regularizer
    @each_algorithm
    @each_rate
    def test_regret_is_right_and_within_its_bound(self, domain, regularizer, algorithm, rate):
        rng = np.random.default_rng(5)
        learner = algorithm(DOMAINS[domain], regularizer=regularizer, **rate)
        center, paid, total = learner.point, 0.0, np.zeros(3)
        for t in range(90):
            away = np.sign(learner.point - center + 1e-9 * rng.normal(size=3))
            loss = [away, np.array([1.0, -1, 0]), 10 * rng.normal([-1, 1, 0])][t // 30]
            paid, total = paid + loss @ learner.point, total + loss
            learner.update(loss)
            assert inside(domain, learner.point)
            assert learner.regret == pytest.approx(paid - LEAST_LOSS[domain](total))
            assert learner.regret <= learner.regret_bound + 1e-9  # the Euclidean bound is attained
            for rival in center, learner.point:
                assert learner.regret_against(rival) <= learner.regret_bound_against(rival) + 1e-9

    @pytest.mark.parametrize(
        ("domain", "regularizer", "loss", "per_root_round"),
        [
            (Simplex(4), "euclidean", [0, 0, 1, 1], math.sqrt(3) / 2),
            (Ball(2, 3), "euclidean", [0.6, 0.8], 3),
            (Ball(2, 3), "entropy", [0.6, 0.8], 3 * math.sqrt(2 * math.log(2))),
            (Box(0, [6, 8]), "euclidean", [1, -1], 5 * math.sqrt(2)),
            (Box(0, [6, 8]), "entropy", [1, -1], 5 * math.sqrt(4 * math.log(2))),
        ],
    )
    def test_a_horizon_gives_the_documented_bound(self, domain, regularizer, loss, per_root_round):
        learner = MirrorDescent(domain, regularizer=regularizer, horizon=100)
        play(learner, [loss] * 100)
        assert learner.regret_bound == pytest.approx(10 * per_root_round)
        assert 0 < learner.regret < learner.regret_bound

    @each_domain
    @each_regularizer
    @pytest.mark.parametrize("rate", [{}, {"eta": 1e100}, {"eta": 1e-100}], ids=str)
    def test_extreme_losses_stay_finite(self, domain, regularizer, rate):
        learner = MirrorDescent(DOMAINS[domain], regularizer=regularizer, **rate)
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            for size in 0, 1e-300, 1e-95, -1e100, 1, 1e100:
                learner.update(size * np.array([1, -1, 0.5]))
                assert inside(domain, learner.point)
            assert learner.regret <= learner.regret_bound * (1 + 1e-12) < math.inf


class TestMatrixWeights:
    def test_matches_the_matrix_exponential(self):
        factors = np.random.default_rng(6).normal(size=(20, 4, 4))
        learner, total, paid = MatrixMultiplicativeWeights(4, eta=0.1), np.zeros((4, 4)), 0.0
        for loss in factors + factors.transpose(0, 2, 1):
            density = expm(-0.1 * total) / expm(-0.1 * total).trace()
            assert_allclose(learner.density, density, atol=1e-12)
            paid, total = paid + (density @ loss).trace(), total + loss
            learner.update(loss)
        assert learner.regret == pytest.approx(paid - np.linalg.eigvalsh(total)[0])
        extra = learner.regret_bound_against(density) - learner.regret_bound_against(np.eye(4) / 4)
        assert extra == pytest.approx((density @ logm(4 * density)).trace() / 0.1)

    @each_rate
    def test_diagonal_losses_give_multiplicative_weights(self, rate):
        matrix, vector = MatrixMultiplicativeWeights(3, **rate), MultiplicativeWeights(3, **rate)
        for loss in np.random.default_rng(7).random((30, 3)):
            assert matrix.update(np.diag(loss)) == pytest.approx(vector.update(loss))
        assert matrix.regret_bound == pytest.approx(vector.regret_bound)

    @pytest.mark.parametrize(("rate", "factor"), [({"horizon": 300}, 0.5), ({}, 1.2)], ids=str)
    def test_bound_holds_for_losses_that_do_not_commute(self, rate, factor):
        rng, learner = np.random.default_rng(8), MatrixMultiplicativeWeights(4, **rate)
        for _ in range(300):
            heavy = np.linalg.eigh(learner.density)[1][:, 2:] + 0.1 * rng.normal(size=(4, 2))
            learner.update(heavy @ np.linalg.pinv(heavy))
        assert 0 < learner.regret <= learner.regret_bound
        assert learner.regret_bound <= math.sqrt(factor * 300 * math.log(4)) + 1e-9

    def test_huge_losses_do_not_overflow(self):
        learner = MatrixMultiplicativeWeights(2, eta=1.0)
        learner.update([[0, -1e6], [-1e6, 0]])
        assert_allclose(learner.density, 0.5)


class TestGames:
    @pytest.mark.parametrize("shape", [(1, 1), (1, 5), (4, 1), (3, 3), (8, 30), (60, 40)])
    def test_brackets_the_linear_program(self, shape):
        payoffs, (m, n) = np.random.default_rng(9).normal(size=shape), shape
        value = -linprog(
            np.r_[np.zeros(m), -1],
            A_ub=np.c_[-payoffs.T, np.ones(n)],
            b_ub=np.zeros(n),
            A_eq=[np.r_[np.ones(m), 0]],
            b_eq=[1],
            bounds=[(0, None)] * m + [(None, None)],
        ).fun
        game = solve_game(payoffs, tolerance=1e-3)
        assert game.converged and game.gap <= 1e-3
        assert game.lower - 1e-9 <= value <= game.upper + 1e-9
        assert game.value == pytest.approx(value, abs=5e-4)
        assert game.lower == pytest.approx((game.row_strategy @ payoffs).min())
        assert game.upper == pytest.approx((payoffs @ game.column_strategy).max())
        assert inside("simplex", game.row_strategy) and inside("simplex", game.column_strategy)

    @pytest.mark.parametrize("rounds", [1, 10, 100])
    def test_stopping_early_is_reported_and_meets_the_rate(self, rounds):
        payoffs = np.random.default_rng(10).random((20, 30))
        game = solve_game(payoffs, tolerance=1e-12, max_rounds=rounds)
        assert (game.converged, game.rounds) == (False, rounds)
        assert 0 < game.gap <= math.log(600) / (2 * rounds)

    @pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (8e307, 0), (1, 1e9)])
    def test_ignores_units(self, scale, offset):
        game = solve_game(np.array([[2, -1], [-1, 1]]) * scale + offset)
        assert_allclose(game.row_strategy, [0.4, 0.6], atol=1e-3)
        assert (game.value - offset) / scale == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: MultiplicativeWeights(0), ValueError, "n_actions must be at least 1"),
        (lambda: MultiplicativeWeights(2.5), TypeError, "n_actions must be an integer"),
        (lambda: MultiplicativeWeights(2, eta=0), ValueError, "eta must lie in"),
        (lambda: MultiplicativeWeights(2, horizon=0), ValueError, "horizon must be at least 1"),
        (lambda: MultiplicativeWeights(2, horizon=5, eta=1), ValueError, "not both"),
        (lambda: MultiplicativeWeights(2, prior=[1, 0]), ValueError, "prior must be positive"),
        (lambda: MultiplicativeWeights(2, prior=[1]), ValueError, "prior has 1 entries"),
        (lambda: MultiplicativeWeights(2).update([1]), ValueError, r"losses must have shape \(2,"),
        (lambda: MultiplicativeWeights(2).update([1e101, 0]), ValueError, "losses must be at most"),
        (lambda: MultiplicativeWeights(2).update(["a", "b"]), TypeError, "losses holds text"),
        (lambda: MultiplicativeWeights(2).regret_against([1, 1]), ValueError, "probability vector"),
        (lambda: MatrixMultiplicativeWeights(2).update([[0, 1], [0, 0]]), ValueError, "symmetric"),
        (lambda: MatrixMultiplicativeWeights(1).regret_against([[2]]), ValueError, "trace 1"),
        (lambda: MirrorDescent(3), TypeError, "domain must be"),
        (lambda: MirrorDescent(Ball(2), regularizer="l1"), ValueError, "regularizer must be one"),
        (lambda: MirrorDescent(Ball(2)).regret_against([1, 1]), ValueError, "in the ball"),
        (lambda: MirrorDescent(Box(0, [1])).regret_against([2]), ValueError, "in the box"),
        (lambda: Ball(2, radius=0), ValueError, "radius must lie in"),
        (lambda: Box(0, 1), ValueError, "must be 1-D"),
        (lambda: Box([0], [1, 1]), ValueError, "low has 1 entries"),
        (lambda: Box([0, 2], [1, 1]), ValueError, "high must exceed low"),
        (lambda: solve_game([1, 2]), ValueError, "payoffs must be 2-D"),
        (lambda: solve_game([[np.inf]]), ValueError, "payoffs holds NaN, infinity"),
        (lambda: solve_game([[1]], tolerance=0), ValueError, "tolerance must lie in"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
