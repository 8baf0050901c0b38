"""Which sets of features a drawn case in a scope can have."""

import functools
import itertools
from collections.abc import Iterable

import attrs

from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.rule import Need
from seqfuzz.strategies.rules.general import ON_REQUEST
from seqfuzz.strategies.rules.scope import Bits, Scope, bits_of, mask_of
from seqfuzz.strategies.rules.table import GROUPS, IMPLIES, NEEDS

Pair = tuple[Feature, Feature]


@attrs.frozen(cache_hash=True)
class Needs:
    """Some needs, in a form that is quick to ask."""

    needs: tuple[Need, ...]

    @functools.cached_property
    def _masks(self) -> list[tuple[Bits, int, Bits]]:
        return [(mask_of(n.having), n.at_least, mask_of(n.one_of)) for n in self.needs]

    @functools.cached_property
    def _raised_by(self) -> dict[Feature, set[int]]:
        places = list(enumerate(self._masks))
        return {f: {i for i, masks in places if masks[0] & bits_of([f])} for f in Feature}

    def unmet(self, bits: Bits, among: Iterable[int] | None = None) -> list[int]:
        """The positions of those that these features raise and do not meet, in order."""
        found = []
        for position in range(len(self.needs)) if among is None else sorted(among):
            having, at_least, one_of = self._masks[position]
            if not bits & one_of and (bits & having).bit_count() >= at_least:
                found.append(position)
        return found

    def unmet_with(self, feature: Feature, bits: Bits, before: list[int]) -> list[int]:
        """The same for `bits` that have just gained the feature, without asking every need."""
        return self.unmet(bits, self._raised_by[feature].union(before))

    def can_be_met(self, scope: Scope, bits: Bits, unmet: list[int]) -> bool:
        if not scope.allows((), bits):
            return False
        for feature in self.needs[unmet[0]].one_of if unmet else ():
            more = bits_of([feature], bits)
            if self.can_be_met(scope, more, self.unmet_with(feature, more, unmet)):
                return True
        return not unmet


# Those with the fewest ways out come first, which keeps the search for an impossible case short.
ALL_NEEDS = Needs(tuple(sorted(NEEDS, key=lambda need: len(need.one_of))))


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
    bits = bits_of(features | scope.required)
    return ALL_NEEDS.can_be_met(scope, bits, ALL_NEEDS.unmet(bits))
