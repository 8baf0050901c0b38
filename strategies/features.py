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
    CHAIN = auto()
    FEEDFORWARD = auto()
    LINEAR_LAYER = auto()
    EMBEDDING = auto()
    RESHAPING = auto()
    UNSQUEEZE = auto()
    SQUEEZE = auto()
    TRANSPOSE = auto()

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
    QUERY = auto()
    SET = auto()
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


F = Feature
Features = frozenset[Feature]

# Options that change what the right answer is. Every route follows them or declares a limit.
MEANINGS: Features = frozenset(
    {
        *(F.STATEFUL, F.REPEAT_PADDING, F.NEGATIVE_PADDING, F.SEQUENCE_ONLY, F.STATE_ONLY),
        *(F.AUTOCAST, F.DYNAMIC_INT8),
    }
)

# What few systems have. A route takes such a case only if one of its stages offers the feature.
SPECIALITIES: Features = frozenset({F.INT8, F.NEGATIVE_PADDING, F.AUTOCAST, F.DYNAMIC_INT8})

# Options that change only how a model is spelled or called. A route ignores those it lacks.
SWITCHES: Features = frozenset(
    {
        *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.BATCH_FIRST, F.CONSTANT_LENGTHS, F.FED_STATE),
        *(F.FED_WEIGHTS, F.COMPILED_MODEL, F.NO_ONEDNN, F.TF_FUNCTION, F.XLA, F.PREDICT),
        *(F.UNROLL, F.CELL_LAYER, F.CELL_LIST, F.MASKING_LAYER, F.UNBATCHED, F.FULL_RANGE),
        *(F.REFERENCE_KERNELS, F.STANDARD_LSTM, F.TIMELINE),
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

# A case with any feature on the right always has the one on the left.
_IMPLIED_BY: dict[Feature, tuple[Feature, ...]] = {
    F.RECURRENT: (
        *CELLS,
        *(F.STACKED, F.BACKWARD, F.BIAS, F.CLIP, F.ACTIVATIONS, F.PADDING, F.BATCHED, F.LONG),
        *(F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN, F.SEQUENCE_ONLY, F.STATE_ONLY),
        *(F.DYNAMIC_AXES, F.BATCH_FIRST, F.FED_STATE, F.FED_WEIGHTS, F.UNROLL, F.CELL_LAYER),
        *(F.CELL_LIST, F.UNBATCHED, F.AUTOCAST, F.DYNAMIC_INT8),
    ),
    F.LSTM: (
        F.PROJECTION,
        F.PEEPHOLES,
        F.INPUT_FORGET,
        F.SPLIT_ACTIVATIONS,
        F.INT8,
        F.STANDARD_LSTM,
    ),
    F.INT8: (F.UNUSUAL_CELL,),
    F.UNUSUAL_CELL: (F.COARSE_CELL, F.FINE_CELL),
    F.DYNAMIC_INT8: (F.FULL_RANGE,),
    F.FEEDFORWARD: (F.LINEAR_LAYER, F.EMBEDDING, F.RESHAPING),
    F.RESHAPING: (F.UNSQUEEZE, F.TRANSPOSE),
    F.UNSQUEEZE: (F.SQUEEZE,),
    F.MISUSE: MISTAKES,
    F.GRU: (F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET),
    F.MEMORY: (F.ACCUMULATE, F.DELAY, F.CHAIN, F.INTEGER),
    F.BACKWARD: (F.REVERSE, F.BIDIRECTIONAL),
    F.BIDIRECTIONAL: (F.DIRECTIONAL_ACTIVATIONS,),
    F.INITIAL_STATE: (F.FED_STATE,),
    F.ACTIVATIONS: (
        *FUNCTIONS,
        *(F.GIVEN_PARAMETERS, F.DEFAULT_PARAMETERS, F.SPLIT_ACTIVATIONS, F.DIRECTIONAL_ACTIVATIONS),
        F.GATE_ACTIVATIONS,
    ),
    F.GIVEN_PARAMETERS: (F.AFFINE, F.SCALED_TANH),
    F.PADDING: (F.LENGTHS, F.MASK, F.RAGGED, F.MASKING_LAYER, F.REPEAT_PADDING, F.NEGATIVE_PADDING),
    F.LENGTHS: (F.CONSTANT_LENGTHS,),
    F.MASK: (F.HOLES,),
    F.RAGGED: (F.ZERO_LENGTH, F.ALL_SHORT, F.HOLES),
    F.HALF: (F.FLOAT16, F.BFLOAT16),
    F.INTEGER: (F.INT32, F.INT64),
    F.EMPTY: (F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN),
    F.STATEFUL: (F.MEMORY, F.QUERY, F.SET, F.RESET, F.RESET_ALL, F.WRONG_STATE_SHAPE),
    F.DYNAMIC_AXES: (F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.VARYING_SHAPES),
    F.TRACED: (F.TF_FUNCTION, F.XLA, F.PREDICT),
}

_OTHER_TYPES = (F.HALF, F.FLOAT64, F.INTEGER)

# No case has the feature on the left together with any on the right.
_EXCLUDES: dict[Feature, tuple[Feature, ...]] = {
    F.LENGTHS: (F.MASK,),
    F.SEQUENCE_ONLY: (F.STATE_ONLY,),
    F.STATEFUL: (F.FED_STATE,),
    F.CONSTANT_LENGTHS: (F.VARYING_SHAPES,),
    F.TF_FUNCTION: (F.XLA, F.PREDICT),
    F.XLA: (F.PREDICT,),
    F.INTEGER: (F.RECURRENT,),
    F.MEMORY: (F.DYNAMIC_AXES, F.STATE_ONLY, F.BFLOAT16, F.FLOAT64),
    F.NEGATIVE_PADDING: (F.REPEAT_PADDING,),
    F.CELL_LIST: (
        *_OTHER_TYPES,
        F.CELL_LAYER,
        F.BACKWARD,
        F.STATEFUL,
        F.INITIAL_STATE,
        F.FEEDFORWARD,
    ),
    F.FEEDFORWARD: (F.MEMORY, F.INTEGER, F.EMPTY, F.STATE_ONLY, F.MASKING_LAYER),
    F.UNBATCHED: (F.BATCHED, F.DYNAMIC_BATCH, F.BATCH_FIRST, F.PADDING, F.EMPTY, F.FEEDFORWARD),
    # These would make some of the mistakes harmless, or others than they are meant to be.
    F.MISUSE: (*_OTHER_TYPES, F.EMPTY, F.FEEDFORWARD, F.AUTOCAST),
    F.AUTOCAST: (*_OTHER_TYPES, F.EMPTY, F.DYNAMIC_INT8),
    F.DYNAMIC_INT8: (*_OTHER_TYPES, F.EMPTY),
    F.INT8: (
        *(*_OTHER_TYPES, F.RNN, F.GRU, F.MEMORY, F.FEEDFORWARD, F.BACKWARD, F.PADDING, F.EMPTY),
        *(F.INITIAL_STATE, F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.ACTIVATIONS),
        *(F.AUTOCAST, F.DYNAMIC_INT8),
    ),
    F.COARSE_CELL: (F.FINE_CELL,),
}
CONFLICTS: tuple[Features, ...] = tuple(
    frozenset({feature, other}) for feature, others in _EXCLUDES.items() for other in others
)


def _ancestors(feature: Feature) -> Features:
    parents = {parent for parent, children in _IMPLIED_BY.items() if feature in children}
    return frozenset(parents.union(*map(_ancestors, parents)))


IMPLIES: dict[Feature, Features] = {feature: _ancestors(feature) for feature in Feature}
_POSITIONS = {feature: position for position, feature in enumerate(Feature)}


def closure(features: Iterable[Feature]) -> Features:
    """Add everything that the features imply."""
    given = frozenset(features)
    return given.union(*(IMPLIES[feature] for feature in given))


def ordered(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Sort as declared: the model first, then its data, its script and its options."""
    return tuple(sorted(frozenset(features), key=_POSITIONS.__getitem__))


def most_specific(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Leave out what the other features imply."""
    given = frozenset(features)
    return ordered(given.difference(*(IMPLIES[feature] for feature in given)))
