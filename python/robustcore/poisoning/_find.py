"""Which rows of a labelled training set to distrust."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, Mask, integer, number
from robustcore._common.threads import thread_count
from robustcore._input import labelled
from robustcore._input.arrays import real_array
from robustcore._stored import Frozen
from robustcore.poisoning._search import REASONS, Search

# Poison distorts the metric, so the search is repeated without what it found.
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class ClassSummary(Frozen):
    """What `find_poison` found in one class.

    Attributes
    ----------
    size, flagged : int
        The number of rows in the class, and of suspects among them.
    reasons : dict of str to int
        The suspects, counted by their reason.
    separation : float
        Of the clearest group in the class, flagged or not, in standard deviations. NaN if there
        was none to measure.
    """

    size: int
    flagged: int
    reasons: dict[str, int]
    separation: float


@dataclass(frozen=True, eq=False, repr=False)
class PoisonReport(Frozen):
    """The result of `find_poison`. Print it for a table of the classes that hold suspects.

    Attributes
    ----------
    suspects : ndarray of bool, of shape (n,)
        True for the rows to distrust.
    scores : ndarray of shape (n,)
        An order in which to review the rows. Suspects score 1 or more, and other rows less.
    reasons : ndarray of str, of shape (n,)
        ``"non-finite"``, ``"far"``, ``"group"`` or ``"mislabelled"``; empty if not a suspect.
    classes : dict of label to ClassSummary
    """

    suspects: Mask
    scores: Floats
    reasons: NDArray[np.str_]
    classes: dict[Any, ClassSummary]

    def __repr__(self) -> str:
        lines = [f"PoisonReport: {self.suspects.sum()} suspects among {len(self.suspects)} rows"]
        for label, found in sorted(self.classes.items(), key=lambda item: -item[1].flagged):
            if found.flagged:
                why = ", ".join(f"{count} {reason}" for reason, count in found.reasons.items())
                lines.append(f"class {label!r}: {found.flagged} of {found.size} ({why})")
        return "\n  ".join(lines)


def find_poison(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    eps: float | None = None,
    seed: int = 0,
    n_threads: int | None = None,
) -> PoisonReport:
    """Find the rows of a training set that do not belong to their class.

    `fit_mean` runs on each class. The groups that it removes, doubts or scores highest, and others
    that the labels suggest, are then judged against all classes. A group counts if it is clearly
    separated, however little it moves the mean. Adding a vector to all rows, or scaling them,
    changes nothing.

    Parameters
    ----------
    features : array_like of shape (n, ...)
        Raw inputs, embeddings or a hidden layer, with columns in comparable units.
    labels : array_like of shape (n,)
        Numbers or text. In a class of fewer than 5 rows, only non-finite rows are flagged.
    eps : float in [0, 0.5), optional
        An upper bound on the poisoned share of any one class. At most 1.5 times that share is
        flagged, rounded up, apart from non-finite rows.
    seed : int
        Seeds the sampling.
    n_threads : int, optional
        As for `fit_mean`. NumPy's matrix products follow threadpoolctl.

    Returns
    -------
    PoisonReport

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(600, 20))
    >>> y = np.repeat(["cat", "dog"], 300)
    >>> X[y == "dog", 0] += 8
    >>> X[:15, 1] += 12
    >>> find_poison(X, y)
    PoisonReport: 15 suspects among 600 rows
      class 'cat': 15 of 300 (15 group)
    """
    rows, classes, member = _training_set(features, labels)
    eps = None if eps is None else number(eps, "eps", 0, 0.5, "[)")
    seed = integer(seed, "seed", 0, 2**64 - 1)
    search = Search(rows, member, eps, seed, thread_count(n_threads))
    search.fit_each_class()
    for _ in range(_ROUNDS):
        if not search.flag_groups():
            break
    reasons, scores = search.conclude()

    summaries = {}
    for k, label in enumerate(classes.tolist()):
        own = reasons[member == k]
        counts = {reason: int((own == reason).sum()) for reason in REASONS if reason in own}
        summaries[label] = ClassSummary(
            len(own), sum(counts.values()), counts, float(search.separations[k])
        )
    return PoisonReport(reasons != "", scores, reasons, summaries)


def _training_set(
    features: ArrayLike, labels: ArrayLike
) -> tuple[Floats, np.ndarray, NDArray[np.intp]]:
    rows = real_array(features, "features")
    if rows.ndim < 2 or rows.size == 0:
        raise ValueError(f"features must hold one example per row, but has shape {rows.shape}")
    given = labelled.labels(labels, len(rows), "labels")
    classes, member = np.unique(given, return_inverse=True)
    if (
        given.dtype.kind == "f"
        and 2 * len(classes) > len(rows)
        and (classes != classes.round()).any()
    ):
        raise ValueError(
            "labels look like a regression target, not classes; use robustcore.sklearn.Sever"
        )
    return rows.reshape(len(rows), -1), classes, member
