"""Swarm testing: a case first commits to features that go together, and then uses them all."""

import functools
from collections.abc import Iterable

from hypothesis import assume
from hypothesis import strategies as st

from seqfuzz.strategies.arguments import Draw
from seqfuzz.strategies.features import F, Feature, Features, ordered
from seqfuzz.strategies.rules.pairs import ALL_NEEDS, Needs
from seqfuzz.strategies.rules.scope import Scope, bits_of
from seqfuzz.strategies.rules.table import (
    CONFLICTS,
    GROUPS,
    IMPLIES,
    MIXERS,
    NEEDS,
    RULES,
    TIMED,
    WITH_STATE,
    lacks_basis,
)

# A long input, and many of them, are nearly free beside a conversion.
_COSTLY_ODDS = {F.LONG: 0.3, F.SEVERAL_INFERS: 0.98}
# Sparse cases isolate a bug; dense ones reach those that need many features at once.
_DENSITIES = (1.0, 1.0, 0.75, 0.55, 1.45)
_HAVE_ODDS = {
    f for rule in RULES.values() for f in (*rule.favours, *[rule.feature] * bool(rule.odds))
}
_LOTS = st.binary(min_size=len(_HAVE_ODDS), max_size=len(_HAVE_ODDS))


def draw_features(draw: Draw, scope: Scope) -> Features:
    """A set of features that one case in the scope can have."""
    chosen = _Chosen(draw, scope, ALL_NEEDS, scope.required)
    if not chosen.has_any(WITH_STATE) and F.FEEDFORWARD in scope.required and draw.chance(0.8):
        chosen.pick(WITH_STATE)
    chosen.meet_needs(urgent=True)
    if chosen.has_any(MIXERS) and draw.chance(0.3) and chosen.try_to_take(F.MIXED):
        chosen.pick(TIMED)
        chosen.meet_needs(urgent=True)
    return chosen.completed(_in_order())


def redraw_features(draw: Draw, scope: Scope, given: Features, redrawn: Features) -> Features:
    """The given features, with those in `redrawn` decided anew."""
    chosen = _Chosen(draw, scope, _met_by(redrawn), given - redrawn | scope.required)
    return chosen.completed([feature for feature in _in_order() if feature in redrawn])


@functools.lru_cache(maxsize=64)
def _met_by(features: Features) -> Needs:
    return Needs(tuple(n for n in NEEDS if n.one_of and features.issuperset(n.one_of)))


class _Chosen:
    """The features so far. Whatever it takes, some case in the scope can still have them all."""

    def __init__(self, draw: Draw, scope: Scope, needs: Needs, given: Features) -> None:
        self._draw, self._scope, self._needs = draw, scope, needs
        self._features, self._bits = set[Feature](), 0
        self._odds = dict(_COSTLY_ODDS if scope.costly else {})
        for feature in ordered(given):
            self._take(feature)
        self._unmet = needs.unmet(self._bits)

    def has_any(self, features: Iterable[Feature]) -> bool:
        return not self._features.isdisjoint(features)

    def completed(self, undecided: Iterable[Feature]) -> Features:
        """Decide each of these whose basis is there, and then add what they all need."""
        density = self._draw.one_of(_DENSITIES)
        # A byte for each feature, whether it is open or not, so that shrinking one moves no other.
        for feature, lot in zip(undecided, self._draw(_LOTS), strict=False):
            odds = max(RULES[feature].odds, self._odds.get(feature, 0))
            if lot >= 256 * (1 - odds ** (1 / density)) and self._is_open(feature):
                self.try_to_take(feature)
                self.meet_needs(urgent=True)
        self.meet_needs()
        return frozenset(self._features)

    def meet_needs(self, urgent: bool = False) -> None:
        needs = self._needs.needs
        while unmet := [needs[i] for i in self._unmet if needs[i].at_once or not urgent]:
            assume(self.pick(unmet[0].one_of))

    def pick(self, choices: Iterable[Feature]) -> bool:
        """Take one, by their weights. If it can, one that brings no further kind of block along."""
        left = [feature for feature in choices if self._scope.allows([feature], self._bits)]
        while left:
            near = [f for f in left if IMPLIES[f].intersection(WITH_STATE) <= self._features]
            weighted = [f for f in near or left for _ in range(RULES[f].weight)]
            if self.try_to_take(feature := self._draw.one_of(weighted)):
                return True
            left.remove(feature)
        return False

    def try_to_take(self, feature: Feature) -> bool:
        bits = bits_of([feature], self._bits)
        unmet = self._needs.unmet_with(feature, bits, self._unmet)
        if not self._needs.can_be_met(self._scope, bits, unmet):
            return False
        self._unmet = unmet
        is_new_group = feature in GROUPS and not self.has_any([feature])
        self._take(feature)
        for _ in range(self._draw.one_of(RULES[feature].picks) if is_new_group else 0):
            self.pick(GROUPS[feature])
        return True

    def _is_open(self, feature: Feature) -> bool:
        features = self._features
        if (
            feature in features
            or not IMPLIES[feature] <= features
            or lacks_basis(feature, features)
        ):
            return False
        return self._scope.allows([feature], self._bits)

    def _take(self, feature: Feature) -> None:
        self._bits = bits_of([feature], self._bits)
        for new in {feature, *IMPLIES[feature]} - self._features:
            self._features.add(new)
            for other, odds in RULES[new].favours.items():
                self._odds[other] = max(odds, self._odds.get(other, 0))


@functools.cache
def _in_order() -> list[Feature]:
    """Each after those that it depends on. Those that rule out most go first, or would be rare."""
    order: dict[Feature, None] = {}

    def place(feature: Feature, waiting: Features) -> None:
        if feature not in order and feature not in waiting:
            favouring = (other for other, rule in RULES.items() if feature in rule.favours)
            for earlier in ordered({*IMPLIES[feature], *favouring}):
                place(earlier, waiting | {feature})
            order[feature] = None

    for feature in sorted(ordered(_HAVE_ODDS), key=lambda feature: -len(CONFLICTS[feature])):
        place(feature, frozenset(WITH_STATE) - {feature})
    return [feature for feature in order if feature in _HAVE_ODDS]
