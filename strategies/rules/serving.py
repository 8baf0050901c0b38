"""The rules of how attention is served: its scripts, its cache's layout and its operators."""

from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.rule import MEANING, SWITCH, Need, Rule, members, switch, under

_OTHER_STATE = (F.RECURRENT, F.CONVOLUTION, F.STATE_SPACE, F.SELECTIVE_SCAN, F.LINEAR_ATTENTION)


def _evicting(feature: Feature, words: str, *excludes: Feature) -> Rule:
    """It holds little more than its window, so no whole past can be put in or taken back."""
    return Rule(
        feature,
        words,
        option=SWITCH,
        implies=(F.WINDOW,),
        excludes=(F.INITIAL_STATE, F.SET, F.TRIM, F.MULTI_HEAD, *excludes),
        weight=2,
    )


_SCRIPTS: tuple[Rule | Need, ...] = (
    *under(
        F.ATTENTION,
        Rule(F.CHUNKED, "several steps on top of its cache", odds=0.5),
        Rule(
            F.BEAMS,
            "beam indices",
            implies=(F.STATEFUL,),
            excludes=(F.STREAMING,),
            odds=0.6,
            favours={F.BATCHED: 0.9, F.QUANTISED_CACHE: 0.7, F.DYNAMIC_AXES: 0.8},
        ),
        # Runtimes differ in what a cache holds for padding, so it is neither read nor cut.
        Rule(
            F.ATTENTION_MASK,
            "an attention mask",
            excludes=(F.QUERY, F.TRIM, F.STREAMING, F.CROSS_ATTENTION),
            is_special=True,
            odds=0.35,
        ),
        *under(
            F.STATEFUL,
            Rule(
                F.TRIM,
                "its cache trimmed",
                implies=(F.SEVERAL_INFERS,),
                excludes=(F.CROSS_ATTENTION,),
                is_special=True,
                odds=0.25,
            ),
            Rule(
                F.CHANGING_BATCH,
                "a batch that changes",
                implies=(F.DYNAMIC_BATCH, F.BATCHED, F.SEVERAL_INFERS),
                excludes=(*_OTHER_STATE, F.INITIAL_STATE, F.SET, F.RESET, F.METAMORPHIC),
                is_special=True,
                odds=0.6,
                picks=(1, 1, 2),
            ),
        ),
    ),
    *under(F.BEAMS, Rule(F.REORDERED, "reordered beams", implies=(F.BATCHED,), odds=0.85)),
    *under(
        F.ATTENTION_MASK,
        Rule(F.LEFT_PADDING, "padding on the left", odds=0.6),
        Rule(F.RIGHT_PADDING, "padding on the right", odds=0.45),
        Rule(
            F.PADDED_QUERIES,
            "the outputs at padded positions kept",
            option=MEANING,
            is_special=True,
            odds=0.5,
        ),
    ),
    *under(F.RIGHT_PADDING, Rule(F.IDLE_ROW, "a row without a token", odds=0.25)),
    *members(
        F.CHANGING_BATCH,
        Rule(F.NEW_BATCH, "another batch size after a reset", implies=(F.RESET_ALL,)),
        Rule(F.FORKED, "beams that change the batch size", implies=(F.BEAMS,), weight=2),
    ),
    Need((F.ATTENTION_MASK,), (F.LEFT_PADDING, F.RIGHT_PADDING)),
    Need((F.CHANGING_BATCH,), (F.VARYING_SHAPES,)),
    Need((F.CHUNKED,), (F.PAST,)),
    Need((F.ATTENTION, F.LONG, F.INITIAL_STATE), (F.CHUNKED,)),
    Need((F.ATTENTION, F.LONG, F.PAST), (F.CHUNKED, F.VARYING_SHAPES)),
    Need((F.ATTENTION, F.VARYING_SHAPES, F.INITIAL_STATE), (F.CHUNKED,)),
    Need((F.ATTENTION_MASK, F.INITIAL_STATE), (F.CHUNKED,)),
    Need((F.ATTENTION_MASK, F.PAST), (F.CHUNKED, F.VARYING_SHAPES)),
)

