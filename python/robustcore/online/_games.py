"""Zero-sum games, solved by two multiplicative-weights players who each look one step ahead."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer, number
from robustcore._common.progress import counted
from robustcore._input.arrays import finite_array
from robustcore._stored import Stored

DEFAULT_TOLERANCE = 1e-4  # as a share of the payoffs' range
SAFE_STEP = 1.0  # mirror prox's step condition always holds for it, with payoffs in [-1, 1]
MAX_STEP = 1e6  # at an exact equilibrium every step passes, and would grow until it overflowed
STEP_GROWTH = 1.2


@dataclass(frozen=True, eq=False)
class GameSolution(Stored):
    """A pair of mixed strategies, and how far they are from an equilibrium.

    Attributes
    ----------
    row_strategy, column_strategy : ndarray
        Probabilities over the rows and over the columns.
    lower : float
        What `row_strategy` wins at least, whatever the column player does.
    upper : float
        What `column_strategy` loses at most. The game's value lies between the two.
    rounds : int
        The rounds of play that were needed.
    converged : bool
        Whether `gap` reached the tolerance. The bounds hold either way.
    """

    row_strategy: Floats
    column_strategy: Floats
    lower: float
    upper: float
    rounds: int
    converged: bool

    @property
    def value(self) -> float:
        """The middle of `lower` and `upper`: within half of `gap` of the game's value."""
        return self.lower / 2 + self.upper / 2

    @property
    def gap(self) -> float:
        """The duality gap, ``upper - lower``: no player gains more by changing strategy."""
        return max(self.upper - self.lower, 0.0)


def solve_game(
    payoffs: ArrayLike,
    *,
    tolerance: float | None = None,
    max_rounds: int = 100_000,
) -> GameSolution:
    """Find near-optimal strategies for a two-player zero-sum game.

    The method is mirror prox with entropy. After T rounds the duality gap of an m x n game is at
    most ``range * ln(m n) / (2 T)``, where range is the largest payoff less the smallest.

    Parameters
    ----------
    payoffs : array_like of shape (m, n)
        What the column player pays the row player. The row player maximises.
    tolerance : float, optional
        The duality gap to stop at, in the payoffs' units. By default 1e-4 of their range.
    max_rounds : int
        The most rounds to play. Each costs a few products of `payoffs` with a vector.

    Returns
    -------
    GameSolution

    Examples
    --------
    >>> game = solve_game([[2, -1], [-1, 1]])
    >>> game.row_strategy.round(2), round(game.value, 2), game.gap < 1e-3
    (array([0.4, 0.6]), 0.2, True)
    """
    matrix = finite_array(payoffs, "payoffs", 2)
    max_rounds = integer(max_rounds, "max_rounds", 1)
    low, high = float(matrix.min()) / 2, float(matrix.max()) / 2  # halved, so as not to overflow
    middle, half_range = high + low, high - low
    default = 2 * DEFAULT_TOLERANCE * half_range
    tolerance = default if tolerance is None else number(tolerance, "tolerance", 0, ends="()")
    game = (matrix - middle) / (half_range or 1.0)

    lower, upper, rounds, converged = -np.inf, np.inf, 0, False
    play = _mirror_prox(game)
    for _ in counted("solve_game", max_rounds, "rounds"):
        # Each strategy certifies its own bound, so the two best may come from different rounds.
        for row, column in next(play):
            if (wins := float((row @ game).min())) > lower:
                lower, best_row = wins, row
            if (loses := float((game @ column).max())) < upper:
                upper, best_column = loses, column
        rounds += 1
        converged = (upper - lower) * half_range <= tolerance
        if converged:
            break
    lower, upper = middle + half_range * lower, middle + half_range * upper
    return GameSolution(best_row, best_column, lower, upper, rounds, converged)


def _mirror_prox(game: Floats) -> Iterator[list[tuple[Floats, Floats]]]:
    """Each round's strategies: the average, which has the guarantee, and the often better last."""
    m, n = game.shape

    def losses(play: Floats) -> Floats:
        return np.concatenate([-(game @ play[m:]), play[:m] @ game])

    def normalized(logits: Floats) -> Floats:
        logits = logits - np.repeat(np.maximum.reduceat(logits, [0, m]), [m, n])
        return logits - np.repeat(np.log(np.add.reduceat(np.exp(logits), [0, m])), [m, n])

    # Both players' vectors lie end to end in one array.
    logits, total, step = normalized(np.zeros(m + n)), np.zeros(m + n), SAFE_STEP
    while True:
        forecast = losses(np.exp(logits))
        while True:
            play = np.exp(normalized(logits - step * forecast))
            loss = losses(play)
            next_logits = normalized(logits - step * loss)
            moved = np.exp(next_logits)
            # The one inequality that the proof needs: any step that meets it is as good as safe.
            if step <= SAFE_STEP or step * loss @ (play - moved) <= moved @ (next_logits - logits):
                break
            step = max(step / 2, SAFE_STEP)
        total += step * play
        logits, step = next_logits, min(step * STEP_GROWTH, MAX_STEP)
        yield [(pair[:m] / pair[:m].sum(), pair[m:] / pair[m:].sum()) for pair in (total, play)]
