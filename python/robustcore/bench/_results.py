"""What a benchmark measured, as a table, CSV or JSON."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robustcore._common.files import aligned, json_text, replacing, write_csv
from robustcore._stored import Stored


@dataclass(frozen=True, kw_only=True)
class Trial(Stored):
    """One call of one estimator.

    Attributes
    ----------
    estimator, family, attack : str
    n, d : int
    eps : float
    seed : int
        ``run(..., seed=seed, repeats=1)`` with this trial's settings makes the same table again.
    told : str
        Which of ``eps`` and ``sigma`` the estimator was given.
    error : float
        The Euclidean distance from the estimate to the true mean; NaN if the call failed.
    oracle_error : float
        The same for the plain mean of the untouched rows.
    seconds : float
        The wall-clock time of the call.
    failure : str or None
        The exception, or what was wrong with the answer.

    Examples
    --------
    >>> from robustcore import bench
    >>> bench.run(lambda X: 1 / 0, attacks="none").trials[0].failure
    'ZeroDivisionError: division by zero'
    """

    estimator: str
    family: str
    attack: str
    n: int
    d: int
    eps: float
    seed: int
    told: str
    error: float
    oracle_error: float
    seconds: float
    failure: str | None


@dataclass(frozen=True, repr=False)
class Results(Stored):
    """All the trials of `run`. Printing it gives a summary.

    Attributes
    ----------
    trials : tuple of Trial
        ``pandas.DataFrame(results.trials)`` makes a frame of them.
    versions : dict
        Of Python, the platform and the libraries.

    Examples
    --------
    >>> from robustcore import bench
    >>> results = bench.run("mean", families="gaussian", attacks="none")
    >>> print(results.table())
    estimator  told  error ratio  worst  seconds  failed
    mean       -            1.00   1.00  ...          0/3
    """

    trials: tuple[Trial, ...]
    versions: dict[str, str]

    def table(self, by: str | Sequence[str] = ()) -> str:
        """A line for each estimator, with its error over the oracle's and its median time.

        A case's ratio is that of the root mean squared errors over its repeats. "error ratio"
        is the geometric mean over cases and "worst" the largest. Failed calls are only counted.

        Parameters
        ----------
        by : str or sequence of str
            Break the lines down by any of "family", "attack", "n", "d" and "eps".
        """
        keys = [by] if isinstance(by, str) else list(by)
        if not set(keys) <= set(CASE):
            raise ValueError(f"by must name some of {', '.join(CASE)}, not {by!r}")
        lines = [[*keys, "estimator", "told", "error ratio", "worst", "seconds", "failed"]]
        for values, block in grouped(self.trials, keys).items():
            for names, trials in grouped(block, ["estimator", "told"]).items():
                lines.append([*map(str, values), names[0], names[1] or "-", *_summary(trials)])
        return aligned(lines, len(keys) + 2)

    def save(self, path: str | os.PathLike) -> None:
        """Write every trial to a ``.csv``, ``.tsv`` or ``.json`` file, with the versions.

        A ``.txt`` file gets the table of every case instead.
        """
        suffix = check_suffix(path)
        if suffix in (".csv", ".tsv"):
            records = [asdict(trial) | self.versions for trial in self.trials]
            write_csv(path, [records[0], *(map(_cell, record.values()) for record in records)])
            return
        if suffix == ".json":
            text = json_text(asdict(self))
        else:
            seeds = sorted({trial.seed for trial in self.trials})
            notes = [("seeds", " ".join(map(str, seeds))), *self.versions.items()]
            text = f"{self.table(CASE)}\n\n{aligned(notes, 2)}"
        with replacing(path) as draft:
            draft.write_text(text + "\n", encoding="utf-8")

    def __repr__(self) -> str:
        return self.table()


CASE = ("family", "attack", "n", "d", "eps")


def check_suffix(path: str | os.PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".json", ".txt"):
        raise ValueError(f"{path} must end in .csv, .tsv, .json or .txt")
    return suffix


def grouped(trials: Iterable[Trial], keys: Sequence[str]) -> dict[tuple, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(getattr(trial, key) for key in keys)].append(trial)
    return groups


def answered(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.failure is None]


def case_ratios(trials: Iterable[Trial]) -> list[float]:
    """For each case, the root mean squared error over the oracle's."""
    ratios = []
    for repeats in grouped(trials, CASE).values():
        error = math.hypot(*(trial.error for trial in repeats))
        oracle = math.hypot(*(trial.oracle_error for trial in repeats))
        ratios.append(error / oracle if oracle else math.inf if error else 1.0)
    return ratios


def error_ratio(trials: Iterable[Trial]) -> float:
    with np.errstate(divide="ignore"):
        return float(np.exp(np.mean(np.log(case_ratios(trials)))))


def _summary(trials: list[Trial]) -> list[str]:
    good = answered(trials)
    failed = f"{len(trials) - len(good)}/{len(trials)}"
    if not good:
        return ["-", "-", "-", failed]
    ratios = [
        f"{r:.2f}" if r < 1000 else f"{r:.1e}" for r in (error_ratio(good), max(case_ratios(good)))
    ]
    return [*ratios, f"{np.median([trial.seconds for trial in good]):.2g}", failed]


def _cell(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
