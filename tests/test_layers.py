"""Imports point down the layers of docs/architecture.md, and never run in a circle."""

import ast
import graphlib
from pathlib import Path

import robustcore

PACKAGE = Path(robustcore.__file__).parent
# From the bottom. A folder that is not named is a public subject.
LAYERS = [
    {"_robustcore"},
    {"_common"},
    {"_stored"},
    {"_input"},
    {"linalg"},
    {"_scores"},
    {"_mean"},
    {"_groups"},
    {"_compare", "_covariance", "_federated", "_running"},
    {""},
    set(),
    {"cli", "plot", "sklearn", "flower", "__main__"},
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


FILES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imported_by(path):
    """The package's modules that a file imports anywhere: in functions and for typing too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = path.relative_to(PACKAGE.parent).parts[: -node.level] if node.level else ()
            source = ".".join([*above, *filter(None, [node.module])])
            for alias in node.names:
                inner = f"{source}.{alias.name}"
                yield inner if inner in FILES or alias.name == "_robustcore" else source


IMPORTS = {
    module: {name for name in imported_by(path) if name.split(".")[0] == "robustcore"}
    for module, path in FILES.items()
}


def height(module):
    folder = f"{module}.".split(".")[1]
    return next((k for k, layer in enumerate(LAYERS) if folder in layer), LAYERS.index(set()))


def test_no_module_imports_from_a_layer_above_it():
    upward = [(a, b) for a, names in IMPORTS.items() for b in names if height(b) > height(a)]
    assert upward == []


def test_imports_run_in_no_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) > len(FILES)


def test_every_private_folder_has_a_layer():
    private = {name.split(".")[1] for name in FILES if name.startswith("robustcore._")}
    assert private <= set().union(*LAYERS)
