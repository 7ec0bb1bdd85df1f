"""The scikit-learn estimators."""

from robustcore._stored.formats import State, migration


@migration("sklearn.RobustMean", "sklearn.SpectralOutlierDetector", to=2)
def add_reference_and_cells(state: State) -> None:
    state.setdefault("reference", None)
    state.setdefault("cells", False)
