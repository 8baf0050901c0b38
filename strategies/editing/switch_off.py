"""The same case without one of its features."""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.kinds import KINDS
from seqfuzz.strategies.blocks.protocol.block import WIDE_FROM, Block, Mixer
from seqfuzz.strategies.blocks.protocol.kind import Kind, dropped
from seqfuzz.strategies.data.case import BATCH, TIME, Case, map_values
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Set
from seqfuzz.strategies.data.traits import LONG_FROM, MANY_FROM, STEP_FEATURES, features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import MISTAKES, F, Feature, ordered
from seqfuzz.strategies.rule import Rule
from seqfuzz.strategies.rules.table import IMPLIES, OPTIONS, closure

Edit = Callable[[Case], Case]


def switch_off(case: Case, feature: Feature) -> Case | None:
    """Return a valid case that lacks `feature`, or None where there is no such neighbour."""
    if feature in _EDITS:
        case = _EDITS[feature](case)
    else:
        for specific in ordered(features_of(case) & _EDITS.keys()):
            if feature in IMPLIES[specific]:
                case = _EDITS[specific](case)
    return case if is_valid(case) and feature not in features_of(case) else None


def other_padding(infer: Infer) -> Infer:
    if infer.mask is not None:
        return Infer(infer.x, lengths=infer.mask.sum(axis=TIME))
    return infer if infer.lengths is None else Infer(infer.x, mask=infer.valid.astype(float))


def _without_option(option: Feature) -> Edit:
    return lambda case: edits.with_options(case, case.options - {option})


def _stateless(case: Case) -> Case:
    """A script that only reads the state would be left without a step."""
    script = case.script if case.infers else (Infer(np.ones(case.model.input_shape)),)
    return _without_option(F.STATEFUL)(attrs.evolve(case, script=script))


def _without_steps(kind: type) -> Edit:
    return lambda case: edits.with_script(case, (s for s in case.script if type(s) is not kind))


def _without_mistake(feature: Feature) -> Edit:
    misuse = Misuse(Mistake(feature))
    return lambda case: edits.with_script(case, (step for step in case.script if step != misuse))


def _usual_cell(case: Case) -> Case:
    usual = Quantisation().cell_exponent
    given = case.model.quantisation
    return edits.with_quantisation(case, given and attrs.evolve(given, cell_exponent=usual))


def _with_lengths(change: Callable[[Infer], np.ndarray]) -> Edit:
    """Give each row a new number of leading steps, spelled as the case spells its padding."""

    def edit(infer: Infer) -> Infer:
        padded = Infer(infer.x, lengths=change(infer).astype(float))
        return padded if infer.mask is None else other_padding(padded)

    return lambda case: edits.map_infers(case, edit)


def _no_empty_rows(case: Case) -> Case:
    """A single time step would leave no room for padding, which would switch that off too."""
    longer = edits.map_axis(case, TIME, lambda size: 2 if size == 1 else size)
    return _with_lengths(lambda infer: np.maximum(infer.valid.sum(axis=TIME), 1))(longer)


def one_full_row(case: Case) -> Case:
    """A single row would leave none to pad, so it gets a full one beside it."""

    def fill_last(infer: Infer) -> Infer:
        valid = infer.valid
        valid[:, -1:] = True
        masked = Infer(infer.x, mask=valid.astype(float))
        return masked if infer.lengths is None else other_padding(masked)

    return edits.map_infers(edits.map_axis(case, BATCH, lambda size: max(size, 2)), fill_last)


def _every_size(change: Callable[[int], int]) -> Edit:
    def edit(case: Case) -> Case:
        resized = edits.map_shapes(case, lambda shape: tuple(map(change, shape)))
        return edits.map_widths(resized, change)

    return edit


def _at_least_one(size: int) -> int:
    return max(size, 1)


def _one_input_at_least(case: Case) -> Case:
    return edits.map_axis(case, len(case.model.input_shape) - 1, _at_least_one)


def _filling(empty: Feature, own_axis: Edit) -> Edit:
    """The other empty axes stay, unless a move or an earlier layer ties them to this one."""

    def edit(case: Case) -> Case:
        filled = own_axis(case)
        suffices = is_valid(filled) and empty not in features_of(filled)
        return filled if suffices else _every_size(_at_least_one)(case)

    return edit


def _one_infer(case: Case) -> Case:
    return edits.with_script(case, (s for s in case.script if s not in case.infers[:-1]))


def without_initial_state(case: Case) -> Case:
    return edits.with_blocks(case, (block.with_initial({}) for block in case.model.blocks))


def _no_past(case: Case) -> Case:
    return without_initial_state(_without_steps(Set)(_one_infer(case)))


def _in_place(infer: Infer) -> Infer:
    return attrs.evolve(infer, beams=np.arange(float(infer.x.shape[BATCH])))


def _with_tokens(change: Callable[[Array], Array | None]) -> Edit:
    """`change` gets each inference's attention mask."""

    def edit(infer: Infer) -> Infer:
        tokens = infer.attention_mask
        return infer if tokens is None else attrs.evolve(infer, attention_mask=change(tokens))

    return lambda case: edits.map_infers(case, edit)


def _from_first_token(tokens: Array) -> Array:
    return np.maximum.accumulate(np.concatenate([tokens[:-1], np.ones_like(tokens[:1])]))


def _without_idle_rows(tokens: Array) -> Array:
    return np.concatenate([np.maximum(tokens[:1], ~tokens.any(axis=TIME)), tokens[1:]])


def _fewer_infers(case: Case) -> Case:
    return edits.with_script(
        case, (s for s in case.script if s not in case.infers[MANY_FROM - 1 :])
    )


