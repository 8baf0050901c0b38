"""The coordinator: it hands out tasks, counts verdicts and stores findings. It runs no model."""

import collections
import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol

import attrs
import psutil

from seqfuzz.fuzz import events
from seqfuzz.fuzz.atomic import ensure_writable
from seqfuzz.fuzz.dispatch import Dispatcher
from seqfuzz.fuzz.documents import write_document
from seqfuzz.fuzz.findings import Finding, Findings
from seqfuzz.fuzz.journal import Drawing, Journal
from seqfuzz.fuzz.lane import STOP_EVERYTHING, STOP_SHRINKING, Deadline, run_lane
from seqfuzz.fuzz.page.content import campaign_content
from seqfuzz.fuzz.page.render import write_page
from seqfuzz.fuzz.plan import Plan, Request, make_plan
from seqfuzz.fuzz.schedule import Task
from seqfuzz.fuzz.steering import Recipe, Steer
from seqfuzz.fuzz.tally import Tally
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.features import Features

KILL_LANES = STOP_EVERYTHING + 1.0
FRUITLESS_TURNS = 25  # In a row, before a route is given up.


class Interruptible(Protocol):
    interrupted: bool


class Observer(Protocol):
    def started(self, tally: Tally) -> None: ...
    def progressed(self, tally: Tally) -> None: ...
    def found(self, finding: Finding) -> None: ...


@attrs.define
class _Seat:
    """The coordinator's end of a lane."""

    process: BaseProcess
    pipe: Connection
    task: Task | None = None
    recipe: Recipe = attrs.field(factory=Recipe)
    signatures_sent: int = 0
    shrinking: str | None = None


def run_campaign(request: Request, observer: Observer) -> Tally:
    started, cpu_before = time.monotonic(), cpu_seconds()
    deadline = Deadline(request.duration)
    plan = make_plan(request)
    ensure_writable(request.corpus, "corpus")
    tally = Tally(plan, Findings(request.corpus, request.out / "merged"))
    ensure_writable(request.out, "run folder")
    write_document(request.out / "run.json", tally.as_json())
    parents = request.repeat.drawing.parents if request.repeat else tally.findings.cases
    parents = parents if Steer.CORPUS in request.steer else {}
    drawing = Drawing(request.seed, request.device, request.required, request.unwanted, parents)
    with (
        stop_on_signals(deadline, tally),
        _lanes(plan, parents, deadline) as seats,
        Journal(request.out, drawing) as journal,
    ):
        observer.started(tally)
        dispatcher = Dispatcher(plan, parents, journal)
        coordinator = _Coordinator(tally, deadline, observer, seats, dispatcher)
        while coordinator.step():
            tally.advance(time.monotonic() - started)
            observer.progressed(tally)
        tally.cpu_seconds = cpu_seconds() - cpu_before
    tally.advance(time.monotonic() - started)
    write_document(request.out / "run.json", tally.as_json())
    write_page(tally.page, campaign_content(tally))
    return tally


