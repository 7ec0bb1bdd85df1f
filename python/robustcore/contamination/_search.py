"""An attacker who may call the estimator, and looks for the group that hurts it most."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robustcore._common.checks import integer
from robustcore._common.progress import counted
from robustcore._input.arrays import real_array
from robustcore._stored import Stored
from robustcore.contamination._groups import place_group
from robustcore.contamination._scene import DIRECTIONS, Scene

Parameters = dict[str, Any]

# Beyond this many sigma, an estimator that still follows the group has simply broken down.
_FARTHEST = 1e6
_WIDEST = 30.0
_MOST_PARTS = 256


@dataclass(frozen=True, eq=False)
class WorstCase(Stored):
    """The most harmful group that `worst_case` found.

    Attributes
    ----------
    bias : float
        The distance from the estimate to the mean of the untouched rows, in the data's units.
        Infinite if the estimate was not finite.
    relative_bias : float
        `bias` over ``sigma * outliers.mean()``. The plain mean's is about the group's `distance`.
    parameters : dict
        ``group(X, eps, **parameters)`` gives `corrupted` and `outliers` again.
    corrupted, outliers : ndarray
        As `group` returns them.
    """

    bias: float
    relative_bias: float
    parameters: Parameters
    corrupted: NDArray[np.floating] = field(repr=False)
    outliers: NDArray[np.bool_] = field(repr=False)


def worst_case(
    estimator: Callable[[np.ndarray], ArrayLike],
    X: ArrayLike,
    eps: float,
    *,
    budget: int = 100,
    seed: int = 0,
) -> WorstCase:
    """Search the parameters of `group` for the largest bias of `estimator`.

    A third of the calls survey the parameters. The rest take ever smaller random steps from the
    best few, towards the edge at which the estimator begins to notice the group. The result is
    a lower bound on the true worst case.

    Parameters
    ----------
    estimator : callable
        Takes a table like `X`, and returns an estimate of its mean. Its exceptions pass through.
    X, eps, seed
        As for `group`.
    budget : int
        The number of calls to `estimator`.

    Returns
    -------
    WorstCase

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 100))
    >>> found = worst_case(lambda rows: np.median(rows, axis=0), X, 0.2, budget=30)
    >>> found.relative_bias > 8
    True
    """
    if not callable(estimator):
        raise TypeError(f"estimator must be callable, not {type(estimator).__name__}")
    budget = integer(budget, "budget", 1)
    scene = Scene(X, eps, seed)
    if scene.m == 0:
        raise ValueError(f"eps={eps} of {scene.n} rows is less than one row")
    target = np.delete(scene.rows, scene.victims, axis=0).mean(axis=0, dtype=np.float64)

    def attacked(parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        scene.rewind()
        return place_group(scene, **parameters)

    def tried(parameters: Parameters) -> tuple[float, Parameters]:
        estimate = real_array(estimator(attacked(parameters)[0]), "the estimate").ravel()
        if len(estimate) != scene.d:
            raise ValueError(f"estimator must return {scene.d} numbers, not {len(estimate)}")
        bias = float(np.hypot.reduce(estimate - target, initial=0))
        return (math.inf if math.isnan(bias) else bias), parameters

    rng, steps = np.random.default_rng([seed, 2]), 2 * budget // 3
    survey = _survey(rng, scene.d)
    surveyed = [tried(next(survey)) for _ in counted("worst_case, survey", budget - steps, "tries")]
    surveyed.sort(key=_bias)
    # Tight and wide groups are caught at different distances, and no small step leads from one
    # peak to the other. So the best of each width climbs, and the laggards drop out.
    climbers = list({trial[1]["width"]: trial for trial in surveyed}.values())
    sizes = np.geomspace(0.5, 0.05, steps)
    for step in counted("worst_case, climb", steps, "tries"):
        if step in (steps // 3, 2 * steps // 3):
            climbers = sorted(climbers, key=_bias)[len(climbers) // 2 :]
        k = step % len(climbers)
        climbers[k] = max(climbers[k], tried(_near(climbers[k][1], sizes[step], rng)), key=_bias)
    bias, parameters = max(climbers, key=_bias)
    relative = bias / (scene.sigma * scene.m / scene.n)
    return WorstCase(bias, relative, {**parameters, "seed": seed}, *attacked(parameters))


def _bias(trial: tuple[float, Parameters]) -> float:
    return trial[0]


def _survey(rng: np.random.Generator, d: int) -> Iterator[Parameters]:
    """One remote point, then groups from inside the noise to well beyond a clean row's length."""
    yield dict(direction="random", distance=_FARTHEST, width=0.0, parts=1, scatter=0.0)
    reach = 4 * math.sqrt(d) + 10
    while True:
        for direction in DIRECTIONS:
            for parts in (1, round(_MOST_PARTS ** rng.uniform(0.1, 0.8))):
                # Most estimators fail close in, so draw short distances more often.
                distance = reach ** (rng.random() ** 1.5)
                width = float(rng.choice([0, 0, 0.5, 1, 1, 2]))
                scatter = distance * 5 ** rng.uniform(-0.3, 1) if parts > 1 else 0.0
                yield dict(
                    direction=direction,
                    distance=distance,
                    width=width,
                    parts=parts,
                    scatter=scatter,
                )


def _near(old: Parameters, size: float, rng: np.random.Generator) -> Parameters:
    """Change the distance, and perhaps some other parameters, by about the fraction `size`."""
    steps = size * rng.standard_normal(4) * (rng.random(4) < (1, 0.5, 0.3, 0.5))
    distance, width, parts, scatter = steps.tolist()
    new = dict(old, distance=min(old["distance"] * math.exp(distance), _FARTHEST))
    new["width"] = min(max(old["width"] + width * max(old["width"], 1), 0.0), _WIDEST)
    new["parts"] = min(max(round(old["parts"] * math.exp(3 * parts)), 1), _MOST_PARTS)
    spread = (old["scatter"] or old["distance"]) * math.exp(scatter)
    new["scatter"] = min(spread, _FARTHEST) if new["parts"] > 1 else 0.0
    if rng.random() < size / 2:
        new["direction"] = DIRECTIONS[rng.integers(len(DIRECTIONS))]
    return new
