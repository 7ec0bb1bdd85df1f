"""How high a fit's score may be before the detector calls a row an outlier."""

from typing import Any

import numpy as np

from robustcore._common.checks import Floats
from robustcore._mean import MeanFit
from robustcore._scores.rows import rows_of
from robustcore._scores.rule import Rule
from robustcore._scores.scoring import kept_rows
from robustcore._stored import Stored

# A rule flatters the rows that it was learnt from. With more kept rows than this, few are such.
_MANY_ROWS = 10_000
# Otherwise up to this many rows are scored again in folds, by rules that did not see them.
_HELD_OUT, _FOLDS, _FOLD_ROWS = 1000, 5, 500
# A Gaussian row hardly ever scores this far over the median, so such a row sets no threshold.
_STRAY = 4.0
_TINY = 1e-9
# The score of a row with NaN or infinity. It is finite, since metrics refuse infinity.
_HIGHEST = 1e150


class Limit(Stored):
    """The fit's rule, scaled so that a row beyond 1 is an outlier."""

    def __init__(self, X: Any, fit: MeanFit, false_alarms: float, seed: int) -> None:
        assert fit.scoring is not None
        self.rule, self.threads = fit.scoring.rule, fit.scoring.threads
        kept = kept_rows(fit.weights, fit.sample_weight)
        samples = [(fit.scores[kept > 0], kept[kept > 0])]
        if 1 < np.count_nonzero(kept) < _MANY_ROWS:
            whole = X if fit.cells is None else np.where(fit.cells, np.nan_to_num(fit.mean), X)
            samples.append(self._held_out(whole, kept, seed))
        self.threshold = max(_TINY, *(_cut(*sample, 1 - false_alarms) for sample in samples))
        self.threshold *= 1 + _TINY

    def score(self, X: Any) -> Floats:
        place, length, depth = rows_of(X, 0).map(self.rule.parts, self.threads).T
        scores = np.maximum(place, length) / self.threshold
        return np.minimum(np.where(depth > 1, np.maximum(scores, depth), scores), _HIGHEST)

    def _held_out(self, X: Any, kept: Floats, seed: int) -> tuple[Floats, Floats]:
        """Some kept rows' scores, by rules that did not see them, and those rows' weights."""
        order = np.random.default_rng(seed).permutation(np.flatnonzero(kept))
        size = min(-(-len(order) // _FOLDS), _FOLD_ROWS)
        order, rows, scores = order[:_HELD_OUT], rows_of(X, 0), []
        for fold in np.split(order, range(size, len(order), size)):
            others = kept.copy()
            others[fold] = 0
            rule = Rule(rows, others, (), seed, self.threads, like=self.rule)
            scores.append(rule.scores(rows.take(fold)))
        return np.concatenate(scores), kept[order]


def neighbours_of_quantile(values: Floats, weights: Floats, share: float) -> tuple[float, float]:
    """The last value with less than `share` of the weight before it, and the next value."""
    order = np.argsort(values, kind="stable")
    passed = np.cumsum(weights[order])
    place = np.searchsorted(passed, share * passed[-1] * (1 - _TINY))
    return float(values[order[place]]), float(values[order[min(place + 1, len(order) - 1)]])


def _cut(scores: Floats, weights: Floats, share: float) -> float:
    """A quantile of all but the strays, which a fit keeps if they do not move the mean."""
    within = scores <= neighbours_of_quantile(scores, weights, 0.5)[0] + _STRAY
    return neighbours_of_quantile(scores[within], weights[within], share)[0]
