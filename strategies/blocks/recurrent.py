"""An LSTM, GRU or plain RNN layer."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum
from typing import Annotated, Any, Self

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import EITHER, Draw, Given, strategy
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.activations import (
    DEFAULT_PARAMETERS,
    PARAMETER_COUNT,
    Activation,
    Function,
)
from seqfuzz.strategies.blocks.protocol.block import Block, present
from seqfuzz.strategies.blocks.protocol.chain import Part, place_of
from seqfuzz.strategies.blocks.protocol.kind import OF_SEQUENCES, Kind, dropped, inserted, width
from seqfuzz.strategies.errors import require
from seqfuzz.strategies.features import CELLS, FUNCTIONS, F, Feature, Features, ordered
from seqfuzz.strategies.filling import Filler
from seqfuzz.strategies.rule import Need, Rule, apart, members, under
from seqfuzz.strategies.text import counted

HIDDEN_SIZES = (1, 1, 2, 3, 3, 4, 5, 6, 7, 8)
CLIPS = (1.0, 0.5, 0.25, 3.0)
PARAMETER_VALUES = (0.5, 2.0, 0.25, 0.75, 1.5)
_LSTM_STATES = (True, True, True, True, "h", "c")
OPEN_GATE = 6.0  # A bias that keeps a gate above 0.99.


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
    """One direction of a layer.

    The gates are input, forget, candidate and output for an LSTM, and update, reset and candidate
    for a GRU. The bias has two sides: the input's, and then the state's. The peepholes are those of
    the input, forget and output gates.
    """

    input: Annotated[Array, "gate hidden input"]
    recurrent: Annotated[Array, "gate hidden output"]
    bias: Annotated[Array | None, "side gate hidden"] = None
    peepholes: Annotated[Array | None, "peephole hidden"] = None
    projection: Annotated[Array | None, "output hidden"] = None
    activations: tuple[Activation, ...] = ()  # None given means DEFAULT_ACTIVATIONS.


@attrs.frozen(eq=False)
class Recurrent(Block):
    """It takes [time, batch, input], and has one or both directions."""

    cell: Cell
    forward: Weights | None = None
    backward: Weights | None = None
    clip: float | None = None
    input_forget: bool = False
    linear_before_reset: bool = False
    initial_h: Annotated[Array | None, "direction batch output"] = None
    initial_c: Annotated[Array | None, "direction batch hidden"] = None

    widths = ("hidden",)
    is_timed = True
    takes_padding = True
    may_be_empty = True

    @functools.cached_property
    def directions(self) -> tuple[Weights, ...]:
        return tuple(side for side in (self.forward, self.backward) if side is not None)

    @property
    def bidirectional(self) -> bool:
        return len(self.directions) == 2

    @property
    def direction(self) -> str:
        if self.forward is None:
            return "reverse"
        return "bidirectional" if self.bidirectional else "forward"

    @property
    def bias(self) -> Array | None:
        """[direction, side, gate, hidden]"""
        given = [side.bias for side in self.directions if side.bias is not None]
        return np.stack(given) if given else None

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
        return {"h": self.initial_h} | ({"c": self.initial_c} if self.cell is Cell.LSTM else {})

    def activations(self, side: Weights) -> tuple[Activation, ...]:
        return side.activations or DEFAULT_ACTIVATIONS[self.cell]

    def sizes(self, input_shape: Shape) -> dict[str, int]:
        return {
            "direction": len(self.directions),
            "side": 2,
            "gate": len(GATES[self.cell]),
            "peephole": len(PEEPHOLE_GATES),
            "batch": input_shape[1],
            "input": input_shape[-1],
            "hidden": self.hidden_size,
            "output": self.output_size,
        }

    def own_widths(self) -> list[int]:
        return [self.hidden_size]

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], len(self.directions) * self.output_size)

    def returns(self, state: str, options: Features) -> bool:
        unused = F.WITHOUT_H if state == "h" else F.WITHOUT_C
        return self.cell is not Cell.LSTM or unused not in options

    def check(self, input_shape: Shape, where: str) -> None:
        require(self.directions, f"{where} has neither forward nor backward weights")
        super().check(input_shape, where)
        first = self.directions[0]
        for name in ("bias", "peepholes", "projection"):
            absent = {getattr(side, name) is None for side in self.directions}
            require(len(absent) == 1, f"{where}: only one direction has {name}")
        for chosen in map(self.activations, self.directions):
            count = len(DEFAULT_ACTIVATIONS[self.cell])
            require(len(chosen) == count, f"{where}: {self.cell} takes {count} activations")
            for activation in chosen:
                given, wanted = (
                    activation.effective_parameters,
                    PARAMETER_COUNT[activation.function],
                )
                usable = len(given) == wanted and all(map(math.isfinite, given))
                require(usable, f"{where}: {activation.function} takes {wanted} finite parameters")
        require(self.clip is None or 0 < self.clip < math.inf, f"{where}: clip must be positive")
        if self.cell is not Cell.LSTM:
            bare = all(v is None for v in (first.peepholes, first.projection, self.initial_c))
            require(bare and not self.input_forget, f"{where} has parts that only an LSTM has")
        if self.linear_before_reset:
            require(self.cell is Cell.GRU, f"{where}: only a GRU has linear_before_reset")
        if first.projection is not None:
            narrower = 0 < self.output_size < self.hidden_size
            require(narrower, f"{where}: a projection must be narrower than the cell")

    def features(self) -> Iterator[Feature]:
        first, chosen = self.directions[0], [*map(self.activations, self.directions)]
        matrices = (m for side in self.directions for m in (side.input, side.recurrent))
        yield Feature(self.cell)
        yield from present(
            {
                F.REVERSE: self.forward is None,
                F.BIDIRECTIONAL: self.bidirectional,
                F.BIAS: first.bias is not None,
                F.PROJECTION: first.projection is not None,
                F.PEEPHOLES: first.peepholes is not None,
                F.CLIP: self.clip is not None,
                F.INPUT_FORGET: self.input_forget,
                F.LINEAR_BEFORE_RESET: self.linear_before_reset,
                F.LINEAR_AFTER_RESET: self.cell is Cell.GRU and not self.linear_before_reset,
                F.PRUNED: any(m.size and not m.any(axis=(1, 2)).all() for m in matrices),
                F.ZERO_HIDDEN: self.hidden_size == 0,
                F.DIRECTIONAL_ACTIVATIONS: chosen[0] != chosen[-1],
                F.SPLIT_ACTIVATIONS: any(len(c) == 3 and c[1] != c[2] for c in chosen),
                F.GATE_ACTIVATIONS: any(len(c) > 1 and c[0] != _SIGMOID for c in chosen),
            }
        )
        for activation in self.unusual_activations:
            yield Feature(activation.function)
            yield from present(
                {
                    F.GIVEN_PARAMETERS: activation.parameters,
                    F.DEFAULT_PARAMETERS: activation.uses_defaults,
                }
            )

    def describe(self) -> tuple[str, list[str]]:
        first = self.directions[0]
        sides = (", ".join(a.describe() for a in self.activations(s)) for s in self.directions)
        conditions = {
            self.direction: self.direction != "forward",
            "bias": first.bias is not None,
            "peepholes": first.peepholes is not None,
            f"projected to {self.output_size}": first.projection is not None,
            f"clip {self.clip or 0:g}": self.clip is not None,
            "input_forget": self.input_forget,
            "linear_before_reset": self.linear_before_reset,
            " | ".join(dict.fromkeys(sides)): any(s.activations for s in self.directions),
        }
        return self.cell.upper(), [counted(self.hidden_size, "unit"), *present(conditions)]

    @property
    def unusual_activations(self) -> list[Activation]:
        defaults = DEFAULT_ACTIVATIONS[self.cell]
        pairs = (p for s in self.directions for p in zip(s.activations, defaults, strict=False))
        return [given for given, default in pairs if given != default]

    @property
    def oddity(self) -> int:
        return len(self.unusual_activations)

    def simpler(self) -> Iterator[Block]:
        """What only the backward pass or one gate has may do as well in the plainest place."""
        yield self.but(forward=self.directions[-1], backward=None)
        for activation in dict.fromkeys(self.unusual_activations):
            yield self.with_cell(Cell.RNN).with_parts(activations=(activation,))
        for slot in range(3) if self.unusual_activations else ():
            yield self.map_activations(lambda at, given, s=slot: None if at == s else given)  # type: ignore[misc]

    def with_widths(self, change: Callable[[int], int]) -> Self:
        """A projection stays narrower, or goes."""
        hidden = change(self.hidden_size)
        layer = self.with_parts(projection=None) if hidden < 2 else self
        narrower = hidden if layer.directions[0].projection is None else hidden - 1
        return layer.resized(hidden=hidden, output=min(self.output_size, narrower) or narrower)

    def rolled(self, along: Collection[str], start: int) -> Self:
        return super().rolled([*along, *["output"] * ("hidden" in along)], start)

    def map_directions(self, change: Callable[[Weights], Weights]) -> Self:
        forward, backward = (side and change(side) for side in (self.forward, self.backward))
        return self.but(forward=forward, backward=backward)

    def with_parts(self, **parts: Any) -> Self:
        """With these fields changed in each direction."""
        return self.map_directions(lambda side: attrs.evolve(side, **parts))

    def map_activations(self, change: Callable[[int, Activation], Activation | None]) -> Self:
        """`change` gets each departure from the default, with its slot. None undoes it."""
        defaults = DEFAULT_ACTIVATIONS[self.cell]

        def change_side(side: Weights) -> Weights:
            chosen = tuple(
                (change(slot, given) if given != defaults[slot] else None) or defaults[slot]
                for slot, given in enumerate(self.activations(side))
            )
            return attrs.evolve(side, activations=() if chosen == defaults else chosen)

        return self.map_directions(change_side)

    def with_cell(self, cell: Cell) -> "Recurrent":
        """It keeps what the two kinds of cell share."""
        if self.cell is cell:
            return self
        old, defaults, slots = (
            GATES[self.cell],
            *map(DEFAULT_ACTIVATIONS.__getitem__, (self.cell, cell)),
        )
        rows = [old.index(gate if gate in old else Gate.CANDIDATE) for gate in GATES[cell]]
        gates = slots[:1] if len(slots) > 1 else ()

        def convert(side: Weights) -> Weights:
            unusual = [a for a, d in zip(side.activations, defaults, strict=False) if a != d]
            return Weights(
                input=side.input[rows],
                recurrent=side.recurrent[rows],
                bias=None if side.bias is None else side.bias[:, rows],
                activations=(*gates, *unusual[:1] * (len(slots) - len(gates))) if unusual else (),
            )

        bare = Recurrent(cell, self.forward, self.backward, self.clip, initial_h=self.initial_h)
        return bare.map_directions(convert)


@strategy
def recurrent_layers(
    draw: Draw,
    *,
    cell: Given[Cell | str] = st.sampled_from(Cell),
    hidden_size: Given[int] = st.sampled_from(HIDDEN_SIZES),
    bidirectional: Given[bool] = EITHER,
    reverse: Given[bool] = False,
    bias: Given[bool] = EITHER,
    initial_state: Given[bool | str] = False,
    linear_before_reset: Given[bool] = True,
    projection: Given[int | None] = None,
    peepholes: Given[bool] = False,
    input_forget: Given[bool] = False,
    clip: Given[float | None] = None,
    activations: Given[Sequence[Activation | Function | str]] = (),
    backward_activations: Given[Sequence[Activation | Function | str] | None] = None,
    pruned: Given[bool] = False,
) -> Recurrent:
    """Recurrent layers. `reverse` counts for one direction, and `linear_before_reset` for a GRU.

    `initial_state` may also name the states that get one: "h" or "c".
    """
    place, kind, hidden = place_of(draw), Cell(draw(cell)), draw(hidden_size)
    projected, gates, fill = draw(projection), len(GATES[kind]), place.fill
    has_bias, has_peepholes, is_pruned = draw(bias), draw(peepholes), draw(pruned)

    def weights(functions: Sequence[Activation | str]) -> Weights:
        side = Weights(
            fill.weights((gates, hidden, place.width)),
            fill.weights((gates, hidden, projected or hidden)),
            _bias(fill, kind, hidden) if has_bias else None,
            fill.state((len(PEEPHOLE_GATES), hidden)) if has_peepholes else None,
            fill.weights((projected, hidden)) if projected else None,
            tuple(f if isinstance(f, Activation) else Activation(Function(f)) for f in functions),
        )
        return _pruned(side, fill) if is_pruned else side

    functions, others = draw(activations), draw(backward_activations)
    sides: list[Weights | None] = [weights(functions), None]
    if draw(bidirectional):
        sides[1] = weights(functions if others is None else others)
    elif draw(reverse):
        sides.reverse()
    resets_late = kind is Cell.GRU and draw(linear_before_reset)
    layer = Recurrent(kind, sides[0], sides[1], draw(clip), draw(input_forget), resets_late)
    states: Any = draw(initial_state)
    return place.with_state(layer, states)


def _bias(fill: Filler, cell: Cell, hidden: int) -> Array:
    bias = fill.bias((2, len(GATES[cell]), hidden))
    if fill.values.counting and cell is Cell.LSTM:
        bias[0, [gate is not Gate.CANDIDATE for gate in GATES[cell]]] = OPEN_GATE
    return bias


def _pruned(side: Weights, fill: Filler) -> Weights:
    """Zero some gates' matrices. Converters fold and merge such constants."""
    kept = fill.random.random((2, len(side.input), 1, 1)) < 0.6
    kept.flat[fill.random.integers(kept.size)] = False
    return attrs.evolve(
        side, input=np.where(kept[0], side.input, 0), recurrent=np.where(kept[1], side.recurrent, 0)
    )


