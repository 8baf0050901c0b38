"""Drawing a model and its options."""

import attrs

from seqfuzz.strategies.activations import DEFAULT_PARAMETERS, PARAMETER_COUNT, Activation, Function
from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.case import Model
from seqfuzz.strategies.features import FUNCTIONS, IMPLIES, F, Feature
from seqfuzz.strategies.layers import (
    DEFAULT_ACTIVATIONS,
    GATES,
    PEEPHOLE_GATES,
    Block,
    Cell,
    Memory,
    Recurrent,
    Topology,
    Weights,
    with_initial,
)
from seqfuzz.strategies.swarm import Swarm
from seqfuzz.strategies.tensors import LONG_SIZES, WIDE_SIZES, Values

TIME_SIZES = (1, 2, 2, 3, 3, 4, 5, 6)
BATCH_SIZES = (1, 1, 2, 2, 3, 4, 5)
INPUT_SIZES = (1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10)
HIDDEN_SIZES = (1, 1, 2, 3, 3, 4, 5, 6, 7, 8)
MEMORY_SHAPES = ((10,), (10, 10), (10, 10, 10), (2, 10, 10, 10))
PARAMETER_VALUES = (0.25, 0.5, 0.75, 1.5, 2.0)

_CELLS = {F.RNN: 3, F.GRU: 3, F.LSTM: 4}
_DTYPES = {F.FLOAT32: 14, F.FLOAT16: 3, F.BFLOAT16: 1, F.FLOAT64: 1}
_MEMORY_DTYPES = {F.FLOAT32: 3, F.FLOAT16: 2, F.INT32: 2, F.INT64: 2}

# How often a case has each feature, where what the feature implies is already there.
_ODDS: dict[Feature, float] = {
    F.STATEFUL: 0.3,
    F.STACKED: 0.3,
    F.CHAIN: 0.35,
    F.BIAS: 0.6,
    F.INITIAL_STATE: 0.45,
    F.PROJECTION: 0.3,
    F.PEEPHOLES: 0.2,
    F.INPUT_FORGET: 0.12,
    F.CLIP: 0.12,
    F.ACTIVATIONS: 0.3,
    F.PADDING: 0.4,
    F.REPEAT_PADDING: 0.3,
    F.MASKING_LAYER: 0.4,
    F.SEQUENCE_ONLY: 0.12,
    F.STATE_ONLY: 0.12,
    F.DYNAMIC_AXES: 0.35,
    F.BATCH_FIRST: 0.3,
    F.FED_STATE: 0.5,
    F.FED_WEIGHTS: 0.1,
    F.COMPILED_MODEL: 0.4,
    F.NO_ONEDNN: 0.4,
    F.UNROLL: 0.15,
    F.CELL_LAYER: 0.2,
    F.TRACED: 0.3,
    F.EMPTY: 0.04,
    F.WIDE: 0.1,
    F.LONG: 0.06,
}


def choose_features(swarm: Swarm) -> DType:
    """Settle what kind of model this is, and which features it has."""
    if not swarm.chosen & {F.RECURRENT, F.MEMORY}:
        swarm.pick({F.RECURRENT: 4, F.MEMORY: 1})
    if F.RECURRENT in swarm.chosen:
        swarm.pick(_CELLS)
        swarm.wants(F.MEMORY, 0.04)
    dtypes = _DTYPES if F.RECURRENT in swarm.chosen else _MEMORY_DTYPES
    narrowed = {f: n for f, n in dtypes.items() if IMPLIES[f] & swarm.chosen & {F.HALF, F.INTEGER}}
    dtype = DType(swarm.pick(narrowed or dtypes))
    for feature, probability in _ODDS.items():
        if IMPLIES[feature] <= swarm.chosen:
            swarm.wants(feature, probability)
    if F.PADDING in swarm.chosen and swarm.pick({F.LENGTHS: 1, F.MASK: 2}) is F.LENGTHS:
        swarm.wants(F.CONSTANT_LENGTHS, 0.25)
    if F.DYNAMIC_AXES in swarm.chosen:
        for _ in range(2):
            swarm.pick({F.DYNAMIC_TIME: 1, F.DYNAMIC_BATCH: 1})
    if F.TRACED in swarm.chosen:
        swarm.pick({F.TF_FUNCTION: 3, F.PREDICT: 2, F.XLA: 2})
    if F.EMPTY in swarm.chosen and F.RECURRENT in swarm.chosen:
        swarm.pick({F.ZERO_TIME: 4, F.ZERO_BATCH: 2, F.ZERO_INPUT: 1, F.ZERO_HIDDEN: 1})
    return dtype


def draw_model(swarm: Swarm, values: Values, dtype: DType) -> Model:
    recurrent = F.RECURRENT in swarm.chosen
    input_shape = _sequence_shape(swarm) if recurrent else _memory_shape(swarm)
    plans: list[_LayerPlan | Memory] = [*_layer_plans(swarm)] if recurrent else []
    if F.MEMORY in swarm.chosen:
        for _ in range(swarm.one_of((2, 2, 3)) if F.CHAIN in swarm.chosen else 1):
            memory = Memory(Topology(swarm.pick({F.ACCUMULATE: 1, F.DELAY: 1})))
            plans.insert(swarm.one_of(range(len(plans) + 1)), memory)
    shape, blocks = input_shape, []
    for plan in plans:
        block = plan if isinstance(plan, Memory) else _layer(plan, values, shape[-1])
        blocks.append(_initialised(swarm, values, block, shape))
        shape = block.output_shape(shape)
    return Model(input_shape, tuple(blocks), dtype)


def _sequence_shape(swarm: Swarm) -> Shape:
    return (
        _size(swarm, LONG_SIZES if F.LONG in swarm.chosen else TIME_SIZES, F.ZERO_TIME),
        _size(swarm, _maybe_wide(swarm, BATCH_SIZES, 0.2), F.ZERO_BATCH),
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
    first = _layer_plan(swarm, Cell(next(cell for cell in _CELLS if cell in swarm.chosen)), 1.0)
    if swarm.chance(0.6):
        return [first] * count  # Frameworks run a uniform stack as one operator.
    return [first, *(_layer_plan(swarm, Cell(swarm.pick(_CELLS)), 0.6) for _ in range(count - 1))]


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
    changed = swarm.one_of(range(len(defaults)))
    chosen = [
        _activation(swarm) if slot == changed or swarm.chance(0.25) else default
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
            bias=values.bias((2, gates, hidden)) if plan.bias else None,
            peepholes=values.state((len(PEEPHOLE_GATES), hidden)) if plan.peepholes else None,
            projection=values.weights((plan.projected, hidden)) if plan.projected else None,
            activations=activations,
        )
        for side, activations in plan.sides.items()
    }
    return attrs.evolve(plan.bare, forward=sides.get("forward"), backward=sides.get("backward"))


def _initialised(swarm: Swarm, values: Values, block: Block, input_shape: Shape) -> Block:
    initial: dict[str, Array | None] = {
        name: values.state(shape)
        for name, shape in block.state_shapes(input_shape).items()
        if F.INITIAL_STATE in swarm.chosen and swarm.chance(0.85)
    }
    return with_initial(block, initial)
