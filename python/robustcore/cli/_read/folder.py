"""Find the Parquet files that make up a folder's table."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

PARQUET_NAME = re.compile(
    r"\.(parquet|parq|pq)(\.(gz|gzip|snappy|sz|zst|zstd|lz4|lzo|br|brotli))?$", re.IGNORECASE
)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These keep superseded files, and only a log says which.
_VERSIONED = {
    "a Delta": "_delta_log",
    "an Iceberg": "metadata/*.metadata.json*",
    "a Hudi": ".hoodie",
}
_NAMES_SHOWN = 3

#: The columns that subfolders called key=value add.
Partition = dict[str, str | None]
Member = tuple[str, Partition]


def members(source: str, notes: list[str]) -> list[Member]:
    """The parts, in the order of the numbers in their names."""
    folder = Path(source)
    refuse_versioned(folder.resolve())
    files = sorted(_files(folder), key=_in_natural_order)
    parts = {path: None for path in files if _is_part(path)}
    if not parts:
        raise ValueError("the folder holds no Parquet files; name other files one by one")
    for place in {path.resolve().parent for path in parts}:
        refuse_versioned(place)
    note = f"read {len(parts)} of the {len(files)} files in {source}"
    if others := [str(path.relative_to(folder)) for path in files if path not in parts]:
        note += f", and not {', '.join(others[:_NAMES_SHOWN])}"
        note += ", ..." * (len(others) > _NAMES_SHOWN)
    notes.append(note)
    return [(str(path), _partition(path.relative_to(folder))) for path in parts]


def would_be_member(path: str, source: str) -> bool:
    """Whether a file at `path` would be read along with the folder `source`."""
    if not (os.path.isdir(source) and _is_part(Path(path))):
        return False
    return Path(path).resolve().is_relative_to(Path(source).resolve())


def refuse_versioned(folder: Path) -> None:
    for root in (folder, *folder.parents):
        for kind, sign in _VERSIONED.items():
            if any(root.glob(sign)):
                raise ValueError(
                    f"{root} is {kind} table, whose files also hold deleted and superseded rows; "
                    "export it as plain Parquet first"
                )


def starts_as_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _is_part(path: Path) -> bool:
    return bool(PARQUET_NAME.search(path.name) or not path.suffix)


def _files(folder: Path) -> Iterator[Path]:
    """Each file once, however many links lead to it, and under its own name if that is here."""
    seen: set[str] = set()
    waiting = deque([folder])
    while waiting:
        path = waiting.popleft()
        # A link that leads nowhere stands for rows that are missing, so that is an error.
        if (real := os.path.realpath(path, strict=True)) in seen:
            continue
        seen.add(real)
        if path.is_file():
            yield path
        for entry in sorted(path.iterdir()) if path.is_dir() else ():
            if entry.name[0] != "." and (entry.name[0] != "_" or "=" in entry.name):
                (waiting.append if entry.is_symlink() else waiting.appendleft)(entry)


def _in_natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _partition(path: Path) -> Partition:
    pairs = (name.split("=", 1) for name in path.parts[:-1] if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
