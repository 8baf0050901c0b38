"""The loop of a check: draw, judge, and follow up each new kind of failure."""

import collections
import contextlib
import itertools
import time
from typing import Protocol

import attrs

from seqfuzz.fuzz.atomic import ensure_writable
from seqfuzz.fuzz.check.failing import Failing, Trial, storable
from seqfuzz.fuzz.check.plan import CheckPlan, CheckRequest, make_check_plan
from seqfuzz.fuzz.check.sources import for_storing
from seqfuzz.fuzz.check.tally import CheckTally
from seqfuzz.fuzz.check.write_up import WriteUp, Written
from seqfuzz.fuzz.deadline import STOP_EVERYTHING, Deadline, stop_on_signals
from seqfuzz.fuzz.documents import write_document
from seqfuzz.fuzz.entry import Status
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.ledger import Finding, read_whole_corpus
from seqfuzz.fuzz.lanes import cpu_seconds
from seqfuzz.fuzz.plan import no_gpu, refuse_nesting
from seqfuzz.fuzz.store import Index, load_entry, locked, new_path, update_entry
from seqfuzz.fuzz.summaries import write_summaries
from seqfuzz.fuzz.text import listed
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.supplied.hosts import Host, Hosts
from seqfuzz.oracles.supplied.judge import Judge, Judgement
from seqfuzz.oracles.verdict import HarnessFault, Verdict
from seqfuzz.oracles.zygote import OutOfTime
from seqfuzz.strategies.features import Feature, ordered
from seqfuzz.strategies.given import KeyedDraws
from seqfuzz.strategies.supplied.case import SuppliedCase, relations_of
from seqfuzz.strategies.supplied.drawing import first_case, supplied_cases

WRITE_UP_SECONDS = 300  # For one finding. The clock of --duration does not cut it short.
MOST_TROUBLES = 10  # Harness faults and unconfirmed failures. Each costs several loadings.


class Observer(Protocol):
    def understood(self, plan: CheckPlan) -> None: ...
    def started(self, tally: CheckTally) -> None: ...
    def progressed(self, tally: CheckTally) -> None: ...
    def investigating(self, route: str, failing: Failing) -> None: ...
    def found(self, finding: Finding, tally: CheckTally) -> None: ...


