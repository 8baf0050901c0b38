"""Whether a misreading of the model gives the results that a route returned."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.compare import Present, expectation_of
from seqfuzz.oracles.diagnosis.misreadings import Misreading, catalogue, composed
from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.oracles.reference.interpreter import Tensors, possible_readings
from seqfuzz.oracles.verdict import Outcome, beyond_budget
from seqfuzz.strategies.data.case import Case

FAIR_PART = 1 / 200  # Of a budget, which is about ten times a usual error.


@attrs.frozen(eq=False)
class Observation:
    """What a route returned at the script's first steps, in its own names and layout."""

    case: Case
    outcome: Outcome
    results: Sequence[Tensors] = ()
    present: Present = dict
    kernels: frozenset[str] = frozenset()  # What its model was compiled to, if that was asked.

    @staticmethod
    def of_failure(case: Case, outcome: Outcome, present: Present) -> "Observation":
        """With the one wrong tensor that an outcome keeps."""
        assert outcome.step is not None and outcome.actual is not None
        earlier: list[Tensors] = [{}] * outcome.step
        return Observation(case, outcome, [*earlier, {outcome.tensor: outcome.actual}], present)


def explanations(seen: Observation, beside: Sequence[Misreading] = ()) -> Iterator[Misreading]:
    """Of wrong values, the most specific first: alone; the given faults; on top of those."""
    expected, actual = seen.outcome.expected, seen.outcome.actual
    assert expected is not None and actual is not None
    alone = [m for m in catalogue(expected, actual) if m.applies_to(seen.case)]
    extras = [(), *((misreading,) for misreading in alone)] if beside else []
    on_top = (composed([*beside, *extra]) for extra in extras)
    fitting = (m for m in itertools.chain(alone, on_top) if reproduces(m, seen))
    return (m for m in fitting if m.precision is None or _is_as_coarse_as(m, seen))


def _is_as_coarse_as(misreading: Misreading, seen: Observation) -> bool:
    """Any small error fits a lower precision's budget, so it has to use a fair part of that."""
    step, name = seen.outcome.step or 0, seen.outcome.tensor
    wrong = next(_expectations(misreading, seen.case))
    if (budgets := wrong.budget_at(step, Effort.QUICK)) is None:
        return False
    predicted, budget = (seen.present(each)[name] for each in (wrong.exact[step], budgets))
    return bool(beyond_budget(seen.results[step][name], predicted, budget * FAIR_PART).any())


def reproduces(misreading: Misreading, seen: Observation) -> bool:
    """Whether every result is within a budget of what the misreading gives."""
    if not misreading.applies_to(seen.case):
        return not seen.outcome.verdict.is_failure
    if misreading.is_of_results and (step := seen.outcome.step) is not None:
        seen = attrs.evolve(seen, results=seen.results[: step + 1])
    for wrong in _expectations(misreading, seen.case):
        if misreading.precision is None and not _comes_closer(wrong, seen):
            continue
        right = expectation_of(seen.case, wrong.readings)
        efforts = (Effort.QUICK, Effort.CONFIRM)
        if any(_fits(wrong, right, effort, seen) for effort in efforts):
            return True
    return False


def misfit(misreading: Misreading, seen: Observation) -> float:
    """The sum of the differences between the results and what the misreading gives, at best."""

    def total(wrong: Expectation) -> float:
        return sum(misfit_at(step, wrong.exact[step], seen) for step in range(len(seen.results)))

    return min(map(total, _expectations(misreading, seen.case)), default=np.inf)


def misfit_at(step: int, exact: Tensors, seen: Observation) -> float:
    predicted, total = seen.present(exact), 0.0
    for name, returned in seen.results[step].items():
        if name in predicted and predicted[name].shape == returned.shape:
            with np.errstate(all="ignore"):
                total += float(np.nansum(np.minimum(abs(returned - predicted[name]), 1)))
        else:
            total += returned.size
    return total


def is_sharp(misreading: Misreading, seen: Observation) -> bool:
    """Whether the faulty model is steady enough on this case for a miss to count against it."""
    wrong = next(_expectations(misreading, seen.case), None)
    last = len(seen.results) - 1
    return wrong is not None and wrong.budget_at(last, Effort.CONFIRM) is not None


def shows_on(misreading: Misreading, case: Case) -> bool:
    """Whether it changes any result of the case."""
    wrong = next(_expectations(misreading, case), None) if misreading.applies_to(case) else None
    steps = zip(expectation_of(case, frozenset()).exact, wrong.exact if wrong else (), strict=False)
    return any(
        values.shape != theirs[name].shape or not np.allclose(values, theirs[name], 1e-5)
        for ours, theirs in steps
        for name, values in ours.items()
    )


def _expectations(misreading: Misreading, case: Case) -> Iterator[Expectation]:
    misread = misreading.edit(case)
    # An edit that has to drop a step says nothing about this script.
    if misread is not None and len(misread.script) == len(case.script):
        for readings in possible_readings(case):
            with np.errstate(all="ignore"):
                wrong = Expectation(misread, readings, misreading.reference, misreading.precision)
            yield wrong


def _comes_closer(wrong: Expectation, seen: Observation) -> bool:
    """Most misreadings fail this test, which needs no budget of theirs."""
    outcome = seen.outcome
    actual, expected, budget = outcome.actual, outcome.expected, outcome.budget
    if outcome.step is None or actual is None or expected is None or budget is None:
        return True
    predicted = seen.present(wrong.exact[outcome.step])[outcome.tensor]
    if predicted.shape != actual.shape:
        return False
    at = beyond_budget(actual, expected, budget)  # Elsewhere, rounding can be more than the fault.
    with np.errstate(all="ignore"):
        distances = (abs(actual - values)[at] for values in (predicted, expected))
        after, before = (
            np.nan_to_num(distance, nan=np.inf).max(initial=0) for distance in distances
        )
    return bool(after < before / 2) or not np.isfinite(predicted).all()


def _fits(wrong: Expectation, right: Expectation, effort: Effort, seen: Observation) -> bool:
    # A misreading that overflows has no budget of its own from there on.
    budgets = wrong.budgets(effort)
    if len(budgets) < len(seen.results):
        budgets = [*budgets, *right.budgets(Effort.CONFIRM)[len(budgets) :]]
    if seen.outcome.verdict.is_failure and len(budgets) <= (seen.outcome.step or 0):
        return False
    return all(
        _step_fits(wrong.exact[step], budget, seen, step)
        for step, budget in enumerate(budgets[: len(seen.results)])
    )


def _step_fits(exact: Tensors, budget: Tensors, seen: Observation, step: int) -> bool:
    predicted, allowed = seen.present(exact), seen.present(budget)
    for name, returned in seen.results[step].items():
        if not returned.size and name in predicted and not predicted[name].size:
            continue  # A state of no length may give any size to its other axes.
        if name not in predicted or predicted[name].shape != returned.shape:
            return False
        with np.errstate(invalid="ignore"):
            actual = returned.astype(np.float64)
        overflowed = ~np.isfinite(actual) & ~np.isfinite(predicted[name])
        if (beyond_budget(actual, predicted[name], allowed[name]) & ~overflowed).any():
            return False
    return True
