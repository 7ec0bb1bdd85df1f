"""Make one table of the parts: match their columns by name, and stack their numbers."""

import tempfile
from collections import Counter
from collections.abc import Iterator

import numpy as np

from robustcore.cli._names import distinct, respelt
from robustcore.cli._read import keys
from robustcore.cli._read.codes import Codes
from robustcore.cli._read.part import EMPTY, ROW_LABELS, Part, blaming
from robustcore.cli._read.request import Request
from robustcore.cli._read.sheet import Sheet

#: More cells than this go to a temporary file, which the estimator reads through a memory map.
CELLS_IN_MEMORY = 1 << 23

#: For each name, the parts that have such a column, with its position there.
Places = dict[str, dict[Part, int]]


def joined(opened: list[Part], request: Request, codes: Codes, notes: list[str]) -> Sheet:
    parts = [part for part in opened if part.n_rows]
    # With several parts, a complaint about the whole names the first and says so.
    whole = opened[0].path + " and the other files" * (len(opened) > 1)
    with blaming(whole):
        if not parts:
            raise ValueError("the table has no rows")
    places = _places(parts)
    reasons = (_why_unfit(name, holders) for name, holders in places.items())
    unfit = {j: why for j, why in enumerate(reasons) if why}
    advice = ". --columns takes one all the same" if keys.REASONS & {*unfit.values()} else ""
    with blaming(whole):
        chosen = request.select(list(places), unfit, advice or parts[0].advice)
    lengths = {name: _list_length(name, places[name], parts) for name in chosen.used}
    if request.weight is not None and lengths[chosen.used[-1]] is not None:
        raise ValueError(f"--weight takes one column, but {chosen.used[-1]!r} holds lists")
    for part in parts:
        with blaming(part.path):
            part.use({places[name][part]: length for name, length in lengths.items()})
    names = distinct(entry for name, length in lengths.items() for entry in _entries(name, length))
    if not names:
        raise ValueError("no column of numbers: the lists are empty")
    X, weights = _stacked(parts, len(names), codes), None
    if request.weight is not None:
        names, X, weights = names[:-1], X[:, :-1], np.array(X[:, -1])
    notes = [*notes, *_notes(opened), *codes.notes()]
    return Sheet(names, X, weights, chosen.labels, chosen.skipped, notes, parts)


def _places(parts: list[Part]) -> Places:
    places: Places = {}
    for part in parts:
        part.names = respelt(part.names, places)
        for j, name in enumerate(part.names):
            places.setdefault(name, {})[part] = j
    return places


def _why_unfit(name: str, holders: dict[Part, int]) -> str | None:
    """The verdict of most rows, among the parts in which the column holds anything."""
    votes: Counter[str | None] = Counter()
    for part, j in holders.items():
        votes[part.unfit.get(j)] += part.n_rows
    del votes[EMPTY]
    if not votes or ROW_LABELS in votes:
        return ROW_LABELS if votes else EMPTY
    if 2 * votes[None] < votes.total():
        return next(why for why, _ in votes.most_common() if why)
    return keys.why(name, _peeked(holders))


def _peeked(holders: dict[Part, int]) -> Iterator[np.ndarray]:
    for part, j in holders.items():
        if j not in part.unfit:
            with blaming(part.path):
                yield part.peek(j)


def _list_length(name: str, holders: dict[Part, int], parts: list[Part]) -> int | None:
    if len(holders) < len(parts):
        lacking = next(part for part in parts if part not in holders)
        raise ValueError(
            f"only one of {lacking.path} and {next(iter(holders)).path} has the column {name!r}; "
            "--exclude leaves it out"
        )
    for part, j in holders.items():
        with blaming(part.path):
            if (length := part.list_length(j)) is not None:
                return length
    return None


def _entries(name: str, length: int | None) -> list[str]:
    return [name] if length is None else [f"{name}[{k}]" for k in range(length)]


def _stacked(parts: list[Part], width: int, codes: Codes) -> np.ndarray:
    if len(parts) == 1 and not codes.counts and (whole := parts[0].whole()) is not None:
        return whole
    shape = (sum(part.n_rows for part in parts), width)
    if shape[0] * width <= CELLS_IN_MEMORY:
        return np.concatenate(list(_blocks(parts, codes)))
    dtype = np.float32 if all(part.is_single_precision() for part in parts) else np.float64
    # The file has no name, and so goes with the process however that ends.
    with tempfile.TemporaryFile() as file:
        try:
            file.writelines(block.astype(dtype, copy=False).data for block in _blocks(parts, codes))
            file.flush()
        except OSError as error:
            # A write to an open file names none, as when the disk is full.
            error.filename = error.filename or f"{tempfile.gettempdir()} (set by TMPDIR)"
            raise
        return np.asarray(np.memmap(file, dtype, "r", shape=shape))


def _blocks(parts: list[Part], codes: Codes) -> Iterator[np.ndarray]:
    for part in parts:
        with blaming(part.path):
            for numbers in part.numbers():
                block = np.require(numbers, np.float64, ["C", "W"])
                codes.erase(block)
                yield block


def _notes(parts: list[Part]) -> Iterator[str]:
    """Each note once, with the files of which it is true."""
    paths: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes if part.n_rows else ["no rows"]:
            paths.setdefault(note, []).append(part.path)
    for note, (first, *others) in paths.items():
        where = f"{first} and {len(others)} more" if others else first
        yield note if len(parts) == 1 else f"{where}: {note}"
