"""The one vocabulary for limits, filters, duplicates and titles.

These are only the names. Each has a `Rule`: in its block's module, or else in `rules/general.py`.
"""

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


# Each names a metamorphic oracle, which runs the script a second time. The plainest come first.
RELATIONS = (
    *(F.INPUTS_KEPT, F.RESULTS_KEPT, F.REPEATED, F.INTERLEAVED, F.FRESH_RESET, F.SET_QUERIED),
    *(F.SNAPSHOT, F.STREAMING, F.NAN_PADDING, F.INDEPENDENT_ROWS, F.THREADS, F.ASYNCHRONOUS),
)


CELLS = (F.RNN, F.GRU, F.LSTM)
FUNCTIONS = (
    *(F.TANH, F.SIGMOID, F.RELU, F.LINEAR, F.SOFTSIGN, F.SOFTPLUS, F.ELU, F.LEAKY_RELU),
    *(F.THRESHOLDED_RELU, F.HARD_SIGMOID, F.AFFINE, F.SCALED_TANH),
)
MISTAKES = (
    *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
    *(F.WRONG_DTYPE, F.WRONG_SHAPE, F.WRONG_STATE_SHAPE),
)


_POSITIONS = {feature: position for position, feature in enumerate(Feature)}


def ordered(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Sort as declared: the model first, then its data, its script and its options."""
    return tuple(sorted(frozenset(features), key=_POSITIONS.__getitem__))
