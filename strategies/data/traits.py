"""Which features a case has."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.kinds import KIND_OF
from seqfuzz.strategies.blocks.protocol.block import WIDE_FROM, Block, Mixer, present
from seqfuzz.strategies.blocks.protocol.kind import Kind
from seqfuzz.strategies.data.case import BATCH, TIME, Case, Model, flat_values
from seqfuzz.strategies.data.held import held_before
from seqfuzz.strategies.data.quantisation import USUAL_CELL_EXPONENTS
from seqfuzz.strategies.data.script import Infer, Misuse, Query, Reset, ResetAll, Set, Step, Trim
from seqfuzz.strategies.features import F, Feature, Features
from seqfuzz.strategies.rules.table import RULES, closure

LONG_FROM = 12
MANY_FROM = 30
LARGE_FROM = 8.0

STEP_FEATURES = {Query: F.QUERY, Set: F.SET, Reset: F.RESET, ResetAll: F.RESET_ALL, Trim: F.TRIM}
_IN_EVERY_BLOCK = frozenset(feature for feature, rule in RULES.items() if rule.in_every_block)


@functools.lru_cache(maxsize=16)
def features_of(case: Case) -> Features:
    return closure([*case.options, *[F.OWN_SETTINGS] * bool(case.settings)]) | data_features(case)


def data_features(case: Case) -> Features:
    """The features of the model and the script, without the options."""
    return _data_features(case.model, case.script, F.STATEFUL in case.options)


@functools.lru_cache(maxsize=2)
def _data_features(model: Model, script: tuple[Step, ...], is_stateful: bool) -> Features:
    case = Case(model, script, frozenset({F.STATEFUL} if is_stateful else ()))
    return closure([*_model_features(model), *_script_features(case)])


@functools.lru_cache(maxsize=2)
def _model_features(model: Model) -> Features:
    found, by_kind = {Feature(model.dtype)}, dict[Kind, list[Features]]()
    for block in model.blocks:
        by_kind.setdefault(KIND_OF[type(block)], []).append(frozenset(block.features()))
    for kind, each in by_kind.items():
        found |= frozenset.union(*each) - _IN_EVERY_BLOCK | frozenset.intersection(*each)
        found |= {kind.several} if kind.several and len(each) > 1 else set()
    timed = [block for block in model.blocks if block.is_timed]
    mixers = model.of_kind(Mixer)
    conditions = {
        F.MIXED: mixers and len(timed) > 1,
        F.WIDE: any(size >= WIDE_FROM for block in timed for size in block.own_widths()),
        F.INITIAL_STATE: any(state.given is not None for state in model.states.values()),
    }
    if model.quantisation:
        exponent, usual = model.quantisation.cell_exponent, USUAL_CELL_EXPONENTS
        conditions |= {
            F.INT8: True,
            F.COARSE_CELL: exponent > usual[-1],
            F.FINE_CELL: exponent < usual[0],
        }
    return frozenset(found.union(present(conditions)))


def _script_features(case: Case) -> Iterator[Feature]:
    model = case.model
    yield from (STEP_FEATURES[type(s)] for s in case.script if type(s) in STEP_FEATURES)
    yield from (Feature(step.mistake) for step in case.script if isinstance(step, Misuse))
    shapes = {model.input_shape, *(infer.x.shape for infer in case.infers)}
    widths = [size for shape in shapes for size in (shape[1:] if model.is_timed else shape)]
    caches = [block for block in model.blocks if block.takes_beams]
    yield from present(
        {
            F.SEVERAL_INFERS: len(case.infers) > 1,
            F.MANY_INFERS: len(case.infers) >= MANY_FROM and F.STATEFUL in case.options,
            F.PAST: any(True for _ in _with_past(case, model.blocks)),
            F.CHUNKED: caches and any(len(infer.x) > 1 for infer in _with_past(case, caches)),
            F.VARYING_SHAPES: len({infer.x.shape for infer in case.infers}) > 1,
            F.EMPTY: any(0 in shape for shape in shapes),
            F.WIDE: max(widths) >= WIDE_FROM,
            F.LARGE_VALUES: np.abs(flat_values(case)).max(initial=0) >= LARGE_FROM,
        }
    )
    for shape in shapes if model.is_timed else ():
        yield from present(
            {
                F.ZERO_TIME: shape[TIME] == 0,
                F.ZERO_BATCH: shape[BATCH] == 0,
                F.ZERO_INPUT: shape[-1] == 0,
                F.BATCHED: shape[BATCH] > 1,
                F.LONG: shape[TIME] >= LONG_FROM,
            }
        )
    for infer in case.infers if model.is_timed else ():
        if infer.lengths is not None or infer.mask is not None:
            yield from _padding_features(infer)
        if (rows := infer.beams) is not None:
            yield F.REORDERED if (rows != np.arange(len(rows))).any() else F.BEAMS
        if infer.attention_mask is not None:
            yield from _mask_features(infer.attention_mask != 0)
    if caches and F.STATEFUL in case.options and len({shape[BATCH] for shape in shapes}) > 1:
        yield from _batch_features(case)


def _mask_features(tokens: Array) -> list[Feature]:
    return present(
        {
            F.ATTENTION_MASK: True,
            F.LEFT_PADDING: (tokens[1:] & ~tokens[:-1]).any(),
            F.RIGHT_PADDING: not tokens[-1:].all(),
            F.IDLE_ROW: not tokens.any(axis=TIME).all(),
        }
    )


def _batch_features(case: Case) -> Iterator[Feature]:
    last = None
    for step, held in held_before(case):
        if isinstance(step, Infer):
            if last not in (None, rows := step.x.shape[BATCH]):
                yield F.NEW_BATCH if held.rows is None else F.FORKED
            last = rows


def _with_past(case: Case, blocks: Sequence[Block]) -> Iterator[Infer]:
    """The inferences before which the state of these blocks may hold something."""
    filled = any(given is not None for block in blocks for given in block.initial.values())
    for step in case.script:
        if filled and isinstance(step, Infer):
            yield step
        filled |= F.STATEFUL in case.options and isinstance(step, Infer | Set)


def _padding_features(infer: Infer) -> list[Feature]:
    valid = infer.valid
    return present(
        {
            F.LENGTHS: infer.lengths is not None,
            F.MASK: infer.mask is not None,
            F.RAGGED: not valid.all(),
            F.ZERO_LENGTH: len(valid) > 0 and not valid.any(axis=0).all(),
            F.ALL_SHORT: valid.size > 0 and not valid.all(axis=0).any(),
            F.HOLES: (valid[1:] & ~valid[:-1]).any(),
        }
    )
