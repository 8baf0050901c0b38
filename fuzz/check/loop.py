"""The loop of a check: draw, judge, and follow up each new kind of failure."""

import collections
import contextlib
import itertools
import time
from collections.abc import Hashable
from typing import Protocol

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import (
    STOP_EVERYTHING,
    Deadline,
    cpu_seconds,
    stop_on_signals,
)
from seqfuzz.fuzz.bookkeeping.options import refuse_nesting
from seqfuzz.fuzz.check.faults.failing import Failing, Trial
from seqfuzz.fuzz.check.faults.follow_up import FollowUp, Listener
from seqfuzz.fuzz.check.preparation import CheckPlan, make_check_plan
from seqfuzz.fuzz.check.progress import CheckTally
from seqfuzz.fuzz.check.request import CheckRequest
from seqfuzz.fuzz.check.schedule import Schedule
from seqfuzz.fuzz.check.statement import page_content
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.ledger import Finding, read_whole_corpus
from seqfuzz.fuzz.installation.refusals import no_gpu
from seqfuzz.fuzz.report.summaries import write_summaries
from seqfuzz.fuzz.store.atomic import ensure_writable
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.hosts import Host, Hosts
from seqfuzz.oracles.user_model.judge import Judge, Judgement
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.features import Feature, ordered
from seqfuzz.strategies.text import listed
from seqfuzz.strategies.user_model.case import UserCase, relations_of

MOST_HARNESS_FAULTS = 10  # Each can cost several loadings.
MOST_HANGS = 2  # On a route that has not yet agreed once.


class Observer(Listener, Protocol):
    def loading(self) -> None: ...
    def understood(self, plan: CheckPlan) -> None: ...
    def started(self, tally: CheckTally) -> None: ...
    def progressed(self, tally: CheckTally) -> None: ...


def run_check(request: CheckRequest, observer: Observer) -> CheckTally:
    started, cpu_before = time.monotonic(), cpu_seconds()
    refuse_nesting(request.out, request.corpus)
    if request.corpus.exists():
        read_whole_corpus(request.corpus)
    ensure_writable(request.out, "run folder")
    signalled = Deadline(None)
    observer.loading()
    with Hosts(request.settings, lambda: signalled.passed(STOP_EVERYTHING)) as hosts:
        plan = make_check_plan(request, hosts)
        observer.understood(plan)
        tally, relations = CheckTally(plan), _relations(plan)
        with Judge(hosts, plan.primary, plan.others, request.workers) as judge:
            judge.demanded = request.required
            with stop_on_signals(signalled, tally), contextlib.suppress(OutOfTime):
                _load(plan, judge)
                taking_part = map(plan.label, (plan.primary, *judge.others))
                tally.verdicts = {label: collections.Counter() for label in taking_part}
                observer.started(tally)
                _Loop(tally, judge, observer, relations, signalled, started).run()
            if judge.twins.problem:
                tally.cautions.append(
                    "Noise could not be put into the model, so only gross differences count: "
                    + judge.twins.problem
                )
            tally.cpu_seconds = cpu_seconds() - cpu_before
    tally.seconds = time.monotonic() - started
    write_summaries(tally, page_content(tally))
    return tally


def _relations(plan: CheckPlan) -> list[Feature]:
    request, possible = plan.request, relations_of(plan.understood.interface)
    if both := request.required & request.unwanted:
        raise BadInput(f"--with and --without both name {listed(ordered(both))}")
    if foreign := request.required.difference(possible):
        raise BadInput(f"--with {listed(ordered(foreign))}: this model can have {listed(possible)}")
    return [
        r for r in possible if r in (request.required or possible) and r not in request.unwanted
    ]


def _load(plan: CheckPlan, judge: Judge) -> None:
    """A route that refuses the model is left out. One that crashes on it stays, as a finding."""
    for host, reason in judge.refusals(judge.others).items():
        plan.leave_out(host.route.name, reason.removeprefix("NotImplementedError: "))
        plan.unloaded.add(host.route.name)
        judge.others.remove(host)
        host.close()
    if plan.request.device is Device.GPU and not judge.others:
        raise no_gpu(plan.left_out, plan.request.emulated)


