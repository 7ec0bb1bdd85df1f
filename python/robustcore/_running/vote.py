"""Which blocks count. The weightier half sets the standard, and all that meets it joins."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from robustcore._common.checks import Floats
from robustcore._running.blocks import DEVIATION, MEAN, Block
from robustcore._running.past import Past
from robustcore._running.standard import past_of

# Blocks that join widen the standard for the others, up to this many times.
_ROUNDS = 6
# Dissenters that are not gross stay if they hold this share, since neither part is then the body.
_LARGE_SHARE = 0.4
# Blocks that count are not outvoted by a margin of less than a few rows.
_TIE = 0.495
# The standard of the blocks that count holds against scattered dissent down to this share.
_INCUMBENT_SHARE = 1 / 3


def vote(blocks: Sequence[Block], votes: Floats, past: Past, spare_halves: bool) -> np.ndarray:
    """A mask of the blocks that are to count. Infinite `votes` belong to the reference."""
    was_kept = np.array([block.kept for block in blocks])
    anchored = np.isinf(votes)
    shares = anchored / anchored.sum() if anchored.any() else votes / votes.sum()
    kept = anchored if anchored.any() else _nearer_half(blocks, shares, was_kept)
    mixed = (kept & was_kept).any() and (kept & ~was_kept).any()
    if mixed and shares[was_kept].sum() >= _INCUMBENT_SHARE:
        newcomers = [block for block in _chosen(blocks, kept) if not block.kept]
        kept = kept & was_kept if past.block_excess(newcomers).max() > 1 else kept

    for _ in range(_ROUNDS):
        if kept.all():
            return kept
        past = past_of(_chosen(blocks, kept))
        if not (joining := past.admits(_chosen(blocks, ~kept))).any():
            break
        kept[np.flatnonzero(~kept)[joining]] = True
    if past.drifts and (was_kept & ~kept).any():
        _join_without_gap(blocks, past, kept, was_kept)
    if shares[was_kept & ~kept].sum() >= _TIE and was_kept[kept].all():
        return was_kept
    if spare_halves and shares[~kept].sum() >= _LARGE_SHARE:
        mild = ~kept & (past.block_excess(blocks) <= 1)
        kept |= mild & (shares[mild].sum() >= _LARGE_SHARE)
    return kept


@np.errstate(all="ignore")
def _join_without_gap(
    blocks: Sequence[Block], past: Past, kept: np.ndarray, was_kept: np.ndarray
) -> None:
    """The far end of a drift stays, as a tail does: each block is near one that counts."""
    offsets = (np.array([block.cells[MEAN] for block in blocks]) - past.mean) * past.frame[1]
    far = np.linalg.norm(offsets, axis=1)
    for k in np.argsort(far, kind="stable"):
        if was_kept[k] and not kept[k]:
            kept[k] = np.linalg.norm(offsets[kept] - offsets[k], axis=1).min() < far[k] / 2


def _chosen(blocks: Sequence[Block], mask: np.ndarray) -> list[Block]:
    return list(compress(blocks, mask))


@np.errstate(all="ignore")
def _nearer_half(blocks: Sequence[Block], shares: Floats, was_kept: np.ndarray) -> np.ndarray:
    """The blocks nearest to the median in mean and in spread, up to half of the votes."""
    # In a tie, what counts already wins, and then what came first.
    shares = shares * (1 + 1e-6 * was_kept - 1e-9 * np.arange(len(shares)))
    shares /= shares.sum()
    means, deviations = (np.array([b.cells[k] for b in blocks]) for k in (MEAN, DEVIATION))
    centre, unit = _median(means, shares), _median(deviations, shares)
    # A column that is constant in most blocks is measured by the others.
    scales = np.maximum(deviations, np.where(unit > 0, unit, deviations.max(axis=0)))
    distances = np.fmax(((means - centre) / scales) ** 2, 0).clip(0, 1e100).mean(axis=1)
    if (varies := unit > 0).any():
        distances += np.log(np.maximum(deviations[:, varies] / unit[varies], 1)).mean(axis=1) ** 2
    order, chosen = np.argsort(distances, kind="stable"), np.zeros(len(blocks), bool)
    chosen[order[: np.searchsorted(shares[order].cumsum(), 0.5) + 1]] = True
    return chosen


def _median(values: Floats, shares: Floats) -> Floats:
    """The weighted median of each column."""
    order, columns = np.argsort(values, axis=0), np.arange(values.shape[1])
    middle = np.count_nonzero(shares[order].cumsum(axis=0) < 0.5, axis=0)
    return values[order[middle, columns], columns]
