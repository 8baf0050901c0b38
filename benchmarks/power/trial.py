"""One campaign on one subject, watched until its faults are found or its time is up."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import attrs

from benchmarks.power.effect import is_planted_failure
from benchmarks.power.subjects import Subject
from seqfuzz.fuzz.bookkeeping.deadline import cpu_seconds
from seqfuzz.fuzz.campaign.plan import Request
from seqfuzz.fuzz.campaign.run import run_campaign
from seqfuzz.fuzz.campaign.steering.recipes import Steer
from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.store.corpus import BUNDLED, load_corpus
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.data.case import flat_values
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

LOOK_EVERY = 0.5  # Seconds. Adding up the processes' CPU time costs milliseconds.
FURTHER_SECONDS = 15  # After a planted fault's first entry, in which it may get a second one.


@attrs.frozen
class Result:
    fault: str
    seconds: float | None = None  # CPU time up to its first failing case. None is not found.
    shrinking: float = 0  # The part of that which went to other bugs' entries.
    cases: int = 0
    size: str = ""
    entries: int = 0


@attrs.define
class _Watcher:
    subject: Subject
    settings: WorkerSettings
    further: float
    sightings: list[tuple[Entry, Result]] = attrs.field(factory=list)
    _known: dict[str, Entry] = attrs.field(factory=dict)
    _began: Result | None = None  # Of the failure that is being shrunk.
    _shrinking: float = 0
    _looked: float = 0
    _stop_at: float = 0
    _own: float = 0  # What watching has cost.

    def started(self, tally: Tally) -> None:
        self._stop_at = self.subject.seconds
        before = cpu_seconds()
        if self.subject.entries:
            self._known = {entry.id: entry for entry in load_corpus([BUNDLED]).entries.values()}
        self._own += cpu_seconds() - before

    def _now(self) -> float:
        return cpu_seconds() - self._own

    def progressed(self, tally: Tally) -> None:
        if tally.shrinking:
            self._began = self._began or Result("", self._now(), self._shrinking, tally.cases)
        elif self._began:
            self._shrinking += self._now() - (self._began.seconds or 0)
            self._began = None
        elif time.monotonic() - self._looked > LOOK_EVERY and not tally.interrupted:
            self._looked = time.monotonic()
            if self._now() >= self._stop_at:
                os.kill(os.getpid(), signal.SIGTERM)

    def found(self, finding: Finding) -> None:
        before, entry = cpu_seconds(), finding.entry
        if entry.status is not Status.NEW:
            return
        faults = [fault for fault in self.subject.faults if self._is_of(entry, fault)]
        self._own += cpu_seconds() - before
        first = len({seen.fault for _, seen in self.sightings}) < len(self.subject.faults)
        for fault in faults if self._began else ():
            assert self._began is not None
            self.sightings.append((entry, attrs.evolve(self._began, fault=fault)))
        if first and len({seen.fault for _, seen in self.sightings}) == len(self.subject.faults):
            self._stop_at = self._now() + self.further

    def _is_of(self, entry: Entry, fault: str) -> bool:
        if not self.subject.planted:
            forms = [k for k in self._known.values() if fault in (k.id, k.duplicate_of)]
            return any(is_same_bug(form, entry) for form in forms)
        target = Target(ROUTES[entry.route])
        with Runner(WorkerSettings()) as runner:
            clean = runner.observe(entry.drawn, target)
        if not (self.subject.inside and clean.outcome.verdict.is_failure):
            return not clean.outcome.verdict.is_failure
        with Runner(self.settings) as runner:
            return is_planted_failure(runner.observe(entry.drawn, target), clean)


def is_same_bug(known: Entry, found: Entry) -> bool:
    """Whichever stage got the blame. An error is known by its words."""
    if known.diagnosis and found.diagnosis and known.diagnosis.name == found.diagnosis.name:
        return known.features - {F.STATEFUL} <= features_of(found.drawn)
    symptom = Symptom.of(found.failure)
    if symptom.continues(Symptom.of(known.failure)):
        return bool(symptom.error) or known.features <= found.features
    return symptom.verdict in known.also and known.features <= found.features


def run_trial(subject: Subject, seed: int, steer: frozenset[Steer], further: bool) -> list[Result]:
    """It needs a process of its own, whose CPU time is the measure."""
    with tempfile.TemporaryDirectory() as scratch, subject.settings() as settings:
        watcher = _Watcher(subject, settings, FURTHER_SECONDS * (further and bool(subject.planted)))
        corpus = Path(scratch, "corpus")
        if subject.planted:  # So that the time does not go to the runtime's own bugs.
            shutil.copytree(BUNDLED, corpus)
        routes = {ROUTES[subject.route]: True}
        out = Path(scratch, "run")
        request = Request(
            routes=routes,
            seed=seed,
            corpus=corpus,
            out=out,
            settings=settings,
            steer=steer,
            duration=subject.seconds if subject.is_timed else None,
        )
        tally = run_campaign(request, watcher)
    if tally.faults:
        raise RuntimeError(f"a harness fault spoilt the trial: {next(iter(tally.faults))}")
    kept = {finding.entry.id for finding in tally.findings.hit if finding.entry.shrunk}
    return [_result(fault, watcher.sightings, kept, subject.seconds) for fault in subject.faults]


def _result(
    fault: str, sightings: list[tuple[Entry, Result]], kept: set[str], limit: float
) -> Result:
    ours = [(entry, seen) for entry, seen in sightings if seen.fault == fault]
    if not ours or (ours[0][1].seconds or 0) > limit:
        return Result(fault)
    stored = [entry for entry, _ in ours if entry.id in kept] or [ours[0][0]]
    case = stored[0].drawn
    size = f"{len(case.model.blocks)}/{len(case.script)}/{flat_values(case).size}"
    return attrs.evolve(ours[0][1], size=size, entries=len(stored))
