"""How far a correct runtime may stray from the reference, measured for each case."""

import zlib
from collections.abc import Iterator
from enum import Enum

import numpy as np

from seqfuzz.oracles.arithmetic import (
    FULL_INTEGER,
    PRECISIONS,
    Exact,
    Noisy,
    Precision,
    precision_of,
)
from seqfuzz.oracles.reference import Readings, Reference, ReferenceMaker, Tensors
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.case import Case, flat_values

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
        self._precision = precision
        self._budgets: dict[Effort, list[Tensors]] = {}
        reference = make_reference(case, Exact(), readings)
        self.exact: list[Tensors] = [
            {name: values[0] for name, values in reference.run(step).items()}
            for step in case.script
        ]

    def budgets(self, effort: Effort) -> list[Tensors]:
        """One entry per step, ending before the first step that is too sensitive to judge."""
        if effort not in self._budgets:
            with np.errstate(all="ignore"):
                self._budgets[effort] = list(self._measure(effort))
        return self._budgets[effort]

    def _measure(self, effort: Effort) -> Iterator[Tensors]:
        dtype = self._case.model.dtype
        if dtype.is_integer:
            yield from ({n: np.zeros_like(v) for n, v in step.items()} for step in self.exact)
            return
        precision = self._precision or precision_of(self._case)
        if effort is Effort.FLOOR:
            for exact in self.exact:
                if not all(np.isfinite(values).all() for values in exact.values()):
                    return
                yield {
                    n: _budget(v, _least_spread(v, precision), precision) for n, v in exact.items()
                }
            return
        seed = zlib.crc32(flat_values(self._case).tobytes()) + effort.value
        math = Noisy(precision, effort.value, seed, harsh=effort is Effort.CONFIRM)
        reference = self._make_reference(self._case, math, self.readings)
        for step, exact in zip(self._case.script, self.exact, strict=True):
            budgets = {
                name: _budget(exact[name], _spread(runs - exact[name]), precision)
                for name, runs in reference.run(step).items()
            }
            in_range = math.peak <= precision.largest / 4
            caps = {name: precision.cap * self._scale(name, exact[name]) for name in exact}
            if not (in_range and all((budgets[name] <= caps[name]).all() for name in exact)):
                return
            yield budgets

    def _scale(self, name: str, exact: Array) -> Array | int:
        if self._case.model.quantisation:
            return int(2 ** np.iinfo(self._case.model.carrier(name)).bits)
        return np.asarray(abs(exact).max(axis=-1, keepdims=True, initial=1))


def _spread(errors: Array) -> Array:
    """The RMS over the runs. Few runs can all be lucky, so an element gets at least its row's."""
    variance = (errors**2).mean(axis=0)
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
