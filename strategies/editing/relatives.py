"""The same case with a close relative in place of one of its features."""

import itertools
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.kinds import KINDS
from seqfuzz.strategies.blocks.protocol.block import SEQUENCE
from seqfuzz.strategies.data.case import TIME, Case
from seqfuzz.strategies.data.script import Infer, Reset, ResetAll, Set, Step
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import (
    one_full_row,
    other_padding,
    without_initial_state,
)
from seqfuzz.strategies.features import F, Feature, ordered
from seqfuzz.strategies.rules.table import GROUPS, IMPLIES, OPTIONS, PLAINEST, WITH_STATE

MOST_EARLIER_INFERS = 32

_FAMILIES: tuple[Feature, ...] = (
    F.HALF,
    F.INTEGER,
    F.DYNAMIC_AXES,
    F.TRACED,
    F.LOOPED,
    F.EXPLICIT_MASK,
    F.TWO_REQUESTS,
)
_FAMILIES += (F.FIXED_CACHE, F.LOWER_PRECISION, F.QUANTISED_CACHE)
_OPERATORS = (
    *(F.GROUP_QUERY, F.FUSED_CONVOLUTION, F.BOOLEAN_MASK, F.ADDITIVE_MASK, F.ATTENTION_LAYER),
    *(F.SCAN, F.LOOP, F.UNROLL, F.MULTI_HEAD, F.CONTRIB_ROTARY, F.PLAIN_ROTARY),
    *(F.FUSED_LINEAR_ATTENTION, F.GATED_DELTA_NET, F.ROW_MASKS),
)
_INITIALISERS = frozenset({F.FED_INITIALISER, F.COMPUTED_INITIALISER})
_OF_ANY_BLOCK = frozenset({*WITH_STATE, *PLAINEST, F.CHUNKED})


def relatives(case: Case) -> Iterator[Case]:
    """Yield the case with one feature swapped for another of its family."""
    features = features_of(case)
    swapped = [*_other_settings(case), *_other_blocks(case)]
    if F.PADDING in features:
        swapped.append(edits.map_infers(case, other_padding))
    if F.PAST in features:
        swapped += other_pasts(case)
    if not features.isdisjoint(_INITIALISERS):
        swapped.append(edits.with_options(case, case.options ^ _INITIALISERS))
    if F.ANY_RESET in features:
        swapped.append(_other_resets(case))
    if F.ZERO_LENGTH in features:
        swapped.append(_one_step_more(case))
    if F.ATTENTION_MASK in features:
        swapped += _other_sides(case)
    if F.ALL_SHORT in features:
        swapped.append(one_full_row(case))
    for family in _FAMILIES:
        kinds = set(GROUPS[family])
        for other in ordered(kinds - features) if family in features else ():
            if other in OPTIONS:
                swapped.append(edits.with_options(case, case.options - kinds | {other}))
            else:
                swapped.append(edits.with_dtype(case, DType(other)))
    if (quantisation := case.model.quantisation) and F.UNUSUAL_CELL in features:
        scales = (attrs.evolve(quantisation, cell_exponent=exponent) for exponent in (-8, -16))
        swapped += [edits.with_quantisation(case, scale) for scale in scales]
    return (other for other in swapped if is_valid(other) and features - features_of(other))


def other_operators(case: Case) -> Iterator[tuple[Feature, Case, Case]]:
    """Each switch that writes a block as another operator, and the case without and with it."""
    for switch in (switch for switch in _OPERATORS if switch not in case.options):
        lacking = IMPLIES[switch] - features_of(case) - GROUPS.keys()
        for without in (
            _other_settings(case) if lacking and lacking.isdisjoint(WITH_STATE) else [case]
        ):
            switched = edits.with_options(without, without.options | {switch})
            if switch in switched.options and is_valid(switched):
                yield switch, without, switched
                break


def _other_settings(case: Case) -> Iterator[Case]:
    for kind in (kind for kind in KINDS if kind.feature in features_of(case)):
        own = [block for block in case.model.blocks if isinstance(block, kind.classes)]
        for swap in kind.swaps:
            if any({*block.features()} != {*swap(block).features()} for block in own):
                yield edits.map_blocks(case, kind.classes, swap)


def _other_blocks(case: Case) -> Iterator[Case]:
    """With another kind of block, where the case has nothing that is special to its own."""
    stateful = [block for block in case.model.blocks if block.initial]
    if len(stateful) != 1:
        return
    if len(case.model.input_shape) != len(SEQUENCE):
        case = edits.map_shapes(case, lambda shape: (1, 1, *shape)[-len(SEQUENCE) :])
    given = next(iter(stateful[0].initial.values()))
    for plain in (kind.plainest for kind in KINDS if kind.plainest):
        block = plain.with_initial(dict.fromkeys(plain.initial, given))
        script = (_renamed(step, next(iter(block.initial))) for step in case.script)
        blocks = (block if old.initial else old for old in case.model.blocks)
        other = edits.with_blocks(attrs.evolve(case, script=tuple(script)), blocks)
        if features_of(case) - features_of(other) <= _OF_ANY_BLOCK:
            yield other


def _renamed(step: Step, name: str) -> Step:
    return (
        attrs.evolve(step, state=name + step.state[1:]) if isinstance(step, Set | Reset) else step
    )


def other_pasts(case: Case) -> Iterator[Case]:
    """With the last inference's state given, set, or left by earlier inferences."""
    last, states = case.infers[-1], case.model.states.values()
    before, rest = (steps := case.script)[: steps.index(last)], steps[steps.index(last) :]
    held = [*(state.initial for state in states), *(s.value for s in before if isinstance(s, Set))]
    length = max(1, max(map(len, held)) + sum(len(infer.x) for infer in case.infers[:-1]))
    random = np.random.default_rng(0)
    filled = {s.name: random.uniform(0.5, 2, s.shape_for(np.empty(length))) for s in states}

    blocks = (
        block.with_initial({name: filled[f"{name}{index}"] for name in block.initial})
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


def _other_sides(case: Case) -> Iterator[Case]:
    """With each attention mask backwards, and with a token after it, which leaves no row idle."""

    def changed(base: Case, change: Callable[[Array], Array]) -> Case:
        def edit(infer: Infer) -> Infer:
            assert infer.attention_mask is not None
            return attrs.evolve(infer, attention_mask=change(infer.attention_mask))

        return edits.map_infers(base, edit)

    yield changed(case, lambda tokens: tokens[::-1])
    longer = edits.map_axis(case, TIME, lambda size: size + 1)
    yield changed(longer, lambda tokens: np.concatenate([tokens[:-1], np.ones_like(tokens[:1])]))


def _other_resets(case: Case) -> Case:
    def swap(step: Step) -> list[Step]:
        if isinstance(step, ResetAll):
            return [*map(Reset, case.model.states)]
        return [ResetAll() if isinstance(step, Reset) else step]

    return edits.with_script(case, (new for step in case.script for new in swap(step)))
