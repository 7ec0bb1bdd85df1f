"""The files that a command writes: checked before any work, and put in place together."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from robustcore._common.extras import needs_extra
from robustcore._common.files import check_output, replacing
from robustcore.cli._read.folder import would_be_member

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOTS_PER_INCH = 150
ROW_FORMATS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
ROW_FORMATS |= dict.fromkeys((".parquet", ".parq", ".pq"), "parquet")
_BINARY_SUFFIXES = (".parquet", ".pq", ".npy", ".npz", ".xlsx", ".xls", ".gz", ".zip")


def check_outputs(
    sources: Iterable[str | None],
    tables: Sequence[str | None] = (),
    plot: str | None = None,
    rows: Sequence[str | None] = (),
) -> None:
    """Refuse outputs that would fail or replace an input. `tables` are text; `rows` need not be."""
    paths = [path for path in (*tables, *rows, plot) if path is not None]
    if "-" in paths:
        raise ValueError("an output must be a file, not -")
    if len({check_output(path) for path in paths}) < len(paths):
        raise ValueError("two outputs are the same file")
    for source in filter(None, sources):
        for path in paths:
            if _is_source(path, source):
                raise ValueError(f"cannot write {path}: it is the input")
            if would_be_member(path, source):
                raise ValueError(f"cannot write {path}: it would be part of the input {source}")
    for path in filter(None, tables):
        if Path(path).suffix.lower() in _BINARY_SUFFIXES:
            raise ValueError(f"cannot write {path}: tables are written as text, such as .csv")
    for path in filter(None, rows):
        if Path(path).suffix.lower() not in ROW_FORMATS:
            raise ValueError(f"{path} must end in .parquet, .csv, .tsv or .jsonl")
        import robustcore.cli._write  # noqa: F401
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


class Drafts(ExitStack):
    """Outputs that take their places once the whole block has succeeded, or else not at all."""

    def of(self, path: str) -> Path:
        return self.enter_context(replacing(path))


@contextmanager
def saved_figure(path: str | Path, panels: int) -> Iterator["Figure"]:
    """A figure to draw on, which is then saved. It needs no display."""
    from matplotlib.figure import Figure

    from robustcore.plot._style import PANEL_INCHES

    figure = Figure((PANEL_INCHES[0] * panels, PANEL_INCHES[1]), layout="constrained")
    yield figure
    with replacing(path) as draft:
        figure.savefig(draft, dpi=DOTS_PER_INCH)
