"""Fits the rule that weighs groups, and writes it to src/estimators/auto/fitted.rs.

    python -m accuracy.refit --tables anomalies/*.npz classes/*.npz

docs/method.md names the public tables behind the stored rule. Without any, the rule learns from
generated tables alone. The fit is not convex, so it continues from the stored rule unless told
not to. Afterwards run `make build`, and `python -m accuracy.check`.
"""

import argparse
import json
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from accuracy import anchors, lessons
from accuracy.families import LIFELIKE, ROUND
from accuracy.lessons import Look, Source
from accuracy.rule import Rule, calibrate, choices, fit
from robustcore._robustcore import MEASURES

FITTED = Path(__file__).parents[1] / "src/estimators/auto/fitted.rs"
#: Where a fresh fit starts: a gap, a long way out, a crowd, a spike in round noise, a stuck sensor,
#: cells that the columns never hold, noise, and a shift beyond the widest direction.
SIGNS = (
    ({"log_valley": 2, "separation": 1}, -2),
    ({"is_far": 2, "over_radius": 2, "wider": 1}, -4),
    ({"is_tight": 2, "tighter": 1, "log_valley": 1}, -3),
    ({"spike": 15, "beyond_gaussian": 8}, -4),
    ({"log_valley": 2, "stuck": 3}, -4),
    ({"off_grid": 3, "outside_near": 4, "log_valley": 1}, -3),
    ({"wider": 3, "off_grid": 1, "log_valley": 1}, -3),
    ({"over_widest": 2, "valley": 1}, -3),
)
#: And why it may be native: a long tail, other clusters like it, a natural jump, too few rows.
EXCUSES = (
    ({"tails": 0.5, "offset_skew": 0.5}, 0),
    ({"rival": 1, "clustered": 2}, 0),
    ({"discreteness": 2, "ties": 1}, -1),
    ({"few_rows": 1, "few_columns": 1}, -1),
)
#: Whatever the tables teach, a group that is farther out or more clearly apart is never safer.
INCRIMINATING = (
    *("separation", "valley", "log_valley", "offset_separation", "over_widest"),
    *("over_radius", "lift", "roundness", "spike", "beyond_gaussian"),
    *("beyond_column", "stuck", "off_grid", "outside"),
    *("budget", "fits_budget", "untrusted", "trusted_mean"),
)
EXONERATING = ("discreteness", "ties", "rival", "clustered", "over_budget", "few_columns")
TABLES = dict.fromkeys(ROUND, "round") | dict.fromkeys(LIFELIKE, "lifelike")
TABLES[anchors.SOURCE] = "anchor"
#: How much a look counts, by its table and its kind. Set by trial, clean tables first.
IMPORTANCE: dict[str, dict[str, float]] = {
    "real": {"clean": 3, "natural": 10, "planted": 3.6},
    "lifelike": {"clean": 10, "planted": 2},
    "round": {"clean": 5, "planted": 14},
    "anchor": {"clean": 25, "planted": 25},
}
#: And by a further factor if `eps` or `reference` was given, since then the user expects a fault.
IF_TOLD: dict[str, dict[str, float]] = {
    "nothing": {"clean": 1, "natural": 1, "planted": 1},
    "eps": {"clean": 0.25, "natural": 2.5, "planted": 0.8},
    "reference": {"clean": 0.7, "natural": 3, "planted": 1},
}
#: And by this on tables of under 55 rows with a fault, where little can be told and much is drawn.
IF_TINY = 0.15
#: And by this on real tables of over 100 columns, which are few among the public ones.
IF_WIDE = {"clean": 1, "natural": 2, "planted": 2}
#: The share of the cases that each round adds. Later looks depend on the rule's earlier choices.
ROUNDS = (0.05, 0.35, 0.6)
FOLDS = 2


def first_rule() -> Rule:
    rows = [[row.get(name, 0) for name in MEASURES] + [last] for row, last in SIGNS + EXCUSES]
    return Rule(np.array(rows, dtype=float), len(SIGNS))


