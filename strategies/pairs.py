"""Which pairs of features a case in a scope can have."""

import functools
import itertools

from seqfuzz.strategies.activations import DEFAULT_PARAMETERS, PARAMETER_COUNT
from seqfuzz.strategies.compatibility import DTYPES, GROUPS, NEEDS_ONE_OF
from seqfuzz.strategies.features import IMPLIES, F, Feature, Features, closure
from seqfuzz.strategies.scope import Scope

Pair = tuple[Feature, Feature]

# A case with the feature on the left has one of those on the right, besides what that implies.
_ONE_OF: dict[Feature, list[tuple[Feature, ...]]] = {feature: [] for feature in Feature}
for _feature, _choices in (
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
):
    _ONE_OF[_feature].append(_choices)


@functools.cache
def possible_pairs(scope: Scope) -> tuple[Pair, ...]:
    """Without the names of groups, and without pairs of which one implies the other."""
    # A timeline is only drawn when it is asked for.
    named = [f for f in Feature if f not in GROUPS and f is not F.TIMELINE]
    single = [feature for feature in named if is_possible(scope, frozenset({feature}))]
    return tuple(
        (first, second)
        for first, second in itertools.combinations(single, 2)
        if first not in IMPLIES[second]
        and second not in IMPLIES[first]
        and is_possible(scope, frozenset({first, second}))
    )


def is_possible(scope: Scope, features: Features) -> bool:
    if not scope.allows(features):
        return False
    features = closure(features | scope.required)
    wanted = itertools.chain(*(_ONE_OF[feature] for feature in features), [DTYPES])
    unmet = next((choices for choices in wanted if features.isdisjoint(choices)), None)
    return unmet is None or any(is_possible(scope, features | {choice}) for choice in unmet)
