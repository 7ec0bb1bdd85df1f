"""The headline figures, each a ratio of two measurements from one run."""

import math
import os
import platform
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import pairwise

from cpuinfo import get_cpu_info
from threadpoolctl import threadpool_info

from .workloads import GROWING, LENGTHS, LIFELIKE, WORKLOADS

TABLES = (*WORKLOADS, "square")
Row = tuple[str, list[float]]


class Run:
    """Figures by test and parameters. One that was not measured is NaN, as are its ratios."""

    def __init__(self) -> None:
        self._figures: dict[tuple[str, frozenset], dict[str, float]] = {}

    def add(self, test: str, parameters: dict, figures: dict[str, float]) -> None:
        names = frozenset(getattr(value, "__name__", str(value)) for value in parameters.values())
        self._figures[test, names] = figures

    def get(self, test: str, *parameters: object, figure: str = "seconds") -> float:
        key = (f"test_{test}", frozenset(map(str, parameters)))
        return self._figures.get(key, {}).get(figure, math.nan)


def by_table(run: Run, tables: Iterable[str]) -> Iterator[Row]:
    def ratio(test: str, above: str, below: str, *rest: object) -> list[float]:
        return [run.get(test, t, above, *rest) / run.get(test, t, below, *rest) for t in tables]

    def errors(test: str, case: str) -> list[float]:
        return [run.get(test, table, case, figure="error") for table in tables]

    yield "robust_mean, ms", [1000 * run.get("attacked", t, "robust_mean") for t in tables]
    for rival in ("X.mean", "np.median", "NumPy filter", "MinCovDet"):
        yield f"robust_mean / {rival}", ratio("attacked", "robust_mean", rival)
    for variant in ("clean", "Fortran"):
        yield f"robust_mean, {variant} / attacked", ratio("variants", variant, "attacked")
    for simd in ("avx512", "avx2", "neon", "portable"):
        yield f"robust_mean, {simd} / X.mean", [run.get("kernels", simd, figure=t) for t in tables]
    yield "fit_mean / robust_mean", ratio("attacked", "fit_mean", "robust_mean")
    yield "robust_mean, 1 thread / 2", ratio("attacked", "1 thread", "2 threads")
    yield "filter / NumPy filter", ratio("attacked", "filter", "NumPy filter")

    for method in ("robust_mean", "filter", "X.mean", "np.median", "NumPy filter", "MinCovDet"):
        yield f"error / oracle's, {method}", errors("attacked", method)
    for variant in ("clean", "Fortran"):
        yield f"error / oracle's, robust_mean, {variant}", errors("variants", variant)

    for rival in ("np.cov", "X.T @ X"):
        yield f"{rival} / covariance", ratio("covariance", rival, "robustcore")
    threads = ("robustcore, 1 thread", "robustcore, 2 threads")
    yield "covariance, 1 thread / 2", ratio("covariance", *threads)
    for k in (1, 16):
        for rival in ("eigsh", "svds"):
            times = ratio("top_eigenpairs", f"by_{rival}", "by_robustcore", k)
            yield f"{rival} / top_eigenpairs, k = {k}", times


def by_length(run: Run) -> Iterator[Row]:
    for side in GROWING:
        times = [run.get("scaling", side, length, "robust_mean") for length in LENGTHS]
        yield side, [longer / shorter for shorter, longer in pairwise(times)]


def by_function(run: Run) -> Iterator[Row]:
    for function in ("robust_mean", "fit_mean"):
        yield function, [100 * run.get("memory", figure=function)]


def ratio_table(run: Run) -> list[str]:
    """Markdown tables of all the figures whose parts were run."""
    return [
        *markdown(["time, unless it says error", *TABLES], by_table(run, TABLES)),
        *markdown(["on clustered, long-tailed rows", *LIFELIKE], by_table(run, LIFELIKE)),
        *markdown(["time for ten times the", *(f"to {n:,}" for n in LENGTHS[1:])], by_length(run)),
        *markdown(["extra peak memory, 1,000,000 x 256 float32", "% of input"], by_function(run)),
    ]


def markdown(header: list[str], rows: Iterator[Row]) -> list[str]:
    body = [
        [label, *("" if math.isnan(value) else f"{float(f'{value:.3g}'):g}" for value in values)]
        for label, values in rows
        if not all(map(math.isnan, values))
    ]
    if not body:
        return []
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return [*("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines), ""]


def describe_machine() -> str:
    packages = (f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    pools = {
        f"{pool['internal_api']} on {pool['architecture']} with {pool['num_threads']} threads"
        for pool in threadpool_info()
        if "architecture" in pool
    }
    processor = f"{get_cpu_info().get('brand_raw', platform.machine())}, {os.cpu_count()} cores"
    software = ", ".join([f"Python {platform.python_version()}", *packages])
    return "\n".join([processor, software, ", ".join(sorted(pools))])
