"""Pictures of results. Needs the ``plot`` extra.

Each function draws on `ax`, or on a new figure, and returns the axes. None shows or saves.
"""

from robustcore._common.extras import needs_extra

with needs_extra("plot"):
    from robustcore.plot._cells import cells
    from robustcore.plot._clients import clients
    from robustcore.plot._curves import accuracy_line, benchmark, regret
    from robustcore.plot._depth import depth_contours
    from robustcore.plot._fit import mean_fit, projection, spectrum

__all__ = [
    "accuracy_line",
    "benchmark",
    "cells",
    "clients",
    "depth_contours",
    "mean_fit",
    "projection",
    "regret",
    "spectrum",
]
