"""Starting up, more workers, and larger cases."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from benchmarks.speed.campaigns import ORT, campaign
from seqfuzz.fuzz.campaign.plan import Request
from seqfuzz.fuzz.campaign.run import run_campaign
from seqfuzz.fuzz.campaign.tally import Tally
from seqfuzz.fuzz.findings.ledger import Finding
from seqfuzz.fuzz.store.corpus import BUNDLED
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.strategies.data.case import BATCH, TIME, Case
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import CELLS, F
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import MIXERS

MANY_WORKERS = 64
WARM_UP_SECONDS = 10


def start() -> Iterator[str]:
    def median_seconds(*arguments: str, before: Callable[[], None] = lambda: None) -> float:
        command = [sys.executable, "-m", "seqfuzz", *arguments]
        times = timeit.repeat(
            lambda: subprocess.run(command, capture_output=True, check=True), before, number=1
        )
        return statistics.median(times)

    yield f"--help: {median_seconds('--help'):.2f} s"
    with tempfile.TemporaryDirectory() as scratch:
        corpus = shutil.copytree(BUNDLED, Path(scratch, "corpus"))
        flags = ["--cases=1", "--seed=0", f"--corpus={corpus}", f"--out={scratch}/run"]
        seconds = median_seconds(
            "run", *flags, before=lambda: shutil.rmtree(f"{scratch}/run", ignore_errors=True)
        )
        yield f"A whole run of one case, with all routes: {seconds:.2f} s"


def workers(seconds: float) -> Iterator[str]:
    """In the order 1, 2, 2, 1, since a shared machine's speed drifts."""
    cases = {1: 0, 2: 0}
    for count in (1, 2, 2, 1):
        cases[count] += campaign(ORT, seconds, workers=count)["cases"]
    yield f"Two workers judge {cases[2] / cases[1]:.2f} times as many cases as one"


@attrs.define
class _Readings:
    """Of the wall clock, this process's CPU time and the cases, once the campaign is warm."""

    taken: list[tuple[float, float, int]] = attrs.field(factory=list)

    def started(self, tally: Tally) -> None: ...
    def found(self, finding: Finding) -> None: ...
    def progressed(self, tally: Tally) -> None:
        if tally.seconds > WARM_UP_SECONDS:
            self.taken[1:] = [(tally.seconds, time.process_time(), tally.cases)]


def coordinator(seconds: float) -> Iterator[str]:
    """On the quickest route, which asks the most of it."""
    readings, lanes = _Readings(), 2
    with tempfile.TemporaryDirectory() as scratch:
        request = Request(
            routes={ROUTES[ORT]: True},
            seed=0,
            corpus=shutil.copytree(BUNDLED, Path(scratch, "corpus")),
            out=Path(scratch, "run"),
            duration=WARM_UP_SECONDS + seconds,
            workers=lanes,
        )
        run_campaign(request, readings)
    wall, own, cases = (last - first for first, last in zip(*readings.taken, strict=True))
    each, per_worker = own / cases, cases / wall / lanes
    yield (
        f"The coordinator: {1000 * each:.3f} ms a case x {per_worker:.0f} cases a second x "
        f"{MANY_WORKERS} workers = {each * per_worker * MANY_WORKERS:.2f} of a core"
    )


def reference() -> Iterator[str]:
    """The exact run and the noisy ones, at 10 times a length and a batch of 16."""
    yield "| Block | Length: time | memory | Batch: time | memory |\n|---|---|---|---|---|"
    others = (F.STACKED, F.MIXED, F.FEEDFORWARD, F.MEMORY, F.EMPTY, F.PADDING, F.WIDE, F.INT8)
    plain = tuple(frozenset({f}) for f in (*others, F.SEVERAL_INFERS, F.BEAMS, F.ACTIVATIONS))
    for block in (*CELLS, *MIXERS):
        case = CaseSource(Scope(frozenset({block, F.FLOAT32}), plain)).draw("scaling")
        assert case is not None
        small = _cost(case, 16, 16)
        larger = (_cost(case, 160, 16), _cost(case, 16, 160))
        ratios = (f"{b / a:.1f}" for cost in larger for a, b in zip(small, cost, strict=True))
        yield f"| `{block}` | {' | '.join(ratios)} |"


def _cost(case: Case, length: int, batch: int) -> tuple[float, float]:
    longer = edits.map_axis(case, TIME, lambda _: length)
    sized = longer and edits.map_axis(longer, BATCH, lambda _: batch)
    assert sized is not None and sized.model.input_shape[:2] == (length, batch)

    def judge() -> None:
        Expectation(sized, frozenset()).budgets(Effort.QUICK)

    seconds = min(timeit.repeat(judge, number=1, timer=time.process_time))
    tracemalloc.start()
    judge()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak
