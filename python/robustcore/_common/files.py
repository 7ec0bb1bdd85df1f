"""Writing results: whole or not at all, and safe to open in a spreadsheet."""

import csv
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


def check_output(path: str | os.PathLike) -> Path:
    """The file that `path` leads to, if a result can be put there."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"cannot write {path}: it is not a regular file")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"cannot write {path}: permission denied")
    return target


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only if the block succeeds."""
    target = check_output(path)
    draft = target.with_name(f".{secrets.token_hex(8)}{Path(path).suffix}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_csv(path: str | os.PathLike, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` with commas, or with tabs if `path` ends in ``.tsv``."""
    delimiter = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        # Quoted text stays one cell even where the spreadsheet expects semicolons.
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    runs = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if runs else cell


def json_text(value: Any) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return json.dumps(finite(value), indent=2, allow_nan=False)


def finite(value: Any) -> Any:
    """`value`, with None for NaN and infinity at any depth."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """`text` on one line, without characters that would steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(rows: Iterable[Iterable[str]], text_columns: int = 1) -> str:
    """A table for a terminal: the first columns flush left, and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{'<' if j < text_columns else '>'}{w}}}" for j, w in enumerate(widths))
    return "\n".join(layout.format(*row).rstrip() for row in cells)
