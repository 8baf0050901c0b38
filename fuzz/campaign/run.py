"""A campaign from its start to its summary: its lanes, its run folder and its checkpoints."""

import contextlib
import time
from collections.abc import Iterator

import attrs

from seqfuzz.fuzz.bookkeeping.deadline import Deadline, cpu_seconds, stop_on_signals
from seqfuzz.fuzz.campaign.checkpoint import (
    Checkpoint,
    CheckpointWriter,
    EarlierRun,
    Terms,
    sole_use_of,
)
from seqfuzz.fuzz.campaign.coordinator import Coordinator, Observer
from seqfuzz.fuzz.campaign.journal import Drawing, Journal, drawing_versions
from seqfuzz.fuzz.campaign.lane import Setting
from seqfuzz.fuzz.campaign.lane_pool import Lanes, LocalLanes
from seqfuzz.fuzz.campaign.plan import Plan, Request, check_request, make_plan
from seqfuzz.fuzz.campaign.scheduling.backlog import Backlog
from seqfuzz.fuzz.campaign.scheduling.dispatch import Dispatcher
from seqfuzz.fuzz.campaign.steering.recipes import StartingCorpus, Steer
from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.findings.ledger import Findings
from seqfuzz.fuzz.report.summaries import write_summaries
from seqfuzz.fuzz.store.atomic import ensure_writable
from seqfuzz.fuzz.store.documents import write_document
from seqfuzz.oracles.process.meter import Meter
from seqfuzz.oracles.process.shortage import is_disk_full, require_space

CHECKPOINT_SECONDS = 10.0
_OTHER_VERSIONS = (
    "that run had another version of seqfuzz, Hypothesis or numpy, so its seed may give other cases"
)


def run_campaign(request: Request, observer: Observer, earlier: EarlierRun | None = None) -> Tally:
    """With an earlier run, this goes on with it. The duration then counts from that one's start."""
    clocks = _Clocks(earlier)
    deadline = Deadline(request.duration and request.duration - clocks.seconds)
    check_request(request)
    findings = Findings(request.corpus)
    drawing = earlier.drawing if earlier else _drawing(request, findings)
    with contextlib.ExitStack() as stack:
        plan, lanes = stack.enter_context(_lanes(request, drawing.starting, deadline))
        ensure_writable(request.corpus, "corpus")
        ensure_writable(request.out, "run folder")
        stack.enter_context(sole_use_of(request.out))
        tally = Tally(plan, findings)
        if (
            source := earlier or request.repeat
        ) and source.drawing.drawn_with != drawing_versions():
            tally.notice(_OTHER_VERSIONS)
        stack.enter_context(stop_on_signals(deadline, tally))
        journal = stack.enter_context(_journal(request, drawing, earlier))
        dispatcher = Dispatcher(plan, drawing.starting, journal)
        backlog = Backlog(request.out, request.device)
        if earlier:
            _restore(earlier, tally, dispatcher, backlog)
        coordinator = Coordinator(tally, observer, deadline, lanes, dispatcher, backlog)
        campaign = _Campaign(coordinator, journal, clocks, CheckpointWriter(request.out))
        with _stopping_at_a_full_disk(tally):
            campaign.run()
        campaign.update_tally()
    with _stopping_at_a_full_disk(tally):
        write_summaries(tally)
    return tally


class _Clocks:
    def __init__(self, earlier: EarlierRun | None) -> None:
        before = earlier and earlier.checkpoint.tally
        self._started = time.monotonic() - (before.seconds if before else 0)
        self._cpu_started = cpu_seconds() - (before.cpu_seconds if before else 0)
        self.meter = Meter()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def cpu_seconds(self) -> float:
        return cpu_seconds() - self._cpu_started


