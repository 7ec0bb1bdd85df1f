"""The robust mean."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from robustcore._input.reducers import FIRST_AXIS, axis_meant, holds_samples
from robustcore._input.table import Axis, NanPolicy
from robustcore._mean.core import checked_options
from robustcore._mean.fit import MeanFit
from robustcore._mean.report import report
from robustcore._mean.run import default_mean, is_ready, mean_of_each, run

Method = Literal["auto", "filter", "que"]


def robust_mean(
    X: ArrayLike,
    axis: Axis = FIRST_AXIS,
    *,
    eps: float | None = None,
    sigma: float | None = None,
    sample_weight: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    by: ArrayLike | str | None = None,
    cells: bool = False,
    keepdims: bool = False,
    method: Method = "auto",
    nan_policy: NanPolicy = "omit",
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
) -> Any:
    """The mean of the clean rows of `X`, when fewer than half of the rows are wrong or hostile.

    Parameters
    ----------
    X : array_like
        Real numbers in any form that `numpy.mean` takes, in bfloat16 or float8, in a SciPy sparse
        array or a memory map; a frame of pandas, Polars, Arrow or Dask, whose columns may hold
        vectors; a Dask array; or a group-by, which stands for a frame and `by`.
    axis : int, tuple of int or None
        The axis that runs over rows. All other axes together are a row's columns.
    eps : float in [0, 0.5), optional
        An upper bound on the corrupted share of the rows. If more of them are plainly wrong,
        ``method="auto"`` warns and ignores it.
    sigma : float, optional
        An upper bound on the clean rows' standard deviation in any direction.
    sample_weight : array_like, optional
        One weight for each row, as in `numpy.average`. Only ratios matter, a row of weight zero
        is absent, and `eps` and the half that must stay are shares of weight.
    reference : array_like, optional
        Five or more rows that you trust, laid out as `X` is; frames are matched by column name.
        They tell the data's own groups from foreign ones, and are not averaged in.
    by : array_like or str, optional
        A label for each row, or the name of the frame's column that holds them. The result has a
        row for each group, in the labels' sorted order.
    cells : bool
        Leave out missing and wild cells one by one, and then bad rows. It copies the table.
        This also happens unasked if wild cells touch half of the rows.
    keepdims : bool
        Keep `axis` in the result, with length one.
    method : {"auto", "filter", "que"}
        ``"auto"`` needs neither `eps` nor `sigma`, and uses whichever it is given. ``"filter"``
        is the textbook spectral filter, and ``"que"`` is the same loop with quantum-entropy
        scores; these two need `eps`, `sigma` or both.
    nan_policy : {"omit", "raise"}
        A row with NaN, infinity or a masked cell is left out with a warning, or refused.
    seed : int
        Seeds the sampling. The result is the same for any number of threads.
    n_threads : int, optional
        By default threadpoolctl's limit, ``OMP_NUM_THREADS`` or all cores; one per Dask task.
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    ndarray, scalar, series or frame
        In the shape and dtype that `numpy.mean` gives; bfloat16 and float8 give float32. A
        group-by or a frame gives what its own ``mean`` would, except that an eager Polars frame
        gives an array unless `by` names a column.

    See Also
    --------
    fit_mean : The same mean, with the outliers and a certificate.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(5.0, 1.0, size=(2000, 3))
    >>> X[:200] += 30
    >>> X.mean(axis=0).round(), robust_mean(X).round()
    (array([8., 8., 8.]), array([5., 5., 5.]))
    """
    axis = axis_meant(axis)
    if (
        eps is sigma is sample_weight is reference is by is n_threads is None
        and cells is keepdims is progress is False
        and type(axis) is type(seed) is int
        and (axis, seed, method, nan_policy) == (0, 0, "auto", "omit")
        and is_ready(X)
    ):
        return default_mean(X)
    options = checked_options(
        eps, sigma, cells, keepdims, method, nan_policy, seed, n_threads, progress
    )
    if holds_samples(X, axis):
        return mean_of_each(X, axis, sample_weight, reference, by, options)
    return run(X, axis, sample_weight, reference, by, options).mean


def fit_mean(
    X: ArrayLike,
    axis: Axis = 0,
    *,
    eps: float | None = None,
    sigma: float | None = None,
    sample_weight: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    by: ArrayLike | str | None = None,
    cells: bool = False,
    keepdims: bool = False,
    method: Method = "auto",
    nan_policy: NanPolicy = "omit",
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
) -> MeanFit:
    """`robust_mean`, with each row's weight, what was removed and why, and an error bound.

    The certificate costs further passes over `X`.

    Parameters
    ----------
    X, axis, eps, sigma, sample_weight, reference, by, cells, keepdims
        As for `robust_mean`.
    method, nan_policy, seed, n_threads, progress
        As for `robust_mean`.

    Returns
    -------
    MeanFit

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(2000, 50))
    >>> X[:200] += 30
    >>> fit = fit_mean(X)
    >>> bool(fit.outliers[:200].all()), fit.error_bound(eps=0.1) < 0.5
    (True, True)
    """
    options = checked_options(
        eps, sigma, cells, keepdims, method, nan_policy, seed, n_threads, progress, certify=True
    )
    if holds_samples(X, axis):
        raise ValueError("fit_mean takes one sample, but X holds many; use robust_mean")
    return report(run(X, axis, sample_weight, reference, by, options), options)
