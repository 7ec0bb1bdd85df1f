"""The rule that weighs a group, and how it is fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from accuracy.lessons import Look

#: The penalty on squared weights, with measures in standard deviations.
RIDGE = 2e-4
#: The part of the loss that asks for the right sign on every group, not only the right choice.
#: More teaches the quirks of the tables at hand, and does worse on others.
EVERY_GROUP = 0.04
#: Adam's passes over the looks, the looks in a batch, and its first step.
EPOCHS, BATCH, RATE = 40, 400, 0.04


@dataclass(frozen=True)
class Rule:
    """Log-odds: the soft maximum of the signs, less that of the excuses. Each is a row of
    `weights`, the signs first, and the last weight is a constant."""

    weights: np.ndarray
    signs: int

    def __call__(self, measures: np.ndarray) -> np.ndarray:
        parts = self.weights[:, :-1] @ measures.T + self.weights[:, -1:]
        signs, excuses = np.split(parts, [self.signs])
        return (np.logaddexp.reduce(signs) - np.logaddexp.reduce(excuses)).astype("f4")


class _Loss:
    """In each look one group goes, or none, by a softmax of the odds. The loss grows with the
    expected regret, and is the weighted logistic loss where there is only one group."""

    def __init__(
        self, looks: list[Look], terms: np.ndarray, importance: np.ndarray, signs: int
    ) -> None:
        self.signs, self.terms = signs, terms
        sizes = np.array([len(look.gains) for look in looks])
        self.starts, self.owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(looks)), sizes)
        gains = np.concatenate([look.gains for look in looks])
        best = np.maximum(np.maximum.reduceat(gains, self.starts), 0)
        worst = np.minimum(np.minimum.reduceat(gains, self.starts), 0)
        span = best - worst + 1e-6
        self.stake = span * importance
        self.rewards = (gains - worst[self.owner]) / span[self.owner] + 1e-4
        self.reward_of_none = -worst / span + 1e-4
        self.pays = np.sign(gains)
        self.costs = EVERY_GROUP * np.abs(gains) * (importance / sizes)[self.owner]

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        parts = np.exp(np.clip(weights.astype("f4") @ self.terms, -60, 60))
        signs, excuses = np.split(parts, [self.signs])
        for_it, against_it = signs.sum(axis=0), excuses.sum(axis=0)
        odds = for_it.astype(float) / against_it
        total = 1 + np.add.reduceat(odds, self.starts)
        reward = self.reward_of_none + np.add.reduceat(odds * self.rewards, self.starts)
        slope = odds * (
            (self.stake / total)[self.owner] - self.rewards * (self.stake / reward)[self.owner]
        )
        wrong = np.where(self.pays > 0, 1 / odds, odds)
        slope -= self.costs * self.pays * wrong / (1 + wrong)
        signs /= for_it
        excuses /= -against_it
        gradient = ((parts * slope.astype("f4")) @ self.terms.T).astype(float)
        gradient[:, :-1] += 2 * RIDGE * weights[:, :-1]
        return gradient


def fit(looks: list[Look], importance: np.ndarray, start: Rule, trends: np.ndarray) -> Rule:
    """The rule of least regret near `start`, whose odds never fall with a measure whose trend is 1,
    and never rise with one whose trend is -1."""
    measures = np.vstack([look.measures for look in looks])
    centre, unit = measures.mean(axis=0), measures.std(axis=0) + 1e-3
    rng, batches = np.random.default_rng(0), []
    for chosen in np.array_split(rng.permutation(len(looks)), len(looks) // BATCH + 1):
        some = [looks[i] for i in chosen]
        standard = (np.vstack([look.measures for look in some]) - centre) / unit
        terms = np.vstack([standard.T, np.ones(len(standard))]).astype("f4")
        shares = importance[chosen] / importance.mean() / len(chosen)
        batches.append(_Loss(some, terms, shares, start.signs))

    slopes, constants = start.weights[:, :-1], start.weights[:, -1]
    weights = np.column_stack([slopes * unit, constants + slopes @ centre])
    allowed = np.outer(np.where(np.arange(len(weights)) < start.signs, 1, -1), np.r_[trends, 0])
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(EPOCHS)])
    drift, square = np.zeros((2, *weights.shape))
    for step, batch in enumerate(order, 1):
        gradient = batches[batch].gradient(weights)
        drift += 0.1 * (gradient - drift)
        square += max(0.002, 1 / step) * (gradient**2 - square)
        weights -= RATE * (1 - step / len(order)) * drift / (np.sqrt(square) + 1e-4)
        weights[weights * allowed < 0] = 0
    slopes = weights[:, :-1] / unit
    return Rule(np.column_stack([slopes, weights[:, -1] - slopes @ centre]), start.signs)


def choices(rule: Rule, looks: list[Look]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per look: the likeliest group's log-odds, whether most of it is bad, and the regret."""
    rows = []
    for look in looks:
        odds = rule(look.measures)
        j = odds.argmax()
        regret = max(look.gains.max(), 0) - look.gains[j] * (odds[j] > 0)
        rows.append((odds[j], look.purity[j] > 0.5, regret))
    odds, bad, regrets = np.array(rows).T
    return odds, bad, regrets


def calibrate(odds: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """The slope and constant that turn log-odds into those of a mostly bad group (Platt)."""
    near, signs = np.abs(odds) < 12, 2 * bad - 1
    return minimize(
        lambda line: -np.log(expit(signs * (line[0] * odds + line[1])))[near].mean(), [0.5, 0]
    ).x
