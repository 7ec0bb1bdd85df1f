"""The robust mean."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

from numpy.typing import ArrayLike

from robustcore import _robustcore
from robustcore._arrays import (
    Axis,
    NanPolicy,
    as_table,
    is_dask,
    non_finite_error,
    warn,
    warn_non_finite,
)
from robustcore._checks import choice, integer, number
from robustcore._chunks import Chunks, StreamedChunks
from robustcore._evidence import sample_weights, trusted_rows
from robustcore._fit import MeanFit, Step
from robustcore._threads import thread_count

Method = Literal["auto", "filter", "que"]


def robust_mean(
    X: ArrayLike,
    axis: Axis = 0,
    *,
    eps: float | None = None,
    sigma: float | None = None,
    sample_weight: ArrayLike | None = None,
    reference: ArrayLike | None = None,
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
        Real numbers in any form that `numpy.mean` takes, a memory map or a Dask array.
    axis : int, tuple of int or None
        The axis that runs over rows. All other axes together are a row's columns.
    eps : float in [0, 0.5), optional
        An upper bound on the corrupted share of the rows.
    sigma : float, optional
        An upper bound on the clean rows' standard deviation in any direction.
    sample_weight : array_like, optional
        One weight for each row, as in `numpy.average`. Only ratios matter, a row of weight zero
        is absent, and `eps` and the half that must stay are shares of weight.
    reference : array_like, optional
        Five or more rows that you trust, laid out as `X` is; frames are matched by column name.
        They tell the data's own groups from foreign ones, and are not averaged in.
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
    ndarray, scalar or pandas.Series
        In the shape and dtype that `numpy.mean` gives. A pandas frame gives a Series.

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
    options = eps, sigma, sample_weight, reference, method, nan_policy, seed, n_threads, progress
    return _estimate(X, axis, *options, False)["mean"]


def fit_mean(
    X: ArrayLike,
    axis: Axis = 0,
    *,
    eps: float | None = None,
    sigma: float | None = None,
    sample_weight: ArrayLike | None = None,
    reference: ArrayLike | None = None,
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
    X, axis, eps, sigma, sample_weight, reference, method, nan_policy, seed, n_threads, progress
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
    options = eps, sigma, sample_weight, reference, method, nan_policy, seed, n_threads, progress
    fit = MeanFit(**_estimate(X, axis, *options, True))
    object.__setattr__(fit, "_input", (X, axis))
    return fit


def _estimate(
    X: ArrayLike,
    axis: Axis,
    eps: float | None,
    sigma: float | None,
    sample_weight: ArrayLike | None,
    reference: ArrayLike | None,
    method: str,
    nan_policy: str,
    seed: int,
    n_threads: int | None,
    progress: bool,
    certify: bool,
) -> dict[str, Any]:
    eps = None if eps is None else number(eps, "eps", 0, 0.5, "[)")
    sigma = None if sigma is None else number(sigma, "sigma", 0, ends="()")
    if choice(method, "method", ("auto", "filter", "que")) != "auto" and eps is sigma is None:
        raise ValueError(f"method={method!r} needs eps, sigma or both; method='auto' needs neither")
    for name, given in ("sample_weight", sample_weight), ("reference", reference):
        if method != "auto" and given is not None:
            raise ValueError(f"{name} does not work with method={method!r}; use method='auto'")
    omit = choice(nan_policy, "nan_policy", ("omit", "raise")) == "omit"
    seed = integer(seed, "seed", 0, 2**64 - 1)
    threads = thread_count(n_threads)

    rows: Any
    if is_dask(X):
        from robustcore._dask import DaskChunks

        rows = DaskChunks(X, axis, 1 if n_threads is None else threads)
        table = rows.table
    else:
        table = as_table(X, axis).flattest()
        rows = StreamedChunks(table, threads) if table.must_stream() else table.view()

    weights = None if sample_weight is None else sample_weights(sample_weight, table)
    trusted = None if reference is None else trusted_rows(reference, table, axis)
    with _progress_bar(table.n * table.d) if progress else nullcontext() as report:
        non_finite, found = _robustcore.fit_mean(
            rows, method, eps, sigma, seed, certify, omit, weights, trusted, threads, report
        )
    if found is None:
        spoilt_rows, counts = (rows if isinstance(rows, Chunks) else table).non_finite()
        raise non_finite_error(table, spoilt_rows, counts, weights)
    if non_finite:
        warn_non_finite(non_finite, table.n)
    if found.pop("reference_disagrees", False):
        warn("reference disagrees with X as a whole: check that its rows come from the same source")
    found["mean"] = table.result(found["mean"])
    if certify:
        for key in ("steps", "doubts"):
            found[key] = tuple(
                Step(reason, rows, weight, distance, confidence, table.user_columns(columns))
                for reason, rows, weight, distance, confidence, columns in found[key]
            )
        found["sample_weight"] = None if weights is None else weights / weights.mean()
        found["column_names"] = None if table.labels is None else tuple(table.labels)
    return found


@contextmanager
def _progress_bar(cells: int) -> Iterator[Callable[[int], None]]:
    """One bar that fills once per pass, since the data decides how many passes there will be."""
    from tqdm.auto import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=cells, desc="robustcore, pass 1", bar_format=layout) as bar:

        def report(cells_done: int) -> None:
            passes, bar.n = divmod(cells_done, cells)
            bar.set_description_str(f"robustcore, pass {passes + 1}")

        yield report
        bar.n = cells
