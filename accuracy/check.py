"""The estimator's error on seeded cases, beside a stored baseline.

python -m accuracy.check            # fails if any figure is clearly worse
python -m accuracy.check --record   # stores today's figures
"""

import argparse
import json
import sys
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from accuracy.cases import Case, corrupt
from accuracy.families import FAMILIES
from accuracy.faults import FAULTS
from robustcore import robust_mean

BASELINE = Path(__file__).with_name("baseline.json")
SHAPES = ((60, 4), (150, 300), (1500, 8), (1000, 60), (12_000, 12))
SHARES = (0.05, 0.15, 0.3)
#: A verdict near the bar can flip with the processor, so a figure may be this much worse.
SLACK = 1.08


def _case(family: str, fault: str | None, turn: int) -> Case:
    rng = np.random.default_rng([turn, zlib.crc32(f"{family} {fault}".encode())])
    n, d = SHAPES[turn % len(SHAPES)]
    unit = 10 ** rng.uniform(-3, 3, d) if turn % 4 == 3 else np.ones(d)
    rows = FAMILIES[family](rng, n + 30, d) * unit
    return corrupt(rng, rows, unit, 30, fault, SHARES[turn % len(SHARES)])


def figures(estimator: Callable[..., np.ndarray] = robust_mean) -> dict[str, float]:
    """Geometric means of the error over the oracle's: by family, by fault and by what is told."""
    logs = defaultdict(list)
    for i, family in enumerate(FAMILIES):
        turns: list[tuple[str | None, int]] = [(None, turn) for turn in range(2 * len(SHAPES))]
        turns += [(fault, i + j + k) for j, fault in enumerate(FAULTS) for k in (0, 2)]
        for fault, turn in turns:
            case = _case(family, fault, turn)
            kind = "attacked" if fault else "clean"
            error = np.log(case.ratio(estimator(case.X)))
            for key in (kind, f"{kind} {family}", *([f"fault {fault}"] if fault else [])):
                logs[key].append(error)
            told = (
                {"reference": case.reference}
                if turn % 2
                else {"eps": case.bad / len(case.X) or 0.1}
            )
            logs[f"{kind}, told {next(iter(told))}"].append(
                np.log(case.ratio(estimator(case.X, **told)))
            )
    return {key: round(float(np.exp(np.mean(logs[key]))), 3) for key in sorted(logs)}


def regressions(found: dict[str, float], baseline: dict[str, float]) -> list[str]:
    """The figures that are clearly worse, or are not numbers."""
    return [key for key, before in baseline.items() if not found[key] <= SLACK * before]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    # A kept fault rightly disagrees with the trusted rows.
    warnings.filterwarnings("ignore", "reference disagrees")
    record, found = parser.parse_args().record, figures()
    if record:
        BASELINE.write_text(json.dumps(found, indent=2) + "\n")
    baseline = json.loads(BASELINE.read_text())
    worse = regressions(found, baseline)
    for key, value in found.items():
        print(f"{key:28} {value:7.3f}  stored {baseline[key]:7.3f}", "WORSE" * (key in worse))
    sys.exit(bool(worse))


if __name__ == "__main__":
    main()
