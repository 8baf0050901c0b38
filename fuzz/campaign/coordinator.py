"""The coordinator: it gives orders, counts verdicts and stores findings. It runs no model.

An idle lane gets one order and gives one answer: about 0.15 s of jobs, or one failure to shrink. So
the coordinator knows all that is in hand anywhere. That is what a checkpoint saves, and what it
hands out again when a lane dies.
"""

import collections
import time
from typing import Protocol

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import KILL_LANES, STOP_SHRINKING, Deadline
from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.lane_pool import Lanes
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.campaign.scheduling.allowance import Allowance
from seqfuzz.fuzz.campaign.scheduling.backlog import Backlog, Waiting
from seqfuzz.fuzz.campaign.scheduling.dispatch import Dispatcher
from seqfuzz.fuzz.campaign.scheduling.shrink_queue import MOST_WAITING, ShrinkQueue
from seqfuzz.fuzz.campaign.tally import FRUITLESS_TURNS, Tally
from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.investigate import explained_on
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process.meter import Work
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict

MOST_LOSSES = 3  # Of lanes that had one job or failure in hand. It may be what kills them.
KERNEL_WORTH = 0.1  # Of a bug, for the route that first reaches it.
CROWDED = f"over {MOST_WAITING} failures that look alike waited, so further ones stay unconfirmed"


class Observer(Protocol):
    def started(self, tally: Tally) -> None: ...
    def progressed(self, tally: Tally) -> None: ...
    def found(self, finding: Finding) -> None: ...


@attrs.define
class _Seat:
    """What the coordinator knows of a lane."""

    machine: Machine
    work: events.Fuzz | Waiting | None = None
    has_just_shrunk: bool = False
    signatures_sent: int = 0


