"""Several runs as one: their counts added up, and each new bug stored once."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path

from seqfuzz.fuzz.bookkeeping.counts import Moment
from seqfuzz.fuzz.bookkeeping.options import refuse_nesting
from seqfuzz.fuzz.campaign.checkpoint import CHECKPOINT, EarlierRun, read_checkpoint, read_run
from seqfuzz.fuzz.campaign.job import Shard
from seqfuzz.fuzz.campaign.plan import Plan, Request
from seqfuzz.fuzz.campaign.scheduling.backlog import Backlog
from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.ledger import Findings
from seqfuzz.fuzz.report.summaries import write_summaries
from seqfuzz.fuzz.store.atomic import ensure_writable
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.strategies.text import listed


def merge_runs(folders: Sequence[Path], corpus: Path, out: Path) -> Tally:
    runs = [read_run(folder, read_checkpoint(folder)) for folder in _run_folders(folders)]
    _refuse_misfits(runs, out)
    refuse_nesting(out, corpus)
    ensure_writable(corpus, "corpus")
    ensure_writable(out, "run folder")
    tally = Tally(_plan_of(runs, corpus, out), Findings(corpus))
    for run in runs:
        checkpoint = run.checkpoint
        tally.add(checkpoint.tally, run.new)
        tally.faults.update(checkpoint.closing_faults)
        backlog = Backlog(run.folder, run.drawing.device)
        tally.faults.update(backlog.restore(checkpoint.backlog))
        tally.unconfirmed += backlog.unconfirmed
        if not checkpoint.has_ended:
            tally.interrupted = True
            tally.notice(f"{run.folder} did not run to its end")
    tally.faults.update(_missing_shards(runs))
    tally.seconds = max(run.checkpoint.tally.seconds for run in runs)
    tally.timeline = _joint_timeline(runs, tally.now)
    write_summaries(tally)
    return tally


def _run_folders(given: Sequence[Path]) -> Iterator[Path]:
    """CI systems unpack each job's files into a folder of its own."""
    for folder in given:
        inside = [] if (folder / CHECKPOINT).exists() else sorted(folder.rglob(CHECKPOINT))
        yield from [path.parent for path in inside] or [folder]


def _refuse_misfits(runs: Sequence[EarlierRun], out: Path) -> None:
    first, seen = runs[0], dict[object, Path]()
    for run in runs:
        if run.folder.resolve() == out.resolve():
            raise BadInput(f"--out would overwrite {run.folder}. Choose another.")
        for flag, field in (
            ("--device", "device"),
            ("--emulate", "emulated"),
            ("--with", "required"),
            ("--without", "unwanted"),
            ("--setting", "pinned"),
        ):
            if getattr(run.drawing, field) != getattr(first.drawing, field):
                raise BadInput(
                    f"{first.folder} and {run.folder} differ in {flag}, so their counts do not add "
                    "up. Merge them one at a time, into the same corpus."
                )
        for route in run.checkpoint.tally.routes:
            key = (run.drawing.seed, run.checkpoint.terms.shard, route)
            if key in seen:
                raise BadInput(
                    f"{seen[key]} and {run.folder} ran the same cases on {route}. Name one of them."
                )
            seen[key] = run.folder


def _plan_of(runs: Sequence[EarlierRun], corpus: Path, out: Path) -> Plan:
    drawing, terms = runs[0].drawing, runs[0].checkpoint.terms
    ran = {name for run in runs for name in run.checkpoint.tally.routes}
    routes = [route for name, route in ROUTES.items() if name in ran]
    request = Request(
        routes={r: any(run.checkpoint.terms.routes.get(r.name) for run in runs) for r in routes},
        seed=drawing.seed,
        device=drawing.device,
        emulated=drawing.emulated,
        required=drawing.required,
        unwanted=drawing.unwanted,
        pinned=drawing.pinned,
        steer=terms.steer,
        corpus=corpus,
        out=out,
    )
    reasons = (item for run in runs for item in run.checkpoint.left_out.items())
    return Plan(request, dict.fromkeys(routes), {n: why for n, why in reasons if n not in ran})


def _missing_shards(runs: Sequence[EarlierRun]) -> Iterator[str]:
    """A job that died must not leave the others looking like the whole."""
    shards = {run.checkpoint.terms.shard for run in runs}
    for count in sorted({shard.count for shard in shards}):
        wanted = (Shard(number, count) for number in range(1, count + 1))
        if missing := [str(shard) for shard in wanted if shard not in shards]:
            yield f"no run folder was given for shard {listed(missing)}"


def _joint_timeline(runs: Sequence[EarlierRun], last: Moment) -> list[Moment]:
    """As if they began together. Runs meet the same bugs, so the one that met most counts."""
    latest: dict[int, Moment] = collections.defaultdict(lambda: Moment(0, 0, 0, 0))
    moments = [
        (i, moment) for i, run in enumerate(runs) for moment in run.checkpoint.tally.timeline
    ]
    joint = []
    for position, moment in sorted(moments, key=lambda item: item[1].seconds):
        latest[position], now = moment, latest.values()
        new, known = max(m.new for m in now), max(m.known for m in now)
        cases = sum(m.cases for m in now)
        joint.append(Moment(moment.seconds, cases, min(new, last.new), min(known, last.known)))
    return joint[:: len(runs)]
