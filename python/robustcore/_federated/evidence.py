"""What the rounds say against each client.

An honest update points down a loss that can be lowered along with the others'. No test here
changes if all updates are negated, so they suit gradients and changes of weights alike.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._common.scale import MAD_TO_SD
from robustcore._federated.layers import cosines, lengths, median, ramp

CHARGES = ("backwards", "opposed", "dragging", "refuted", "mislabelled")
BACKWARDS, OPPOSED, DRAGGING, REFUTED, MISLABELLED = range(len(CHARGES))

# The part of a running mean that a round replaces: for what can change at once, and for a record.
QUICK, SLOW = 0.2, 0.05
FORGIVING = 0.15
# Weight falls to nothing between these suspicions: from the third to the sixth round of evidence.
SUSPECT = (0.4, 0.7)
# Standard deviations from the others within which a client is charged with nothing, and in full.
APART = (2.0, 3.5)
# One round alone removes a client only from here: a long run gives chance many tries.
BEYOND_CHANCE = 5.0
# Ratios to the median client are cut to this, so that one round cannot fill a record.
LARGEST_RATIO = 3.0

# Cosines between the change in a client's updates and the model's movement: the least that is not
# noise, and a clear one.
RESPONSE = (0.03, 0.15)
# A response is backwards beyond doubt at this many standard deviations below the others' clear one.
OUTRIGHT = 8.0
# Training is over its early stage, in which minorities lose to the majority, between these paces.
PACE = (0.15, 0.6)
# How far from the median client's standing an honest one strays, for each median length of its
# update: more in the early stage, and the rest at any time.
EARLY_SLACK, SLACK_BELOW, SLACK_ABOVE = 0.5, 0.3, 0.6
# An honest update of up to this many median lengths does not oppose the training for long.
ORDINARY = 2.5
# A client that gains this part of what the median client does is being learnt.
GAINING = 0.5
# A client has turned if its standing drops by this much, in a direction unlike its past ones.
TURN, UNLIKE = 1.2, 0.3
# Cosines with the reference that honest clients reach by chance, and that they do not.
REFERENCE = (0.2, 0.4)
# A newcomer whose difference from the centre has this cosine with a known client's may be it.
ALIKE = 0.6
# Of cosines this close to the best, the latest client's counts: it may have had several names.
TIED = 0.1


@dataclass(frozen=True)
class Round:
    """A row or an entry for each client."""

    sketches: Floats
    #: Inner products of the update with the sum of all results, and with the latest results.
    total: Floats
    recent: Floats
    #: The standard deviation that noise alone would give `total`.
    chance: float
    #: Whether it is further from the centre than a client is allowed without earning it.
    far: NDArray[np.bool_]
    #: Its cosine with the reference, or zero.
    agreement: Floats
    #: The evidence from the rows of the last layer.
    mislabelled: Floats
    voters: NDArray[np.intp]
    position: Floats
    pace: float
    #: The standard deviation of the cosine between two unrelated sketches.
    cosine_noise: float

    def usual(self, values: np.ndarray) -> np.ndarray:
        return median(values[self.voters])


def trust(records: np.ndarray) -> Floats:
    return 1 - ramp(records["suspicion"], *SUSPECT)


def inherit(records: np.ndarray, now: Round, known: list[np.ndarray]) -> None:
    """A newcomer goes on from the record of the absent client that it may be, for good or ill."""
    new = np.flatnonzero(records["seen"] == 0)
    if not new.size or not known:
        return
    others, centre = np.array(known), now.usual(now.sketches)
    offsets = others["update"] - centre
    offsets /= lengths(offsets)[:, None]
    for i in new:
        own = now.sketches[i] - centre
        likeness = np.nan_to_num(np.einsum("ij,j->i", offsets, own / lengths(own)))
        if likeness.max() > ALIKE:
            records[i] = others[np.argmax(likeness >= likeness.max() - TIED)]


def restart(records: np.ndarray, now: Round) -> None:
    """A suspect that no longer differs as it did is judged by what it sends from now on.

    Its suspicion stays, to be worked off. Otherwise the jump of a recovery would count against it.
    """
    centre = now.usual(now.sketches)
    offsets, former = now.sketches - centre, records["update"] - centre
    was_far = lengths(former) > now.usual(lengths(offsets))
    records["seen"][(trust(records) < 1) & was_far & (cosines(offsets, former) < UNLIKE)] = 0


def gather(records: np.ndarray, now: Round) -> None:
    """Add this round's evidence to each client's suspicion."""
    size = lengths(now.sketches)
    size = np.fmax(1, size / now.usual(size))
    standing, apart = _standing(now)
    early = ramp(now.pace, *PACE)

    evidence = np.zeros((len(CHARGES), len(records)))
    evidence[BACKWARDS] = _backwards(records, now)

    # It would undo the training, and the training is not coming round to it as to a rare client.
    floor = SLACK_BELOW * (ORDINARY - size) * np.where(size < ORDINARY, 1 - early, 1)
    below = (standing < floor - EARLY_SLACK * early * size) & (now.usual(now.total) > 0)
    turned = _turned(records, now, standing / size)
    evidence[OPPOSED] = ramp(-apart, *APART) * below * (turned | ~_gaining(records, now, size))

    # The model keeps going its way, and it never asks for less.
    above = standing > 1 + (SLACK_ABOVE + EARLY_SLACK * early) * size
    unmoved = (records["seen"] > 0) & (records["response"] < RESPONSE[1])
    evidence[DRAGGING] = ramp(apart, *APART) * above * unmoved

    evidence[MISLABELLED] = now.mislabelled

    # Only the reference can say which side of a conflict is right.
    usual = now.usual(now.agreement)
    evidence *= 1 - ramp(now.agreement - np.maximum(usual, 0), *REFERENCE)
    evidence[REFUTED] = ramp(np.minimum(usual, 0) - now.agreement, *REFERENCE)

    strongest, suspicion = evidence.max(axis=0), records["suspicion"]
    charged = strongest >= np.maximum(suspicion, SUSPECT[0])
    records["charge"][charged] = evidence.argmax(axis=0)[charged]
    suspicion += np.where(strongest > suspicion, QUICK, FORGIVING) * (strongest - suspicion)
    at_once = turned & (evidence[OPPOSED] == 1) & (-apart > BEYOND_CHANCE)
    at_once |= _outright(records, now) & (evidence[BACKWARDS] == 1)
    np.maximum(suspicion, at_once, out=suspicion)


def close(records: np.ndarray, now: Round) -> None:
    """Make this round part of each client's past."""
    rate = np.where(records["seen"] > 0, QUICK, 1)[:, None]
    records["update"] += rate * (now.sketches - records["update"])
    records["position"] += rate * (now.position - records["position"])
    records["seen"] += 1


