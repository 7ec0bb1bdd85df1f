"""The choice of a table's columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from robustcore.cli._names import listed, matches, only_match, stem
from robustcore.cli._read.part import EMPTY


@dataclass(frozen=True)
class Selection:
    #: The columns to read as numbers. That of the weights comes last.
    used: list[str]
    labels: list[str]
    skipped: dict[str, str]


@dataclass(frozen=True)
class Request:
    """The columns that the user asked for."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    #: A column to read whatever the others say.
    weight: str | None = None
    #: The names of another table's columns, to be read in place of `columns`.
    like: Sequence[str] = ()

    def select(self, names: Sequence[str], unfit: dict[int, str], advice: str) -> Selection:
        """`unfit` says why some columns would be skipped by default."""
        excluded = matches(names, self.exclude)
        weight = [] if self.weight is None else [only_match(names, self.weight, "--weight")]
        chosen: Iterable[int] = matches(names, self.columns) or range(len(names))
        if like := {stem(name).casefold() for name in self.like}:
            chosen = [j for j, name in enumerate(names) if stem(name).casefold() in like]
            advice = f"; the table has {', '.join(map(repr, self.like[:8]))}"
        wanted = [j for j in chosen if j not in excluded and j not in weight]
        skipped = {} if self.columns or like else {j: unfit[j] for j in wanted if j in unfit}
        used = [j for j in wanted if j not in skipped]
        reasons = {names[j]: why for j, why in skipped.items()}
        if not used:
            found = f": found {listed(reasons)}" if reasons else " is left"
            raise ValueError(f"no column of numbers{found}{advice}")
        others = {*(j for j, why in unfit.items() if why != EMPTY), *excluded} - {*used, *weight}
        labels = [names[j] for j in sorted(others)]
        return Selection([names[j] for j in used + weight], labels, reasons)
