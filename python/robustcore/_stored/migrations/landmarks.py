"""Format 2 scored rows against landmarks, which were rows of the user's table.

An opened fit goes on scoring as it did. Storing it again summarises the landmarks.
"""

from dataclasses import dataclass

import numpy as np

from robustcore._common.checks import Floats
from robustcore._stored.door import class_of
from robustcore._stored.formats import State, migration

_TEAMS, _FEW, _CLUMP, _BULK, _TIGHTEST, _LEAST_SPREAD = 256, 3, 0.025, 0.25, 0.05, 0.01
# Today's products round differently, and a detector's threshold is one training row's own score.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Stands where a rule of today has its `Company`, and is stored as one."""

    basis: np.ndarray
    squares: Floats
    usual: Floats
    spreads: Floats
    least_spread: float

    def oddness(self, products: np.ndarray, squares: Floats) -> Floats:
        size = -(-len(self.basis) // _TEAMS)
        teams = len(self.basis) // size
        near = (products - self.squares / 2)[:, : size * teams].reshape(-1, size, teams).max(axis=1)
        gaps = np.sort(squares[:, None] - 2 * near, axis=1)
        few = min(_FEW - 1, teams // 2)
        shares = (max(few, round(teams * (1 - (1 - p) ** size))) for p in (_CLUMP, _BULK))
        lonely, clump, remote = np.sqrt(np.maximum(gaps[:, [few, *shares]].T, 0))
        crowded = -np.log(_TIGHTEST + clump / np.maximum(remote, np.finfo(np.float32).tiny))
        lonely, remote, crowded = (np.array([lonely, remote, crowded]) - self.usual) / self.spreads
        return np.maximum(lonely, remote + np.maximum(crowded - 1, 0))

    def __reduce__(self) -> tuple:
        company = class_of("ScoreCompany").learn(self.basis, self.squares, self.least_spread, 1)
        return company.__reduce__()


@migration("ScoreRule", to=3)
def set_landmarks_apart(state: State) -> None:
    points, squares = state.pop("landmarks"), state.pop("landmark_squares")
    usual, spreads = state.pop("usual"), state.pop("spreads")
    count, d = state["shape"].axes.shape
    state["least_spread"] = least = _LEAST_SPREAD + (count < d) * (count + 1) / len(points)
    state["company"] = Landmarks(points, squares, usual[1:], spreads[1:], least)
    state["usual_distance"], state["distance_spread"] = usual[0, 0], spreads[0, 0]
    state["radii"] = state["lengths"] = None


@migration("sklearn.Limit", to=3)
def allow_for_rounding(state: State) -> None:
    state["threshold"] *= 1 + _ROUNDING