def _arrange(draw: Draw, features: Features, parts: list[Part]) -> list[Part]:
    """Each wanted cell, direction and reset goes to one layer that has all the other features."""
    cells = [f for f in (*_RESETS, F.LSTM, F.RNN) if f in features]
    directions = [f for f in (F.BIDIRECTIONAL, F.REVERSE) if f in features]
    functions, full = _Functions(draw, features), max(len(cells), len(directions))
    count = max(full, draw.one_of((2, 2, 2, 3, 4))) if F.STACKED in features else 1
    layers: list[Part] = []
    for index in range(count):
        if index == full == 1 and not functions.are_left and draw.chance(0.6):
            return inserted(draw, parts, *layers * count)  # A uniform stack is one operator.
        own = {*directions[index % max(1, len(directions)) :][:1], *_OF_A_LAYER & features}
        if index >= full:
            kept = F.ACTIVATIONS if functions.are_left else None
            own = {f for f in ordered(own) if f is kept or draw.chance(0.6)}
        layers.append(_layers(draw, cells[index % len(cells)], frozenset(own), functions))
    return inserted(draw, parts, *layers)


def _layers(draw: Draw, kind: Feature, features: Features, functions: "_Functions") -> Part:
    cell = Cell.GRU if kind in _RESETS else Cell(kind)
    features -= frozenset() if cell is Cell.LSTM else {F.PROJECTION, F.PEEPHOLES, F.INPUT_FORGET}
    projects = F.PROJECTION in features and F.ZERO_HIDDEN not in features
    hidden = 0 if F.ZERO_HIDDEN in features else width(draw, features, HIDDEN_SIZES[2 * projects :])
    states: Any = draw.one_of(_LSTM_STATES) if cell is Cell.LSTM else True
    forward, backward = functions.of_layer(cell) if F.ACTIVATIONS in features else ((), ())
    return recurrent_layers(
        cell=cell,
        hidden_size=hidden,
        bidirectional=F.BIDIRECTIONAL in features,
        reverse=F.REVERSE in features,
        bias=F.BIAS in features,
        initial_state=F.INITIAL_STATE in features and states,
        linear_before_reset=kind is F.LINEAR_BEFORE_RESET,
        projection=draw.one_of(range(1, hidden)) if projects else None,
        peepholes=F.PEEPHOLES in features,
        input_forget=F.INPUT_FORGET in features,
        clip=draw.one_of(CLIPS) if F.CLIP in features else None,
        activations=forward,
        backward_activations=backward,
        pruned=F.PRUNED in features,
    )


