"""The public tables on which the rule is fitted. They are fetched, and none is in this repository.

No table of the benchmark in docs/method.md is among them, so that it can judge the rule.
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from accuracy.cases import units_of
from accuracy.corpus.downloads import CACHE

MOST_ROWS = 4000


@dataclass(frozen=True)
class Source:
    name: str
    X: np.ndarray
    #: Each row's class, from 0. All are 0 if the table has no classes.
    y: np.ndarray
    #: Errors are divided by this, column by column.
    unit: np.ndarray


def load() -> list[Source]:
    """Builds the tables on the first call, which takes a few minutes."""
    path = CACHE / "corpus-1.npz"
    if not path.exists():
        np.savez(partial := path.with_suffix(".partial.npz"), **_built())  # type: ignore[arg-type]
        partial.rename(path)
    with np.load(path) as stored:
        tables = {name: stored[name] for name in stored.files}
    return [
        Source(name, table[:, 1:], table[:, 0].astype(int), units_of(table[:, 1:].astype(float)))
        for name, table in tables.items()
    ]


def _built() -> dict[str, np.ndarray]:
    """Each table, with the classes as its first column."""
    from accuracy.corpus import features, tables

    built = {}
    for name, X, labels in chain(tables.every_table(), features.every_table()):
        rows = np.random.default_rng(0).permutation(len(X))[:MOST_ROWS]
        classes = np.unique(np.asarray(labels)[rows], return_inverse=True)[1]
        built[name] = np.column_stack([classes, X[rows]]).astype(np.float32)
    return built
