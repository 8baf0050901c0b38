"""Compare two runs of a user's model's script, under its budget."""

import functools
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.differential import ENDINGS
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import Execution
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.levels import Loss
from seqfuzz.oracles.user_model.lossy import LossyComparison, Pair
from seqfuzz.oracles.user_model.noisy_models import Results
from seqfuzz.oracles.user_model.passes import compared_part
from seqfuzz.oracles.user_model.sensitivity import Sensitivity
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits, excess_of
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.feeds import all_feeds

# A fault beside sensitive values has to outlast this many shakes of the inputs. Luck does not.
SHAKES = 6
GROSS = 100  # Budgets. Against a source, an error so far out needs no second measurement.

Rerun = Callable[[UserCase], Sequence[Results]]  # The primary route's results, and the other's.
_Shake = Callable[[int], Sequence[Results]]  # The same, for the shake with that number.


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
    lossy: LossyComparison
    nearest: float = 0.0

    def of_routes(
        self, primary: Results, run: Execution, rerun: Rerun, judged: set[str], loss: Loss | None
    ) -> Outcome:
        """Add the outputs on which something was decided to `judged`."""
        steps, pairs = len(self.case.script), []
        malformed = None
        for step, (expected, actual) in enumerate(zip(primary, run.results, strict=False)):
            if malformed := self._malformed(step, expected, actual):
                break
            names = (name for name in self._compared if name in expected)
            pairs += [Pair(step, name, expected[name], actual[name]) for name in names]
        # Each call of a long stream may be in doubt, and the same shakes serve them all.
        shake = functools.cache(lambda n: rerun(self.sensitivity.shaken(np.random.default_rng(n))))
        outcome, nearest = self._of_values(pairs, Wrong.VALUES, judged, loss, shake)
        self.nearest = max(self.nearest, nearest if outcome.verdict is Verdict.AGREE else 0)
        if malformed and not outcome.verdict.is_failure:
            judged.add(malformed.tensor)
            return malformed
        # A wrong result comes before an error, which it may have caused.
        if len(run.results) < steps and not outcome.verdict.is_failure:
            return ending_of(run, steps)
        return outcome

    def of_passes(
        self, run: Execution, judged: set[str], loss: Loss | None
    ) -> tuple[Outcome, float]:
        case, steps = self.case, len(self.case.script)
        if not case.relation or len(run.results) < steps:
            return Outcome(Verdict.UNSUPPORTED), 0.0
        if run.failed:
            return ending_of(run, steps), np.inf
        if len(run.results) == steps:  # The source makes only some second passes.
            return Outcome(Verdict.UNSUPPORTED), 0.0
        first, second = run.results[:steps], run.results[steps:]
        if case.relation in (F.INPUTS_KEPT, F.RESULTS_KEPT):
            given = all_feeds(case) if case.relation is F.INPUTS_KEPT else first
            kept = enumerate(zip(given, second, strict=True))
            pairs = [Pair(i, n, np.atleast_1d(a[n]), b[n]) for i, (a, b) in kept for n in a]
            exact = (_compare(p, np.zeros(p.actual.shape), Wrong.INCONSISTENT) for p in pairs)
            failures = (found for found in exact if found[0].verdict.is_failure)
            return next(failures, (Outcome(Verdict.AGREE), 0.0))
        pairs = list(self._pairs_of_passes(first, second))
        for pair in (pair for pair in pairs if pair.expected.shape != pair.actual.shape):
            message = f"{pair.name} has shape {pair.actual.shape}, not {pair.expected.shape}"
            return Outcome(
                Verdict.MISMATCH, Wrong.INCONSISTENT, pair.step, message, pair.name
            ), np.inf
        return self._of_values(pairs, Wrong.INCONSISTENT, judged, loss)

    def _pairs_of_passes(self, first: Results, second: Results) -> Iterator[Pair]:
        parts = {port.name: compared_part(self.case, port) for port in self.case.compared}
        for step, (before, after) in enumerate(zip(first, second, strict=True)):
            for name, part in parts.items():
                # A cache that is written once comes from a call's first chunk alone.
                returned = name in before and before[name].size and after[name].size
                if part is not None and returned and len(part) <= before[name].ndim:
                    yield Pair(step, name, before[name][part], after[name][part], part)

    @property
    def _compared(self) -> list[str]:
        return [port.name for port in self.case.compared]

    def _malformed(self, step: int, expected: Tensors, actual: Tensors) -> Outcome | None:
        if not expected.keys() <= actual.keys():
            message = f"the names are {sorted(actual)}, not {sorted(expected)}"
            names = tuple(sorted(expected))
            return Outcome(Verdict.MISMATCH, Wrong.NAMES, step, message, expected_names=names)
        for name, wanted in expected.items():
            reshaped = name in self._compared and actual[name].shape != wanted.shape
            counts = reshaped and self.sensitivity.keeps_shape(step, name, self.most)
            shapes = (actual[name].shape, wanted.shape) if counts else (0, 0)
            dtypes = (
                actual[name].dtype.name,
                (actual[name] if self.case.against else wanted).dtype.name,
            )
            for wrong, (found, right) in ((Wrong.SHAPE, shapes), (Wrong.DTYPE, dtypes)):
                if found != right:
                    message = f"{name} has {wrong} {found}, not {right}"
                    outcome = Outcome(Verdict.MISMATCH, wrong, step, message, name, expected=wanted)
                    return attrs.evolve(outcome, expected_dtype=wanted.dtype.name)
        return None

    def _of_values(
        self,
        pairs: list[Pair],
        wrong: Wrong,
        judged: set[str],
        loss: Loss | None,
        shake: _Shake | None = None,
    ) -> tuple[Outcome, float]:
        """What cannot be judged of one output takes nothing from the others."""
        if loss:
            return self.lossy.of(pairs, wrong, judged, loss, self.most)
        effort, found = self._measured(pairs, wrong)
        failure, nearest, agreed, doubt = None, 0.0, not pairs, ""
        for pair, (outcome, used) in zip(pairs, found, strict=True):
            if outcome.verdict is Verdict.AGREE:
                nearest, agreed = max(nearest, used), True
            elif not outcome.verdict.is_failure:
                continue
            elif failure is None and (why := self._doubt(pair, outcome, pairs, effort, shake)):
                doubt = doubt or why
                continue
            else:
                failure = failure or (outcome, used)
            judged.add(pair.name)
        if not agreed:
            doubt = doubt or "rounding alone changes its results too much"
        verdict = Verdict.INCONCLUSIVE if doubt else Verdict.AGREE
        return failure or (Outcome(verdict, message=doubt), nearest * (effort is not Effort.FLOOR))

    def _measured(
        self, pairs: list[Pair], wrong: Wrong
    ) -> tuple[Effort, list[tuple[Outcome, float]]]:
        """Noise goes only as far into a long script as something may be wrong."""
        found = [_compare(p, self._budget(p, Effort.FLOOR, 0), wrong) for p in pairs]
        effort = Effort.FLOOR
        for harder in (Effort.QUICK, Effort.CONFIRM):
            suspects = [
                (p.step, used) for p, (_, used) in zip(pairs, found, strict=True) if used > 1
            ]
            gross = bool(suspects and self.case.against) and suspects[0][1] > GROSS
            if effort is self.most or not suspects or (gross and effort is Effort.QUICK):
                break
            effort, earlier = harder, found
            far = [step for step, used in suspects if used > GROSS and self.case.against]
            for calls in (step + 1 for step in dict.fromkeys([*far[:1], suspects[-1][0]])):
                found = [
                    _compare(pair, self._budget(pair, effort, calls), wrong)
                    if pair.step < calls
                    else (before if used <= 1 else Outcome(Verdict.INCONCLUSIVE), 0.0)
                    for pair, (before, used) in zip(pairs, earlier, strict=True)
                ]
                if any(used > 1 for _, used in found):
                    break
        return effort, found

    def _budget(self, pair: Pair, effort: Effort, calls: int) -> Array | None:
        budgets = self.sensitivity.budgets(effort, calls)
        return budgets[pair.step][pair.name][pair.part] if pair.step < len(budgets) else None

    def _doubt(
        self, pair: Pair, outcome: Outcome, pairs: list[Pair], effort: Effort, shake: _Shake | None
    ) -> str:
        """Why a difference may be no fault."""
        sources = set(self.sensitivity.sources(pair.step, pair.name))
        # Runtimes may treat NaN and overflow in their own ways, if the model itself has them.
        sides = ((p.expected, p.actual) for p in pairs if (p.step, p.name) in sources)
        involved = (v for both in sides for v in both[: 1 if self.case.against else 2])
        finite = all(np.isfinite(values).all() or _masked(values) for values in involved)
        if not finite and not self.sensitivity.stays_finite(pair.step, pair.name):
            return "it differs where the model's own results are not finite"
        if self.sensitivity.is_touchy(pair.step, pair.name, effort) and not (
            shake and self._outlasts_shaking(pair, outcome, shake)
        ):
            return "it differs beside values that rounding alone changes too much"
        return ""

    def _outlasts_shaking(self, pair: Pair, outcome: Outcome, shake: _Shake) -> bool:
        """Whether some element stays wrong, while the sensitive values take other turns."""
        assert outcome.budget is not None
        wrong = np.ones(pair.actual.shape, bool)
        sources, turns = self.sensitivity.sources(pair.step, pair.name), set()
        for runs in map(shake, range(SHAKES)):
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


def _compare(pair: Pair, budget: Array | None, wrong: Wrong) -> tuple[Outcome, float]:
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
