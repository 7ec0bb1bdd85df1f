"""The time of one federated round, in plain means of the same updates. Run with -s to see it."""

import timeit

import numpy as np
import pytest

from robustcore import Aggregator, aggregate

CLIENTS, CELLS = 100, 1_000_000


@pytest.mark.parametrize("arrays", [1, 50])
def test_round(arrays, shrink):
    """Each client's float32 cells come in this many arrays. A fifth of the clients are far off."""
    updates = np.random.default_rng(0).standard_normal((CLIENTS, CELLS // shrink), np.float32)
    updates[: CLIENTS // 5] += 3
    by_name = {name: np.array_split(row, arrays) for name, row in enumerate(updates)}
    aggregator, start = Aggregator(), np.array_split(updates[-1] + 0.1, arrays)
    rounds = {
        "mean": lambda: updates.mean(axis=0),
        "Aggregator": lambda: aggregator(by_name),
        "Aggregator, whole weights": lambda: aggregator(by_name, start=start),
        "aggregate": lambda: aggregate(by_name.values()),
    }
    seconds = {name: min(timeit.repeat(run, number=1, repeat=3)) for name, run in rounds.items()}
    print(f"\n{arrays} arrays, over the mean's {1000 * seconds['mean']:.0f} ms:")
    for name in list(rounds)[1:]:
        print(f"  {name}: {seconds[name] / seconds['mean']:.1f}")
