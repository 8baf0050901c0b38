"""Which presumed hits get shrunk, and for how long."""

import collections
import math
import time
from collections.abc import Hashable

from seqfuzz.fuzz.findings.hits import Presumptions

FIRST_SECONDS = 5.0  # What each route starts with.
SHARE = 0.2  # Of a route's time for fuzzing, which it gets on top.
LONGEST_DEBT = 0.02  # Of the campaign, so that a slow route can finish one.


class Audits:
    """No duration, no limit. A hit that finds no time leaves its turn to the next."""

    def __init__(self, duration: float | None = None) -> None:
        self._presumptions = Presumptions()
        self._debt = math.inf if duration is None else duration * LONGEST_DEBT
        first = math.inf if duration is None else FIRST_SECONDS
        self._credit: dict[str, float] = collections.defaultdict(lambda: first)
        self._began = 0.0

    def earn(self, route: str, seconds: float) -> None:
        self._credit[route] += SHARE * seconds

    def begin(self, route: str, kind: Hashable) -> float | None:
        """When the audit of one more hit of this kind has to end. None if it gets none."""
        self._began, credit = time.monotonic(), self._credit[route]
        is_due = credit > 0 and self._presumptions.is_due(kind)
        return self._began + max(credit, self._debt) if is_due else None

    def end(self, route: str) -> None:
        self._credit[route] -= time.monotonic() - self._began
