"""The one vocabulary for support declarations, filters, duplicates and titles."""

from collections.abc import Iterable
from enum import StrEnum, auto


class Feature(StrEnum):
    """A named trait of a case. docs/cases.md says what each one means."""

    RECURRENT = auto()
    RNN = auto()
    GRU = auto()
    LSTM = auto()
    MEMORY = auto()
    ACCUMULATE = auto()
    DELAY = auto()
    GROW = auto()
    CHAIN = auto()
    FEEDFORWARD = auto()
    LINEAR_LAYER = auto()
    EMBEDDING = auto()
    RESHAPING = auto()
    UNSQUEEZE = auto()
    SQUEEZE = auto()
    TRANSPOSE = auto()
    NORMALISATION = auto()
    LAYER_NORM = auto()
    RMS_NORM = auto()
    RESIDUAL = auto()

    ATTENTION = auto()
    SEVERAL_HEADS = auto()
    GROUPED_HEADS = auto()
    ALIGNED_HEADS = auto()
    VALUE_SIZE = auto()
    WINDOW = auto()
    NON_CAUSAL = auto()
    GIVEN_SCALE = auto()
    SOFTCAP = auto()
    CHUNKED = auto()
    BEAMS = auto()
    REORDERED = auto()
    CONVOLUTION = auto()
    DILATED = auto()
    DEPTHWISE = auto()
    SILU = auto()
    STATE_SPACE = auto()
    MIXED = auto()

    STACKED = auto()
    BACKWARD = auto()
    REVERSE = auto()
    BIDIRECTIONAL = auto()
    BIAS = auto()
    INITIAL_STATE = auto()
    PROJECTION = auto()
    PEEPHOLES = auto()
    CLIP = auto()
    INPUT_FORGET = auto()
    LINEAR_BEFORE_RESET = auto()
    LINEAR_AFTER_RESET = auto()
    PRUNED = auto()

    ACTIVATIONS = auto()
    TANH = auto()
    SIGMOID = auto()
    RELU = auto()
    LINEAR = auto()
    SOFTSIGN = auto()
    SOFTPLUS = auto()
    ELU = auto()
    LEAKY_RELU = auto()
    THRESHOLDED_RELU = auto()
    HARD_SIGMOID = auto()
    AFFINE = auto()
    SCALED_TANH = auto()
    GIVEN_PARAMETERS = auto()
    DEFAULT_PARAMETERS = auto()
    GATE_ACTIVATIONS = auto()
    SPLIT_ACTIVATIONS = auto()
    DIRECTIONAL_ACTIVATIONS = auto()

    PADDING = auto()
    LENGTHS = auto()
    MASK = auto()
    RAGGED = auto()
    ZERO_LENGTH = auto()
    ALL_SHORT = auto()
    HOLES = auto()

    FLOAT32 = auto()
    HALF = auto()
    FLOAT16 = auto()
    BFLOAT16 = auto()
    FLOAT64 = auto()
    INTEGER = auto()
    INT32 = auto()
    INT64 = auto()
    INT8 = auto()
    UNUSUAL_CELL = auto()
    COARSE_CELL = auto()
    FINE_CELL = auto()

    EMPTY = auto()
    ZERO_TIME = auto()
    ZERO_BATCH = auto()
    ZERO_INPUT = auto()
    ZERO_HIDDEN = auto()
    BATCHED = auto()
    LONG = auto()
    WIDE = auto()
    LARGE_VALUES = auto()

    SEVERAL_INFERS = auto()
    PAST = auto()
    QUERY = auto()
    SET = auto()
    ANY_RESET = auto()
    RESET = auto()
    RESET_ALL = auto()
    MISUSE = auto()
    EXTRA_INPUT = auto()
    MISSING_INPUT = auto()
    MISNAMED_INPUT = auto()
    WRONG_DTYPE = auto()
    WRONG_SHAPE = auto()
    WRONG_STATE_SHAPE = auto()

    STATEFUL = auto()
    REPEAT_PADDING = auto()
    NEGATIVE_PADDING = auto()
    SEQUENCE_ONLY = auto()
    STATE_ONLY = auto()
    WITHOUT_H = auto()
    WITHOUT_C = auto()
    AUTOCAST = auto()
    DYNAMIC_INT8 = auto()
    FULL_RANGE = auto()
    DYNAMIC_AXES = auto()
    DYNAMIC_TIME = auto()
    DYNAMIC_BATCH = auto()
    VARYING_SHAPES = auto()
    BATCH_FIRST = auto()
    UNBATCHED = auto()
    CONSTANT_LENGTHS = auto()
    FED_STATE = auto()
    FED_WEIGHTS = auto()
    COMPILED_MODEL = auto()
    NO_ONEDNN = auto()
    TRACED = auto()
    TF_FUNCTION = auto()
    XLA = auto()
    PREDICT = auto()
    UNROLL = auto()
    CELL_LAYER = auto()
    CELL_LIST = auto()
    MASKING_LAYER = auto()
    REFERENCE_KERNELS = auto()
    STANDARD_LSTM = auto()
    TIMELINE = auto()
    LOOPED = auto()
    SCAN = auto()
    LOOP = auto()
    EXPLICIT_MASK = auto()
    BOOLEAN_MASK = auto()
    ADDITIVE_MASK = auto()
    FLAT_HEADS = auto()
    GROUP_QUERY = auto()
    FUSED_CONVOLUTION = auto()
    FED_INITIALISER = auto()
    COMPUTED_INITIALISER = auto()
    INFERRED_SIZE = auto()
    DROPOUT = auto()
    STRIDED_INPUT = auto()
    SHARED_INPUTS = auto()
    IN_PLACE = auto()
    ATTENTION_LAYER = auto()
    WITH_SCORES = auto()
    RELOADED = auto()

    METAMORPHIC = auto()
    STREAMING = auto()
    FRESH_RESET = auto()
    SET_QUERIED = auto()
    SNAPSHOT = auto()
    TWO_REQUESTS = auto()
    INTERLEAVED = auto()
    THREADS = auto()
    ASYNCHRONOUS = auto()
    INDEPENDENT_ROWS = auto()
    NAN_PADDING = auto()
    REPEATED = auto()
    INPUTS_KEPT = auto()
    RESULTS_KEPT = auto()


