"""The aggregator, and Flower's strategy around it."""

import numpy as np

from robustcore._stored.door import Stored, class_of
from robustcore._stored.formats import State, migration


@migration("Aggregator", to=3)
def add_the_trail(state: State) -> None:
    """The last result was not kept, so the kind of the updates is worked out anew."""
    del state["format"]
    state.update(last=[], whole=False, doubts=0)
    state.update(first_centre=np.empty(0), first_size=0.0, first_scatter=0.0)


class Rule(Stored, kind="FederatedRule"):
    """The options, which a strategy used to hold beside its aggregator."""


@migration("flower.RobustFedAvg", to=2)
def add_an_aggregator(state: State) -> None:
    rule = state["_rule"]
    aggregator = class_of("Aggregator")(count_cap=rule.count_cap, eps=rule.eps, seed=rule.seed)
    new: State = {"aggregator": aggregator, "reference_fn": None, "_model": None}
    for name, value in {**new, "_asked": {}, "reports": {}}.items():
        state.setdefault(name, value)


@migration("flower.RobustFedAvg", to=3)
def keep_shares_in_the_reports(state: State) -> None:
    """The first release kept shares alone. Its weights are taken to be in proportion to them."""
    del state["_rule"]
    for number, shares in state.pop("shares").items():
        if any(shares.values()) and number not in state["reports"]:
            weights = {node: share / max(shares.values()) for node, share in shares.items()}
            reasons = {node: "trusted" if w >= 0.5 else "far" for node, w in weights.items()}
            state["reports"][number] = class_of("RoundReport")(number, weights, shares, reasons)
