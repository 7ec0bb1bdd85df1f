"""Formats 1 and 2 named private modules. When one of them is gone, a stand-in answers for it."""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from robustcore._stored.door import class_of
from robustcore._stored.positional import FIELDS

#: For each module, the classes that pickles can name there. Where a class's kind is not its
#: public path, it follows after a colon.
CLASSES = {
    "_baselines": "",
    "_covariance.fit": "CovarianceFit",
    "_covariance.model": "Model:CovarianceModel",
    "_federated.aggregate": "AggregateReport Rule:FederatedRule",
    "_federated.aggregator": "Aggregator RoundReport",
    "_fit": "MeanFit Step",
    "_score_rule": "Rule:ScoreRule _GroupTest:ScoreGroupTest",
    "_score_shape": "Shape:ScoreShape",
    "_scoring": "Scoring",
    "poisoning._detect": "ClassSummary PoisonReport",
    "sklearn._boundary": "Boundary:Boundary _GroupTest:BoundaryTest _Shape:BoundaryShape",
    "sklearn._covariance": "RobustCovariance",
    "sklearn._detector": "SpectralOutlierDetector",
    "sklearn._limit": "Limit",
    "sklearn._mean": "RobustMean",
    "sklearn._sever": "Sever",
    "sos._fit": "SosFit",
}


def install() -> None:
    # Last in line, so that it is asked only about modules that do not exist.
    sys.meta_path.append(_StandIns())


class _StandIns:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        known = package == "robustcore" and module in CLASSES
        return ModuleSpec(name, self) if known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_found, module.__name__.partition(".")[2])


def _found(module: str, name: str) -> Any:
    package = "" if module.startswith("_") else module.partition(".")[0]
    for entry in CLASSES[module].split():
        old_name, _, kind = entry.partition(":")
        if old_name == name:
            kind = kind or f"{package}.{name}".lstrip(".")
            return functools.partial(_from_fields, kind) if kind in FIELDS else class_of(kind)
    # A pickled pipeline may hold a public function.
    public = importlib.import_module(f"robustcore.{package}".rstrip("."))
    if name in public.__all__:
        return getattr(public, name)
    raise AttributeError(f"module 'robustcore.{module}' has no attribute {name!r}")


def _from_fields(kind: str, *values: Any) -> Any:
    instance = object.__new__(class_of(kind))
    instance.__setstate__(list(values))
    return instance
