"""Judge a supplied model's routes against its home route, and each against itself.

The home route is no reference. It says which inputs the model takes, and is one side of each
comparison. Which side is wrong is a separate question.
"""

import concurrent.futures
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import attrs
import numpy as np

from seqfuzz.oracles.budget import Effort
from seqfuzz.oracles.differential import ENDINGS
from seqfuzz.oracles.pool import Execution
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.supplied.hosts import CannotLoad, Host, Hosts
from seqfuzz.oracles.supplied.passes import compared_part, write_passes
from seqfuzz.oracles.supplied.program import Code
from seqfuzz.oracles.supplied.sensitivity import Results, Sensitivity, Twins
from seqfuzz.oracles.verdict import HarnessFault, Outcome, Verdict, Wrong, digits, excess_of
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.supplied.case import CONDITIONAL, SuppliedCase, all_feeds

# Of the budget. A relation that a route misses by more does not clearly hold on it.
CLEARLY = 0.25


@attrs.frozen(eq=False)
class Judgement:
    outcomes: dict[Host, Outcome]  # The home's comes first.
    results: Mapping[Host, Results]  # Of the first pass.
    missed: str = ""  # How, if the case's relation does not hold for the model at all.
    nearest: float = 0.0  # The largest share of its budget that an agreeing element used.


@attrs.frozen(eq=False)
class _Pair:
    """Two tensors that should be equal, and where their budget is."""

    step: int
    name: str
    expected: Array
    actual: Array
    part: tuple[slice, ...] = ()


class Judge:
    def __init__(self, hosts: Hosts, home: Host, others: Sequence[Host], workers: int = 1) -> None:
        self.hosts, self.home, self.others = hosts, home, list(others)
        self.twins = Twins(hosts, home.loading, home)
        self.demanded: frozenset[Feature] = frozenset()  # Relations that the model has to satisfy.
        self.workers = workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for host in (self.home, *self.others):
            host.close()
        self.twins.close()

    def run_all(self, script: Code, hosts: Sequence[Host]) -> dict[Host, Execution]:
        """Hosts that share a zygote take turns. A failure to load has no results."""
        teams: dict[object, list[Host]] = {}
        for host in hosts:
            teams.setdefault(host.worker.zygote, []).append(host)
        with concurrent.futures.ThreadPoolExecutor(self.workers) as threads:
            done = threads.map(lambda team: [(h, _run(h, script)) for h in team], teams.values())
            executions = dict(pair for team in done for pair in team)
        return {host: executions[host] for host in hosts}

    def judge(
        self,
        case: SuppliedCase,
        others: Sequence[Host] | None = None,
        most: Effort = Effort.CONFIRM,
    ) -> Judgement:
        others, steps = self.others if others is None else others, len(case.script)
        runs = self.run_all(write_passes(case), [self.home, *others])
        results = {host: run.results[:steps] for host, run in runs.items()}
        home = runs[self.home]
        if len(home.results) < steps:
            refusal = Outcome(Verdict.UNSUPPORTED, step=len(home.results), message=home.message)
            ending = refusal if home.failed in ("error", "harness") else _ending(home, steps)
            return Judgement({**dict.fromkeys(runs, refusal), self.home: ending}, results)
        comparison = _Comparison(case, Sensitivity(self.twins, case, results[self.home]), most)
        own = {host: comparison.of_passes(run) for host, run in runs.items()}
        holds = case.relation in self.demanded or self._holds(case, own)
        outcomes = {}
        for host, run in runs.items():
            found = [own[host][0]] if holds and case.relation else []
            if host is not self.home:
                found.insert(0, comparison.of_routes(results[self.home], run))
            outcomes[host] = _worst(found)
        if outcomes[self.home].verdict is Verdict.UNSUPPORTED:  # It was only the other side.
            decided = any(outcomes[host].verdict.is_decided for host in others)
            outcomes[self.home] = Outcome(Verdict.AGREE if decided else Verdict.INCONCLUSIVE)
        missed = "" if holds else _worst([outcome for outcome, _ in own.values()]).message
        return Judgement(outcomes, results, missed, comparison.nearest)

    def _holds(self, case: SuppliedCase, own: dict[Host, tuple[Outcome, float]]) -> bool:
        """What no route keeps with room to spare is the model's own way."""
        if case.relation in (F.INPUTS_KEPT, F.RESULTS_KEPT) and case.source.format.works_in_place:
            return not own[self.home][0].verdict.is_failure
        missed = any(outcome.verdict.is_failure for outcome, _ in own.values())
        kept = any(o.verdict is Verdict.AGREE and used < CLEARLY for o, used in own.values())
        return case.relation not in CONDITIONAL or kept or not missed


