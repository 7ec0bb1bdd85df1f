"""The one call of the Rust core, and what its answer holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from robustcore import _robustcore
from robustcore._common.checks import Floats, choice, flag, integer, number
from robustcore._common.threads import thread_count
from robustcore._input.labels import Places

#: The number of non-finite rows, and the fit's fields unless those rows were refused. Unless it
#: was asked to certify, or has something to warn of, the core gives "mean" alone.
Answer: TypeAlias = tuple[int, dict[str, Any] | None]


@dataclass(slots=True)
class Options:
    """The options of `robust_mean` that do not depend on the table."""

    eps: float | None = None
    sigma: float | None = None
    cells: bool = False
    keepdims: bool = False
    method: str = "auto"
    omit: bool = True
    seed: int = 0
    n_threads: int | None = None
    progress: bool = False
    #: Whether to account for each row, as `fit_mean` does.
    certify: bool = False
    #: Whether to give each row's weight even so, for a table without groups.
    weigh_rows: bool = False


def checked_options(
    eps: float | None,
    sigma: float | None,
    cells: bool,
    keepdims: bool,
    method: str,
    nan_policy: str,
    seed: int,
    n_threads: int | None,
    progress: bool,
    certify: bool = False,
) -> Options:
    if choice(method, "method", ("auto", "filter", "que")) != "auto" and eps is sigma is None:
        raise ValueError(f"method={method!r} needs eps, sigma or both; method='auto' needs neither")
    return Options(
        None if eps is None else number(eps, "eps", 0, 0.5, "[)"),
        None if sigma is None else number(sigma, "sigma", 0, ends="()"),
        flag(cells, "cells"),
        flag(keepdims, "keepdims"),
        method,
        choice(nan_policy, "nan_policy", ("omit", "raise")) == "omit",
        integer(seed, "seed", 0, 2**64 - 1),
        None if n_threads is None else thread_count(n_threads),
        progress,
        certify,
    )


def call(
    rows: Any,
    options: Options,
    threads: int,
    weights: Floats | None = None,
    trusted: Floats | None = None,
    groups: tuple[Places, int] | None = None,
    show: Callable[[int], None] | None = None,
) -> Answer:
    """`groups` is each row's group and their number. `show` hears how many cells have been read."""
    return _robustcore.fit_mean(
        rows,
        options.method,
        options.eps,
        options.sigma,
        options.seed,
        options.certify,
        options.weigh_rows,
        options.omit,
        options.cells,
        weights,
        trusted,
        groups,
        threads,
        show,
    )
