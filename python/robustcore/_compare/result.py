"""What `compare` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._common.files import aligned
from robustcore._input.form import Form
from robustcore._mean.noise import Noise
from robustcore._stored import Frozen

#: The level at which a result is put into words.
LEVEL = 0.05
_COLUMNS_SHOWN = 8
_LEAST_TOLD = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Frozen):
    """How the means of two samples differ, once one rule has removed bad rows from both.

    `means`, `difference`, `standard_error`, `pvalues` and the ends of `interval` are shaped and
    labelled as `robust_mean` of a side would be.

    Attributes
    ----------
    pvalue : float
        For "the means are equal in every column". It is at most the least of `pvalues`, and is
        less when many columns differ a little.
    outliers : pair of ndarray of bool
        Masks of the rows that `A` and `B` lost.
    loss_pvalue : float
        For "both sides lose rows, or cells, at the same rate".
    cell_counts : ndarray of shape (2, d) or None
        How many cells each side lost in each column, if cells were left out one by one.
    column_names : tuple or None
        A frame's labels.

    Examples
    --------
    >>> from robustcore import compare
    >>> result = compare([*range(20), 99999], [*range(10, 30)])
    >>> float(result.difference), [int(lost.sum()) for lost in result.outliers]
    (10.0, [1, 0])
    """

    pvalue: float
    outliers: tuple[NDArray[np.bool_], NDArray[np.bool_]]
    loss_pvalue: float
    cell_counts: NDArray[np.intp] | None
    column_names: tuple | None
    _means: Floats
    _noise: Floats
    _pvalues: Floats
    _form: Form

    def __post_init__(self) -> None:
        super().__post_init__()
        for lost in self.outliers:
            lost.flags.writeable = False

    @property
    def means(self) -> tuple[Any, Any]:
        """Those of the rows that `A` and `B` kept."""
        return self._form.result(self._means[0]), self._form.result(self._means[1])

    @property
    def difference(self) -> Any:
        """The mean of `B` less that of `A`."""
        return self._form.result(self._difference)

    @property
    def standard_error(self) -> Any:
        """The sampling noise of `difference`."""
        return self._form.result(self._noise[0])

    @property
    def pvalues(self) -> Any:
        """One for each column, adjusted for their number by Holm's method."""
        return replace(self._form, dtype="float64").result(self._pvalues)

    @property
    def uneven_loss(self) -> bool:
        """Whether one side lost significantly more than the other, which may be the finding."""
        return self.loss_pvalue < LEVEL

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """The low and the high end for each column's `difference`, each column taken by itself."""
        low, high = self._interval(confidence)
        return self._form.result(low), self._form.result(high)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the columns that differ most, with their intervals. Needs the ``plot`` extra."""
        # Found by its public name, since `plot` is built on this layer.
        return import_module("robustcore.plot").comparison(self, ax=ax)

    def __repr__(self) -> str:
        table = self._table("AB", _COLUMNS_SHOWN, 1 - LEVEL)
        return "\n  ".join(["Comparison", self._verdict(), *self._losses("AB"), *table])

    @property
    def _difference(self) -> Floats:
        return self._means[1] - self._means[0]

    def _interval(self, confidence: float) -> tuple[Floats, Floats]:
        return Noise(*self._noise).interval(self._difference, confidence)

    def _ranking(self) -> np.ndarray:
        """The columns, from the one that differs most surely."""
        with np.errstate(all="ignore"):
            return np.lexsort([-np.abs(self._difference) / self._noise[0], self._pvalues])

    def _name(self, j: int) -> str:
        return str(j if self.column_names is None else self.column_names[j])

    def _verdict(self) -> str:
        d, differing = len(self._pvalues), np.count_nonzero(self._pvalues < LEVEL)
        verdict = "No evidence that the means differ"
        if self.pvalue < LEVEL:
            where = f" in {differing} of {d} columns" if differing else " a little in many columns"
            verdict = "The means differ" + where * (d > 1)
        return f"{verdict} (p {_told(self.pvalue, '= ')})"

    def _table(self, sides: Sequence[str], most: int, confidence: float) -> Iterator[str]:
        (low, high), d = self._interval(confidence), len(self._pvalues)
        rows = [["column", *sides, "difference", f"{100 * confidence:g}% interval", "adjusted p"]]
        for j in self._ranking()[:most].tolist():
            figures = *(f"{mean:.6g}" for mean in self._means[:, j]), f"{self._difference[j]:+.4g}"
            ends = f"{low[j]:.4g} to {high[j]:.4g}"
            rows.append([self._name(j), *figures, ends, _told(self._pvalues[j])])
        yield from aligned(rows).splitlines()
        if d > most:
            yield f"and {d - most} more"

    def _losses(self, sides: Sequence[str]) -> Iterator[str]:
        lost = zip(sides, self.outliers, strict=True)
        yield "Rows removed: " + ", ".join(f"{o.sum()} of {len(o)} in {name}" for name, o in lost)
        if self.cell_counts is not None:
            counts = zip(sides, self.cell_counts.sum(axis=1), strict=True)
            yield "Cells left out: " + ", ".join(f"{count} in {name}" for name, count in counts)
        if self.uneven_loss:
            shares = np.array([[lost.mean()] for lost in self.outliers])
            if self.cell_counts is not None:
                sizes = [[len(lost)] for lost in self.outliers]
                cells = self.cell_counts / sizes
                shares = np.column_stack([shares, cells, cells.sum(axis=1)])
            loser = int(shares[:, np.ptp(shares, axis=0).argmax()].argmax())
            yield (
                f"UNEVEN LOSS: {sides[loser]} lost significantly more than {sides[1 - loser]} "
                f"(p {_told(self.loss_pvalue, '= ')}), which may be the finding"
            )


def _told(pvalue: float, sign: str = "") -> str:
    """So far out, the laws behind a p-value no longer give its digits."""
    return f"< {_LEAST_TOLD:g}" if pvalue < _LEAST_TOLD else f"{sign}{pvalue:.2g}"
