"""Groups of rows, placed to move the mean and to be hard to tell from the clean ones."""

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import integer, number
from robustcore.contamination._scene import Corruption, Direction, Scene


def group(
    X: ArrayLike,
    eps: float,
    *,
    direction: Direction = "random",
    distance: float = 5.0,
    width: float = 1.0,
    parts: int = 1,
    scatter: float = 5.0,
    seed: int = 0,
) -> Corruption:
    """A group of any position, width and number of parts. By default, a backdoor's signature.

    Parameters
    ----------
    X : array_like
        Clean rows, along the first axis. It is not changed.
    eps : float in [0, 1)
        The share of the rows to replace, rounded down to whole rows.
    direction : {"random", "widest", "narrowest"} or array_like
        Where the group lies from the mean: along a random line, the line along which `X` varies
        most or least, or a given vector.
    distance : float
        How far out, in units of sigma, the largest standard deviation of `X` in any direction.
    width : float
        The spread within a part, over that of the clean rows. With 0, a part is one point.
    parts : int
        The number of equal parts.
    scatter : float
        If there are several parts, each moves this many sigma more in a random direction of its
        own. Far-flung parts are decoys that draw attention from the shift which they share.
    seed : int
        Chooses the rows and everything else that is random.

    Returns
    -------
    corrupted : ndarray
        A copy of `X` with the rows replaced: float32 if `X` is, and float64 otherwise.
    outliers : ndarray of bool, shape (n,)
        True for the replaced rows.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 3)) * [1, 10, 1]
    >>> corrupted, outliers = group(X, 0.1, direction="widest", distance=3, width=0)
    >>> int(outliers.sum()), round(corrupted[outliers, 1].mean(), -1).item()
    (100, 30.0)
    """
    distance, width = number(distance, "distance"), number(width, "width", 0)
    parts, scatter = integer(parts, "parts", 1), number(scatter, "scatter", 0)
    return place_group(Scene(X, eps, seed), direction, distance, width, parts, scatter)


def place_group(
    scene: Scene, direction: Direction, distance: float, width: float, parts: int, scatter: float
) -> Corruption:
    sites = distance * scene.direction(direction)
    if parts > 1:
        sites = sites + scatter * _own_directions(scene, parts)
    return scene.place(scene.sigma * sites + width * scene.noise)


def _own_directions(scene: Scene, parts: int) -> np.ndarray:
    """For each victim, the random direction of its part."""
    return scene.in_turn(scene.random_directions(min(parts, scene.n)))


def shell(
    X: ArrayLike, eps: float, *, parts: int = 1, width: float = 0.3, seed: int = 0
) -> Corruption:
    """Tight clusters, as far from the mean as a clean row is, so that no distance gives them away.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    parts : int
        The number of clusters, each in a random direction.
    width : float
        The spread within a cluster, over that of the clean rows.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = shell(X, 0.1)
    >>> lengths = np.linalg.norm(corrupted, axis=1)
    >>> bool(lengths[outliers].max() < lengths[~outliers].max())
    True
    """
    parts, width = integer(parts, "parts", 1), number(width, "width", 0)
    scene = Scene(X, eps, seed)
    return scene.place(scene.radius * _own_directions(scene, parts) + width * scene.noise)


def opposite_groups(
    X: ArrayLike,
    eps: float,
    *,
    direction: Direction = "random",
    distance: float = 5.0,
    share: float = 0.75,
    seed: int = 0,
) -> Corruption:
    """Two unequal groups on opposite sides, with no skewness between them to give them away.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    direction : {"random", "widest", "narrowest"} or array_like
        As for `group`.
    distance : float
        Of the larger group, in sigma. The smaller lies where the third moments cancel.
    share : float in [0.5, 1)
        The larger group's share of the replaced rows.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = opposite_groups(X, 0.1, direction=np.eye(20)[0], distance=9)
    >>> int(np.sum(corrupted[:, 0] > 5)), int(np.sum(corrupted[:, 0] < -5))
    (75, 25)
    """
    distance, share = number(distance, "distance"), number(share, "share", 0.5, 1, "[)")
    scene = Scene(X, eps, seed)
    sides = np.where(np.arange(scene.m) < share * scene.m, 1, -np.cbrt(share / (1 - share)))
    return _slide(scene, direction, distance * sides)


def ramp(
    X: ArrayLike,
    eps: float,
    *,
    direction: Direction = "random",
    distance: float = 3.0,
    seed: int = 0,
) -> Corruption:
    """Rows moved by exponentially distributed amounts: a false tail, with no gap before it.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    direction : {"random", "widest", "narrowest"} or array_like
        As for `group`.
    distance : float
        The mean amount, in sigma.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = ramp(X, 0.2)
    >>> round(np.linalg.norm(corrupted - X, axis=1)[outliers].mean())
    3
    """
    distance = number(distance, "distance")
    scene = Scene(X, eps, seed)
    return _slide(scene, direction, distance * scene.rng.exponential(size=scene.m))


def ladder(
    X: ArrayLike,
    eps: float,
    *,
    direction: Direction = "random",
    near: float = 2.0,
    far: float = 200.0,
    seed: int = 0,
) -> Corruption:
    """Rows moved along one line by amounts of every order of magnitude, so that there is no gap.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    direction : {"random", "widest", "narrowest"} or array_like
        As for `group`.
    near, far : float
        The range of the amounts, in sigma. Their logarithms are uniform.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = ladder(X, 0.1)
    >>> moved = np.linalg.norm(corrupted - X, axis=1)[outliers]
    >>> bool(moved.min() < 4 and moved.max() > 100)
    True
    """
    near = number(near, "near", 0, ends="()")
    far = number(far, "far", near)
    scene = Scene(X, eps, seed)
    return _slide(scene, direction, near * (far / near) ** scene.rng.random(scene.m))


def nested_scales(
    X: ArrayLike,
    eps: float,
    *,
    distance: float = 5.0,
    levels: int = 5,
    ratio: float = 10.0,
    seed: int = 0,
) -> Corruption:
    """Groups at ever larger scales and in different directions, each of which hides the last.

    Parameters
    ----------
    X, eps, seed
        As for `group`.
    distance : float
        Of the nearest group, in sigma.
    levels : int
        The number of equal groups.
    ratio : float
        Each group lies this many times farther out than the one before.

    Returns
    -------
    corrupted, outliers : ndarray

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 20))
    >>> corrupted, outliers = nested_scales(X, 0.1, levels=3)
    >>> moved = np.linalg.norm(corrupted - X, axis=1)[outliers]
    >>> np.unique((moved / moved.min()).round())
    array([  1.,  10., 100.])
    """
    distance, ratio = number(distance, "distance"), number(ratio, "ratio", 1)
    levels = integer(levels, "levels", 1)
    scene = Scene(X, eps, seed)
    amounts = distance * scene.in_turn(ratio ** np.arange(min(levels, scene.n)))
    return scene.place(
        scene.noise + scene.sigma * amounts[:, None] * _own_directions(scene, levels)
    )


def _slide(scene: Scene, direction: Direction, amounts: np.ndarray) -> Corruption:
    """Move each victim along one line by its own number of sigmas."""
    return scene.place(scene.noise + scene.sigma * np.outer(amounts, scene.direction(direction)))
