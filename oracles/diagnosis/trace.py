"""Error against budget over time: where along a script a route went wrong."""

from collections.abc import Iterator

import numpy as np

from seqfuzz.oracles.compare import expectation_of
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.oracles.reference.interpreter import possible_readings
from seqfuzz.oracles.verdict import excess_of
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.block import Axis
from seqfuzz.strategies.data.case import OUTPUT

NO_TIME = -1  # Of a state, or of the output of a model without a time axis.
MOST_ROWS = 128


def trace_of(seen: Observation) -> Array:
    """Rows of step, time step, error and budget. Each is of the element that is furthest out."""
    rows = np.array(list(_rows(seen, _judged_by(seen)))).reshape(-1, 4)
    first_wrong = int((rows[:, 2] > rows[:, 3]).argmax()) if len(rows) else 0
    start = max(0, min(first_wrong - MOST_ROWS // 2, len(rows) - MOST_ROWS))
    return rows[start : start + MOST_ROWS]


def _judged_by(seen: Observation) -> Expectation:
    outcome = seen.outcome
    assert outcome.step is not None and outcome.expected is not None

    def distance(expectation: Expectation) -> float:
        exact = seen.present(expectation.exact[outcome.step or 0]).get(outcome.tensor)
        if exact is None or exact.shape != np.shape(outcome.expected):  # type: ignore[arg-type]
            return np.inf
        return float(abs(exact - outcome.expected).max(initial=0))

    return min((expectation_of(seen.case, r) for r in possible_readings(seen.case)), key=distance)


def _rows(seen: Observation, expectation: Expectation) -> Iterator[tuple[int, int, float, float]]:
    budgets = expectation.budgets(Effort.CONFIRM)
    for step, (results, exact, budget) in enumerate(
        zip(seen.results, expectation.exact, budgets, strict=False)
    ):
        times = {name: _times(seen, name, values) for name, values in exact.items()}
        expected, allowed, when = map(seen.present, (exact, budget, times))
        names = [n for n in results if n in expected and results[n].shape == expected[n].shape]
        if not names:
            continue
        with np.errstate(all="ignore"):
            actual, wanted, limit, time = (
                np.concatenate([tensors[name].ravel() for name in names]).astype(np.float64)
                for tensors in (results, expected, allowed, when)
            )
            error = np.where(np.isfinite(actual), abs(actual - wanted), np.inf)
        excess = excess_of(actual, wanted, limit)
        for moment in sorted(set(time.tolist()), key=lambda t: (t == NO_TIME, t)):
            worst = np.where(time == moment, excess, -1).argmax()
            yield step, moment, float(f"{error[worst]:.3g}"), float(f"{limit[worst]:.3g}")


def _times(seen: Observation, name: str, values: Array) -> Array:
    """The time step of each element. It goes through the route's layout like any tensor."""
    if name != OUTPUT or not seen.case.model.is_timed:
        return np.full(values.shape, NO_TIME)
    return np.asarray(np.indices(values.shape)[seen.case.model.output_axes.index(Axis.TIME)])
