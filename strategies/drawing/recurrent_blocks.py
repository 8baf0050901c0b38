"""Drawing recurrent layers."""

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import (
    DEFAULT_PARAMETERS,
    PARAMETER_COUNT,
    Activation,
    Function,
)
from seqfuzz.strategies.blocks.layers import (
    DEFAULT_ACTIVATIONS,
    GATES,
    PEEPHOLE_GATES,
    Cell,
    Gate,
    Recurrent,
    Weights,
)
from seqfuzz.strategies.drawing.choices import CELL_WEIGHTS
from seqfuzz.strategies.drawing.swarm import Swarm
from seqfuzz.strategies.drawing.tensors import Values, draw_size, maybe_wide
from seqfuzz.strategies.features import FUNCTIONS, IMPLIES, F, Feature

HIDDEN_SIZES = (1, 1, 2, 3, 3, 4, 5, 6, 7, 8)
PARAMETER_VALUES = (0.25, 0.5, 0.75, 1.5, 2.0)
OPEN_GATE = 6.0  # A bias that keeps a gate above 0.99.


@attrs.frozen
class LayerPlan:
    """A layer without its arrays."""

    bare: Recurrent
    sides: dict[str, tuple[Activation, ...]]
    hidden: int
    projected: int | None
    bias: bool
    peepholes: bool


def plan_layers(swarm: Swarm) -> list[LayerPlan]:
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


def _layer_plan(swarm: Swarm, cell: Cell, eagerness: float) -> LayerPlan:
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
    hidden = draw_size(swarm, maybe_wide(swarm, HIDDEN_SIZES, 0.7), F.ZERO_HIDDEN)
    resets = {F.LINEAR_BEFORE_RESET: 1, F.LINEAR_AFTER_RESET: 1}
    bare = Recurrent(
        cell,
        clip=swarm.one_of((0.25, 0.5, 1.0, 3.0)) if uses(F.CLIP) else None,
        input_forget=uses(F.INPUT_FORGET),
        linear_before_reset=cell is Cell.GRU and swarm.pick(resets) is F.LINEAR_BEFORE_RESET,
    )
    projected = swarm.one_of(range(1, hidden)) if hidden > 1 and uses(F.PROJECTION) else None
    return LayerPlan(bare, activations, hidden, projected, uses(F.BIAS), uses(F.PEEPHOLES))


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


def draw_layer(plan: LayerPlan, values: Values, input_size: int) -> Recurrent:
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


def prune(side: Weights, values: Values) -> Weights:
    """Zero some gates' matrices. Converters fold and merge such constants."""
    kept = values.random.random((2, len(side.input), 1, 1)) < 0.6
    kept.flat[values.random.integers(kept.size)] = False
    return attrs.evolve(
        side, input=np.where(kept[0], side.input, 0), recurrent=np.where(kept[1], side.recurrent, 0)
    )
