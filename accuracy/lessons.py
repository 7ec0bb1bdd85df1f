"""The random cases on which the rule is fitted, and what each group in them would have cost."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from accuracy.cases import Case, corrupt
from accuracy.corpus import Source
from accuracy.families import FAMILIES, LIFELIKE, ROUND
from accuracy.faults import CUNNING, PLAIN, SUBTLE
from accuracy.hooks import core

Odds = Callable[[np.ndarray], np.ndarray]
MOST_CELLS = 400_000
FEW_COLUMNS = 4
#: No single mistake counts for more than this, in the logarithm of the error.
MOST_HARM = 3.0
#: Even where the mean hardly moves, users want the right rows named, and no false alarm.
NAMING, FALSE_ALARM = 0.02, 0.15


@dataclass(frozen=True)
class Lesson:
    source: str
    #: "clean", "natural" or "planted".
    kind: str
    case: Case
    eps: float | None
    reference: np.ndarray | None


@dataclass(frozen=True)
class Look:
    source: str
    kind: str
    #: "nothing", "eps" or "reference".
    told: str
    measures: np.ndarray
    #: Per group, by how much removing it lowers the logarithm of the error.
    gains: np.ndarray
    #: Per group, the share of it that is bad.
    purity: np.ndarray


def _spread_out(rng: Generator, low: float, high: float) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def _lesson(
    rng: Generator,
    source: str,
    rows: np.ndarray,
    unit: np.ndarray,
    trusted: int,
    fault: str | np.ndarray | None,
) -> Lesson:
    shares = [(0.02, 0.1), (0.1, 0.25), (0.25, 0.4)] * 5 + [(0.4, 0.48)]
    share = rng.uniform(*rng.choice(shares))
    case = corrupt(rng, rows, unit, trusted, fault, share)
    kind = "clean" if fault is None else "planted" if isinstance(fault, str) else "natural"
    told, eps = rng.choice(["nothing", "nothing", "eps", "reference"]), None
    if told == "eps":
        # A stated bound is often generous, and is stated for clean tables too.
        actual = case.bad / len(case.X) or np.exp(rng.uniform(np.log(0.03), np.log(0.25)))
        eps = min(actual * rng.choice([1, 1, rng.uniform(1, 2)]), 0.49)
    return Lesson(
        source, kind, case, eps, case.reference if told == "reference" and trusted >= 5 else None
    )


def _fault(rng: Generator, d: int, cunning: float) -> str:
    """In few columns, a fault that leaves no gap cannot be told from the data's own tail."""
    if d >= 8 and rng.random() < cunning:
        return str(rng.choice([*CUNNING, "nudged"]))
    return str(rng.choice([*PLAIN, *(SUBTLE if d >= FEW_COLUMNS else ())]))


def generated(rng: Generator, rows: tuple[int, int]) -> Lesson:
    is_round = rng.random() < 0.45
    name = rng.choice(list(ROUND) if is_round else [*LIFELIKE, "ledger", "ledger", "blobs"])
    n = _spread_out(rng, *rows)
    d = (
        _spread_out(rng, 0.8, 10)
        if rng.random() < (0.2 if is_round else 0.45)
        else _spread_out(rng, 10, 1500)
    )
    d = min(d, MOST_CELLS // n)
    n, trusted = min(n, max(3000, 250 * d)), rng.choice([5, 10, 30, 30, 100])
    X = FAMILIES[name](rng, n + trusted, d)
    unit = 10 ** (rng.choice([0, 0.7, 2.5], p=[0.75, 0.1, 0.15]) * rng.uniform(-1, 1, d))
    clean = rng.random() < (0.3 if is_round else 0.45) or not X[trusted:].std(axis=0).any()
    return _lesson(
        rng,
        name,
        X * unit,
        unit,
        trusted,
        None if clean else _fault(rng, d, 0.6 if is_round else 0.15),
    )


def real(rng: Generator, source: Source) -> Lesson:
    y, sizes = source.y, np.bincount(source.y)
    own, strangers = y >= 0, y < 0
    if rng.random() < 0.7 and (sizes >= 45).any() and len(sizes) > 1:
        own = y == rng.choice(np.flatnonzero(sizes >= 45))
        strangers = ~own if rng.random() < 0.4 else y == rng.choice(y[~own])
    d = source.X.shape[1]
    columns = np.arange(d)
    if rng.random() < 0.4:
        width = rng.choice([1, 1, 2, 3]) if rng.random() < 0.4 else d * rng.uniform(0.1, 0.8)
        columns = np.sort(rng.permutation(d)[: max(1, round(width))])
    n = 2030 if rng.random() < 0.6 else _spread_out(rng, 30, 2000)
    chosen = rng.permutation(np.flatnonzero(own))[: min(n, 2 * MOST_CELLS // len(columns))]
    fault: str | np.ndarray | None = None
    if (luck := rng.random()) < 0.42:
        fault = _fault(rng, len(columns), 0.12)
    elif luck < 0.72 and strangers.any() and len(columns) >= FEW_COLUMNS:
        fault = source.X[rng.permutation(np.flatnonzero(strangers))[: len(chosen) // 2]][:, columns]
    trusted = min(rng.choice([5, 10, 30, 30, 30, 100]), len(chosen) // 3)
    rows = source.X[chosen][:, columns].astype(float)
    return _lesson(rng, source.name, rows, source.unit[columns], trusted, fault)


def looks(lesson: Lesson, odds: Odds) -> list[Look]:
    """Runs the estimator under `odds`, and prices every group that it considers."""
    case, seen = lesson.case, []
    everything = case.in_standard_errors(case.X)
    told = "eps" if lesson.eps else "nothing" if lesson.reference is None else "reference"

    def harm(sums: np.ndarray, mass: np.ndarray) -> np.ndarray:
        return np.log1p((sums**2).sum(axis=-1) / mass**2) / 2

    def observe(
        rows: np.ndarray, given: np.ndarray, measures: np.ndarray, losses: np.ndarray
    ) -> None:
        Z, weights, first_good = everything[rows], given.astype(float), (rows < case.bad).sum()
        lost = losses * weights
        bad, good = slice(first_good), slice(first_good, None)
        pull, rest = weights[bad] @ Z[bad], weights[good] @ Z[good]
        bad_part, good_part = lost[:, bad] @ Z[bad], lost[:, good] @ Z[good]
        mass, sizes = weights.sum(), lost.sum(axis=1)
        gains = harm(pull + rest, mass) - harm(pull + rest - bad_part - good_part, mass - sizes)
        # Bad rows should go even where others mask them, or happen to pull the other way.
        purity = lost[:, bad].sum(axis=1) / np.maximum(sizes, 1e-9)
        on_its_own = harm(bad_part, mass) - harm(good_part, mass - sizes)
        gains = np.where(purity > 0.9, np.maximum(gains, on_its_own), gains)
        # A later look can take what this one leaves, but good rows never come back.
        wasted = harm(rest - good_part, mass - sizes) - harm(rest, mass)
        gains = np.minimum(gains, MOST_HARM) - np.where(gains > MOST_HARM, 2 * wasted, 0)
        gains = np.maximum(gains, -MOST_HARM) + NAMING * (2 * purity - 1) * (1 + 10 * sizes / mass)
        gains -= FALSE_ALARM * (purity == 0)
        seen.append(
            Look(
                lesson.source, lesson.kind, told, measures, gains.astype("f4"), purity.astype("f4")
            )
        )

    core().judged_mean(case.X, lesson.eps, lesson.reference, odds, observe)
    return seen
