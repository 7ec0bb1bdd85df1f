"""How much each well-formed client counts."""

import math
from collections.abc import Sequence

import numpy as np

from robustcore._common.checks import Floats
from robustcore._federated.layers import Layer, lengths, weighted_sum
from robustcore._federated.survey import Survey, usual_spread
from robustcore._input.table import core_dtype
from robustcore._mean import fit_mean

# Arrays whose spreads are within this factor of the usual one share its unit.
UNIT_SLACK = 4.0
# Hampel's taper, in median distances: a client's pull grows up to the first, is level up to the
# second and falls to nothing at the third. The first two were chosen by training on digits.
KNOTS = (1.2, 2.0, 4.0)
# Over the root of the dimension, this widens the knots past the scatter of Gaussian lengths.
SCATTER = 2.5
TAPER_PASSES = 3
# Removed clients may together move the result by this many of its standard errors.
HEARING = 1.0
# Clients within this many median distances of each other did not train independently.
COPY = 0.2
# The taper's knots for a client's oddest array, in that array's median distances less the slack.
LAYER_KNOTS = (2.0, 4.0, 8.0)


def trust(
    layers: Sequence[Layer],
    found: Survey,
    votes: Floats | None,
    eps: float | None,
    seed: int,
    n_threads: int | None,
) -> Floats:
    """From 0 to 1 for each client.

    The robust mean's verdict suits one estimate. Training repeats it and feeds it back, so both of
    its mistakes compound, and each gets a bound here.
    """
    rows = _as_rows(layers, found.spreads)
    fit = fit_mean(rows, eps=eps, sample_weight=votes, seed=seed, n_threads=n_threads)
    rows -= fit.mean

    # A hostile client that was kept pulls the same way in every round.
    taper, typical = _taper(rows)
    for _ in range(TAPER_PASSES - 1):
        if taper.min() == 1:
            break
        rows -= _average(rows, fit.weights * taper)
        taper, typical = _taper(rows)
    kept = fit.weights * taper

    # An honest client that was removed goes unlearnt, and stands out more in the next round.
    weights = kept + _hearing(rows, (1 - fit.weights) * taper, kept.sum(), typical)

    # A small array adds little to the length of the whole, however wrong it is.
    by_layer = np.minimum(weights, _hampel(found.layer_distance, np.array(LAYER_KNOTS)))
    return by_layer if by_layer.any() else weights


def _taper(rows: np.ndarray) -> tuple[Floats, float]:
    """Each row's weight by its length, and the median length."""
    length = lengths(rows)
    typical = float(np.median(length))
    if not 0 < typical < math.inf:
        return (length <= typical).astype(np.float64), typical
    knots = np.array(KNOTS) * typical * (1 + SCATTER / math.sqrt(rows.shape[1]))
    return _hampel(length, knots), typical


def _hampel(length: Floats, knots: Floats) -> Floats:
    return np.interp(length, knots, [1, 1, 0]) * knots[0] / np.maximum(length, knots[0])


def _hearing(rows: np.ndarray, removed: Floats, kept: float, typical: float) -> Floats:
    """The part of the `removed` weight that can be given back at little cost. Copies get none."""
    candidates = np.flatnonzero(removed > 0.01)
    heard, near = np.zeros(len(rows)), rows[candidates]
    squares = lengths(near) ** 2
    for k, i in enumerate(candidates):
        gaps = squares + squares[k] - 2 * np.einsum("ij,j->i", near, near[k], dtype=np.float64)
        gaps[k] = math.inf
        if gaps.min() > (COPY * typical) ** 2:
            heard[i] = removed[i]
    if not heard.any():
        return heard
    pull = lengths(_average(rows, heard)) * heard.sum() / kept
    allowed = HEARING * typical / math.sqrt(len(rows))
    return heard if pull <= allowed else heard * (allowed / pull)


def _average(rows: np.ndarray, weights: Floats) -> np.ndarray:
    return weighted_sum(weights / weights.sum(), rows)


def _as_rows(layers: Sequence[Layer], spreads: Floats) -> np.ndarray:
    """One row for each client, in units that keep a loud array from drowning a quiet one."""
    sizes = [layer[0].size for layer in layers]
    dtype = np.result_type(*(core_dtype(layer[0].dtype) for layer in layers))
    rows = np.empty((len(layers[0]), sum(sizes)), dtype)
    exponents = _unit_exponents(spreads, np.array(sizes))
    blocks = np.split(rows, np.cumsum(sizes)[:-1], axis=1)
    with np.errstate(over="ignore"):
        for layer, block, exponent in zip(layers, blocks, exponents, strict=True):
            for cells, row in zip(layer, block, strict=True):
                # A power of two changes no digit, however close together the clients are.
                np.ldexp(cells.ravel().astype(dtype, copy=False), -exponent, out=row)
    largest = np.finfo(dtype).max / 16
    return np.clip(rows, -largest, largest, out=rows)


def _unit_exponents(spreads: Floats, sizes: Floats) -> list[int]:
    """An array on which most clients agree exactly takes the usual unit."""
    usual = usual_spread(spreads, sizes)
    with np.errstate(over="ignore"):
        units = np.clip(usual, spreads / UNIT_SLACK, spreads * UNIT_SLACK)
    return np.frexp(np.where((units > 0) & (units < math.inf), units, usual))[1].tolist()
