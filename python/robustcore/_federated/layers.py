"""One array of the model as every client sent it, read in blocks that fit in the cache."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats

#: For each client, the array's cells in one dimension.
Layer = Sequence[np.ndarray]
#: `map`, or a pool's.
Map = Callable[..., Iterable[Any]]

# Numbers in a sketch, which gives cosines to about 0.05. Prime, so as to divide no array's width.
SKETCH = 509
# Cells in a block, and in each of its rows. BLAS shares a longer inner product among threads, whose
# number would then change the rounding.
BLOCK, WIDEST_BLOCK = 170_000, 8192
GOLDEN = (5**0.5 - 1) / 2


def is_float(layer: Layer) -> bool:
    return layer[0].dtype.kind == "f"


def judged(layers: Sequence[Layer]) -> dict[int, Layer]:
    """The layers by which clients are compared, by position."""
    filled = {k: layer for k, layer in enumerate(layers) if layer[0].size}
    if not filled:
        raise ValueError("updates holds no numbers")
    # Counters differ with the size of a client's data, which says nothing against it.
    return {k: layer for k, layer in filled.items() if is_float(layer)} or filled


def working_dtype(layer: Layer) -> np.dtype:
    return np.promote_types(layer[0].dtype, np.float32)


def offsets(
    layer: Layer, centre: np.ndarray, unit: float = 1
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Some clients, a run of cells, and a block of those cells in `unit`s, less `centre`.

    The next block overwrites the last.
    """
    n, dtype = len(layer), working_dtype(layer)
    width = math.ceil(centre.size / math.ceil(centre.size / WIDEST_BLOCK))
    height = min(n, BLOCK // width)
    buffer = np.empty((height, width), dtype)
    for first in range(0, centre.size, width):
        run = slice(first, first + width)
        middle = centre[run].astype(dtype, copy=False)
        for top in range(0, n, height):
            clients = slice(top, min(top + height, n))
            block = buffer[: clients.stop - top, : middle.size]
            for cells, row in zip(layer[clients], block, strict=True):
                np.subtract(
                    cells[run] if unit == 1 else np.divide(cells[run], unit, dtype=dtype),
                    middle,
                    row,
                )
            yield clients, run, block


def cell_medians(layer: Layer) -> np.ndarray:
    medians = np.empty(layer[0].size, working_dtype(layer))
    width = max(SKETCH, BLOCK // len(layer))
    for first in range(0, medians.size, width):
        block = np.array([cells[first : first + width] for cells in layer], medians.dtype)
        medians[first : first + width] = block[0] if (block == block[0]).all() else median(block)
    return medians


def sampled(layer: Layer, count: int) -> np.ndarray:
    """A row for each client, of up to `count` cells from all over the array."""
    places = scattered(layer[0].size, count)
    return np.array([cells.take(places) for cells in layer])


@functools.lru_cache(256)
def scattered(size: int, count: int) -> NDArray[np.intp]:
    """Up to `count` places below `size`. A fixed stride could stay within one column."""
    if count >= size:
        return np.arange(size)
    return np.unique((np.arange(count) * GOLDEN % 1 * size).astype(np.intp))


def inner(block: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each row of a block with the row of `others` that broadcasts to it."""
    return (block[:, None] @ others[..., None])[..., 0, 0]


def weighted_sum(weights: Floats, rows: np.ndarray) -> np.ndarray:
    """Not through BLAS, whose rounding depends on the number of threads."""
    return np.einsum("i,ij->j", weights.astype(rows.dtype), rows)


def median(rows: np.ndarray) -> np.ndarray:
    """Along the first axis. Unlike `np.median`, it does not overflow, and NaN counts as large."""
    ordered = np.sort(rows, axis=0)
    low, high = ordered[(len(rows) - 1) // 2], ordered[len(rows) // 2]
    return np.where(low == high, low, low / 2 + high / 2)


def lengths(rows: np.ndarray) -> Floats:
    return np.sqrt(np.einsum("...j,...j->...", rows, rows, dtype=np.float64, casting="same_kind"))


def widening(size: int) -> float:
    """How much further honest clients scatter, in median distances, when there are few cells."""
    return 1 + 8 / size


def cosines(rows: np.ndarray, others: np.ndarray) -> Floats:
    """Zero beside a vector of no length."""
    products = np.einsum("...j,...j->...", rows, others, dtype=np.float64)
    return np.nan_to_num(products / lengths(rows) / lengths(others))


def ramp(values: np.ndarray | float, low: float, high: float) -> Floats:
    """From 0 at `low` to 1 at `high`. NaN gives 0."""
    return np.nan_to_num(np.clip((values - low) / (high - low), 0, 1))