def run_check(request: CheckRequest, observer: Observer) -> CheckTally:
    started, cpu_before = time.monotonic(), cpu_seconds()
    refuse_nesting(request.out, request.corpus)
    if request.corpus.exists():
        read_whole_corpus(request.corpus)
    ensure_writable(request.out, "run folder")
    signalled = Deadline(None)
    with Hosts(request.settings, lambda: signalled.passed(STOP_EVERYTHING)) as hosts:
        plan = make_check_plan(request, hosts)
        observer.understood(plan)
        tally, relations = CheckTally(plan), _relations(plan)
        with Judge(hosts, plan.home, plan.others, request.workers) as judge:
            judge.demanded = request.required
            with stop_on_signals(signalled, tally), contextlib.suppress(OutOfTime):
                _load(plan, judge)
                taking_part = map(plan.label, (plan.home, *judge.others))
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
    write_summaries(tally)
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
    # For each kind of failure that was followed up, its finding, or "" if it did not repeat.
    _met: dict[object, str] = attrs.field(factory=dict)

    def run(self) -> None:
        tally, request = self.tally, self.tally.plan.request
        deadline, draws, drawn_for = Deadline(request.duration), None, None
        for index in itertools.islice(itertools.count(), request.cases):
            troubles = tally.faults.total() + len(tally.unconfirmed)
            if deadline.passed() or self.signalled.passed() or troubles >= MOST_TROUBLES:
                break
            if (relations := self._to_draw()) != drawn_for or draws is None:
                draws, drawn_for = self._draws(relations), relations
            case = self._first() if index == 0 else draws.draw(f"{request.seed}/{index}")
            assert case is not None
            try:
                self._take(case, self.judge.judge(case), index)
            except HarnessFault as fault:
                tally.faults[str(fault)] += 1
            tally.advance(time.monotonic() - self.started)
            self.observer.progressed(tally)

    def _to_draw(self) -> list[Feature | None]:
        """With one route, a case without a relation would be compared with nothing."""
        holding = [r for r in self.relations if r not in self.tally.not_holding]
        plain = self.judge.others and not self.tally.plan.request.required
        return [*holding, *[None] * (len(holding) if plain else 0)] or [None]

    def _draws(self, relations: list[Feature | None]) -> KeyedDraws[SuppliedCase]:
        loading, samples = self.judge.home.loading, self.tally.plan.understood.samples
        return KeyedDraws(supplied_cases(loading.source, loading.interface, relations, samples))

    def _first(self) -> SuppliedCase:
        loading, samples = self.judge.home.loading, self.tally.plan.understood.samples
        case = first_case(loading.source, loading.interface, samples)
        return attrs.evolve(case, relation=self._to_draw()[-1])

    def _take(self, case: SuppliedCase, judged: Judgement, index: int) -> None:
        tally, home = self.tally, judged.outcomes[self.judge.home]
        for host, outcome in judged.outcomes.items():
            tally.verdicts[tally.plan.label(host)][outcome.verdict] += 1
            relations = frozenset([case.relation] if case.relation and not judged.missed else [])
            tally.coverage.count(tally.plan.label(host), outcome.verdict, relations)
        if home.verdict is Verdict.UNSUPPORTED:
            tally.refused += 1
            tally.first_refusal = tally.first_refusal or home.message
            return
        tally.cases += 1
        tally.nearest = max(tally.nearest, judged.nearest)
        tally.first_result = tally.first_result or time.monotonic() - self.started
        if case.relation and judged.missed:
            tally.not_holding[case.relation] = judged.missed
            del tally.relations[case.relation]
        elif case.relation:
            tally.relations[case.relation] += 1
        for host, outcome in judged.outcomes.items():
            if outcome.verdict.is_failure:
                self._follow_up(host, Failing(case, outcome), index)

    def _follow_up(self, host: Host, failing: Failing, index: int) -> None:
        tally, label = self.tally, self.tally.plan.label(host)
        kind = (host, failing.symptom, failing.outcome.tensor)
        if not self._met.get(kind):
            self._met[kind] = self._investigate(host, failing, f"{index}-{label}")
        if self._met[kind]:
            tally.findings[self._met[kind]].routes[label] += 1
        # It would only die or hang again, and each time cost a loading.
        if self._met[kind] and failing.outcome.step is None and host in self.judge.others:
            self.judge.others.remove(host)

    def _investigate(self, host: Host, failing: Failing, label: str) -> str:
        tally, request = self.tally, self.tally.plan.request
        path = request.out / "failures" / f"{label.replace('/', '_')}.json"
        stored = attrs.evolve(failing.case, source=for_storing(failing.case.source))
        where = {"route": host.route.name, "device": host.device, "gpu": tally.plan.gpus.get(host)}
        write_document(path, {**where, "failure": storable(failing.outcome), "case": stored})
        self.observer.investigating(tally.plan.label(host), failing)
        patience = Deadline(WRITE_UP_SECONDS)
        trial = Trial(self.judge, host, lambda: patience.passed() or self.signalled.passed())
        tally.unconfirmed.append(path)
        if (confirmed := trial.confirmed(failing)) is None:
            return ""
        tally.unconfirmed.pop()
        models = request.corpus / "models" if request.anonymise else None
        written = WriteUp(trial, confirmed, tally.plan.gpus, request.out, models).run()
        identifier = written.entry.id
        if written.problem:
            tally.cautions.append(f"{identifier} was not fully narrowed down: {written.problem}")
        if identifier not in tally.findings:
            tally.findings[identifier] = self._store(written)
            tally.nodes[identifier], tally.files[identifier] = written.node, written.files
            self.observer.found(tally.findings[identifier], tally)
        return identifier

    def _store(self, written: Written) -> Finding:
        entry, corpus = written.entry, self.tally.plan.request.corpus
        ensure_writable(corpus, "corpus")
        with locked(corpus):
            known = [
                p for p, fields in Index(corpus).fields.items() if fields.get("id") == entry.id
            ]
            if not known:
                write_document(path := new_path(corpus, entry), entry)
                return Finding(entry, path, new=True)
        old = load_entry(known[0])
        if not old.shrunk and entry.shrunk:
            old = update_entry(known[0], entry.with_triage_of)
        is_back = old.status is Status.FIXED and not old.affects(entry.versions)
        return Finding(old, known[0], new=is_back)
