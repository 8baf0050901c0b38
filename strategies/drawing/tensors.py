"""Sizes and values. Arrays come from a drawn seed: drawing each element does not scale."""

import numpy as np

from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.data.quantisation import Grid
from seqfuzz.strategies.drawing.swarm import Swarm
from seqfuzz.strategies.features import F, Feature

# Either side of the common vector widths and block sizes.
WIDE_SIZES = (15, 16, 17, 31, 32, 33, 64, 65, 96, 128)
LONG_SIZES = (12, 16, 20, 33, 64, 70)
ZERO_POINTS = (0, 0, 0, -1, 1, -20, 37, -128, 127)

_DISTRIBUTIONS = ("normal", "normal", "normal", "uniform", "uniform", "signs", "positive")


def maybe_wide(swarm: Swarm, sizes: Shape, probability: float) -> Shape:
    return WIDE_SIZES if F.WIDE in swarm.chosen and swarm.chance(probability) else sizes


def draw_size(swarm: Swarm, sizes: Shape, zero: Feature) -> int:
    return 0 if zero in swarm.chosen else swarm.one_of(sizes)


class Values:
    """The source of one case's arrays."""

    def __init__(self, swarm: Swarm, dtype: DType) -> None:
        self.random = np.random.default_rng(swarm.up_to(2**32 - 1))
        self._dtype = dtype
        self._distribution = swarm.one_of(_DISTRIBUTIONS)
        self._weight_scale = swarm.one_of((1.0, 1.0, 1.0, 0.5, 0.1, 2.0))
        self._bias_scale = swarm.one_of((0.5, 0.5, 0.1, 1.0, 2.0))
        self._data_scale = swarm.one_of((1.0, 1.0, 1.0, 1.0, 0.5, 2.0, 0.1, 1e-3, 1.0, 1e-20))
        if swarm.wants(F.LARGE_VALUES, 0.15):
            if F.BIAS in swarm.chosen and swarm.chance(0.3):
                self._bias_scale = 20.0  # Holds gates saturated from step to step.
            else:
                self._data_scale = swarm.one_of((10.0, 30.0, 100.0, 100.0))
        # A cell that counts one way for many steps and then back leaves the range that noise keeps
        # it in. That takes open gates, and an input that holds its value.
        self.counting = {F.LONG, F.BIAS, F.LSTM} <= swarm.chosen and swarm.chance(0.5)
        if self.counting:
            self._data_scale = max(2.0, self._data_scale)
        if F.INT8 in swarm.chosen:  # A quantisation scale cannot be so small.
            self._data_scale = max(1e-3, self._data_scale)
        if dtype.is_integer:
            self._data_scale = max(2.0, self._data_scale)

    def weights(self, shape: Shape) -> Array:
        """Scaled by the fan-in, as trained weights are, so that wide layers are not chaotic."""
        return self._draw(shape, self._weight_scale / max(1, shape[-1]) ** 0.5)

    def bias(self, shape: Shape) -> Array:
        return self._draw(shape, self._bias_scale)

    def data(self, shape: Shape) -> Array:
        return self._draw(shape, self._data_scale)

    def inputs(self, shape: Shape) -> Array:
        if not self.counting:
            return self.data(shape)
        turn = self.random.uniform(0.5, 0.65, shape[1]) * shape[0]
        signs = np.where(np.arange(shape[0])[:, None] < turn, 1, -1)
        return np.asarray(self.data(shape[1:]) * signs[..., None])

    def input_grid(self, swarm: Swarm) -> Grid:
        """A range that holds most inputs, some of them, or far more."""
        reach = self._data_scale * swarm.one_of((1, 2, 3, 3, 4, 10))
        return Grid(float(np.float32(reach / 128)), swarm.one_of(ZERO_POINTS))

    def state(self, shape: Shape) -> Array:
        return self._draw(shape, 2.0 if self._dtype.is_integer else 1.0)

    def exact(self, values: Array) -> Array:
        return self._dtype.round(values)

    def _draw(self, shape: Shape, scale: float) -> Array:
        if self._distribution == "normal":
            values = self.random.standard_normal(shape)
        elif self._distribution == "signs":
            values = self.random.integers(-1, 2, shape).astype(float)
        else:
            values = self.random.uniform(0 if self._distribution == "positive" else -1, 1, shape)
        return self.exact(values * scale)
