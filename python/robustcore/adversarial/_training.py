"""Training against the robust loss."""

import copy
import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._common.progress import counted
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import Box, box_limits, examples, labels
from robustcore._stored import Stored
from robustcore.adversarial._attacks import pgd, robust_accuracy
from robustcore.adversarial._protocols import Trainable, require

AnyTrainable = TypeVar("AnyTrainable", bound=Trainable)

# Adam's usual constants (Kingma and Ba 2015).
_MEAN_DECAY, _SQUARE_DECAY, _FLOOR = 0.9, 0.999, 1e-8


@dataclass(frozen=True, eq=False, kw_only=True)
class Tradeoff(Stored):
    """Clean against robust test accuracy, for models trained at several radii.

    Attributes
    ----------
    train_radii, clean_accuracy, robust_accuracy : ndarray of shape (n_models,)
    models : tuple
        The trained models, in the same order.
    """

    train_radii: Floats
    clean_accuracy: Floats
    robust_accuracy: Floats
    models: tuple[Trainable, ...]


def adversarial_train(
    model: AnyTrainable,
    X: ArrayLike,
    y: ArrayLike,
    *,
    radius: float,
    norm: str = "linf",
    box: Box | None = None,
    epochs: int = 30,
    batch_size: int = 128,
    learning_rate: float = 0.05,
    steps: int = 5,
    seed: int = 0,
) -> AnyTrainable:
    """Train a copy of `model` to minimise the robust loss.

    By Danskin's theorem, the gradient of a maximum is the gradient at the maximiser. So each
    batch is attacked, and the parameters follow the ordinary gradient at the inputs found.

    Parameters
    ----------
    model : Trainable
        The starting point. It is left unchanged.
    X, y, radius, norm, box
        As in `pgd`. A radius of 0 is ordinary training.
    epochs : int
        Passes over the data.
    batch_size : int
        Rows in each update.
    learning_rate : float
        Adam's first step size, which falls to zero along a cosine. The default suits linear
        models on features of size near 1; networks want less.
    steps : int
        Steps of the attack on each batch.
    seed : int
        Seeds the order of the rows.

    Returns
    -------
    The trained model, of the same type as `model`.

    Examples
    --------
    The second feature separates the classes, but by less than the radius:

    >>> from robustcore.adversarial import LinearModel
    >>> X, y = [[-1, -0.1], [1, 0.1]], [0, 1]
    >>> model = adversarial_train(LinearModel([0, 0]), X, y, radius=0.3, epochs=100)
    >>> (abs(model.coef) > 0.1).tolist()
    [[True, False]]
    """
    require(model, "loss_and_gradient", "parameter_gradient", "move_parameters")
    rows = examples(X)
    targets = labels(y, len(rows))
    low, high = box_limits(box, rows)
    epochs = integer(epochs, "epochs", 1)
    batches = math.ceil(len(rows) / integer(batch_size, "batch_size", 1))
    optimiser = _Adam(number(learning_rate, "learning_rate", 0, ends="()"), epochs * batches)
    rng = np.random.default_rng(integer(seed, "seed"))

    trained = copy.deepcopy(model)
    for _ in counted("adversarial_train", epochs, "epochs"):
        for batch in np.array_split(rng.permutation(len(rows)), batches):
            attack = pgd(
                trained,
                rows[batch],
                targets[batch],
                radius=radius,
                norm=norm,
                box=(low[batch], high[batch]),
                steps=steps,
                restarts=0,
            )
            gradient = trained.parameter_gradient(attack.inputs, targets[batch])
            trained.move_parameters(optimiser.step(finite_array(gradient, "the gradient", 1)))
    return trained


def tradeoff_curve(
    model: Trainable,
    train: tuple[ArrayLike, ArrayLike],
    test: tuple[ArrayLike, ArrayLike],
    *,
    train_radii: ArrayLike,
    radius: float,
    norm: str = "linf",
    box: Box | None = None,
    seed: int = 0,
    **training: Any,
) -> Tradeoff:
    """Train at each of several radii, and measure clean and robust accuracy on a test set.

    Parameters
    ----------
    model : Trainable
        The starting point of every run. It is left unchanged.
    train, test : (X, y)
        The two data sets.
    train_radii : array_like
        One model is trained at each.
    radius : float
        The radius at which all models are attacked.
    norm, box, seed
        For both training and attack.
    **training
        Further options of `adversarial_train`.

    Returns
    -------
    Tradeoff

    Examples
    --------
    >>> from robustcore.adversarial import LinearModel
    >>> data = [[-1] + [-0.1] * 9, [1] + [0.1] * 9], [0, 1]
    >>> curve = tradeoff_curve(LinearModel([0] * 10), data, data, train_radii=[0, 0.3], radius=0.3)
    >>> curve.clean_accuracy, curve.robust_accuracy
    (array([1., 1.]), array([0., 1.]))
    """
    radii = np.array(
        [number(r, "train_radii", 0) for r in finite_array(train_radii, "train_radii", 1)]
    )
    for name, pair in (("train", train), ("test", test)):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{name} must be a pair (X, y)")
    shared: dict[str, Any] = {"norm": norm, "box": box, "seed": seed}
    # A fault in the test set or the radius should show before the training, not after it.
    robust_accuracy(model, *test, radius=radius, steps=1, restarts=0, **shared)

    X, y = train
    models = tuple(adversarial_train(model, X, y, radius=r, **shared, **training) for r in radii)
    clean, robust = (
        np.array([robust_accuracy(each, *test, radius=r, **shared) for each in models])
        for r in (0, radius)
    )
    return Tradeoff(train_radii=radii, clean_accuracy=clean, robust_accuracy=robust, models=models)


class _Adam:
    """Adam, with a step size that falls to zero along a cosine."""

    def __init__(self, rate: float, total_steps: int) -> None:
        self._rate, self._total_steps, self._taken = rate, total_steps, 0
        self._mean: Floats = np.zeros(())
        self._square: Floats = np.zeros(())

    def step(self, gradient: Floats) -> Floats:
        rate = self._rate * (1 + math.cos(math.pi * self._taken / self._total_steps)) / 2
        self._taken += 1
        self._mean = _MEAN_DECAY * self._mean + (1 - _MEAN_DECAY) * gradient
        self._square = _SQUARE_DECAY * self._square + (1 - _SQUARE_DECAY) * gradient**2
        mean = self._mean / (1 - _MEAN_DECAY**self._taken)
        square = self._square / (1 - _SQUARE_DECAY**self._taken)
        return -rate * mean / (np.sqrt(square) + _FLOOR)
