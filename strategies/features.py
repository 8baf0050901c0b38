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
    SPLIT_ACTIVATIONS = auto()
    DIRECTIONAL_ACTIVATIONS = auto()

    PADDING = auto()
    LENGTHS = auto()
    MASK = auto()
    RAGGED = auto()
    ZERO_LENGTH = auto()
    HOLES = auto()

    FLOAT32 = auto()
    HALF = auto()
    FLOAT16 = auto()
    BFLOAT16 = auto()
    FLOAT64 = auto()
    INTEGER = auto()
    INT32 = auto()
    INT64 = auto()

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

    STATEFUL = auto()
    REPEAT_PADDING = auto()
    SEQUENCE_ONLY = auto()
    STATE_ONLY = auto()
    DYNAMIC_AXES = auto()
    DYNAMIC_TIME = auto()
    DYNAMIC_BATCH = auto()
    VARYING_SHAPES = auto()
    BATCH_FIRST = auto()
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
    MASKING_LAYER = auto()


F = Feature
Features = frozenset[Feature]

# Options that change what the right answer is. Every route follows them or declares a limit.
MEANINGS: Features = frozenset({F.STATEFUL, F.REPEAT_PADDING, F.SEQUENCE_ONLY, F.STATE_ONLY})

# Options that change only how a model is spelled or called. A route ignores those it lacks.
SWITCHES: Features = frozenset(
    {
        *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.BATCH_FIRST, F.CONSTANT_LENGTHS, F.FED_STATE),
        *(F.FED_WEIGHTS, F.COMPILED_MODEL, F.NO_ONEDNN, F.TF_FUNCTION, F.XLA, F.PREDICT),
        *(F.UNROLL, F.CELL_LAYER, F.MASKING_LAYER),
    }
)
OPTIONS: Features = MEANINGS | SWITCHES

CELLS = (F.RNN, F.GRU, F.LSTM)
FUNCTIONS = (
    *(F.TANH, F.SIGMOID, F.RELU, F.LINEAR, F.SOFTSIGN, F.SOFTPLUS, F.ELU, F.LEAKY_RELU),
    *(F.THRESHOLDED_RELU, F.HARD_SIGMOID, F.AFFINE, F.SCALED_TANH),
)

# A case with any feature on the right always has the one on the left.
_IMPLIED_BY: dict[Feature, tuple[Feature, ...]] = {
    F.RECURRENT: (
        *CELLS,
        *(F.STACKED, F.BACKWARD, F.BIAS, F.CLIP, F.ACTIVATIONS, F.PADDING, F.BATCHED, F.LONG),
        *(F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN, F.SEQUENCE_ONLY, F.STATE_ONLY),
        *(F.DYNAMIC_AXES, F.BATCH_FIRST, F.FED_STATE, F.FED_WEIGHTS, F.UNROLL, F.CELL_LAYER),
    ),
    F.LSTM: (F.PROJECTION, F.PEEPHOLES, F.INPUT_FORGET, F.SPLIT_ACTIVATIONS),
    F.GRU: (F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET),
    F.MEMORY: (F.ACCUMULATE, F.DELAY, F.CHAIN, F.INTEGER),
    F.BACKWARD: (F.REVERSE, F.BIDIRECTIONAL),
    F.BIDIRECTIONAL: (F.DIRECTIONAL_ACTIVATIONS,),
    F.INITIAL_STATE: (F.FED_STATE,),
    F.ACTIVATIONS: (
        *FUNCTIONS,
        *(F.GIVEN_PARAMETERS, F.DEFAULT_PARAMETERS, F.SPLIT_ACTIVATIONS, F.DIRECTIONAL_ACTIVATIONS),
    ),
    F.GIVEN_PARAMETERS: (F.AFFINE, F.SCALED_TANH),
    F.PADDING: (F.LENGTHS, F.MASK, F.RAGGED, F.MASKING_LAYER, F.REPEAT_PADDING),
    F.LENGTHS: (F.CONSTANT_LENGTHS,),
    F.MASK: (F.HOLES,),
    F.RAGGED: (F.ZERO_LENGTH, F.HOLES),
    F.HALF: (F.FLOAT16, F.BFLOAT16),
    F.INTEGER: (F.INT32, F.INT64),
    F.EMPTY: (F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN),
    F.STATEFUL: (F.MEMORY, F.QUERY, F.SET, F.RESET, F.RESET_ALL),
    F.DYNAMIC_AXES: (F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.VARYING_SHAPES),
    F.TRACED: (F.TF_FUNCTION, F.XLA, F.PREDICT),
}

# No case has both features of a pair.
CONFLICTS: tuple[Features, ...] = tuple(
    frozenset(pair)
    for pair in [
        (F.LENGTHS, F.MASK),
        (F.SEQUENCE_ONLY, F.STATE_ONLY),
        (F.STATEFUL, F.FED_STATE),
        (F.CONSTANT_LENGTHS, F.VARYING_SHAPES),
        (F.TF_FUNCTION, F.XLA),
        (F.TF_FUNCTION, F.PREDICT),
        (F.XLA, F.PREDICT),
        (F.INTEGER, F.RECURRENT),
        *((F.MEMORY, other) for other in (F.DYNAMIC_AXES, F.STATE_ONLY, F.BFLOAT16, F.FLOAT64)),
    ]
)


def _ancestors(feature: Feature) -> Features:
    parents = {parent for parent, children in _IMPLIED_BY.items() if feature in children}
    return frozenset(parents.union(*map(_ancestors, parents)))


IMPLIES: dict[Feature, Features] = {feature: _ancestors(feature) for feature in Feature}


def closure(features: Iterable[Feature]) -> Features:
    """Add everything that the features imply."""
    given = frozenset(features)
    return given.union(*(IMPLIES[feature] for feature in given))


def ordered(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Sort as declared: the model first, then its data, its script and its options."""
    given = frozenset(features)
    return tuple(feature for feature in Feature if feature in given)


def most_specific(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Leave out what the other features imply."""
    given = frozenset(features)
    return ordered(given.difference(*(IMPLIES[feature] for feature in given)))
