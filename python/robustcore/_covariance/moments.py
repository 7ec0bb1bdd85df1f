"""The mean and the covariance of the kept rows, with at most one copy of them."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy import linalg

from robustcore._common.checks import Floats, Mask
from robustcore._covariance.model import ROWS_PER_COLUMN, Model, row_blocks
from robustcore.linalg import top_eigenpairs

# An eigenvalue of the correlations that is smaller than this is rounding.
_LEAST_VARIANCE = 1e-10
# Standard deviations whose squares, and the inverses of those, still fit a float.
_UNITS = (1e-140, 1e140)
# A narrower table gets all of its axes at once, which is quicker than Lanczos.
_FEW_COLUMNS = 64

#: The model, the principal directions, their variances and the shrinkage.
Estimate: TypeAlias = tuple[Model, Floats, Floats, float]


class Moments:
    """Of the `kept` rows, whose covariance is widened by `factor`."""

    def __init__(self, rows: np.ndarray, kept: Mask, about_zero: bool, factor: float = 1.0) -> None:
        self.rows, self.kept, self.about_zero = rows, kept, about_zero
        self.n, self.d = int(np.count_nonzero(kept)), rows.shape[1]
        self.location, self.gain = np.zeros(self.d), 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            if not about_zero:
                # From one of the rows, so that a constant column leaves exact zeros.
                self.location = rows[kept.argmax()].astype(np.float64)
                self.location += sum(block.sum(axis=0) for block in self._blocks()) / self.n
            self.gain = math.sqrt(factor / self.n)
            reach, squares = np.zeros((2, self.d))
            for block in self._blocks():
                reach = np.maximum(reach, np.abs(block).max(axis=0, initial=0))
                squares += np.einsum("ij,ij->j", block, block)
        if not ((reach == 0) | ((reach > _UNITS[0]) & (reach < _UNITS[1]))).all():
            raise ValueError(
                "X has a column whose variance is too large or too small for a float; rescale it"
            )
        self.deviations = np.sqrt(squares)

    def estimate(self, count: int | None, seed: int, threads: int) -> Estimate:
        return self._full() if count is None else self._low_rank(count, seed, threads)

    def _full(self) -> Estimate:
        """Shrunk toward the diagonal if the rows are few."""
        units, varies = self.deviations.copy(), self.deviations > 0
        units[~varies] = np.median(units[varies]) if varies.any() else 1.0
        (variances, axes), (explained, components) = self._spectra(units, np.ones(self.d))
        n, d = self.n, int(varies.sum())
        shrinkage = _oracle_shrinkage(variances, n, d) if n < ROWS_PER_COLUMN * d else 0.0
        shrunk = np.maximum((1 - shrinkage) * variances + shrinkage, _LEAST_VARIANCE)
        if shrinkage:
            units[~varies] *= np.sqrt(_LEAST_VARIANCE)
        model = Model(units, axes, shrunk, max(shrinkage, _LEAST_VARIANCE))
        return model, components, explained, shrinkage

    def _low_rank(self, count: int, seed: int, threads: int) -> Estimate:
        """The leading directions, and one variance for all others (Tipping and Bishop 1999)."""
        d, total = self.d, float(self.deviations @ self.deviations)
        if d <= _FEW_COLUMNS:
            explained, components = _signed(*_eigenpairs(self._scatter()))
            explained, components = explained[:count], components[:count]
        else:
            # With their mirror images, rows have a mean of zero whatever they were centred on.
            root = self._root(copies=1 + self.about_zero)
            np.negative(root[: len(root) - self.n], out=root[self.n :])
            pairs = top_eigenpairs(root, count, seed=seed, n_threads=threads)
            explained, components = pairs.values * self.n, pairs.vectors
        least = _LEAST_VARIANCE * (total / d or 1)
        rest = max((total - explained.sum()) / max(d - count, 1), least)
        model = Model(np.ones(d), components, np.maximum(explained, least), rest)
        return model, components, explained, 0.0

    def _spectra(self, *units: Floats) -> list[tuple[Floats, Floats]]:
        """In each of these units: the variances in descending order, and their axes as rows."""
        if self.n >= self.d:
            scatter = self._scatter()
            return [_signed(*_eigenpairs(scatter / np.outer(unit, unit))) for unit in units]
        return [_signed(*self._wide_spectrum(unit)) for unit in units]

    def _wide_spectrum(self, units: Floats) -> tuple[Floats, Floats]:
        """A singular value decomposition, whose axes take the place of the copy of the rows."""
        root = self._root()
        root /= units
        basis, square = linalg.qr(root.T, overwrite_a=True, mode="economic", check_finite=False)
        turn, values, _ = np.linalg.svd(square)
        for part in row_blocks(*basis.shape):
            basis[part] = basis[part] @ turn
        return values**2, basis.T

    def _blocks(self) -> Iterator[Floats]:
        """Parts of a matrix whose product with itself is the covariance."""
        for part in row_blocks(*self.rows.shape):
            block = self.rows[part][self.kept[part]].astype(np.float64, copy=False)
            block -= self.location
            block *= self.gain
            yield block

    def _scatter(self) -> Floats:
        return sum((block.T @ block for block in self._blocks()), np.zeros((self.d, self.d)))

    def _root(self, copies: int = 1) -> Floats:
        root, filled = np.empty((copies * self.n, self.d)), 0
        for block in self._blocks():
            root[filled : filled + len(block)] = block
            filled += len(block)
        return root


def _eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), vectors.T[::-1].copy()


def _signed(values: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """With the largest entry of each vector positive, as in scikit-learn."""
    vectors *= np.where(vectors.max(axis=1) < -vectors.min(axis=1), -1, 1)[:, None]
    return values, vectors


def _oracle_shrinkage(variances: Floats, n: int, d: int) -> float:
    """The OAS rule of Chen, Wiesel, Eldar and Hero (2010), for a matrix of correlations."""
    squares = float(variances @ variances)
    return min((squares + d * d) / max(n * (squares - d), _LEAST_VARIANCE), 1.0)