@attrs.frozen
class _Campaign:
    coordinator: Coordinator
    journal: Journal
    clocks: _Clocks
    writer: CheckpointWriter

    def run(self) -> None:
        coordinator, tally = self.coordinator, self.coordinator.tally
        self._save()
        write_document(tally.plan.request.out / "run.json", tally.as_json())
        coordinator.observer.started(tally)
        self.clocks.meter.take()  # Starting up is not transport.
        saved_at = tally.seconds
        while coordinator.step():
            tally.advance(self.clocks.seconds)
            coordinator.observer.progressed(tally)
            if coordinator.must_save or tally.seconds - saved_at >= CHECKPOINT_SECONDS:
                tally.count_time(self.clocks.meter.take())
                self._save()
                coordinator.must_save, saved_at = False, tally.seconds
        tally.count_time(self.clocks.meter.take())
        faults = coordinator.closing_faults()
        self._save(has_ended=not tally.interrupted, closing_faults=tuple(faults))
        tally.faults.update(faults)

    def update_tally(self) -> None:
        tally = self.coordinator.tally
        tally.advance(self.clocks.seconds)
        tally.cpu_seconds = self.clocks.cpu_seconds + self.coordinator.lanes.cpu_seconds()
        tally.unconfirmed = self.coordinator.backlog.unconfirmed
        tally.has_backlog = bool(self.coordinator.backlog.waiting) or any(
            finding.new and not finding.entry.shrunk for finding in tally.found
        )

    def _save(self, has_ended: bool = False, closing_faults: tuple[str, ...] = ()) -> None:
        coordinator, tally = self.coordinator, self.coordinator.tally
        request = tally.plan.request
        self.update_tally()
        checkpoint = Checkpoint(
            terms=Terms.of(request),
            tally=tally.save(),
            dispatch=coordinator.dispatcher.save(),
            backlog=coordinator.backlog.save(),
            journal_bytes=self.journal.make_durable(),
            left_out=tally.plan.left_out,
            has_ended=has_ended,
            closing_faults=closing_faults,
        )
        self.writer.write(checkpoint, tally)
        coordinator.backlog.sweep()
        for folder in () if has_ended else (request.out, request.corpus):
            require_space(folder)  # While there is still room for the summaries.


@contextlib.contextmanager
def _stopping_at_a_full_disk(tally: Tally) -> Iterator[None]:
    """No checkpoint follows, since the write that failed may have left the counts half done."""
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise
        tally.full_disk = tally.full_disk or str(error.filename or tally.plan.request.out)
        tally.interrupted = True


def _drawing(request: Request, findings: Findings) -> Drawing:
    if request.repeat:
        return attrs.evolve(request.repeat.drawing, drawn_with=drawing_versions())
    starting = (
        StartingCorpus.of(findings.entries) if Steer.CORPUS in request.steer else StartingCorpus()
    )
    filters = (request.required, request.unwanted)
    return Drawing(
        request.seed,
        request.device,
        *filters,
        starting.triggers,
        request.emulated,
        drawing_versions(),
        request.pinned,
    )


@contextlib.contextmanager
def _lanes(
    request: Request, starting: StartingCorpus, deadline: Deadline
) -> Iterator[tuple[Plan, Lanes]]:
    if request.launch.scheduler:
        from seqfuzz.fuzz.campaign.cluster.remote_pool import ClusterLanes  # Dask is an extra.

        with ClusterLanes(request, starting, deadline) as cluster:
            yield cluster.make_plan(), cluster
    else:
        plan = make_plan(request)
        with LocalLanes(Setting(plan, starting, deadline), request.workers) as lanes:
            yield plan, lanes


def _journal(request: Request, drawing: Drawing, earlier: EarlierRun | None) -> Journal:
    if earlier:
        return Journal(request.out, kept=earlier.checkpoint.journal_bytes)
    journal = Journal.begin(request.out, drawing)
    for job in request.repeat.jobs if request.repeat else ():
        journal.note(job)
    return journal


def _restore(earlier: EarlierRun, tally: Tally, dispatcher: Dispatcher, backlog: Backlog) -> None:
    checkpoint = earlier.checkpoint
    tally.add(checkpoint.tally, earlier.new)
    tally.timeline = list(checkpoint.tally.timeline) or tally.timeline
    dispatcher.restore(checkpoint.dispatch)
    duration = tally.plan.request.duration
    if duration and duration <= checkpoint.tally.seconds:
        tally.notice("its time was up already, and --duration gives it more")
    for problem in backlog.restore(checkpoint.backlog):
        tally.count_fault(problem)
