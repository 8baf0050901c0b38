"""Judge what a route returned against the reference and its budget."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from seqfuzz.oracles.budget import Effort, Expectation
from seqfuzz.oracles.reference import Reading, Tensors, possible_readings
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits
from seqfuzz.strategies.case import Case, Model
from seqfuzz.strategies.layers import grows
from seqfuzz.strategies.script import Misuse

# Turns the reference's tensors into a route's names and layout.
Present = Callable[[Tensors], Tensors]

# Every route that takes a case shares its reference runs.
expectation_of = functools.lru_cache(maxsize=8)(Expectation)


def compare(case: Case, results: Sequence[Tensors], present: Present) -> Outcome:
    """Judge the results of the script's first steps. Any one reading of the specs may pass."""
    outcomes = []
    for readings in possible_readings(case):
        expectation = expectation_of(case, readings)
        outcome = _compare(case, expectation, results, present)
        if outcome.verdict is Verdict.AGREE:
            return outcome
        outcomes.append(outcome)
    return max(outcomes, key=_closeness)


def _closeness(outcome: Outcome) -> tuple[bool, bool, int, int]:
    wrong = 0
    if outcome.actual is not None and outcome.expected is not None and outcome.budget is not None:
        wrong = int(beyond_budget(outcome.actual, outcome.expected, outcome.budget).sum())
    well_formed = outcome.wrong is Wrong.VALUES
    return outcome.verdict is Verdict.INCONCLUSIVE, well_formed, outcome.step or 0, -wrong


def _compare(
    case: Case, expectation: Expectation, results: Sequence[Tensors], present: Present
) -> Outcome:
    expected = [present(exact) for exact in expectation.exact[: len(results)]]
    if any(map(grows, case.model.blocks)):
        late = Reading.LATE_INITIALISER in expectation.readings
        results = [_with_empty_shapes(*step, late) for step in zip(expected, results, strict=True)]
    for step, (wanted, actual) in enumerate(zip(expected, results, strict=True)):
        if isinstance(misuse := case.script[step], Misuse) and actual:
            message = f"a call with the mistake {misuse.mistake} was not refused"
            return Outcome(Verdict.MISMATCH, Wrong.ACCEPTED, step, message)
        if malformed := _malformed(step, wanted, actual, case.model):
            return malformed
    for effort in Effort:
        budgets = [present(budget) for budget in expectation.budgets(effort)[: len(results)]]
        if (excess := _first_excess(expected, results, budgets)) is None:
            break
    if excess is not None:
        return excess
    if len(budgets) < len(results):
        return Outcome(Verdict.INCONCLUSIVE, step=len(budgets))
    return Outcome(Verdict.AGREE)


def _with_empty_shapes(expected: Tensors, actual: Tensors, late: bool) -> Tensors:
    """A state of no length may give any size to its other axes, which no inference has fixed.

    Until a `late` initialiser has run, zeros of any length mean as much.
    """
    return actual | {
        name: np.empty(expected[name].shape, values.dtype)
        for name, values in actual.items()
        if name in expected and not (expected[name].size or (values.any() if late else values.size))
    }


def _malformed(step: int, expected: Tensors, actual: Tensors, model: Model) -> Outcome | None:
    if expected.keys() != actual.keys():
        names = tuple(sorted(expected))
        message = f"the names are {sorted(actual)}, not {list(names)}"
        return Outcome(Verdict.MISMATCH, Wrong.NAMES, step, message, expected_names=names)
    for name, wanted in expected.items():
        for wrong, found, right in (
            (Wrong.SHAPE, actual[name].shape, wanted.shape),
            (Wrong.DTYPE, actual[name].dtype.name, model.carrier(name)),
        ):
            if found != right:
                message = f"{name} has {wrong} {found}, not {right}"
                return Outcome(Verdict.MISMATCH, wrong, step, message, name, expected=wanted)
    return None


def _first_excess(
    expected: Sequence[Tensors], results: Sequence[Tensors], budgets: Sequence[Tensors]
) -> Outcome | None:
    for step, step_budgets in enumerate(budgets):
        for name, budget in step_budgets.items():
            wanted = expected[step][name]
            with np.errstate(invalid="ignore"):  # Uninitialised memory holds signalling NaNs.
                actual = results[step][name].astype(np.float64)
            if (wrong := beyond_budget(actual, wanted, budget)).any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                n = digits(budget, wanted)
                values = f"{actual[at]:.{n}g}, not {wanted[at]:.{n}g} ± {budget[at]:.1g}"
                message = f"{name}{list(at)} is {values}"
                return Outcome(
                    Verdict.MISMATCH, Wrong.VALUES, step, message, name, (), wanted, actual, budget
                )
    return None
