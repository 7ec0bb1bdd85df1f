"""Whether updates that come with no `start` are whole weights, which went on from the last result.

Whole weights keep the last result and add to it. Gradients and changes may resemble the last result
too, but they shrink as the model follows them, or else scatter about one place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from robustcore._common.checks import Floats
from robustcore._federated.layers import Layer, cosines, lengths, median, sampled, widening

SAMPLE = 1024
# The clients' distance from the last result, over their distance from zero. Below the first they
# are whole weights, or agree so closely that a bounded pull does little harm. Below the second they
# are if they wander or pile up, or were so before.
TIGHT, NEAR = 0.05, 0.7
# A centre wanders if it is this many standard errors from the first, and not on its way to zero.
WANDERED = 2.0
# The cosine with that way from which it is, within the reach of a gradient and beyond.
FADING = (0.3, 0.9)
# A network's gradients wander too, but their large cells are also their noisy ones.
COUPLED = 0.3
# Updates pile up if they have grown by this factor, beyond what their scatter has.
PILED = 1.4
# A few sampled clients may be mostly hostile, so a settled view changes only after some rounds.
SETTLED, PATIENCE = 10, 3


@dataclass
class Trail:
    """What earlier rounds say of the kind of the updates."""

    #: The last result, by the signatures of its arrays.
    last: dict[str, np.ndarray] = field(default_factory=dict)
    whole: bool = False
    #: For how many rounds in a row the updates have looked like the other kind.
    doubts: int = 0
    #: Of the first round's sample: the centre, and the median client's size and scatter.
    first_centre: Floats = field(default_factory=lambda: np.empty(0))
    first_size: float = 0.0
    first_scatter: float = 0.0

    def observe(self, layers: Sequence[Layer], last: Sequence[np.ndarray], rounds: int) -> None:
        """Bring `whole` up to date. `last` is empty before the first result."""
        rows = _sample(layers)
        if not (last and self.first_centre.size):
            self.first_centre = median(rows)
            differ = (rows != self.first_centre).sum(axis=0) >= len(rows) / 2
            varying = rows[:, differ if differ.any() else self.first_centre != 0]
            self.first_size, self.first_scatter = _size(varying), _size(varying - median(varying))
        if not last:
            return
        whole = self._looks_whole(rows, _sample([[cells] for cells in last])[0], rounds)
        self.doubts = 0 if whole == self.whole else self.doubts + 1
        if self.doubts >= (1 if whole and rounds < SETTLED else PATIENCE):
            self.whole, self.doubts = whole, 0

    def _looks_whole(self, rows: Floats, last: Floats, rounds: int) -> bool:
        moved = (rows != last).sum(axis=0) > len(rows) / 2
        if not moved.any():
            return self.whole
        rows, last, first = rows[:, moved], last[moved], self.first_centre[moved]
        if (rows == 0).sum(axis=0).max() > len(rows) / 2 and not self.whole:
            return False  # A weight does not return to exactly zero at most clients.
        centre, size, step = median(rows), _size(rows), _size(rows - last)
        scatter, drift = _size(rows - centre), centre - first
        error = median(lengths(rows - centre)) * math.sqrt(math.pi / len(rows))
        wanders = lengths(drift) > WANDERED * widening(len(drift)) * error
        wanders &= not _fading(first, centre) and _coupling(rows, centre) < COUPLED
        noisier = np.fmax(1, np.divide(scatter, self.first_scatter))
        # Weights that began at zero pile up at once. A network's gradients may swell later.
        piles_up = size > PILED * noisier ** (1 if rounds < SETTLED else 2) * self.first_size
        # Clients that agree exactly hide nobody.
        limit = NEAR if wanders or piles_up or self.whole else TIGHT * (scatter > 0)
        return bool(step < limit * size)


def _fading(first: Floats, centre: Floats) -> bool:
    """Whether the centre is on its way to zero.

    The gradient of a quadratic loss stays in the ball whose diameter runs from zero to the first.
    """
    inwards = -cosines(centre - first, first)
    return bool(inwards > FADING[int(cosines(centre - first, centre) > 0)])


def _coupling(rows: Floats, centre: Floats) -> float:
    """The rank correlation, over the cells, between their size and their scatter."""
    ranks = np.argsort(np.argsort([np.abs(centre), median(np.abs(rows - centre))], kind="stable"))
    return float(cosines(*(ranks - ranks.mean())))


def _sample(layers: Sequence[Layer]) -> Floats:
    total = sum(layer[0].size for layer in layers)
    parts = [sampled(layer, math.ceil(SAMPLE * layer[0].size / total)) for layer in layers]
    return np.hstack(parts, dtype=np.float64)


def _size(rows: Floats) -> float:
    """Of the median client's median cell, so that neither a loud client nor a loud array counts."""
    return float(median(median(np.abs(rows).T))) if rows.size else 0.0
