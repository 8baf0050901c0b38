"""When a run ends, by the clock or by a signal, and what it has cost."""

import contextlib
import multiprocessing
import signal
import time
from collections.abc import Iterator
from typing import Protocol

import psutil

# Seconds past the deadline. A failure in hand gets a little longer, so that it is not lost.
STOP_SHRINKING = 4.0
STOP_EVERYTHING = 6.5
KILL_LANES = STOP_EVERYTHING + 1.0
# On top, to tell whether it is a known bug's. Cut short, that would fail a healthy runtime.
OVERTIME = 60.0


class Interruptible(Protocol):
    interrupted: bool


class Deadline:
    """When drawing stops. It is shared between processes, so that Ctrl-C can move it."""

    def __init__(self, seconds: float | None) -> None:
        at = float("inf") if seconds is None else time.monotonic() + seconds
        self._at = multiprocessing.get_context("fork").RawValue("d", at)
        self._overtime = multiprocessing.get_context("fork").RawValue("d", OVERTIME)

    @property
    def overtime(self) -> float:
        return float(self._overtime.value)

    def forgo_overtime(self) -> None:
        self._overtime.value = 0

    def passed(self, by: float = 0.0) -> bool:
        return bool(time.monotonic() >= self._at.value + by)

    @property
    def seconds_left(self) -> float:
        return float(self._at.value - time.monotonic())

    def bring_forward(self, overdue: float = 0.0) -> None:
        self._at.value = min(self._at.value, time.monotonic() - overdue)


@contextlib.contextmanager
def stop_on_signals(deadline: Deadline, tally: Interruptible) -> Iterator[None]:
    """The first signal ends the campaign as its deadline would. A second one does not wait."""

    def stop(*_: object) -> None:
        deadline.bring_forward(STOP_EVERYTHING if tally.interrupted else STOP_SHRINKING / 2)
        deadline.forgo_overtime()
        tally.interrupted = True

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def cpu_seconds() -> float:
    """Of this process and all that it started, alive or ended."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total
