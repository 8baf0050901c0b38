"""One time step of the full-integer LSTM, by TFLite's quantisation specification.

Values travel as real numbers that lie on their grids. Rescaling is by the real ratio, and tanh and
sigmoid are exact: how runtimes approximate those is what the budget allows for. Its noisy runs
replace each rounding by noise of that size, and eight times as much for functions from tables. A
step whose recurrent product passes 8 is inconclusive, since runtimes saturate it at other places.
"""

import attrs
import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.cells import CellState
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.recurrent import (
    DEFAULT_ACTIVATIONS,
    GATES,
    Cell,
    Gate,
    Recurrent,
    Weights,
)
from seqfuzz.strategies.data.quantisation import Grid, Quantisation

GATE_INPUT = Grid(2.0**-12)
GATE_OUTPUT = Grid(2.0**-15)
TABLE_ERROR = 8  # Of a runtime's tanh or sigmoid, in roundings.
_BIAS_LIMIT = 2**30  # Leaves the 32-bit accumulator room for the products.

_SIGMOID, _TANH, _ = DEFAULT_ACTIVATIONS[Cell.LSTM]


@attrs.frozen(eq=False)
class Integers:
    """An array with one scale per gate."""

    steps: Array
    scales: Array

    @staticmethod
    def symmetric(weights: Array) -> "Integers":
        largest = abs(weights).max(axis=(1, 2))
        scales = _as_float32(np.where(largest > 0, largest, 1) / 127)
        return Integers(np.rint(weights / scales[:, None, None]), scales)

    @property
    def real(self) -> Array:
        return np.asarray((self.steps.T * self.scales).T)


@attrs.frozen(eq=False)
class IntegerWeights:
    input: Integers
    recurrent: Integers
    bias: Integers

    @staticmethod
    def of(weights: Weights, input_grid: Grid) -> "IntegerWeights":
        from_input = Integers.symmetric(weights.input)
        scales = _as_float32(from_input.scales * input_grid.scale)
        bias = np.zeros(weights.input.shape[:2]) if weights.bias is None else weights.bias.sum(0)
        steps = np.clip(np.rint(bias / scales[:, None]), -_BIAS_LIMIT, _BIAS_LIMIT)
        recurrent = Integers.symmetric(weights.recurrent)
        return IntegerWeights(from_input, recurrent, Integers(steps, scales))


def input_grid(quantisation: Quantisation, index: int) -> Grid:
    """Of the layer at `index`. A later one takes the h of the one before."""
    return quantisation.hidden if index else quantisation.input


def _as_float32(values: Array) -> Array:
    return values.astype(np.float32).astype(np.float64)


@attrs.frozen(eq=False)
class IntegerDirection:
    layer: Recurrent
    weights: IntegerWeights
    quantisation: Quantisation
    math: Exact
    site: tuple[int, int]

    def step(self, x: Array, state: CellState) -> CellState:
        math, site, weights = self.math, self.site, self.weights
        from_x = math.dot((site, "x"), [(weights.input.real, x)], weights.bias.real[None])
        from_h = math.dot((site, "h"), [(weights.recurrent.real, state["h"])], None)
        # Runtimes differ on whether this term saturates by itself, or only in the sum.
        math.avoid(abs(from_h) >= 2**15 * GATE_INPUT.scale)
        from_x = self._store("from x", from_x, GATE_INPUT, "int16")
        totals = self._store("gates", from_x + from_h, GATE_INPUT, "int16")
        admit, forget, candidate, emit = (
            self._activate(gate, totals[..., row, :]) for row, gate in enumerate(GATES[Cell.LSTM])
        )
        cell = self.quantisation.of("c")
        kept = self._store("kept", forget * state["c"], *cell)
        c = self._store("c", kept + self._store("added", admit * candidate, *cell), *cell)
        h = self._store("h", emit * self._activate("cell", c), *self.quantisation.of("h"))
        return {"h": h, "c": c}

    def _activate(self, name: str, total: Array) -> Array:
        function = _TANH if name in (Gate.CANDIDATE, "cell") else _SIGMOID
        value = self.math.activate((self.site, name), function, total)
        return self._store(name, value, GATE_OUTPUT, "int16", TABLE_ERROR)

    def _store(self, name: str, value: Array, grid: Grid, dtype: str, error: float = 1) -> Array:
        limits = np.iinfo(dtype)
        steps = self.math.to_integer((self.site, name, "store"), value / grid.scale, error)
        return grid.dequantise(np.clip(steps + grid.zero_point, limits.min, limits.max))
