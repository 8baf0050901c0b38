"""The rules of the features that are not one block's: types, sizes, scripts and options."""

from seqfuzz.strategies.blocks.protocol.kind import QUANTISED
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.rule import MEANING, SWITCH, Need, Rule, apart, members, switch, under
from seqfuzz.strategies.rules.serving import SERVING_RULES
from seqfuzz.strategies.rules.settings import SETTINGS_RULES

DTYPES = (F.FLOAT32, F.FLOAT16, F.BFLOAT16, F.FLOAT64, F.INT32, F.INT64)
_OTHER_TYPES = (F.HALF, F.FLOAT64, F.INTEGER)
_ZEROS = (F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN)

# Drawn only when asked for. A timeline leaves files, and full-range weights are documented to
# saturate on some processors.
ON_REQUEST = frozenset({F.TIMELINE, F.FULL_RANGE, F.OWN_SETTINGS})


def _relation(feature: Feature, words: str, *implies: Feature) -> Rule:
    return Rule(feature, words, option=SWITCH, implies=implies)


_TYPES = (
    Rule(F.FLOAT32, is_plainest=True, weight=14),
    Rule(F.FLOAT64, adjective="float64"),
    Rule(F.HALF, adjective="half-precision"),
    *members(
        F.HALF,
        Rule(F.FLOAT16, adjective="float16", weight=3),
        Rule(F.BFLOAT16, adjective="bfloat16"),
    ),
    *members(
        F.INTEGER,
        Rule(F.INT32, adjective="int32", weight=6),
        Rule(F.INT64, adjective="int64", weight=6),
    ),
    Rule(
        F.INT8,
        adjective="int8",
        implies=(F.LSTM,),
        excludes=(
            *(*_OTHER_TYPES, F.RNN, F.GRU, F.FEEDFORWARD, F.BACKWARD, F.PADDING, F.EMPTY),
            *(F.INITIAL_STATE, F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.ACTIVATIONS),
            *(F.AUTOCAST, F.DYNAMIC_INT8),
        ),
        is_special=True,
        odds=0.45,
    ),
    *under(F.INT8, Rule(F.UNUSUAL_CELL, "an unusual cell scale", one_member=True, odds=0.1)),
    *members(
        F.UNUSUAL_CELL,
        Rule(F.COARSE_CELL, "a coarse cell scale"),
        Rule(F.FINE_CELL, "a fine cell scale"),
    ),
    *under(
        F.RECURRENT,
        Rule(
            F.AUTOCAST,
            option=MEANING,
            excludes=(*_OTHER_TYPES, F.EMPTY, F.DYNAMIC_INT8),
            is_special=True,
            odds=0.08,
        ),
        Rule(
            F.DYNAMIC_INT8,
            adjective="dynamically quantised",
            option=MEANING,
            excludes=(*_OTHER_TYPES, F.EMPTY),
            is_special=True,
        ),
    ),
    *under(F.DYNAMIC_INT8, switch(F.FULL_RANGE, "full-range weights", 0)),
)

_MODELS: tuple[Rule | Need, ...] = (
    Rule(
        F.FEEDFORWARD,
        "a block without state",
        excludes=(F.EMPTY, F.STATE_ONLY, F.MASKING_LAYER, F.NAN_PADDING),
        odds=0.22,
        picks=(1, 2, 3),
    ),
    Rule(F.MIXED, "a second block with state"),
    Rule(F.INITIAL_STATE, "an initial state", odds=0.45),
    Rule(F.EMPTY, "an empty axis", odds=0.06),
    *under(
        F.EMPTY,
        *under(
            F.RECURRENT,
            Rule(F.ZERO_TIME, "zero time steps", weight=4),
            Rule(F.ZERO_BATCH, "a batch of 0", weight=2),
            Rule(F.ZERO_INPUT, "an input size of 0"),
            Rule(F.ZERO_HIDDEN, "a hidden size of 0"),
        ),
    ),
    Rule(F.BATCHED, "several rows", odds=0.7),
    Rule(F.LONG, "a long sequence", odds=0.06),
    Rule(F.WIDE, adjective="wide", odds=0.09),
    Rule(F.LARGE_VALUES, "large values", odds=0.15),
    Need((F.EMPTY,), (F.MEMORY, F.RECURRENT)),
    Need((F.EMPTY, F.RECURRENT), _ZEROS, at_once=True),
    *apart(F.ZERO_TIME, (F.LONG, F.RAGGED)),
    *apart(F.ZERO_BATCH, (F.BATCHED, F.RAGGED)),
)

