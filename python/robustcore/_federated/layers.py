"""One array of the model as every client sent it, read in blocks that fit in the cache."""

from collections.abc import Iterator, Sequence

import numpy as np

from robustcore._common.checks import Floats

#: For each client, the array.
Layer = Sequence[np.ndarray]

# Numbers in a sketch, which gives cosines to about 0.05. Prime, so as to divide no array's width.
SKETCH = 509
# Cells of all clients in one block.
BLOCK = 400_000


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


def blocks(
    layer: Layer, scale: float, origin: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of cells, less `origin` and times `scale`, with a row for each client.

    The caller may write to a block, and the next one overwrites it.
    """
    rows, dtype = [cells.ravel() for cells in layer], working_dtype(layer)
    size, factor = rows[0].size, dtype.type(scale)
    width = max(1, BLOCK // (len(rows) * SKETCH)) * SKETCH
    buffer = np.empty(len(rows) * min(width, size), dtype)
    flat = None if origin is None else origin.ravel().astype(dtype, copy=False)
    for first in range(0, size, width):
        run = slice(first, min(first + width, size))
        cells = buffer[: len(rows) * (run.stop - first)]
        block = np.concatenate([row[run] for row in rows], out=cells).reshape(len(rows), -1)
        if scale != 1:
            block *= factor
        if flat is not None:
            block -= flat[run] * factor
        yield run, block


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
