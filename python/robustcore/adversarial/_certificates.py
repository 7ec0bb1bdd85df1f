"""What a Lipschitz constant says about the distance to a mistake."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, choice, number
from robustcore._common.distance import lengths
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import class_indices, labels
from robustcore.adversarial._ball import NORMS
from robustcore.adversarial._scores import per_class, rival_leads


def certified_radius(scores: ArrayLike, y: ArrayLike, *, lipschitz: float) -> Floats:
    """A radius within which each row provably keeps its correct label.

    The radius is `margin / (sqrt(2) lipschitz)`, where the margin is the true class's lead over
    the best other class. For a single score it is `margin / lipschitz`.

    Parameters
    ----------
    scores : array_like of shape (n, n_classes), (n, 1) or (n,)
        The classifier's logits. A single score is positive for class 1.
    y : array_like of shape (n,)
        The true classes, as 0, 1, ...
    lipschitz : float
        A bound on `|f(x) - f(x')|_2 / |x - x'|` for the vector of scores f. The radius is in the
        norm of that denominator.

    Returns
    -------
    ndarray of shape (n,)
        Every change smaller than this leaves the prediction correct. Zero for a mistake.

    Examples
    --------
    >>> certified_radius([[3, 1, 0], [3, 1, 0]], [0, 1], lipschitz=2**0.5).round(6)
    array([1., 0.])
    """
    logits = finite_array(scores, "scores", (1, 2))
    truth = class_indices(labels(y, len(logits)), np.arange(per_class(logits).shape[1]))
    # The difference of two scores is an inner product with a vector of length sqrt(2).
    rate = number(lipschitz, "lipschitz", 0, ends="()") * math.sqrt(min(logits[0].size, 2))
    margins = -rival_leads(logits, truth).max(axis=1)
    return np.where(margins > 0, margins / rate, 0)


def lipschitz_bound(weights: Iterable[ArrayLike], *, norm: str = "linf") -> float:
    """A Lipschitz constant for dense layers joined by 1-Lipschitz activations, such as ReLU.

    Parameters
    ----------
    weights : iterable of 2-D array_like
        The layers in order, each of shape (outputs, inputs) as in PyTorch and `LinearModel.coef`.
        Transpose the `coefs_` of a scikit-learn network.
    norm : {"linf", "l2"}
        The norm on the input. Outputs are measured in L2, as `certified_radius` expects.

    Returns
    -------
    float
        The product of the layers' norms. It is valid, and for deep networks very loose.

    Examples
    --------
    >>> lipschitz_bound([[[3, 4]], [[2]]], norm="l2"), lipschitz_bound([[[3, 4]], [[2]]])
    (10.0, 14.0)
    """
    norm = choice(norm, "norm", NORMS)
    if not isinstance(weights, Iterable) or getattr(weights, "ndim", 3) < 3:
        raise TypeError("weights must be a list of matrices; for one layer, pass [matrix]")
    layers = [finite_array(layer, f"weights[{k}]", 2) for k, layer in enumerate(weights)]
    if not layers:
        raise ValueError("weights is empty: it must hold a matrix for each layer")
    for k in range(1, len(layers)):
        if layers[k].shape[1] != len(layers[k - 1]):
            raise ValueError(
                f"weights[{k}] takes {layers[k].shape[1]} inputs, but weights[{k - 1}] gives "
                f"{len(layers[k - 1])}; each layer must have shape (outputs, inputs)"
            )
    gains = [float(np.linalg.norm(layer, 2)) for layer in layers]
    if norm == "linf":
        # Two bounds on the image of the unit cube: through the ball around it, and row by row.
        by_rows = float(lengths(np.abs(layers[0]).sum(axis=1)))
        gains[0] = min(gains[0] * math.sqrt(layers[0].shape[1]), by_rows)
    return math.prod(gains)


def flip_estimate(share: float, *, lipschitz: float, gain: float = 1.0) -> float:
    """Estimate how small a change, relative to the input's L2 norm, flips its class.

    Let the class rest on one direction of a representation r(x), which holds `share` of its norm.
    Erasing that component moves r by `share |r(x)|`. If a change of the input can move r that way
    `lipschitz` times as fast, then `|change| / |x| = share * gain / lipschitz` is enough.

    This is an estimate, not a guarantee: the class's direction may stretch less than the steepest.

    Parameters
    ----------
    share : float
        `<w, r(x)> / |r(x)|` for the class's unit direction w, in [0, 1].
    lipschitz : float
        How much the representation can stretch a small change of the input.
    gain : float
        `|r(x)| / |x|`.

    Returns
    -------
    float

    Examples
    --------
    >>> flip_estimate(0.1, lipschitz=20)
    0.005
    """
    moved = number(share, "share", 0, 1) * number(gain, "gain", 0, ends="()")
    return moved / number(lipschitz, "lipschitz", 0, ends="()")
