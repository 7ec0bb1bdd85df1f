"""Settings for the tests and for the doctests in the sources, the docs and the README."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["MPLBACKEND"] = "Agg"

# The packages that `make test` goes without, and the module of ours that is built on each.
HEAVY = {
    "torch": Path("python/robustcore/adversarial/_torch.py"),
    "flwr": Path("python/robustcore/flower.py"),
}
HEAVY_IMPORTS = {
    "torch": re.compile(r"^(import|from) torch\b", re.MULTILINE),
    "flwr": re.compile(r"^(import|from) (flwr|robustcore\.flower)\b", re.MULTILINE),
}

collect_ignore = [str(module) for package, module in HEAVY.items() if not find_spec(package)]
# It has shell commands too, and tests/cli/test_guide.py runs it.
collect_ignore.append("docs/guide.md")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A doctest cannot carry a mark, so it is heavy if its module or one of its imports is."""
    for item in items:
        if not isinstance(item, pytest.DoctestItem):
            continue
        code = "".join(example.source for example in item.dtest.examples)
        for package, module in HEAVY.items():
            if item.path == config.rootpath / module or HEAVY_IMPORTS[package].search(code):
                item.add_marker(pytest.mark.heavy)
                item.add_marker(pytest.mark.skipif(not find_spec(package), reason=f"no {package}"))


def _assert_allclose(actual, desired, *args, strict=False, old=np.testing.assert_allclose, **kw):
    """NumPy 2's, whose `strict` also compares shapes and dtypes."""
    if strict:
        actual, desired = np.asarray(actual), np.asarray(desired)
        assert (actual.shape, actual.dtype) == (desired.shape, desired.dtype)
    old(actual, desired, *args, **kw)


if np.__version__.startswith("1."):
    np.testing.assert_allclose = _assert_allclose
