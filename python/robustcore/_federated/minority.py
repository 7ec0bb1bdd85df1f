"""Cells that only a minority of the clients train: an expert, a task's head, a rare embedding.

Most clients agree exactly on such cells, so they have no scale of their own, and would make all who
train them look far. They are set aside while the clients are weighed, and averaged afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._federated.combine import CELL_SLACK
from robustcore._federated.layers import (
    Layer,
    cell_medians,
    is_float,
    lengths,
    median,
    sampled,
    scattered,
    weighted_sum,
    widening,
)
from robustcore._federated.origin import TIGHT
from robustcore._federated.pull import ROOM
from robustcore._federated.screen import FEWEST_JUDGED
from robustcore._federated.survey import LAYER_SLACK

# Cells in which an array is probed. A smaller part than they can find weighs little in the array.
PROBE = 256
# If most clients agree on a cell, two of this many all but surely do.
GLANCED = 20
# A client's change here may be as long as the median client's whole update, but is allowed no less
# and no more than these multiples of that client's change in as many cells.
LOUDNESS = (2.0, 12.0)
# The rest may settle first, so the median update counts as at least this much of the top speed.
SLOWEST = 0.1


@dataclass(frozen=True)
class Aside:
    """The cells of one array on which most clients agree exactly."""

    cells: NDArray[np.bool_]
    #: What most clients sent there.
    base: np.ndarray
    #: The other clients, and a row of differences from `base` for each.
    trainers: NDArray[np.intp]
    changes: Floats

    @cached_property
    def touched(self) -> NDArray[np.intp]:
        return np.array([np.count_nonzero(row != 0) for row in self.changes], np.intp)

    @cached_property
    def lengths(self) -> Floats:
        return lengths(self.changes)


def set_aside(
    layers: Sequence[Layer],
    origins: Sequence[np.ndarray | None],
    before: Sequence[np.ndarray | None],
    longest: float,
    heard: NDArray[np.intp],
) -> tuple[list[Layer], dict[int, Aside]]:
    """The layers as if nobody had trained a minority's cells, and those cells by layer.

    Most of a sampled round may be hostile. So what most agree on must be no change, or be within
    `longest` of what was there `before`.
    """
    rest, asides, untouched = list(layers), {}, []
    for k, (layer, origin, former) in enumerate(zip(layers, origins, before, strict=True)):
        if (aside := _find(layer, origin, heard)) is None:
            continue
        unchanged = np.zeros_like(layer[0]) if origin is None else origin
        as_started = np.array_equal(aside.base, unchanged[aside.cells])
        if as_started or former is None or lengths(aside.base - former[aside.cells]) <= longest:
            asides[k], rest[k] = aside, _without(layer, aside, unchanged, as_started)
        if as_started:
            untouched.append(k)
    if sum(aside.cells.all() for aside in asides.values()) == len(layers):
        trainers = np.concatenate([aside.trainers for aside in asides.values()])
        if np.isin(heard, trainers).sum() <= len(heard) / 2:
            # Most clients agree on everything, so their common change is the only scale there is.
            asides = {k: asides[k] for k in untouched}
            rest = [rest[k] if k in asides else layer for k, layer in enumerate(layers)]
    return rest, asides


def _without(layer: Layer, aside: Aside, unchanged: np.ndarray, as_started: bool) -> Layer:
    if aside.cells.all():
        return [unchanged] * len(layer)
    rest = list(layer)
    for i in aside.trainers if as_started else range(len(layer)):
        rest[i] = np.where(aside.cells, unchanged, layer[i])
    return rest


def _find(layer: Layer, origin: np.ndarray | None, heard: NDArray[np.intp]) -> Aside | None:
    voters = [layer[i] for i in heard]
    if not is_float(layer) or len(voters) < FEWEST_JUDGED:
        return None
    glance = np.sort(sampled([voters[i] for i in scattered(len(voters), GLANCED)], PROBE), axis=0)
    if not (glance[1:] == glance[:-1]).any():
        return None
    probe = sampled(voters, PROBE)
    centre = median(probe)
    agreed = (probe == centre).sum(axis=0) > len(voters) / 2
    if not agreed.any() or (probe != centre)[:, agreed].any(axis=1).sum() >= len(voters) / 2:
        return None

    unchanged = np.zeros_like(layer[0]) if origin is None else origin
    as_started = np.array_equal(sampled([unchanged], PROBE)[0, agreed], centre[agreed])
    base = unchanged if as_started else cell_medians(voters)
    votes = np.zeros(base.size, np.min_scalar_type(len(voters)))
    for values in voters:
        votes += values == base
    cells = votes > len(voters) // 2
    trains = np.array([((values != base) & cells).any() for values in layer])
    if trains[heard].sum() >= len(voters) / 2:
        return None  # A sparse array, in which each client has cells of its own.

    trainers, base = np.flatnonzero(trains), base[cells]
    changes = np.empty((len(trainers), base.size))
    for row, i in zip(changes, trainers.tolist(), strict=True):
        np.subtract(layer[i][cells], base, out=row, dtype=np.float64)
    return Aside(cells, base, trainers, changes)


def limits(
    asides: dict[int, Aside],
    cells: int,
    length: Floats,
    distance: Floats,
    voters: NDArray[np.intp],
    known: bool,
    top_speed: float,
) -> dict[int, Floats]:
    """For each array's trainers, how long a change may be. No minority can raise these.

    `length` and `distance` are each client's from zero and from the centre, in the rest of its
    `cells`. Until the kind of the updates is `known`, they may be whole weights,
    whose length says nothing of how much they changed.
    """
    if known:
        length = np.maximum(length, SLOWEST * top_speed)
    else:
        length = np.minimum(length, distance / TIGHT if at_zero(asides) else distance)
    counts = np.full(len(length), cells - sum(aside.base.size for aside in asides.values()))
    for aside in asides.values():
        length[aside.trainers] = np.hypot(length[aside.trainers], aside.lengths)
        counts[aside.trainers] += aside.touched
    whole, per_cell = median(length[voters]), median((length / np.sqrt(counts.clip(1)))[voters])
    return {
        k: ROOM * np.clip(whole, *np.outer(LOUDNESS, per_cell * np.sqrt(aside.touched)))
        for k, aside in asides.items()
    }


def at_zero(asides: dict[int, Aside]) -> bool:
    """Whether most clients sent zeros in the cells that others train, as they would in changes."""
    return not any(aside.base.any() for aside in asides.values() if aside.trainers.size)


def distances(asides: dict[int, Aside], limit: dict[int, Floats], shape: tuple[int, int]) -> Floats:
    """For each array and client, in median distances. Shortening a change is mostly enough."""
    found = np.zeros(shape)
    for k, aside in asides.items():
        found[k, aside.trainers] = aside.lengths / limit[k] / LAYER_SLACK
    return found


def average(aside: Aside, limit: Floats, shares: Floats) -> Floats:
    """The mean under `shares`, with each trainer held within its `limit` and near the others."""
    heard = shares[aside.trainers] > 0
    if not heard.any():
        return aside.base
    changes, limit = aside.changes[heard], limit[heard]
    largest = (CELL_SLACK * limit / np.sqrt(aside.touched[heard]))[:, None]
    changes *= np.fmin(1, limit / aside.lengths[heard])[:, None]
    np.clip(changes, -largest, largest, out=changes)
    shares, offset = shares[aside.trainers][heard], np.zeros(aside.base.size)
    if len(changes) >= FEWEST_JUDGED:
        # The hostile may be most of the trainers, so this costs a client nothing in other arrays.
        centre = cell_medians(list(changes))
        changes -= centre
        distance, offset = lengths(changes), shares.sum() * centre
        radius = ROOM * LAYER_SLACK * widening(centre.size) * median(distance)
        shares = shares * np.fmin(1, radius / distance)
    mean = aside.base + (offset + weighted_sum(shares, changes))
    # Variances must stay positive.
    return np.where(mean > 0, mean, aside.base) if aside.base.min() > 0 else mean
