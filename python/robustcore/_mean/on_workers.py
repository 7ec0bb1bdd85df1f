"""The groups of a Dask array, each fitted on a worker, and told as the core tells groups."""

from collections.abc import Callable, Iterator
from typing import Any

import dask
import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.dask import DaskChunks, compute
from robustcore._input.groups import Groups
from robustcore._input.labels import Places
from robustcore._mean import core

# A group is brought to one worker if it is no larger than this, or than the largest chunk.
_TASK_CELLS = 1 << 23


def fit_groups(
    chunks: DaskChunks,
    options: core.Options,
    weights: Floats | None,
    groups: Groups,
    show: Callable[[int], None] | None,
) -> core.Answer:
    """Small groups share a task. One too large for a worker is streamed, as a whole table is."""
    (n, d), sizes = chunks.shape, groups.sizes()
    order = np.argsort(groups.of_rows, kind="stable")[n - sizes.sum() :]
    members = np.split(order, sizes.cumsum()[:-1])
    chunk_rows = max(chunks.matrix.chunks[0])
    large = sizes > max(chunk_rows, _TASK_CELLS // d)
    whole = _Whole((n, d), len(groups), weights, options.certify)

    if batches := list(_batches(np.flatnonzero((sizes > 0) & ~large), sizes, chunk_rows)):
        rows = [np.concatenate([members[group] for group in batch]) for batch in batches]
        blocks = chunks.sorted_blocks(np.concatenate(rows), list(map(len, rows)))
        shared = dask.delayed(options, traverse=False)
        tasks = [
            dask.delayed(_fit_batch)(block, shared, chunks.threads, whole.weights_of(own), sizes[b])
            for block, own, b in zip(blocks, rows, batches, strict=True)
        ]
        for batch, own, answer in zip(batches, rows, compute(tasks), strict=True):
            whole.add(batch, own, answer)

    for group in np.flatnonzero(large):
        own, own_weights = members[group], whole.weights_of(members[group])
        if own_weights is None or own_weights.any():
            part = DaskChunks(chunks.matrix[own], 0, chunks.threads)
            whole.add([group], own, core.call(part, options, 1, _scaled(own_weights), show=show))
    return whole.non_finite, whole.fields


def _batches(chosen: Places, sizes: Places, rows_each: int) -> Iterator[Places]:
    tasks = (sizes[chosen].cumsum() - 1) // rows_each
    return filter(len, np.split(chosen, np.flatnonzero(np.diff(tasks)) + 1))


def _fit_batch(
    block: np.ndarray, options: core.Options, threads: int, weights: Floats | None, sizes: Places
) -> core.Answer:
    of_rows = np.repeat(np.arange(len(sizes)), sizes)
    return core.call(block, options, threads, weights, groups=(of_rows, len(sizes)))


def _scaled(weights: Floats | None) -> Floats | None:
    return None if weights is None or weights.min() == weights.max() else weights / weights.max()


class _Whole:
    """The answers for parts of a table, as one. `src/estimators/groups.rs` does so in a task."""

    def __init__(
        self, shape: tuple[int, int], count: int, weights: Floats | None, certify: bool
    ) -> None:
        self.non_finite, self._weights, self._certify = 0, weights, certify
        self._mean_weight = 1.0 if weights is None else weights.mean()
        self.fields: dict[str, Any] = {"mean": np.full((count, shape[1]), np.nan)}
        if certify:
            self.fields |= {"weights": np.ones(shape[0]), "top_eigenvalue": 0.0, "converged": True}
            self.fields |= {"steps": [], "doubts": []}

    def weights_of(self, rows: Places) -> Floats | None:
        return None if self._weights is None else self._weights[rows]

    def add(self, groups: Any, rows: Places, answer: core.Answer) -> None:
        (non_finite, part), whole = answer, self.fields
        self.non_finite += non_finite
        if part is not None:
            whole["mean"][groups] = part.pop("mean").reshape(len(groups), -1)
        if self._certify:
            whole["weights"][rows] = 0 if part is None else part.pop("weights")
        if self._certify and part is not None:
            whole["top_eigenvalue"] = max(whole["top_eigenvalue"], part.pop("top_eigenvalue"))
            whole["converged"] &= part.pop("converged")
            unit = 1.0 if self._weights is None else self._weights[rows].mean() / self._mean_weight
            for key in ("steps", "doubts"):
                whole[key] += [
                    (reason, rows[places], weight * unit, *rest)
                    for reason, places, weight, *rest in part.pop(key)
                ]
        whole.update(part or {})  # what is left are warnings
