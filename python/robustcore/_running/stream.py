"""The way of a batch: past the fence, past the test of its mean, and into the ledger."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from robustcore._common.checks import Floats
from robustcore._running.blocks import WANDER, Block, pooled
from robustcore._running.ledger import Ledger
from robustcore._running.past import Past
from robustcore._running.sift import Crowd, fitted, is_moved_by_minority, sift, sift_alone

# The mean of fewer rows is no better evidence than the rows are, and would give them away.
_FEWEST_IN_BATCH = 5
# Smaller batches wait until they fill a block, which is smaller under a short half-life.
_BLOCK_ROWS, _BLOCKS_PER_HALF_LIFE = (8, 64), 4
# This many of the nearest rows that were left out get another hearing as the fence widens.
_HELD_ROWS = 32
# Rows beyond this many fences will never pass.
_HOPELESS = 1e3
# No one update ages the past further, so that no squared weight underflows.
_LEAST_DECAY = 1e-18


class Rows(NamedTuple):
    """The few rows that are kept as they came."""

    cells: Floats
    weights: Floats
    #: They lie beyond the fence.
    barred: np.ndarray

    @classmethod
    def none(cls, d: int) -> "Rows":
        return cls(np.empty((0, d)), np.empty(0), np.empty(0, bool))

    def joined(self, other: "Rows") -> "Rows":
        return Rows(*map(np.concatenate, zip(self, other, strict=True)))

    def at(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(part[chosen] for part in self))


@dataclass
class Stream:
    ledger: Ledger
    waiting: Rows
    held: Rows
    crowd: Crowd = field(default_factory=Crowd)
    seen: int = 0
    changes: tuple[int, ...] = ()

    @classmethod
    def empty(cls, d: int, half_life: float | None) -> "Stream":
        return cls(Ledger(half_life), Rows.none(d), Rows.none(d))

    @property
    def block_rows(self) -> int:
        life = self.ledger.half_life or np.inf
        return int(min(max(life / _BLOCKS_PER_HALF_LIFE, _BLOCK_ROWS[0]), _BLOCK_ROWS[1]))

    def update(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the rows that are left out."""
        self.seen += len(rows)
        weights = self._age(len(rows))
        if len(rows) >= _BLOCK_ROWS[1]:
            return self._take(rows, weights)
        finite = np.isfinite(rows).all(axis=1)
        out, count = ~finite, np.count_nonzero(finite)
        if count:
            way = self._take if count >= _FEWEST_IN_BATCH else self._wait
            out[finite] = way(rows[finite], weights[finite])
        return out

    def total(self) -> Block | None:
        """All the rows that count. It changes nothing."""
        blocks, waiting = self.ledger.counted(), self.waiting.at(~self.waiting.barred)
        if len(waiting.cells):
            blocks.append(Block.of_rows(waiting.cells, waiting.weights))
        return pooled(blocks) if blocks else None

    def count(self) -> int:
        closed = self.ledger.retired + sum(block.rows for block in self.ledger.counted())
        return round(closed) + int(np.count_nonzero(~self.waiting.barred))

    def absorb(self, other: "Stream") -> None:
        """Take in another stream, which is used up."""
        mine, theirs = self.ledger, other.ledger
        known = [block.cells for block in mine.blocks if block.trusted]
        mine.blocks += [
            block
            for block in theirs.blocks
            if not (block.trusted and any(np.array_equal(block.cells, cells) for cells in known))
        ]
        if len(trusted := [block for block in mine.blocks if block.trusted]) > 1:
            reference = replace(pooled(trusted), trusted=True, kept=any(b.kept for b in trusted))
            mine.blocks = [reference, *(block for block in mine.blocks if not block.trusted)]
        mine.retired += theirs.retired
        mine.entered += theirs.entered
        mine.past = mine.past or theirs.past
        self.seen, self.changes = self.seen + other.seen, ()
        self.crowd = Crowd(self.crowd.edge + other.crowd.edge, self.crowd.near + other.crowd.near)
        self.waiting, self.held = self.waiting.joined(other.waiting), self.held.joined(other.held)
        if mine.past is not None:
            mine.hold_vote()
            self._hear_again()
            self._hold(self.held.at(np.empty(0, np.intp)))
        self._rejudge_waiting()
        self._flush()

    def _age(self, count: int) -> Floats:
        """Let `count` rows go by, and give their weights."""
        if (life := self.ledger.half_life) is None:
            return np.ones(count)
        factor = max(0.5 ** (count / life), _LEAST_DECAY)
        self.ledger.age(factor)
        self.crowd = Crowd(self.crowd.edge * factor, self.crowd.near * factor)
        for rows in (self.waiting, self.held):
            np.maximum(rows.weights * factor, _LEAST_DECAY**2, out=rows.weights)
        return np.maximum(0.5 ** (np.arange(count)[::-1] / life), _LEAST_DECAY**2)

    def _wait(self, rows: np.ndarray, weights: Floats) -> np.ndarray:
        past = self.ledger.past
        out = np.zeros(len(rows), bool) if past is None else past.excess(rows) > 1
        self.waiting = self.waiting.joined(Rows(rows, weights, out))
        if past is None:
            self._rejudge_waiting()
            out = self.waiting.barred[-len(rows) :].copy()
        self._flush()
        return out

    def _flush(self) -> None:
        """If enough rows wait, make blocks of them."""
        if len((waiting := self.waiting).cells) < self.block_rows:
            return
        passed, barred = waiting.at(~waiting.barred), waiting.at(waiting.barred)
        few = len(passed.cells) < _FEWEST_IN_BATCH and self.ledger.past is not None
        self.waiting = passed if few else Rows.none(waiting.cells.shape[1])
        if not few:
            self._take(passed.cells, passed.weights)
        past = self.ledger.past
        if past is not None and 2 * len(barred.cells) < len(waiting.cells):
            self.crowd.add(excess := past.excess(barred.cells))
            self._hold(barred.at(excess > 1))
        elif len(barred.cells):
            self._dissent(barred.cells, barred.weights)

    def _take(self, rows: np.ndarray, weights: Floats) -> np.ndarray:
        if (past := self.ledger.past) is None:
            block, excess = sift_alone(rows, weights)
            self.crowd.add(excess)
            return self._enter(block, rows, weights, excess)
        crowd = replace(self.crowd)
        block, excess = sift(past, rows, weights, crowd)
        if block is None or (
            2 * block.weight < weights.sum()
            and 2 * block.weight < weights[np.isfinite(rows).all(axis=1)].sum()
        ):
            return self._dissent(rows, weights)
        if not past.admits_sifted(block):
            if part := self._sound_part(past, block, rows, weights, excess):
                block, excess = part
            else:
                block.kept = False
                return self._enter(block, rows, weights, excess)
        self.crowd = crowd
        return self._enter(block, rows, weights, excess)

    def _sound_part(
        self, past: Past, block: Block, rows: np.ndarray, weights: Floats, excess: Floats
    ) -> tuple[Block, Floats] | None:
        """The batch without a foreign group that passed the fence, if the estimator finds one."""
        inside = np.flatnonzero(excess <= 1)
        if not is_moved_by_minority(past, block, rows[inside]):
            return None
        sound = inside[fitted(rows[inside])[0]]
        rest, again = sift(past, rows[sound], weights[sound], replace(self.crowd))
        if rest is None or not past.admits_sifted(rest):
            return None
        excess = np.where(excess <= 1, np.inf, excess)
        excess[sound] = again
        return rest, excess

    def _dissent(self, rows: np.ndarray, weights: Floats) -> np.ndarray:
        """A batch that lies beyond the fence is cleaned by itself, and may yet win the vote."""
        block, excess = sift_alone(rows, weights)
        if block is not None:
            block.kept = False
        return self._enter(block, rows, weights, excess)

    def _enter(
        self, block: Block | None, rows: np.ndarray, weights: Floats, excess: Floats
    ) -> np.ndarray:
        if block is None or (not block.kept and block.rows < _FEWEST_IN_BATCH):
            return np.ones(len(rows), bool)
        out, before = excess > 1, self.ledger.past
        if self.ledger.enter(block):
            self.changes = (*self.changes[-99:], self.seen)
            self.crowd = Crowd()
        if block.kept and len(close := np.flatnonzero(out & (excess < _HOPELESS))):
            close = close[np.argsort(excess[close], kind="stable")[:_HELD_ROWS]]
            self._hold(Rows(rows[close].astype(np.float64), weights[close], out[close]))
        if self.ledger.past is not before:
            self._hear_again()
            self._rejudge_waiting()
        return out | (not block.kept)

    def _hold(self, rows: Rows) -> None:
        self.held = self.held.joined(rows)
        if len(self.held.cells) > _HELD_ROWS and self.ledger.past is not None:
            excess = self.ledger.past.excess(self.held.cells)
            self.held = self.held.at(np.argsort(excess, kind="stable")[:_HELD_ROWS])

    def _hear_again(self) -> None:
        """Held rows that now pass the fence join the newest block, as they are no batch."""
        past, hosts = self.ledger.past, self.ledger.counted()
        if past is None or not hosts or not len(self.held.cells) or self.crowd.presses(past):
            return
        if (passes := (excess := past.excess(self.held.cells)) <= 1).any():
            host, late = hosts[-1], self.held.at(passes)
            both = pooled([host, Block.of_rows(late.cells, late.weights)])
            both.cells[WANDER] = host.cells[WANDER]
            host.lumps *= (both.weight / host.weight) ** 2
            host.cells, host.rows = both.cells, both.rows
            host.weight, host.squares = both.weight, both.squares
        self.held = self.held.at((excess > 1) & (excess < _HOPELESS))

    def _rejudge_waiting(self) -> None:
        (cells, weights, barred), past = self.waiting, self.ledger.past
        if len(cells):
            barred[:] = (past.excess(cells) if past else sift_alone(cells, weights).excess) > 1
