"""Judge a route's second pass against its first. The reference says only how far each may round."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqfuzz.oracles.compare import expectation_of
from seqfuzz.oracles.metamorphic.relation import Relation
from seqfuzz.oracles.reference.budget import Effort
from seqfuzz.oracles.reference.interpreter import Tensors, possible_readings
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer, Query


def compare_passes(
    relation: Relation, case: Case, first: Sequence[Tensors], second: Sequence[Tensors]
) -> Outcome | None:
    """Return the first difference that rounding cannot explain. `case` is as it was computed."""
    for step, name, expected, actual in _differing(relation, first, second):
        if actual is None or actual.shape != expected.shape:
            found = "is missing" if actual is None else f"has shape {actual.shape}"
            message = f"{name} {found} {relation.promise}, and otherwise shape {expected.shape}"
            return Outcome(Verdict.MISMATCH, Wrong.INCONSISTENT, step, message, name)
        with np.errstate(invalid="ignore"):
            expected, actual = expected.astype(np.float64), actual.astype(np.float64)
        for effort in Effort:
            budget = _budget(relation, case, step, name, effort, expected)
            if budget is None or not (wrong := beyond_budget(actual, expected, budget)).any():
                break
        else:
            assert budget is not None
            at = tuple(np.argwhere(wrong)[0].tolist())
            n = digits(budget, expected)
            message = (
                f"{name}{list(at)} is {actual[at]:.{n}g} {relation.promise}, "
                f"not {expected[at]:.{n}g} ± {budget[at]:.1g}"
            )
            evidence = (name, (), expected, actual, budget)
            return Outcome(Verdict.MISMATCH, Wrong.INCONSISTENT, step, message, *evidence)
    return None


def _differing(
    relation: Relation, first: Sequence[Tensors], second: Sequence[Tensors]
) -> Iterator[tuple[int, str, Array, Array | None]]:
    script = relation.case.script
    for step, (before, after) in enumerate(zip(first, second, strict=False)):
        # Until an inference has written it, a state may fairly read in two ways.
        written = step > 0 and isinstance(script[step - 1], Infer)
        if isinstance(script[step], Query) and (relation.exact or not written):
            continue
        given = relation.given(step)
        for name, expected in (before if given is None else given).items():
            if name not in after or not np.array_equal(expected, after[name], equal_nan=True):
                yield step, name, expected, after.get(name)


def _budget(
    relation: Relation, case: Case, step: int, name: str, effort: Effort, like: Array
) -> Array | None:
    """Either pass may stray by a budget. None is a step that is too sensitive to judge."""
    if relation.exact:
        return np.where(np.isfinite(like), 0, np.inf)
    widest = np.zeros(like.shape)
    for readings in possible_readings(case):
        budgets = expectation_of(case, readings).budget_at(step, effort)
        if budgets is None:
            return None
        judged = {tensor: relation.budget(tensor, b) for tensor, b in budgets.items()}
        widest = np.maximum(widest, 2 * relation.builder.present_all(judged)[name])
    return widest
