"""The distance between the classes of a data set."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from robustcore._common.checks import Floats, choice
from robustcore._common.distance import safe_exponent
from robustcore._common.progress import progress
from robustcore._input.labelled import examples, labels
from robustcore._stored import Stored
from robustcore.adversarial._ball import NORMS

_ORDER = {"linf": np.inf, "l2": 2}
_MAX_WORK = 2e11  # rows^2 x features: minutes on one core
_MAX_CLASSES = 5000  # the table of class pairs is square
_BLOCK_CELLS = 1 << 20  # distances held at once
_QUERIES = 2048  # put to a tree at once
# A tree prunes well only in few dimensions, and pays only for classes of some size.
_TREE_FEATURES, _TREE_CLASS_ROWS = 8, 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class Separation(Stored):
    """How far apart the classes of a data set lie.

    Attributes
    ----------
    minimum : float
        The least distance between two rows with different labels. Below half of it, some
        classifier is both correct and robust on every row; from half of it on, none is.
    distances : ndarray of shape (n,)
        Each row's distance to the nearest row of another class.
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    between : ndarray of shape (n_classes, n_classes)
        The least distance between each pair of classes, with zeros on the diagonal.
    """

    minimum: float
    distances: Floats = field(repr=False)
    classes: np.ndarray = field(repr=False)
    between: Floats = field(repr=False)


def class_separation(X: ArrayLike, y: ArrayLike, *, norm: str = "linf") -> Separation:
    """Measure exactly how near rows of different classes come to each other.

    Parameters
    ----------
    X : array_like of shape (n, ...)
        The examples. With up to 8 features and 1,000 rows a class on average, a tree finds the
        neighbours, typically in time `n log n` for each class. Trees do not help with more
        features, so otherwise all pairs are compared, and `n^2` times the number of features may
        not exceed 2e11.
    y : array_like of shape (n,)
        Their labels, of 2 to 5000 classes.
    norm : {"linf", "l2"}
        The norm that measures distance.

    Returns
    -------
    Separation

    Examples
    --------
    >>> found = class_separation([[0, 0], [3, 4], [6, 8]], ["a", "b", "b"], norm="l2")
    >>> found.minimum, found.distances
    (5.0, array([ 5.,  5., 10.]))
    """
    order = _ORDER[choice(norm, "norm", NORMS)]
    rows = examples(X)
    n = len(rows)
    classes, member = np.unique(labels(y, n), return_inverse=True)
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise ValueError(f"y must hold 2 to {_MAX_CLASSES} classes, not {len(classes)}")
    by_tree = rows[0].size <= _TREE_FEATURES and n >= _TREE_CLASS_ROWS * len(classes)
    if not by_tree and n * rows.size > _MAX_WORK:
        most = int((_MAX_WORK / rows[0].size) ** 0.5)
        raise ValueError(f"X has {n} rows, too many to compare in pairs; pass at most {most}")

    places, up = np.argsort(member, kind="stable"), safe_exponent(rows)
    rows = np.ldexp(rows.reshape(n, -1)[places], up)
    starts = np.searchsorted(member[places], np.arange(len(classes) + 1))
    nearest, between = np.full(n, np.inf), np.full((len(classes), len(classes)), np.inf)
    with progress("class_separation", int(starts[-2]), "rows") as show:
        search = _by_tree if by_tree else _by_pairs
        for k, (own, later) in enumerate(pairwise(starts[:-1])):
            to_class = np.full(n - later, np.inf)
            for done in search(rows[own:later], rows[later:], nearest[own:later], to_class, order):
                show(int(own + done * (later - own)))
            nearest[later:] = np.minimum(nearest[later:], to_class)
            between[k, k + 1 :] = np.minimum.reduceat(to_class, starts[k + 1 : -1] - later)
    np.fill_diagonal(between, 0)
    return Separation(
        minimum=float(np.ldexp(nearest.min(), -up)),
        distances=np.ldexp(nearest[np.argsort(places)], -up),
        classes=classes,
        between=np.ldexp(np.minimum(between, between.T), -up),
    )


def _by_pairs(
    a: Floats, b: Floats, from_a: Floats, from_b: Floats, order: float
) -> Iterator[float]:
    """Lower each row's entry to its distance from the other table. Yields the share done."""
    height = max(_BLOCK_CELLS // len(b), 1)
    for first in range(0, len(a), height):
        block = slice(first, first + height)
        gaps = cdist(a[block], b, "euclidean" if order == 2 else "chebyshev")
        np.minimum(from_a[block], gaps.min(axis=1), out=from_a[block])
        np.minimum(from_b, gaps.min(axis=0), out=from_b)
        yield first / len(a)


def _by_tree(a: Floats, b: Floats, from_a: Floats, from_b: Floats, order: float) -> Iterator[float]:
    """The same as `_by_pairs`."""
    for rows, others, least, before in (a, b, from_a, 0), (b, a, from_b, len(a)):
        # Equal rows cannot be split, and would make one leaf as large as all of them.
        tree = KDTree(np.unique(others, axis=0))
        for first in range(0, len(rows), _QUERIES):
            block = slice(first, first + _QUERIES)
            np.minimum(least[block], tree.query(rows[block], p=order)[0], out=least[block])
            yield (before + first) / (len(a) + len(b))
