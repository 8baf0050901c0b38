"""A case: a model, options and a script, independent of any framework."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar, cast

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.blocks.feedforward import SEQUENCE, Axes, Embedding, Residual, axes_after
from seqfuzz.strategies.blocks.layers import Block, Cell, Memory, Recurrent, grows
from seqfuzz.strategies.blocks.mixers import Mixer
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.script import Infer, Step
from seqfuzz.strategies.features import F, Features

T = TypeVar("T")

TIME, BATCH = 0, 1
OUTPUT = "y"

_INDEX_FIELDS = ("lengths", "mask", "beams")


def final(state: str) -> str:
    """The name of the output that holds a state's value after an inference."""
    return f"{state}_out"


@attrs.frozen(eq=False)
class State:
    name: str  # The block's name for it and the block's index: h0, c0, m1.
    block: Block
    shape: Shape  # That of its initial value.
    given: Array | None

    def shape_for(self, value: Array) -> Shape:
        """The shape that the state would have if it were set to `value`."""
        return (*value.shape[:1], *self.shape[1:]) if grows(self.block) else self.shape

    @property
    def initial(self) -> Array:
        return np.zeros(self.shape) if self.given is None else self.given


@attrs.frozen(eq=False)
class Model:
    """A chain of blocks. On a dynamic axis, an inference may depart from `input_shape`."""

    input_shape: Shape
    blocks: tuple[Block, ...]
    dtype: DType = DType.FLOAT32
    quantisation: Quantisation | None = None

    @property
    def embedding(self) -> Embedding | None:
        return next((block for block in self.blocks[:1] if isinstance(block, Embedding)), None)

    def carrier(self, tensor: str) -> str:
        """The numpy type of an output or a state."""
        return self.quantisation.of(tensor)[1] if self.quantisation else self.dtype.carrier

    @functools.cached_property
    def layers(self) -> tuple[Recurrent, ...]:
        return tuple(block for block in self.blocks if isinstance(block, Recurrent))

    @functools.cached_property
    def mixers(self) -> tuple[Mixer, ...]:
        return tuple(block for block in self.blocks if isinstance(block, Mixer))

    @property
    def is_timed(self) -> bool:
        """Whether any block tells time from the batch."""
        return bool(self.layers or self.mixers)

    @functools.cached_property
    def shortcuts(self) -> frozenset[int]:
        """The indices of the blocks whose input a later Residual adds."""
        blocks = enumerate(self.blocks)
        return frozenset(i - block.span for i, block in blocks if isinstance(block, Residual))

    @property
    def output_axes(self) -> Axes:
        return functools.reduce(lambda axes, block: axes_after(block, axes), self.blocks, SEQUENCE)

    def state_of(self, index: int) -> State:
        """The first state of a block."""
        return self.states[f"{next(iter(self.blocks[index].initial))}{index}"]

    def walk(self) -> Iterator[tuple[int, Block, Shape]]:
        """Yield each block with its index and the shape of its input."""
        shape = self.input_shape
        for index, block in enumerate(self.blocks):
            yield index, block, shape
            shape = block.output_shape(shape)

    @functools.cached_property
    def states(self) -> dict[str, State]:
        return {
            f"{name}{index}": State(f"{name}{index}", block, state_shape, block.initial[name])
            for index, block, shape in self.walk()
            for name, state_shape in block.state_shapes(shape).items()
        }


@attrs.frozen(eq=False)
class Case:
    """Unless it is `stateful`, each inference starts from the initial state."""

    model: Model
    script: tuple[Step, ...]
    options: Features = frozenset()

    @functools.cached_property
    def infers(self) -> tuple[Infer, ...]:
        return tuple(step for step in self.script if isinstance(step, Infer))

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        """The names of what an inference returns."""
        states = self.model.states.values()
        finals = [final(state.name) for state in states if self._returns(state)]
        return (
            *([] if F.STATE_ONLY in self.options else [OUTPUT]),
            *([] if F.SEQUENCE_ONLY in self.options else finals),
        )

    def _returns(self, state: State) -> bool:
        if not isinstance(state.block, Recurrent):
            # A runtime keeps a cache in its own form only while that is not an output too.
            return not isinstance(state.block, Memory) and F.STATEFUL not in self.options
        unused = F.WITHOUT_H if state.name.startswith("h") else F.WITHOUT_C
        return state.block.cell is not Cell.LSTM or unused not in self.options

    @functools.cached_property
    def free_axes(self) -> tuple[int, ...]:
        """The axes on which inferences may differ in size. A state pins the batch."""
        if F.CONSTANT_LENGTHS in self.options:
            return ()
        pinned = F.STATEFUL in self.options or any(
            state.given is not None for state in self.model.states.values()
        )
        return (
            *([TIME] if F.DYNAMIC_TIME in self.options else []),
            *([BATCH] if F.DYNAMIC_BATCH in self.options and not pinned else []),
        )


def map_values(data: T, change: Callable[[str, Array], Array]) -> T:
    """Apply `change` to each array of the case's own type, with the name of its field."""

    def visit(field: str, value: object) -> object:
        if isinstance(value, np.ndarray):
            return value if field in _INDEX_FIELDS else change(field, value)
        if isinstance(value, tuple):
            return tuple(visit(field, item) for item in value)
        if attrs.has(kind := type(value)):
            return kind(*(visit(f.name, getattr(value, f.name)) for f in attrs.fields(kind)))
        return value

    return visit("", data)  # type: ignore[return-value]


def values_of(data: object) -> list[Array]:
    """The arrays that `map_values` visits, in its order."""
    found: list[Array] = []

    def visit(parts: Iterable[object]) -> None:
        for part in parts:
            kind: type = type(part)
            if kind is np.ndarray:
                found.append(cast(Array, part))
            elif isinstance(part, tuple):
                visit(part)
            elif names := _value_fields(kind):
                visit([getattr(part, name) for name in names])

    visit([data])
    return found


@functools.cache
def _value_fields(kind: type) -> tuple[str, ...]:
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    return tuple(field.name for field in fields if field.name not in _INDEX_FIELDS)


@functools.lru_cache(maxsize=2)
def flat_values(case: Case) -> Array:
    return np.concatenate([np.zeros(0), *values_of(case)], axis=None)
