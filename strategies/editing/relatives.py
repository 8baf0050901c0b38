"""The same case with a close relative in place of one of its features."""

import functools
import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.activations import (
    DEFAULT_PARAMETERS,
    PARAMETER_COUNT,
    Activation,
    Function,
)
from seqfuzz.strategies.blocks.layers import Block, Cell, Recurrent, Topology, Weights, with_initial
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, StateSpace
from seqfuzz.strategies.data.case import TIME, Case
from seqfuzz.strategies.data.script import Infer, Reset, ResetAll, Set, Step
from seqfuzz.strategies.data.traits import HEAD_ALIGNMENT, features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import (
    one_full_row,
    other_padding,
    toggle_reset,
    without_initial_state,
    without_norm,
)
from seqfuzz.strategies.features import OPTIONS, F, Feature, ordered
from seqfuzz.strategies.rules.compatibility import GROUPS, TIMED

MOST_EARLIER_INFERS = 32

_FAMILIES = (F.HALF, F.INTEGER, F.DYNAMIC_AXES, F.TRACED, F.LOOPED, F.EXPLICIT_MASK, F.TWO_REQUESTS)
_ONE = np.ones((1, 1, 1))
_PLAIN_BLOCKS: tuple[Block, ...] = (
    Recurrent(Cell.RNN, Weights(_ONE, _ONE)),
    Convolution(np.ones((1, 1, 2))),
    StateSpace(_ONE[0], _ONE[0], _ONE[0]),
    Attention(_ONE, _ONE, _ONE),
)
_OPERATORS = (
    *(F.GROUP_QUERY, F.FUSED_CONVOLUTION, F.BOOLEAN_MASK, F.ADDITIVE_MASK, F.ATTENTION_LAYER),
    *(F.SCAN, F.LOOP, F.UNROLL),
)
_OF_ANY_BLOCK = frozenset({*TIMED, F.RNN, F.CHUNKED})


def relatives(case: Case) -> Iterator[Case]:
    """Yield the case with one feature swapped for another of its family."""
    features = features_of(case)
    swapped: list[Case] = []
    if F.RECURRENT in features:
        swapped += [edits.with_cell(case, cell) for cell in Cell]
        swapped.append(edits.map_layers(case, toggle_reset))
        swapped.append(edits.map_layers(case, _other_backward))
        swapped.append(edits.map_infers(case, other_padding))
    swapped += _other_blocks(case)
    if F.PAST in features:
        swapped += _other_pasts(case)
    if F.ANY_RESET in features:
        swapped.append(_other_resets(case))
    if F.ZERO_LENGTH in features:
        swapped.append(_one_step_more(case))
    if F.ALL_SHORT in features:
        swapped.append(one_full_row(case))
    swapped += [edits.with_topology(case, topology) for topology in Topology]
    swapped += [without_norm(rms)(case) for rms in (False, True) if F.NORMALISATION in features]
    for family in _FAMILIES:
        members = set(GROUPS[family])
        for other in ordered(members - features) if family in features else ():
            if other in OPTIONS:
                swapped.append(edits.with_options(case, case.options - members | {other}))
            else:
                swapped.append(edits.with_dtype(case, DType(other)))
    if (quantisation := case.model.quantisation) and F.UNUSUAL_CELL in features:
        scales = (attrs.evolve(quantisation, cell_exponent=exponent) for exponent in (-8, -16))
        swapped += [edits.with_quantisation(case, scale) for scale in scales]
    if F.ACTIVATIONS in features:
        swapped += [edits.map_activations(case, functools.partial(_as, f)) for f in Function]
    return (other for other in swapped if is_valid(other) and features - features_of(other))


def other_operators(case: Case) -> Iterator[tuple[Feature, Case, Case]]:
    """Each switch that writes a block as another operator, and the case without and with it."""

    def aligned(block: Attention) -> Attention:
        return edits.with_head_sizes(block, HEAD_ALIGNMENT, HEAD_ALIGNMENT)

    for switch in (switch for switch in _OPERATORS if switch not in case.options):
        for without in (case, edits.map_blocks(case, Attention, aligned)):
            switched = edits.with_options(without, without.options | {switch})
            if switch in switched.options and is_valid(switched):
                yield switch, without, switched
                break


