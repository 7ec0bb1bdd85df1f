"""Worst-case bounds on how far a shift can move the expected loss."""

import math
from dataclasses import dataclass

from robustcore._common.checks import number
from robustcore._input.arrays import real_array
from robustcore._stored import Stored


@dataclass(frozen=True, kw_only=True)
class LossBound(Stored):
    """What a distance between two distributions proves about the expected loss.

    Attributes
    ----------
    change : float
        The expected loss moves by at most this much, up or down.
    interval : tuple of float or None
        Where the expected loss on the shifted data lies, if the original one was given.
    vacuous : bool
        True if the bound rules out nothing that the range of the loss allows.
    """

    change: float
    interval: tuple[float, float] | None
    vacuous: bool

    def __str__(self) -> str:
        text = f"the expected loss changes by at most {self.change:.3g}"
        if self.interval is not None:
            text += f", so it lies in [{self.interval[0]:.3g}, {self.interval[1]:.3g}]"
        return f"vacuous: {text}, which its range already says" if self.vacuous else text


def total_variation_bound(
    distance: float, *, loss_range: tuple[float, float] = (0.0, 1.0), loss: float | None = None
) -> LossBound:
    """Bound the change in a bounded loss by `distance` times the width of its range.

    Parameters
    ----------
    distance : float
        The total variation distance between the two distributions of (input, label), in [0, 1].
    loss_range : tuple of float
        The least and the greatest loss on any example. The default suits the error rate.
    loss : float, optional
        The expected loss on the original distribution.

    Returns
    -------
    LossBound

    Examples
    --------
    >>> print(total_variation_bound(0.05, loss=0.1))
    the expected loss changes by at most 0.05, so it lies in [0.05, 0.15]
    >>> total_variation_bound(0.95, loss=0.1).vacuous
    True
    """
    least, most = _range(loss_range)
    if math.isinf(most - least):
        raise ValueError("loss_range must be finite: total variation bounds only a bounded loss")
    return _bound(number(distance, "distance", 0, 1) * (most - least), least, most, loss)


def earth_mover_bound(
    distance: float,
    *,
    lipschitz: float,
    loss_range: tuple[float, float] = (0.0, math.inf),
    loss: float | None = None,
) -> LossBound:
    """Bound the change in a Lipschitz loss by `lipschitz` times `distance`.

    Parameters
    ----------
    distance : float
        The earth mover's (Wasserstein-1) distance between the two distributions.
    lipschitz : float
        The loss's Lipschitz constant, in the metric that `distance` uses.
    loss_range : tuple of float
        The least and the greatest loss on any example. With an infinite end, a finite bound is
        never vacuous.
    loss : float, optional
        The expected loss on the original distribution.

    Returns
    -------
    LossBound

    Examples
    --------
    >>> earth_mover_bound(0.25, lipschitz=2).change
    0.5
    >>> print(earth_mover_bound(3, lipschitz=2, loss_range=(0, 1)))
    vacuous: the expected loss changes by at most 6, which its range already says
    """
    change = number(distance, "distance", 0) * number(lipschitz, "lipschitz", 0)
    return _bound(change, *_range(loss_range), loss)


def _range(loss_range: tuple[float, float]) -> tuple[float, float]:
    ends = real_array(loss_range, "loss_range")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"loss_range must be (least, most) with least < most, not {loss_range}")
    return float(ends[0]), float(ends[1])


def _bound(change: float, least: float, most: float, loss: float | None) -> LossBound:
    if loss is None:
        return LossBound(change=change, interval=None, vacuous=change >= most - least)
    loss = number(loss, "loss", least, most)
    interval = (max(least, loss - change), min(most, loss + change))
    return LossBound(change=change, interval=interval, vacuous=interval == (least, most))