F = Feature
Features = frozenset[Feature]

# Options that change what the right answer is. Every route follows them or declares a limit.
MEANINGS: Features = frozenset(
    {
        *(F.STATEFUL, F.REPEAT_PADDING, F.NEGATIVE_PADDING, F.SEQUENCE_ONLY, F.STATE_ONLY),
        *(F.WITHOUT_H, F.WITHOUT_C, F.AUTOCAST, F.DYNAMIC_INT8),
    }
)

MIXERS = (F.ATTENTION, F.CONVOLUTION, F.STATE_SPACE)
# What a builder can write only if its framework has general tensor operations.
GENERAL_BLOCKS = (*MIXERS, F.NORMALISATION, F.RESIDUAL, F.WITHOUT_H, F.WITHOUT_C)

# What few systems have. A route takes such a case only if one of its stages offers the feature.
SPECIALITIES: Features = frozenset(
    {F.INT8, F.NEGATIVE_PADDING, F.AUTOCAST, F.DYNAMIC_INT8, *GENERAL_BLOCKS}
)

# Each names a metamorphic oracle, which runs the script a second time. The plainest come first.
RELATIONS = (
    *(F.INPUTS_KEPT, F.RESULTS_KEPT, F.REPEATED, F.INTERLEAVED, F.FRESH_RESET, F.SET_QUERIED),
    *(F.SNAPSHOT, F.STREAMING, F.NAN_PADDING, F.INDEPENDENT_ROWS, F.THREADS, F.ASYNCHRONOUS),
)

