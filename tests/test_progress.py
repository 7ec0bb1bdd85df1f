"""Long work shows its progress, and stops on Ctrl-C."""

import io
import signal

import numpy as np
import pytest

from robustcore import _progress
from robustcore.adversarial import class_separation
from robustcore.depth import depth_contours, tukey_depth
from robustcore.shift import earth_mover_distance

X = np.random.default_rng(0).normal(size=(4000, 10))
QUICK_WORK = {
    "class_separation": lambda: class_separation(X[:50], X[:50, 0] > 0),
    "tukey_depth": lambda: tukey_depth(X[:5, :2], X[:50, :2]),
    "depth regions": lambda: depth_contours(X[:50, :2], 0.2),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("name", QUICK_WORK)
def test_a_bar_appears_only_late_and_only_on_a_terminal(name, monkeypatch):
    def shown(stream, patience):
        monkeypatch.setattr("sys.stderr", stream)
        monkeypatch.setattr(_progress, "PATIENCE", patience)
        QUICK_WORK[name]()
        return stream.getvalue()

    assert name in shown(Terminal(), 0)
    assert shown(Terminal(), 1000) == shown(io.StringIO(), 0) == ""


def test_earth_mover_distance_reports_and_stops_midway(monkeypatch):
    counts = []

    def press_ctrl_c(bar, done):
        counts.append(done)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(_progress._LateBar, "show", press_ctrl_c)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            earth_mover_distance(X[:, :2], X[:, 2:4] + 3)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(counts) == 1 and counts[0] < len(X)
