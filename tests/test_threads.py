import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController, threadpool_limits

from robustcore._common.threads import thread_count
from robustcore.linalg import covariance, top_eigenpairs

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).standard_normal((9000, 130))


def threads_used(call):
    """Each calling thread has helpers of its own, so a fresh one shows how many a call starts."""

    def count():
        before = set(Path("/proc/self/task").iterdir())
        call()
        return 1 + len(set(Path("/proc/self/task").iterdir()) - before)

    with ThreadPoolExecutor(1) as fresh:
        return fresh.submit(count).result()


@pytest.mark.parametrize("shape", [(9000, 130), (40, 30_000), (2500, 600)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_are_identical_for_any_thread_count(shape, dtype):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal(shape, dtype), rng.random(shape[0])

    def results(n_threads):
        pairs = top_eigenpairs(X, 2, weights, max_passes=4, n_threads=n_threads)
        return pairs.values, pairs.vectors, covariance(X[:, :900], weights, n_threads=n_threads)

    expected = results(1)
    for n_threads in (2, 5):
        for found, wanted in zip(results(n_threads), expected, strict=True):
            assert_array_equal(found, wanted)


@needs_proc
def test_the_argument_beats_threadpoolctl_which_beats_the_environment(X, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert threads_used(lambda: covariance(X)) == 3
    with threadpool_limits(1):
        assert threads_used(lambda: covariance(X)) == 1
        assert threads_used(lambda: covariance(X, n_threads=4)) == 4
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert threads_used(lambda: covariance(X)) == 2


@needs_proc
def test_small_work_starts_no_thread(X):
    assert threads_used(lambda: covariance(X[:2000, :8], n_threads=4)) == 1


@needs_proc
@pytest.mark.parametrize("setting", ["", "0", "-2", "many"])
def test_a_meaningless_environment_is_ignored(setting, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count(None) == len(os.sched_getaffinity(0))


def test_threadpoolctl_reports_its_limit():
    ours = ThreadpoolController().select(user_api="robustcore")
    with ours.limit(limits=7):
        assert [library["num_threads"] for library in ours.info()] == [7]


def test_several_python_threads_may_call_at_once(X):
    parts = [X[:, i : i + 100] for i in range(8)]
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda part: covariance(part, n_threads=2), parts))
    assert_array_equal(found, [covariance(part, n_threads=1) for part in parts])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_hang_on_its_parents_threads(X):
    expected = covariance(X, n_threads=2)
    with multiprocessing.get_context("fork").Pool(1) as children:
        found = children.apply_async(covariance, (X,), {"n_threads": 2}).get(timeout=60)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_long_work_and_the_next_call_succeeds(X, n_threads):
    # Hours of work in no memory. The timer can only fire if the GIL is released.
    endless = np.lib.stride_tricks.sliding_window_view(np.resize(X, 3_000_000), 1_500_000)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            top_eigenpairs(endless, n_threads=n_threads)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert_array_equal(covariance(X, n_threads=n_threads), covariance(X, n_threads=1))
