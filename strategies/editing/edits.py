"""Small changes to a case. Each returns a refitted case, which may still be invalid."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType, Shape, fit
from seqfuzz.strategies.blocks.activations import Activation
from seqfuzz.strategies.blocks.feedforward import Embedding, Linear, Residual
from seqfuzz.strategies.blocks.layers import (
    DEFAULT_ACTIVATIONS,
    GATES,
    Block,
    Cell,
    Gate,
    Memory,
    Recurrent,
    Topology,
    Weights,
)
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, StateSpace
from seqfuzz.strategies.data.case import Case, map_values
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.script import Infer, Reset, Set, Step
from seqfuzz.strategies.features import Feature

B = TypeVar("B")


def with_blocks(case: Case, blocks: Iterable[Block]) -> Case:
    return refit(attrs.evolve(case, model=attrs.evolve(case.model, blocks=tuple(blocks))))


def keep_blocks(case: Case, kept: Sequence[int]) -> Case:
    """Keep the blocks at these indices. A step follows its state to the new index."""

    def renumbered() -> Iterator[Step]:
        for step in case.script:
            if not isinstance(step, Set | Reset):
                yield step
            elif (index := int(step.state[1:])) in kept:
                yield attrs.evolve(step, state=f"{step.state[0]}{kept.index(index)}")

    def respanned(index: int) -> Block:
        if not isinstance(block := case.model.blocks[index], Residual):
            return block
        return Residual(sum(index - block.span <= other < index for other in kept))

    # A shortcut goes with the last of the blocks that it went around.
    kept = [index for index in kept if respanned(index) != Residual(0)]
    return with_blocks(attrs.evolve(case, script=tuple(renumbered())), map(respanned, kept))


def with_quantisation(case: Case, quantisation: Quantisation | None) -> Case:
    return refit(attrs.evolve(case, model=attrs.evolve(case.model, quantisation=quantisation)))


def with_script(case: Case, script: Iterable[Step]) -> Case:
    return refit(attrs.evolve(case, script=tuple(script)))


def with_options(case: Case, options: Iterable[Feature]) -> Case:
    return refit(attrs.evolve(case, options=frozenset(options)))


def with_dtype(case: Case, dtype: DType) -> Case:
    return refit(attrs.evolve(case, model=attrs.evolve(case.model, dtype=dtype)))


def with_topology(case: Case, topology: Topology) -> Case:
    return map_blocks(case, Memory, lambda block: attrs.evolve(block, topology=topology))


def map_blocks(case: Case, kind: type[B], change: Callable[[B], Block]) -> Case:
    return with_blocks(case, (change(b) if isinstance(b, kind) else b for b in case.model.blocks))


def of_blocks(kind: type[B], change: Callable[[B], Block]) -> Callable[[Case], Case]:
    return lambda case: map_blocks(case, kind, change)


def map_layers(case: Case, change: Callable[[Recurrent], Recurrent]) -> Case:
    return map_blocks(case, Recurrent, change)


def of_layers(change: Callable[[Recurrent], Recurrent]) -> Callable[[Case], Case]:
    return lambda case: map_layers(case, change)


def of_sides(change: Callable[[Weights], Weights]) -> Callable[[Case], Case]:
    return of_layers(lambda layer: layer.map_directions(change))


def map_infers(case: Case, change: Callable[[Infer], Infer]) -> Case:
    return with_script(case, (change(s) if isinstance(s, Infer) else s for s in case.script))


def with_other_inputs(case: Case) -> Case:
    """The same model and steps, with inputs whose results cannot stand in for the case's own."""
    if embedding := case.model.embedding:
        tokens = len(embedding.table)
        return map_infers(case, lambda step: attrs.evolve(step, x=(step.x + 1) % tokens))
    return map_infers(case, lambda step: attrs.evolve(step, x=0 - step.x))


def map_activations(case: Case, change: Callable[[int, Activation], Activation | None]) -> Case:
    """`change` gets each departure from the default, with its slot. None restores the default."""

    def change_layer(layer: Recurrent) -> Recurrent:
        defaults = DEFAULT_ACTIVATIONS[layer.cell]

        def change_side(side: Weights) -> Weights:
            chosen = tuple(
                (change(slot, given) if given != defaults[slot] else None) or defaults[slot]
                for slot, given in enumerate(layer.activations(side))
            )
            return attrs.evolve(side, activations=() if chosen == defaults else chosen)

        return layer.map_directions(change_side)

    return map_layers(case, change_layer)


