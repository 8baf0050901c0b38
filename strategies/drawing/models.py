"""Drawing a model that has the chosen features."""

from collections.abc import Sequence

import numpy as np

from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.blocks.feedforward import Residual
from seqfuzz.strategies.blocks.layers import Block, Memory, Topology, with_initial
from seqfuzz.strategies.blocks.mixers import Attention
from seqfuzz.strategies.data.case import Model
from seqfuzz.strategies.data.quantisation import USUAL_CELL_EXPONENTS, Grid, Quantisation
from seqfuzz.strategies.drawing.choices import MIXER_WEIGHTS
from seqfuzz.strategies.drawing.mixing_blocks import PAST_LENGTHS, draw_mixer
from seqfuzz.strategies.drawing.plain_blocks import draw_embedding, draw_linear, draw_norm, draw_run
from seqfuzz.strategies.drawing.recurrent_blocks import LayerPlan, draw_layer, plan_layers
from seqfuzz.strategies.drawing.swarm import Rejected, Swarm
from seqfuzz.strategies.drawing.tensors import (
    LONG_SIZES,
    WIDE_SIZES,
    ZERO_POINTS,
    Values,
    draw_size,
    maybe_wide,
)
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.rules.compatibility import TIMED

TIME_SIZES = (1, 2, 2, 3, 3, 4, 5, 6)
BATCH_SIZES = (1, 1, 2, 2, 3, 4, 5)
INPUT_SIZES = (1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10)
MEMORY_SHAPES = ((10,), (10, 10), (10, 10, 10), (2, 10, 10, 10))

_Plan = LayerPlan | Memory | Feature  # The feature names a kind of mixer.


def draw_model(swarm: Swarm, values: Values, dtype: DType) -> Model:
    sequential = not swarm.chosen.isdisjoint((*TIMED, F.FEEDFORWARD))
    input_shape = _sequence_shape(swarm) if sequential else _memory_shape(swarm)
    if F.EMBEDDING in swarm.chosen:
        input_shape = (*input_shape[:2], 1)
    chain, plans = _Chain(swarm, values, input_shape), _plans(swarm)
    if F.EMBEDDING in swarm.chosen:
        chain.append(draw_embedding(swarm, values))
    gaps = range(len(plans) + 1) if F.FEEDFORWARD in swarm.chosen else ()
    filled = {swarm.one_of(gaps) for _ in range(2 if gaps else 0)}
    if not plans:
        chain.add_stage(None)
    for gap, plan in enumerate([*plans, None]):
        if gap in filled:
            chain.append(*draw_run(swarm, values, chain.width, last=plan is None))
        if plan is not None:
            chain.add_stage(plan)
    if not chain.blocks:
        raise Rejected
    quantisation = _quantisation(swarm, values) if F.INT8 in swarm.chosen else None
    return Model(input_shape, tuple(chain.blocks), dtype, quantisation)


def _plans(swarm: Swarm) -> list[_Plan]:
    """The blocks with state, in order."""
    others: list[_Plan] = [kind for kind in MIXER_WEIGHTS if kind in swarm.chosen]
    plans: list[_Plan] = [*plan_layers(swarm)] if F.RECURRENT in swarm.chosen else []
    if F.MIXED in swarm.chosen:
        usable = [kind for kind in MIXER_WEIGHTS if swarm.allows(kind)]
        more = swarm.one_of((1, 1, 2)) - (len(plans + others) > 1)
        others += [swarm.one_of(usable) for _ in range(more)]
    if F.MEMORY in swarm.chosen:
        for _ in range(swarm.one_of((2, 2, 3)) if F.CHAIN in swarm.chosen else 1):
            others.append(Memory(Topology(swarm.pick({F.ACCUMULATE: 3, F.DELAY: 3, F.GROW: 2}))))
    for other in others:
        plans.insert(swarm.one_of(range(len(plans) + 1)), other)
    return plans


