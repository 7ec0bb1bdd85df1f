"""The weighing of one round: who votes, and what each client weighs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated import classes, evidence, impression, minority, pull
from robustcore._federated.layers import SKETCH, Layer, Map, cosines, lengths, median
from robustcore._federated.memory import Course
from robustcore._federated.screen import FEWEST_JUDGED
from robustcore._federated.survey import Survey, abstentions, joined, sketch, survey

# Most of a round is not believed if it is this many times as long as updates have been.
SURGE = 5.0
# A sketch is remembered at no more than this many median lengths, so that a blow is soon forgotten.
LONGEST_REMEMBERED = 30.0
# A reference is set aside if its cosine with the median client is below this.
DISAGREEING = -0.5


@dataclass(frozen=True)
class Sent:
    """The arrays by which the clients are compared, without the cells that few of them train."""

    names: list[str]
    shapes: list[tuple[int, ...]]
    layers: list[Layer]
    asides: dict[int, minority.Aside]
    #: What the clients started from, or None for each array if they sent changes.
    origins: list[np.ndarray | None]
    #: False while the updates may be whole weights with no origin.
    known: bool
    reference: list[np.ndarray] | None


@dataclass
class Verdict:
    weights: Floats
    reasons: list[str]
    #: The clients that set the centre and the scale.
    voters: NDArray[np.intp]
    sketches: Floats
    #: The length of the median update.
    length: float
    #: For each array, its centre and spread. Empty if too few clients could vote.
    holds: Sequence[tuple[np.ndarray, float]] = field(default_factory=list)
    #: For each array that is set aside, the longest change that each of its trainers may make.
    limits: dict[int, Floats] = field(default_factory=dict)
    reference_disagrees: bool = False


@np.errstate(all="ignore")
def judge(
    sent: Sent,
    records: np.ndarray,
    absent: list[np.ndarray],
    course: Course,
    most_removed: int,
    seed: int,
    each: Map,
) -> Verdict:
    """It brings `records` up to date."""
    parts = sketch(sent.layers, seed, sent.origins, each)
    sketches = joined(parts)
    trust, length = trusted(records, most_removed), lengths(sketches)
    heard = trust > 0
    usual_length = float(median(length[heard])) if heard.any() else course.usual_length
    surging = _surging(length, heard, course.usual_length)
    believed = np.where(surging, 0.0, 1.0)
    voters = _voters(heard & ~surging)
    if len(voters) < FEWEST_JUDGED:
        reasons = _reasons(records, trust, {"surge": believed})
        return Verdict(trust * believed, reasons, voters, sketches, usual_length)

    # Among whole weights, zeros are no abstention.
    excused = abstentions(parts) & sent.known
    found = survey(parts, voters, course.moves, excused, each)
    sketches = joined(parts, found.damping, excused)
    cells = sum(part.size for part in parts)
    limits, by_layer = _with_minorities(sent, found, course, lengths(sketches), cells, voters)
    whole = found.distance / found.allowance
    distance = np.nan_to_num(np.maximum(whole, by_layer.max(axis=0)), nan=math.inf)
    agreement = np.zeros(len(records))
    if sent.reference is not None:
        reference = sketch([[cells] for cells in sent.reference], seed, sent.origins)
        agreement = cosines(sketches, joined(reference, found.damping))
    disagrees = bool(median(agreement[voters]) < DISAGREEING)
    now = evidence.Round(
        _shortened(sketches, voters),
        total=found.products[0],
        recent=found.products[1],
        chance=float(found.chance[0]),
        far=distance > pull.ROOM,
        agreement=agreement * (not disagrees),
        mislabelled=_mislabelled(sent, course, voters, not disagrees),
        voters=voters,
        position=course.position,
        pace=course.pace,
        cosine_noise=min(cells, SKETCH) ** -0.5,
    )
    evidence.inherit(records, now, absent)
    evidence.restart(records, now)
    evidence.gather(records, now)
    trust = trusted(records, most_removed)
    if course.steps:
        bound = pull.bounded(records, now, distance, trust)
    else:
        broad = impression.broad_distance(sent.layers, found, voters)
        bound = impression.weights(distance, broad, len(voters), cells)
    factors = {
        "surge": believed,
        "far": bound,
        "copy": 1 / pull.copies(now.sketches, voters, cells),
    }
    evidence.close(records, now)

    reasons = _reasons(records, trust, factors)
    for i in np.flatnonzero(by_layer.max(axis=0) > whole):
        if reasons[i] == "far":
            reasons[i] = f"far in {sent.names[by_layer[:, i].argmax()]}"
    weights = trust * np.prod(list(factors.values()), axis=0)
    holds = list(zip(found.centres, found.spreads, strict=True))
    return Verdict(weights, reasons, voters, sketches, usual_length, holds, limits, disagrees)


def _with_minorities(
    sent: Sent, found: Survey, course: Course, length: Floats, cells: int, voters: NDArray[np.intp]
) -> tuple[dict[int, Floats], Floats]:
    """The limits on the cells set aside, and each client's distance in each array with them."""
    from_centre = np.nan_to_num(found.distance * found.typical)
    speed = course.top_speed
    limits = minority.limits(sent.asides, cells, length, from_centre, voters, sent.known, speed)
    aside = minority.distances(sent.asides, limits, found.layer_distances.shape)
    return limits, np.maximum(found.layer_distances, aside)


def _mislabelled(sent: Sent, course: Course, voters: NDArray[np.intp], believed: bool) -> Floats:
    found = np.zeros(len(sent.layers[0]))
    for k, layer in enumerate(sent.layers):
        reference = sent.reference[k] if sent.reference and believed else None
        if course.steps or reference is not None:
            total, origin = course.moves[k][0], sent.origins[k]
            own = classes.mislabelled(layer, sent.shapes[k], origin, total, reference, voters)
            found = np.maximum(found, own)
    return found


def trusted(records: np.ndarray, most_removed: int) -> Floats:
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
