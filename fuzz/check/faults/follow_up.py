"""From each failure on one route to the finding that it is a hit of."""

import itertools
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Protocol

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import Deadline
from seqfuzz.fuzz.check.faults.failing import Failing, Trial, storable
from seqfuzz.fuzz.check.faults.fault import Fault, Traced, trace
from seqfuzz.fuzz.check.faults.filing import Unstorable, file_entry
from seqfuzz.fuzz.check.faults.locate import Place
from seqfuzz.fuzz.check.faults.older import Older
from seqfuzz.fuzz.check.faults.remainder import Remainder, Remedies
from seqfuzz.fuzz.check.faults.write_up import WriteUp
from seqfuzz.fuzz.check.progress import CheckTally
from seqfuzz.fuzz.findings.hits import Presumptions
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.installation.model_files import for_storing, with_paths
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.conditions import HISTORY, conditions_of

WRITE_UP_SECONDS = 300  # For one finding. The clock of --duration does not cut it short.


class Listener(Protocol):
    def investigating(self, route: str, failing: Failing) -> None: ...
    def found(self, finding: Finding, tally: CheckTally) -> None: ...


@attrs.define(eq=False)
class FollowUp:
    whole: Trial  # It must hurry once the user has asked to stop.
    tally: CheckTally
    listener: Listener
    deadline: Deadline
    _findings: dict[Fault, str] = attrs.field(factory=dict)
    # For each kind of failure, the faults that it has turned out to be.
    _leads_to: dict[Hashable, list[Fault]] = attrs.field(factory=dict)
    _unrepeated: set[Hashable] = attrs.field(factory=set)
    _presumptions: Presumptions = attrs.field(factory=Presumptions)
    _places: dict[bytes, Place] = attrs.field(factory=dict)
    _remedies: Remedies = attrs.field(factory=Remedies)
    _remainder: Remainder | None = None

    @property
    def label(self) -> str:
        return self.tally.plan.label(self.whole.subject)

    def close(self) -> None:
        if self._remainder:
            self._remainder.restart()

    def take(self, failing: Failing, index: int) -> Finding | None:
        """Return the finding that the failure belongs to."""
        accounted = self._account(self.whole, failing, index)
        if failing.outcome.step is not None and failing.outcome.verdict is not Verdict.TIMEOUT:
            self._look_beyond(attrs.evolve(failing.case, relation=None, history=()), index)
        return accounted

    def _look_beyond(self, case: UserCase, index: int) -> None:
        """Run the case without the faults found so far, for as long as that shows another."""
        tried, whole = Remedies(), self.whole
        while (remedies := self._remedies) != tried and not whole.must_hurry():
            if self._remainder is None or self._remainder.remedies != remedies:
                self.close()
                self._remainder = Remainder(whole.judge, whole.subject, remedies=remedies)
            try:
                if (outcome := self._remainder.outcome(case)).verdict.is_failure:
                    self._account(self._remainder, Failing(case, outcome), index)
            except (HarnessFault, *editing.REFUSALS) as error:
                self.tally.hidden.setdefault(self.label, str(error))
            tried = remedies

    def _account(self, trial: Trial, failing: Failing, index: int) -> Finding | None:
        outcome, remedies = failing.outcome, getattr(trial, "remedies", Remedies())
        relation = failing.case.relation if outcome.wrong is Wrong.INCONSISTENT else None
        kind = (remedies.dropped, remedies.removed, failing.symptom, outcome.tensor, relation)
        presumed = self._presumed(trial, failing, self._leads_to.setdefault(kind, []))
        # Narrowing a hang down again would cost many timeouts.
        skipped = presumed and outcome.verdict is Verdict.TIMEOUT
        # What did not repeat is tried again as seldom as a presumed hit is.
        is_fresh = not presumed and kind not in self._unrepeated
        is_due = is_fresh or (not skipped and self._presumptions.is_due((kind, presumed)))
        fault = self._investigate(trial, failing, index, presumed) if is_due else None
        if fault and fault not in self._leads_to[kind]:
            self._leads_to[kind].append(fault)
        if is_due and not presumed:
            (self._unrepeated.discard if fault else self._unrepeated.add)(kind)
        if not (hit := fault or presumed):
            return None
        finding = self.tally.findings[self._findings[hit]]
        finding.routes[self.label] += 1
        finding.presumed += fault is None
        if HISTORY in hit.conditions:  # Or it would fail from now on, and show nothing else.
            trial.restart()
        return finding

    def _presumed(self, trial: Trial, failing: Failing, faults: list[Fault]) -> Fault | None:
        """A fault whose conditions the case meets. That orders the work, and proves nothing."""
        met = conditions_of(failing.case)
        for fault in sorted(faults, key=lambda fault: -len(fault.conditions)):
            if fault.conditions <= met and not (
                HISTORY in fault.conditions and trial.again(failing.after(()))
            ):
                return fault
        return None

    def _investigate(
        self, trial: Trial, failing: Failing, index: int, presumed: Fault | None
    ) -> Fault | None:
        tally, path = self.tally, self._keep(failing, index)
        if not presumed:
            self.listener.investigating(self.label, failing)
        tally.unconfirmed.append(path)
        hurried = attrs.evolve(trial, must_hurry=self._patience(within_duration=bool(presumed)))
        if (confirmed := hurried.confirmed(failing)) is None:
            return None
        traced = trace(hurried, confirmed, self._places)
        is_known = traced.fault in self._findings
        if presumed and not is_known and not traced.finished:
            tally.unconfirmed.remove(path)
            return None
        if not is_known:
            patient = self._patience(within_duration=False) if presumed else hurried.must_hurry
            try:
                self._write_up(attrs.evolve(trial, must_hurry=patient), traced)
            except Unstorable as error:
                tally.cautions.append(f"{path} repeats, but no entry can hold it: {error}")
                return None
        tally.unconfirmed.remove(path)
        if traced.cut and traced.fault.place and traced.fault.place.kind:
            self._remedies = self._remedies.and_for(traced.cut, traced.fault.place)
            tally.nodes[self._findings[traced.fault]][traced.cut.node_words] = None
        return traced.fault

    def _patience(self, within_duration: bool) -> Callable[[], bool]:
        limits = [Deadline(WRITE_UP_SECONDS), *[self.deadline] * within_duration]
        return lambda: self.whole.must_hurry() or any(limit.passed() for limit in limits)

    def _keep(self, failing: Failing, index: int) -> Path:
        """The evidence, with the calls before it."""
        host, plan = self.whole.subject, self.tally.plan
        stem, folder = f"{index}-{self.label.replace('/', '_')}", plan.request.out / "failures"
        paths = (folder / f"{stem}{f'-{n}' if n else ''}.json" for n in itertools.count())
        path = next(path for path in paths if not path.exists())
        stored = with_paths(failing.case, for_storing)
        where = {"route": host.route.name, "device": host.device, "gpu": plan.gpus.get(host)}
        write_document(path, {**where, "failure": storable(failing.outcome), "case": stored})
        return path

    def _write_up(self, trial: Trial, traced: Traced) -> None:
        tally, plan = self.tally, self.tally.plan
        written = WriteUp(trial, traced, plan.gpus.get(trial.subject), plan.request).run()
        whole = attrs.evolve(self.whole, must_hurry=trial.must_hurry)
        older = Older(whole, traced, written.entry, written.scope, tally.findings)
        finding = file_entry(written.entry, plan.request.corpus, older.find)
        identifier = self._findings[traced.fault] = finding.entry.id
        if problem := traced.problem or written.problem:
            tally.cautions.append(f"{identifier} was not fully narrowed down: {problem}")
        if identifier not in tally.findings:
            tally.findings[identifier], tally.files[identifier] = finding, written.files
            tally.nodes[identifier] = dict.fromkeys([traced.cut.node_words] if traced.cut else [])
            self.listener.found(finding, tally)
