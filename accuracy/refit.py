"""Fits the rule that weighs groups from nothing, and writes it to src/estimators/auto/fitted.rs.

`make refit` builds the core with its training hooks, and runs this.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from accuracy import corpus, lessons
from accuracy.families import LIFELIKE, ROUND
from accuracy.hooks import core
from accuracy.lessons import Look
from accuracy.rule import Rule, calibrate, choices, fit

FITTED = Path(__file__).parents[1] / "src/estimators/auto/fitted.rs"
#: Where the fit starts: a dip, a long way out, a crowd, a spike in round noise, a valley, a dip in
#: round noise, what the user told, cells off the grid, noise, and a shift past the widest spread.
SIGNS = (
    ({"dip": 1, "separation": 1}, -6),
    ({"over_radius": 2, "wider": 1}, -3),
    ({"is_tight": 2, "tighter": 1, "dip": 1}, -6),
    ({"spike": 7, "beyond_gaussian": 5}, -4),
    ({"valley": 2, "separation": 1}, -4),
    ({"dip_in_noise": 6, "tighter": 1}, -4),
    ({"untrusted": 1, "fits_budget": 2}, -4),
    ({"off_grid": 3, "dip": 1}, -6),
    ({"wider": 3, "off_grid": 1, "moved": 1}, -7),
    ({"lift": 2, "offset_separation": 1}, -5),
)
#: And why it may be native: a long tail, other clusters like it, a natural jump, a shoulder,
#: a large share of a varied table, too few rows.
EXCUSES = (
    ({"tails": 0.5, "offset_skew": 0.5, "lean": 2}, 0),
    ({"rival": 1}, 0),
    ({"ties": 2}, -1),
    ({"taper": 2, "kurtosis": 1}, -1),
    ({"anisotropy": 1, "share": 4}, -3),
    ({"rows": -0.5, "some_columns": -1}, 1),
)
#: Whatever the tables teach, a group that is farther out or more clearly apart is never safer.
INCRIMINATING = (
    *("separation", "dip", "offset_separation", "over_radius", "lift", "spike", "beyond_gaussian"),
    *("valley", "dip_in_noise", "off_grid", "some_columns", "budget", "fits_budget", "untrusted"),
)
EXONERATING = ("ties", "rival", "lean")
TABLES = dict.fromkeys(ROUND, "round") | dict.fromkeys(LIFELIKE, "lifelike")
#: How much a look counts, by its table and its kind. Set by trial, clean tables first.
IMPORTANCE: dict[str, dict[str, float]] = {
    "real": {"clean": 6, "natural": 10, "planted": 6},
    "lifelike": {"clean": 10, "planted": 2},
    "round": {"clean": 5, "planted": 26},
}
#: And by a further factor if `eps` or `reference` was given, since then the user expects a fault.
IF_TOLD: dict[str, dict[str, float]] = {
    "nothing": {"clean": 1, "natural": 1, "planted": 1},
    "eps": {"clean": 0.25, "natural": 2.5, "planted": 2},
    "reference": {"clean": 0.7, "natural": 3, "planted": 1},
}
#: The share of the cases that each round adds. Later looks depend on the rule's earlier choices.
ROUNDS = (0.05, 0.35, 0.6)
FOLDS = 2
#: The cases that a worker takes at a time.
BATCH = 500


def first_rule(names: list[str]) -> Rule:
    rows = [[row.get(name, 0) for name in names] + [last] for row, last in SIGNS + EXCUSES]
    return Rule(np.array(rows, dtype=float), len(SIGNS))


@cache
def _sources() -> tuple[list[corpus.Source], np.ndarray]:
    """The real tables and their chances. Narrow ones are plentiful, and users have wide ones."""
    sources = corpus.load()
    widths = np.array([min(source.X.shape[1], 150) for source in sources]) ** 0.75
    return sources, widths / widths.sum()


def _gather(rule: Rule, seeds: range) -> list[Look]:
    (sources, chances), looks = _sources(), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        if seed % 5 < 3:
            lesson = lessons.real(rng, sources[rng.choice(len(sources), p=chances)])
        else:
            lesson = lessons.generated(rng, (4, 100) if rng.random() < 0.35 else (100, 8000))
        if lesson.case.X.std(axis=0).any():
            looks += lessons.looks(lesson, rule)
    return looks


def gather(rule: Rule, seeds: range) -> list[Look]:
    _sources()
    parts = [seeds[first : first + BATCH] for first in range(0, len(seeds), BATCH)]
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        return list(chain.from_iterable(pool.map(partial(_gather, rule), parts)))


def fitted(looks: list[Look], start: Rule, names: list[str]) -> Rule:
    def importance(look: Look) -> float:
        by_table = IMPORTANCE[TABLES.get(look.source, "real")]
        return by_table[look.kind] * IF_TOLD[look.told][look.kind]

    trends = [(name in INCRIMINATING) - (name in EXONERATING) for name in names]
    return fit(looks, np.array([importance(look) for look in looks]), start, np.array(trends))


def validate(looks: list[Look], rule: Rule, names: list[str]) -> np.ndarray:
    """Prints how each source fares under a rule that never saw it, and gives the calibration."""
    sources = sorted({look.source for look in looks})
    seen, unseen = [], []
    for fold in range(FOLDS):
        left_out = set(sources[fold::FOLDS])
        tests = [look for look in looks if look.source in left_out]
        others = [look for look in looks if look.source not in left_out]
        seen.append(choices(rule, tests))
        unseen.append(choices(fitted(others, first_rule(names), names), tests))
    odds, bad, regrets = np.hstack(unseen)
    timid = np.mean([max(look.gains.max(), 0) for look in looks])
    print(f"regret per look: {np.hstack(seen)[2].mean():.3f} on the sources that were fitted,")
    print(f"{regrets.mean():.3f} on sources left out, {timid:.3f} if nothing is ever removed")
    line = calibrate(odds, bad)
    confidence = expit(line[0] * odds + line[1])
    bands = np.digitize(confidence, [0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
    print("confidence  mostly bad   looks")
    for band in (bands == i for i in np.unique(bands)):
        print(f"{confidence[band].mean():10.3f} {bad[band].mean():11.3f} {band.sum():7}")
    return line


def source_code(rule: Rule, calibration: np.ndarray, names: list[str]) -> str:
    def numbers(values: np.ndarray) -> str:
        return ", ".join(f"{value:6.2f}" for value in values)

    *slopes, constants = rule.weights.T
    keys = [f'"{name}",' for name in names]
    rows = [f"    ({key:21}[{numbers(row)}])," for key, row in zip(keys, slopes, strict=True)]
    lines = [
        "//! The fitted rule: a column for each sign, then for each excuse.",
        "//! `make refit` writes this file.",
        "#![allow(clippy::approx_constant)]",
        "",
        f"pub const SIGNS: usize = {rule.signs};",
        "#[rustfmt::skip]",
        f"pub const WEIGHTS: &[(&str, [f32; {len(constants)}])] = &[",
        *rows,
        "];",
        "#[rustfmt::skip]",
        f"pub const CONSTANTS: [f32; {len(constants)}] = [{numbers(constants)}];",
        "/// The slope and constant that turn log-odds into those of a mostly bad group.",
        "pub const CALIBRATION: (f32, f32) = ({:.3f}, {:.3f});".format(*calibration),
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--output", type=Path, default=FITTED)
    options, names = parser.parse_args(), core().MEASURES

    rule, looks, done = first_rule(names), [], 0
    for share in ROUNDS:
        looks += gather(rule, range(done, done := done + round(share * options.cases)))
        rule = fitted(looks, first_rule(names), names)
        print(f"{done} cases, {len(looks)} looks", flush=True)
    options.output.write_text(source_code(rule, validate(looks, rule, names), names))


if __name__ == "__main__":
    main()