class _Functions:
    """Hands out the wanted activation functions in turn, each to a slot where it is no default."""

    def __init__(self, draw: Draw, features: Features) -> None:
        self._draw, self._features = draw, features
        self._turns = [Function(f) for f in FUNCTIONS if f in features]
        self._unused = set(self._turns)
        spellings = (f for f in (F.DEFAULT_PARAMETERS, F.GIVEN_PARAMETERS) if f in features)
        self._spellings = itertools.cycle(spellings)

    @property
    def are_left(self) -> bool:
        return bool(self._unused)

    def of_layer(self, cell: Cell) -> tuple[tuple[Activation, ...], tuple[Activation, ...]]:
        forward = backward = self._of_side(cell)
        if F.DIRECTIONAL_ACTIVATIONS in self._features:
            backward = self._of_side(cell)
            backward = DEFAULT_ACTIVATIONS[cell] if backward == forward else backward
        return (backward, forward) if self._draw.chance(0.5) else (forward, backward)

    def _of_side(self, cell: Cell) -> tuple[Activation, ...]:
        draw, gates = self._draw, DEFAULT_ACTIVATIONS[cell][:1] * (cell is not Cell.RNN)
        splits = cell is Cell.LSTM and F.SPLIT_ACTIVATIONS in self._features
        if gates and F.GATE_ACTIVATIONS in self._features:
            gates = (self._next(_SIGMOID),)
            if not (self._unused or splits) and draw.chance(0.6):
                return (*gates, *DEFAULT_ACTIVATIONS[cell][1:])
        candidates = [self._next(_TANH)] * (2 if cell is Cell.LSTM else 1)
        if splits:
            other = self._next(_TANH)
            candidates[draw.one_of((1, 0))] = _TANH if other == candidates[0] else other
        return (*gates, *candidates)

    def _next(self, default: Activation) -> Activation:
        usable = [function for function in self._turns if function is not default.function]
        if not usable:
            return default
        function = usable[0]
        self._turns.append(self._turns.pop(self._turns.index(function)))
        self._unused.discard(function)
        if function in DEFAULT_PARAMETERS and next(self._spellings) is F.DEFAULT_PARAMETERS:
            return Activation(function)
        given = (self._draw.one_of(PARAMETER_VALUES) for _ in range(PARAMETER_COUNT[function]))
        return Activation(function, tuple(given))


