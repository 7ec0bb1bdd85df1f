"""Promises about the package as a whole."""

import doctest
import importlib
import inspect
import json
import pkgutil
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import robustcore

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MODULES = ["robustcore"] + [
    f"robustcore.{module.name}"
    for module in pkgutil.iter_modules(robustcore.__path__)
    if not module.name.startswith("_")
]
# For each extra: the package that it brings, and a use of it.
EXTRAS = {
    "cli": ("pyarrow", "from robustcore.cli import main; sys.exit(main(['mean', 'rows.csv']))"),
    "flower": ("flwr", "import robustcore.flower"),
    "plot": ("matplotlib", "robustcore.fit_mean([[0.0], [1.0], [2.0]]).plot()"),
    "sklearn": ("sklearn", "import robustcore.sklearn"),
    "sos": ("cvxpy", "import robustcore.sos"),
    "torch": ("torch", "from robustcore.adversarial import TorchModel; TorchModel(None)"),
}


def python(code, cwd=None):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)


def test_importing_and_taking_a_mean_load_only_numpy_and_threadpoolctl():
    run = python(
        "import json, sys, numpy.random, threadpoolctl\n"
        "before = set(sys.modules)\n"
        "import robustcore\n"
        "robustcore.robust_mean([[0.0], [1.0], [2.0]])\n"
        "print(json.dumps([name.split('.')[0] for name in set(sys.modules) - before]))"
    )
    assert run.returncode == 0, run.stderr
    assert set(json.loads(run.stdout)) - sys.stdlib_module_names - {"numpy"} == {"robustcore"}


# Whoever holds a Dask array has Dask, so that extra cannot be found missing.
@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"dask"}))
def test_a_missing_extra_is_named(extra, tmp_path):
    package, use = EXTRAS[extra]
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n3,4\n5,6\n")
    run = python(f"import sys; sys.modules[{package!r}] = None; import robustcore\n{use}", tmp_path)
    assert run.returncode != 0
    assert f"robustcore[{extra}]" in run.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.heavy] if name == "robustcore.flower" else [])
        for name in MODULES
    ],
)
def test_public_names_are_documented_and_functions_have_examples(name):
    if name == "robustcore.flower":
        pytest.importorskip("flwr")
    module = importlib.import_module(name)
    assert module.__doc__
    public = {key: getattr(module, key) for key in module.__all__}
    classes = {key: value for key, value in public.items() if inspect.isclass(value)}
    functions = {key: value for key, value in public.items() if inspect.isfunction(value)}
    assert [key for key, value in classes.items() if not value.__doc__] == []
    examples_in = doctest.DocTestParser().get_examples
    assert [key for key, value in functions.items() if not examples_in(value.__doc__ or "")] == []


def test_the_console_script_prints_the_version(capsys):
    main = pkgutil.resolve_name(PROJECT["scripts"]["robustcore"])
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert capsys.readouterr().out == f"robustcore {version}\n"


def test_every_example_is_named_by_a_test():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    scripts = [path.name for path in (ROOT / "examples").glob("*.py")]
    assert scripts
    assert [name for name in scripts if not re.search(rf"[\"/]{re.escape(name)}\"", tests)] == []


def test_the_demo_shows_robust_mean_ahead(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.endswith(" ms")]
    worst = {name: max(float(e.replace(",", "")) for e in errors) for name, *errors, _, _ in lines}
    assert len(worst) == 5
    assert min(worst, key=worst.get) == "robust_mean"
