"""A table that has been read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from robustcore.cli._read.part import Part


@dataclass
class Sheet:
    """Named columns of numbers, and what else the files held."""

    names: list[str]
    X: np.ndarray
    weights: np.ndarray | None
    #: The text columns and the excluded ones, which identify rows in outputs.
    labels: list[str]
    #: The columns that were left out unasked, with the reason.
    skipped: dict[str, str]
    #: Decisions of the reader that the user should know of.
    notes: list[str]
    parts: list[Part]

    def texts(self, label: str) -> Iterator[str]:
        """Each cell of one of the `labels`. They are not held in memory."""
        for part in self.parts:
            known = label in part.names
            yield from part.texts(part.names.index(label)) if known else repeat("", part.n_rows)

    def spans(self) -> Iterator[tuple[Part, slice]]:
        """Each part, with its rows in `X`."""
        start = 0
        for part in self.parts:
            yield part, slice(start, start := start + part.n_rows)

    def files(self) -> np.ndarray:
        """The path that each row came from."""
        paths = np.array([part.path for part in self.parts], object)
        return paths.repeat([part.n_rows for part in self.parts])
