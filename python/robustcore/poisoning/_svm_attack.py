"""The attack on a linear SVM that stays inside the sphere and slab defences."""

import math

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._common.distance import lengths
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import class_indices, labels
from robustcore.poisoning._relabel import Poisoned
from robustcore.poisoning._sphere_slab import SphereSlab, fit_sphere_slab

_INSIDE = 1 - 1e-6  # keeps rounding from pushing a point on the boundary out
_MOST_SCALE = 1e50  # the descent takes fourth powers of the rows' spread
_PARALLEL = 1e-8  # below this sine, the sideways direction is rounding error


def sphere_slab_attack(
    X: ArrayLike,
    y: ArrayLike,
    *,
    eps: float,
    defence: SphereSlab | None = None,
    C: float = 1.0,
    steps: int = 2000,
) -> Poisoned:
    """Add rows that pass the sphere and slab defences, and do most harm to a linear SVM.

    This is the online attack of Steinhardt, Koh and Liang (2017). A classifier learns by
    subgradient descent on the clean rows plus the one allowed point on which its hinge loss is
    highest. The points that it meets once it has settled are the poison. They obey the two
    defences and nothing else, so they need not look like real examples.

    Parameters
    ----------
    X : array_like of shape (n, d)
        The clean rows.
    y : array_like of shape (n,)
        Their labels, of exactly two classes.
    eps : float
        The poison's share of the returned set, at most 0.5.
    defence : SphereSlab, optional
        The defence to pass. By default, `fit_sphere_slab(X, y)`.
    C : float
        The victim minimises `|w|^2 / 2 + C * (sum of hinge losses)` on the rows that the defence
        keeps, as scikit-learn's `SVC(kernel="linear", C=C)` does.
    steps : int
        Steps of descent, each one pass over the rows.

    Returns
    -------
    Poisoned
        The clean rows in their order, and then the poison.

    Examples
    --------
    >>> y = np.arange(90) % 2
    >>> X = np.random.default_rng(0).normal(size=(90, 20)) + y[:, None]
    >>> bad = sphere_slab_attack(X, y, eps=0.1)
    >>> int(fit_sphere_slab(X, y).keeps(bad.X, bad.y)[bad.poison].sum()), len(bad.X)
    (10, 100)
    """
    rows = finite_array(X, "X", 2)
    given = labels(y, len(rows))
    eps, C = number(eps, "eps", 0, 0.5), number(C, "C", 0, ends="()")
    steps = integer(steps, "steps", 2)
    if defence is None:
        defence = fit_sphere_slab(rows, given)
    elif not isinstance(defence, SphereSlab):
        raise TypeError(f"defence must come from fit_sphere_slab, not {type(defence).__name__}")
    kept = defence.keeps(rows, given)
    count = round(len(rows) * eps / (1 - eps))

    signs = 2.0 * class_indices(given[kept], defence.classes) - 1
    points, member = _play(rows[kept], signs, defence, count, C, steps)
    # Evenly spaced within each class, so that the poison mirrors the mix of the late steps.
    places = (np.arange(count) + 0.5) / max(count, 1) * len(member)
    picks = np.argsort(member, kind="stable")[places.astype(int)]
    return Poisoned(
        np.concatenate([rows, points[picks]]),
        np.concatenate([given, defence.classes[member[picks]]]),
        np.arange(len(rows) + count) >= len(rows),
    )


def _play(
    rows: Floats, signs: Floats, defence: SphereSlab, count: int, C: float, steps: int
) -> tuple[Floats, np.ndarray]:
    """Descend on the worst-case objective; return the worst points and classes of the late half."""
    # Rows are centred and scaled to size 1, so that one step size suits the weights and the bias.
    centre = defence.centroids.mean(axis=0)
    unit = max(defence.radii.max(), lengths(defence.centroids[1] - centre))
    if not 1 / _MOST_SCALE <= unit <= _MOST_SCALE:
        raise ValueError(f"X has a spread of {unit:.1e}, too extreme for an SVM; rescale it")

    def signed(points: Floats, sides: Floats) -> Floats:
        return sides[:, None] * np.column_stack([(points - centre) / unit, np.ones(len(points))])

    clean = signed(rows, signs)
    penalty = np.r_[np.full(rows.shape[1], 1 / (C * unit**2)), 0]
    theta, squares, reach = np.zeros(len(penalty)), 0.0, 1.0
    late_points, late_classes = [], []
    for step in range(steps):
        candidates = np.array([_worst_point(defence, k, theta[:-1]) for k in (0, 1)])
        attacks = signed(candidates, np.array([-1.0, 1.0]))
        k = int(np.argmin(attacks @ theta))
        gradient = penalty * theta - (clean @ theta < 1) @ clean
        gradient -= count * (attacks[k] @ theta < 1) * attacks[k]
        squares += gradient @ gradient
        if squares > 0:
            # Distance over gradients (Ivgi, Hinder and Carmon 2023): a step size with no tuning.
            theta -= reach * gradient / math.sqrt(squares)
        reach = max(reach, float(np.linalg.norm(theta)))
        if step >= steps // 2:
            late_points.append(candidates[k])
            late_classes.append(k)
    return np.array(late_points), np.array(late_classes)


def _worst_point(defence: SphereSlab, k: int, weights: Floats) -> Floats:
    """The point of class `k`'s sphere and slab on which `weights` has the least margin."""
    pull = -weights if k else weights
    radius, half_width = _INSIDE * defence.radii[k], _INSIDE * defence.half_widths[k]
    if not pull.any():
        return defence.centroids[k]
    pull = pull / np.linalg.norm(pull)
    cosine = pull @ defence.axis
    if radius * abs(cosine) <= half_width:
        return defence.centroids[k] + radius * pull
    # The slab binds: go to its face, and spend what is left of the radius sideways.
    sideways = pull - cosine * defence.axis
    sine = np.linalg.norm(sideways)
    reach = math.sqrt(radius**2 - half_width**2) / sine if sine > _PARALLEL else 0.0
    return (
        defence.centroids[k] + math.copysign(half_width, cosine) * defence.axis + reach * sideways
    )
