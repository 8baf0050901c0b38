"""Where a process's CPU time goes, with that of its workers."""

import collections
import contextlib
import time
from collections.abc import Iterator
from enum import StrEnum, auto


class Work(StrEnum):
    DRAW = auto()
    REFERENCE = auto()  # With the budget and the comparison.
    BUILD = auto()  # Writing and compiling the program, and making a graph that is not under test.
    TRANSPORT = auto()  # With all bookkeeping.
    RUNTIME = auto()
    IMPORT = auto()
    # What a failure costs, whichever of the above it takes: until it is known to be new, and after.
    ATTRIBUTE = auto()
    SHRINK = auto()


_OF_FAILURES = (Work.ATTRIBUTE, Work.SHRINK)


class Meter:
    def __init__(self) -> None:
        self._seconds: dict[Work, float] = collections.defaultdict(float)
        self._work, self._since = Work.TRANSPORT, time.process_time()

    @contextlib.contextmanager
    def on(self, work: Work) -> Iterator[None]:
        outer = self._work
        self._switch(outer if outer in _OF_FAILURES else work)
        try:
            yield
        finally:
            self._switch(outer)

    def add(self, work: Work, seconds: float) -> None:
        """Time that another process spent."""
        self._seconds[self._work if self._work in _OF_FAILURES else work] += seconds

    def take(self) -> dict[Work, float]:
        """The seconds since the last call."""
        self._switch(self._work)
        taken = dict(self._seconds)
        self._seconds.clear()
        return taken

    def _switch(self, work: Work) -> None:
        now = time.process_time()
        self._seconds[self._work] += now - self._since
        self._work, self._since = work, now