_SCRIPTS: tuple[Rule | Need, ...] = (
    Rule(
        F.STATEFUL,
        adjective="stateful",
        option=MEANING,
        excludes=(F.FED_STATE,),
        odds=0.3,
        favours={F.SEVERAL_INFERS: 0.92},
    ),
    Rule(F.SEVERAL_INFERS, "several inferences", odds=0.55),
    Rule(
        F.MANY_INFERS,
        "dozens of inferences",
        implies=(F.SEVERAL_INFERS, F.STATEFUL),
        excludes=(F.QUERY, F.METAMORPHIC, F.LONG),
        odds=0.13,
    ),
    Rule(F.PAST, "a state that is not zero"),
    *under(
        F.STATEFUL,
        Rule(F.QUERY, "its state read", odds=0.75),
        Rule(F.SET, "its state set", odds=0.4),
        Rule(F.ANY_RESET, "a reset", odds=0.5, picks=(1, 1, 2)),
    ),
    *members(
        F.ANY_RESET,
        *under(F.STATEFUL, Rule(F.RESET, "one state reset"), Rule(F.RESET_ALL, "all states reset")),
    ),
    # What it excludes would make some mistakes harmless, or others than they are meant to be.
    Rule(
        F.MISUSE,
        excludes=(*_OTHER_TYPES, F.EMPTY, F.FEEDFORWARD, F.AUTOCAST),
        odds=0.11,
        picks=(1, 2, 3),
    ),
    *members(
        F.MISUSE,
        Rule(F.EXTRA_INPUT, "an extra input"),
        Rule(F.MISSING_INPUT, "a missing input"),
        Rule(F.MISNAMED_INPUT, "a misnamed input"),
        Rule(F.WRONG_DTYPE, "an input of the wrong type"),
        Rule(F.WRONG_SHAPE, "an input of the wrong shape"),
        Rule(F.WRONG_STATE_SHAPE, "a state of the wrong shape", implies=(F.STATEFUL,)),
    ),
    Need((F.PAST,), (F.INITIAL_STATE, F.STATEFUL)),
    Need((F.PAST,), (F.INITIAL_STATE, F.SEVERAL_INFERS, F.SET)),
    Need((F.INITIAL_STATE, F.SET), (F.PAST,), at_least=1),
    Need((F.STATEFUL, F.SEVERAL_INFERS), (F.PAST,)),
)

_PADDING: tuple[Rule | Need, ...] = (
    *under(F.RECURRENT, Rule(F.PADDING, odds=0.4)),
    *members(
        F.PADDING,
        Rule(F.LENGTHS, "sequence lengths", excludes=(F.MASK,)),
        Rule(F.MASK, "a mask", weight=2),
    ),
    *under(
        F.PADDING,
        Rule(F.RAGGED, "padded steps", odds=0.88),
        Rule(F.REPEAT_PADDING, "padding that repeats the output", option=MEANING, odds=0.3),
        Rule(
            F.NEGATIVE_PADDING,
            "a padding value of -1",
            option=MEANING,
            excludes=(F.REPEAT_PADDING,),
            is_special=True,
            odds=0.3,
        ),
        switch(F.MASKING_LAYER, "a Masking layer", 0.4),
    ),
    *under(F.LENGTHS, switch(F.CONSTANT_LENGTHS, "constant lengths", 0.25, F.VARYING_SHAPES)),
    *under(
        F.RAGGED,
        Rule(F.ZERO_LENGTH, "a row of length 0", odds=0.15),
        Rule(F.ALL_SHORT, "padding in every row", odds=0.45),
        Rule(F.HOLES, "holes in its mask", implies=(F.MASK,), odds=0.6),
    ),
    Need((F.RAGGED,), (F.BATCHED, F.ALL_SHORT)),
)

