"""The depth of points among rows."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, choice, integer
from robustcore._common.threads import thread_count
from robustcore._input.labelled import require_same_names
from robustcore.depth._approximate import approximate_counts
from robustcore.depth._exact import exact_counts, is_cheap, require_affordable
from robustcore.depth._flat import find_flat
from robustcore.depth._frame import Frame, read

# Far past the point at which more would help, so that a slip cannot exhaust memory.
_MOST_TRIES = 10**5


def tukey_depth(
    points: ArrayLike,
    X: ArrayLike,
    *,
    method: Literal["auto", "exact", "approximate"] = "auto",
    n_directions: int = 1000,
    n_refinements: int = 30,
    seed: int = 0,
    n_threads: int | None = None,
) -> Floats:
    """The least share of the rows of `X` in a closed halfspace through each point.

    Parameters
    ----------
    points : array_like of shape (m, d) or (d,)
        Where to measure depth. If `X` is 1-D, a number or an array of shape (m,).
    X : array_like of shape (n, d) or (n,)
        The rows. All cells must be finite.
    method : {"auto", "exact", "approximate"}, default "auto"
        "auto" is exact for any n in one or two dimensions, and for n up to 5,000 in three, 368 in
        four, 110 in five and 57 in six; otherwise it approximates. "exact" also takes on larger
        problems, up to 1e10 steps in all, and refuses the rest at once. "approximate" gives an
        upper bound. What counts is the dimension of the subspace that the rows span.
    n_directions : int, default 1000
        Random directions from which the approximation picks a start. It also tries up to as many
        along rows, and along columns.
    n_refinements : int, default 30
        Times that it then turns each point's halfspace to hold fewer rows.
    seed : int, default 0
        Seeds the approximation.
    n_threads : int, optional
        The most threads to use. It has no effect on the result.

    Returns
    -------
    ndarray of shape (m,), or a float for a single point
        Multiples of 1/n: 0 outside the convex hull of the rows, and at least 1/n at a row.

    Raises
    ------
    ValueError
        If a cell is not finite, the shapes disagree, or ``method="exact"`` would cost too much.

    Notes
    -----
    With two columns or more, each point costs at least a pass over the rows. So the depth of all
    rows among themselves takes time `n^2` or more. The limits are those under `method`.

    A row within rounding error of a halfspace's boundary counts as on it. So rows that are
    collinear as typed in decimal are collinear, and stay so under an affine map in float64.

    Examples
    --------
    >>> from robustcore.depth import tukey_depth
    >>> grid = [(x, y) for x in (0.1, 0.2, 0.3) for y in (0.1, 0.2, 0.3)]
    >>> 9 * tukey_depth(grid, grid).reshape(3, 3)
    array([[1., 2., 1.],
           [2., 5., 2.],
           [1., 2., 1.]])
    >>> float(tukey_depth([0.4, 0.2], grid))
    0.0
    """
    choice(method, "method", ("auto", "exact", "approximate"))
    n_directions = integer(n_directions, "n_directions", 1, _MOST_TRIES)
    n_refinements = integer(n_refinements, "n_refinements", 0, _MOST_TRIES)
    seed = integer(seed, "seed")
    n_threads = thread_count(n_threads)
    frame = Frame(X)
    table, dtype, shape = _read_points(points, frame)
    if table.shape[1] > 1:
        require_same_names("columns", points=points, X=X)
    queries, rows = frame.place(table, dtype), frame.rows

    on_flat = np.ones(len(table), dtype=bool)
    if flat := find_flat(rows):
        on_flat = flat.holds(queries)
        queries, rows = queries.take(on_flat).columns(flat.columns), rows.columns(flat.columns)
    if method == "exact":
        require_affordable(len(queries.values), rows)

    counts = np.zeros(len(table))
    if method == "exact" or rows.values.shape[1] <= 1 or (method == "auto" and is_cheap(rows)):
        counts[on_flat] = exact_counts(queries, rows, n_threads)
    elif on_flat.any():
        counts[on_flat] = approximate_counts(
            queries, rows, n_directions, n_refinements, seed, n_threads
        )
    return counts.reshape(shape) / len(rows.values)


def _read_points(points: ArrayLike, frame: Frame) -> tuple[Floats, np.dtype, tuple[int, ...]]:
    """`points` as a table, the float type of its cells, and the shape of the result."""
    array, dtype = read(points, "points", (0, 1, 2))
    d = frame.data.shape[1]
    if d == 1 and (array.ndim == 0 or (array.ndim == 1 and frame.is_vector)):
        return array.reshape(-1, 1), dtype, array.shape
    if array.shape[-1:] != (d,):
        raise ValueError(
            f"points must have shape (m, {d}) or ({d},) to match the {d} column(s) of X, "
            f"but has shape {array.shape}"
        )
    return array.reshape(-1, d), dtype, array.shape[:-1]
