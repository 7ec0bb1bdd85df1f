"""The core with its training hooks, which `make refit` builds apart from the package's own."""

import os
from functools import cache
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType


@cache
def core() -> ModuleType:
    loader = ExtensionFileLoader("_robustcore", os.environ["ROBUSTCORE_TRAINING_CORE"])
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    loader.exec_module(module := module_from_spec(spec))
    return module
