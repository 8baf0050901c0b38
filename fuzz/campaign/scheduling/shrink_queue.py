"""Which waiting failure a lane shrinks next, and for how long."""

import collections

from seqfuzz.fuzz.campaign.scheduling.allowance import Allowance
from seqfuzz.fuzz.campaign.scheduling.backlog import Backlog, Waiting
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.verdict import Verdict

MOST_WAITING = 50  # Failures of one look.

_Look = tuple[str, Symptom]  # A runtime, and how it fails. Such failures are often one bug.
_ANY_LANE = ""


def _look(route: str, failure: Failure) -> _Look:
    return ROUTES[route].runtime.stage.name, failure.symptom


def _is_silent(look: _Look) -> bool:
    return look[1].verdict is Verdict.MISMATCH


class ShrinkQueue:
    """A lane gets its own failures, for which its workers are warm, unless they have to wait."""

    def __init__(self, backlog: Backlog, allowance: Allowance) -> None:
        self._backlog, self._allowance = backlog, allowance
        self._lanes: dict[Waiting, str] = {}
        self._looks: dict[Waiting, _Look] = {}
        self._in_hand: dict[str, Waiting] = {}
        self._turns: collections.Counter[_Look] = collections.Counter()
        self._seconds = {True: 0.0, False: 0.0}  # For failures that are silent, and for the others.
        self._stored: set[_Look] = set()  # Those that have an unfinished entry.
        for item in backlog.waiting:
            self.add(item)

    @property
    def for_any_lane(self) -> list[Waiting]:
        return [item for item, lane in self._lanes.items() if lane == _ANY_LANE]

    def has_room_for(self, route: str, failure: Failure) -> bool:
        look = _look(route, failure)
        return sum(self._looks[item] == look for item in self._lanes) < MOST_WAITING

    def add(self, item: Waiting, lane: str = _ANY_LANE) -> None:
        self._lanes[item] = lane
        self._looks[item] = _look(item.route, self._backlog.waiting[item])
        if item.finishes:
            self._stored.add(self._looks[item])

    def errors(self) -> list[Waiting]:
        """Those that have no entry yet."""
        return [item for item in self._lanes if not item.is_counted and self._looks[item][1].error]

    def remove(self, item: Waiting) -> None:
        del self._lanes[item], self._looks[item]

    def begin(
        self, lane: str, machine: Machine, lanes: int, elapsed: float, is_over: bool
    ) -> tuple[Waiting, float] | None:
        """A failure with its seconds."""
        seconds = self._allowance.offer(elapsed, lanes)
        ready = [
            item
            for item, owner in self._lanes.items()
            if owner == lane or (owner == _ANY_LANE and machine.can_confirm(item.route, item.kind))
        ]
        self.release(lane)
        # Two lanes would spend the allowance on what may be one bug.
        barred = {self._looks[i] for i in self._in_hand.values() if self._allowance.duration}
        if not seconds:
            if not (is_over or self._allowance.is_last_call(elapsed)):
                return None
            barred |= self._stored  # One of each other look is stored as it is.
        ready = [item for item in ready if self._looks[item] not in barred]
        if not ready:
            return None
        item = min(ready, key=lambda item: self._had(self._looks[item]))
        del self._lanes[item]
        self._in_hand[lane] = item
        self._turns[self._looks[item]] += 1
        self._allowance.begin(lane, seconds)
        return item, seconds

    def _had(self, look: _Look) -> tuple[float, int]:
        """Each error has a look of its own, and all wrong values share one. So these get half."""
        seconds = self._seconds[_is_silent(look)] if self._allowance.duration else 0
        return seconds, self._turns[look]

    def end(self, lane: str) -> None:
        item = self._in_hand.pop(lane)
        look = self._looks.pop(item)
        self._seconds[_is_silent(look)] += self._allowance.end(lane)
        if item.finishes:
            self._stored.discard(look)

    def note_unfinished(self, route: str, failure: Failure) -> None:
        self._stored.add(_look(route, failure))

    def release(self, lane: str) -> None:
        self._lanes |= {item: _ANY_LANE for item, owner in self._lanes.items() if owner == lane}