class _Chain:
    """The blocks so far."""

    def __init__(self, swarm: Swarm, values: Values, input_shape: Shape) -> None:
        self._swarm, self._values, self._shape = swarm, values, input_shape
        self.blocks: list[Block] = []

    @property
    def width(self) -> int:
        return self._shape[-1]

    def append(self, *blocks: Block) -> None:
        for block in blocks:
            self.blocks.append(_initialised(self._swarm, self._values, block, self._shape))
            self._shape = block.output_shape(self._shape)

    def add_stage(self, plan: _Plan | None) -> None:
        """A block with state, with a norm before or after it and a shortcut around it."""
        swarm, values, start, width = self._swarm, self._values, len(self.blocks), self.width
        normed = F.NORMALISATION in swarm.chosen and swarm.chance(0.85)
        before = normed and swarm.chance(0.5)
        if before:
            self.append(draw_norm(swarm, values, width))
        if isinstance(plan, LayerPlan):
            self.append(draw_layer(plan, values, width))
        elif plan is not None:
            self.append(
                plan if isinstance(plan, Memory) else draw_mixer(plan, swarm, values, width)
            )
        if F.RESIDUAL in swarm.chosen and swarm.chance(0.85):
            if self.width != width or len(self.blocks) == start:
                self.append(draw_linear(swarm, values, self.width, width))
            self.append(Residual(len(self.blocks) - start))
        if normed and not before:
            self.append(draw_norm(swarm, values, self.width))


def _quantisation(swarm: Swarm, values: Values) -> Quantisation:
    exponents: Sequence[int] = USUAL_CELL_EXPONENTS
    if F.UNUSUAL_CELL in swarm.chosen:
        coarse = swarm.pick({F.COARSE_CELL: 1, F.FINE_CELL: 1}) is F.COARSE_CELL
        exponents = (-7, -8) if coarse else (-16, -17)
    reach = swarm.one_of((1.0, 1.0, 1.0, 0.3, 0.8, 2.0))
    hidden = Grid(float(np.float32(reach / 128)), swarm.one_of(ZERO_POINTS))
    return Quantisation(values.input_grid(swarm), hidden, swarm.one_of(exponents))


def _sequence_shape(swarm: Swarm) -> Shape:
    batches = maybe_wide(swarm, BATCH_SIZES, 0.2) if swarm.allows(F.BATCHED) else (1,)
    if F.LONG in swarm.chosen:  # Judging a long, wide layer on many rows takes seconds.
        batches = batches[:3] if batches is WIDE_SIZES else batches
    if F.BATCHED in swarm.chosen:
        batches = tuple(size for size in batches if size > 1)
    return (
        draw_size(swarm, LONG_SIZES if F.LONG in swarm.chosen else TIME_SIZES, F.ZERO_TIME),
        draw_size(swarm, batches, F.ZERO_BATCH),
        draw_size(swarm, maybe_wide(swarm, INPUT_SIZES, 0.5), F.ZERO_INPUT),
    )


def _memory_shape(swarm: Swarm) -> Shape:
    shape = list(swarm.one_of(MEMORY_SHAPES))
    if swarm.chance(0.6):
        shape = [swarm.one_of(BATCH_SIZES) for _ in shape]
    for feature, sizes in ((F.WIDE, WIDE_SIZES), (F.EMPTY, (0,))):
        if feature in swarm.chosen:
            shape[swarm.one_of(range(len(shape)))] = swarm.one_of(sizes)
    return tuple(shape)


def _initialised(swarm: Swarm, values: Values, block: Block, input_shape: Shape) -> Block:
    past = (swarm.one_of(PAST_LENGTHS),) if isinstance(block, Attention) else ()
    initial: dict[str, Array | None] = {
        name: values.state((*past, *shape[len(past) :]))
        for name, shape in block.state_shapes(input_shape).items()
        if F.INITIAL_STATE in swarm.chosen and swarm.chance(0.85)
    }
    return with_initial(block, initial)
