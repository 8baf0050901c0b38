"""Blocks without state: linear maps, embeddings, norms, shortcuts, and those that move axes."""

from enum import Enum, auto
from typing import TypeVar

import attrs

from seqfuzz.strategies.arrays import MAX_RANK, Array, Shape

T = TypeVar("T")


class Axis(Enum):
    """What an axis holds, wherever the blocks before have moved it."""

    TIME = auto()
    BATCH = auto()
    FEATURE = auto()
    UNIT = auto()  # Added by Unsqueeze.


Axes = tuple[Axis, ...]
SEQUENCE: Axes = (Axis.TIME, Axis.BATCH, Axis.FEATURE)


class _Stateless:
    @property
    def initial(self) -> dict[str, Array | None]:
        return {}

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        return {}


@attrs.frozen(eq=False)
class Linear(_Stateless):
    """Maps the features, which must be the last axis."""

    weight: Array  # [output, input]
    offset: Array | None = None  # [output]

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.weight))


@attrs.frozen(eq=False)
class Embedding(_Stateless):
    """Only ever the first block. The input's single feature is an index into the table."""

    table: Array  # [index, output]

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.table.shape[-1])


@attrs.frozen(eq=False)
class Normalisation(_Stateless):
    """Layer normalisation over the features, or with `rms` the same without centring."""

    gain: Array  # [input]
    shift: Array | None = None  # [input]; never with `rms`
    rms: bool = False
    epsilon: float = 2.0**-10

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@attrs.frozen
class Residual(_Stateless):
    """Adds what went into the block `span` places before, which so closes a residual block."""

    span: int = 1

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class _Moving(_Stateless):
    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        """Rearrange one item per axis, as the block does the axes. An added axis gets `new`."""
        raise NotImplementedError

    def output_shape(self, input_shape: Shape) -> Shape:
        return self.move(input_shape, 1)


@attrs.frozen
class Unsqueeze(_Moving):
    axis: int

    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        return (*items[: self.axis], new, *items[self.axis :])


@attrs.frozen
class Squeeze(_Moving):
    """Removes an axis that Unsqueeze added, so that no size has to stay 1 for it."""

    axis: int

    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        if len(items) <= len(SEQUENCE):  # An edit took its Unsqueeze, which validation refuses.
            return items
        return (*items[: self.axis], *items[self.axis + 1 :])


@attrs.frozen
class Transpose(_Moving):
    first: int
    second: int

    def move(self, items: tuple[T, ...], new: T) -> tuple[T, ...]:
        swaps = {self.first: self.second, self.second: self.first}
        if max(swaps) >= len(items):  # An edit left it without its axis, which validation refuses.
            return items
        return tuple(items[swaps.get(axis, axis)] for axis in range(len(items)))

    def permutation(self, rank: int) -> list[int]:
        return list(self.move(tuple(range(rank)), 0))


Reshaping = Unsqueeze | Squeeze | Transpose
Feedforward = Linear | Embedding | Reshaping | Normalisation | Residual


def axes_after(block: object, axes: Axes) -> Axes:
    return block.move(axes, Axis.UNIT) if isinstance(block, Reshaping) else axes


def accepts(block: Feedforward, axes: Axes) -> bool:
    match block:
        case Unsqueeze(axis):
            return 0 <= axis <= len(axes) < MAX_RANK
        case Squeeze(axis):
            return 0 <= axis < len(axes) and axes[axis] is Axis.UNIT
        case Transpose(first, second):
            return 0 <= first < second < len(axes)
    return axes[-1] is Axis.FEATURE
