"""The blocks of a stream, and when they are put to the vote."""

import math
from dataclasses import dataclass, field

import numpy as np

from robustcore._common.checks import Floats
from robustcore._running.blocks import Block
from robustcore._running.compact import MOST_DISSENTING, MOST_KEPT, compacted
from robustcore._running.past import Past
from robustcore._running.standard import past_of
from robustcore._running.vote import vote

# The past is summarised anew, and dissent is heard anew, each time that it has grown by this share.
_GROWTH = 0.25
# Dissent of this share may win at any moment, so each new dissenter is heard.
_CONTESTED = 0.35
# However large, one batch has at most this share of the past's votes: it takes two to overturn it.
_ONE_BATCH = 0.6
# Unless it lasts this many half-lives.
_LASTING = 2.0
# A vote that takes this share of the weight out of the mean is a change of mind.
_OVERTURNED = 0.3
# A block is forgotten after 20 half-lives.
_EXPIRED = 2.0**-20


@dataclass
class Ledger:
    half_life: float | None
    blocks: list[Block] = field(default_factory=list)
    past: Past | None = None
    #: The rows of kept blocks that have expired.
    retired: float = 0.0
    #: Blocks entered so far, and the number at which the next vote is due.
    entered: int = 0
    next_vote: int = 2
    #: The weight that has been kept since `past` was made, and has dissented since the last vote.
    unsummarised: float = 0.0
    unheard: float = 0.0

    def counted(self) -> list[Block]:
        return [block for block in self.blocks if block.kept and not block.trusted]

    def age(self, factor: float) -> None:
        self.unsummarised *= factor
        self.unheard *= factor
        for block in self.blocks:
            block.age(factor)

    def enter(self, block: Block) -> bool:
        """Add a block with its first verdict, and say whether the stream changed its mind."""
        self._expire()
        self.blocks.append(block)
        self.entered += 1
        kept = [each.weight for each in self.blocks if each.kept]
        others = [each.weight for each in self.blocks if not each.kept]
        due = self.entered >= self.next_vote
        due |= len(kept) > MOST_KEPT + 2 or len(others) > MOST_DISSENTING + 2
        if block.kept:
            self.unsummarised += block.weight
        else:
            self.unheard += block.weight
            due |= self.unheard > _GROWTH * sum(others)
            due |= sum(others) > _CONTESTED * (sum(others) + sum(kept))
        if due and self.past is not None:
            return self.hold_vote()
        if self.past is None or self.unsummarised > _GROWTH * sum(kept):
            self.summarise()
        return False

    def hold_vote(self) -> bool:
        """Say whether the vote changed the stream's mind."""
        assert self.past is not None
        before = self.counted()
        verdicts = vote(self.blocks, self._votes(), self.past, self.half_life is None)
        for block, verdict in zip(self.blocks, verdicts.tolist(), strict=True):
            block.kept = verdict
        lost = sum(block.weight for block in before if not block.kept)
        self.blocks = compacted(self.blocks, self.past, self.half_life)
        self.unheard, self.next_vote = 0.0, max(2 * self.entered - 3, self.entered + 1)
        self.summarise()
        return lost > _OVERTURNED * sum(block.weight for block in before)

    def summarise(self) -> None:
        self.past, self.unsummarised = past_of([b for b in self.blocks if b.kept]), 0.0

    def _votes(self) -> Floats:
        """The reference is final, or with a half-life counts as a past that has just ended."""
        life, votes = self.half_life, np.array([block.weight for block in self.blocks])
        for k, block in enumerate(self.blocks):
            if block.trusted:
                votes[k] = np.inf if life is None else life / math.log(2) * votes[k] / block.rows
        most = _ONE_BATCH * votes[[block.kept for block in self.blocks]].sum()
        for k, block in enumerate(self.blocks):
            lasting = life is not None and block.rows >= _LASTING * life
            if not (block.kept or lasting) and block.batches < 1.5:
                votes[k] = min(votes[k], most)
        return votes

    def _expire(self) -> None:
        if self.half_life is None or not self.blocks:
            return
        # Measured from the newest kept block, so that there always is a past.
        least = _EXPIRED * max(block.weight / block.rows for block in self.blocks if block.kept)
        self.retired += sum(b.rows for b in self.counted() if b.weight < least * b.rows)
        self.blocks = [block for block in self.blocks if block.weight >= least * block.rows]
