from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

__all__ = [
    "__version__",
    "chunk_accumulate",
    "chunk_gram",
    "chunk_powers",
    "chunk_project",
    "chunk_scatter",
    "chunk_strays",
    "chunk_survey",
    "covariance",
    "exact_depths",
    "fit_mean",
    "instruction_set",
    "least_mean_cost",
    "refine_directions",
    "shallowest_direction",
    "top_eigenpairs",
    "usable_cores",
]

_Pair: TypeAlias = tuple[np.ndarray, np.ndarray]

__version__: str

def fit_mean(
    rows: object,
    method: str,
    eps: float | None,
    sigma: float | None,
    seed: int,
    certify: bool,
    weigh_rows: bool,
    omit: bool,
    cells: bool,
    weights: np.ndarray | None,
    reference: np.ndarray | None,
    groups: tuple[np.ndarray, int] | None,
    n_threads: int,
    progress: Callable[[int], None] | None,
) -> tuple[int, dict[str, Any] | None]: ...
def chunk_survey(chunk: np.ndarray, first_row: int, n_threads: int) -> tuple[np.ndarray, int]: ...
def chunk_strays(
    chunk: np.ndarray, limits: list[_Pair], skipped: np.ndarray, first_row: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def chunk_project(
    chunk: np.ndarray, frame: _Pair, directions: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
def chunk_accumulate(
    chunk: np.ndarray,
    frame: _Pair,
    coefficients: np.ndarray,
    n_threads: int,
) -> np.ndarray: ...
def chunk_powers(
    chunk: np.ndarray, frame: _Pair, weights: np.ndarray, n_threads: int
) -> np.ndarray: ...
def chunk_scatter(
    chunk: np.ndarray,
    frame: _Pair,
    weights: np.ndarray,
    directions: np.ndarray | None,
    n_threads: int,
) -> tuple[np.ndarray, float, np.ndarray]: ...
def chunk_gram(chunk: np.ndarray, frame: _Pair, n_threads: int) -> np.ndarray: ...
def covariance(rows: np.ndarray, weights: np.ndarray, n_threads: int) -> np.ndarray: ...
def top_eigenpairs(
    rows: np.ndarray,
    weights: np.ndarray,
    k: int,
    tolerance: float,
    max_passes: int,
    seed: int,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]: ...
def least_mean_cost(costs: np.ndarray, progress: Callable[[int], object]) -> float: ...
def usable_cores() -> int: ...
def instruction_set() -> str: ...
def exact_depths(points: _Pair, rows: _Pair, n_threads: int) -> np.ndarray: ...
def shallowest_direction(point: _Pair, rows: _Pair) -> tuple[int, list[float]]: ...
def refine_directions(
    points: _Pair, rows: _Pair, starts: np.ndarray, turns: int, seed: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
