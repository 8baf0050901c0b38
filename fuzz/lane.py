"""A lane is one core's process. It draws, runs, judges and shrinks, with workers of its own."""

import contextlib
import ctypes
import gc
import os
import tempfile
import time
import traceback
from multiprocessing.connection import Connection

import attrs

from seqfuzz.fuzz import events
from seqfuzz.fuzz.deadline import STOP_EVERYTHING, STOP_SHRINKING, Deadline
from seqfuzz.fuzz.entry import Entry
from seqfuzz.fuzz.investigate import Investigator
from seqfuzz.fuzz.job import Job
from seqfuzz.fuzz.known import Failure
from seqfuzz.fuzz.pair_counts import pack
from seqfuzz.fuzz.plan import Plan
from seqfuzz.fuzz.signature import Signature
from seqfuzz.fuzz.steering import Lore, Recipe
from seqfuzz.oracles.contrast import ContrastRunner
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.meter import Work
from seqfuzz.oracles.pool import MIB
from seqfuzz.oracles.shortage import is_disk_full, require_temporary_space
from seqfuzz.oracles.verdict import HarnessFault
from seqfuzz.oracles.worker import die_with_parent
from seqfuzz.oracles.zygote import OutOfTime
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.cases import CaseSource
from seqfuzz.strategies.features import F
from seqfuzz.strategies.traits import features_of

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@attrs.frozen
class Setting:
    """What all the lanes of one machine share."""

    plan: Plan
    lore: Lore
    deadline: Deadline


def run_lane(setting: Setting, pipe: Connection, parent: int, scratch: str) -> None:
    tempfile.tempdir = scratch
    os.setsid()  # Ctrl-C is for the coordinator alone.
    die_with_parent(parent)
    gc.freeze()
    _keep_freed_memory()
    lane = _Lane(setting)
    with lane.runner, contextlib.suppress(EOFError, ConnectionError):
        while (order := pipe.recv()) is not None:
            try:
                pipe.send(lane.carry_out(order))
            except OSError as error:
                if not is_disk_full(error):
                    raise
                pipe.send(error)


