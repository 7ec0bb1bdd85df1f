"""Running out of memory or threads ends in MemoryError or the right answer, never in an abort."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a reserve")

# Raises the limit in steps until the call fits. The limit comes first, so that it also meets what
# a process allocates only once: faer's buffer, and the threads.
SWEEP = """
import resource
import numpy as np
from robustcore import depth, fit_mean, linalg, robust_mean

X = np.random.default_rng(0).standard_normal({shape})
X[::10] += 3
call = lambda n_threads: {call}
unlimited = resource.getrlimit(resource.RLIMIT_AS)
pages = int(open("/proc/self/statm").read().split()[0])
for refusals in range(1000):
    limit = pages * resource.getpagesize() + (1 + {step} * refusals << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, unlimited[1]))
    try:
        found = call(3)
        break
    except MemoryError:
        pass
resource.setrlimit(resource.RLIMIT_AS, unlimited)
assert refusals and np.array_equal(found, call(1))
"""


def run(script):
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ((300, 2000), "linalg.covariance(X, n_threads=n_threads)"),
        ((2000, 300), "linalg.top_eigenpairs(X, 300, n_threads=n_threads).values"),
        ((6, 200_000), "linalg.top_eigenpairs(X, 8, n_threads=n_threads).values"),
        ((300_000, 2), "depth.tukey_depth(X[:4], X, n_threads=n_threads)"),
        ((300_000, 3), "fit_mean(X, method='filter', sigma=1, n_threads=n_threads).mean"),
        ((500_000, 2), "robust_mean(X, n_threads=n_threads)"),
        ((4, 500_000), "robust_mean(X, n_threads=n_threads)"),
    ],
)
def test_every_limit_gives_memory_error_or_the_same_answer(shape, call):
    run(SWEEP.format(shape=shape, call=call, step=13))


def test_work_carries_on_with_the_threads_that_fit():
    run("""
import os, resource
import numpy as np
from robustcore.linalg import covariance

X = np.random.default_rng(0).standard_normal((9000, 130))
expected, before = covariance(X, n_threads=1), len(os.listdir("/proc/self/task"))
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (300 << 20), resource.RLIM_INFINITY))
assert np.array_equal(covariance(X, n_threads=16), expected)
assert 1 <= len(os.listdir("/proc/self/task")) - before < 8
""")
