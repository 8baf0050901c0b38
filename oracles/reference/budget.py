"""How far a correct runtime may stray from the reference, measured for each case."""

import functools
import itertools
import zlib
from collections.abc import Iterator
from enum import Enum

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact, Noisy
from seqfuzz.oracles.reference.interpreter import Readings, Reference, ReferenceMaker, Tensors
from seqfuzz.oracles.reference.precision import FULL_INTEGER, PRECISIONS, Precision, precision_of
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.data.case import Case, flat_values

# Of one rounding. The rest of a site's noise repeats, and so could cancel.
LEAST_NOISE = 3**-0.5


class Effort(Enum):
    """The number of noisy runs. Only an excess at every effort is a mismatch."""

    FLOOR = 0  # A lower bound of every budget, which costs nothing.
    QUICK = 4
    CONFIRM = 32


class Expectation:
    """A case's exact results, and budgets for them, which are worked out only when asked for."""

    def __init__(
        self,
        case: Case,
        readings: Readings,
        make_reference: ReferenceMaker = Reference,
        precision: Precision | None = None,
    ) -> None:
        self._case, self.readings, self._make_reference = case, readings, make_reference
        self._given_precision = precision
        self._measured: dict[Effort, tuple[list[Tensors], Iterator[Tensors]]] = {}
        reference = make_reference(case, Exact(), readings)
        self.exact: list[Tensors] = [
            {name: values[0] for name, values in reference.run(step).items()}
            for step in case.script
        ]

    def budgets(self, effort: Effort) -> list[Tensors]:
        """One entry per step, ending before the first step that is too sensitive to judge."""
        each = (self.budget_at(step, effort) for step in range(len(self.exact)))
        return list(itertools.takewhile(lambda budget: budget is not None, each))  # type: ignore[arg-type]

    def budget_at(self, step: int, effort: Effort) -> Tensors | None:
        """None if it is too sensitive to judge. The noisy runs go no further than they must."""
        exact = self.exact[step]
        if self._case.model.dtype.is_integer:
            return {name: np.zeros_like(values) for name, values in exact.items()}
        precision = self._precision
        with np.errstate(all="ignore"):
            if effort is Effort.FLOOR:
                if step >= self._finite_steps:
                    return None
                return {
                    n: _budget(v, _least_spread(v, precision), precision) for n, v in exact.items()
                }
            if effort not in self._measured:
                self._measured[effort] = [], self._measure(effort)
            done, rest = self._measured[effort]
            done += itertools.islice(rest, max(0, step + 1 - len(done)))
        return done[step] if step < len(done) else None

    @functools.cached_property
    def _precision(self) -> Precision:
        return self._given_precision or precision_of(self._case)

    @functools.cached_property
    def _finite_steps(self) -> int:
        finite = (all(np.isfinite(v).all() for v in exact.values()) for exact in self.exact)
        return sum(itertools.takewhile(bool, finite))

    def _measure(self, effort: Effort) -> Iterator[Tensors]:
        seed = zlib.crc32(flat_values(self._case).tobytes()) + effort.value
        math = Noisy(self._precision, effort.value, seed, harsh=effort is Effort.CONFIRM)
        reference = self._make_reference(self._case, math, self.readings)
        return _budgets_by_step(self._case, reference, math, self.exact)


def _budgets_by_step(
    case: Case, reference: Reference, math: Noisy, results: list[Tensors]
) -> Iterator[Tensors]:
    precision = math.precision
    for step, exact in zip(case.script, results, strict=True):
        budgets = {
            name: _budget(exact[name], _spread(runs - exact[name]), precision)
            for name, runs in reference.run(step).items()
        }
        in_range = math.peak <= precision.largest / 4
        caps = {name: precision.cap * _scale(case, name, exact[name]) for name in exact}
        if not (in_range and all((budgets[name] <= caps[name]).all() for name in exact)):
            return
        yield budgets


def _scale(case: Case, name: str, exact: Array) -> Array | int:
    if case.model.quantisation:
        return int(2 ** np.iinfo(case.model.carrier(name)).bits)
    return np.asarray(abs(exact).max(axis=-1, keepdims=True, initial=1))


def _spread(errors: Array) -> Array:
    """The RMS over the runs. Few runs can all be lucky, so an element gets at least its row's."""
    variance = np.einsum("r...,r...->...", errors, errors) / len(errors)
    row = variance.sum(axis=-1, keepdims=True) / max(1, variance.shape[-1])
    return np.asarray(np.sqrt(np.maximum(variance, row)))


def _least_spread(exact: Array, precision: Precision) -> Array | float:
    """Whatever is not a float32 was computed, and so was rounded at least once at its own size.

    The rest may be copies, which get no noise. In float64 nothing tells the two apart.
    """
    if precision.unit < PRECISIONS[DType.FLOAT32].unit:
        return 0.0
    squares = exact * exact * (exact.astype(np.float32) != exact)
    row = np.add.reduce(squares, -1, keepdims=True) / max(1, exact.shape[-1])
    return np.asarray(LEAST_NOISE * precision.unit * np.sqrt(row))


def _budget(exact: Array, spread: Array | float, precision: Precision) -> Array:
    budget = precision.factor * (spread + precision.unit * abs(exact) + precision.tiny)
    return np.asarray(np.maximum(budget, 1) if precision is FULL_INTEGER else budget)