class _Coordinator:
    def __init__(
        self,
        tally: Tally,
        deadline: Deadline,
        observer: Observer,
        seats: list[_Seat],
        dispatcher: Dispatcher,
    ) -> None:
        self._tally, self._deadline, self._observer = tally, deadline, observer
        self._seats = list(seats)
        self._dispatcher, self._schedule = dispatcher, dispatcher.schedule
        self._fruitless: collections.Counter[str] = collections.Counter()
        self._faulty: set[str] = set()

    def step(self) -> bool:
        """Give idle lanes work and take in their news. Return whether there is more to do."""
        # A task may wait for an earlier one to be handed out, so go round until none is.
        while not self._deadline.passed() and any(
            self._assign(seat) for seat in self._seats if seat.task is None
        ):
            pass
        busy = {seat.pipe: seat for seat in self._seats if seat.task is not None}
        if not busy or self._deadline.passed(KILL_LANES):
            self._close_accounts()
            return False
        ready = wait(list(busy), timeout=0.2)
        for seat in (seat for pipe, seat in busy.items() if pipe in ready):
            try:
                event = seat.pipe.recv()
            except (EOFError, OSError):
                self._tally.faults["a lane's process died; the system may be out of memory"] += 1
                self._settle(seat)
                self._seats.remove(seat)
            else:
                self._take(seat, event)
        self._tally.shrinking = [seat.shrinking for seat in self._seats if seat.shrinking]
        return True

    def _assign(self, seat: _Seat) -> bool:
        if (work := self._dispatcher.next(seat.pipe, self._deadline.seconds_left)) is None:
            return False
        seat.task, seat.recipe = work
        signatures = self._tally.findings.signatures
        with contextlib.suppress(ConnectionError):  # Reading will tell that it died.
            seat.pipe.send((*work, dict(signatures[seat.signatures_sent :])))
        seat.signatures_sent = len(signatures)
        return True

    def _settle(self, seat: _Seat, judged: Features = frozenset()) -> None:
        assert seat.task is not None
        self._dispatcher.settle(seat.task, seat.recipe, judged)

    def _take(self, seat: _Seat, event: events.Event) -> None:
        tally = self._tally
        seat.shrinking = event.route if isinstance(event, events.Shrinking) else None
        match event:
            case events.Judged(route, verdict, own, features):
                tally.count(route, verdict, features)
                if own:
                    self._settle(seat, features if verdict.is_decided else frozenset())
                if verdict is not Verdict.UNSUPPORTED:
                    tally.cases += own
                    self._fruitless[route] = 0
                elif own:
                    self._note_fruitless(route)
            case events.Hit(identifier, route, verdict, versions):
                tally.findings.count_hit(identifier, route, verdict, versions)
            case events.Found(entry):
                if finding := tally.findings.add(entry):
                    self._observer.found(finding)
            case events.Unconfirmed(path):
                tally.unconfirmed.append(path)
            case events.Fault(route, message):
                tally.faults[f"{route}: {message}"] += 1
                self._faulty.add(route)
                self._note_fruitless(route)
            case events.Finished(seconds):
                assert seat.task is not None
                self._settle(seat)
                self._schedule.charge(seat.pipe, seat.task, seconds)
                tally.route_seconds.update(seconds)
                seat.task = None

    def _note_fruitless(self, route: str) -> None:
        self._fruitless[route] += 1
        if self._fruitless[route] >= FRUITLESS_TURNS:
            self._schedule.retire(route)

    def _close_accounts(self) -> None:
        for route, turns in self._fruitless.items():
            # A few refusals are no turn yet: a slow route may get no further in a short campaign.
            had_turn = route in self._faulty or turns >= FRUITLESS_TURNS
            if had_turn and not self._tally.judged(route):
                self._tally.faults[f"{route}: it had its turn and judged nothing"] += 1
            elif turns >= FRUITLESS_TURNS:
                self._tally.faults[f"{route}: given up after {turns} turns without a verdict"] += 1


@contextlib.contextmanager
def _lanes(plan: Plan, parents: Mapping[str, Case], deadline: Deadline) -> Iterator[list[_Seat]]:
    context = multiprocessing.get_context("fork")
    seats = []
    # A lane that has to be killed cannot remove its workers' temporary files.
    scratch = tempfile.TemporaryDirectory(prefix="seqfuzz-", ignore_cleanup_errors=True)
    try:
        for _ in range(plan.request.workers):
            ours, theirs = context.Pipe()
            process = context.Process(
                target=run_lane, args=(plan, parents, deadline, theirs, os.getpid(), scratch.name)
            )
            process.start()
            theirs.close()
            seats.append(_Seat(process, ours))
        yield seats
    finally:
        deadline.bring_forward(KILL_LANES)
        for seat in seats:
            with contextlib.suppress(ConnectionError):
                seat.pipe.send(None)
        give_up = time.monotonic() + 1
        for seat in seats:
            seat.process.join(max(0, give_up - time.monotonic()))
            seat.process.kill()  # Its workers die with it.
            seat.process.join()
            seat.pipe.close()
        scratch.cleanup()


@contextlib.contextmanager
def stop_on_signals(deadline: Deadline, tally: Interruptible) -> Iterator[None]:
    """The first signal ends the campaign as its deadline would. A second one does not wait."""

    def stop(*_: object) -> None:
        deadline.bring_forward(STOP_EVERYTHING if tally.interrupted else STOP_SHRINKING / 2)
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
