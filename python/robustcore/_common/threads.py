"""How many threads a call may use."""

import os
import sys
from functools import cache

from threadpoolctl import LibController, register

from robustcore import _robustcore
from robustcore._common.checks import integer

# More threads than this never help, and a typing slip should not exhaust the system.
_MOST_THREADS = 1024
# Below this many cells threads cannot help, and counting the cores would be a cost of its own.
_FEW_CELLS = 1 << 12


def thread_count(n_threads: int | None) -> int:
    """`n_threads` if given, else threadpoolctl's limit, `OMP_NUM_THREADS` or the usable cores."""
    if n_threads is not None:
        return min(integer(n_threads, "n_threads", low=1), _MOST_THREADS)
    return _Controller.limit or _default_count()


def threads_for(cells: int, n_threads: int | None) -> int:
    """For a table of this many cells, and an `n_threads` that has been checked."""
    return n_threads or (1 if cells < _FEW_CELLS else thread_count(None))


def _default_count() -> int:
    # OpenMP allows a list, with one count per level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return min(int(outermost), _MOST_THREADS)
    return _usable_cores(frozenset(os.sched_getaffinity(0)) if sys.platform == "linux" else None)


@cache
def _usable_cores(_affinity: frozenset[int] | None) -> int:
    """A container's quota is read from files, so it is read again only if the affinity changes."""
    return _robustcore.usable_cores()


class _Controller(LibController):
    """Lets `threadpoolctl.threadpool_limits` reach this package."""

    user_api = "robustcore"
    internal_api = "robustcore"
    filename_prefixes = ("_robustcore",)

    limit: int | None = None

    def get_num_threads(self) -> int:
        return thread_count(None)

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl lifts a limit by setting the old count, which must not pin the default.
        lifted = num_threads < 1 or num_threads == _default_count()
        _Controller.limit = None if lifted else min(num_threads, _MOST_THREADS)

    def get_version(self) -> str:
        return _robustcore.__version__

    def set_additional_attributes(self) -> None:
        self.architecture = _robustcore.instruction_set()


register(_Controller)
