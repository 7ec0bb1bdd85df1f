"""The results of `robustcore.contamination`."""

from robustcore._stored.formats import State, migration


@migration("contamination.WorstCase", to=3)
def rename_mask(state: State) -> None:
    state["outliers"] = state.pop("mask")
