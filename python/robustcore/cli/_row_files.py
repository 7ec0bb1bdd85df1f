"""--rows, --clean and --removed: the files in which a command's verdict on each row leaves."""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robustcore._common.files import write_csv
from robustcore.cli._names import distinct
from robustcore.cli._outputs import ROW_FORMATS, Drafts, check_outputs
from robustcore.cli._read import Sheet


class _Output(argparse.Action):
    """In ``--clean *.csv``, taken for a switch, the first input would become the output."""

    def __call__(self, parser: Any, args: Any, path: Any, flag: str | None = None) -> None:
        if args.files is None and Path(path).exists():
            parser.error(f"{flag} would replace {path}; if that is meant, put it after the inputs")
        setattr(args, self.dest, path)


def add_arguments(parser: argparse.ArgumentParser, rows_help: str) -> argparse.Action:
    """It returns the action that takes the files."""
    about = "text, workbooks, Parquet, .npy or .npz, as one table; - for standard input"
    files = parser.add_argument("files", nargs="+", metavar="FILE", help=about)
    add = parser.add_argument
    add("--clean", action=_Output, metavar="OUT", help="write the kept rows: .parquet .csv .jsonl")
    add("--removed", action=_Output, metavar="OUT", help="write the other rows, with reasons")
    add("--rows", metavar="OUT.csv", help=rows_help)
    return files


def check(args: argparse.Namespace, sources: Iterable[str | None], plot: str | None = None) -> None:
    if args.rows and args.rows.lower().endswith(".json"):
        raise ValueError(f"cannot write {args.rows}: --rows writes CSV or TSV")
    check_outputs(sources, [args.rows], plot, [args.clean, args.removed])


def write_verdicts(path: Path, sheet: Sheet, found: Mapping[str, Iterable]) -> None:
    """A line for each row: its number, `found`, and then its file and labels."""
    columns = {"row": range(len(sheet.X)), **found, **_files(sheet, slice(None))}
    cells = zip(*columns.values(), *map(sheet.texts, sheet.labels), strict=True)
    write_csv(
        path, (row for rows in ([distinct([*columns, *sheet.labels])], cells) for row in rows)
    )


def write_split(
    args: argparse.Namespace,
    drafts: Drafts,
    sheet: Sheet,
    removed: np.ndarray,
    reasons: Mapping[str, Iterable],
    blanks: np.ndarray | None = None,
) -> None:
    """`reasons` has columns for the removed rows, which are read only if those are written."""
    if args.clean:
        _write(args.clean, drafts, sheet, ~removed, blanks, {})
    if args.removed:
        added = {"row": np.flatnonzero(removed), **_files(sheet, removed)}
        added |= {name: np.array(list(cells), object) for name, cells in reasons.items()}
        _write(args.removed, drafts, sheet, removed, None, added)


def _files(sheet: Sheet, rows: slice | np.ndarray) -> dict[str, np.ndarray]:
    return {"file": sheet.files()[rows]} if len(sheet.parts) > 1 else {}


def _write(path: str, drafts: Drafts, sheet: Sheet, *which: Any) -> None:
    from robustcore.cli._write import Rows, write

    notes = write(Rows(sheet, *which), drafts.of(path), ROW_FORMATS[Path(path).suffix.lower()])
    sheet.notes += [f"in {path}: {note}" for note in notes]