@attrs.define(eq=False)
class Coordinator:
    tally: Tally
    observer: Observer
    deadline: Deadline
    lanes: Lanes
    dispatcher: Dispatcher
    backlog: Backlog
    must_save: bool = False  # Whether something happened that running a job again may not repeat.
    _seats: dict[str, _Seat] = attrs.field(factory=dict)
    _idle: dict[str, _Seat] = attrs.field(factory=dict)
    _queue: ShrinkQueue = attrs.field(init=False)
    _offered: set[str] = attrs.field(factory=set)  # The unfinished entries that were taken up.
    _restored: set[Waiting] = attrs.field(factory=set)  # From a checkpoint.
    _losses: collections.Counter[Job | Waiting] = attrs.field(factory=collections.Counter)
    _fruitless: collections.Counter[str] = attrs.field(factory=collections.Counter)
    _faulty: set[str] = attrs.field(factory=set)
    _last_busy: float = attrs.field(factory=time.monotonic)

    def __attrs_post_init__(self) -> None:
        allowance = Allowance(self.tally.plan.request.duration, self.tally.spent[Work.SHRINK])
        self._queue = ShrinkQueue(self.backlog, allowance)
        self._restored = set(self.backlog.waiting)
        self._offered = {item.finishes for item in self.backlog.waiting}

    def step(self) -> bool:
        """Take in the lanes' news, and give the idle ones work. Return whether there is more."""
        for lane, event in self.lanes.receive(timeout=0.2):
            self._take(lane, event)
        for lane, seat in list(self._idle.items()):
            self._assign(lane, seat)
        if len(self._idle) < len(self._seats):
            self._last_busy = time.monotonic()
            return not self.deadline.passed(KILL_LANES + self.deadline.overtime)
        may_wait = time.monotonic() - self._last_busy < self.lanes.longest_wait
        has_work = self._queue.for_any_lane or self.dispatcher.routes_with_work
        return bool(has_work) and may_wait and not self.deadline.passed()

    def closing_faults(self) -> list[str]:
        faults = []
        for route, turns in self._fruitless.items():
            # A few refusals are no turn yet: a slow route may get no further in a short campaign.
            had_turn = route in self._faulty or turns >= FRUITLESS_TURNS
            if had_turn and not self.tally.judged(route):
                faults.append(f"{route}: it had its turn and judged nothing")
            elif turns >= FRUITLESS_TURNS:
                faults.append(f"{route}: given up after {turns} turns without a verdict")
        if not self.deadline.passed() or not (self._seats or self.tally.interrupted):
            stranded = self.dispatcher.routes_with_work
            faults += [f"{route}: no machine is left that can run it" for route in stranded]
        machines = [seat.machine for seat in self._seats.values()]
        for item in self._queue.for_any_lane:
            if not any(machine.can_confirm(item.route, item.kind) for machine in machines):
                faults.append(f"{item.route}: a failure still needs a machine with {item.kind}")
        return list(dict.fromkeys(faults))

    def _assign(self, lane: str, seat: _Seat) -> None:
        work: events.Fuzz | events.Shrink | None
        if turn := self._failure_for(lane, seat):
            item, seconds = turn
            team = self.dispatcher.schedule.team_with(lane, item.route)
            failure, seat.work = self.backlog.waiting[item], item
            work = events.Shrink(item.route, failure, team, seconds, item.finishes)
            self.tally.shrinking.append(item.route)
        elif self.deadline.passed():
            return
        elif work := self.dispatcher.next(
            lane, self.deadline.seconds_left, self.lanes.order_seconds
        ):
            seat.work = work
        else:
            return
        signatures = self.tally.findings.signatures
        self.lanes.send(lane, (work, dict(signatures[seat.signatures_sent :])))
        seat.signatures_sent = len(signatures)
        del self._idle[lane]

    def _failure_for(self, lane: str, seat: _Seat) -> tuple[Waiting, float] | None:
        # Past the deadline only the failure in hand: the next is likely the same bug, and neither
        # would be shrunk far enough to tell.
        if self.deadline.passed(0 if seat.has_just_shrunk else STOP_SHRINKING):
            return None
        moment = (self.tally.seconds, self.deadline.passed())
        return self._queue.begin(lane, seat.machine, len(self._seats), *moment)

    def _put_by(self, lane: str, job: Job, route: str, failure: Failure) -> None:
        item = self.backlog.add(job, route, failure, self._seats[lane].machine)
        self.must_save = True
        if self._queue.has_room_for(route, failure):
            self._queue.add(item, lane)
            return
        self.backlog.give_up(item)
        if (crowded := f"{route}: {CROWDED}") not in self.tally.notices:
            self.tally.notice(crowded)

    def _close_known_errors(self, machine: Machine) -> None:
        """Errors that waited while their bug got its entry need no lane."""
        request, findings = self.tally.plan.request, self.tally.findings
        known = dict(findings.signatures)
        for item in self._queue.errors():
            target, failure = Target(ROUTES[item.route], request.device), self.backlog.waiting[item]
            if identifier := explained_on(target, failure, known):
                versions = machine.versions.get(item.route, {})
                hit = events.Hit(Match(identifier, Basis.EXPLAINED), Verdict.ERROR, versions)
                finding = self._count_late(item, hit)
                self._queue.remove(item)
                self.backlog.close(item, finding.entry.id)

    def _count_late(self, item: Waiting, hit: events.Hit) -> Finding:
        finding = self.tally.findings.count_hit(hit.match, item.route, hit.verdict, hit.versions)
        # A kill can come between storing a failure's entry and the checkpoint that would say so.
        finding.new |= item in self._restored and finding.entry.status is Status.NEW
        return finding

    def _take_up(self, entry: Entry, machine: Machine) -> None:
        route, asked = ROUTES.get(entry.route), self.tally.plan.request.device
        if route and route.name in machine.gpus and route.device_for(asked) is entry.device:
            self._offered.add(entry.id)
            self._queue.add(self.backlog.add_unfinished(entry, machine))

    def _take(self, lane: str, event: events.Event) -> None:
        match event:
            case events.Notice(text):
                self.tally.notice(text)
            case events.Joined(machine):
                self._admit(lane, machine)
            case events.Lost(with_machine):
                self._dismiss(lane, with_machine)
            case _:
                seat = self._idle[lane] = self._seats[lane]
                work, seat.work = seat.work, None
                seat.has_just_shrunk = isinstance(event, events.Shrunk)
                self.tally.count_time(event.spent)
                if isinstance(event, events.Shrunk):
                    assert isinstance(work, Waiting)
                    self._queue.end(lane)
                    self._take_shrunk(seat, work, event)
                    self._close_known_errors(seat.machine)
                    return
                assert isinstance(work, events.Fuzz)
                for job, trials in zip(work.jobs, event.trials, strict=False):
                    self._take_job(lane, job, trials)
                self.dispatcher.take_back(work.jobs[len(event.trials) :])

    def _admit(self, lane: str, machine: Machine) -> None:
        self._seats[lane] = self._idle[lane] = _Seat(machine)
        self.tally.lanes = len(self._seats)
        self.dispatcher.admit(lane, machine)
        for route, gpu in machine.gpus.items():
            self.tally.plan.routes.setdefault(ROUTES[route], gpu)
            self.tally.plan.left_out.pop(route, None)
            self.tally.admit(route)
        for entry in self.tally.findings.unfinished:
            if entry.id not in self._offered:
                self._take_up(entry, machine)

    def _dismiss(self, lane: str, with_machine: bool) -> None:
        seat = self._seats.pop(lane)
        self._idle.pop(lane, None)
        self.tally.lanes = len(self._seats)
        self._queue.release(lane)
        if not with_machine:
            self.tally.count_fault("a lane's process died; the system may be out of memory")
        if isinstance(item := seat.work, Waiting):
            self.tally.shrinking.remove(item.route)
            self._queue.end(lane)
            if self._is_lost_too_often(item):
                self.backlog.give_up(item)
            else:
                self._queue.add(item)
        for job in seat.work.jobs if isinstance(seat.work, events.Fuzz) else ():
            if self._is_lost_too_often(job):
                self.dispatcher.finish(lane, job, ())
                self._note_fruitless(job.route)
            else:
                self.dispatcher.take_back([job])
        self.dispatcher.schedule.dismiss(lane)

    def _is_lost_too_often(self, work: Job | Waiting) -> bool:
        self._losses[work] += 1
        if self._losses[work] < MOST_LOSSES:
            return False
        self.tally.count_fault(
            f"{work.route}: a case was dropped, as {MOST_LOSSES} lanes died with it"
        )
        return True

    def _take_job(self, lane: str, job: Job, trials: list[events.Trial]) -> None:
        tally, seat, own = self.tally, self._seats[lane], trials[0]
        for trial in trials:
            route = trial.route
            tally.route_seconds[route] += trial.seconds
            if trial.verdict:
                tally.count(route, trial.verdict, trial.features)
            if trial.kernels:
                unseen = tally.count_kernels(route, trial.kernels)
                self.dispatcher.schedule.note_find(route, KERNEL_WORTH * unseen)
            match trial.sequel:
                case events.Fault() as fault:
                    self._note_fault(job, route, fault)
                    continue
                case events.Hit(match, verdict, versions):
                    self._credit(route, tally.findings.count_hit(match, route, verdict, versions))
                case Failure() as failure:
                    self._put_by(lane, job, route, failure)
            if trial.verdict is not Verdict.UNSUPPORTED:
                self._fruitless[route] = 0
            elif trial is own:
                tally.refused[route] += 1
                self._note_fruitless(route)
        cases = sum(t.route == own.route and t.is_judged for t in trials)
        tally.cases += cases
        tally.models += bool(cases)
        if cases and seat.machine.name:
            tally.machines[seat.machine.name] += cases
        self.dispatcher.finish(lane, job, trials)

    def _credit(self, route: str, finding: Finding) -> None:
        """Where a campaign keeps meeting bugs that it has not met yet, the unknown ones lie too."""
        if finding.hits == 1 and finding.entry.status is not Status.IGNORED:
            self.dispatcher.schedule.note_find(route)

    def _take_shrunk(self, seat: _Seat, item: Waiting, shrunk: events.Shrunk) -> None:
        findings, result, is_stored = self.tally.findings, shrunk.result, False
        self.tally.shrinking.remove(item.route)
        self.must_save = True
        if item.finishes:
            self._take_finished(item, shrunk)
            return
        if isinstance(result, Entry):
            finding, is_stored = findings.add(attrs.evolve(result, machine=seat.machine.name))
        elif isinstance(result, events.Hit):
            finding = self._count_late(item, result)
        else:
            if result:
                self._note_fault(item, item.route, result)
            if result or not shrunk.cut_short:
                self.backlog.give_up(item)
            return
        self._credit(item.route, finding)
        finding.routes[item.route] -= item.is_counted and finding.routes[item.route] > 1
        if not finding.entry.shrunk:
            self._queue.note_unfinished(item.route, self.backlog.waiting[item])
            if finding.entry.id not in self._offered:
                self._take_up(finding.entry, seat.machine)
        self.backlog.close(item, finding.entry.id)
        if is_stored:
            self.observer.found(finding)

    def _take_finished(self, item: Waiting, shrunk: events.Shrunk) -> None:
        match shrunk.result:
            case Entry() as better:
                self.tally.findings.finish(item.finishes, better)
                if better.shrunk:
                    self.tally.notices.append(f"finished shrinking {item.finishes}, in its file")
            case events.Hit(match):
                self.tally.findings.finish(item.finishes, match.id)
            case events.Fault() as fault:
                self._note_fault(item, item.route, fault)
        self.backlog.close(item, item.finishes)

    def _note_fault(self, work: Job | Waiting, route: str, fault: events.Fault) -> None:
        self.tally.count_fault(f"{route}: {fault.message}")
        self.backlog.keep_fault(work, route, fault)
        self._faulty.add(route)
        self._note_fruitless(route)

    def _note_fruitless(self, route: str) -> None:
        self._fruitless[route] += 1
        if self._fruitless[route] == FRUITLESS_TURNS:
            self.tally.notice(f"{route} is given up, after {FRUITLESS_TURNS} cases with no verdict")
            self.dispatcher.retire(route)
