"""Which cases are wanted: a route's declared limits, narrowed by the user's filters."""

import functools
from collections.abc import Iterable

import attrs

from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.rules.table import CONFLICTS, SWITCHES, closure

# Drawing one case asks a scope a hundred questions, so here sets of features are bits. The low
# half has the features that are present, and the high half those that they conflict with.
Bits = int
_HALF = len(Feature)
_BIT = {feature: 1 << position for position, feature in enumerate(Feature)}


def mask_of(features: Iterable[Feature]) -> Bits:
    return sum({_BIT[feature] for feature in features})


_BROUGHT = {
    feature: mask_of(present) | mask_of(other for f in present for other in CONFLICTS[f]) << _HALF
    for feature in Feature
    for present in [closure([feature])]
}


def bits_of(features: Iterable[Feature], bits: Bits = 0) -> Bits:
    for feature in features:
        bits |= _BROUGHT[feature]
    return bits


@attrs.frozen(cache_hash=True)
class Scope:
    """A case needs every `required` feature, and may not have all of any `excluded` set."""

    required: Features = frozenset()
    excluded: tuple[Features, ...] = ()
    switches: Features = SWITCHES  # The switches that are worth drawing.
    costly: bool = False  # Whether a model costs so much that it should get many and long inputs.

    @functools.cached_property
    def _rules(self) -> tuple[Bits, Bits, tuple[Bits, ...]]:
        return bits_of(self.required), *_forbidden(self.excluded, self.switches)

    def allows(self, features: Iterable[Feature], beside: Bits = 0) -> bool:
        """Whether a case with these features, and the required ones, could be in scope."""
        required, banned, combinations = self._rules
        bits = bits_of(features, required | beside)
        if bits & (banned | bits >> _HALF):
            return False
        absent = ~bits
        return all(map(absent.__and__, combinations))

    def contains(self, features: Features) -> bool:
        return self.required <= features and self.allows(features)


@functools.lru_cache(maxsize=64)
def _forbidden(excluded: tuple[Features, ...], switches: Features) -> tuple[Bits, tuple[Bits, ...]]:
    """The features that are ruled out alone, and the sets that are ruled out together."""
    banned = (SWITCHES - switches).union(*(s for s in excluded if len(s) == 1))
    return mask_of(banned), tuple(mask_of(s) for s in excluded if len(s) != 1)
