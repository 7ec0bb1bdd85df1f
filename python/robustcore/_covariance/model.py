"""A covariance in factors, so that it can be used without forming a d x d matrix."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from robustcore._common.checks import Floats
from robustcore._input.table import BLOCK_CELLS
from robustcore._stored import Stored
from robustcore.linalg import top_eigenpairs

#: With fewer rows a column, the sample covariance is too noisy to invert.
ROWS_PER_COLUMN = 3
#: An eigenvalue of the correlations that is smaller than this is rounding.
LEAST_VARIANCE = 1e-10
# Standard deviations whose squares, and the inverses of those, still fit a float.
_UNITS = (1e-140, 1e140)
# A narrower table gets all of its axes at once, which is quicker than Lanczos.
_FEW_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Model(Stored, kind="CovarianceModel"):
    """In columns divided by `units`: `variances` along `axes`, and `rest` across them."""

    units: Floats
    axes: Floats
    variances: Floats
    rest: float

    def matrix(self, power: int) -> Floats:
        """The covariance for 1, and its inverse for -1."""
        rest = self.rest**power if len(self.axes) < len(self.units) else 0.0
        matrix = (self.axes.T * (self.variances**power - rest)) @ self.axes
        matrix[np.diag_indices_from(matrix)] += rest
        return (matrix + matrix.T) / 2 * np.outer(self.units**power, self.units**power)

    def log_determinant(self) -> float:
        across = (len(self.units) - len(self.axes)) * np.log(self.rest)
        return float(2 * np.log(self.units).sum() + np.log(self.variances).sum() + across)

    def squared_distances(self, rows: Floats, location: Floats) -> Floats:
        found = []
        for block in np.array_split(rows, min(len(rows), 1 + rows.size // BLOCK_CELLS)):
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = (block - location) / self.units
                along = scaled @ self.axes.T
                squares = along**2 @ (1 / self.variances)
                if len(self.axes) < len(self.units):
                    squares += ((scaled - along @ self.axes) ** 2).sum(axis=1) / self.rest
            found.append(np.where(np.isnan(squares), np.inf, squares))
        return np.concatenate(found)


#: The model, the principal directions, their variances and the shrinkage.
Estimate: TypeAlias = tuple[Model, Floats, Floats, float]


def full_model(root: Floats) -> Estimate:
    """For the covariance ``root.T @ root``, shrunk toward its diagonal if the rows are few."""
    units = _deviations(root)
    varies = units > 0
    units[~varies] = np.median(units[varies]) if varies.any() else 1.0
    variances, axes = _spectrum(root / units)
    n, d = len(root), int(varies.sum())
    shrinkage = _oracle_shrinkage(variances, n, d) if n < ROWS_PER_COLUMN * d else 0.0
    shrunk = np.maximum((1 - shrinkage) * variances + shrinkage, LEAST_VARIANCE)
    if shrinkage:
        units[~varies] *= np.sqrt(LEAST_VARIANCE)
    explained, components = _spectrum(root)
    return (
        Model(units, axes, shrunk, max(shrinkage, LEAST_VARIANCE)),
        components,
        explained,
        shrinkage,
    )


def low_rank_model(root: Floats, count: int, seed: int, threads: int) -> Estimate:
    """For the leading directions of ``root.T @ root`` (Tipping and Bishop 1999)."""
    d, total = root.shape[1], float((_deviations(root) ** 2).sum())
    if d <= _FEW_COLUMNS:
        explained, components = _spectrum(np.pad(root, ((0, max(count - len(root), 0)), (0, 0))))
        explained, components = explained[:count], components[:count]
    else:
        # With their mirror images the rows have a mean of zero, whatever they were centred on.
        pairs = top_eigenpairs(np.r_[root, -root], count, seed=seed, n_threads=threads)
        explained, components = pairs.values * len(root), pairs.vectors
    least = LEAST_VARIANCE * (total / d or 1)
    rest = max((total - explained.sum()) / max(d - count, 1), least)
    return (
        Model(np.ones(d), components, np.maximum(explained, least), rest),
        components,
        explained,
        0.0,
    )


def _deviations(root: Floats) -> Floats:
    reach = np.abs(root).max(axis=0)
    if not ((reach == 0) | ((reach > _UNITS[0]) & (reach < _UNITS[1]))).all():
        raise ValueError(
            "X has a column whose variance is too large or too small for a float; rescale it"
        )
    return np.linalg.norm(root, axis=0)


def _spectrum(root: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ``root.T @ root`` in descending order, and its eigenvectors as rows."""
    if len(root) < root.shape[1]:
        _, values, vectors = np.linalg.svd(root, full_matrices=False)
        values = values**2
    else:
        values, vectors = np.linalg.eigh(root.T @ root)
        values, vectors = np.maximum(values[::-1], 0), vectors.T[::-1]
    largest = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
    return values, vectors * np.sign(largest)[:, None]


def _oracle_shrinkage(variances: Floats, n: int, d: int) -> float:
    """The OAS rule of Chen, Wiesel, Eldar and Hero (2010), for a matrix of correlations."""
    squares = float(variances @ variances)
    return min((squares + d * d) / max(n * (squares - d), LEAST_VARIANCE), 1.0)
