"""A lane is one core's process. It draws, runs, judges and shrinks, with workers of its own."""

import contextlib
import ctypes
import gc
import itertools
import math
import os
import tempfile
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import STOP_EVERYTHING, STOP_SHRINKING, Deadline
from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.plan import Plan
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.campaign.steering.pair_counts import pack
from seqfuzz.fuzz.campaign.steering.recipes import StartingCorpus
from seqfuzz.fuzz.campaign.trial import draw, examine, follow_up
from seqfuzz.fuzz.findings.audits import Audits
from seqfuzz.fuzz.findings.hits import Match
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.findings.known import KnownBugs
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.contrast import ContrastRunner
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.memory import MIB
from seqfuzz.oracles.process.meter import Work
from seqfuzz.oracles.process.shortage import is_disk_full, require_temporary_space
from seqfuzz.oracles.process.worker import die_with_parent
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
KERNELS_EVERY = 4  # Models. ONNX Runtime has to compile one again to tell its kernels.
# After any other verdict, further scripts on the model would only meet the same.
_GOES_ON = (Verdict.AGREE, Verdict.INCONCLUSIVE)


@attrs.frozen
class Setting:
    """What all the lanes of one machine share."""

    plan: Plan
    starting: StartingCorpus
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
        self._plan, self._starting, self._deadline = (
            setting.plan,
            setting.starting,
            setting.deadline,
        )
        request = self._request = self._plan.request
        self._grace, self._may_overrun = 0.0, False
        self._targets = {
            r.name: Target(r, request.device, request.emulated) for r in self._plan.routes
        }
        self._shrink_until = math.inf
        self._sources = {r.name: request.source(r) for r in self._plan.routes}
        self._known: dict[str, Signature] = {}
        self._bugs: dict[Target, KnownBugs] = {}
        self._team: list[Target] = []
        self._audits = Audits(request.duration)
        settings = request.settings
        if F.TIMELINE in request.required:
            settings = attrs.evolve(settings, folder=request.out.resolve() / f"lane-{os.getpid()}")
        if request.baseline:
            self.runner: Runner = ContrastRunner(settings, request.baseline, self._out_of_time)
        else:
            self.runner = Runner(settings, self._out_of_time)
        self.runner.keeps_imports = not request.is_counted  # Or each team has only one turn.
        self._meter = self.runner.meter

    def _out_of_time(self) -> bool:
        return self._deadline.passed(self._grace + self._deadline.overtime * self._may_overrun)

    def carry_out(self, order: events.Order) -> events.Fuzzed | events.Shrunk:
        work, learned = order
        if learned:
            self._known.update(learned)
            self._bugs.clear()
        self._team = [self._targets[name] for name in work.team]
        twins = (target.on_cpu for target in self._team if target.device is Device.GPU)
        self.runner.keep_only([*self._team, *twins])  # Any others go.
        if isinstance(work, events.Fuzz):
            self._shrink_until = math.inf
            return events.Fuzzed(self._fuzz(work.jobs), self._meter.take())
        self._shrink_until = time.monotonic() + work.seconds
        known = {i: signature for i, signature in self._known.items() if i != work.finishes}
        with self._meter.on(Work.SHRINK):
            result = self._shrink(work.failure, self._targets[work.route], known)
        self.runner.restart(self._targets[work.route])  # The failure may have damaged it.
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
        trials: list[events.Trial] = []
        seed, source = self._request.seed, self._sources[job.route]
        # Which cases a route gets from others depends on the clock, and both sides need the same.
        also_on = () if self._request.baseline else job.also_on
        targets = [self._targets[name] for name in (job.route, *also_on) if name in self._targets]
        # Each is drawn once, and only when some route asks for it.
        for_each = itertools.tee(draw(job, seed, source, self._starting), len(targets))
        for target, cases in zip(targets, for_each, strict=True):
            if (trial := self._trial(target, cases, job.index % KERNELS_EVERY == 0)) is None:
                break
            trials.append(trial)
            goes_on = job.more_scripts and (target.route.name == job.route or target.reuses_models)
            reusing = (case for case in cases if self.runner.holds_model_of(case, target))
            while goes_on and trial.verdict in _GOES_ON and self.runner.holds_a_model(target):
                if (trial := self._trial(target, reusing)) is None:
                    break
                trial.is_further = True
                trials.append(trial)
        return trials

    def _trial(
        self, target: Target, cases: Iterator[Case], with_kernels: bool = False
    ) -> events.Trial | None:
        """Of the next case. None if there is none, or if the time is up."""
        self._grace, self._may_overrun = 0.0, False
        if self._out_of_time():
            return None
        trial, started = events.Trial(target.route.name), time.monotonic()
        case = None
        try:
            with self._meter.on(Work.DRAW):
                if (case := next(cases, None)) is None:
                    return None
            if not target.route.refusal(features_of(case), target.device):
                started += self._import(target)
            self._examine(case, target, trial, with_kernels)
        except OutOfTime:
            if trial.verdict is None:
                return None
        except Exception as error:
            trial.sequel = _fault(error, case)
        trial.seconds = time.monotonic() - started
        return trial

    def _import(self, target: Target) -> float:
        """Return the seconds that it took, which are not the route's to pay."""
        started = time.monotonic()
        self.runner.worker(target).versions()
        return time.monotonic() - started

    def _examine(self, case: Case, target: Target, trial: events.Trial, with_kernels: bool) -> None:
        """Fill in the trial as far as the time allows."""
        started = time.monotonic()
        for result in examine(case, self._investigator(target, self._known), with_kernels):
            if isinstance(result, Outcome):
                self._audits.earn(target.route.name, time.monotonic() - started)
                outcome = result
                trial.verdict, trial.features = outcome.verdict, pack(features_of(case))
                if self.runner.latest and outcome.verdict is not Verdict.UNSUPPORTED:
                    trial.kernels = self.runner.latest.kernels
            elif isinstance(result, Match):
                trial.sequel = self._hit(result, outcome, target)
            else:
                trial.sequel = attrs.evolve(result, seen=None)
                self._grace, self._may_overrun = STOP_EVERYTHING, True
        # Or what a known bug left behind would end an innocent case, and never do so again.
        sides = {target, target.on_cpu} if outcome.verdict is not Verdict.UNSUPPORTED else ()
        if any(self._bugs_on(side).may_corrupt(case) for side in sides):
            for side in sides:
                self.runner.restart(side)

    def _bugs_on(self, target: Target) -> KnownBugs:
        if target not in self._bugs:
            self._bugs[target] = KnownBugs.on(target, self._known)
        return self._bugs[target]

    def _hit(self, match: Match, outcome: Outcome, target: Target) -> events.Hit:
        return events.Hit(match, outcome.verdict, self.runner.worker(target).versions())

    def _shrink(
        self, failure: Failure, target: Target, known: dict[str, Signature]
    ) -> Entry | events.Hit | events.Fault | None:
        self._grace, self._may_overrun = STOP_EVERYTHING, False
        try:
            result = follow_up(failure, self._investigator(target, known))
            return (
                self._hit(result, failure.outcome, target) if isinstance(result, Match) else result
            )
        except OutOfTime:
            return None
        except Exception as error:
            return _fault(error, failure.case)

    def _must_hurry(self) -> bool:
        return self._deadline.passed(STOP_SHRINKING) or time.monotonic() >= self._shrink_until

    def _investigator(self, target: Target, known: dict[str, Signature]) -> Investigator:
        return Investigator(
            self.runner,
            target,
            self._plan.routes[target.route],
            [t.route for t in self._team if t == target.beside(t.route) or t == target],
            known,
            must_hurry=self._must_hurry,
            for_blame=self._plan.for_blame,
            audits=self._audits,
        )


def _fault(error: Exception, case: Case | None) -> events.Fault:
    if is_disk_full(error):
        raise error
    require_temporary_space()
    message = str(error) if isinstance(error, HarnessFault) else repr(error)
    return events.Fault(message, traceback.format_exc().splitlines(), case)
