"""Judge what a route returned against the reference and its budget."""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.oracles.reference.interpreter import Reading, Readings, Tensors, possible_readings
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits, excess_of
from seqfuzz.strategies.data.case import Case, Model, flat_values
from seqfuzz.strategies.data.script import Misuse

LARGE_CASE, GROSS_EXCESS = 4096, 1000  # Stored numbers, and budgets.

# Turns the reference's tensors into a route's names and layout.
Present = Callable[[Tensors], Tensors]
Undefined = Sequence[Collection[str]]  # For each step, the states that were left unread.


def expectation_of(case: Case, readings: Readings) -> Expectation:
    """Every route that takes a case shares its reference runs."""
    known = _expectations(case)
    if readings not in known:
        known[readings] = Expectation(case, readings)
    return known[readings]


@functools.lru_cache(maxsize=2)
def _expectations(case: Case) -> dict[Readings, Expectation]:
    return {}


def _defined(steps: Sequence[Tensors], undefined: Undefined) -> list[Tensors]:
    left_out = itertools.chain(undefined, itertools.repeat(()))
    return [
        {name: values for name, values in tensors.items() if name not in names}
        for tensors, names in zip(steps, left_out, strict=False)
    ]


def compare(
    case: Case,
    results: Sequence[Tensors],
    present: Present,
    undefined: Undefined = (),
    any_dtype: bool = False,
) -> Outcome:
    """Judge the results of the script's first steps. Any one reading of the specs may pass."""
    choices, efforts = list(possible_readings(case)), list(Effort)
    # The last effort is dear, and not worth spending on one reading while another may pass.
    for tried in [efforts[:-1], efforts] if len(choices) > 1 else [efforts]:
        outcomes = []
        for readings in choices:
            expectation = expectation_of(case, readings)
            outcome = _compare(case, expectation, results, present, tried, undefined, any_dtype)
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
    case: Case,
    expectation: Expectation,
    results: Sequence[Tensors],
    present: Present,
    efforts: Sequence[Effort],
    undefined: Undefined,
    any_dtype: bool,
) -> Outcome:
    expected = _defined([present(exact) for exact in expectation.exact[: len(results)]], undefined)
    if any(block.grows for block in case.model.blocks):
        late = Reading.LATE_INITIALISER in expectation.readings
        results = [_with_empty_shapes(*step, late) for step in zip(expected, results, strict=True)]
    for step, (wanted, actual) in enumerate(zip(expected, results, strict=True)):
        if isinstance(misuse := case.script[step], Misuse) and actual:
            message = f"a call with the mistake {misuse.mistake} was not refused"
            return Outcome(Verdict.MISMATCH, Wrong.ACCEPTED, step, message)
        if malformed := _malformed(step, wanted, actual, None if any_dtype else case.model):
            return malformed
    has_lengths = any(infer.lengths is not None for infer in case.infers)
    for step, (wanted, actual) in enumerate(zip(expected, results, strict=True)):
        excess = None
        for effort in efforts:
            if (budgets := expectation.budget_at(step, effort)) is None:
                return Outcome(Verdict.INCONCLUSIVE, step=step)
            excess = _first_excess(step, wanted, actual, present(budgets), has_lengths)
            if excess is None:
                break
            if effort is Effort.QUICK and _is_beyond_doubt(case, excess):
                break
        if excess:
            return excess
    return Outcome(Verdict.AGREE)


def _is_beyond_doubt(case: Case, excess: Outcome) -> bool:
    """On a large case the last effort takes seconds. It is spent once the case has been shrunk."""
    assert excess.actual is not None and excess.expected is not None and excess.budget is not None
    if flat_values(case).size < LARGE_CASE:
        return False
    return bool(excess_of(excess.actual, excess.expected, excess.budget).max() > GROSS_EXCESS)


def _with_empty_shapes(expected: Tensors, actual: Tensors, late: bool) -> Tensors:
    """A state of no length may give any size to its other axes, which no inference has fixed.

    Until a `late` initialiser has run, zeros of any length mean as much.
    """
    return actual | {
        name: np.empty(expected[name].shape, values.dtype)
        for name, values in actual.items()
        if name in expected and not (expected[name].size or (values.any() if late else values.size))
    }


def _malformed(
    step: int, expected: Tensors, actual: Tensors, model: Model | None
) -> Outcome | None:
    """Without a model, any type will do."""
    if expected.keys() != actual.keys():
        names = tuple(sorted(expected))
        message = f"the names are {sorted(actual)}, not {list(names)}"
        return Outcome(Verdict.MISMATCH, Wrong.NAMES, step, message, expected_names=names)
    for name, wanted in expected.items():
        dtype = model.carrier(name) if model else actual[name].dtype.name
        if actual[name].shape == wanted.shape and actual[name].dtype == dtype:
            continue
        for wrong, found, right in (
            (Wrong.SHAPE, actual[name].shape, wanted.shape),
            (Wrong.DTYPE, actual[name].dtype.name, dtype),
        ):
            if found != right:
                message = f"{name} has {wrong} {found}, not {right}"
                return Outcome(Verdict.MISMATCH, wrong, step, message, name, expected=wanted)
    return None


def _first_excess(
    step: int, expected: Tensors, results: Tensors, budgets: Tensors, has_lengths: bool
) -> Outcome | None:
    """Specifications seldom say that y is 0 past a row's length, so other evidence comes first."""
    padded = None
    for name, budget in budgets.items():
        if (wanted := expected.get(name)) is None:
            continue
        if (wrong := beyond_budget(results[name], wanted, budget)).any():
            with np.errstate(invalid="ignore"):  # Uninitialised memory holds signalling NaNs.
                actual = results[name].astype(np.float64)
            at, n = tuple(np.argwhere(wrong)[0].tolist()), digits(budget, wanted)
            values = f"{actual[at]:.{n}g}, not {wanted[at]:.{n}g} ± {budget[at]:.1g}"
            message = f"{name}{list(at)} is {values}"
            excess = Outcome(
                Verdict.MISMATCH, Wrong.VALUES, step, message, name, (), wanted, actual, budget
            )
            if not has_lengths or wanted[wrong].any():
                return excess
            padded = padded or excess
    return padded
