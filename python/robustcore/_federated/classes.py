"""Flipped labels, as the rows of a classifier's last layer show them.

With many classes, each client's update is nearly at right angles to every other's, honest or not.
But within the row of one class, honest clients all ask for what that class looks like, and one with
flipped labels asks for what another class looks like.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.layers import Layer, lengths, median, ramp, working_dtype

# In fewer classes or features, the whole update shows as much, and the rows' cosines are chance.
FEWEST = 8
# Under a softmax, the rows of a change sum to zero. This is the most that their sum may have of
# their squared length, and the number of features in which that is tried.
BALANCED, TRIED = 0.1, 8
ROUNDING = 1e-6
# Only a client's longest rows are compared with all others.
MOST_ROWS = 64
# No row counts for more of a client than this, as a rare class that is not yet learnt fills one.
LARGEST_PART = 0.25
# A rival counts in full if it gives a row this much of what the client does.
RIVALLING = 0.5
# Honest clients reach this many times the median client's confusion. Beyond that, the excess that
# is no evidence and that is full evidence, against the training and against the reference.
USUAL = 2.5
EXCESS, EXCESS_OF_REFERENCE = (0.02, 0.05), (0.05, 0.15)


def mislabelled(
    layer: Layer,
    shape: Sequence[int],
    origin: np.ndarray | None,
    total: np.ndarray,
    reference: np.ndarray | None,
    voters: NDArray[np.intp],
) -> Floats:
    """From 0 to 1 for each client, and 0 unless the array has a row for each class.

    `total` is the sum of all results so far.
    """
    evidence = np.zeros(len(layer))
    axis = _class_axis([layer[i] for i in voters], shape, origin)
    if axis is None:
        return evidence

    def rows(cells: np.ndarray, origin: np.ndarray | None = origin) -> np.ndarray:
        change = cells if origin is None else cells - origin
        return np.moveaxis(change.reshape(_matrix(shape)), axis, 0)

    dtype = working_dtype(layer)
    learnt = _directions(rows(total, None))
    trusted = None if reference is None else _directions(rows(reference))
    parts, fit, confusion, disputed = np.zeros((4, len(layer), len(learnt)))
    for i, cells in enumerate(layer):
        own = rows(cells)
        size = np.sqrt(np.einsum("ij,ij->i", own, own, dtype=dtype, casting="same_kind"))
        parts[i] = np.nan_to_num((size / lengths(size)) ** 2)
        longest = np.argsort(-parts[i], kind="stable")[:MOST_ROWS]
        asked = np.nan_to_num(own[longest] / size[longest, None], copy=False).astype(np.float32)
        fit[i, longest], confusion[i, longest] = _compared(asked, longest, learnt)
        if trusted is not None:
            disputed[i, longest] = _compared(asked, longest, trusted)[1]

    counted = np.minimum(parts, LARGEST_PART)
    confusion = np.minimum(confusion, _rivalry(parts, fit, confusion > 0, voters))
    evidence = _excess((counted * confusion).sum(axis=1), voters, EXCESS)
    if reference is not None:
        # A class that the reference lacks has a short row.
        size = lengths(rows(reference))
        held = np.nan_to_num(np.minimum(1, size / median(size)) ** 2)
        against = _excess((counted * held * disputed).sum(axis=1), voters, EXCESS_OF_REFERENCE)
        evidence = np.maximum(evidence, against)
    return evidence


def _matrix(shape: Sequence[int]) -> tuple[int, ...]:
    """A 1 x 1 convolution is a matrix too."""
    return tuple(length for length in shape if length > 1)


def _class_axis(layer: Layer, shape: Sequence[int], origin: np.ndarray | None) -> int | None:
    matrix = _matrix(shape)
    if len(matrix) != 2 or min(matrix) < FEWEST:
        return None
    found = []
    for axis in 0, 1:
        some = slice(None, None, matrix[1 - axis] // TRIED)
        tried = (some, slice(None)) if axis else (slice(None), some)
        changes = np.array([cells.reshape(matrix)[tried] for cells in layer], np.float64)
        changes -= 0 if origin is None else origin.reshape(matrix)[tried]
        imbalance = (changes.sum(axis=1 + axis) ** 2).sum(axis=1) / (changes**2).sum(axis=(1, 2))
        found.append((np.maximum(median(imbalance), ROUNDING), matrix[axis], axis))
    # Normalised features sum to about zero too.
    return min((each for each in found if each[0] < BALANCED), default=[None])[-1]


def _directions(rows: np.ndarray) -> np.ndarray:
    return np.nan_to_num((rows / lengths(rows)[:, None]).astype(np.float32))


def _compared(
    asked: np.ndarray, places: NDArray[np.intp], known: np.ndarray
) -> tuple[Floats, Floats]:
    """Each row's cosine with its own class, and by how much it is more like another.

    A row that nobody holds is only ever pushed down, so its first holder opposes it outright. That
    is no confusion.
    """
    cosines = asked @ known.T
    own = cosines[np.arange(len(places)), places]
    return np.maximum(own, 0), np.maximum(cosines.max(axis=1) - np.abs(own), 0)


def _rivalry(
    parts: Floats, fit: Floats, wanted: NDArray[np.bool_], voters: NDArray[np.intp]
) -> Floats:
    """For the `wanted` rows, how much better the row suits another client that also holds it."""
    rivalry, their_parts, their_fit = np.zeros_like(parts), parts[voters], fit[voters]
    for i, rows in enumerate(wanted):
        holding = np.minimum(1, their_parts[:, rows] / (RIVALLING * parts[i, rows]))
        rivalry[i, rows] = (holding * (their_fit[:, rows] - fit[i, rows])).max(axis=0, initial=0)
    return rivalry


def _excess(confusion: Floats, voters: NDArray[np.intp], knots: tuple[float, float]) -> Floats:
    return ramp(confusion - USUAL * median(confusion[voters]), *knots)