def map_shapes(case: Case, change: Callable[[Shape], Shape]) -> Case:
    """Change the shape of the model's input, and of each inference's."""
    model = attrs.evolve(case.model, input_shape=change(case.model.input_shape))
    return map_infers(
        attrs.evolve(case, model=model),
        lambda infer: attrs.evolve(infer, x=fit(infer.x, change(infer.x.shape))),
    )


def map_axis(case: Case, axis: int, change: Callable[[int], int]) -> Case:
    return map_shapes(case, lambda s: (*s[:axis], change(s[axis]), *s[axis + 1 :]))


def map_hidden(case: Case, change: Callable[[int], int]) -> Case:
    """Change the width of each block's output. A projection stays narrower, or goes."""

    def resize(side: Weights) -> Weights:
        gates, hidden, width = side.input.shape
        hidden, projection = change(hidden), side.projection
        return attrs.evolve(
            side,
            input=fit(side.input, (gates, hidden, width)),
            projection=None if projection is None or hidden < 2 else projection[: hidden - 1],
        )

    def resize_block(block: Block) -> Block:
        match block:
            case Recurrent():
                return block.map_directions(resize)
            case Linear(weight, offset):
                return Linear(fit(weight, (change(len(weight)), weight.shape[1])), offset)
            case Embedding(table):
                return Embedding(fit(table, (len(table), change(table.shape[1]))))
            case Attention():
                return with_head_sizes(block, change(block.key_size), change(block.value_size))
            case Convolution(taps):
                return attrs.evolve(block, taps=fit(taps, (change(len(taps)), *taps.shape[1:])))
            case StateSpace(decay):
                return attrs.evolve(block, decay=fit(decay, (len(decay), change(block.modes))))
        return block

    return with_blocks(case, map(resize_block, case.model.blocks))


def with_head_sizes(block: Attention, key_size: int, value_size: int) -> Attention:
    groups, _, width = block.keys.shape
    keys = fit(block.keys, (groups, key_size, width))
    return attrs.evolve(block, keys=keys, values=fit(block.values, (groups, value_size, width)))


def with_heads(block: Attention, heads: int, groups: int) -> Attention:
    queries = fit(block.queries, (heads, *block.queries.shape[1:]))
    keys = fit(block.keys, (groups, *block.keys.shape[1:]))
    return attrs.evolve(block, queries=queries, keys=keys)


def with_cell(case: Case, cell: Cell) -> Case:
    """Turn every layer into `cell`, keeping what the two kinds share."""

    def convert(layer: Recurrent) -> Recurrent:
        if layer.cell is cell:
            return layer
        old = GATES[layer.cell]
        rows = [old.index(gate if gate in old else Gate.CANDIDATE) for gate in GATES[cell]]

        def convert_side(side: Weights) -> Weights:
            defaults = DEFAULT_ACTIVATIONS[layer.cell]
            unusual = [a for a, d in zip(side.activations, defaults, strict=False) if a != d]
            slots = DEFAULT_ACTIVATIONS[cell]
            gates = slots[:1] if len(slots) > 1 else ()
            return Weights(
                input=side.input[rows],
                recurrent=side.recurrent[rows],
                bias=None if side.bias is None else side.bias[:, rows],
                activations=(*gates, *unusual[:1] * (len(slots) - len(gates))) if unusual else (),
            )

        bare = Recurrent(cell, layer.forward, layer.backward, layer.clip, initial_h=layer.initial_h)
        return bare.map_directions(convert_side)

    return map_layers(case, convert)


def refills(case: Case) -> Iterator[Case]:
    """Yield the case with other values, for a fault that only some values show."""
    random = np.random.default_rng(0)

    def refill(_: str, values: Array) -> Array:
        scale = max(1.0, np.abs(values).max(initial=0))
        drawn = random.choice([-1.0, -0.5, 0.5, 1.0, 1.0], values.shape)
        return np.asarray(scale * drawn * (2 if case.model.dtype.is_integer else 1))

    for _ in range(2):
        yield refit(map_values(case, refill))
    # What overflows after many steps of small values does so after one step of large ones.
    yield refit(map_values(case, lambda name, v: np.full_like(v, 100 if name == "x" else 1)))