@attrs.define(eq=False)
class _Loop:
    tally: CheckTally
    judge: Judge
    observer: Observer
    relations: list[Feature]
    signalled: Deadline
    started: float
    _follow_ups: dict[Host, FollowUp] = attrs.field(factory=dict)

    def run(self) -> None:
        deadline = Deadline(self.tally.plan.request.duration)
        with contextlib.ExitStack() as stack:
            for host in (self.judge.primary, *self.judge.others):
                trial = Trial(self.judge, host, self.signalled.passed)
                follow_up = FollowUp(trial, self.tally, self.observer, deadline)
                self._follow_ups[host] = stack.enter_context(contextlib.closing(follow_up))
            self._run_cases(deadline)

    def _run_cases(self, deadline: Deadline) -> None:
        tally, request, schedule = self.tally, self.tally.plan.request, Schedule(self.tally.plan)
        for index in itertools.islice(itertools.count(), request.cases):
            if deadline.passed() or self.signalled.passed():
                break
            if tally.faults.total() >= MOST_HARNESS_FAULTS:
                tally.gave_up = f"it stopped after {MOST_HARNESS_FAULTS} harness faults"
            elif tally.dropped and not self.judge.others:
                tally.gave_up = "no route was left to compare"
            if tally.gave_up:
                break
            case = schedule.case(index, self._to_draw())
            try:
                self._take(*self._judged(case), index)
            except HarnessFault as fault:
                tally.faults[str(fault)] += 1
            tally.advance(time.monotonic() - self.started)
            self.observer.progressed(tally)

    def _to_draw(self) -> list[Feature | None]:
        """With one route, a case without a relation would be compared with nothing."""
        holding = [r for r in self.relations if r not in self.tally.not_holding]
        plain = self.judge.others and not self.tally.plan.request.required
        return [*holding, *[None] * (len(holding) if plain else 0)] or [None]

    def _judged(self, case: UserCase) -> tuple[UserCase, Judgement]:
        """A stream that outgrows the model's room is judged as far as it goes."""
        judged = self.judge.judge(case)
        primary = judged.outcomes[self.judge.primary]
        if primary.verdict is Verdict.UNSUPPORTED and (primary.step or 0) > 1:
            self.tally.cut_short += 1
            self.tally.first_refusal = self.tally.first_refusal or primary.message
            case = case.with_calls(range(primary.step or 0))
            return case, self.judge.judge(case)
        return case, judged

    def _take(self, case: UserCase, judged: Judgement, index: int) -> None:
        tally, primary = self.tally, judged.outcomes[self.judge.primary]
        for host, outcome in judged.outcomes.items():
            tally.verdicts[tally.plan.label(host)][outcome.verdict] += 1
            relations = frozenset([case.relation] if case.relation and not judged.missed else [])
            tally.coverage.count(tally.plan.label(host), outcome.verdict, relations)
            tally.compared[tally.plan.label(host)] |= judged.judged.get(host, set())
        if primary.verdict is Verdict.UNSUPPORTED:
            tally.refused += 1
            tally.first_refusal = tally.first_refusal or primary.message
            return
        tally.cases += 1
        tally.note(case, judged)
        tally.nearest = max(tally.nearest, judged.nearest)
        tally.first_result = tally.first_result or time.monotonic() - self.started
        if case.relation and judged.missed:
            tally.not_holding[case.relation] = judged.missed
            del tally.relations[case.relation]
        elif case.relation:
            tally.relations[case.relation] += 1
        # Following one failure up restarts processes, so each history is taken first.
        failures = {
            host: Failing(case, outcome).after(host.history.before_last)
            for host, outcome in judged.outcomes.items()
            if outcome.verdict.is_failure
        }
        found: dict[Hashable, Finding | None] = {}
        for host, failing in failures.items():
            # What fails in float32 does with the runtime's defaults too. And the choice of kernels
            # has no part in a promise that a runtime breaks with each of them.
            route, outcome = host.route, failing.outcome
            same: Hashable = (route.in_float32 or route.name, outcome.verdict)
            if outcome.wrong is Wrong.INCONSISTENT:
                same = tuple(stage.name for stage in route.like.stages[1:])
            if finding := found.get(same):
                finding.routes[tally.plan.label(host)] += 1
                finding.presumed += 1
            else:
                finding = found[same] = self._follow_ups[host].take(failing, index)
            if finding and host in self.judge.others:
                self._drop_if_hopeless(host, failing.outcome)

    def _drop_if_hopeless(self, host: Host, outcome: Outcome) -> None:
        """It would only die or hang again, and each time cost a loading or a timeout."""
        label = self.tally.plan.label(host)
        counts = +self.tally.verdicts[label]
        if outcome.step is None:
            self.tally.dropped[label] = f"loading the model ends in a {outcome.verdict}"
        elif counts[Verdict.TIMEOUT] >= MOST_HANGS and not counts[Verdict.AGREE]:
            self.tally.dropped[label] = f"it hung in {MOST_HANGS} cases, and agreed in none"
        else:
            return
        self.judge.others.remove(host)
