"""The deepest point."""

import numpy as np
from numpy.typing import ArrayLike

import robustcore
from robustcore._common.checks import Floats, integer
from robustcore._common.threads import thread_count
from robustcore.depth._flat import find_flat
from robustcore.depth._frame import Frame
from robustcore.depth._polygon import centroid
from robustcore.depth._regions import open_plane
from robustcore.depth._search import deepest_found


def tukey_median(X: ArrayLike, *, seed: int = 0, n_threads: int | None = None) -> Floats:
    """The point of greatest Tukey depth among the rows of `X`.

    If the rows span one or two dimensions, it is exactly the centroid of the deepest region.
    Otherwise it is the deepest point found by a search that starts from `robust_mean`. That
    takes time in step with the cells, but as much as many thousand passes over them, so past
    about 100,000 rows pass a sample.

    Parameters
    ----------
    X : array_like of shape (n, d) or (n,)
        The rows. All cells must be finite.
    seed : int, default 0
        Seeds the search.
    n_threads : int, optional
        The most threads to use. It has no effect on the result.

    Returns
    -------
    ndarray of shape (d,), or a float if `X` is 1-D

    Examples
    --------
    >>> from robustcore.depth import tukey_median
    >>> tukey_median([(0, 0), (4, 0), (0, 4), (4, 4), (1000, 1000)])
    array([3., 3.])
    """
    seed, n_threads = integer(seed, "seed"), thread_count(n_threads)
    frame = Frame(X)
    n, d = frame.data.shape
    flat = find_flat(frame.rows)
    columns = flat.columns if flat else list(range(d))

    if len(columns) <= 1:
        order = np.argsort(frame.rows.values[:, columns[0] if columns else 0])
        low, high = frame.data[order[[(n - 1) // 2, n // 2]]]
        middle = np.where(low == high, low, low / 2 + high / 2)
        return middle[0] if frame.is_vector else middle
    if len(columns) == 2:
        with open_plane(frame, columns) as plane:
            median = centroid(plane.corners(plane.deepest_region()))
    else:
        mean = robustcore.robust_mean(frame.data, seed=seed, n_threads=n_threads)
        start = frame.place(mean[None]).columns(columns)
        median = deepest_found(start, frame.rows.columns(columns), seed, n_threads)
    return frame.restore(flat.lift(median[None])[0] if flat else median)
