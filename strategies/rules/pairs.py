"""Which pairs of features a case in a scope can have."""

import functools
import itertools

from seqfuzz.strategies.blocks.activations import DEFAULT_PARAMETERS, PARAMETER_COUNT
from seqfuzz.strategies.features import IMPLIES, ON_REQUEST, F, Feature, Features
from seqfuzz.strategies.rules.compatibility import DTYPES, GROUPS, NEEDS_ONE_OF
from seqfuzz.strategies.rules.scope import Bits, Scope, bits_of, mask_of

Pair = tuple[Feature, Feature]

# A case with the feature on the left has one of those on the right, besides what that implies.
_ONE_OF = (
    *GROUPS.items(),
    *NEEDS_ONE_OF.items(),
    (F.GRU, (F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET)),
    (F.GIVEN_PARAMETERS, tuple(Feature(f) for f, count in PARAMETER_COUNT.items() if count)),
    (F.DEFAULT_PARAMETERS, tuple(map(Feature, DEFAULT_PARAMETERS))),
    (F.GATE_ACTIVATIONS, (F.GRU, F.LSTM)),
    (F.TANH, (F.GATE_ACTIVATIONS,)),  # Anywhere else it is the default.
    (F.VARYING_SHAPES, (F.SEVERAL_INFERS,)),
    (F.WIDE, (F.RECURRENT, F.MEMORY, F.FEEDFORWARD, F.ATTENTION, F.CONVOLUTION, F.STATE_SPACE)),
    (F.EMPTY, (F.MEMORY, F.ZERO_TIME, F.ZERO_BATCH, F.ZERO_INPUT, F.ZERO_HIDDEN)),
)
_RULES = [
    (having, mask_of(choices), [bits_of([choice]) for choice in choices])
    for having, choices in (*((mask_of([f]), choices) for f, choices in _ONE_OF), (0, DTYPES))
]


@functools.cache
def possible_pairs(scope: Scope) -> tuple[Pair, ...]:
    """Without the names of groups, and without pairs of which one implies the other."""
    named = [f for f in Feature if f not in GROUPS and f not in ON_REQUEST]
    single = [feature for feature in named if is_possible(scope, frozenset({feature}))]
    return tuple(
        (first, second)
        for first, second in itertools.combinations(single, 2)
        if first not in IMPLIES[second]
        and second not in IMPLIES[first]
        and is_possible(scope, frozenset({first, second}))
    )


def is_possible(scope: Scope, features: Features) -> bool:
    return _is_possible(scope, bits_of(features | scope.required))


def _is_possible(scope: Scope, bits: Bits) -> bool:
    if not scope.allows((), bits):
        return False
    for having, any_of, choices in _RULES:
        if bits & having == having and not bits & any_of:
            return any(_is_possible(scope, bits | choice) for choice in choices)
    return True
