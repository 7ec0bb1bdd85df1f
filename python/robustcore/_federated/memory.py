"""What an `Aggregator` carries from round to round, and its stored form."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._federated.layers import SKETCH, Layer, lengths, working_dtype
from robustcore._federated.origin import Trail
from robustcore._stored.archive import hashable

MOST_RECORDS = 10_000
# A newcomer is compared with this many of the latest clients.
COMPARED = 1000
# The part of the model's velocity that each round replaces.
VELOCITY_RATE = 0.15

#: All that is kept of one client. Most fields are running means over the rounds that it was in.
RECORD = np.dtype(
    [
        ("seen", np.int64),  # in how many rounds it was judged
        ("suspicion", np.float64),  # the evidence against it
        ("charge", np.int64),  # the kind of the latest such evidence
        ("standing", np.float64),  # how well it agrees with the training so far
        ("gain", np.float64),  # how much the latest steps do for it
        ("response", np.float64),  # how its updates answer the model's movement
        ("reach", np.float64),  # how far from the centre it steadily is
        ("update", np.float32, SKETCH),  # a sketch of its updates
        ("position", np.float32, SKETCH),  # and of where the model was when it sent them
    ]
)


@dataclass
class Course:
    """Where the results have taken the model, in the sign and units of the updates."""

    signatures: list[str]
    #: For each array, two rows: the sum of all results, and the running mean of the latest.
    moves: list[np.ndarray]
    #: The sketches of those two rows.
    sketched: Floats = field(default_factory=lambda: np.zeros((2, SKETCH)))
    top_speed: float = 0.0
    #: The length that most clients' updates have had of late.
    usual_length: float = 0.0
    steps: int = 0

    @property
    def position(self) -> Floats:
        return self.sketched[0]

    @property
    def pace(self) -> float:
        """The model's speed over its greatest speed, which falls as the majority is learnt."""
        return float(lengths(self.sketched[1]) / self.top_speed) if self.top_speed else 1.0

    def advance(self, step: Sequence[np.ndarray], sketch: Floats, length: float) -> None:
        """`length` is that of the round's median update."""
        self.steps += 1
        rate = max(VELOCITY_RATE, 1 / self.steps)
        for rows, cells in zip([*self.moves, self.sketched], [*step, sketch], strict=True):
            rows[0] += cells
            rows[1] += rate * (cells - rows[1])
        self.top_speed = max(self.top_speed, float(lengths(self.sketched[1])))
        # Slowly, since a few sampled clients may be mostly hostile.
        usual = self.usual_length or length
        self.usual_length = min(max(length, usual / 2), usual * 2)


@dataclass
class Memory:
    rounds: int = 0
    course: Course = field(default_factory=lambda: Course([], []))
    trail: Trail = field(default_factory=Trail)
    #: The least recently seen come first.
    records: dict[Hashable, np.ndarray] = field(default_factory=dict)

    def follow(self, signatures: list[str], layers: Sequence[Layer]) -> None:
        """Other arrays than before make directions void, but not what a client has done."""
        if signatures != self.course.signatures:
            self.trail = Trail()
            self.restart(signatures, layers)

    def restart(self, signatures: list[str], layers: Sequence[Layer]) -> None:
        moves = [np.zeros((2, layer[0].size), working_dtype(layer)) for layer in layers]
        self.course = Course(signatures, moves)
        for record in self.records.values():
            record["seen"] = 0

    def recall(self, names: Sequence[Hashable]) -> np.ndarray:
        """A copy of each client's record."""
        records = np.zeros(len(names), RECORD)
        # A stranger is taken to gain from training as the median client does.
        records["gain"] = 1
        for k, name in enumerate(names):
            if name in self.records:
                records[k] = self.records[name]
        return records

    def absent(self, present: Sequence[Hashable]) -> list[np.ndarray]:
        """The records of the other clients, the latest first."""
        here = set(present)
        others = (record for name, record in reversed(self.records.items()) if name not in here)
        return list(islice(others, COMPARED))

    def store(self, names: Sequence[Hashable], records: np.ndarray) -> None:
        for k, name in enumerate(names):
            self.records.pop(name, None)
            self.records[name] = records[k, ...].copy()
        for name in list(islice(self.records, max(0, len(self.records) - MOST_RECORDS))):
            del self.records[name]

    def state(self) -> dict[str, Any]:
        """Plain values and arrays, so that no stored state depends on these classes."""
        course = dict(vars(self.course))
        moves = {f"moves {k}": rows for k, rows in enumerate(course.pop("moves"))}
        records = np.array(list(self.records.values()), RECORD)
        clients = {"names": list(self.records), "records": records}
        trail = dict(vars(self.trail), last=list(self.trail.last))
        last = {f"last {k}": cells for k, cells in enumerate(self.trail.last.values())}
        return {"rounds": self.rounds, **clients, **course, **moves, **trail, **last}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Memory":
        moves = [np.array(state[f"moves {k}"]) for k in range(len(state["signatures"]))]
        numbers = (state[key] for key in ("top_speed", "usual_length", "steps"))
        course = Course(state["signatures"], moves, np.array(state["sketched"]), *numbers)
        last = {signature: state[f"last {k}"] for k, signature in enumerate(state["last"])}
        trail = Trail(last, **{f.name: state[f.name] for f in fields(Trail) if f.name != "last"})
        memory = cls(state["rounds"], course, trail)
        memory.store(list(map(hashable, state["names"])), state["records"])
        return memory
