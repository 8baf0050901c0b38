"""The coordinator's end of its lanes, and lanes as processes of this machine."""

import contextlib
import itertools
import multiprocessing
import os
import selectors
import tempfile
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Protocol, Self

from seqfuzz.fuzz.bookkeeping.deadline import KILL_LANES
from seqfuzz.fuzz.campaign.lane import Setting, run_lane
from seqfuzz.fuzz.campaign.scheduling import events

News = list[tuple[str, events.Event]]  # Each with the name of its lane.


class Lanes(Protocol):
    """Only an idle lane is sent an order, so sending never waits."""

    order_seconds: float  # How much work makes an order worth its round trip.
    longest_wait: float  # How long to wait for a lane, when there is work that none can do.

    def send(self, lane: str, order: events.Order) -> None: ...
    def receive(self, timeout: float) -> News: ...
    def cpu_seconds(self) -> float:
        """Those that were spent on other machines."""


class LocalLanes:
    """A lane that dies is replaced."""

    order_seconds, longest_wait = 0.15, 0.0

    def __init__(self, setting: Setting, count: int, machine_name: str = "") -> None:
        self._setting, self._machine = setting, setting.plan.machine(machine_name)
        self._lanes: dict[str, tuple[BaseProcess, Connection]] = {}
        self._numbers, self._missing = itertools.count(1), count
        self._selector = selectors.DefaultSelector()
        # A lane that has to be killed cannot remove its workers' temporary files.
        self._scratch = tempfile.TemporaryDirectory(prefix="seqfuzz-", ignore_cleanup_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._setting.deadline.bring_forward(KILL_LANES)
        for _process, pipe in self._lanes.values():
            with contextlib.suppress(ConnectionError):
                pipe.send(None)
        give_up = time.monotonic() + 1
        for lane, (process, _pipe) in list(self._lanes.items()):
            process.join(max(0, give_up - time.monotonic()))
            self._end(lane)
        self._selector.close()
        self._scratch.cleanup()

    def send(self, lane: str, order: events.Order) -> None:
        with contextlib.suppress(ConnectionError, KeyError):  # Reading tells that it died.
            self._lanes[lane][1].send(order)

    def receive(self, timeout: float) -> News:
        """A lane's full disk is raised here."""
        news: News = []
        for key, _ in self._selector.select(0 if self._missing else timeout):
            lane = key.data
            try:
                event = self._lanes[lane][1].recv()
            except (EOFError, OSError):
                self._end(lane)
                self._missing += 1
                event = events.Lost(with_machine=False)
            if isinstance(event, OSError):
                raise event
            news.append((lane, event))
        news += [(self._start(), events.Joined(self._machine)) for _ in range(self._missing)]
        self._missing = 0
        return news

    def cpu_seconds(self) -> float:
        return 0.0

    def _start(self) -> str:
        context, lane = multiprocessing.get_context("fork"), str(next(self._numbers))
        ours, theirs = context.Pipe()
        arguments = (self._setting, theirs, os.getpid(), self._scratch.name)
        process = context.Process(target=run_lane, args=arguments)
        process.start()
        theirs.close()
        self._lanes[lane] = process, ours
        self._selector.register(ours, selectors.EVENT_READ, lane)
        return lane

    def _end(self, lane: str) -> None:
        process, pipe = self._lanes.pop(lane)
        process.kill()  # Its workers die with it.
        process.join()
        self._selector.unregister(pipe)
        pipe.close()
