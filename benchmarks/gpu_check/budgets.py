"""How much of the error budget each GPU route uses, in each floating-point type."""

import contextlib
import functools
import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

import attrs

from benchmarks.gpu_check.cases import SCALES, plain_case
from benchmarks.gpu_check.commands import ROOT
from benchmarks.gpu_check.part import Part, result_of
from seqfuzz.fuzz.store.corpus import known_bugs
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.compare import expectation_of
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Readings, possible_readings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict, Wrong, excess_of
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from seqfuzz.strategies.text import one_line

MOST_DRAWN = 60
# These test other things than arithmetic, have budgets of their own, or take long to judge.
_UNWANTED = frozenset(
    {F.EMPTY, F.MISUSE, F.METAMORPHIC, F.QUERY, F.AUTOCAST, F.DYNAMIC_INT8, F.INT8, F.LONG, F.WIDE}
)


@attrs.define
class Usage:
    """Of one type on one route. Cases go by a cell's name, or by the key that draws them."""

    unsupported: str = ""
    shares: dict[str, float] = attrs.field(factory=dict)  # Of the cases that agree.
    beyond: dict[str, str] = attrs.field(factory=dict)
    unjudged: dict[str, str] = attrs.field(factory=dict)

    @property
    def is_broken(self) -> bool:
        """A drawn case may have met a bug. A plain layer has no such excuse."""
        return any(cell in self.beyond for cell in Cell)

    def add(self, name: str, seen: Observation) -> None:
        outcome = seen.outcome
        if outcome.wrong is Wrong.VALUES:
            self.beyond[name] = outcome.message
        elif outcome.verdict is Verdict.AGREE and (share := share_used(seen)) is not None:
            self.shares[name] = round(share, 4)
        else:
            why = "inconclusive" if outcome.verdict is Verdict.AGREE else outcome.verdict
            self.unjudged[name] = one_line(f"{why} {outcome.message}")

    def words(self) -> str:
        if self.unsupported:
            return "unsupported"
        shares = list(self.shares.values())
        used = "not measured"
        if shares:
            used = f"{statistics.median(shares):.0%}/{max(shares):.0%} of {len(shares)}"
        return used + f", {len(self.beyond)} beyond" * bool(self.beyond)


def share_used(seen: Observation) -> float | None:
    """The largest error in budgets, under the reading of the specs that fits best."""

    def under(readings: Readings) -> float | None:
        expectation = expectation_of(seen.case, readings)
        steps = zip(
            seen.results, expectation.exact, expectation.budgets(Effort.CONFIRM), strict=False
        )
        shares = [
            float(excess_of(results[name], seen.present(exact)[name], budget).max())
            for results, exact, budgets in steps
            for name, budget in seen.present(budgets).items()
            if budget.size and results[name].shape == budget.shape
        ]
        return max(shares, default=None)

    shares = map(under, possible_readings(seen.case))
    return min((share for share in shares if share is not None), default=None)


def measure_budgets(targets: Sequence[Target], runner: Runner, end: float) -> Part:
    usages = {t.route.name: {dtype: Usage() for dtype in SCALES} for t in targets}
    faults: dict[str, str] = {}
    # A converter's route ends in kernels that another route has too, so it can wait.
    ordered = sorted(targets, key=lambda target: bool(target.route.converters))
    with contextlib.suppress(OutOfTime):
        for index, target in enumerate(ordered):
            turn_ends = time.monotonic() + (end - time.monotonic()) / (len(ordered) - index)
            try:
                _measure(target, runner, usages[target.route.name], turn_ends)
            except HarnessFault as fault:
                faults[target.route.name] = str(fault)
    return _part(usages, faults)


def _measure(target: Target, runner: Runner, usages: dict[DType, Usage], end: float) -> None:
    """Each type gets one case, however late it is."""
    queues = {}
    for dtype, usage in usages.items():
        usage.unsupported = _why_not(target, dtype)
        if not usage.unsupported:
            queues[dtype] = _cases(target, dtype)
    for cases in itertools.zip_longest(*queues.values()):
        for dtype, named in zip(queues, cases, strict=True):
            if runner.out_of_time():
                raise OutOfTime
            if named:
                usages[dtype].add(named[0], runner.observe(named[1], target))
        if time.monotonic() > end:
            return


def _why_not(target: Target, dtype: DType) -> str:
    route = target.route
    if route.needs & _UNWANTED:
        return "it is for cases with another budget"
    typed = features_of(plain_case(Cell.LSTM, dtype, route)) & {F(dtype), F.HALF}
    return route.limit_on(typed, target.device) or ""


def _cases(target: Target, dtype: DType) -> Iterator[tuple[str, Case]]:
    route = target.route
    for cell in (Cell.LSTM, Cell.GRU):
        case = plain_case(cell, dtype, route)
        if not route.refusal(features_of(case), target.device):
            yield cell.value, case
    source = CaseSource(route.scope(target.device, frozenset({F(dtype)}), _UNWANTED))
    bugs = [bug for bug in _known() if bug.stage in route.blamable and not bug.via]
    for key in map(str, range(MOST_DRAWN)):
        if (drawn := source.draw(key)) is None:
            return
        # A known bug's error would say nothing about rounding.
        if not any(bug.trigger <= features_of(drawn) for bug in bugs):
            yield key, drawn


@functools.cache
def _known() -> list[Signature]:
    return list(known_bugs([ROOT / "corpus"]).values())


def _part(usages: dict[str, dict[DType, Usage]], faults: dict[str, str]) -> Part:
    wanted = [u for of_route in usages.values() for u in of_route.values() if not u.unsupported]
    measured = [usage for usage in wanted if usage.shares]
    width = max(map(len, usages))
    rows = [
        ["median/largest share of n cases", *SCALES],
        *([name, *(usage.words() for usage in row.values())] for name, row in usages.items()),
    ]
    lines = [
        f"{name:{max(width, len(rows[0][0]))}}  " + "".join(f"{c:26}" for c in cells).rstrip()
        for name, *cells in rows
    ]
    largest = max((max(usage.shares.values()) for usage in measured), default=0)
    return Part(
        result_of(
            failed=bool(faults) or any(usage.is_broken for usage in wanted),
            ran=bool(measured),
            complete=len(measured) == len(wanted),
        ),
        f"{len(measured)} of {len(wanted)} pairs of route and type measured; agreeing cases use up "
        f"to {largest:.0%}, and {sum(len(usage.beyond) for usage in wanted)} cases are beyond",
        (*lines, *(f"{name}: {one_line(fault)}" for name, fault in faults.items())),
        {
            "routes": {
                name: {dtype.value: attrs.asdict(usage) for dtype, usage in row.items()}
                for name, row in usages.items()
            },
            "harness_faults": faults,
        },
    )
