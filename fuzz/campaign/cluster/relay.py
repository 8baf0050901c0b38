"""The thread that carries one Dask worker's orders and news, as one short task after another."""

import concurrent.futures
import contextlib
import math
import pickle
import queue
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from seqfuzz.fuzz.bookkeeping.deadline import Deadline
from seqfuzz.fuzz.campaign.cluster.messages import Assignment, Reply, Round
from seqfuzz.fuzz.campaign.lane_pool import News
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.strategies.text import counted, one_line

WAIT_FOR_ORDERS = 0.05  # After news, so that the answer to it need not wait for a further round.
RETRY_SECONDS = 10.0


class _Refused(Exception):
    """The worker cannot take part, and trying again would not help."""


class Relay(threading.Thread):
    def __init__(
        self,
        client: Any,
        address: str,
        assignment: Assignment,
        deadline: Deadline,
        deliver: Callable[[News], None],
    ) -> None:
        super().__init__(daemon=True)
        self._client, self._address, self._assignment = client, address, assignment
        self._deadline, self._deliver = deadline, deliver
        self.token, self.label = uuid.uuid4().hex, one_line(assignment.name)
        self._orders: queue.SimpleQueue[tuple[str, events.Order]] = queue.SimpleQueue()
        self._lanes: set[str] = set()
        self._is_closing = self._is_abandoned = False
        self._retry_at = math.inf
        self.greeted = threading.Event()  # Once it has a machine, or a problem.
        self.machine: Machine | None = None
        self.problem, self.has_other_version = "", False
        self.cpu_seconds = 0.0

    @property
    def may_try_again(self) -> bool:
        return time.monotonic() > self._retry_at

    def send(self, lane: str, order: events.Order) -> None:
        self._orders.put((lane, order))

    def close(self) -> None:
        self._is_closing = True

    def abandon(self) -> None:
        """Its worker has left, and a task that was meant for it would wait for ever."""
        self._is_abandoned = True

    def run(self) -> None:
        try:
            self._check_version()
            self._serve()
        except _Refused as refused:
            self.problem = str(refused)
        except concurrent.futures.CancelledError:
            self.problem = "the scheduler no longer answers"
            self._retry_at = time.monotonic() + RETRY_SECONDS
        except Exception as error:  # Dask passes on whatever went wrong, anywhere.
            self.problem = str(error) or type(error).__name__
            self._retry_at = time.monotonic() + RETRY_SECONDS
        if self.problem:
            what = "has left" if self.machine else "takes no part"
            news: News = [(lane, events.Lost(with_machine=True)) for lane in self._lanes]
            self._deliver([*news, ("", events.Notice(f"{self.label} {what}: {self.problem}"))])
        self.greeted.set()

    def _check_version(self) -> None:
        # Dask sends an inner function whole, so the scheduler and a worker without it can run it.
        def version() -> str:
            import hashlib
            import importlib
            import pathlib

            try:
                packages = [
                    importlib.import_module(f"seqfuzz.{n}")
                    for n in ("fuzz", "oracles", "strategies")
                ]
            except ImportError:
                return "no seqfuzz"
            folders = (pathlib.Path(package.__path__[0]) for package in packages)
            files = (file for folder in folders for file in sorted(folder.rglob("*.py")))
            digest = hashlib.sha256(b"".join(map(pathlib.Path.read_bytes, files))).hexdigest()
            return f"seqfuzz {importlib.import_module('seqfuzz').__version__} (source {digest[:8]})"

        if (theirs := self._call(version)) != (ours := version()):
            self.has_other_version = True
            raise _Refused(f"it has {theirs}, and this is {ours}")

    def _serve(self) -> None:
        news = self._exchange(self._assignment)
        while not self._is_closing:
            orders = []
            with contextlib.suppress(queue.Empty):
                orders.append(self._orders.get(timeout=WAIT_FOR_ORDERS if news else 0))
                while True:
                    orders.append(self._orders.get(timeout=0.002))
            news = self._exchange(Round(orders, self._deadline.seconds_left))
        self._exchange(None)

    def _exchange(self, message: Assignment | Round | None) -> News:
        def exchange(*arguments: Any) -> bytes:
            from seqfuzz.fuzz.campaign.cluster import agent

            return agent.exchange(*arguments)

        is_first = isinstance(message, Assignment)
        reply: Reply = pickle.loads(
            self._call(exchange, self.token, pickle.dumps(message), is_first)
        )
        if reply.problem:
            raise _Refused(reply.problem)
        self.cpu_seconds = reply.cpu_seconds
        news: News = [(f"{self.token}/{lane}", event) for lane, event in reply.news]
        for lane, event in news:
            if isinstance(event, events.Joined):
                self._lanes.add(lane)
                self.machine = event.machine
            elif isinstance(event, events.Lost):
                self._lanes.discard(lane)
        if is_first and self.machine:
            lanes, routes = len(self._lanes), len(self.machine.gpus)
            size = f"{counted(lanes, 'lane')} for {counted(routes, 'route')}"
            news.append(("", events.Notice(f"{self.label} has joined, with {size}")))
        if news:
            self._deliver(news)
        self.greeted.set()
        return news

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"seqfuzz-{uuid.uuid4().hex}"
        future = self._client.submit(function, *arguments, key=key, workers=[self._address])
        while not self._is_abandoned:
            with contextlib.suppress(TimeoutError):
                return future.result(timeout=1)
        future.cancel()
        raise ConnectionError("the scheduler has lost it")
