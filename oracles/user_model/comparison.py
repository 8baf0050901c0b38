"""Compare two runs of a user's model's script, under its budget."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.differential import ENDINGS
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import Execution
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.passes import compared_part
from seqfuzz.oracles.user_model.sensitivity import Results, Sensitivity
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits, excess_of
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import UserCase, all_feeds

# A fault beside sensitive values has to outlast this many shakes of the inputs. Luck does not.
SHAKES = 6

Rerun = Callable[[UserCase], Sequence[Results]]  # The primary route's results, and the other's.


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
    case: UserCase
    sensitivity: Sensitivity
    most: Effort
    nearest: float = 0.0

    def of_routes(
        self, primary: Results, run: Execution, rerun: Rerun, judged: set[str]
    ) -> Outcome:
        """Add the outputs on which something was decided to `judged`."""
        steps, pairs = len(self.case.script), []
        malformed = None
        for step, (expected, actual) in enumerate(zip(primary, run.results, strict=False)):
            if malformed := self._malformed(step, expected, actual):
                break
            pairs += [_Pair(step, name, expected[name], actual[name]) for name in self._compared]
        outcome, nearest = self._of_values(pairs, Wrong.VALUES, judged, rerun)
        self.nearest = max(self.nearest, nearest if outcome.verdict is Verdict.AGREE else 0)
        if malformed and not outcome.verdict.is_failure:
            judged.add(malformed.tensor)
            return malformed
        # A wrong result comes before an error, which it may have caused.
        if len(run.results) < steps and not outcome.verdict.is_failure:
            return ending_of(run, steps)
        return outcome

    def of_passes(self, run: Execution, judged: set[str]) -> tuple[Outcome, float]:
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
            exact = (_compare(p, np.zeros(p.actual.shape), Wrong.INCONSISTENT) for p in pairs)
            failures = (found for found in exact if found[0].verdict.is_failure)
            return next(failures, (Outcome(Verdict.AGREE), 0.0))
        pairs = list(self._pairs_of_passes(first, second))
        for pair in (pair for pair in pairs if pair.expected.shape != pair.actual.shape):
            message = f"{pair.name} has shape {pair.actual.shape}, not {pair.expected.shape}"
            return Outcome(
                Verdict.MISMATCH, Wrong.INCONSISTENT, pair.step, message, pair.name
            ), np.inf
        return self._of_values(pairs, Wrong.INCONSISTENT, judged)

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
            reshaped = name in self._compared and actual[name].shape != wanted.shape
            counts = reshaped and self.sensitivity.keeps_shape(step, name, self.most)
            shapes = (actual[name].shape, wanted.shape) if counts else (0, 0)
            dtypes = (actual[name].dtype.name, wanted.dtype.name)
            for wrong, (found, right) in ((Wrong.SHAPE, shapes), (Wrong.DTYPE, dtypes)):
                if found != right:
                    message = f"{name} has {wrong} {found}, not {right}"
                    outcome = Outcome(Verdict.MISMATCH, wrong, step, message, name, expected=wanted)
                    return attrs.evolve(outcome, expected_dtype=wanted.dtype.name)
        return None

    def _of_values(
        self, pairs: list[_Pair], wrong: Wrong, judged: set[str], rerun: Rerun | None = None
    ) -> tuple[Outcome, float]:
        """What cannot be judged of one output takes nothing from the others."""
        for effort in Effort:
            budgets = self.sensitivity.budgets(effort)
            found = (_compare(pair, _budget_of(pair, budgets), wrong)[0] for pair in pairs)
            if effort is self.most or not any(outcome.verdict.is_failure for outcome in found):
                break
        failure, nearest, agreed, in_doubt = None, 0.0, not pairs, False
        for pair in pairs:
            outcome, used = _compare(pair, _budget_of(pair, budgets), wrong)
            if outcome.verdict is Verdict.AGREE:
                nearest, agreed = max(nearest, used), True
            elif not outcome.verdict.is_failure:
                continue
            elif failure is None and not self._is_sure(pair, outcome, pairs, rerun):
                in_doubt = True
                continue
            else:
                failure = failure or (outcome, used)
            judged.add(pair.name)
        verdict = Verdict.AGREE if agreed and not in_doubt else Verdict.INCONCLUSIVE
        return failure or (Outcome(verdict), 0.0 if effort is Effort.FLOOR else nearest)

    def _is_sure(
        self, pair: _Pair, outcome: Outcome, pairs: list[_Pair], rerun: Rerun | None
    ) -> bool:
        sources = set(self.sensitivity.sources(pair.step, pair.name))
        involved = (v for p in pairs if (p.step, p.name) in sources for v in (p.expected, p.actual))
        # Runtimes may treat NaN and overflow in their own ways, if the model itself has them.
        finite = all(np.isfinite(values).all() or _masked(values) for values in involved)
        if not finite and not self.sensitivity.stays_finite(pair.step, pair.name):
            return False
        if not self.sensitivity.is_touchy(pair.step, pair.name, self.most):
            return True
        return rerun is not None and self._outlasts_shaking(pair, outcome, rerun)

    def _outlasts_shaking(self, pair: _Pair, outcome: Outcome, rerun: Rerun) -> bool:
        """Whether some element stays wrong, while the sensitive values take other turns."""
        assert outcome.budget is not None
        random, wrong = np.random.default_rng(0), np.ones(pair.actual.shape, bool)
        sources, turns = self.sensitivity.sources(pair.step, pair.name), set()
        for _ in range(SHAKES):
            runs = rerun(self.sensitivity.shaken(random))
            if any(len(run) <= pair.step for run in runs):
                return False
            expected, actual = (run[pair.step][pair.name].astype(np.float64) for run in runs)
            if not expected.shape == actual.shape == wrong.shape:
                return False
            if not (wrong := wrong & beyond_budget(actual, expected, outcome.budget)).any():
                return False
            turns.add(hash(tuple(runs[0][step][name].tobytes() for step, name in sources)))
        return len(turns) > 1  # Token ids and zeros cannot be shaken.


def _masked(values: Array) -> bool:
    return bool((np.isfinite(values) | np.isneginf(values)).all())


def _budget_of(pair: _Pair, budgets: Sequence[Tensors]) -> Array | None:
    return budgets[pair.step][pair.name][pair.part] if pair.step < len(budgets) else None


def _compare(pair: _Pair, budget: Array | None, wrong: Wrong) -> tuple[Outcome, float]:
    """The outcome, and the largest share of its budget that an element used."""
    if np.array_equal(pair.expected, pair.actual, equal_nan=True):
        return Outcome(Verdict.AGREE), 0.0
    if budget is None or budget.shape != pair.actual.shape or np.isinf(budget).all():
        return Outcome(Verdict.INCONCLUSIVE), 0.0
    with np.errstate(invalid="ignore"):
        expected, actual = pair.expected.astype(np.float64), pair.actual.astype(np.float64)
    same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
    excess = np.where(same, 0, excess_of(actual, expected, budget))
    if (used := float(excess.max())) <= 1:
        return Outcome(Verdict.AGREE), used
    at = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
    n = digits(budget[at], expected[at]) if budget[at] else 7
    message = (
        f"{pair.name}{list(at)} is {actual[at]:.{n}g}, not {expected[at]:.{n}g} ± {budget[at]:.1g}"
    )
    tensors = (expected, actual, np.where(same & ~np.isfinite(expected), np.inf, budget))
    return Outcome(Verdict.MISMATCH, wrong, pair.step, message, pair.name, (), *tensors), used


def worst_excess(outcome: Outcome) -> float:
    """In budgets. A failure that has no values is as far out as can be."""
    if outcome.actual is None or outcome.expected is None or outcome.budget is None:
        return np.inf
    return float(excess_of(outcome.actual, outcome.expected, outcome.budget).max())
