"""How the list of blocks stays short."""

import numpy as np

from robustcore._running.blocks import MEAN, Block, pooled
from robustcore._running.past import Past

MOST_KEPT, MOST_DISSENTING = 72, 24
# A pooled block holds at most this share of the weight, so that it can still be outvoted.
_LARGEST_SHARE = 1 / 16
# Of dissenters that agree with no other, this many of the heaviest and of the newest are kept.
_HEAVIEST, _NEWEST = 8, 4


def compacted(blocks: list[Block], past: Past, half_life: float | None) -> list[Block]:
    """The same rows in fewer blocks, but for stray dissenters, which are forgotten."""
    kept = [block for block in blocks if block.kept and not block.trusted]
    others = [block for block in blocks if not block.kept and not block.trusted]
    return [
        *(block for block in blocks if block.trusted),
        *(_runs(kept, half_life) if len(kept) > MOST_KEPT else kept),
        *(_parties(others, past) if len(others) > MOST_DISSENTING else others),
    ]


def _runs(blocks: list[Block], half_life: float | None) -> list[Block]:
    """Neighbours in time are pooled, but not across a half-life, as they will expire together."""
    most = _LARGEST_SHARE * sum(block.weight for block in blocks)
    if half_life is not None:
        blocks = sorted(blocks, key=lambda block: block.weight / block.rows)
    runs: list[list[Block]] = []
    weight = np.inf
    for block in blocks:
        weight += block.weight
        if weight > most or (half_life is not None and _is_far_older(runs[-1][0], block)):
            runs.append([])
            weight = block.weight
        runs[-1].append(block)
    return [pooled(run) for run in runs]


def _is_far_older(old: Block, new: Block) -> bool:
    return 2 * old.weight / old.rows < new.weight / new.rows


@np.errstate(all="ignore")
def _parties(blocks: list[Block], past: Past) -> list[Block]:
    """Dissenters are pooled if they lie nearer to each other than to the past."""
    offsets = (np.array([block.cells[MEAN] for block in blocks]) - past.mean) * past.frame[1]
    offsets = offsets.clip(-1e100, 1e100)
    far, free = (offsets**2).sum(axis=1), np.ones(len(blocks), bool)
    parties = []
    for k in reversed(range(len(blocks))):
        if free[k]:
            members = free & (((offsets - offsets[k]) ** 2).sum(axis=1) <= np.minimum(far, far[k]))
            members[k] = True
            parties.append(pooled([blocks[i] for i in np.flatnonzero(members)]))
            free &= ~members
    heaviest = sorted(parties[_NEWEST:], key=lambda block: -block.weight)[:_HEAVIEST]
    return [*heaviest, *reversed(parties[:_NEWEST])]