def _with_cell(cell: Cell) -> Callable[[Recurrent], Recurrent]:
    return lambda layer: layer.with_cell(cell)


def _activations(
    change: Callable[[Activation], Activation | None],
) -> Callable[[Recurrent], Recurrent]:
    return lambda layer: layer.map_activations(lambda _, given: change(given))


def _other_reset(layer: Recurrent) -> Recurrent:
    return layer.but(linear_before_reset=layer.cell is Cell.GRU and not layer.linear_before_reset)


def _forward(layer: Recurrent) -> Recurrent:
    return layer.but(forward=layer.directions[0], backward=None)


def _other_backward(layer: Recurrent) -> Recurrent:
    return layer.but(forward=None if layer.forward else layer.backward) if layer.backward else layer


def _unpruned(side: Weights) -> Weights:
    def fill(gates: Array) -> Array:
        return np.where(gates.any(axis=(1, 2), keepdims=True), gates, 1 / max(1, gates.shape[-1]))

    return attrs.evolve(side, input=fill(side.input), recurrent=fill(side.recurrent))


def _default_gates(side: Weights) -> Weights:
    chosen = side.activations
    return attrs.evolve(side, activations=(_SIGMOID, *chosen[1:])) if len(chosen) > 1 else side


def _unsplit(side: Weights) -> Weights:
    chosen = side.activations
    return attrs.evolve(side, activations=(*chosen[:2], chosen[1])) if len(chosen) == 3 else side


