"""The files that a command writes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from robustcore._common.extras import needs_extra
from robustcore._common.files import check_output, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOTS_PER_INCH = 150
_BINARY_SUFFIXES = (".parquet", ".pq", ".npy", ".npz", ".xlsx", ".xls", ".gz", ".zip")


def check_outputs(source: str | None, tables: list[str | None], plot: str | None) -> None:
    """Refuse, before any work is done, outputs that would fail or replace the input."""
    paths = [path for path in (*tables, plot) if path is not None]
    if "-" in paths:
        raise ValueError("an output must be a file, not -")
    if len({check_output(path) for path in paths}) < len(paths):
        raise ValueError("two outputs are the same file")
    for path in paths:
        if source is not None and _is_source(path, source):
            raise ValueError(f"cannot write {path}: it is the input")
        if path != plot and Path(path).suffix.lower() in _BINARY_SUFFIXES:
            raise ValueError(f"cannot write {path}: tables are written as text, such as .csv")
    if plot is not None and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{plot} must end in .png, .svg or .pdf")
    if plot is not None:
        with needs_extra("plot"):
            import matplotlib  # noqa: F401


def _is_source(path: str, source: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(
            os.stat(path), os.stat(sys.stdin.fileno() if source == "-" else source)
        )
    return False


@contextmanager
def saved_figure(path: str, panels: int) -> Iterator["Figure"]:
    """A figure to draw on, which is then saved. It needs no display."""
    from matplotlib.figure import Figure

    from robustcore.plot._style import PANEL_INCHES

    figure = Figure((PANEL_INCHES[0] * panels, PANEL_INCHES[1]), layout="constrained")
    yield figure
    with replacing(path) as draft:
        figure.savefig(draft, dpi=DOTS_PER_INCH)
