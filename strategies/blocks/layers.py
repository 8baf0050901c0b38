"""The blocks that hold state. Each declares its shapes and its named state."""

import functools
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import attrs

from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.feedforward import Feedforward
from seqfuzz.strategies.blocks.mixers import Attention, Mixer


class Gate(StrEnum):
    INPUT = "input"
    FORGET = "forget"
    CANDIDATE = "candidate"
    OUTPUT = "output"
    UPDATE = "update"
    RESET = "reset"


class Cell(StrEnum):
    RNN = "rnn"
    GRU = "gru"
    LSTM = "lstm"


GateOrder = dict[Cell, tuple[Gate, ...]]

GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.UPDATE, Gate.RESET, Gate.CANDIDATE),
    Cell.LSTM: (Gate.INPUT, Gate.FORGET, Gate.CANDIDATE, Gate.OUTPUT),
}
PEEPHOLE_GATES = (Gate.INPUT, Gate.FORGET, Gate.OUTPUT)

_SIGMOID, _TANH = Activation(Function.SIGMOID), Activation(Function.TANH)

# In order: of the gates, of the candidate, and of the LSTM's cell on its way out.
DEFAULT_ACTIVATIONS: dict[Cell, tuple[Activation, ...]] = {
    Cell.RNN: (_TANH,),
    Cell.GRU: (_SIGMOID, _TANH),
    Cell.LSTM: (_SIGMOID, _TANH, _TANH),
}


@attrs.frozen(eq=False)
class Weights:
    """One direction of a layer. The gate axis follows `GATES`."""

    input: Array  # [gate, hidden, input]
    recurrent: Array  # [gate, hidden, output]
    bias: Array | None = None  # [input side and recurrent side, gate, hidden]
    peepholes: Array | None = None  # [PEEPHOLE_GATES, hidden]
    projection: Array | None = None  # [output, hidden]
    activations: tuple[Activation, ...] = ()  # None given means DEFAULT_ACTIVATIONS.


@attrs.frozen(eq=False)
class Recurrent:
    """An LSTM, GRU or plain RNN layer over [time, batch, input], with one or both directions."""

    cell: Cell
    forward: Weights | None = None
    backward: Weights | None = None
    clip: float | None = None
    input_forget: bool = False
    linear_before_reset: bool = False
    initial_h: Array | None = None  # [direction, batch, output]
    initial_c: Array | None = None  # [direction, batch, hidden]

    @functools.cached_property
    def directions(self) -> tuple[Weights, ...]:
        return tuple(side for side in (self.forward, self.backward) if side is not None)

    @property
    def direction(self) -> str:
        if self.forward is None:
            return "reverse"
        return "forward" if self.backward is None else "bidirectional"

    @property
    def hidden_size(self) -> int:
        return int(self.directions[0].input.shape[1])

    @property
    def output_size(self) -> int:
        """The width of h, which a projection makes differ from the width of c."""
        projection = self.directions[0].projection
        return self.hidden_size if projection is None else len(projection)

    @property
    def initial(self) -> dict[str, Array | None]:
        """The initial value of each state, or None where it is left to be zero."""
        if self.cell is Cell.LSTM:
            return {"h": self.initial_h, "c": self.initial_c}
        return {"h": self.initial_h}

    def activations(self, side: Weights) -> tuple[Activation, ...]:
        return side.activations or DEFAULT_ACTIVATIONS[self.cell]

    def weight_shapes(self, input_size: int) -> dict[str, Shape]:
        gates, hidden = len(GATES[self.cell]), self.hidden_size
        return {
            "input": (gates, hidden, input_size),
            "recurrent": (gates, hidden, self.output_size),
            "bias": (2, gates, hidden),
            "peepholes": (len(PEEPHOLE_GATES), hidden),
            "projection": (self.output_size, hidden),
        }

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        widths = {"h": self.output_size, "c": self.hidden_size}
        return {name: (len(self.directions), input_shape[1], widths[name]) for name in self.initial}

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], len(self.directions) * self.output_size)

    def map_directions(self, change: Callable[[Weights], Weights]) -> "Recurrent":
        return attrs.evolve(
            self,
            forward=self.forward and change(self.forward),
            backward=self.backward and change(self.backward),
        )


class Topology(StrEnum):
    ACCUMULATE = "accumulate"  # Add the input to the state, and output the sum.
    DELAY = "delay"  # Output the state, and replace it by the input.
    GROW = "grow"  # Output the input plus the sum of the state's rows, and append the input's rows.


@attrs.frozen(eq=False)
class Memory:
    """A variable of the input's shape, read and assigned once by each inference."""

    topology: Topology
    initial_m: Array | None = None

    @property
    def initial(self) -> dict[str, Array | None]:
        return {"m": self.initial_m}

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        return {"m": input_shape}

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


Block = Recurrent | Memory | Mixer | Feedforward


def grows(block: Block) -> bool:
    """Whether the first axis of the block's state can have any length."""
    return isinstance(block, Attention) or (
        isinstance(block, Memory) and block.topology is Topology.GROW
    )


def with_initial(block: Block, initial: dict[str, Array | None]) -> Block:
    """Return `block` with new initial values for the named states."""
    fields: dict[str, Any] = {f"initial_{name}": initial.get(name) for name in block.initial}
    return attrs.evolve(block, **fields)