def _keep_freed_memory() -> None:
    """Or glibc maps each large temporary of the reference anew, which costs more than the sums."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
    mallopt(_M_TRIM_THRESHOLD, 64 * MIB)


class _Lane:
    def __init__(self, setting: Setting) -> None:
        self._plan, self._lore, self._deadline = setting.plan, setting.lore, setting.deadline
        request = self._request = self._plan.request
        self._grace = 0.0
        self._targets = {route.name: Target(route, request.device) for route in self._plan.routes}
        self._sources = {r.name: CaseSource(request.scope(r)) for r in self._plan.routes}
        self._known: dict[str, Signature] = {}
        self._team: list[Target] = []
        self._doubted: set[tuple[str, str]] = set()
        settings = request.settings
        if F.TIMELINE in request.required:
            settings = attrs.evolve(settings, folder=request.out.resolve() / f"lane-{os.getpid()}")
        if request.baseline:
            self.runner: Runner = ContrastRunner(settings, request.baseline, self._out_of_time)
        else:
            self.runner = Runner(settings, self._out_of_time)
        self._meter = self.runner.meter

    def _out_of_time(self) -> bool:
        return self._deadline.passed(self._grace)

    def carry_out(self, order: events.Order) -> events.Fuzzed | events.Shrunk:
        work, learned = order
        self._known.update(learned)
        self._team = [self._targets[name] for name in work.team]
        self.runner.keep_only(self._team)  # Those of the last team, and witnesses, go.
        if isinstance(work, events.Fuzz):
            return events.Fuzzed(self._fuzz(work.jobs), self._meter.take())
        with self._meter.on(Work.SHRINK):
            result = self._shrink(work.failure, self._targets[work.route])
        return events.Shrunk(result, self._deadline.passed(STOP_SHRINKING), self._meter.take())

    def _fuzz(self, jobs: tuple[Job, ...]) -> list[list[events.Trial]]:
        """Stop at a failure that needs shrinking, since the next jobs might only hit it again."""
        done: list[list[events.Trial]] = []
        for job in jobs:
            if not (trials := self._try(job)):
                break
            done.append(trials)
            if any(isinstance(trial.sequel, Failure) for trial in trials):
                break
        return done

    def _try(self, job: Job) -> list[events.Trial]:
        trials, case = [], None
        # Which cases a route gets as a guest depends on the clock, and both sides need the same.
        guests = () if self._request.baseline else job.guests
        for name in filter(self._targets.__contains__, (job.route, *guests)):
            self._grace = 0.0
            if self._out_of_time():
                break
            trial, target, started = events.Trial(name), self._targets[name], time.monotonic()
            try:
                case = case or self._draw(job)
                if not target.route.refusal(features_of(case), target.device):
                    started += self._import(target)
                self._examine(case, target, trial)
            except OutOfTime:
                if trial.verdict is None:
                    break
            except Exception as error:
                trial.sequel = _fault(error, case)
            trial.seconds = time.monotonic() - started
            trials.append(trial)
        return trials

    def _draw(self, job: Job) -> Case:
        with self._meter.on(Work.DRAW):
            source, key = self._sources[job.route], job.key(self._request.seed)
            case = Recipe(job.aim, job.parent, job.avoid).draw(source, key, self._lore)
        if case is None:
            raise HarnessFault("cases that pass --with and --without are too rare to draw")
        return case

    def _import(self, target: Target) -> float:
        """Return the seconds that it took, which are not the route's to pay."""
        started = time.monotonic()
        self.runner.worker(target).versions()
        return time.monotonic() - started

    def _examine(self, case: Case, target: Target, trial: events.Trial) -> None:
        """Fill in the trial as far as the time allows."""
        outcome = self.runner.check(case, target)
        trial.verdict, trial.features = outcome.verdict, pack(features_of(case))
        if outcome.verdict.is_failure:
            trial.sequel = failure = Failure(case, outcome, self.runner.history(target))
            self._grace = STOP_EVERYTHING
            with self._meter.on(Work.SHRINK):
                trial.sequel = self._attribute(failure, self._investigator(target, self._doubted))

    def _attribute(self, failure: Failure, investigator: Investigator) -> events.Hit | Failure:
        if not isinstance(explained := investigator.attribute(failure), str):
            return explained
        return self._hit(explained, failure, investigator.target)

    def _hit(self, known: str, failure: Failure, target: Target) -> events.Hit:
        return events.Hit(known, failure.outcome.verdict, self.runner.worker(target).versions())

    def _shrink(self, failure: Failure, target: Target) -> Entry | events.Hit | events.Fault | None:
        self._grace = STOP_EVERYTHING
        # With no doubts settled: one of them may be why this failure is here.
        investigator = self._investigator(target, doubted=set())
        try:
            # Its bug may have got an entry while it waited.
            if isinstance(explained := self._attribute(failure, investigator), events.Hit):
                return explained
            confirmed = investigator.confirm(explained)
            if confirmed and confirmed.symptom != explained.symptom:
                if isinstance(explained := self._attribute(confirmed, investigator), events.Hit):
                    return attrs.evolve(explained, disguised=True)
                confirmed = investigator.confirm(explained)
            if confirmed and (known := investigator.known_aftermath(confirmed)):
                return attrs.evolve(self._hit(known, confirmed, target), disguised=True)
            return investigator.write_up(confirmed) if confirmed else None
        except OutOfTime:
            return None
        except Exception as error:
            return _fault(error, failure.case)

    def _investigator(self, target: Target, doubted: set[tuple[str, str]]) -> Investigator:
        return Investigator(
            self.runner,
            target,
            self._plan.routes[target.route],
            [teammate.route for teammate in self._team],
            self._known,
            must_hurry=lambda: self._deadline.passed(STOP_SHRINKING),
            witnesses=self._plan.witnesses,
            doubted=doubted,
        )


def _fault(error: Exception, case: Case | None) -> events.Fault:
    if is_disk_full(error):
        raise error
    require_temporary_space()
    message = str(error) if isinstance(error, HarnessFault) else repr(error)
    return events.Fault(message, traceback.format_exc().splitlines(), case)
