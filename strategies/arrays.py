"""Element types. A case holds every array as float64, already rounded to the case's type."""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqfuzz.strategies.errors import InvalidCase, require

Array = NDArray[Any]
Shape = tuple[int, ...]

MAX_ELEMENTS = 2**24
MAX_RANK = 5
MAX_TIME = 2**16


class DType(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT64 = "float64"
    INT32 = "int32"
    INT64 = "int64"

    @property
    def is_integer(self) -> bool:
        return self in (DType.INT32, DType.INT64)

    @property
    def carrier(self) -> str:
        """The numpy type in which values enter and leave a runtime. numpy has no bfloat16."""
        return "float32" if self is DType.BFLOAT16 else self.value

    def round(self, values: Array) -> Array:
        """Return the nearest values that this type can hold, as float64."""
        if self.is_integer:
            return np.asarray(np.rint(values) + 0.0)  # The sum turns -0.0 into 0.0.
        if self is DType.BFLOAT16:
            fraction, exponent = np.frexp(values)
            return np.asarray(np.ldexp(np.rint(fraction * 256) / 256, exponent))
        with np.errstate(over="ignore"):
            return values.astype(self.value).astype(np.float64)


def is_absurd(shape: Shape) -> bool:
    """An empty axis counts as 1, since a state or a mask need not have that axis."""
    return len(shape) > MAX_RANK or math.prod(size or 1 for size in shape) > MAX_ELEMENTS


def fit(values: Array, shape: Shape) -> Array:
    """Crop or repeat `values` along each axis until it has `shape`."""
    if values.shape == shape:
        return values
    if values.size == 0:
        return np.ones(shape, values.dtype)
    while values.ndim > len(shape):
        values = values[0]
    values = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
    for axis, size in enumerate(shape):
        if values.shape[axis] != size:
            values = values.take(np.arange(size), axis, mode="wrap")
    return values


def require_shape(values: Array | None, shape: Shape, where: str) -> None:
    if values is not None and values.shape != shape:
        raise InvalidCase(f"{where} has shape {values.shape}, not {shape}")


def require_factor(value: float | None, where: str) -> None:
    """ONNX stores such an attribute as float32, whatever the model's type."""
    exact = value is None or (1e-20 < value < 1e20 and float(np.float32(value)) == value)
    require(exact, f"{where} must be positive, and exact in float32")
