"""One round of an `Aggregator`: who votes, and what each client weighs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated import evidence, pull
from robustcore._federated.layers import cosines, lengths, median
from robustcore._federated.memory import Course
from robustcore._federated.screen import FEWEST_JUDGED
from robustcore._federated.survey import Sketched, joined, survey

# Most of a round is not believed if it is this many times as long as updates have been.
SURGE = 5.0
# A sketch is remembered at no more than this many median lengths, so that a blow is soon forgotten.
LONGEST_REMEMBERED = 30.0
# A reference is set aside if its cosine with the median client is below this.
DISAGREEING = -0.5


@dataclass
class Verdict:
    weights: Floats
    reasons: list[str]
    #: The clients that set the centre and the scale.
    voters: NDArray[np.intp]
    sketches: Floats
    #: The length of the median update.
    length: float
    #: For each array. Empty if too few clients could vote.
    spreads: Sequence[float] = field(default_factory=list)
    reference_disagrees: bool = False


@np.errstate(all="ignore")
def judge(
    parts: Sequence[Sketched],
    array_names: Sequence[str],
    reference: Sequence[Sketched] | None,
    records: np.ndarray,
    absent: list[np.ndarray],
    course: Course,
    most_removed: int,
) -> Verdict:
    """It brings `records` up to date."""
    sketches = joined(parts)
    trust, length = _trust(records, most_removed), lengths(sketches)
    heard = trust > 0
    usual_length = float(median(length[heard])) if heard.any() else course.usual_length
    surging = _surging(length, heard, course.usual_length)
    believed = np.where(surging, 0.0, 1.0)
    voters = _voters(heard & ~surging)
    if len(voters) < FEWEST_JUDGED:
        reasons = _reasons(records, trust, {"surge": believed})
        return Verdict(trust * believed, reasons, voters, sketches, usual_length)

    found = survey(parts, voters, course.moves)
    distance = np.nan_to_num(np.maximum(found.distance, found.layer_distance), nan=math.inf)
    sketches = joined(parts, found.damping)
    agreement = np.zeros(len(records))
    if reference is not None:
        agreement = cosines(sketches, joined(reference, found.damping))
    disagrees = bool(median(agreement[voters]) < DISAGREEING)
    now = evidence.Round(
        _shortened(sketches, voters),
        total=found.products[0],
        recent=found.products[1],
        chance=float(found.chance[0]),
        far=distance > pull.ROOM,
        agreement=agreement * (not disagrees),
        voters=voters,
        position=course.position,
        pace=course.pace,
    )
    evidence.inherit(records, now, absent)
    evidence.restart(records, now)
    evidence.gather(records, now)
    trust = _trust(records, most_removed)
    factors = {
        "surge": believed,
        "far": pull.bounded(records, now, distance, trust),
        "copy": 1 / pull.copies(now.sketches, voters, sum(part.size for part in parts)),
    }
    evidence.close(records, now)

    reasons = _reasons(records, trust, factors)
    for i in np.flatnonzero(found.layer_distance > found.distance):
        if reasons[i] == "far":
            reasons[i] = f"far in {array_names[found.oddest_layer[i]]}"
    weights = trust * np.prod(list(factors.values()), axis=0)
    return Verdict(weights, reasons, voters, sketches, usual_length, list(found.spreads), disagrees)


def _trust(records: np.ndarray, most_removed: int) -> Floats:
    trust = evidence.trust(records)
    most_suspect_first = np.argsort(-records["suspicion"], kind="stable")
    trust[most_suspect_first[most_removed:]] = 1
    return trust


def _surging(length: Floats, heard: NDArray[np.bool_], usual: float) -> NDArray[np.bool_]:
    """A few sampled clients can be mostly hostile, and then only earlier rounds give the scale.

    A minority is left to the round's own median. If all surge, the training itself has changed.
    """
    long = length > SURGE * usual
    return long & (usual > 0 and 0.5 * heard.sum() <= long[heard].sum() < heard.sum())


def _voters(believed: NDArray[np.bool_]) -> NDArray[np.intp]:
    """In a tiny round the others vote too, provided that they are outnumbered."""
    if FEWEST_JUDGED > believed.sum() > len(believed) / 2:
        return np.arange(len(believed))
    return np.flatnonzero(believed)


def _shortened(sketches: Floats, voters: NDArray[np.intp]) -> Floats:
    length = lengths(sketches)
    return sketches * np.fmin(1, LONGEST_REMEMBERED * median(length[voters]) / length)[:, None]


def _reasons(records: np.ndarray, trust: Floats, factors: dict[str, Floats]) -> list[str]:
    """For each client, whatever took the most of its weight."""
    table, names = np.array([trust, *factors.values()]), list(factors)
    return [
        "trusted" if least == 1 else names[row - 1] if row else evidence.CHARGES[charge]
        for least, row, charge in zip(
            table.min(axis=0), table.argmin(axis=0), records["charge"], strict=True
        )
    ]
