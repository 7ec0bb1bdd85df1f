"""From the blocks that count to the standard that others must meet."""

from collections.abc import Sequence

import numpy as np

from robustcore._common.checks import Floats
from robustcore._running.blocks import DEVIATION, MEAN, WANDER, Block, pooled
from robustcore._running.past import Past
from robustcore._scores.rows import products

# With fewer blocks, nothing is known of how they vary.
_FEWEST_BLOCKS = 6
# The calmest three quarters of Gaussian draws show 0.37 of their variance.
_CALM_SHARE, _CALM_TO_ALL = 0.75, 3.0


@np.errstate(all="ignore")
def past_of(blocks: Sequence[Block]) -> Past:
    whole = pooled(blocks)
    deviation = whole.cells[DEVIATION]
    if len(blocks) < _FEWEST_BLOCKS or not (varies := deviation > 0).any():
        return Past(whole)
    offsets = np.array([block.cells[MEAN] for block in blocks]) - whole.cells[MEAN]
    offsets = offsets[:, varies] / deviation[varies]
    sizes, batches = np.array([(block.size, block.batches) for block in blocks]).T[..., None]
    squares = products(*[offsets * np.sqrt(sizes)] * 2).astype(np.float64)

    # One bad batch that slipped in must not pass for wander, and so open the door to the next.
    calm = np.argsort(squares.diagonal(), kind="stable")[: round(_CALM_SHARE * len(blocks))]
    offsets = offsets[calm] - np.average(offsets[calm], 0, sizes[calm, 0])
    beyond_chance = ((offsets**2 - 1 / sizes[calm]) * batches[calm]).mean(axis=0).clip(0)
    most = np.sqrt(whole.chance / whole.weight + _CALM_TO_ALL * beyond_chance) * deviation[varies]
    whole.cells[WANDER, varies] = np.minimum(whole.cells[WANDER, varies], most)
    return Past(whole, _freedom(squares, int(varies.sum())))


def _freedom(squares: Floats, columns: int) -> float:
    """From the inner products of the blocks' offsets, which vanish for many independent columns."""
    relative = squares / squares.diagonal().mean()
    np.fill_diagonal(relative, 0)
    overlap = np.sum(relative**2) / (squares.size - len(squares))
    return float(np.clip(1 / overlap, 1, columns)) if overlap > 0 else 1.0
