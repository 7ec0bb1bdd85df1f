"""Clean-label poisoning by feature collision (Shafahi et al. 2018)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from robustcore._common.checks import Floats, integer, number
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import Box, box_limits, examples
from robustcore._stored import stored_tuple

FeatureMap = Callable[[Floats], tuple[ArrayLike, Callable[[Floats], ArrayLike]]]


@stored_tuple
class Collision(NamedTuple):
    """Poison that looks like its base, and has the target's features.

    Attributes
    ----------
    inputs : ndarray, shaped like `bases`
        The poison. Add it to the training set under the labels of the bases.
    feature_distance : ndarray of shape (n,)
        Each poison's L2 distance from the target, in feature space.
    input_distance : ndarray of shape (n,)
        Each poison's L2 distance from its base.
    """

    inputs: Floats
    feature_distance: Floats
    input_distance: Floats


def feature_collision(
    features: FeatureMap,
    bases: ArrayLike,
    target: ArrayLike,
    *,
    beta: float = 0.1,
    radius: float | None = None,
    box: Box | None = None,
    steps: int = 500,
) -> Collision:
    """Move each base a little, so that its features come near those of `target`.

    Each poison minimises `|f(x) - f(target)|^2 + beta |x - base|^2`, by L-BFGS from its base. It
    still looks like the base and keeps the base's label, so a classifier that is retrained on the
    features f may give that label to the target.

    Parameters
    ----------
    features : callable
        `features(X)` gives `(f(X), pull_back)` for a batch, where `pull_back(G)` is the gradient
        of `sum(G * f(X))` in `X`. For a PyTorch module, pass `TorchModel(module).vjp`.
    bases : array_like of shape (n, ...)
        Examples of the class that the target should be given.
    target : array_like, shaped like one base
        The example that should be misclassified.
    beta : float
        The price of moving away from the base.
    radius : float, optional
        A hard limit on the change of each value.
    box : (low, high), optional
        Limits on the poison's values: numbers, or arrays that broadcast to `bases`.
    steps : int
        The most steps for each base.

    Returns
    -------
    Collision

    Examples
    --------
    A feature that magnifies the first input and ignores the second:

    >>> W = np.array([[100.0, 0.0]])
    >>> found = feature_collision(lambda X: (X @ W.T, lambda G: G @ W), [[0, 0]], [0.1, 5])
    >>> found.inputs.round(3)
    array([[0.1, 0. ]])
    """
    if not callable(features):
        raise TypeError(f"features must be a function, not {type(features).__name__}")
    starts, aim = examples(bases, "bases"), finite_array(target, "target")
    if aim.shape != starts.shape[1:]:
        raise ValueError(f"target must be one example of shape {starts.shape[1:]}, not {aim.shape}")
    beta, steps = number(beta, "beta", 0), integer(steps, "steps", 1)
    low, high = box_limits(box, starts, "bases")
    if radius is not None:
        radius = number(radius, "radius", 0)
        low, high = np.maximum(low, starts - radius), np.minimum(high, starts + radius)
    goal = _evaluate(features, aim)[0]

    def objective(flat: Floats, base: Floats) -> tuple[float, Floats]:
        values, pull_back = _evaluate(features, flat.reshape(aim.shape))
        miss, moved = values - goal, flat - base
        gradient = finite_array(pull_back(miss), "the gradient of features")
        if gradient.shape != (1, *aim.shape):
            raise ValueError(f"pull_back must give shape {(1, *aim.shape)}, not {gradient.shape}")
        return (miss**2).sum() + beta * moved @ moved, 2 * (gradient.ravel() + beta * moved)

    poison = np.empty(starts.shape)
    for k, start in enumerate(starts):
        poison[k].flat = optimize.minimize(
            objective,
            start.flatten(),
            args=(start.ravel(),),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(low[k].ravel(), high[k].ravel()),
            # The default tolerances are absolute, and would stop at once on small features.
            options={"maxiter": steps, "ftol": 0, "gtol": 0},
        ).x
    return Collision(
        poison,
        np.array([np.linalg.norm(_evaluate(features, each)[0] - goal) for each in poison]),
        np.linalg.norm((poison - starts).reshape(len(starts), -1), axis=1),
    )


def _evaluate(
    features: FeatureMap, example: Floats
) -> tuple[Floats, Callable[[Floats], ArrayLike]]:
    answer = features(example[None].copy())
    if not (isinstance(answer, tuple) and len(answer) == 2 and callable(answer[1])):
        raise TypeError(
            "features must return (values, pull_back); for a PyTorch module, pass "
            "TorchModel(module).vjp"
        )
    return finite_array(answer[0], "the result of features"), answer[1]
