"""Text that never ends, in batches of rows. Its first lines settle how all of it is read."""

import argparse
import codecs
import csv
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import numpy as np

from robustcore.cli._read import delimited, json_lines
from robustcore.cli._read.cells import Cells, Kind
from robustcore.cli._read.codes import Codes
from robustcore.cli._read.join import joined
from robustcore.cli._read.part import blaming
from robustcore.cli._read.request import Request
from robustcore.cli._read.text import TextPart

#: No line waits longer than this many seconds for its batch to fill.
PATIENCE = 1.0
_READ_BYTES, _READS_AHEAD = 1 << 16, 16
_HEAD_LINES = 100
_LONGEST_LINE = 1 << 24


class Lines:
    """The lines of a file or of standard input. A thread reads, so that a pause can be noticed."""

    def __init__(self, source: str, encoding: str) -> None:
        try:
            "".encode(encoding)
            self._decode = codecs.getincrementaldecoder(encoding)("replace").decode
        except LookupError as error:
            raise ValueError(f"--encoding {encoding} is not a text encoding") from error
        self._reads: queue.Queue[bytes | OSError] = queue.Queue(_READS_AHEAD)
        self._ready: list[str] = []
        self._rest, self.ended = "", False
        threading.Thread(target=self._read, args=[source], daemon=True).start()

    def take(self, count: int) -> list[str]:
        """`count` lines, or fewer if they are slow to come. At the end, none."""
        deadline = None
        while len(self._ready) < count and not self.ended:
            if self._ready and deadline is None:
                deadline = time.monotonic() + PATIENCE
            try:
                self._add(self._reads.get(timeout=deadline and max(deadline - time.monotonic(), 0)))
            except queue.Empty:
                break
        taken, self._ready = self._ready[:count], self._ready[count:]
        return taken

    def put_back(self, lines: list[str]) -> None:
        self._ready[:0] = lines

    def _add(self, read: bytes | OSError) -> None:
        if isinstance(read, OSError):
            raise read
        self.ended = not read
        *whole, self._rest = (self._rest + self._decode(read, self.ended)).split("\n")
        self._ready += [*whole, self._rest] if self.ended and self._rest else whole
        if len(self._rest) > _LONGEST_LINE:
            raise ValueError(f"a line is longer than {_LONGEST_LINE:,} characters")

    def _read(self, source: str) -> None:
        try:
            with ExitStack() as stack:
                file = (
                    sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
                )
                # Python cannot exit while a thread waits inside a buffered read.
                while read := getattr(file, "raw", file).read(_READ_BYTES):
                    self._reads.put(read)
            self._reads.put(b"")
        except OSError as error:
            self._reads.put(error)


class Endless:
    """A line that cannot be read gives a row of NaN, as a stream must not stop for one."""

    def __init__(self, source: str, options: argparse.Namespace, batch: int) -> None:
        self._lines, self._batch = Lines(source, options.encoding), batch
        self._codes, self._decimal = Codes(options.missing), options.decimal
        #: What is wrong with the first line that could not be read, once there is one.
        self.complaint: str | None = None
        head = self._head(options.skip)
        with blaming(source):
            if not any(map(str.strip, head[options.skip :])):
                raise ValueError("the file is empty")
            part = self._first_part(source, head, options)
        # An optional field would take out every row that lacks it.
        sparse = (part.cells.kinds[part.rows][:, part.columns] < Kind.NUMBER).mean(axis=0) > 0.5
        part.unfit = dict.fromkeys(np.flatnonzero(sparse).tolist(), "mostly empty") | part.unfit
        self.sheet = joined([part], Request(options.columns, options.exclude), self._codes, [])
        self.sheet.notes = part.notes
        self._places = part.columns[list(part.used)].tolist()
        self._keys = [part.cells.raw_row(0)[j] for j in self._places]
        self._line = part.cells.lines[part.rows[0]] - 1 if self._delimiter else options.skip
        self._lines.put_back(head[self._line :])

    def __iter__(self) -> Iterator[np.ndarray]:
        while lines := self._lines.take(self._batch):
            if len(rows := self._numbers(lines)):
                yield rows

    def _head(self, skip: int) -> list[str]:
        """Enough lines to tell names from data, and as many more as come at once."""
        head = self._lines.take(skip + _HEAD_LINES)
        while sum(bool(line.strip()) for line in head[skip:]) < 2:
            if not (more := self._lines.take(_HEAD_LINES)):
                break
            head += more
        return head

    def _first_part(self, source: str, head: list[str], options: argparse.Namespace) -> TextPart:
        skip, self._delimiter = options.skip, None
        records = sum(line.lstrip().startswith("{") for line in head[skip:])
        if options.format == "jsonl" or (not options.format and 2 * records >= len(head[skip:])):
            sound = [line if self._record(line) is not None else "" for line in head]
            lenient = argparse.Namespace(**vars(options) | {"lenient": True})
            return json_lines.JsonPart(source, sound if any(sound) else head, lenient, self._codes)
        self._delimiter = delimited.delimiter(head, skip, options.delimiter, options.decimal)
        rows = [(k, self._split(line)) for k, line in enumerate(head[skip:], skip + 1)]
        widths = Counter(len(row) for _, row in rows if any(row))
        self._width = max(widths, key=lambda width: (widths[width], width), default=0)
        fitting = ((k, row) for k, row in rows if len(row) <= self._width)
        cells = Cells(fitting, self._delimiter, options.decimal, self._codes.words)
        return TextPart(source, cells, options.header, True, [])

    def _split(self, line: str) -> list[str]:
        with suppress(csv.Error):
            text = line.strip(" \r") if self._delimiter == " " else line.rstrip("\r")
            return next(csv.reader([text], delimiter=self._delimiter or ",", skipinitialspace=True))
        return []

    def _record(self, line: str) -> dict[str, str] | None:
        with suppress(ValueError):
            (_, cells), (_, names) = json_lines.records([line], 0, self._decimal)
            return dict(zip(names, cells, strict=True))
        return None

    def _cells(self, line: str) -> list[str] | None:
        if self._delimiter:
            row = self._split(line)
            return [row[j] for j in self._places] if len(row) == self._width else None
        record = self._record(line)
        return None if record is None else [record.get(key, "") for key in self._keys]

    def _numbers(self, lines: list[str]) -> np.ndarray:
        numbered = enumerate(lines, self._line + 1)
        rows = [(k, self._cells(line)) for k, line in numbered if line.strip()]
        self._line += len(lines)
        width = len(self._places)
        # The first record keeps a batch of blanks from looking like an empty file.
        records = [(0, ["0"] * width), *((k, row or ["unread"] * width) for k, row in rows)]
        cells = Cells(iter(records), self._delimiter, self._decimal, self._codes.words)
        unread = ((cells.kinds > Kind.NUMBER) | cells.ambiguous)[1:]
        values = np.where(unread, np.nan, cells.values[1:])
        if self._decimal is None and (values > np.floor(values)).any():
            self._decimal = "comma" if cells.decimal_comma else "point"
        if self.complaint is None and unread.any():
            i, j = np.argwhere(unread)[0]
            line, row = rows[i]
            self.complaint = f"line {line} " + (
                f"has {row[j][:60]!r} in column {self.sheet.names[j]!r}, which is no clear number"
                if row
                else f"does not have {self._width} cells"
                if self._delimiter
                else "is not JSON"
            )
        self._codes.erase(values)
        return values