def _run(host: Host, script: Code) -> Execution:
    try:
        return host.run(script)
    except CannotLoad as error:
        return attrs.evolve(error.execution, in_loading=True)


def _ending(execution: Execution, steps: int) -> Outcome:
    if execution.failed not in ENDINGS:
        raise HarnessFault(f"a script could not be run: {execution.message}")
    step = None if execution.in_loading else len(execution.results) % steps
    return Outcome(*ENDINGS[execution.failed], step, execution.message)


def _worst(outcomes: list[Outcome]) -> Outcome:
    def rank(outcome: Outcome) -> tuple[bool, bool, bool]:
        verdict = outcome.verdict
        return (
            not verdict.is_failure,
            verdict is Verdict.AGREE,
            outcome.wrong is not Wrong.INCONSISTENT,
        )

    return min(outcomes, key=rank, default=Outcome(Verdict.UNSUPPORTED))


@attrs.define
class _Comparison:
    case: SuppliedCase
    sensitivity: Sensitivity
    most: Effort
    nearest: float = 0.0

    def of_routes(self, home: Results, run: Execution) -> Outcome:
        steps, pairs = len(self.case.script), []
        malformed = None
        for step, (expected, actual) in enumerate(zip(home, run.results, strict=False)):
            if malformed := self._malformed(step, expected, actual):
                break
            pairs += [_Pair(step, name, expected[name], actual[name]) for name in self._compared]
        outcome, nearest = self._of_values(pairs, Wrong.VALUES)
        self.nearest = max(self.nearest, nearest if outcome.verdict is Verdict.AGREE else 0)
        if outcome.verdict is Verdict.AGREE and malformed:
            # A shape can follow from values, which may be too sensitive to judge.
            stable = len(self.sensitivity.budgets(self.most)) > (malformed.step or 0)
            return malformed if stable else Outcome(Verdict.INCONCLUSIVE, step=malformed.step)
        # A wrong result comes before an error, which it may have caused.
        if len(run.results) < steps and not outcome.verdict.is_failure:
            return _ending(run, steps)
        return outcome

    def of_passes(self, run: Execution) -> tuple[Outcome, float]:
        case, steps = self.case, len(self.case.script)
        if not case.relation or len(run.results) < steps:
            return Outcome(Verdict.UNSUPPORTED), 0.0
        if run.failed:
            return _ending(run, steps), np.inf
        first, second = run.results[:steps], run.results[steps:]
        if case.relation in (F.INPUTS_KEPT, F.RESULTS_KEPT):
            given = all_feeds(case) if case.relation is F.INPUTS_KEPT else first
            kept = enumerate(zip(given, second, strict=True))
            pairs = [_Pair(i, n, np.atleast_1d(a[n]), b[n]) for i, (a, b) in kept for n in a]
            exact = [
                {p.name: np.zeros(p.actual.shape) for p in pairs if p.step == i}
                for i in range(steps)
            ]
            return _first_excess(pairs, exact, Wrong.INCONSISTENT)
        pairs = list(self._pairs_of_passes(first, second))
        for pair in (pair for pair in pairs if pair.expected.shape != pair.actual.shape):
            message = f"{pair.name} has shape {pair.actual.shape}, not {pair.expected.shape}"
            return Outcome(
                Verdict.MISMATCH, Wrong.INCONSISTENT, pair.step, message, pair.name
            ), np.inf
        return self._of_values(pairs, Wrong.INCONSISTENT)

    def _pairs_of_passes(self, first: Results, second: Results) -> Iterator[_Pair]:
        for step, (before, after) in enumerate(zip(first, second, strict=True)):
            for port in (port for port in self.case.interface.outputs if not port.random):
                name, part = port.name, compared_part(self.case, port)
                if part is not None and name in before and len(part) <= before[name].ndim:
                    yield _Pair(step, name, before[name][part], after[name][part], part)

    @property
    def _compared(self) -> list[str]:
        return [port.name for port in self.case.interface.outputs if not port.random]

    def _malformed(self, step: int, expected: Tensors, actual: Tensors) -> Outcome | None:
        if not expected.keys() <= actual.keys():
            message = f"the names are {sorted(actual)}, not {sorted(expected)}"
            names = tuple(sorted(expected))
            return Outcome(Verdict.MISMATCH, Wrong.NAMES, step, message, expected_names=names)
        for name, wanted in expected.items():
            shapes = (actual[name].shape, wanted.shape) if name in self._compared else (0, 0)
            dtypes = (actual[name].dtype.name, wanted.dtype.name)
            for wrong, (found, right) in ((Wrong.SHAPE, shapes), (Wrong.DTYPE, dtypes)):
                if found != right:
                    message = f"{name} has {wrong} {found}, not {right}"
                    outcome = Outcome(Verdict.MISMATCH, wrong, step, message, name, expected=wanted)
                    return attrs.evolve(outcome, expected_dtype=wanted.dtype.name)
        return None

    def _of_values(self, pairs: list[_Pair], wrong: Wrong) -> tuple[Outcome, float]:
        for effort in Effort:
            budgets = self.sensitivity.budgets(effort)
            outcome, nearest = _first_excess(pairs, budgets, wrong)
            if not outcome.verdict.is_failure or effort is self.most:
                break
        if outcome.step is not None and outcome.verdict.is_failure:
            involved = (v for p in pairs if p.step <= outcome.step for v in (p.expected, p.actual))
            # Runtimes may treat NaN and overflow in their own ways, if the model itself has them.
            finite = all(np.isfinite(values).all() or _masked(values) for values in involved)
            if not finite and not self.sensitivity.stays_finite(outcome.step):
                return Outcome(Verdict.INCONCLUSIVE, step=outcome.step), 0.0
        return outcome, 0.0 if effort is Effort.FLOOR else nearest