def _as(function: Function, _: int, old: Activation) -> Activation:
    """Swap the function if the new one can be spelled alike: bare, by default, or in full."""
    count = PARAMETER_COUNT[function]
    if old.parameters:
        return Activation(function, (old.parameters * 2)[:count]) if count else old
    alike = function in DEFAULT_PARAMETERS if old.uses_defaults else count == 0
    return Activation(function) if alike else old


def _other_backward(layer: Recurrent) -> Recurrent:
    if layer.backward is None:
        return layer
    return attrs.evolve(layer, forward=layer.backward if layer.forward is None else None)


def _other_blocks(case: Case) -> Iterator[Case]:
    """With another kind of block, where the case has nothing that is special to its own."""
    stateful = [block for block in case.model.blocks if block.initial]
    if len(stateful) != 1 or not case.model.is_timed:
        return
    given = next(iter(stateful[0].initial.values()))
    for plain in _PLAIN_BLOCKS:
        block = with_initial(plain, dict.fromkeys(plain.initial, given))
        script = (_renamed(step, next(iter(block.initial))) for step in case.script)
        blocks = (block if old.initial else old for old in case.model.blocks)
        other = edits.with_blocks(attrs.evolve(case, script=tuple(script)), blocks)
        if features_of(case) - features_of(other) <= _OF_ANY_BLOCK:
            yield other


def _renamed(step: Step, name: str) -> Step:
    return (
        attrs.evolve(step, state=name + step.state[1:]) if isinstance(step, Set | Reset) else step
    )


def _other_pasts(case: Case) -> Iterator[Case]:
    """With the last inference's state given, set, or left by earlier inferences."""
    last, states = case.infers[-1], case.model.states.values()
    before, rest = (steps := case.script)[: steps.index(last)], steps[steps.index(last) :]
    held = [*(state.initial for state in states), *(s.value for s in before if isinstance(s, Set))]
    length = max(map(len, held)) + sum(len(infer.x) for infer in case.infers[:-1])
    random = np.random.default_rng(0)
    filled = {s.name: random.uniform(0.5, 2, s.shape_for(np.empty(length))) for s in states}

    blocks = (
        with_initial(block, {name: filled[f"{name}{index}"] for name in block.initial})
        for index, block in enumerate(case.model.blocks)
    )
    given = edits.with_blocks(attrs.evolve(case, script=rest), blocks)
    yield from (given, edits.with_options(given, given.options - {F.STATEFUL}))
    bare = without_initial_state(case)
    stateful = attrs.evolve(bare, options=bare.options | {F.STATEFUL})
    yield edits.with_script(stateful, (*itertools.starmap(Set, filled.items()), *rest))
    earlier = (attrs.evolve(last) for _ in range(min(length, MOST_EARLIER_INFERS)))
    yield edits.with_script(stateful, (*earlier, *rest))
    if case.model.is_timed:  # Or with none, and that many more time steps.
        alone = edits.with_script(bare, (last,))
        yield edits.map_axis(alone, TIME, lambda size: size + length)


def _one_step_more(case: Case) -> Case:
    """Each row gets a step in front, so that none is empty and their differences stay."""

    def longer(infer: Infer) -> Infer:
        x = np.concatenate([infer.x[:1], infer.x])
        valid = np.concatenate([np.ones_like(infer.valid[:1]), infer.valid])
        masked = Infer(x, mask=valid.astype(float))
        return masked if infer.lengths is None else other_padding(masked)

    time, *rest = case.model.input_shape
    model = attrs.evolve(case.model, input_shape=(time + 1, *rest))
    script = (longer(step) if isinstance(step, Infer) else step for step in case.script)
    return attrs.evolve(case, model=model, script=tuple(script))


def _other_resets(case: Case) -> Case:
    def swap(step: Step) -> list[Step]:
        if isinstance(step, ResetAll):
            return [*map(Reset, case.model.states)]
        return [ResetAll() if isinstance(step, Reset) else step]

    return edits.with_script(case, (new for step in case.script for new in swap(step)))
