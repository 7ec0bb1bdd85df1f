"""Each column's moments about its mean, for dense, sparse and chunked rows."""

from typing import Any, NamedTuple

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.chunks import Chunks, Frame
from robustcore._input.labels import Places
from robustcore._input.table import core_array
from robustcore._mean.powers import power_sums

# Offsets of these sizes have fourth powers that single precision can add up.
_SAFE = (1e-8, 1e8)
_BLOCK_CELLS = 1 << 17


class Moments(NamedTuple):
    """Arrays have a row for each group, and a column for each of the table's or one for all.

    A row's squared weight is its part in the mean's variance, so the powers are summed under it.
    """

    #: The sums of ``weight^2 * ((x - mean) / unit)^k``, for k from 1 to 4.
    powers: Floats
    unit: Floats
    #: The sums of ``weight^k``, for k from 0 to 5, over the cells that count.
    masses: Floats


def moments(
    rows: Any,
    means: Floats,
    weights: Floats,
    threads: int,
    groups: Places | None = None,
    left_out: np.ndarray | None = None,
) -> Moments:
    """`rows` are as the core reads them, and `means` has a row for each group."""
    if groups is not None:
        # A row in no group weighs nothing, and no group's weights are so small as to underflow.
        weights, groups = weights * (groups >= 0), groups.clip(0)
        whole = np.bincount(groups, weights, len(means))
        weights /= np.where(whole > 0, whole, 1)[groups]
    elif 0 < (heaviest := weights.max()) < 1:
        weights = weights / heaviest
    if left_out is not None and not left_out.any():
        left_out = None
    squares, unit = weights * weights, np.ones(means.shape)
    with np.errstate(all="ignore"):
        sums = _sums(rows, (means, unit), squares, threads, groups, left_out)
        reach = sums[4]
        if (unsafe := (reach > _SAFE[1]) | ((reach < _SAFE[0]) & (reach > 0))).any():
            unit = np.where(unsafe, reach.clip(1e-300, 1e300), 1)
            sums = _sums(rows, (means, 1 / unit), squares, threads, groups, left_out)
    return Moments(sums[:4], unit, _masses(weights, squares, groups, len(means), left_out))


def _sums(
    rows: Any,
    frame: Frame,
    weights: Floats,
    threads: int,
    groups: Places | None,
    left_out: np.ndarray | None,
) -> Floats:
    """The four sums of powers, and then a rough bound on the offsets."""
    if isinstance(rows, tuple):
        return _of_sparse(rows, frame, weights, groups)
    if not isinstance(rows, Chunks):
        return _of_dense(rows, (frame, threads), (weights, groups, left_out))[0]
    jobs = {
        i: tuple(None if each is None else each[part] for each in (weights, groups, left_out))
        for i, part in enumerate(rows.row_parts)
    }
    return rows.total(_of_dense, (frame, rows.threads), jobs)[0]


def _of_dense(chunk: np.ndarray, shared: tuple, own: tuple) -> tuple[Floats]:
    ((means, gain), threads), (weights, groups, left_out) = shared, own
    if groups is None and left_out is None:
        found = power_sums(chunk, (means[0], gain[0]), weights, threads)
        found[4] = np.maximum(-found[4], found[5]).clip(0)
        return (found[:5, None],)

    found, kept = np.zeros((5, *means.shape)), np.flatnonzero(weights)
    places = np.zeros(len(kept), np.intp) if groups is None else groups[kept]
    # NumPy sorts short integers by counting.
    order = np.argsort(places.astype(np.min_scalar_type(len(means))), kind="stable")
    step = max(_BLOCK_CELLS // chunk.shape[1], 1)
    with np.errstate(all="ignore"):
        for start in range(0, len(kept), step):
            some, owners = kept[order[start : start + step]], places[order[start : start + step]]
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            z = core_array(chunk[some]) - means[owners]
            z *= gain[owners]
            if left_out is not None:
                z[left_out[some]] = 0
            terms = z * weights[some, None]
            for sums in found[:4]:
                sums[owners[starts]] += np.add.reduceat(terms, starts)
                terms *= z
            found[4, owners[starts]] += np.add.reduceat(np.abs(z, out=z), starts)
    return (found,)


def _of_sparse(rows: tuple, frame: Frame, weights: Floats, groups: Places | None) -> Floats:
    (starts, columns, values, d), (means, gain), n = rows, frame, len(weights)
    stored, found = np.zeros(means.size), np.zeros((5, means.size))
    # A block's sums are as long as the result, so a block must be no shorter.
    step = max(max(_BLOCK_CELLS, means.size) * n // max(len(values), 1), 1)
    for first in range(0, n, step):
        ends = starts[first : first + step + 1]
        counts, entries = np.diff(ends), slice(ends[0], ends[-1])
        places, terms = columns[entries].astype(np.intp), weights[first:][:step].repeat(counts)
        if groups is not None:
            places += d * groups[first:][:step].repeat(counts)
        z = (values[entries] - means.ravel()[places]) * gain.ravel()[places]
        z[terms == 0] = 0
        stored += np.bincount(places, terms, means.size)
        for sums in found[:4]:
            terms *= z
            sums += np.bincount(places, terms, means.size)
        found[4] += np.bincount(places, np.abs(z), means.size)
    found, zero = found.reshape(5, *means.shape), -means * gain
    whole = _by_group(weights, groups, len(means))[:, None]
    zeros = whole - stored.reshape(means.shape)
    # What is left of a full column is rounding.
    zeros[zeros < 1e-12 * whole] = 0
    found[4] += np.abs(zero) * (zeros > 0)
    for sums in found[:4]:
        zeros *= zero
        sums += zeros
    return found


def _masses(
    weights: Floats, squares: Floats, groups: Places | None, count: int, left_out: np.ndarray | None
) -> Floats:
    if groups is None and left_out is None and (weights == squares).all():
        return np.full((6, 1, 1), weights.sum())
    found, terms = [], (weights > 0).astype(np.float64)
    for _ in range(6):
        found.append(_by_group(terms, groups, count)[:, None])
        terms *= weights
    if left_out is None:
        return np.array(found)
    (rows, columns), d = np.nonzero(left_out), left_out.shape[1]
    places = columns if groups is None else columns + d * groups[rows]
    lost = [(weights[rows] > 0) * weights[rows] ** k for k in range(6)]
    return found - np.reshape([np.bincount(places, own, count * d) for own in lost], (6, count, d))


def _by_group(values: Floats, groups: Places | None, count: int) -> np.ndarray:
    return values.sum(keepdims=True) if groups is None else np.bincount(groups, values, count)
