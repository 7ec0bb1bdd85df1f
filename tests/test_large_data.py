"""A memory map gives what the same table gives in memory."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robustcore import fit_mean, robust_mean

TOLD = {"eps": 0.2, "sigma": 1, "method": "filter"}


def mapped(path, X):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    ("shape", "dtype", "axis"),
    [
        ((8000, 40), "f4", 0),
        ((8000, 40), "i2", 0),
        ((8000, 40), ">f8", 0),
        ((40, 8000), ">f4", 0),
        ((5, 8000, 8), "f8", 1),
    ],
)
def test_a_memory_map_is_never_copied(tmp_path, monkeypatch, shape, dtype, axis):
    monkeypatch.setattr("robustcore._input.table.BLOCK_CELLS", 10_000)
    monkeypatch.setattr("robustcore._input.chunks._SLAB_CELLS", 10_000)
    rest = shape[:axis] + shape[axis + 1 :]
    X = np.random.default_rng(0).normal(size=(shape[axis], *rest))
    X[: len(X) // 8] = 2 + 0.3 * X[: len(X) // 8]
    X = np.moveaxis(X, 0, axis).astype(dtype, order="C")
    on_disk = mapped(tmp_path, X)
    tracemalloc.start()
    robust_mean(on_disk, axis, **TOLD)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * X.nbytes
    found, expected = fit_mean(on_disk, axis, **TOLD), fit_mean(X, axis, **TOLD)
    assert_allclose(found.mean, expected.mean, atol=1e-4, strict=True)
    assert_allclose(found.weights, expected.weights, atol=1e-3)
    assert found.top_eigenvalue == pytest.approx(expected.top_eigenvalue, rel=1e-3)


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_every_option_works_on_a_memory_map(tmp_path, dtype):
    X = np.random.default_rng(0).normal(size=(900, 8)).astype(dtype)
    X[:90] += 30
    on_disk, thirds = mapped(tmp_path, X), np.arange(900) % 3
    for options in {"cells": True}, {"by": thirds}, {"sample_weight": thirds, "reference": X[-9:]}:
        assert_allclose(robust_mean(on_disk, **options), robust_mean(X, **options), atol=1e-6)


CAPPED = """
import resource, sys
import numpy as np
import robustcore

X = np.load(sys.argv[1], mmap_mode="r")
robustcore.robust_mean(X[20_000:40_000], n_threads=1)  # reserves the fixed scratch space
with open("/proc/self/status") as status:
    used = next(int(line.split()[1]) for line in status if line.startswith("VmData")) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 4,) * 2)
try:
    np.array(X)
except MemoryError:
    for told in {}, {"eps": 0.2, "sigma": 1, "method": "filter"}:
        print(np.linalg.norm(robustcore.robust_mean(X, n_threads=1, **told)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA covers mappings only on Linux")
def test_a_file_four_times_the_memory_allowed_is_streamed(tmp_path):
    path, rng = tmp_path / "X.npy", np.random.default_rng(0)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (200_000, 512))
    for block in np.split(X, 8):
        rng.standard_normal(dtype=np.float32, out=block)
    X[:25_000] += 1
    X.flush()
    errors = subprocess.check_output([sys.executable, "-c", CAPPED, path]).split()
    path.unlink()
    assert len(errors) == 2 and max(map(float, errors)) < 0.1
