"""What a release stored opens whole, and what is stored today names only public paths."""

import dataclasses
import importlib
import inspect
import pickle
import pickletools
import pkgutil
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustcore
from robustcore._stored import FORMAT, Stored, old_paths

sklearn = pytest.importorskip("sklearn")

from robustcore.sklearn import RobustMean  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

RELEASED = Path(__file__).with_name("released")
RECORD = runpy.run_path(str(RELEASED / "record.py"))


def opened(release):
    """The table, the objects fitted to it, and what was read from each at the time."""
    return pickle.loads((RELEASED / f"{release}.pickle").read_bytes())


def names_in(stored):
    texts = (text for _, text, _ in pickletools.genops(stored) if isinstance(text, str))
    return {text for text in texts if text.startswith("robustcore.")}


@pytest.mark.parametrize("release", [path.stem for path in sorted(RELEASED.glob("*.pickle"))])
def test_a_released_object_reads_as_it_did_and_can_be_stored_again(release):
    X, stored, expected = opened(release)
    again = pickle.loads(pickle.dumps(stored))
    assert repr(again["fit"]) == repr(stored["fit"])
    for objects in (stored, again):
        for key, value in objects.items():
            assert_allclose(np.asarray(RECORD["READINGS"][key](value, X), float), expected[key])
        assert not objects["fit"].weights.flags.writeable
    stored.pop("function", None)
    assert names_in(pickle.dumps(stored)) == set()
    assert_allclose(sklearn.clone(stored["centre"]).fit(X).location_, X[15:].mean(axis=0), atol=0.2)


def test_what_the_first_format_lacks_gets_its_default():
    fit = opened("2651630")[1]["fit"]
    assert np.isnan(fit.steps[0].confidence) and fit.steps[0].columns.size == 0
    assert fit.removed_fraction == pytest.approx(1 - fit.weights.mean())


def test_todays_objects_name_only_the_package_and_open_in_a_fresh_process(tmp_path):
    _, stored = RECORD["objects"]()
    del stored["function"]
    assert names_in(pickle.dumps(stored)) == set()
    (tmp_path / "new.pickle").write_bytes(pickle.dumps(stored))
    code = "import pickle, sys; [pickle.load(open(name, 'rb')) for name in sys.argv[1:]]"
    files = [RELEASED / "40a7dba.pickle", tmp_path / "new.pickle"]
    for order in (files, files[::-1]):
        subprocess.run([sys.executable, "-W", "ignore", "-c", code, *order], check=True)


def test_every_public_class_goes_through_the_door():
    public = [m.name for m in pkgutil.iter_modules(robustcore.__path__) if m.name[0] != "_"]
    modules = [importlib.import_module(f"robustcore.{m}") for m in public if m != "flower"]
    exports = [
        getattr(module, name) for module in [robustcore, *modules] for name in module.__all__
    ]
    classes = [cls for cls in exports if inspect.isclass(cls) and not vars(cls).get("_is_protocol")]
    assert [c for c in classes if c.__reduce__.__module__ != Stored.__module__] == []


@pytest.mark.parametrize("module", old_paths.CLASSES)
def test_every_old_path_still_answers(module):
    found = importlib.import_module(f"robustcore.{module}")
    for entry in old_paths.CLASSES[module].split():
        assert callable(getattr(found, entry.partition(":")[0]))


@pytest.mark.parametrize("key", ["fit", "aggregator", "centre", "flipped"])
def test_a_newer_format_is_refused_by_name(key, monkeypatch):
    stored = opened("40a7dba")[1][key]
    with monkeypatch.context() as future:
        future.setattr("robustcore._stored.door.FORMAT", FORMAT + 1)
        newer = pickle.dumps(stored)
    with pytest.raises(ValueError, match=f"format {FORMAT + 1} by a newer robustcore.*upgrade"):
        pickle.loads(newer)


def test_a_subclass_stays_one_and_may_refer_to_itself(monkeypatch):
    mine = type("Mine", (RobustMean,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Mine", mine, raising=False)
    estimator = mine(eps=0.2)
    estimator.myself = estimator
    copy = pickle.loads(pickle.dumps(estimator))
    assert type(copy) is mine and copy.eps == 0.2 and copy.myself is copy


def test_a_field_that_a_state_lacks_gets_its_default():
    step = robustcore.Step("far", np.arange(2), 2.0, 9.0, 0.5, np.arange(1))
    function, arguments, state = step.__reduce__()
    del state["columns"]
    copy = function(*arguments)
    copy.__setstate__(state)
    assert_array_equal(dataclasses.replace(copy).columns, [])
