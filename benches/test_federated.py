"""The time of one federated round, in plain means of the same updates. Run with -s to see it."""

import time
import timeit

import numpy as np
import pytest

from robustcore import Aggregator, aggregate

CLIENTS, CELLS = 100, 1_000_000


def best(run):
    """In processor time, summed over any threads."""
    return min(timeit.repeat(run, number=1, repeat=3, timer=time.process_time))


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
    seconds = {name: best(run) for name, run in rounds.items()}
    print(f"\n{arrays} arrays, over the mean's {1000 * seconds['mean']:.0f} ms:")
    for name in list(rounds)[1:]:
        print(f"  {name}: {seconds[name] / seconds['mean']:.1f}")


@pytest.mark.parametrize("kind", ["softmax layer", "minority's half"])
def test_costly_round(kind, shrink):
    """The whole model is one softmax layer, or only two in five clients train half of it."""
    shape = CLIENTS, 1000, CELLS // 1000 // shrink
    updates = np.random.default_rng(0).standard_normal(shape, np.float32)
    if kind == "softmax layer":
        updates -= updates.mean(axis=1, keepdims=True)
    else:
        updates[2 * CLIENTS // 5 :, 500:] = 0
    aggregator, by_name = Aggregator(), dict(enumerate(updates))
    aggregator(by_name)
    print(f"\n{kind}: {best(lambda: aggregator(by_name)) / best(lambda: updates.mean(0)):.1f}")