def stored_rule() -> Rule:
    """A measure that is new since the last fit starts with no weight."""
    text = FITTED.read_text()
    weights = {name: json.loads(row) for name, row in re.findall(r'"(\w+)", *(\[.*\])', text)}
    constants = json.loads(re.findall(r"CONSTANTS.*= (\[.*\])", text)[0])
    columns = [weights.get(name, [0] * len(constants)) for name in MEASURES]
    return Rule(np.array([*columns, constants]).T, int(re.findall(r"SIGNS.*= (\d+)", text)[0]))


def _gather(rule: Rule, sources: list[Source], seeds: range) -> list[Look]:
    # Narrow tables are plentiful, and wide ones are what users have.
    chances = np.sqrt([min(source.X.shape[1], 150) for source in sources])
    looks = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        if seed % 16 == 1:
            drawn = [anchors.ANCHORS[seed // 16 % len(anchors.ANCHORS)](rng)]
        elif sources and seed % 3:
            source = sources[rng.choice(len(sources), p=chances / chances.sum())]
            drawn = [lessons.real(rng, source)]
        else:
            # Tiny tables cost next to nothing, and chance plays the most tricks on them.
            sizes = [(4, 100) if rng.random() < 0.25 else (100, 8000), (4, 12)]
            drawn = [lessons.generated(rng, rows) for rows in sizes]
        for lesson in drawn:
            if lesson.case.X.std(axis=0).any():
                looks += lessons.looks(lesson, rule)
    return looks


def gather(rule: Rule, sources: list[Source], seeds: range) -> list[Look]:
    parts = [seeds[first : first + 2000] for first in range(0, len(seeds), 2000)]
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        return list(chain.from_iterable(pool.map(partial(_gather, rule, sources), parts)))


def fitted(looks: list[Look], start: Rule) -> Rule:
    def importance(look: Look) -> float:
        table = TABLES.get(look.source, "real")
        told = IF_TOLD[look.told][look.kind]
        tiny = look.kind != "clean" and look.measures[0, MEASURES.index("few_rows")] > 0
        wide = table == "real" and look.measures[0, MEASURES.index("columns")] > np.log(100)
        by_shape = (IF_TINY if tiny else 1) * (IF_WIDE[look.kind] if wide else 1)
        return IMPORTANCE[table][look.kind] * told * by_shape

    trends = [(name in INCRIMINATING) - (name in EXONERATING) for name in MEASURES]
    return fit(looks, np.array([importance(look) for look in looks]), start, np.array(trends))


def validate(looks: list[Look], rule: Rule) -> np.ndarray:
    """Prints how each source fares under a rule that never saw it, and gives the calibration."""
    names = sorted({look.source for look in looks})
    seen, unseen = [], []
    for fold in range(FOLDS):
        left_out = set(names[fold::FOLDS])
        tests = [look for look in looks if look.source in left_out]
        blind = fitted([look for look in looks if look.source not in left_out], first_rule())
        seen.append(choices(rule, tests))
        unseen.append(choices(blind, tests))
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


def source_code(rule: Rule, calibration: np.ndarray) -> str:
    def numbers(values: np.ndarray) -> str:
        return ", ".join(f"{value:6.2f}" for value in values)

    *slopes, constants = rule.weights.T
    keys = [f'"{name}",' for name in MEASURES]
    rows = [f"    ({key:21}[{numbers(row)}])," for key, row in zip(keys, slopes, strict=True)]
    lines = [
        "//! The fitted rule: a column for each sign, then for each excuse.",
        "//! `accuracy/refit.py` writes this file.",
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
    parser.add_argument("--tables", type=Path, nargs="*", default=[], help=lessons.load.__doc__)
    parser.add_argument("--cases", type=int, default=80_000)
    parser.add_argument("--fresh", action="store_true", help="do not start from the stored rule")
    parser.add_argument("--output", type=Path, default=FITTED)
    options = parser.parse_args()

    sources, looks, done = list(lessons.load(options.tables)), [], 0
    rule = first_rule() if options.fresh else stored_rule()
    for share in ROUNDS:
        seeds = range(done, done := done + round(share * options.cases))
        looks += gather(rule, sources, seeds)
        rule = fitted(looks, rule)
        print(f"{done} cases, {len(looks)} looks", flush=True)
    options.output.write_text(source_code(rule, validate(looks, rule)))


if __name__ == "__main__":
    main()