_INTERFACES: tuple[Rule | Need, ...] = (
    Rule(
        F.SEQUENCE_ONLY,
        "only its sequence returned",
        option=MEANING,
        excludes=(F.STATE_ONLY, F.WITHOUT_H, F.WITHOUT_C),
        odds=0.12,
    ),
    *under(F.RECURRENT, Rule(F.STATE_ONLY, "only its state returned", option=MEANING, odds=0.11)),
    *under(
        F.LSTM,
        Rule(
            F.WITHOUT_H,
            "no h returned",
            option=MEANING,
            excludes=(F.WITHOUT_C,),
            is_special=True,
            odds=0.08,
        ),
        Rule(F.WITHOUT_C, "no c returned", option=MEANING, is_special=True, odds=0.08),
    ),
    Rule(F.DYNAMIC_AXES, "a dynamic axis", odds=0.35, picks=(2,)),
    *members(
        F.DYNAMIC_AXES,
        switch(F.DYNAMIC_TIME, "a dynamic time axis", 0),
        switch(F.DYNAMIC_BATCH, "a dynamic batch", 0),
    ),
    *under(F.DYNAMIC_AXES, Rule(F.VARYING_SHAPES, "shapes that vary", odds=0.55)),
    Need((F.VARYING_SHAPES,), (F.SEVERAL_INFERS,)),
    Need((F.VARYING_SHAPES,), (F.DYNAMIC_TIME, F.BATCHED)),
    *(Need((F.VARYING_SHAPES, pins), (F.DYNAMIC_TIME,)) for pins in (F.STATEFUL, F.INITIAL_STATE)),
    *under(
        F.INITIAL_STATE,
        switch(F.FED_STATE, "its initial state as an input", 0.5),
        *under(
            F.STATEFUL,
            switch(F.FED_INITIALISER, "an input as initialiser", 0.25, F.COMPUTED_INITIALISER),
            switch(F.COMPUTED_INITIALISER, "a computed initialiser", 0.3),
        ),
    ),
    switch(F.FED_WEIGHTS, "its weights as inputs", 0.1),
)

