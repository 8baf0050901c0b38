"""Compare two runs of a supplied model's script, under its budget."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.budget import Effort
from seqfuzz.oracles.differential import ENDINGS
from seqfuzz.oracles.pool import Execution
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.supplied.passes import compared_part
from seqfuzz.oracles.supplied.sensitivity import Results, Sensitivity
from seqfuzz.oracles.verdict import HarnessFault, Outcome, Verdict, Wrong, digits, excess_of
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.supplied.case import SuppliedCase, all_feeds


@attrs.frozen(eq=False)
class _Pair:
    """Two tensors that should be equal, and where their budget is."""

    step: int
    name: str
    expected: Array
    actual: Array
    part: tuple[slice, ...] = ()


def ending_of(execution: Execution, steps: int) -> Outcome:
    if execution.failed not in ENDINGS:
        raise HarnessFault(f"a script could not be run: {execution.message}")
    step = None if execution.in_loading else len(execution.results) % steps
    return Outcome(*ENDINGS[execution.failed], step, execution.message)


@attrs.define
class Comparison:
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
            return ending_of(run, steps)
        return outcome

    def of_passes(self, run: Execution) -> tuple[Outcome, float]:
        case, steps = self.case, len(self.case.script)
        if not case.relation or len(run.results) < steps:
            return Outcome(Verdict.UNSUPPORTED), 0.0
        if run.failed:
            return ending_of(run, steps), np.inf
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