_CACHES: tuple[Rule | Need, ...] = (
    # What lies past its length is undefined, so it is not read. Its rows have no gaps.
    Rule(
        F.FIXED_CACHE,
        "a cache of fixed size",
        implies=(F.ATTENTION, F.STATEFUL),
        excludes=(F.QUERY, F.LEFT_PADDING, F.CROSS_ATTENTION, F.CHANGING_BATCH),
        one_member=True,
        odds=0.4,
    ),
    *members(
        F.FIXED_CACHE,
        Rule(F.PREALLOCATED, "a preallocated cache", option=SWITCH, weight=4),
        _evicting(F.RING_CACHE, "a ring buffer", F.GROUP_QUERY, F.PADDED_QUERIES),
        _evicting(F.SLIDING_CACHE, "a cache that slides", F.ATTENTION_MASK),
    ),
    *under(
        F.PREALLOCATED,
        switch(F.SHARED_BUFFER, "one buffer for past and present", 0.4, F.METAMORPHIC),
        switch(
            F.SHORT_MASK,
            "a mask that is shorter than the keys",
            0.3,
            F.GROUP_QUERY,
            F.MULTI_HEAD,
            F.SINKS,
        ),
        *under(F.MULTI_HEAD, *under(F.BEAMS, switch(F.CACHE_INDIRECTION, "", 0.8))),
    ),
    *under(
        F.GROUP_QUERY,
        *under(
            F.STATEFUL,
            switch(F.INT8_CACHE, "an int8 cache", 0.3, F.QUERY, F.METAMORPHIC, F.SLIDING_CACHE),
        ),
    ),
    *under(F.ATTENTION, *under(F.STATEFUL, switch(F.GENERATED, "generated tokens", 0.6))),
)

_OPERATORS: tuple[Rule | Need, ...] = (
    *under(
        F.ATTENTION,
        Rule(F.EXPLICIT_MASK, "its mask as an input", one_member=True, odds=0.4),
        switch(F.WRITTEN_DEFAULTS, "its default attributes written out", 0.5),
        *under(F.BATCHED, switch(F.ROW_MASKS, "its mask repeated for each row", 0.75)),
        switch(F.FLAT_HEADS, "3D inputs", 0.4),
        switch(
            F.MULTI_HEAD,
            "MultiHeadAttention",
            0.3,
            *(F.GROUPED_HEADS, F.VALUE_SIZE, F.SOFTCAP, F.SINKS, F.SHARED_CACHE),
            *(F.FLAT_HEADS, F.GROUP_QUERY, F.PADDED_QUERIES),
        ),
        switch(
            F.ATTENTION_LAYER,
            "the framework's multi-head layer",
            0.3,
            *(F.GROUPED_HEADS, F.VALUE_SIZE, F.GIVEN_SCALE, F.SINKS, F.SHARED_CACHE),
            *(F.ATTENTION_MASK, F.FIXED_CACHE),
        ),
    ),
    *under(
        F.ALIGNED_HEADS,
        switch(
            F.GROUP_QUERY,
            "GroupQueryAttention",
            0.5,
            *(F.VALUE_SIZE, F.FLAT_HEADS, F.BOOLEAN_MASK, F.SHARED_CACHE, F.CROSS_ATTENTION),
            *(F.LEFT_PADDING, F.IDLE_ROW, F.PADDED_QUERIES),
        ),
    ),
    *under(F.GROUP_QUERY, switch(F.PACKED_QKV, "packed QKV", 0.3)),
    *members(
        F.EXPLICIT_MASK,
        switch(F.BOOLEAN_MASK, "a boolean mask", 0),
        switch(F.ADDITIVE_MASK, "an additive mask", 0),
    ),
    *under(F.ATTENTION_LAYER, switch(F.WITH_SCORES, "attention scores returned", 0.4)),
    *under(
        F.ROTARY,
        switch(F.CONTRIB_ROTARY, "com.microsoft's RotaryEmbedding", 0.3, F.PLAIN_ROTARY),
        switch(F.PLAIN_ROTARY, "a rotation in plain operators", 0.3),
        switch(F.GIVEN_POSITIONS, "a position for each token", 0.5),
    ),
)

SERVING_RULES = (*_SCRIPTS, *_CACHES, *_OPERATORS)