# Options that change only how a model is spelled or called. A route ignores those it lacks.
SWITCHES: Features = frozenset(
    {
        *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.BATCH_FIRST, F.CONSTANT_LENGTHS, F.FED_STATE),
        *(F.FED_WEIGHTS, F.COMPILED_MODEL, F.NO_ONEDNN, F.TF_FUNCTION, F.XLA, F.PREDICT),
        *(F.UNROLL, F.CELL_LAYER, F.CELL_LIST, F.MASKING_LAYER, F.UNBATCHED, F.FULL_RANGE),
        *(F.REFERENCE_KERNELS, F.STANDARD_LSTM, F.TIMELINE, F.SCAN, F.LOOP, F.BOOLEAN_MASK),
        *(F.ADDITIVE_MASK, F.FLAT_HEADS, F.GROUP_QUERY, F.FUSED_CONVOLUTION, F.FED_INITIALISER),
        *(F.COMPUTED_INITIALISER, F.INFERRED_SIZE, F.DROPOUT, F.STRIDED_INPUT, F.SHARED_INPUTS),
        *(F.IN_PLACE, F.ATTENTION_LAYER, F.WITH_SCORES, F.RELOADED),
        *RELATIONS,
    }
)
OPTIONS: Features = MEANINGS | SWITCHES

CELLS = (F.RNN, F.GRU, F.LSTM)
FUNCTIONS = (
    *(F.TANH, F.SIGMOID, F.RELU, F.LINEAR, F.SOFTSIGN, F.SOFTPLUS, F.ELU, F.LEAKY_RELU),
    *(F.THRESHOLDED_RELU, F.HARD_SIGMOID, F.AFFINE, F.SCALED_TANH),
)
MISTAKES = (
    *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
    *(F.WRONG_DTYPE, F.WRONG_SHAPE, F.WRONG_STATE_SHAPE),
)
# Every case has one of each of these families, so these need no mention.
PLAINEST = frozenset({F.RNN, F.ACCUMULATE, F.FLOAT32, F.LINEAR_AFTER_RESET, F.LAYER_NORM})
# Drawn only when asked for. A timeline leaves files, and full-range weights are documented to
# saturate on some processors.
ON_REQUEST = frozenset({F.TIMELINE, F.FULL_RANGE})

