"""The benchmark's loop."""

import math
import pkgutil
import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from robustcore import __version__
from robustcore._common.checks import Floats, integer, number
from robustcore._input.arrays import finite_array
from robustcore.bench._estimators import ESTIMATORS, required_facts
from robustcore.bench._families import FAMILIES, Sample, family_of
from robustcore.bench._results import Results, Trial
from robustcore.contamination import ATTACKS

Choice: TypeAlias = str | Callable
Choices: TypeAlias = Choice | Iterable[Choice] | Mapping[str, Choice]

DEFAULT_SHAPE = (2000, 100)

#: Published experiments, by name: ``run(**PRESETS[name])``.
PRESETS: Mapping[str, Mapping[str, Any]] = MappingProxyType(
    {
        # Figure 1 of "Being Robust (in High Dimensions) Can Be Practical": n = 10 d / eps^2.
        "diakonikolas2017": MappingProxyType(
            {
                "estimators": ("auto", "filter", "geometric_median", "coordinate_median", "mean"),
                "families": ("gaussian",),
                "attacks": ("cube_and_point",),
                "shapes": tuple((1000 * d, d) for d in range(100, 401, 50)),
                "eps": 0.1,
            }
        )
    }
)


def run(
    estimators: Choices = "all",
    *,
    families: Choices | None = None,
    data: ArrayLike | None = None,
    attacks: Choices = "all",
    shapes: ArrayLike | None = None,
    eps: ArrayLike = 0.1,
    repeats: int = 3,
    seed: int = 0,
    progress: bool = False,
) -> Results:
    """Run every estimator on every combination of family, shape, attack and `eps`.

    `estimators`, `families` and `attacks` each take a built-in name, ``"all"``,
    ``"module:function"``, a callable, a list of these, or a dict from labels to these.

    Parameters
    ----------
    estimators
        From `ESTIMATORS`, or ``f(X) -> mean``. If `f` has a parameter named `eps` or `sigma` with
        no default, it is told the true value. One that raises, or gives no finite answer of the
        right shape, is recorded as failed.
    families
        From `FAMILIES`, or ``f(rng, n, d) -> Sample``. By default ``"gaussian"``, unless there is
        `data`.
    data : array_like of shape (n, d), optional
        Your own clean rows, as the family ``"data"``. Their true mean is unknown, so the oracle's
        error is its standard error, and an estimate's distance from it is added in quadrature.
    attacks
        From `robustcore.contamination.ATTACKS`, ``"none"``, or ``f(X, eps, seed=) -> X, mask``.
    shapes : pair or list of pairs (n, d), optional
        By default that of `data`, or (2000, 100). A smaller shape takes a random part of `data`.
    eps : float or list of float, in [0, 0.5)
        The corrupted shares.
    repeats : int
        How many tables to draw for each case, with the seeds ``seed``, ``seed + 1`` and so on.
    seed : int
    progress : bool
        Show a progress bar on standard error.

    Returns
    -------
    Results

    Examples
    --------
    >>> results = run(["auto", "mean"], attacks="shell", repeats=1)
    >>> [(trial.estimator, trial.error < 1.5 * trial.oracle_error) for trial in results.trials]
    [('auto', True), ('mean', False)]
    """
    contenders = _resolve(estimators, "estimators", ESTIMATORS)
    attackers = _resolve(attacks, "attacks", {"none": _no_attack, **ATTACKS})
    if families is None and data is None:
        families = "gaussian"
    sources = {} if families is None else _resolve(families, "families", FAMILIES)
    rows = None if data is None else finite_array(data, "data", 2)
    if rows is not None:
        sources["data"] = family_of(rows)
    sizes = _shapes(shapes, rows)
    shares = [number(e, "eps", 0, 0.5, "[)") for e in finite_array(eps, "eps", (0, 1)).flat]
    first = integer(seed, "seed")
    seeds = range(first, first + integer(repeats, "repeats", 1))
    plans = dict.fromkeys(
        (name, 0.0 if name == "none" else e) for name in attackers for e in shares
    )

    def trials() -> Iterator[Trial]:
        for family, (n, d), seed in product(sources, sizes, seeds):
            sample = _draw(sources[family], family, n, d, seed)
            for attack, share in plans:
                case: dict = dict(family=family, attack=attack, n=n, d=d, eps=share, seed=seed)
                corrupted = _corrupt(attackers[attack], attack, sample.X, share, seed)
                table = _Attacked(sample, *corrupted, share)
                for name, estimator in contenders.items():
                    yield Trial(estimator=name, **case, **table.measure(estimator))

    total = math.prod(map(len, (sources, sizes, seeds, plans, contenders)))
    done = tqdm(trials(), total=total, unit="trial", leave=False, disable=not progress)
    return Results(tuple(done), _versions())


