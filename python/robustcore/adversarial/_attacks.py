"""Searches for the worst loss near each input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._common.progress import counted
from robustcore._input.arrays import real_array
from robustcore._input.labelled import Box, examples, labels
from robustcore._stored import Stored
from robustcore.adversarial._ball import Ball
from robustcore.adversarial._protocols import Classifier, Model, require

_Visit = tuple[Floats, Floats]  # inputs, and the loss of each


@dataclass(frozen=True, eq=False, kw_only=True)
class Attack(Stored):
    """The worst inputs that an attack found.

    Attributes
    ----------
    robust_loss : float
        The mean of `losses`: a lower bound on the true robust loss.
    clean_loss : float
        The mean loss on the unchanged inputs.
    inputs : ndarray, shaped like X
        The worst input found for each row. A row whose loss could not be raised is unchanged.
    losses : ndarray of shape (n,)
        The loss at each of those inputs.
    """

    robust_loss: float
    clean_loss: float
    inputs: Floats = field(repr=False)
    losses: Floats = field(repr=False)


def fgsm(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    radius: float,
    norm: str = "linf",
    box: Box | None = None,
) -> Attack:
    """Attack in one step, to the point where the linearised loss is largest.

    Parameters
    ----------
    model : Model
        Supplies each row's loss and input gradient.
    X : array_like of shape (n, ...)
        The clean inputs.
    y : array_like of shape (n,)
        Their labels.
    radius : float
        How far each input may move.
    norm : {"linf", "l2"}
        The norm that measures the move.
    box : (low, high), optional
        Limits on the inputs' values: numbers, or arrays that broadcast to `X`.

    Returns
    -------
    Attack

    Examples
    --------
    >>> from robustcore.adversarial import LinearModel
    >>> fgsm(LinearModel([3, 4]), [[0, 0]], [0], radius=1, norm="l2").inputs
    array([[0.6, 0.8]])
    """
    ball, y = _problem(X, y, radius, norm, box)
    return _worst(islice(_search(model, ball, y, 1, 0, None, 0), 2))


def pgd(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    *,
    radius: float,
    norm: str = "linf",
    box: Box | None = None,
    steps: int = 40,
    restarts: int = 2,
    step_size: float | None = None,
    seed: int = 0,
) -> Attack:
    """Attack by projected gradient ascent, and keep the worst point seen for each row.

    The clean input and the point of `fgsm` are among those seen, so the result is never weaker
    than either.

    Parameters
    ----------
    model, X, y, radius, norm, box
        As in `fgsm`.
    steps : int
        Steps in each run.
    restarts : int
        Runs from random points of the ball, after the first run from the clean input.
    step_size : float, optional
        A fixed length for every step. By default steps shrink from `radius` towards zero.
    seed : int
        Seeds the restarts.

    Returns
    -------
    Attack

    Examples
    --------
    >>> from robustcore.adversarial import LinearModel
    >>> attack = pgd(LinearModel([1, -2]), [[0.9, 0.1]], [1], radius=0.25, box=(0, 1))
    >>> attack.inputs
    array([[0.65, 0.35]])
    >>> round(attack.clean_loss, 3), round(attack.robust_loss, 3)
    (0.403, 0.718)
    """
    ball, y = _problem(X, y, radius, norm, box)
    return _worst(_search(model, ball, y, steps, restarts, step_size, seed))


def robust_accuracy(
    model: Classifier,
    X: ArrayLike,
    y: ArrayLike,
    *,
    radius: float,
    norm: str = "linf",
    box: Box | None = None,
    steps: int = 40,
    restarts: int = 2,
    step_size: float | None = None,
    seed: int = 0,
) -> float:
    """The share of rows that are classified correctly at every point that `pgd` visits.

    With more than two classes the point of highest loss may be classified correctly while another
    is not, so this can be lower than the accuracy on `pgd(...).inputs`.

    Parameters
    ----------
    model : Classifier
        Supplies predictions too.
    X, y, radius, norm, box, steps, restarts, step_size, seed
        As in `pgd`.

    Returns
    -------
    float
        An upper bound on the true robust accuracy: a better attack may fool more rows.

    Examples
    --------
    >>> from robustcore.adversarial import LinearModel
    >>> robust_accuracy(LinearModel([1.0]), [[-2], [-0.1], [0.3], [4]], [0, 0, 1, 1], radius=0.2)
    0.75
    """
    require(model, "loss_and_gradient", "predict")
    ball, y = _problem(X, y, radius, norm, box)
    survives = np.ones(len(y), dtype=bool)
    for inputs, _ in _search(model, ball, y, steps, restarts, step_size, seed):
        predicted = labels(model.predict(inputs), len(y), "the model's prediction")
        if isinstance(predicted[0], str) != isinstance(y[0], str):
            raise TypeError("y and the model's predictions must both be numbers, or both be text")
        survives &= predicted == y
    return float(survives.mean())


def _problem(
    X: ArrayLike, y: ArrayLike, radius: float, norm: str, box: Box | None
) -> tuple[Ball, np.ndarray]:
    centres = examples(X)
    return Ball(centres, radius, norm, box), labels(y, len(centres))


def _search(
    model: Model,
    ball: Ball,
    y: np.ndarray,
    steps: int,
    restarts: int,
    step_size: float | None,
    seed: int,
) -> Iterator[_Visit]:
    """Visit the clean inputs, the one-step attack, and then every step of every run."""
    require(model, "loss_and_gradient")
    lengths = _step_lengths(ball.radius, integer(steps, "steps", 1), step_size)
    runs = 1 + integer(restarts, "restarts")
    rng = np.random.default_rng(integer(seed, "seed"))

    visit, clean_gradient = _evaluate(model, ball.inputs(ball.zero()), y)
    yield visit
    if ball.radius == 0:
        return
    yield _evaluate(model, ball.inputs(ball.farthest(clean_gradient)), y)[0]

    offsets, gradient = ball.zero(), clean_gradient
    for run in range(runs):
        if run > 0:
            offsets = ball.random(rng)
            visit, gradient = _evaluate(model, ball.inputs(offsets), y)
            yield visit
        for step in counted(f"attack, run {run + 1} of {runs}", len(lengths), "steps"):
            offsets = ball.project(offsets + lengths[step] * ball.ascent(gradient))
            visit, gradient = _evaluate(model, ball.inputs(offsets), y)
            yield visit


def _step_lengths(radius: float, steps: int, step_size: float | None) -> Floats:
    if step_size is not None:
        return np.full(steps, number(step_size, "step_size", 0, ends="()"))
    # Long steps cross the ball; short ones then settle on a maximum.
    return radius * (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2


def _evaluate(model: Model, inputs: Floats, y: np.ndarray) -> tuple[_Visit, Floats]:
    """Ask the model, and check its answer: a silent NaN would read as a robust model."""
    answer = model.loss_and_gradient(inputs.copy(), y)  # a model may work in place
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise TypeError("the model's loss_and_gradient must return a pair (losses, gradients)")
    loss, gradient = answer
    loss = real_array(loss, "the model's loss").astype(np.float64)
    gradient = real_array(gradient, "the model's gradient").astype(np.float64)
    if loss.shape != y.shape or gradient.shape != inputs.shape:
        raise ValueError(
            f"the model must return a loss of shape {y.shape} and a gradient of shape "
            f"{inputs.shape}, not {loss.shape} and {gradient.shape}"
        )
    if np.isnan(loss).any() or not np.isfinite(gradient).all():
        raise ValueError("the model returned a NaN loss, or a NaN or infinite gradient")
    return (inputs, loss), gradient.reshape(len(inputs), -1)


def _worst(visits: Iterable[_Visit]) -> Attack:
    """Each row's point of highest loss. Ties go to the earliest, which is the clean input."""
    rest = iter(visits)
    worst, losses = next(rest)
    clean_loss = float(losses.mean())
    for inputs, loss in rest:
        worse = loss > losses
        worst[worse], losses[worse] = inputs[worse], loss[worse]
    return Attack(
        robust_loss=float(losses.mean()), clean_loss=clean_loss, inputs=worst, losses=losses
    )
