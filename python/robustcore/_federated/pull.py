"""Bounds on how far a client moves the result, whatever is known of it."""

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.evidence import Round
from robustcore._federated.layers import cosines, lengths, median, ramp, weighted_sum

# In median distances from the centre: the pull of a newcomer, and the most that can be earned. A
# client's pull may also be this many times what it steadily was. One that alone holds a class of
# digits needs about 10.
ROOM, WIDEST = 1.5, 12.0
# The part of a client's reach that each round replaces.
GROWTH = 0.8
# The earned pull of all clients together, for each voter: two in twenty can have about 10.
BUDGET = 0.8
# Between these median distances, even a bounded say is taken away.
GROSS = (100.0, 200.0)
# Clients within this many median distances of each other did not train independently.
COPY = 0.1
# With very few cells that can be chance, which is held to about this for each client.
CHANCE_COPY = 1e-3
# In fewer cells than this, honest clients may well send the very same update.
FEWEST_CELLS = 8
COMPARED_AT_ONCE = 512


def bounded(records: np.ndarray, now: Round, distance: Floats, trust: Floats) -> Floats:
    """The weight that keeps each client within its pull.

    A client earns more by differing in the same way in each round, as a rare one does and as noise
    or a sudden blow does not.
    """
    earned = np.clip(ROOM * records["reach"], ROOM, WIDEST) - ROOM
    used = (np.clip(distance - ROOM, 0, earned) * trust).sum()
    radius = ROOM + earned * min(1, BUDGET * len(now.voters) / used)

    centre = now.usual(now.sketches)
    steadiness = cosines(now.sketches - centre, records["update"] - centre) * (records["seen"] > 0)
    reach = np.minimum(distance, radius) * np.maximum(steadiness, 0)
    records["reach"] += GROWTH * (reach - records["reach"])
    given, allowed = np.minimum(1, ROOM / distance), np.minimum(1, radius / distance)
    weights = given + (allowed - given) * _sparing(now, given * trust, (allowed - given) * trust)
    return weights * (1 - ramp(distance, *GROSS))


def _sparing(now: Round, given: Floats, earned: Floats) -> Floats:
    """The part of its earned weight that each client keeps, lest the round go backwards.

    Earned pull may cancel what the near clients ask for, as a rare client's does once training has
    settled. Steady opposition would earn enough to reverse it.
    """
    lead = weighted_sum(given * ~now.far, now.sketches)
    along = np.einsum("ij,j->i", now.sketches, lead / lengths(lead))
    against = np.fmax(-along, 0) * now.far
    spare = lengths(lead) - (given * against).sum()
    return np.where(against > 0, np.fmin(1, np.maximum(spare, 0) / (earned * against).sum()), 1)


def copies(sketches: Floats, voters: NDArray[np.intp], cells: int) -> Floats:
    """How many clients sent nearly the same update as each. They share one vote."""
    if cells < FEWEST_CELLS:
        return np.ones(len(sketches))
    offsets = sketches - median(sketches[voters])
    squares = lengths(offsets) ** 2
    near = min(COPY, (CHANCE_COPY / len(offsets)) ** (1 / cells))
    limits = near**2 * np.minimum(squares, median(squares[voters]))
    found = np.empty(len(offsets))
    for first in range(0, len(offsets), COMPARED_AT_ONCE):
        some = slice(first, first + COMPARED_AT_ONCE)
        gaps = squares[some, None] + squares - 2 * offsets[some] @ offsets.T
        found[some] = (np.abs(gaps) < limits[some, None]).sum(axis=1)
    return np.maximum(found, 1)
