"""When a step counts as a hang. Time in which a busy machine did not let it run does not count."""

import contextlib
import time
from pathlib import Path

import psutil

LOOKS = 20  # At the worker's processes, in one timeout. Each look costs a millisecond or two.
# Waiting for a disk or a driver, or being stopped, is load as a rule, but can also last for ever.
STALLED_WEIGHT = 0.05


class HangClock:
    """Counts the time in which the worker computed, or slept with nothing ready to run."""

    def __init__(self, worker: psutil.Process, seconds: float) -> None:
        self._worker, self.seconds, self._left = worker, seconds, seconds
        self._looked_at = time.monotonic()
        self._computed: float | None = None

    def has_run_out(self) -> bool:
        interval = self.seconds / LOOKS
        if (passed := time.monotonic() - self._looked_at) < interval:
            return False
        computed, states = _look(self._worker)
        used = min(passed, max(0, computed - (self._computed or computed)))
        if "R" not in states:
            # After a long gap, this process was not running either: the machine was suspended.
            waited = min(passed, interval + 0.1)
            used = max(used, waited * (STALLED_WEIGHT if states & set("DTt") else 1))
        self._left -= used
        self._looked_at, self._computed = time.monotonic(), computed
        return self._left <= 0


def _look(worker: psutil.Process) -> tuple[float, set[str]]:
    """The CPU seconds of the worker and all that it started, and the states of their threads."""
    seconds, states = 0.0, set()
    with contextlib.suppress(psutil.Error):
        for process in (worker, *worker.children(recursive=True)):
            with contextlib.suppress(psutil.Error, OSError):
                seconds += sum(process.cpu_times()[:4])
                states |= {"R"} if process.status() == psutil.STATUS_RUNNING else set()
                for thread in Path(f"/proc/{process.pid}/task").glob("*/stat"):
                    states.add(thread.read_text(errors="replace").rpartition(")")[2][1])
    return seconds, states
