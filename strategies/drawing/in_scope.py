"""A campaign's cases: draw the features, and then give the public strategies those as arguments."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from hypothesis import assume, reject
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from seqfuzz.strategies.arguments import Draw, strategy
from seqfuzz.strategies.arrays import DType, Shape
from seqfuzz.strategies.blocks.kinds import KINDS
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.protocol.chain import INPUT_SIZES, WIDE_SIZES, Part
from seqfuzz.strategies.data.case import BATCH, TIME, Case, Model
from seqfuzz.strategies.data.quantisation import USUAL_CELL_EXPONENTS
from seqfuzz.strategies.data.script import Infer, Step
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.cases import cases
from seqfuzz.strategies.drawing.feature_sets import draw_features, redraw_features
from seqfuzz.strategies.drawing.models import BATCH_SIZES, TIME_SIZES, models, quantisations
from seqfuzz.strategies.drawing.scripts import inputs, scripts
from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.features import MISTAKES, F, Feature, Features
from seqfuzz.strategies.filling import ANY_VALUES, Values, values
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import IMPLIES, OPTIONS, TIMED, closure

LONG_SIZES = (12, 16, 20, 33, 64, 70)
MANY_STEPS = (36, 40, 48, 72)  # Past one page of a cache, or two.
ANY_RANK_SHAPES = ((10,), (10, 10), (10, 10, 10), (2, 10, 10, 10))
_OF_A_SCRIPT = frozenset(
    {F.SEVERAL_INFERS, F.PAST, F.CHUNKED, F.QUERY, F.SET, F.ANY_RESET, F.RESET, F.RESET_ALL}
    | {F.RAGGED, F.ZERO_LENGTH, F.ALL_SHORT, F.HOLES, F.REORDERED, F.VARYING_SHAPES, F.LARGE_VALUES}
    | {F.LEFT_PADDING, F.RIGHT_PADDING, F.IDLE_ROW, F.TRIM, F.MANY_INFERS}
    | {F.CHANGING_BATCH, F.NEW_BATCH, F.FORKED}
)
_MOSTLY, _ANY_BATCH = st.sampled_from((False, True, True, True)), st.sampled_from(BATCH_SIZES)
_ANY_TIME = st.sampled_from(TIME_SIZES)
_DECODING = st.sampled_from((1,) * 6 + TIME_SIZES)  # One step has kernels of its own.


@strategy
def cases_in(draw: Draw, scope: Scope) -> Case:
    features = draw_features(draw, scope)
    numbers = draw(_values(draw, features))
    with _rejecting_invalid():
        model = draw(_models(draw, features, numbers))
        return _case(draw, scope, model, features, numbers)


@strategy
def with_other_scripts(draw: Draw, case: Case, scope: Scope) -> Case:
    """The same model with the same inputs and options, so that it need not be compiled again."""
    kept = (features_of(case) - _OF_A_SCRIPT - {F.MISUSE, *MISTAKES}) | closure(case.options)
    features = redraw_features(draw, scope, kept, _OF_A_SCRIPT - kept)
    # A converter takes the first inference for its example, and constant lengths are the model's.
    keeps_first = case.infers and (scope.costly or F.CONSTANT_LENGTHS in features)
    first = case.infers[0] if keeps_first else None
    with _rejecting_invalid():
        return _case(draw, scope, case.model, features, draw(_values(draw, features)), first)


@contextlib.contextmanager
def _rejecting_invalid() -> Iterator[None]:
    """Sizes can rule out a feature that an option needs, as one time step does padding."""
    try:
        yield
    except InvalidCase:
        reject()


def _case(
    draw: Draw,
    scope: Scope,
    model: Model,
    features: Features,
    numbers: Values,
    first: Infer | None = None,
) -> Case:
    script = draw(_scripts(draw, model, features, numbers, first, scope.costly))
    case = draw(cases(model, script, **{option.value: True for option in features & OPTIONS}))
    # Some features arise by chance, such as a large value in a normal distribution.
    assume(scope.contains(features_of(case)))
    return case


def _values(draw: Draw, features: Features) -> SearchStrategy[Values]:
    counting = {F.LONG, F.BIAS} <= features and draw.chance(0.4)
    if F.LARGE_VALUES not in features:
        return values(counting=True) if counting else ANY_VALUES
    if F.BIAS in features and draw.chance(0.3):
        return values(bias_scale=20, counting=counting)  # It holds gates saturated.
    return values(data_scale=draw.one_of((100, 100, 30, 15)), counting=counting)


def _models(draw: Draw, features: Features, numbers: Values) -> SearchStrategy[Model]:
    # One wide axis is enough, and several are dear.
    wide = draw.one_of(("blocks", "blocks", "input", "both", "batch")) if F.WIDE in features else ""
    is_timed, parts = not features.isdisjoint(TIMED), list[Part]()
    of_blocks = features - {F.WIDE} if wide == "input" and F.EMBEDDING not in features else features
    kinds = [kind for kind in KINDS if kind.feature in features]
    if F.MIXED in features and len(features.intersection(TIMED)) == 1:
        kinds[:1] *= draw.one_of((2, 2, 3))
    for kind in kinds:
        parts = kind.arrange(draw, of_blocks, parts)
        of_blocks -= {F.WIDE} if F.WIDE in of_blocks and draw.chance(0.5) else set()
    quantisation = None
    if F.INT8 in features:
        unusual = {F.COARSE_CELL: (7, 8), F.FINE_CELL: (16, 17)}
        usual = [-exponent for exponent in USUAL_CELL_EXPONENTS]
        bits = draw.one_of(next((b for f, b in unusual.items() if f in features), usual))
        quantisation = draw(
            quantisations(input_scale=max(1e-3, numbers.data_scale), cell_bits=bits)
        )
    sequential = is_timed or F.FEEDFORWARD in features
    return models(
        parts,
        dtype=next(dtype for dtype in DType if Feature(dtype) in features),
        input_shape=_sequence_shape(draw, features, wide if is_timed else wide and "input")
        if sequential
        else _shape_of_any_rank(draw, features),
        quantisation=quantisation,
        values=numbers,
    )


def _sequence_shape(draw: Draw, features: Features, wide: str) -> Shape:
    times: Sequence[int] = TIME_SIZES
    if F.LONG in features:
        times = LONG_SIZES
    elif not features.isdisjoint((F.RAGGED, F.CHUNKED, F.ATTENTION_MASK, F.STRIDES)):
        times = TIME_SIZES[1:]
    elif _decodes(features) and F.VARYING_SHAPES not in features:
        times = (1,)
    if F.MANY_INFERS in features:  # Judging hundreds of positions on many rows takes gigabytes.
        times, wide = times[:2], wide.replace("batch", "")
    batches: Sequence[int] = BATCH_SIZES if features.isdisjoint(TIMED) else (1,)
    if F.BATCHED in features:  # Judging a long, wide layer on many rows takes seconds.
        batches = (
            WIDE_SIZES[: 3 if F.LONG in features else None] if wide == "batch" else BATCH_SIZES[2:]
        )
    size = draw.one_of(WIDE_SIZES) if wide in ("input", "both") else draw(INPUT_SIZES)
    sizes = {
        F.ZERO_TIME: draw.one_of(times),
        F.ZERO_BATCH: draw.one_of(batches),
        F.ZERO_INPUT: size,
    }
    return tuple(0 if zero in features else size for zero, size in sizes.items())


def _shape_of_any_rank(draw: Draw, features: Features) -> Shape:
    shape = list(draw.one_of(ANY_RANK_SHAPES))
    if not draw.chance(0.4):
        shape = [draw.one_of(BATCH_SIZES) for _ in shape]
    for feature, sizes in ((F.WIDE, WIDE_SIZES), (F.EMPTY, (0,))):
        if feature in features:
            shape[draw.one_of(range(len(shape)))] = draw.one_of(sizes)
    return tuple(shape)


def _decodes(features: Features) -> bool:
    """Whether a cache must take its later steps one at a time."""
    return IMPLIES[F.CHUNKED] | {F.PAST} <= features and F.CHUNKED not in features


def _scripts(
    draw: Draw, model: Model, features: Features, numbers: Values, first: Infer | None, costly: bool
) -> SearchStrategy[tuple[Step, ...]]:
    """The first inference has all the features of an input. Later ones have each as a rule."""
    always = {f.value: f in features for f in (F.LENGTHS, F.MASK, F.BEAMS, F.ATTENTION_MASK)}
    mostly: tuple[Feature, ...] = (F.RAGGED, F.ZERO_LENGTH, F.ALL_SHORT, F.HOLES, F.REORDERED)
    mostly += (F.LEFT_PADDING, F.RIGHT_PADDING, F.IDLE_ROW)
    exact: dict[str, Any] = always | {f.value: f in features for f in mostly}
    loose: dict[str, Any] = always | {f.value: f in features and _MOSTLY for f in mostly}
    free = Case(model, (), features & OPTIONS).free_axes if F.VARYING_SHAPES in features else ()
    if TIME in free:
        loose["time"] = (
            1 if _decodes(features) else _DECODING if model.of_kind(Mixer) else _ANY_TIME
        )
    if BATCH in free and F.BATCHED in features:
        loose["batch"] = _ANY_BATCH
    lengths: Sequence[int] = (4, 6, 8, 12) if costly else (2, 2, 3, 4)
    if F.STATEFUL in features:
        lengths = MANY_STEPS if F.MANY_INFERS in features else (2, 3, 4, 5, 6, 9, 12, 20, 28)
    return scripts(
        model,
        length=draw.one_of(lengths),
        first=first or inputs(model, values=numbers, **exact),
        later=inputs(model, values=numbers, **loose) if F.SEVERAL_INFERS in features else None,
        several_infers=F.SEVERAL_INFERS in features,
        query=F.QUERY in features,
        set=F.SET in features,
        reset=F.RESET in features,
        reset_all=F.RESET_ALL in features,
        trim=F.TRIM in features,
        new_batch=F.NEW_BATCH in features,
        forked=F.FORKED in features,
        mistakes=[mistake.value for mistake in MISTAKES if mistake in features],
        values=numbers,
    )
