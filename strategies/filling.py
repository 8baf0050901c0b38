"""The numbers in a case's arrays. They come from a drawn seed: drawing each does not scale."""

from enum import StrEnum, auto

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, DType, Shape


class Distribution(StrEnum):
    ONES = auto()
    SIGNS = auto()  # -1, 0 and 1.
    NORMAL = auto()
    UNIFORM = auto()
    POSITIVE = auto()


# The simplest comes first in each, since Hypothesis shrinks towards it.
DISTRIBUTIONS = st.sampled_from(
    [
        kind
        for kind, count in zip(Distribution, (1, 5, 15, 10, 5), strict=True)
        for _ in range(count)
    ]
)
WEIGHT_SCALES = st.sampled_from((1.0, 1.0, 1.0, 0.5, 2.0, 0.1))
BIAS_SCALES = st.sampled_from((1.0, 0.5, 0.5, 2.0, 0.1))
DATA_SCALES = st.sampled_from((1.0, 1.0, 1.0, 1.0, 1.0, 0.5, 2.0, 0.1, 1e-3, 1e-20))


@attrs.frozen(eq=False)
class Values:
    """The source of one case's numbers."""

    random: np.random.Generator
    distribution: Distribution
    weight_scale: float
    bias_scale: float
    data_scale: float
    # A cell that counts one way for many steps and then back leaves the range that noise keeps it
    # in. That takes open gates, and an input that holds its value.
    counting: bool

    def filler(self, dtype: DType) -> "Filler":
        return Filler(self, dtype, self.random)


@strategy
def values(
    draw: Draw,
    *,
    distribution: Given[Distribution | str] = DISTRIBUTIONS,
    weight_scale: Given[float] = WEIGHT_SCALES,
    bias_scale: Given[float] = BIAS_SCALES,
    data_scale: Given[float] = DATA_SCALES,
    counting: Given[bool] = False,
) -> Values:
    """Kinds of numbers, for the argument `values` of `models`, `inputs` and `scripts`."""
    kind = Distribution(draw(distribution))
    scales = (draw(weight_scale), draw(bias_scale), draw(data_scale))
    return Values(np.random.default_rng(draw.up_to(2**32 - 1)), kind, *scales, draw(counting))


ANY_VALUES = values()


@attrs.frozen
class Filler:
    """Makes arrays that are exact in its type."""

    values: Values
    dtype: DType
    random: np.random.Generator

    def weights(self, shape: Shape) -> Array:
        """Scaled by the fan-in, as trained weights are, so that wide layers are not chaotic."""
        fan_in = 1 if self.values.distribution is Distribution.ONES else max(1, shape[-1])
        return self._scaled(shape, self.values.weight_scale / fan_in**0.5)

    def bias(self, shape: Shape) -> Array:
        return self._scaled(shape, self.values.bias_scale)

    def data(self, shape: Shape) -> Array:
        least = 2.0 if self.dtype.is_integer or self.values.counting else 0.0
        return self._scaled(shape, max(least, self.values.data_scale))

    def inputs(self, shape: Shape) -> Array:
        if not self.values.counting or len(shape) != 3:
            return self.data(shape)
        turn = self.random.uniform(0.5, 0.65, shape[1]) * shape[0]
        signs = np.where(np.arange(shape[0])[:, None] < turn, 1, -1)
        return np.asarray(self.data(shape[1:]) * signs[..., None])

    def state(self, shape: Shape) -> Array:
        """Of about the size 1, as states, gains and offsets are."""
        return self._scaled(shape, 2.0 if self.dtype.is_integer else 1.0)

    def up_to_one(self, shape: Shape, lowest: float) -> Array:
        if self.values.distribution is Distribution.ONES:
            return np.ones(shape)
        return self.dtype.round(np.asarray(self.random.uniform(lowest, 1, shape)))

    def _scaled(self, shape: Shape, scale: float) -> Array:
        match self.values.distribution:
            case Distribution.ONES:
                drawn = np.ones(shape)
            case Distribution.SIGNS:
                drawn = self.random.integers(-1, 2, shape).astype(float)
            case Distribution.NORMAL:
                drawn = self.random.standard_normal(shape)
            case other:
                drawn = self.random.uniform(0 if other is Distribution.POSITIVE else -1, 1, shape)
        return self.dtype.round(drawn * scale)