class _Attacked:
    """One corrupted table, on which the estimators compete."""

    def __init__(self, sample: Sample, X: np.ndarray, mask: np.ndarray, eps: float) -> None:
        self.X = X
        self.unit = np.ones(self.X.shape[1]) if sample.unit is None else sample.unit
        self.facts = {"eps": eps, "sigma": sample.sigma * float(self.unit.max())}
        untouched = self.X[~mask]
        oracle = untouched.mean(axis=0, dtype=np.float64)
        self.truth, self.floor = oracle, 0.0
        if sample.mean is None:
            self.floor = math.sqrt(untouched.var(axis=0, ddof=1).sum() / len(untouched))
        else:
            self.truth = sample.mean
        self.oracle_error = self._error(oracle)

    def measure(self, estimator: Callable) -> dict[str, Any]:
        told = {name: self.facts[name] for name in required_facts(estimator)}
        # A new array, so that no estimator can spoil the table for the next.
        X = self.X * self.unit
        error, failure, start = math.nan, None, time.perf_counter()
        try:
            answer = estimator(X, **told)
            seconds = time.perf_counter() - start
            estimate = finite_array(answer, "the estimate")
            if estimate.size != len(self.unit):
                raise ValueError(f"the estimate has shape {estimate.shape}, not {self.unit.shape}")
            error = self._error(estimate.ravel() / self.unit)
        except (Exception, SystemExit) as problem:
            seconds, failure = time.perf_counter() - start, f"{type(problem).__name__}: {problem}"
        return {
            "told": " ".join(told),
            "error": error,
            "oracle_error": self.oracle_error,
            "seconds": seconds,
            "failure": failure,
        }

    def _error(self, estimate: Floats) -> float:
        return float(np.hypot.reduce(estimate - self.truth, initial=self.floor))


def _no_attack(X: Floats, eps: float, *, seed: int) -> tuple[Floats, np.ndarray]:
    return X, np.zeros(len(X), bool)


def _draw(family: Callable, name: str, n: int, d: int, seed: int) -> Sample:
    # A stream of its own, since attacks are given the same seed.
    with _blamed(f"family {name!r} failed"):
        sample = family(np.random.default_rng(seed).spawn(1)[0], n, d)
    if not isinstance(sample, Sample) or np.shape(sample.X) != (n, d):
        raise ValueError(f"family {name!r} must return a Sample whose X has shape {(n, d)}")
    return sample


def _corrupt(
    attack: Callable, name: str, X: Floats, eps: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    with _blamed(f"attack {name!r} failed"):
        answer = attack(np.array(X), eps, seed=seed)
    if isinstance(answer, tuple | list) and len(answer) == 2:
        corrupted, mask = map(np.asarray, answer)
        if corrupted.shape == np.shape(X) and mask.shape == (len(X),) and not mask.all():
            return corrupted, mask.astype(bool)
    raise ValueError(
        f"attack {name!r} must return a table of shape {np.shape(X)} and a mask of the rows that "
        "it changed, which may not be all"
    )


@contextmanager
def _blamed(what: str) -> Iterator[None]:
    """Say whose code it was that raised."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{what}: {type(error).__name__}: {error}") from error


def _resolve(choices: Choices, what: str, built_in: Mapping[str, Callable]) -> dict[str, Callable]:
    """The chosen functions, by label."""
    if isinstance(choices, str) or not isinstance(choices, Iterable):
        choices = [choices]
    if isinstance(choices, Mapping):
        pairs = [(str(label), item) for label, item in choices.items()]
    else:
        items = (name for item in choices for name in (built_in if item == "all" else [item]))
        pairs = [(_label(item), item) for item in items]
    found: dict[str, Callable] = {}
    for label, item in pairs:
        function = _function(item, what, built_in)
        if found.setdefault(label, function) is not function:
            raise ValueError(f"two {what} are called {label!r}; pass a dict from labels to {what}")
    if not found:
        raise ValueError(f"{what} is empty")
    return found


def _label(item: Choice) -> str:
    return item if isinstance(item, str) else getattr(item, "__name__", type(item).__name__)


def _function(item: Choice, what: str, built_in: Mapping[str, Callable]) -> Callable:
    function = built_in.get(item, item) if isinstance(item, str) else item
    if isinstance(function, str):
        if ":" not in function:
            names = ", ".join(built_in)
            raise ValueError(f"{what} must be among {names}, all, or module:function, not {item!r}")
        with _blamed(f"cannot load {item}"):
            function = pkgutil.resolve_name(function)
    if not callable(function):
        raise TypeError(f"{what} must be names or functions, but {item!r} is neither")
    return function


def _shapes(shapes: Any, data: Floats | None) -> list[tuple[int, int]]:
    if shapes is None:
        shapes = DEFAULT_SHAPE if data is None else data.shape
    pairs = np.array(shapes, object, ndmin=2)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(f"shapes must be a pair (n, d) or a list of pairs, not {shapes!r}")
    most_n, most_d = (math.inf, math.inf) if data is None else data.shape
    sizes = (
        (integer(n, "a shape's n", 3, most_n), integer(d, "a shape's d", 1, most_d))
        for n, d in pairs
    )
    return list(dict.fromkeys(sizes))


def _versions() -> dict[str, str]:
    return {
        "robustcore": __version__,
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
