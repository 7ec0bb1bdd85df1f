"""What an attacker knows of the clean rows, and the rows that it may write."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, choice, integer, number
from robustcore._input.arrays import finite_array
from robustcore._input.table import as_table, core_dtype

Corruption: TypeAlias = tuple[NDArray[np.floating], NDArray[np.bool_]]
Direction: TypeAlias = Literal["random", "widest", "narrowest"] | ArrayLike
DIRECTIONS = ("random", "widest", "narrowest")


class Scene:
    """A clean table and its `m` victims. All in NumPy, so that it shares no fault with the core."""

    def __init__(self, X: ArrayLike, eps: float, seed: int) -> None:
        eps = number(eps, "eps", 0, 1, "[)")
        self._seed = integer(seed, "seed")
        self._table = table = as_table(X)
        if table.non_finite()[0].any():
            raise ValueError(
                "X holds NaN, infinity or a masked cell; attacks start from clean rows"
            )
        self.rows, self.n, self.d = table.matrix(), table.n, table.d
        # 0.29 * 100 is just below 29.
        self.m = min(int(eps * self.n * (1 + 1e-12)), self.n - 1)
        self.victims = np.random.default_rng([self._seed, 0]).permutation(self.n)[: self.m]
        self.rewind()

    def rewind(self) -> None:
        """Start the random choices again, so that one scene can serve many attacks."""
        self.rng = np.random.default_rng([self._seed, 1])

    @cached_property
    def centre(self) -> Floats:
        return self.rows.mean(axis=0, dtype=np.float64)

    @cached_property
    def noise(self) -> Floats:
        """The victims' offsets from the centre: noise with the clean rows' own distribution."""
        return self.rows[self.victims] - self.centre

    @cached_property
    def column_spreads(self) -> Floats:
        squares = sum(np.einsum("ij,ij->j", block, block) for block in self._blocks())
        return self._reach * np.sqrt(squares / self.n)

    @cached_property
    def typical_spread(self) -> float:
        """The root mean square of the columns' standard deviations."""
        return float(np.hypot.reduce(self.column_spreads, initial=0) / np.sqrt(self.d)) or 1.0

    @cached_property
    def radius(self) -> float:
        """The median distance from a row to the centre."""
        lengths = np.concatenate([np.linalg.norm(block, axis=1) for block in self._blocks()])
        return self._reach * float(np.median(lengths)) or 1.0

    @property
    def sigma(self) -> float:
        """The largest standard deviation in any direction; 1 if the rows are all equal."""
        return self._reach * float(self._principal[0][0]) or 1.0

    def random_directions(self, count: int) -> Floats:
        vectors = self.rng.standard_normal((count, self.d))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def direction(self, direction: Direction) -> Floats:
        """The unit vector that `direction` stands for."""
        vector = self.random_directions(1)[0]
        if not isinstance(direction, str):
            vector = finite_array(direction, "direction").ravel()
            if len(vector) != self.d or not vector.any():
                raise ValueError(f"direction must be a vector of {self.d} numbers, not all zero")
        elif choice(direction, "direction", DIRECTIONS) != "random":
            axes = self._principal[1]
            if direction == "narrowest" and len(axes) < self.d:
                vector = vector - (axes @ vector) @ axes
            else:
                vector = axes[0 if direction == "widest" else -1]
                # An eigenvector's sign is LAPACK's choice.
                vector = vector * np.sign(vector[np.abs(vector).argmax()])
        return vector / np.hypot.reduce(vector, initial=0)

    def in_turn(self, values: np.ndarray) -> np.ndarray:
        """One of `values` for each victim, dealt out evenly."""
        return values[np.arange(self.m) % len(values)]

    def place(self, offsets: np.ndarray) -> Corruption:
        """Put the victims at `offsets` from the centre."""
        return self.write(self.centre + offsets)

    def write(self, rows: np.ndarray) -> Corruption:
        """Replace the victims by `rows`, in a copy of the table."""
        corrupted = np.array(self.rows, core_dtype(self.rows.dtype), order="C")
        if not (np.abs(rows) <= np.finfo(corrupted.dtype).max).all():
            raise ValueError(f"the attack's rows overflow {corrupted.dtype}; scale X down")
        corrupted[self.victims] = rows
        outliers = np.zeros(self.n, bool)
        outliers[self.victims] = True
        return corrupted.reshape(self._table.cells.shape), outliers

    @cached_property
    def _reach(self) -> float:
        """The largest offset of any cell, in whose units squares cannot overflow."""
        ends = np.stack([self.rows.min(axis=0), self.rows.max(axis=0)])
        return float(np.abs(ends - self.centre).max()) or 1.0

    def _blocks(self) -> Iterator[Floats]:
        return ((self.rows[part] - self.centre) / self._reach for part in self._table.row_slices())

    @cached_property
    def _principal(self) -> tuple[Floats, Floats]:
        """Standard deviations in units of `_reach`, widest first, and their directions as rows."""
        if self.n < self.d:
            _, lengths, axes = np.linalg.svd(np.vstack([*self._blocks()]), full_matrices=False)
            return lengths / np.sqrt(self.n), axes
        squares, columns = np.linalg.eigh(sum(block.T @ block for block in self._blocks()))
        return np.sqrt(np.maximum(squares[::-1], 0) / self.n), columns.T[::-1]
