"""The interface of a builder, and the helpers with which builders write code."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.caches import POSITION_AXIS, Cache, Layout, room_for
from seqfuzz.oracles.stages.stage import Stage
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.kinds import KIND_OF
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, GateOrder
from seqfuzz.strategies.blocks.reshaping import Reshaping
from seqfuzz.strategies.data.case import OUTPUT, Case, State, final
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rules.table import GROUPS, SWITCHES

SIDES = ("forward", "backward")
# What a builder can offer if its framework has general tensor operations.
GENERAL_OPERATIONS = (F.NORMALISATION, F.RESIDUAL, F.WITHOUT_H, F.WITHOUT_C)
# What it can offer if it has those and a cache.
SERVING = (
    *(F.PROJECTION_BIAS, F.QK_NORM, F.ROTARY, F.INTERLEAVED_ROTARY, F.PARTIAL_ROTARY, F.SINKS),
    *(F.SHARED_CACHE, F.CROSS_ATTENTION, F.ATTENTION_MASK, F.TRIM, F.CHANGING_BATCH, F.STRIDES),
)
FIXED_CACHES = (F.PREALLOCATED, F.RING_CACHE, F.SLIDING_CACHE)


class Builder(ABC):
    """Writes a case as straight-line code that binds `model`, in the format named by its stage.

    Only validated numbers and names from enums may go into the text. Arrays go beside it.
    """

    stage: ClassVar[Stage]
    imports: ClassVar[tuple[str, ...]]
    # Whether the model keeps its own state. If not, each state is an input and an output.
    holds_state: ClassVar[bool] = False
    # Whether that state is in `model` itself, so that another session needs another model.
    is_state: ClassVar[bool] = False
    # Whether building runs the code under test. If not, an error there is our own.
    is_tested: ClassVar[bool] = True
    assumes: ClassVar[tuple[Feature, ...]] = ()  # Switches that it has on in every case.

    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        self.case = case
        options = case.options - (SWITCHES - switches) | {*self.assumes}
        self._options = options | {g for g, kinds in GROUPS.items() if options.intersection(kinds)}
        self.takes_beams = any(infer.beams is not None for infer in case.infers)
        # Whether the model takes each state as an input, and returns its next value.
        self.carried = self.has(F.STATEFUL) and state_ports
        self.carried &= not (self.holds_state or self.has(F.IN_BUFFERS))
        self.lines: list[str] = []
        self.arrays: Tensors = {}
        self.fed: Tensors = {}  # Inputs that are the same in every inference.
        self.outputs: list[str] = []
        self.masks: Tensors = {}  # The initial `tokens` of held caches, which the caller keeps.
        self.remarks: dict[str, list[object]] = {}  # On how the model rounds, for `Arithmetic`.

    @abstractmethod
    def write(self) -> None:
        """Fill in `lines`, `arrays`, `fed` and `outputs`."""

    @functools.cached_property
    def batch_first(self) -> bool:
        """Whether the input, and every sequence that enters a layer, has the batch first."""
        return self.has(F.BATCH_FIRST) and self.case.model.is_timed

    def swapped(self, index: int) -> bool:
        """Whether the block at `index`, or the output after the last, gets the batch first.

        Blocks that move axes count them from time first, so a builder swaps before and after them.
        """
        blocks = self.case.model.blocks
        deciding = (b for b in blocks[index::-1] if b.initial or isinstance(b, Reshaping))
        return self.batch_first and not isinstance(next(deciding, None), Reshaping)

    def swaps_before(self, index: int) -> bool:
        return self.swapped(index) != (self.swapped(index - 1) if index else self.batch_first)

    def feeds(self, infer: Infer) -> Tensors:
        """The inputs that differ between inferences."""
        feeds = {"x": self.input_values(infer.x)}
        if infer.lengths is not None and not self.has(F.CONSTANT_LENGTHS):
            feeds["lengths"] = infer.lengths.astype(np.int32)
        if infer.beams is not None:
            feeds["beams"] = infer.beams.astype(np.int32)
        if infer.attention_mask is not None:
            feeds["attention_mask"] = np.ascontiguousarray(infer.attention_mask.T != 0, np.int32)
        return feeds

    def input_values(self, x: Array) -> Array:
        x = x.swapaxes(0, 1) if self.batch_first else x
        if self.case.model.vocabulary:
            return np.ascontiguousarray(x[..., 0], np.int32)
        return self.stored("x", x)

    @abstractmethod
    def present(self, name: str, values: Array) -> Tensors:
        """Turn one of the reference's tensors into the model's names and layout."""

    def present_mixer(self, name: str, mixer: Mixer, values: Array) -> Tensors:
        """A cache is [batch, group, position, size] twice, and other states are channels first."""
        if not isinstance(mixer, Attention):
            return {name: values.transpose(1, 2, 0)}
        parts = zip(("key", "value"), mixer.split(values), strict=True)
        return {kind + name[1:]: part.transpose(1, 2, 0, 3) for kind, part in parts}

    def cache(self, state: State) -> Cache:
        """How the model lays out that attention block's."""
        block, index, padded = state.block, state.name[1:], self.case.has_attention_mask
        assert isinstance(block, Attention)
        if not self.has(F.STATEFUL) or block.cross:
            return Cache(index, has_tokens=padded)
        if self.has(F.RING_CACHE) and block.window:
            # An inference writes all its steps, and its first one still needs its window.
            steps = max((len(infer.x) for infer in self.case.infers), default=1)
            return Cache(index, Layout.RING, block.window + steps - 1, has_length=True)
        if self.has(F.SLIDING_CACHE) and block.window:
            return Cache(index, Layout.SLIDING, block.window, has_length=True)
        if self.has(F.FIXED_CACHE) or self.has(F.IN_BUFFERS):
            return Cache(index, Layout.PREALLOCATED, self.room, has_length=True)
        return Cache(index, has_tokens=padded)

    @functools.cached_property
    def room(self) -> int:
        return room_for(self.case)

    def trimming(self, count: int) -> str:
        """The code of a `Trim`."""
        caches = map(self.cache, self.case.model.caches)
        lines = (line for cache in caches for line in cache.trimming(count))
        return "\n".join(["state = session.query()", *lines])

    def growing_axis(self, state: State, part: str) -> int | None:
        """None if that part of the state has a fixed size."""
        if isinstance(state.block, Attention):
            return POSITION_AXIS if self.cache(state).grows(part) else None
        return int(self.batch_first) if state.block.grows else None

    def _present_any(self, name: str, values: Array) -> Tensors:
        state = self.case.model.states.get(name.partition("_")[0])
        if state and isinstance(state.block, Mixer):
            return self.present_mixer(name, state.block, values)
        return self.present(name, values)

    def present_all(self, tensors: Tensors) -> Tensors:
        parts = (self._present_any(name, values) for name, values in tensors.items())
        return {name: values for part in parts for name, values in part.items()}

    def output_values(self, y: Array) -> Array:
        return y.swapaxes(0, 1) if self.swapped(len(self.case.model.blocks)) else y

    @functools.cached_property
    def exposed(self) -> list[str]:
        """The model's names for what the case's inferences return."""
        finals = {final(state.name): state.initial for state in self.case.model.states.values()}
        wanted = {name: finals[name] for name in self.case.outputs if name != OUTPUT}
        return [OUTPUT] * (OUTPUT in self.case.outputs) + list(self.present_all(wanted))

    @functools.cached_property
    def returned(self) -> list[str]:
        """Those, and the next value of each state that is carried."""
        finals = map(final, self.all_initial if self.carried else ())
        return list(dict.fromkeys([*self.exposed, *finals]))

    def has(self, option: Feature) -> bool:
        return option in self._options

    def typed(self, values: Array) -> Array:
        """Convert to the type in which the model takes its values."""
        dtype = self.case.model.dtype
        return np.ascontiguousarray(dtype.round(values), dtype.carrier)

    def stored(self, name: str, values: Array) -> Array:
        """As `typed`, for the input or a state, which a quantised model holds as integers."""
        if (quantisation := self.case.model.quantisation) is None:
            return self.typed(values)
        steps = quantisation.quantise(name, values)
        return np.ascontiguousarray(steps, self.case.model.carrier(name))

    def array(self, name: str, values: Array) -> str:
        """Make `values` available to the code under `name`, in the model's type."""
        self.arrays[name] = self.typed(values)
        return name

    def named(self, pattern: str, tensors: Tensors) -> dict[str, str]:
        """Make the tensors available as they are, and return the variable that holds each."""
        variables = {name: pattern.format(name) for name in tensors}
        self.arrays |= {variables[name]: values for name, values in tensors.items()}
        return variables

    def state_values(self, name: str, values: Array) -> Tensors:
        parts = {part: self.stored(name, v) for part, v in self._present_any(name, values).items()}
        if (state := self.case.model.states[name]) not in self.case.model.caches:
            return parts
        laid_out = self.cache(state).parts(*parts.values())
        return {part: np.ascontiguousarray(held) for part, held in laid_out.items()}

    def initial(self, state: State) -> Tensors:
        return self.state_values(state.name, state.initial)

    @functools.cached_property
    def all_initial(self) -> Tensors:
        states = self.case.model.states.values()
        return {name: values for state in states for name, values in self.initial(state).items()}


def no_code_for(block: object) -> NotImplementedError:
    return NotImplementedError(f"this builder has no code for {type(block).__name__}")


def registered(writer: Any) -> list[Feature]:
    """The features of the kinds of block for which a singledispatch writer has a function."""
    return [KIND_OF[block].feature for block in writer.registry if block in KIND_OF]


def per_direction(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{side}" for side in SIDES]


def stack_gates(values: Array, cell: Cell, order: GateOrder) -> Array:
    """Reorder [gate, hidden, ...] and join the two axes, as frameworks store their weights."""
    return np.concatenate([values[GATES[cell].index(gate)] for gate in order[cell]])


def call(function: str, *arguments: object, **keywords: object) -> str:
    """Write a call. Arguments are code; keywords are values, left out where they are None."""
    written = [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*map(str, arguments), *written])})".replace("'", '"')


def mapping(items: Mapping[str, str]) -> str:
    """Write a dict whose values are code."""
    return "{" + ", ".join(f'"{key}": {code}' for key, code in items.items()) + "}"
