"""Drawing a model that has the chosen features."""

from collections.abc import Sequence

import attrs
import numpy as np
from hypothesis import assume

from seqfuzz.strategies.activations import DEFAULT_PARAMETERS, PARAMETER_COUNT, Activation, Function
from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.case import Model
from seqfuzz.strategies.choices import CELL_WEIGHTS
from seqfuzz.strategies.features import FUNCTIONS, IMPLIES, F, Feature
from seqfuzz.strategies.layers import (
    DEFAULT_ACTIVATIONS,
    GATES,
    PEEPHOLE_GATES,
    Block,
    Cell,
    Gate,
    Memory,
    Recurrent,
    Topology,
    Weights,
    with_initial,
)
from seqfuzz.strategies.plain_blocks import draw_embedding, draw_run
from seqfuzz.strategies.quantisation import USUAL_CELL_EXPONENTS, Grid, Quantisation
from seqfuzz.strategies.swarm import Swarm
from seqfuzz.strategies.tensors import LONG_SIZES, WIDE_SIZES, ZERO_POINTS, Values

TIME_SIZES = (1, 2, 2, 3, 3, 4, 5, 6)
BATCH_SIZES = (1, 1, 2, 2, 3, 4, 5)
INPUT_SIZES = (1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10)
HIDDEN_SIZES = (1, 1, 2, 3, 3, 4, 5, 6, 7, 8)
MEMORY_SHAPES = ((10,), (10, 10), (10, 10, 10), (2, 10, 10, 10))
PARAMETER_VALUES = (0.25, 0.5, 0.75, 1.5, 2.0)
OPEN_GATE = 6.0  # A bias that keeps a gate above 0.99.


def draw_model(swarm: Swarm, values: Values, dtype: DType) -> Model:
    recurrent = F.RECURRENT in swarm.chosen
    sequential = recurrent or F.FEEDFORWARD in swarm.chosen
    input_shape = _sequence_shape(swarm) if sequential else _memory_shape(swarm)
    plans: list[_LayerPlan | Memory] = [*_layer_plans(swarm)] if recurrent else []
    if F.MEMORY in swarm.chosen:
        for _ in range(swarm.one_of((2, 2, 3)) if F.CHAIN in swarm.chosen else 1):
            memory = Memory(Topology(swarm.pick({F.ACCUMULATE: 1, F.DELAY: 1})))
            plans.insert(swarm.one_of(range(len(plans) + 1)), memory)
    if F.EMBEDDING in swarm.chosen:
        input_shape = (*input_shape[:2], 1)
    blocks: list[Block] = []
    shape = input_shape

    def append(*more: Block) -> None:
        nonlocal shape
        for block in more:
            blocks.append(_initialised(swarm, values, block, shape))
            shape = block.output_shape(shape)

    if F.EMBEDDING in swarm.chosen:
        append(draw_embedding(swarm, values))
    gaps = range(len(plans) + 1) if F.FEEDFORWARD in swarm.chosen else ()
    filled = {swarm.one_of(gaps) for _ in range(2 if gaps else 0)}
    for gap, plan in enumerate([*plans, None]):
        if gap in filled:
            append(*draw_run(swarm, values, shape[-1], last=plan is None))
        if plan is not None:
            append(plan if isinstance(plan, Memory) else _layer(plan, values, shape[-1]))
    assume(blocks)
    quantisation = _quantisation(swarm, values) if F.INT8 in swarm.chosen else None
    return Model(input_shape, tuple(blocks), dtype, quantisation)


def _quantisation(swarm: Swarm, values: Values) -> Quantisation:
    exponents: Sequence[int] = USUAL_CELL_EXPONENTS
    if F.UNUSUAL_CELL in swarm.chosen:
        coarse = swarm.pick({F.COARSE_CELL: 1, F.FINE_CELL: 1}) is F.COARSE_CELL
        exponents = (-7, -8) if coarse else (-16, -17)
    reach = swarm.one_of((1.0, 1.0, 1.0, 0.3, 0.8, 2.0))
    hidden = Grid(float(np.float32(reach / 128)), swarm.one_of(ZERO_POINTS))
    return Quantisation(values.input_grid(swarm), hidden, swarm.one_of(exponents))


def _sequence_shape(swarm: Swarm) -> Shape:
    batches = _maybe_wide(swarm, BATCH_SIZES, 0.2) if swarm.allows(F.BATCHED) else (1,)
    return (
        _size(swarm, LONG_SIZES if F.LONG in swarm.chosen else TIME_SIZES, F.ZERO_TIME),
        _size(swarm, batches, F.ZERO_BATCH),
        _size(swarm, _maybe_wide(swarm, INPUT_SIZES, 0.5), F.ZERO_INPUT),
    )


def _maybe_wide(swarm: Swarm, sizes: Shape, probability: float) -> Shape:
    return WIDE_SIZES if F.WIDE in swarm.chosen and swarm.chance(probability) else sizes


def _size(swarm: Swarm, sizes: Shape, zero: Feature) -> int:
    return 0 if zero in swarm.chosen else swarm.one_of(sizes)


def _memory_shape(swarm: Swarm) -> Shape:
    shape = list(swarm.one_of(MEMORY_SHAPES))
    if swarm.chance(0.6):
        shape = [swarm.one_of(BATCH_SIZES) for _ in shape]
    for feature, sizes in ((F.WIDE, WIDE_SIZES), (F.EMPTY, (0,))):
        if feature in swarm.chosen:
            shape[swarm.one_of(range(len(shape)))] = swarm.one_of(sizes)
    return tuple(shape)


