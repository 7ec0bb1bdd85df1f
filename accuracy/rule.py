"""The rule that weighs a group, and how it is fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from accuracy.lessons import Look

#: The penalty on squared weights, with measures in standard deviations.
RIDGE = 1e-5
#: The part of the loss that asks for the right sign on every group, not only the right choice.
EVERY_GROUP = 0.2
STEPS = 600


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

    def __init__(self, looks: list[Look], importance: np.ndarray, signs: int) -> None:
        self.signs = signs
        sizes = np.array([len(look.gains) for look in looks])
        self.starts, self.owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(looks)), sizes)
        measures = np.vstack([look.measures for look in looks])
        self.centre, self.unit = measures.mean(axis=0), measures.std(axis=0) + 1e-3
        standard = (measures - self.centre) / self.unit
        self.terms = np.vstack([standard.T, np.ones(len(standard))]).astype("f4")
        gains = np.concatenate([look.gains for look in looks])
        best = np.maximum(np.maximum.reduceat(gains, self.starts), 0)
        worst = np.minimum(np.minimum.reduceat(gains, self.starts), 0)
        span, importance = best - worst + 1e-6, importance / importance.sum()
        self.stake = span * importance
        self.rewards = (gains - worst[self.owner]) / span[self.owner] + 1e-4
        self.reward_of_none = -worst / span + 1e-4
        self.pays = np.sign(gains)
        self.costs = EVERY_GROUP * np.abs(gains) * (importance / sizes)[self.owner]

    def __call__(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, len(self.terms))
        parts = np.exp(np.clip(weights.astype("f4") @ self.terms, -60, 60))
        signs, excuses = np.split(parts, [self.signs])
        for_it, against_it = signs.sum(axis=0), excuses.sum(axis=0)
        odds = for_it.astype(float) / against_it
        total = 1 + np.add.reduceat(odds, self.starts)
        reward = self.reward_of_none + np.add.reduceat(odds * self.rewards, self.starts)
        loss = self.stake @ np.log(total / reward)
        slope = odds * (
            (self.stake / total)[self.owner] - self.rewards * (self.stake / reward)[self.owner]
        )
        wrong = np.where(self.pays > 0, 1 / odds, odds)
        loss += self.costs @ np.log1p(wrong)
        slope -= self.costs * self.pays * wrong / (1 + wrong)
        signs /= for_it
        excuses /= -against_it
        gradient = ((parts * slope.astype("f4")) @ self.terms.T).astype(float)
        gradient[:, :-1] += 2 * RIDGE * weights[:, :-1]
        return loss + RIDGE * (weights[:, :-1] ** 2).sum(), gradient.ravel()


def fit(looks: list[Look], importance: np.ndarray, start: Rule, trends: np.ndarray) -> Rule:
    """The rule of least regret near `start`, whose odds never fall with a measure whose trend is 1,
    and never rise with one whose trend is -1."""
    loss = _Loss(looks, importance, start.signs)
    slopes, constants = start.weights[:, :-1], start.weights[:, -1]
    standard = np.column_stack([slopes * loss.unit, constants + slopes @ loss.centre])
    sides = np.where(np.arange(len(standard)) < start.signs, 1, -1)
    allowed = np.outer(sides, np.r_[trends, 0]).ravel()
    bounds = Bounds(np.where(allowed > 0, 0, -np.inf), np.where(allowed < 0, 0, np.inf))
    found = minimize(loss, standard.ravel(), jac=True, bounds=bounds, options={"maxiter": STEPS})
    standard = found.x.reshape(standard.shape)
    slopes = standard[:, :-1] / loss.unit
    return Rule(np.column_stack([slopes, standard[:, -1] - slopes @ loss.centre]), start.signs)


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