def _unpadded(case: Case) -> Case:
    return edits.map_infers(case, lambda infer: Infer(infer.x))


def _without_blocks(case: Case, dropped: Sequence[int]) -> Case:
    kept = [index for index in range(len(case.model.blocks)) if index not in dropped]
    return edits.keep_blocks(case, kept) if kept else case


def _indices(case: Case, holds: Callable[[Block], bool]) -> list[int]:
    return [index for index, block in enumerate(case.model.blocks) if holds(block)]


def _in_blocks(kind: Kind, rule: Rule) -> Edit:
    """If the blocks with the feature must go and others cannot stand alone, the whole kind goes."""
    off = rule.off
    assert off is not None

    def dropping(case: Case) -> Case:
        fewer = _without_blocks(
            case, _indices(case, lambda b: rule.feature in closure(b.features()))
        )
        if is_valid(fewer):
            return fewer
        return _without_blocks(case, _indices(case, lambda b: isinstance(b, kind.classes)))

    return dropping if off is dropped else lambda case: edits.map_blocks(case, kind.classes, off)


def _only_first(kind: Kind) -> Edit:
    return lambda case: _without_blocks(
        case, _indices(case, lambda b: isinstance(b, kind.classes))[1:]
    )


def _one_mixer(case: Case) -> Case:
    first = _indices(case, lambda block: isinstance(block, Mixer))[:1]
    return _without_blocks(
        case, [i for i in _indices(case, lambda b: b.is_timed) if i not in first]
    )


def _uniform(case: Case, *axes: int) -> Case:
    """Each inference gets the largest size that any has on those axes."""
    for axis in axes if case.infers and case.model.is_timed else ():
        largest = max(infer.x.shape[axis] for infer in case.infers)
        case = edits.map_axis(case, axis, functools.partial(max, largest))
    return case


# A feature that is not here is switched off through those that imply it.
_EDITS: dict[Feature, Edit] = {
    **{
        rule.feature: _in_blocks(kind, rule)
        for kind in KINDS
        for rule in kind.rules
        if isinstance(rule, Rule) and rule.off
    },
    **{kind.several: _only_first(kind) for kind in KINDS if kind.several},
    **{option: _without_option(option) for option in OPTIONS},
    **{feature: _without_steps(kind) for kind, feature in STEP_FEATURES.items()},
    **{mistake: _without_mistake(mistake) for mistake in MISTAKES},
    **dict.fromkeys((F.PADDING, F.LENGTHS, F.MASK), _unpadded),
    **dict.fromkeys(
        (F.FLOAT16, F.BFLOAT16, F.FLOAT64, F.INT32, F.INT64),
        lambda case: edits.with_dtype(case, DType.FLOAT32),
    ),
    **dict.fromkeys((F.COARSE_CELL, F.FINE_CELL), _usual_cell),
    F.INT8: lambda case: edits.with_quantisation(case, None),
    F.EMPTY: _every_size(_at_least_one),
    F.ZERO_TIME: _filling(F.ZERO_TIME, lambda case: edits.map_axis(case, TIME, _at_least_one)),
    F.ZERO_BATCH: _filling(F.ZERO_BATCH, lambda case: edits.map_axis(case, BATCH, _at_least_one)),
    F.ZERO_INPUT: _filling(F.ZERO_INPUT, _one_input_at_least),
    F.ZERO_HIDDEN: _filling(F.ZERO_HIDDEN, lambda case: edits.map_widths(case, _at_least_one)),
    F.STATEFUL: _stateless,
    F.BEAMS: lambda case: edits.map_infers(case, lambda infer: attrs.evolve(infer, beams=None)),
    F.CHUNKED: lambda case: edits.map_axis(case, TIME, lambda _: 1),
    F.REORDERED: lambda case: edits.map_infers(case, _in_place),
    F.ATTENTION_MASK: _with_tokens(lambda _: None),
    F.LEFT_PADDING: _with_tokens(lambda tokens: np.maximum.accumulate(tokens[::-1])[::-1]),
    F.RIGHT_PADDING: _with_tokens(_from_first_token),
    F.IDLE_ROW: _with_tokens(_without_idle_rows),
    **dict.fromkeys((F.NEW_BATCH, F.FORKED), lambda case: _uniform(case, BATCH)),
    F.MANY_INFERS: _fewer_infers,
    F.OWN_SETTINGS: lambda case: attrs.evolve(case, settings=()),
    F.MIXED: _one_mixer,
    F.INITIAL_STATE: without_initial_state,
    F.PAST: _no_past,
    F.RAGGED: _with_lengths(lambda infer: np.full(infer.x.shape[BATCH], len(infer.x))),
    F.ZERO_LENGTH: _no_empty_rows,
    F.ALL_SHORT: one_full_row,
    F.HOLES: _with_lengths(lambda infer: infer.valid.sum(axis=TIME)),
    F.BATCHED: lambda case: edits.map_axis(case, BATCH, lambda size: min(size, 1)),
    F.LONG: lambda case: edits.map_axis(case, TIME, lambda size: min(size, LONG_FROM - 1)),
    F.WIDE: _every_size(lambda size: min(size, WIDE_FROM - 1)),
    F.LARGE_VALUES: lambda case: refit(map_values(case, lambda _, v: np.clip(v, -2, 2))),
    F.SEVERAL_INFERS: _one_infer,
    F.VARYING_SHAPES: lambda case: _uniform(case, TIME, BATCH),
    F.DYNAMIC_TIME: lambda case: _without_option(F.DYNAMIC_TIME)(_uniform(case, TIME)),
    F.DYNAMIC_BATCH: lambda case: _without_option(F.DYNAMIC_BATCH)(_uniform(case, BATCH)),
}
