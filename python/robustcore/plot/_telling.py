"""The two directions in which suspect rows stand out most from the others."""

import numpy as np

from robustcore._common.checks import Floats
from robustcore._common.scale import robust_scale
from robustcore.linalg import top_eigenpairs

_WHITENED_AXES = 16
# Standardised cells are clipped here, so that their squares and sums stay finite.
_FARTHEST = 1e100


def telling_view(rows: Floats, suspect: np.ndarray, groups: list[np.ndarray]) -> Floats:
    """Two coordinates for each row, in standard deviations of the rows that are not suspect.

    The candidates are the offsets of the suspect rows, as a whole and in `groups` (masks), and
    their principal axes. With no suspects, the view is that of the principal components.
    """
    Z = _standardised(rows, ~suspect)
    d = Z.shape[1]
    clean = top_eigenpairs(Z[~suspect], min(_WHITENED_AXES + 1, d), tolerance=1e-3)
    views = np.empty((len(Z), 0))
    if suspect.any():
        # Shrinking the wide axes uncovers a group that sits in a narrow one.
        floor = max(clean.values[-1], 1e-6 * clean.values[0])
        shrink = 1 - np.sqrt(floor / np.maximum(clean.values, floor)) if floor else 0
        whitened = Z - (Z @ clean.vectors.T * shrink) @ clean.vectors
        masks = [suspect, *(group for group in groups if group.any())]
        views = np.hstack([_candidates(table, masks) for table in (Z, whitened)])
    spare = Z @ clean.vectors[:2].T

    chosen = []
    for _ in range(2):
        views, spare = _in_own_spread(views, ~suspect), _in_own_spread(spare, ~suspect)
        if views.shape[1]:
            best = views[:, np.log1p(views[suspect] ** 2).mean(axis=0).argmax()]
            best = -best if np.median(best[suspect]) < 0 else best
        else:
            best = spare[:, 0] if spare.shape[1] else np.zeros(len(Z))
        chosen.append(best)
        views, spare = (_without(best, part, ~suspect) for part in (views, spare))
    return np.column_stack(chosen)


def _standardised(rows: Floats, kept: np.ndarray) -> Floats:
    Z = robust_scale(rows[kept]).standardised(rows, _FARTHEST)
    spreads = Z[kept].std(axis=0)
    # A column that is nearly always constant must not turn one rare value into a huge one.
    typical = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
    return (Z - Z[kept].mean(axis=0)) / np.maximum(spreads, typical)


def _candidates(Z: Floats, masks: list[np.ndarray]) -> Floats:
    """Projections on directions that suspect rows share. Each row has one vote, however far out."""
    lengths = np.linalg.norm(Z, axis=1, keepdims=True)
    votes = Z / np.where(lengths > 0, lengths, 1)
    suspects = votes[masks[0]]
    shared = top_eigenpairs(np.vstack([suspects, -suspects]), min(2, Z.shape[1]), tolerance=1e-3)
    return Z @ np.vstack([*(votes[mask].mean(axis=0) for mask in masks), shared.vectors]).T


def _in_own_spread(views: Floats, kept: np.ndarray) -> Floats:
    """Each view over the kept rows' spread in it, without those that show nothing."""
    views = views[:, np.abs(views).max(axis=0) > 1e-9]
    spreads = views[kept].std(axis=0)
    return views / np.where(spreads > 1e-9, spreads, 1)


def _without(shown: Floats, views: Floats, kept: np.ndarray) -> Floats:
    """The part of each view that is uncorrelated with `shown` among the kept rows."""
    among = kept if shown[kept].std() > 1e-9 else np.ones_like(kept)
    slopes = shown[among] @ views[among] / (shown[among] @ shown[among] or 1)
    rest = views - np.outer(shown, slopes)
    # What is left of `shown` itself is rounding, which a far row would magnify.
    return rest[:, np.abs(rest).max(axis=0) > 1e-6 * np.abs(views).max(axis=0)]
