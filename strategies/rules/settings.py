"""The rules of a runtime's settings. Without any, it is told to keep to float32."""

from seqfuzz.strategies.features import F
from seqfuzz.strategies.rule import SWITCH, Need, Rule, apart, members, switch, under

SETTINGS_RULES: tuple[Rule | Need, ...] = (
    Rule(
        F.LOWER_PRECISION,
        "a lower inference precision",
        excludes=(F.INTEGER,),
        one_member=True,
        odds=0.4,
        favours={F.QUANTISED_CACHE: 0.8},  # As in the defaults.
    ),
    *members(
        F.LOWER_PRECISION,
        Rule(F.DEFAULT_PRECISION, "the default inference precision", option=SWITCH, weight=6),
        switch(F.BFLOAT16_INFERENCE, "bfloat16 inference", 0),
        switch(F.FLOAT16_INFERENCE, "float16 inference", 0),
    ),
    *under(
        F.ATTENTION,
        *under(
            F.STATEFUL,
            Rule(F.QUANTISED_CACHE, "a quantised cache", one_member=True, odds=0.45),
            switch(F.HALF_CACHE, "a float16 cache", 0.15, F.QUANTISED_CACHE),
        ),
    ),
    *members(
        F.QUANTISED_CACHE,
        Rule(F.DEFAULT_CACHE, "the default cache precision", option=SWITCH, weight=4),
        switch(F.U8_CACHE, "a u8 cache", 0),
        Rule(F.U4_CACHE, "a u4 cache", option=SWITCH, implies=(F.ALIGNED_HEADS,), weight=2),
    ),
    *under(
        F.QUANTISED_CACHE,
        *under(F.ALIGNED_HEADS, switch(F.CACHE_GROUPS, "a group size for its cache", 0.2)),
    ),
    # Large scores make a softmax so sharp that such rounding picks its winner.
    *apart(F.LARGE_VALUES, (F.QUANTISED_CACHE, F.INT8_CACHE)),
    Need((F.LARGE_VALUES, F.ATTENTION, F.LOWER_PRECISION)),
    switch(F.ONE_THREAD, "one thread", 0.2, F.MORE_THREADS, F.TWO_REQUESTS),
    switch(F.MORE_THREADS, "four threads", 0.12),
    switch(F.UNOPTIMISED, "graph optimisations off", 0.15),
    Rule(F.OWN_SETTINGS, "settings of its user's"),
)
SETTINGS = frozenset(r.feature for r in SETTINGS_RULES if isinstance(r, Rule) and r.option)