@attrs.frozen
class _LayerPlan:
    """A layer without its arrays."""

    bare: Recurrent
    sides: dict[str, tuple[Activation, ...]]
    hidden: int
    projected: int | None
    bias: bool
    peepholes: bool


def _layer_plans(swarm: Swarm) -> list[_LayerPlan]:
    count = swarm.one_of((2, 2, 2, 3, 4)) if F.STACKED in swarm.chosen else 1
    first = _layer_plan(
        swarm, Cell(next(cell for cell in CELL_WEIGHTS if cell in swarm.chosen)), 1.0
    )
    if swarm.chance(0.6):
        return [first] * count  # Frameworks run a uniform stack as one operator.
    return [
        first,
        *(_layer_plan(swarm, Cell(swarm.pick(CELL_WEIGHTS)), 0.6) for _ in range(count - 1)),
    ]


def _layer_plan(swarm: Swarm, cell: Cell, eagerness: float) -> _LayerPlan:
    def uses(feature: Feature) -> bool:
        fits = cell is Cell.LSTM or F.LSTM not in IMPLIES[feature]
        return fits and feature in swarm.chosen and swarm.chance(eagerness)

    sides = ["forward"]
    if swarm.wants(F.BACKWARD, 0.4) and swarm.chance(eagerness):
        both = swarm.pick({F.REVERSE: 2, F.BIDIRECTIONAL: 3}) is F.BIDIRECTIONAL
        sides = ["forward", "backward"] if both else ["backward"]
    activations = dict.fromkeys(sides, _activations(swarm, cell) if uses(F.ACTIVATIONS) else ())
    if len(sides) == 2 and uses(F.ACTIVATIONS) and swarm.wants(F.DIRECTIONAL_ACTIVATIONS, 0.3):
        activations["backward"] = _activations(swarm, cell)
    hidden = _size(swarm, _maybe_wide(swarm, HIDDEN_SIZES, 0.7), F.ZERO_HIDDEN)
    resets = {F.LINEAR_BEFORE_RESET: 1, F.LINEAR_AFTER_RESET: 1}
    bare = Recurrent(
        cell,
        clip=swarm.one_of((0.25, 0.5, 1.0, 3.0)) if uses(F.CLIP) else None,
        input_forget=uses(F.INPUT_FORGET),
        linear_before_reset=cell is Cell.GRU and swarm.pick(resets) is F.LINEAR_BEFORE_RESET,
    )
    projected = swarm.one_of(range(1, hidden)) if hidden > 1 and uses(F.PROJECTION) else None
    return _LayerPlan(bare, activations, hidden, projected, uses(F.BIAS), uses(F.PEEPHOLES))


def _activations(swarm: Swarm, cell: Cell) -> tuple[Activation, ...]:
    defaults = DEFAULT_ACTIVATIONS[cell]
    if not any(map(swarm.allows, FUNCTIONS)):
        return ()
    slots = range(0 if cell is Cell.RNN or swarm.allows(F.GATE_ACTIVATIONS) else 1, len(defaults))
    changed = swarm.one_of(slots)
    chosen = [
        _activation(swarm) if slot == changed or (slot in slots and swarm.chance(0.25)) else default
        for slot, default in enumerate(defaults)
    ]
    if cell is Cell.LSTM and not swarm.wants(F.SPLIT_ACTIVATIONS, 0.5):
        chosen[1:] = [chosen[max(1, changed)]] * 2
    return tuple(chosen)


def _activation(swarm: Swarm) -> Activation:
    function = Function(swarm.pick(dict.fromkeys(FUNCTIONS, 1)))
    if function in DEFAULT_PARAMETERS:
        spelling = swarm.pick({F.GIVEN_PARAMETERS: 2, F.DEFAULT_PARAMETERS: 1})
        if spelling is F.DEFAULT_PARAMETERS:
            return Activation(function)
    count = PARAMETER_COUNT[function]
    return Activation(function, tuple(swarm.one_of(PARAMETER_VALUES) for _ in range(count)))


def _layer(plan: _LayerPlan, values: Values, input_size: int) -> Recurrent:
    gates, hidden = len(GATES[plan.bare.cell]), plan.hidden
    sides = {
        side: Weights(
            input=values.weights((gates, hidden, input_size)),
            recurrent=values.weights((gates, hidden, plan.projected or hidden)),
            bias=_bias(values, plan.bare.cell, hidden) if plan.bias else None,
            peepholes=values.state((len(PEEPHOLE_GATES), hidden)) if plan.peepholes else None,
            projection=values.weights((plan.projected, hidden)) if plan.projected else None,
            activations=activations,
        )
        for side, activations in plan.sides.items()
    }
    return attrs.evolve(plan.bare, forward=sides.get("forward"), backward=sides.get("backward"))


def _bias(values: Values, cell: Cell, hidden: int) -> Array:
    bias = values.bias((2, len(GATES[cell]), hidden))
    if values.counting and cell is Cell.LSTM:
        bias[0, [gate is not Gate.CANDIDATE for gate in GATES[cell]]] = OPEN_GATE
    return bias


def _initialised(swarm: Swarm, values: Values, block: Block, input_shape: Shape) -> Block:
    initial: dict[str, Array | None] = {
        name: values.state(shape)
        for name, shape in block.state_shapes(input_shape).items()
        if F.INITIAL_STATE in swarm.chosen and swarm.chance(0.85)
    }
    return with_initial(block, initial)
