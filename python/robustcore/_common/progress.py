"""A progress bar for work that turns out to be long."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

# Seconds that pass before a bar appears.
PATIENCE = 2.0


class _LateBar:
    """Short work must not pay for importing tqdm, nor for the thread that it starts."""

    def __init__(self, **options: Any) -> None:
        self._options, self._due = options, time.monotonic() + PATIENCE
        self._bar: Any = None

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due:
            from tqdm.auto import tqdm

            self._bar = tqdm(initial=done, leave=False, disable=None, **self._options)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress(name: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the count done so far. Only terminals and notebooks show it."""
    with closing(_LateBar(desc=name, total=total, unit=f" {unit}")) as bar:
        yield bar.show


def counted(name: str, most: int, unit: str) -> Iterator[int]:
    """``range(most)`` with a bar, for a loop that may also end early."""
    with progress(name, most, unit) as show:
        for done in range(most):
            show(done)
            yield done