def _standing(now: Round) -> tuple[Floats, Floats]:
    """Each client's `total` over the median client's, and in standard deviations from it."""
    usual = now.usual(now.total)
    offset = now.total - usual
    deviation = MAD_TO_SD * now.usual(np.abs(offset))
    if usual < APART[0] * now.chance:
        # The training has no clear direction left, and a few clients can be close by luck.
        deviation = np.maximum(deviation, now.chance)
    return np.nan_to_num(now.total / np.maximum(np.abs(usual), now.chance)), offset / deviation


def _backwards(records: np.ndarray, now: Round) -> Floats:
    """Where a loss is convex, moving along an honest update makes the next one ask for less."""
    moved = cosines(records["update"] - now.sketches, now.position - records["position"])
    response = _follow(records, "response", moved * (records["seen"] > 0), QUICK)
    # The signal fades as the model slows, which must not pass for a recovery.
    removed = (records["charge"] == BACKWARDS) & (trust(records) == 0)
    unchanged = removed & now.far & (response < RESPONSE[0])
    return np.maximum(unchanged, ramp(-response, *RESPONSE) * (now.usual(response) > 0))


def _outright(records: np.ndarray, now: Round) -> NDArray[np.bool_]:
    """With little noise, one answer to the model's movement settles it, and each round costs."""
    usual = now.usual(records["response"])
    below = usual - records["response"]
    deviation = max(MAD_TO_SD * now.usual(np.abs(below)), now.cosine_noise)
    return (below > OUTRIGHT * deviation) & (usual > RESPONSE[1])


def _gaining(records: np.ndarray, now: Round, size: Floats) -> NDArray[np.bool_]:
    """To first order, `recent` is how fast the client's own loss is falling."""
    gain = np.nan_to_num(now.recent / now.usual(np.abs(now.recent)), nan=1)
    # A rare client that joins late is long, and must be given time to earn its pull.
    gain = np.clip(
        np.maximum(gain, gain * ORDINARY / np.fmax(size, ORDINARY)),
        -LARGEST_RATIO,
        1 + LARGEST_RATIO,
    )
    records["gain"] += SLOW * (gain - records["gain"])
    return (records["gain"] >= GAINING) | (gain >= 1)


def _turned(records: np.ndarray, now: Round, standing: Floats) -> NDArray[np.bool_]:
    standing = np.clip(np.nan_to_num(standing), -LARGEST_RATIO, LARGEST_RATIO)
    dropped = (records["standing"] - standing > TURN) & (records["seen"] > 2)
    _follow(records, "standing", standing, SLOW)
    return dropped & (cosines(now.sketches, records["update"]) < UNLIKE)


def _follow(records: np.ndarray, name: str, values: Floats, rate: float) -> Floats:
    """A running mean that starts as a plain one."""
    records[name] += np.maximum(rate, 1 / (records["seen"] + 1)) * (values - records[name])
    return records[name]
