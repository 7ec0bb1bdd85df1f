"""The codes that --missing names."""

from collections.abc import Sequence

import numpy as np


class Codes:
    """Numbers match by value, so that -999 is also -999.0. Words match in any letter case."""

    def __init__(self, given: Sequence[str]) -> None:
        self.words: list[str] = []
        #: For each number, the cells that have held it so far.
        self.counts: dict[float, int] = {}
        for code in (code.strip() for codes in given for code in codes.split(",")):
            try:
                self.counts[float(code)] = 0
            except ValueError:
                self.words.append(code)

    def erase(self, block: np.ndarray) -> None:
        for code in self.counts:
            # A file in single precision holds -999.9 only roughly.
            with np.errstate(over="ignore"):
                found = (block == code) | (block == np.float32(code))
            self.counts[code] += int(np.count_nonzero(found))
            block[found] = np.nan

    def notes(self) -> list[str]:
        found = ", ".join(f"{code:.15g} ({count})" for code, count in self.counts.items())
        return [f"cells taken as missing: {found}"] if found else []

    def __contains__(self, text: str) -> bool:
        try:
            return float(text) in self.counts
        except ValueError:
            return text.casefold() in map(str.casefold, self.words)
