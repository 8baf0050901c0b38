"""How much of a campaign's time may go to shrinking."""

import math
import time

import attrs

# With the time for storing what is left, which is at the campaign's end, this is a third.
SHARE, LAST_CALL = 0.3, 1 / 30
LEAST_SECONDS = 20.0  # Or a very short campaign could finish no finding at all.
_WORTH_BEGINNING = 2.0


@attrs.define
class Allowance:
    """Half is there from the start and half accrues, so that late findings get some too."""

    duration: float | None
    spent: float = 0.0
    _granted: dict[str, tuple[float, float]] = attrs.field(factory=dict)  # When, and how much.

    def offer(self, elapsed: float, lanes: int) -> float:
        """The seconds for a shrink that begins now. Without a duration there is no limit."""
        if self.duration is None:
            return math.inf
        total = max(SHARE * self.duration * lanes, LEAST_SECONDS)
        running = sum(time.monotonic() - since for since, _ in self._granted.values())
        if self.spent + running >= total * (1 + min(1, elapsed / self.duration)) / 2:
            return 0.0
        left = total - self.spent - sum(seconds for _, seconds in self._granted.values())
        # Half of what is left, at least, so that many lanes do not each get too little.
        share = left / min(2, max(1, lanes - len(self._granted)))
        return share if share >= _WORTH_BEGINNING else 0.0

    def is_last_call(self, elapsed: float) -> bool:
        return self.duration is not None and elapsed >= self.duration * (1 - LAST_CALL)

    def begin(self, lane: str, seconds: float) -> None:
        self._granted[lane] = (time.monotonic(), seconds)

    def end(self, lane: str) -> float:
        """Return the seconds that it took."""
        seconds = time.monotonic() - self._granted.pop(lane)[0]
        self.spent += seconds
        return seconds
