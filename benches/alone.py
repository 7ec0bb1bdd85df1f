"""Measurements that need a process of their own. Each prints one JSON object."""

import json
import re
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from robustcore import fit_mean, robust_mean

from .workloads import WORKLOADS


def kernels(shrink: int) -> dict:
    """Time over `X.mean`'s on each workload. A process picks its instruction set only once."""
    found = {}
    for name, workload in WORKLOADS.items():
        X = workload.shrunk(shrink).draw().X
        ours, plain = (
            min(timeit.repeat(call, lambda: time.sleep(0.2 / shrink), repeat=3, number=1))
            for call in (lambda X=X: robust_mean(X), lambda X=X: X.mean(axis=0))
        )
        found[name] = ours / plain
    return found


def memory(shrink: int) -> dict:
    """The rise in the resident set's peak during a call, over the size of the input."""
    X = np.random.default_rng(0).standard_normal((1_000_000 // shrink, 256), np.float32)
    X[::10] += 1
    found, before = {}, resident_bytes("VmRSS")
    for estimator in (robust_mean, fit_mean):
        estimator(X)
        found[estimator.__name__] = (resident_bytes("VmHWM") - before) / X.nbytes
    return found


def lean(shrink: int, shape: tuple[int, int]) -> dict:
    """The rise in the peak during `robust_mean`, in bytes for each place on the longer side."""
    n, d = (side // shrink if side > 10 else side for side in shape)
    X = np.random.default_rng(0).standard_normal((n, d))
    X[:: max(n // 20, 4)] += 50
    robust_mean(X[:1000, :1000])
    before = resident_bytes("VmRSS")
    robust_mean(X)
    return {"bytes": (resident_bytes("VmHWM") - before) / max(n, d)}


def resident_bytes(field: str) -> int:
    """Not `getrusage`, whose peak a child inherits from its parent."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    measures: dict[str, Callable[[int], dict]] = {
        "kernels": kernels,
        "memory": memory,
        "row": partial(lean, shape=(6_000_000, 3)),
        "column": partial(lean, shape=(4, 4_000_000)),
    }
    print(json.dumps(measures[sys.argv[1]](int(sys.argv[2]))))