_SPELLINGS = (
    *under(
        F.RECURRENT,
        Rule(F.BATCH_FIRST, adjective="batch-first", option=SWITCH, odds=0.3),
        Rule(
            F.UNBATCHED,
            adjective="unbatched",
            option=SWITCH,
            excludes=(F.BATCHED, F.DYNAMIC_BATCH, F.BATCH_FIRST, F.PADDING, F.EMPTY, F.FEEDFORWARD),
            odds=0.12,
        ),
        Rule(F.UNROLL, adjective="unrolled", option=SWITCH, odds=0.15),
        switch(F.CELL_LAYER, "a cell inside RNN()", 0.2),
        switch(
            F.CELL_LIST,
            "a list of cells",
            0.15,
            *(*_OTHER_TYPES, F.CELL_LAYER, F.BACKWARD, F.STATEFUL, F.INITIAL_STATE),
            *(F.FEEDFORWARD, F.WITHOUT_H, F.WITHOUT_C),
        ),
        switch(F.INFERRED_SIZE, "no hidden_size", 0.04),
        switch(F.DROPOUT, "", 0.1),
    ),
    *under(F.LSTM, switch(F.STANDARD_LSTM, "", 0.4)),
    Rule(
        F.LOOPED,
        adjective="looped",
        excludes=(
            *(*QUANTISED, F.PADDING, F.EMPTY, F.MISUSE, F.BATCH_FIRST, F.UNBATCHED, F.DROPOUT),
            *(F.PROJECTION, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.ACTIVATIONS, F.INFERRED_SIZE),
        ),
        one_member=True,
        odds=0.1,
    ),
    *members(
        F.LOOPED,
        *under(F.RECURRENT, switch(F.SCAN, "a Scan or TensorIterator", 0)),
        switch(F.LOOP, "a Loop", 0),
    ),
    Rule(F.TRACED, adjective="traced", one_member=True, odds=0.3),
    *members(
        F.TRACED,
        switch(F.TF_FUNCTION, "tf.function", 0),
        switch(F.XLA, "XLA", 0),
        switch(F.PREDICT, "predict_on_batch", 0),
    ),
    # A copy broadcasts, so it would take a state of the wrong shape.
    *under(F.STATEFUL, switch(F.IN_PLACE, "its state updated in place", 0.35, F.MISUSE)),
    *under(
        F.STATEFUL,
        switch(
            F.IN_BUFFERS,
            "its state in buffers",
            0.35,
            *(F.IN_PLACE, F.MISUSE, F.METAMORPHIC, F.EMPTY, F.BFLOAT16, F.AUTOCAST),
            *(F.DYNAMIC_BATCH, F.LEFT_PADDING),
        ),
        switch(F.THROUGH_VIEWS, "its state written through a view", 0.2, F.IN_PLACE, F.MISUSE),
    ),
    switch(F.DECOMPOSED, "run_decompositions()", 0.5),
    switch(F.XNNPACK, "XNNPACK", 0.5),
    switch(F.STANDARD_OPERATOR, "ONNX's own operator", 0.5, F.LOOP),
    Rule(F.RELOADED, adjective="reloaded", option=SWITCH, odds=0.15),
    switch(F.COMPILED_MODEL, "", 0.35),
    switch(F.SHARED_INPUTS, "share_inputs=True", 0.3),
    switch(F.STRIDED_INPUT, "an input in Fortran order", 0.1),
    switch(F.NO_ONEDNN, "oneDNN off", 0.4),
    switch(F.REFERENCE_KERNELS, "the reference kernels", 0.3),
    switch(F.TIMELINE, "", 0),
)

_RELATIONS = (
    Rule(
        F.METAMORPHIC, "a second session", excludes=(F.MISUSE, F.EMPTY), one_member=True, odds=0.24
    ),
    *under(F.METAMORPHIC, Rule(F.TWO_REQUESTS, "two requests")),
    *members(
        F.METAMORPHIC,
        # What it excludes makes a step depend on later ones, or on where its inference began.
        Rule(
            F.STREAMING,
            "its input in chunks",
            option=SWITCH,
            implies=(F.STATEFUL, F.DYNAMIC_TIME),
            excludes=(F.BACKWARD, F.PADDING, F.DYNAMIC_INT8),
        ),
        _relation(F.FRESH_RESET, "a reset after use", F.STATEFUL),
        _relation(F.SET_QUERIED, "its state set to itself", F.STATEFUL),
        _relation(F.SNAPSHOT, "a restored state", F.STATEFUL),
        *members(
            F.TWO_REQUESTS,
            _relation(F.INTERLEAVED, "two requests in turns"),
            _relation(F.THREADS, "two requests in threads"),
            _relation(F.ASYNCHRONOUS, "two asynchronous requests"),
        ),
        # Dynamic quantisation takes one scale from the whole input.
        *under(
            F.BATCHED,
            switch(F.INDEPENDENT_ROWS, "changes in other rows", 0, F.REORDERED, F.DYNAMIC_INT8),
        ),
        *under(
            F.RAGGED,
            switch(F.NAN_PADDING, "NaN in the padding", 0, F.MASKING_LAYER, F.DYNAMIC_INT8),
        ),
        _relation(F.REPEATED, "the script run twice"),
        _relation(F.INPUTS_KEPT, "its inputs read again"),
        _relation(F.RESULTS_KEPT, "its results read again"),
    ),
)

GENERAL_RULES: tuple[Rule | Need, ...] = (
    *_TYPES,
    *_MODELS,
    *_SCRIPTS,
    *_PADDING,
    *_INTERFACES,
    *_SPELLINGS,
    *_RELATIONS,
    *SERVING_RULES,
    *SETTINGS_RULES,
)
