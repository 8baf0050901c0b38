"""A case: a model, options and a script, independent of any framework."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.blocks.protocol.block import SEQUENCE, Axes, Block
from seqfuzz.strategies.data.codec import encode
from seqfuzz.strategies.data.describe import block_words, shape_words, step_words
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.script import Infer, Reset, Set, Step
from seqfuzz.strategies.features import F, Features, ordered

T = TypeVar("T")

TIME, BATCH = 0, 1
OUTPUT = "y"
SHOWN_STEPS = 4

_INDEX_FIELDS = ("lengths", "mask", "beams", "attention_mask")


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
        return (*value.shape[:1], *self.shape[1:]) if self.block.grows else self.shape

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
    def vocabulary(self) -> int:
        """Above 0 if the input's single feature is an index below that number."""
        return self.blocks[0].vocabulary if self.blocks else 0

    def carrier(self, tensor: str) -> str:
        """The numpy type of an output or a state."""
        return self.quantisation.of(tensor)[1] if self.quantisation else self.dtype.carrier

    def of_kind(self, kind: type[T]) -> list[T]:
        return [block for block in self.blocks if isinstance(block, kind)]

    @functools.cached_property
    def is_timed(self) -> bool:
        """Whether any block tells time from the batch."""
        return any(block.is_timed for block in self.blocks)

    @functools.cached_property
    def takes_padding(self) -> bool:
        return any(block.takes_padding for block in self.blocks)

    @functools.cached_property
    def takes_beams(self) -> bool:
        return any(block.takes_beams for block in self.blocks)

    @functools.cached_property
    def caches(self) -> tuple[State, ...]:
        """The states that hold keys and values."""
        return tuple(state for state in self.states.values() if state.block.takes_beams)

    @functools.cached_property
    def shortcuts(self) -> frozenset[int]:
        """The indices of the blocks whose input a later one takes too."""
        return frozenset(i - b.shortcut for i, b in enumerate(self.blocks) if b.shortcut)

    @property
    def output_axes(self) -> Axes:
        return functools.reduce(lambda axes, block: block.axes_after(axes), self.blocks, SEQUENCE)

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


@attrs.frozen(eq=False, repr=False)
class Case:
    """Unless it is `stateful`, each inference starts from the initial state.

    A state is named by its kind and its block's index: `h0`, `c0`, `m1`, `k2`, `r3`, `s4`. An
    inference returns `y` and each recurrent layer's final state, such as `h0_out`, and unless it is
    stateful the other blocks' too.

    Sequences are [time, batch, features], recurrent states [direction, batch, width], and weights
    [gate, hidden, input]. The gates are input, forget, candidate and output for an LSTM, and
    update, reset and candidate for a GRU. Another block's state is [position or mode, batch,
    width], and a cache's width holds the keys and then the values. Each block's class names the
    axes of its arrays.
    """

    model: Model  #: `input_shape`, `blocks`, `dtype` and `quantisation`
    script: tuple[Step, ...]  #: Steps: infer, query, set, reset, reset all, trim, misuse
    options: Features = frozenset()  #: Features that the model and the script do not show
    settings: tuple[str, ...] = ()  #: A user's own, each as RUNTIME:NAME=VALUE
    shares_model: bool = False  #: Whether it is compiled once, with its neighbours

    def __str__(self) -> str:
        steps = (step_words(step) for step in self.script[:SHOWN_STEPS])
        rest = [f"… ({len(self.script)} steps)"] * (len(self.script) > SHOWN_STEPS)
        return "; ".join([model_words(self), *steps, *rest])

    def __repr__(self) -> str:
        return f"sq.case_from_data({encode(self, None)})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """How Hypothesis shows a falsifying example. It can be pasted into `@example`."""
        with printer.group(4, "sq.case_from_data("):
            for line in (f"# {self}", str(encode(self, None))):
                printer.break_()
                printer.text(line)
        printer.break_()
        printer.text(")")

    @functools.cached_property
    def infers(self) -> tuple[Infer, ...]:
        return tuple(step for step in self.script if isinstance(step, Infer))

    @functools.cached_property
    def has_attention_mask(self) -> bool:
        return any(infer.attention_mask is not None for infer in self.infers)

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        """The names of what an inference returns."""
        states = self.model.states.values()
        finals = [
            final(state.name)
            for state in states
            if state.block.returns(state.name[0], self.options)
            and not (self.has_attention_mask and state in self.model.caches)
        ]
        return (
            *([] if F.STATE_ONLY in self.options else [OUTPUT]),
            *([] if F.SEQUENCE_ONLY in self.options else finals),
        )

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

    @functools.cached_property
    def may_change_batch(self) -> bool:
        """Caches that start empty pin the batch only until beams fork them, or until a reset."""
        model = self.model
        return (
            {F.STATEFUL, F.DYNAMIC_BATCH} <= self.options
            and len(model.caches) == len(model.states)
            and all(cache.given is None for cache in model.caches)
            and not any(isinstance(step, Set | Reset) for step in self.script)
        )


def map_values(data: T, change: Callable[[str, Array], Array]) -> T:
    """Apply `change` to each array of the case's own type, with the name of its field."""

    def visit(field: str, value: object) -> object:
        kind: type = type(value)
        if kind is np.ndarray:
            return change(field, cast(Array, value))
        if isinstance(value, tuple):
            return tuple(visit(field, item) for item in value)
        parts = ((name, getattr(value, name)) for name in _value_fields(kind))
        changes = {name: new for name, old in parts if (new := visit(name, old)) is not old}
        return attrs.evolve(value, **changes) if changes else value  # type: ignore[misc]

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


def flat_values(case: Case) -> Array:
    return _flat_values(case.model, case.script)


@functools.lru_cache(maxsize=2)
def _flat_values(model: Model, script: tuple[Step, ...]) -> Array:
    return np.concatenate([np.zeros(0), *values_of((model, script))], axis=None)


def input_words(model: Model) -> str:
    shape = shape_words(model.input_shape)
    if model.is_timed:
        shape = "[time {}, batch {}, input {}]".format(*model.input_shape)
    return f"{'int8' if model.quantisation else model.dtype} {shape}"


def model_words(case: Case) -> str:
    model = case.model
    blocks = (f"{name}({', '.join(traits)})" for name, traits in map(block_words, model.blocks))
    weights = [
        values.ravel() for values in values_of(tuple(b.with_initial({}) for b in model.blocks))
    ]
    distinct = np.unique(np.concatenate([np.zeros(0), *weights]))
    remarks = [f"every weight is {distinct[0]:g}"] if len(distinct) == 1 else []
    if model.quantisation:
        remarks.append(f"cell scale 2^{model.quantisation.cell_exponent}")
    remarks += [", ".join(ordered(case.options))] if case.options else []
    remarks += case.settings
    return "; ".join([" → ".join([f"x {input_words(model)}", *blocks]), *remarks])
