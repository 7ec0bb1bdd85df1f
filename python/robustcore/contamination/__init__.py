"""Ways to corrupt a table, for stress tests of estimators and pipelines.

Every attack is called as ``attack(X, eps, *, seed=0, ...)``. It replaces ``floor(eps * n)`` rows,
chosen at random, in a copy of `X`, and returns ``(corrupted, outliers)``, where `outliers` is a
mask of those rows. The copy has the shape of `X`, whose first axis runs over rows; it is float32 if
`X` is, and float64 otherwise. `eps` lies in [0, 1).

Distances are in units of *sigma*, the largest standard deviation of `X` in any direction.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType

from robustcore.contamination._faults import (
    duplicates,
    few_columns,
    foreign,
    gross_errors,
    wide_noise,
)
from robustcore.contamination._groups import (
    group,
    ladder,
    nested_scales,
    opposite_groups,
    ramp,
    shell,
)
from robustcore.contamination._published import (
    cube_and_point,
    inner_product,
    little_is_enough,
    sign_flip,
)
from robustcore.contamination._scene import Corruption
from robustcore.contamination._search import WorstCase, worst_case

#: By name, every attack that needs only `X` and `eps`, and some telling settings of them.
ATTACKS: Mapping[str, Callable[..., Corruption]] = MappingProxyType(
    {
        "gross_errors": gross_errors,
        "wide_noise": wide_noise,
        "few_columns": few_columns,
        "duplicates": duplicates,
        "group": group,
        "overlapping_group": partial(group, distance=2.5),
        "decoys": partial(group, distance=3, parts=40, scatter=6),
        "shell": shell,
        "fan": partial(shell, parts=10),
        "opposite_groups": opposite_groups,
        "ramp": ramp,
        "ladder": ladder,
        "nested_scales": nested_scales,
        "little_is_enough": little_is_enough,
        "sign_flip": sign_flip,
        "inner_product": inner_product,
        "cube_and_point": cube_and_point,
    }
)

__all__ = [
    "ATTACKS",
    "WorstCase",
    "cube_and_point",
    "duplicates",
    "few_columns",
    "foreign",
    "gross_errors",
    "group",
    "inner_product",
    "ladder",
    "little_is_enough",
    "nested_scales",
    "opposite_groups",
    "ramp",
    "shell",
    "sign_flip",
    "wide_noise",
    "worst_case",
]
