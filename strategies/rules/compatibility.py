"""Which features can go together in one case."""

import itertools

from seqfuzz.strategies.features import (
    CELLS,
    FUNCTIONS,
    MISTAKES,
    MIXERS,
    RELATIONS,
    F,
    Feature,
    Features,
)

TIMED = (F.RECURRENT, *MIXERS)  # The blocks that tell time from the batch.
DTYPES = (F.FLOAT32, F.FLOAT16, F.BFLOAT16, F.FLOAT64, F.INT32, F.INT64)

# A feature on the left has nothing to act on without one of those on the right.
NEEDS_ONE_OF: dict[Feature, tuple[Feature, ...]] = {
    **dict.fromkeys((F.BATCHED, F.LONG, F.DYNAMIC_AXES, F.SEQUENCE_ONLY), TIMED),
    **dict.fromkeys((F.FED_STATE, F.FED_WEIGHTS), TIMED),
    **dict.fromkeys((F.STATEFUL, F.INITIAL_STATE), (*TIMED, F.MEMORY)),
    F.LOOPED: (F.RECURRENT, F.STATE_SPACE),
    F.IN_PLACE: (F.RECURRENT, F.CONVOLUTION, F.STATE_SPACE),
    F.MIXED: MIXERS,
    F.PAST: (F.INITIAL_STATE, F.STATEFUL),
}

# A feature on the left only names a group: a case has it when it has one of the members.
GROUPS: dict[Feature, tuple[Feature, ...]] = {
    F.RECURRENT: CELLS,
    F.MEMORY: (F.ACCUMULATE, F.DELAY, F.GROW),
    F.FEEDFORWARD: (F.LINEAR_LAYER, F.EMBEDDING, F.RESHAPING, F.NORMALISATION, F.RESIDUAL),
    F.RESHAPING: (F.UNSQUEEZE, F.TRANSPOSE),
    F.NORMALISATION: (F.LAYER_NORM, F.RMS_NORM),
    F.BACKWARD: (F.REVERSE, F.BIDIRECTIONAL),
    F.ACTIVATIONS: FUNCTIONS,
    F.PADDING: (F.LENGTHS, F.MASK),
    F.HALF: (F.FLOAT16, F.BFLOAT16),
    F.INTEGER: (F.INT32, F.INT64),
    F.UNUSUAL_CELL: (F.COARSE_CELL, F.FINE_CELL),
    F.ANY_RESET: (F.RESET, F.RESET_ALL),
    F.MISUSE: MISTAKES,
    F.DYNAMIC_AXES: (F.DYNAMIC_TIME, F.DYNAMIC_BATCH),
    F.TRACED: (F.TF_FUNCTION, F.XLA, F.PREDICT),
    F.LOOPED: (F.SCAN, F.LOOP),
    F.EXPLICIT_MASK: (F.BOOLEAN_MASK, F.ADDITIVE_MASK),
    F.TWO_REQUESTS: (F.INTERLEAVED, F.THREADS, F.ASYNCHRONOUS),
    F.METAMORPHIC: RELATIONS,
}

_OTHER_TYPES = (F.HALF, F.FLOAT64, F.INTEGER)
_QUANTISED = (F.INT8, F.DYNAMIC_INT8, F.AUTOCAST)

# No case has the feature on the left together with any on the right.
_EXCLUDES: dict[Feature, tuple[Feature, ...]] = {
    F.LENGTHS: (F.MASK,),
    F.SEQUENCE_ONLY: (F.STATE_ONLY, F.WITHOUT_H, F.WITHOUT_C),
    F.WITHOUT_H: (F.WITHOUT_C,),
    F.STATEFUL: (F.FED_STATE,),
    F.CONSTANT_LENGTHS: (F.VARYING_SHAPES,),
    F.INTEGER: (F.RECURRENT,),
    F.MEMORY: (F.DYNAMIC_AXES, F.STATE_ONLY, F.BFLOAT16, F.FLOAT64),
    F.GROW: (F.EMPTY, F.MISUSE),
    F.NEGATIVE_PADDING: (F.REPEAT_PADDING,),
    F.CELL_LIST: (
        *(*_OTHER_TYPES, F.CELL_LAYER, F.BACKWARD, F.STATEFUL, F.INITIAL_STATE, F.FEEDFORWARD),
        *(F.WITHOUT_H, F.WITHOUT_C),
    ),
    F.FEEDFORWARD: (F.MEMORY, F.INTEGER, F.EMPTY, F.STATE_ONLY, F.MASKING_LAYER),
    F.RESIDUAL: (F.RESHAPING, *_QUANTISED),
    F.NORMALISATION: _QUANTISED,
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
    **dict.fromkeys(
        MIXERS,
        (
            *(*_QUANTISED, F.INTEGER, F.MEMORY, F.PADDING, F.EMPTY, F.MISUSE, F.STATE_ONLY),
            *(F.BATCH_FIRST, F.UNBATCHED, F.CELL_LIST),
        ),
    ),
    F.NON_CAUSAL: (F.WINDOW, F.EXPLICIT_MASK),
    F.GROUP_QUERY: (F.VALUE_SIZE, F.FLAT_HEADS, F.EXPLICIT_MASK),
    F.ATTENTION_LAYER: (F.GROUPED_HEADS, F.VALUE_SIZE, F.GIVEN_SCALE),
    F.IN_PLACE: (F.MISUSE,),  # A copy broadcasts.
    F.LOOPED: (
        *(*_QUANTISED, F.PADDING, F.EMPTY, F.MISUSE, F.BATCH_FIRST, F.UNBATCHED, F.DROPOUT),
        *(F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.ACTIVATIONS, F.INFERRED_SIZE),
    ),
    F.FED_INITIALISER: (F.COMPUTED_INITIALISER,),
    F.METAMORPHIC: (F.MISUSE, F.EMPTY),
    # Each of these makes a step depend on later ones, or on where its inference began.
    F.STREAMING: (F.BACKWARD, F.NON_CAUSAL, F.PADDING, F.BEAMS, F.DYNAMIC_INT8),
    # Dynamic quantisation takes one scale from the whole input.
    F.INDEPENDENT_ROWS: (F.REORDERED, F.DYNAMIC_INT8),
    F.NAN_PADDING: (F.FEEDFORWARD, F.MEMORY, F.MASKING_LAYER, F.DYNAMIC_INT8),
}
_ONE_AT_MOST = (
    *(DTYPES, RELATIONS),
    *(GROUPS[group] for group in (F.TRACED, F.UNUSUAL_CELL, F.LOOPED, F.EXPLICIT_MASK)),
)
_PAIRS = [
    *((feature, other) for feature, others in _EXCLUDES.items() for other in others),
    *(pair for members in _ONE_AT_MOST for pair in itertools.combinations(members, 2)),
]
CONFLICTS: dict[Feature, set[Feature]] = {feature: set() for feature in Feature}
for _first, _second in _PAIRS:
    CONFLICTS[_first].add(_second)


def conflict_in(features: Features) -> tuple[Feature, Feature] | None:
    """Two of the features that no case can have together."""
    for feature in features:
        if not features.isdisjoint(CONFLICTS[feature]):
            return feature, min(CONFLICTS[feature] & features)
    return None


def lacks_basis(feature: Feature, present: Features) -> bool:
    return feature in NEEDS_ONE_OF and present.isdisjoint(NEEDS_ONE_OF[feature])
