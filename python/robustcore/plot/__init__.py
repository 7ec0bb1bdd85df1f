"""Pictures of results. Needs the ``plot`` extra.

Each function draws on `ax`, or on a new figure, and returns the axes. None shows or saves.
"""

from robustcore._common.extras import needs_extra

with needs_extra("plot"):
    from robustcore.plot._by_row import by_row
    from robustcore.plot._cells import cells
    from robustcore.plot._clients import clients
    from robustcore.plot._compare import comparison
    from robustcore.plot._curves import accuracy_line, benchmark, regret
    from robustcore.plot._depth import depth_contours
    from robustcore.plot._fit import projection, spectrum
    from robustcore.plot._overview import mean_fit
    from robustcore.plot._values import groups, histogram

__all__ = [
    "accuracy_line",
    "benchmark",
    "by_row",
    "cells",
    "clients",
    "comparison",
    "depth_contours",
    "groups",
    "histogram",
    "mean_fit",
    "projection",
    "regret",
    "spectrum",
]
