"""A regret curve in bounded memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robustcore._common.checks import Floats
from robustcore._stored import Stored

MAX_POINTS = 1024  # about one for each pixel across a plot

Sample = tuple[int, float, float]


@dataclass(frozen=True, eq=False)
class RegretHistory(Stored):
    """A learner's regret and its bound, at no more than 1,024 rounds.

    The rounds are evenly spaced from 0, and the latest round always comes last.

    Attributes
    ----------
    rounds : ndarray of int
        How many updates had been made at each sample.
    regret, regret_bound : ndarray
        What the learner's properties of these names read at that time.
    """

    rounds: NDArray[np.int64]
    regret: Floats
    regret_bound: Floats


class Recorder(Stored):
    """Keeps every `stride`-th sample, and doubles the stride whenever it is full."""

    def __init__(self, first: Sample) -> None:
        self.stride = 1
        self._samples = [first]

    def add(self, sample: Sample) -> None:
        self._samples.append(sample)
        if len(self._samples) == MAX_POINTS:
            del self._samples[1::2]
            self.stride *= 2

    def history(self, latest: Sample) -> RegretHistory:
        earlier = [sample for sample in self._samples if sample[0] < latest[0]]
        rounds, regret, bound = zip(*earlier, latest, strict=True)
        return RegretHistory(np.array(rounds, dtype=np.int64), np.array(regret), np.array(bound))