def _function_rule(function: Function) -> Rule:
    return Rule(
        Feature(function),
        f"{'an' if function[0] in 'ae' else 'a'} {function} activation",
        implies=(F.GIVEN_PARAMETERS,)
        if function in (Function.AFFINE, Function.SCALED_TANH)
        else (),
        off=_activations(lambda given: None if given.function is function else given),
    )


_RESETS = (F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET)
_OF_A_LAYER = frozenset(
    {F.BIAS, F.INITIAL_STATE, F.PROJECTION, F.PEEPHOLES, F.INPUT_FORGET, F.CLIP, F.ACTIVATIONS}
    | {F.PRUNED, F.WIDE, F.ZERO_HIDDEN}
)
_WITH_DEFAULTS = tuple(map(Feature, DEFAULT_PARAMETERS))
_SLOTS = (F.STACKED, F.GATE_ACTIVATIONS, F.SPLIT_ACTIVATIONS, F.DIRECTIONAL_ACTIVATIONS)

_RULES: tuple[Rule | Need, ...] = (
    *members(
        F.RECURRENT,
        Rule(F.RNN, noun="RNN", is_plainest=True, weight=3),
        Rule(F.GRU, noun="GRU", weight=3, off=_with_cell(Cell.RNN)),
        Rule(F.LSTM, noun="LSTM", weight=4, off=_with_cell(Cell.RNN)),
    ),
    Rule(
        F.RECURRENT,
        noun="recurrent layer",
        enables=(*OF_SEQUENCES, F.LOOPED, F.IN_PLACE),
        weight=24,
        off=dropped,
    ),
    *under(
        F.RECURRENT,
        Rule(
            F.STACKED,
            adjective="stacked",
            odds=0.27,
            favours={F.DROPOUT: 0.35, **dict.fromkeys(CELLS, 0.13)},
        ),
        Rule(F.BACKWARD, adjective="backward", odds=0.4),
        Rule(F.BIAS, "a bias", odds=0.6, off=lambda r: r.with_parts(bias=None)),
        Rule(F.CLIP, odds=0.12, off=lambda r: r.but(clip=None)),
        Rule(
            F.PRUNED,
            "a weight matrix of zeros",
            odds=0.05,
            off=lambda r: r.map_directions(_unpruned),
        ),
        Rule(
            F.ACTIVATIONS,
            "other activations",
            odds=0.3,
            picks=(1, 1, 2),
            off=_activations(lambda _: None),
        ),
    ),
    *members(
        F.BACKWARD,
        Rule(F.REVERSE, adjective="reverse", weight=2, off=_forward),
        Rule(F.BIDIRECTIONAL, adjective="bidirectional", weight=3, off=_forward),
    ),
    *under(
        F.GRU,
        Rule(F.LINEAR_BEFORE_RESET, "linear_before_reset=1", off=_other_reset),
        Rule(F.LINEAR_AFTER_RESET, "linear_before_reset=0", is_plainest=True, off=_other_reset),
    ),
    *under(
        F.LSTM,
        Rule(F.PROJECTION, "a projection", odds=0.3, off=lambda r: r.with_parts(projection=None)),
        Rule(F.PEEPHOLES, odds=0.2, off=lambda r: r.with_parts(peepholes=None)),
        Rule(F.INPUT_FORGET, odds=0.12, off=lambda r: r.but(input_forget=False)),
    ),
    *members(F.ACTIVATIONS, *map(_function_rule, Function)),
    *under(
        F.ACTIVATIONS,
        Rule(
            F.GIVEN_PARAMETERS,
            "a given alpha",
            weight=2,
            off=_activations(lambda given: None if given.parameters else given),
        ),
        Rule(
            F.DEFAULT_PARAMETERS,
            "a default alpha",
            off=_activations(lambda a: Activation(a.function, a.effective_parameters)),
        ),
        Rule(
            F.GATE_ACTIVATIONS,
            "another gate activation",
            odds=0.3,
            off=lambda r: r.map_directions(_default_gates),
        ),
        Rule(
            F.SPLIT_ACTIVATIONS,
            "two candidate activations",
            implies=(F.LSTM,),
            odds=0.4,
            off=lambda r: r.map_directions(_unsplit),
        ),
        Rule(
            F.DIRECTIONAL_ACTIVATIONS,
            "activations that differ by direction",
            implies=(F.BIDIRECTIONAL,),
            odds=0.3,
            off=lambda r: r.with_parts(activations=r.directions[0].activations),
        ),
    ),
    Need((F.GRU,), _RESETS),
    Need(CELLS, (F.STACKED,), at_least=2),
    Need(_RESETS, (F.STACKED,)),
    Need((F.REVERSE, F.BIDIRECTIONAL), (F.STACKED,)),
    Need(FUNCTIONS, _SLOTS, at_least=2),
    Need((F.TANH,), (F.GATE_ACTIVATIONS,)),  # Anywhere else it is the default.
    Need((F.GATE_ACTIVATIONS,), (F.GRU, F.LSTM)),
    Need((F.GATE_ACTIVATIONS,), tuple(f for f in FUNCTIONS if f is not F.SIGMOID)),
    Need((F.SPLIT_ACTIVATIONS,), tuple(f for f in FUNCTIONS if f is not F.TANH)),
    Need(_WITH_DEFAULTS, (F.GIVEN_PARAMETERS, F.DEFAULT_PARAMETERS), at_least=1),
    Need((F.GIVEN_PARAMETERS,), tuple(Feature(f) for f, count in PARAMETER_COUNT.items() if count)),
    Need((F.DEFAULT_PARAMETERS,), _WITH_DEFAULTS),
    Need((F.GIVEN_PARAMETERS, F.DEFAULT_PARAMETERS), _SLOTS),
    *apart(F.ZERO_HIDDEN, (F.PROJECTION, F.PRUNED)),
)

KIND = Kind(
    F.RECURRENT,
    (Recurrent,),
    _RULES,
    _arrange,
    plainest=Recurrent(Cell.RNN, Weights(np.ones((1, 1, 1)), np.ones((1, 1, 1)))),
    several=F.STACKED,
    swaps=(
        *map(_with_cell, Cell),
        lambda layer: layer.with_cell(Cell.GRU).but(linear_before_reset=True),
        _other_reset,
        _other_backward,
        *(_activations(functools.partial(Activation.like, function=f)) for f in Function),
    ),
)
