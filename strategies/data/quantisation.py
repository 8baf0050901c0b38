"""The parameters of a full-integer LSTM: 8-bit weights and activations, and a 16-bit cell."""

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array

# The cell scales for which a tanh input has from 6 down to 0 integer bits.
USUAL_CELL_EXPONENTS = range(-15, -8)
CELL_EXPONENTS = range(-20, -4)


@attrs.frozen
class Grid:
    """The integer q stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int = 0

    def quantise(self, values: Array, dtype: str) -> Array:
        limits = np.iinfo(dtype)
        steps = np.rint(values / self.scale) + self.zero_point
        return np.asarray(np.clip(steps, limits.min, limits.max))

    def dequantise(self, steps: Array) -> Array:
        return np.asarray((steps - self.zero_point) * self.scale)


@attrs.frozen
class Quantisation:
    """Shared by all layers. The default is an input and h within ±1, and a cell within ±8."""

    input: Grid = Grid(2.0**-7)
    hidden: Grid = Grid(2.0**-7)
    cell_exponent: int = -12

    def of(self, tensor: str) -> tuple[Grid, str]:
        """The grid and the integer type of the input, an output or a state, by its name."""
        if tensor.startswith("c"):
            return Grid(2.0**self.cell_exponent), "int16"
        return self.input if tensor == "x" else self.hidden, "int8"

    def quantise(self, tensor: str, values: Array) -> Array:
        grid, dtype = self.of(tensor)
        return grid.quantise(values, dtype)

    def snap(self, tensor: str, values: Array) -> Array:
        """The nearest real values that the tensor can hold."""
        return self.of(tensor)[0].dequantise(self.quantise(tensor, values))