# A case with any feature on the right always has the one on the left.
_IMPLIED_BY: dict[Feature, tuple[Feature, ...]] = {
    F.RECURRENT: (
        *CELLS,
        *(F.STACKED, F.BACKWARD, F.BIAS, F.CLIP, F.ACTIVATIONS, F.PADDING, F.STATE_ONLY),
        *(F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN, F.BATCH_FIRST, F.UNROLL),
        *(F.CELL_LAYER, F.CELL_LIST, F.UNBATCHED, F.AUTOCAST, F.DYNAMIC_INT8, F.SCAN),
        *(F.INFERRED_SIZE, F.DROPOUT, F.PRUNED),
    ),
    F.LSTM: (
        *(F.PROJECTION, F.PEEPHOLES, F.INPUT_FORGET, F.SPLIT_ACTIVATIONS, F.INT8),
        *(F.STANDARD_LSTM, F.WITHOUT_H, F.WITHOUT_C),
    ),
    F.ATTENTION: (
        *(F.SEVERAL_HEADS, F.ALIGNED_HEADS, F.VALUE_SIZE, F.WINDOW, F.NON_CAUSAL, F.GIVEN_SCALE),
        *(F.SOFTCAP, F.CHUNKED, F.BEAMS, F.EXPLICIT_MASK, F.FLAT_HEADS, F.ATTENTION_LAYER),
    ),
    F.ATTENTION_LAYER: (F.WITH_SCORES,),
    F.SEVERAL_HEADS: (F.GROUPED_HEADS,),
    F.ALIGNED_HEADS: (F.GROUP_QUERY,),
    F.BEAMS: (F.REORDERED,),
    F.EXPLICIT_MASK: (F.BOOLEAN_MASK, F.ADDITIVE_MASK),
    F.CONVOLUTION: (F.DILATED, F.DEPTHWISE, F.SILU),
    F.DEPTHWISE: (F.FUSED_CONVOLUTION,),
    F.NORMALISATION: (F.LAYER_NORM, F.RMS_NORM),
    F.LOOPED: (F.SCAN, F.LOOP),
    F.METAMORPHIC: (*RELATIONS, F.TWO_REQUESTS),
    F.TWO_REQUESTS: (F.INTERLEAVED, F.THREADS, F.ASYNCHRONOUS),
    F.BATCHED: (F.REORDERED, F.INDEPENDENT_ROWS),
    F.DYNAMIC_TIME: (F.STREAMING,),
    F.INT8: (F.UNUSUAL_CELL,),
    F.UNUSUAL_CELL: (F.COARSE_CELL, F.FINE_CELL),
    F.DYNAMIC_INT8: (F.FULL_RANGE,),
    F.FEEDFORWARD: (F.LINEAR_LAYER, F.EMBEDDING, F.RESHAPING, F.NORMALISATION, F.RESIDUAL),
    F.RESHAPING: (F.UNSQUEEZE, F.TRANSPOSE),
    F.UNSQUEEZE: (F.SQUEEZE,),
    F.ANY_RESET: (F.RESET, F.RESET_ALL),
    F.MISUSE: MISTAKES,
    F.GRU: (F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET),
    F.MEMORY: (F.ACCUMULATE, F.DELAY, F.GROW, F.CHAIN, F.INTEGER),
    F.BACKWARD: (F.REVERSE, F.BIDIRECTIONAL),
    F.BIDIRECTIONAL: (F.DIRECTIONAL_ACTIVATIONS,),
    F.INITIAL_STATE: (F.FED_STATE, F.FED_INITIALISER, F.COMPUTED_INITIALISER),
    F.ACTIVATIONS: (
        *FUNCTIONS,
        *(F.GIVEN_PARAMETERS, F.DEFAULT_PARAMETERS, F.SPLIT_ACTIVATIONS, F.DIRECTIONAL_ACTIVATIONS),
        F.GATE_ACTIVATIONS,
    ),
    F.GIVEN_PARAMETERS: (F.AFFINE, F.SCALED_TANH),
    F.PADDING: (F.LENGTHS, F.MASK, F.RAGGED, F.MASKING_LAYER, F.REPEAT_PADDING, F.NEGATIVE_PADDING),
    F.LENGTHS: (F.CONSTANT_LENGTHS,),
    F.MASK: (F.HOLES,),
    F.RAGGED: (F.ZERO_LENGTH, F.ALL_SHORT, F.HOLES, F.NAN_PADDING),
    F.HALF: (F.FLOAT16, F.BFLOAT16),
    F.INTEGER: (F.INT32, F.INT64),
    F.EMPTY: (F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN),
    F.STATEFUL: (
        *(F.MEMORY, F.QUERY, F.SET, F.ANY_RESET, F.WRONG_STATE_SHAPE, F.BEAMS),
        *(F.FED_INITIALISER, F.COMPUTED_INITIALISER, F.IN_PLACE),
        *(F.STREAMING, F.FRESH_RESET, F.SET_QUERIED, F.SNAPSHOT),
    ),
    F.DYNAMIC_AXES: (F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.VARYING_SHAPES),
    F.TRACED: (F.TF_FUNCTION, F.XLA, F.PREDICT),
}


def _ancestors(feature: Feature) -> Features:
    parents = {parent for parent, children in _IMPLIED_BY.items() if feature in children}
    return frozenset(parents.union(*map(_ancestors, parents)))


IMPLIES: dict[Feature, Features] = {feature: _ancestors(feature) for feature in Feature}
_POSITIONS = {feature: position for position, feature in enumerate(Feature)}


def closure(features: Iterable[Feature]) -> Features:
    """Add everything that the features imply."""
    given = frozenset(features)
    return given.union(*map(IMPLIES.__getitem__, given))


def ordered(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Sort as declared: the model first, then its data, its script and its options."""
    return tuple(sorted(frozenset(features), key=_POSITIONS.__getitem__))


def most_specific(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Leave out what the other features imply."""
    given = frozenset(features)
    return ordered(given.difference(*(IMPLIES[feature] for feature in given)))