def _masked(values: Array) -> bool:
    return bool((np.isfinite(values) | np.isneginf(values)).all())


def _first_excess(
    pairs: list[_Pair], budgets: Sequence[Tensors], wrong: Wrong
) -> tuple[Outcome, float]:
    nearest = 0.0
    for pair in pairs:
        if pair.step >= len(budgets):
            return Outcome(Verdict.INCONCLUSIVE, step=pair.step), nearest
        budget = budgets[pair.step][pair.name][pair.part]
        if budget.shape != pair.actual.shape:  # Its comparison with the home route says so.
            return Outcome(Verdict.INCONCLUSIVE, step=pair.step), nearest
        if np.array_equal(pair.expected, pair.actual, equal_nan=True):
            continue
        with np.errstate(invalid="ignore"):
            expected, actual = pair.expected.astype(np.float64), pair.actual.astype(np.float64)
        same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        excess = np.where(same, 0, excess_of(actual, expected, budget))
        nearest = max(nearest, float(excess.max()))
        if nearest > 1:
            at = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
            n = digits(budget[at], expected[at]) if budget[at] else 7
            values = f"{actual[at]:.{n}g}, not {expected[at]:.{n}g} ± {budget[at]:.1g}"
            message = f"{pair.name}{list(at)} is {values}"
            tensors = (expected, actual, np.where(same & ~np.isfinite(expected), np.inf, budget))
            return Outcome(
                Verdict.MISMATCH, wrong, pair.step, message, pair.name, (), *tensors
            ), nearest
    return Outcome(Verdict.AGREE), nearest


def worst_excess(outcome: Outcome) -> float:
    """In budgets. A failure that has no values is as far out as can be."""
    if outcome.actual is None or outcome.expected is None or outcome.budget is None:
        return np.inf
    return float(excess_of(outcome.actual, outcome.expected, outcome.budget).max())
