"""Swarm testing: each case commits to a few features, and then uses them densely."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from hypothesis import assume
from hypothesis import strategies as st

from seqfuzz.strategies.features import Feature, closure
from seqfuzz.strategies.scope import Scope

T = TypeVar("T")

_PERCENT = st.integers(0, 99)


class Swarm:
    """Makes one case's choices, keeping the features chosen so far within the scope."""

    def __init__(self, draw: st.DrawFn, scope: Scope) -> None:
        self.draw = draw
        self.required = self.chosen = closure(scope.required)
        self.costly = scope.costly
        self._scope = scope
        self._declined: set[Feature] = set()
        self._picked: set[Feature] = set()
        # Sparse cases isolate a bug; dense ones reach those that need many features at once.
        self._density = self.one_of((0.4, 0.7, 1.0, 1.0, 1.6))

    def chance(self, probability: float) -> bool:
        return self.draw(_PERCENT) >= 100 * (1 - probability)

    def one_of(self, choices: Sequence[T]) -> T:
        return choices[self.draw(st.integers(0, len(choices) - 1))]

    def allows(self, *features: Feature) -> bool:
        return self._scope.allows(self.chosen.union(features))

    def wants(self, feature: Feature, probability: float) -> bool:
        """Decide, once for the whole case, whether it has this feature."""
        if feature not in self.chosen and feature not in self._declined:
            if self.chance(min(0.9, probability * self._density)) and self.allows(feature):
                self.take(feature)
            else:
                self._declined.add(feature)
        return feature in self.chosen

    def take(self, feature: Feature) -> None:
        self.chosen |= closure([feature])

    def pick(self, weights: Mapping[Feature, int]) -> Feature:
        """Choose among alternatives: the required ones, each in turn, or else any allowed."""
        allowed = [feature for feature in weights if self.allows(feature)]
        required = [feature for feature in allowed if feature in self.required]
        allowed = [f for f in required if f not in self._picked] or required or allowed
        assume(allowed)
        feature = self.one_of([feature for feature in allowed for _ in range(weights[feature])])
        self.take(feature)
        self._picked.add(feature)
        return feature
