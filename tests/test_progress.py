"""Long work shows its progress, and stops on Ctrl-C."""

import io
import signal

import numpy as np
import pytest
import scs

from robustcore._common import progress
from robustcore.adversarial import LinearModel, adversarial_train, class_separation, pgd
from robustcore.contamination import worst_case
from robustcore.depth import depth_contours, tukey_depth, tukey_median
from robustcore.online import solve_game
from robustcore.shift import earth_mover_distance
from robustcore.sos import sos_mean

X = np.random.default_rng(0).normal(size=(4000, 10))
QUICK_WORK = {
    "class_separation": lambda: class_separation(X[:50], X[:50, 0] > 0),
    "tukey_depth": lambda: tukey_depth(X[:5, :2], X[:50, :2]),
    "depth regions": lambda: depth_contours(X[:50, :2], 0.2),
    "tukey_median": lambda: tukey_median(X[:20, :3]),
    "sos, degree 2": lambda: sos_mean(X[:30, :2], eps=0.1),
    "sos, degree 4": lambda: sos_mean(X[:30, :2], eps=0.1, degree=4),
    "solve_game": lambda: solve_game(X[:3], max_rounds=5),
    "worst_case": lambda: worst_case(lambda rows: rows.mean(axis=0), X[:50], 0.1, budget=10),
    "attack, run 1": lambda: pgd(LinearModel(X[0]), X[:2], [0, 1], radius=0.1),
    "adversarial_train": lambda: adversarial_train(LinearModel(X[0]), X[:2], [0, 1], radius=0),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("name", QUICK_WORK)
def test_a_bar_appears_only_late_and_only_on_a_terminal(name, monkeypatch):
    def shown(stream, patience):
        monkeypatch.setattr("sys.stderr", stream)
        monkeypatch.setattr(progress, "PATIENCE", patience)
        QUICK_WORK[name]()
        return stream.getvalue()

    assert name in shown(Terminal(), 0)
    assert shown(Terminal(), 1000) == shown(io.StringIO(), 0) == ""


def test_earth_mover_distance_reports_and_stops_midway(monkeypatch):
    counts = []

    def press_ctrl_c(bar, done):
        counts.append(done)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(progress._LateBar, "show", press_ctrl_c)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            earth_mover_distance(X[:, :2], X[:, 2:4] + 3)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(counts) == 1 and counts[0] < len(X)


def test_ctrl_c_that_the_semidefinite_solver_caught_is_passed_on(monkeypatch):
    def interrupted(*arguments, solve=scs.solve, **options):
        found = solve(*arguments, **options)
        found["info"]["status_val"] = scs.SIGINT
        return found

    monkeypatch.setattr(scs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        QUICK_WORK["sos, degree 4"]()
