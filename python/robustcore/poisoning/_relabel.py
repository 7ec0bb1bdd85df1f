"""Attacks that give real examples the wrong label: flips and backdoors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import Floats, integer, number
from robustcore._input.arrays import finite_array
from robustcore._input.labelled import class_indices, examples, labels
from robustcore._stored import stored_tuple

_CHANNELS = (1, 3, 4)  # grey, colour, and colour with transparency


@stored_tuple
class Poisoned(NamedTuple):
    """A training set after an attack. It shares no memory with the original.

    Attributes
    ----------
    X : ndarray of shape (n, ...)
        The examples, as float64.
    y : ndarray of shape (n,)
        Their labels.
    poison : ndarray of bool, of shape (n,)
        True for the rows that the attack changed or added.
    """

    X: Floats
    y: np.ndarray
    poison: NDArray[np.bool_]


def flip_labels(
    X: ArrayLike,
    y: ArrayLike,
    *,
    eps: float,
    source: object = None,
    target: object = None,
    seed: int = 0,
) -> Poisoned:
    """Give a random share of the rows a wrong label.

    Parameters
    ----------
    X : array_like of shape (n, ...)
        The examples.
    y : array_like of shape (n,)
        Their labels, numbers or text.
    eps : float
        The share of all rows to flip, rounded to a whole number of rows.
    source : label, optional
        Flip only rows of this class.
    target : label, optional
        Flip to this class. By default each row gets another class at random.
    seed : int
        Seeds the choice of rows and labels.

    Returns
    -------
    Poisoned

    Examples
    --------
    >>> X, y = np.zeros((10, 2)), ["cat"] * 5 + ["dog"] * 5
    >>> bad = flip_labels(X, y, eps=0.2, source="cat")
    >>> bad.y[bad.poison].tolist()
    ['dog', 'dog']
    """
    rows, classes, member = _training_set(X, y)
    rng = np.random.default_rng(integer(seed, "seed"))
    count = round(number(eps, "eps", 0, 1) * len(rows))
    goal = None if target is None else _index(target, classes, "target")
    chosen = _pick_sources(member, classes, source, goal, count, rng)
    if goal is None:
        member[chosen] = (member[chosen] + rng.integers(1, len(classes), count)) % len(classes)
    else:
        member[chosen] = goal
    return Poisoned(rows, classes[member], np.isin(np.arange(len(rows)), chosen))


def plant_backdoor(
    X: ArrayLike,
    y: ArrayLike,
    *,
    trigger: Callable[[Floats], ArrayLike],
    target: object,
    share: float,
    source: object = None,
    seed: int = 0,
) -> Poisoned:
    """Replace part of one class by examples of other classes that carry a trigger.

    A model trained on the result learns to answer `target` whenever it sees the trigger. Measure
    that on test rows of other classes, as `mean(model.predict(trigger(X_test)) == target)`.

    Parameters
    ----------
    X, y : array_like
        The examples and their labels. The labels do not change.
    trigger : callable
        Stamps a batch of examples; `patch_trigger` makes one.
    target : label
        The class that the trigger should produce.
    share : float
        The share of that class's rows to replace, rounded to a whole number of rows.
    source : label, optional
        Copy only examples of this class. By default, any class but `target`.
    seed : int
        Seeds the choice of rows.

    Returns
    -------
    Poisoned

    Examples
    --------
    >>> X, y = np.zeros((20, 16)), [0] * 10 + [1] * 10
    >>> bad = plant_backdoor(X, y, trigger=patch_trigger((4, 4)), target=1, share=0.2)
    >>> bad.y[bad.poison], bad.X[bad.poison].sum(axis=1)
    (array([1, 1]), array([4., 4.]))
    """
    rows, classes, member = _training_set(X, y)
    if not callable(trigger):
        raise TypeError("trigger must be a function of a batch, such as patch_trigger gives")
    rng = np.random.default_rng(integer(seed, "seed"))
    goal = _index(target, classes, "target")
    in_target = np.flatnonzero(member == goal)
    count = round(number(share, "share", 0, 1) * len(in_target))
    donors = rows[_pick_sources(member, classes, source, goal, count, rng)]
    replaced = rng.choice(in_target, count, replace=False)
    if count:
        stamped = finite_array(trigger(donors), "the trigger's result")
        if stamped.shape != donors.shape:
            raise ValueError(f"trigger turned shape {donors.shape} into {stamped.shape}")
        rows[replaced] = stamped
    return Poisoned(rows, classes[member], np.isin(np.arange(len(rows)), replaced))


def patch_trigger(
    image_shape: tuple[int, ...],
    *,
    size: int = 2,
    value: float = 1.0,
    corner: tuple[int, int] | None = None,
) -> Callable[[ArrayLike], Floats]:
    """Make a trigger that paints a square on each image of a batch.

    Parameters
    ----------
    image_shape : (height, width) or (channels, height, width)
        The shape of one image. The batch may hold its images flattened.
    size : int
        The square's side, in pixels.
    value : float
        The value to paint, in every channel.
    corner : (row, column), optional
        The square's top left pixel. By default the square sits at the bottom right.

    Returns
    -------
    callable
        Returns a stamped copy of a batch, in the batch's own shape.

    Examples
    --------
    >>> patch_trigger((3, 3), value=9)(np.zeros((1, 9)))
    array([[0., 0., 0., 0., 9., 9., 0., 9., 9.]])
    """
    if np.shape(image_shape) not in ((2,), (3,)):
        raise ValueError(f"image_shape must be ([channels,] height, width), not {image_shape!r}")
    if corner is not None and np.shape(corner) != (2,):
        raise ValueError(f"corner must be (row, column), not {corner!r}")
    shape = tuple(integer(side, "image_shape", 1) for side in image_shape)
    if len(shape) == 3 and shape[2] in _CHANNELS and shape[0] > max(_CHANNELS):
        raise ValueError(
            f"image_shape {shape} seems to have its channels last; move them first in the images, "
            "with np.moveaxis(X, -1, 1)"
        )
    size, value = integer(size, "size", 1, min(shape[-2:])), number(value, "value")
    last = (shape[-2] - size, shape[-1] - size)
    corner = last if corner is None else corner
    top, left = (integer(k, "corner", 0, end) for k, end in zip(corner, last, strict=True))

    def stamp(X: ArrayLike) -> Floats:
        batch = examples(X)
        if batch.shape[1:] not in (shape, (1, *shape), (math.prod(shape),)):
            raise ValueError(f"X has examples of shape {batch.shape[1:]}, not images of {shape}")
        images = batch.reshape(-1, *shape).copy()
        images[..., top : top + size, left : left + size] = value
        return images.reshape(batch.shape)

    return stamp


def _training_set(X: ArrayLike, y: ArrayLike) -> tuple[Floats, np.ndarray, NDArray[np.intp]]:
    """A copy of the rows, the sorted classes, and each row's place among them."""
    rows = examples(X).copy()
    classes, member = np.unique(labels(y, len(rows)), return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y holds only one class, so no label can be wrong")
    return rows, classes, member


def _index(label: object, classes: np.ndarray, name: str) -> int:
    if np.ndim(np.asarray(label)) != 0:
        raise TypeError(f"{name} must be one label, not {label!r}")
    return int(class_indices(np.array([label]), classes, name)[0])


def _pick_sources(
    member: NDArray[np.intp],
    classes: np.ndarray,
    source: object,
    goal: int | None,
    count: int,
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """Draw `count` different rows, from `source` if it is given and never from class `goal`."""
    eligible = member != goal
    if source is not None:
        origin = _index(source, classes, "source")
        if origin == goal:
            raise ValueError(f"source and target are both {source!r}; they must differ")
        eligible = member == origin
    if count > eligible.sum():
        raise ValueError(f"the attack needs {count} source rows, but y has {eligible.sum()}")
    return rng.choice(np.flatnonzero(eligible), count, replace=False)
