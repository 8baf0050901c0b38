"""Swarm testing: each case commits to a few features, and then uses them densely."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from seqfuzz.strategies.features import IMPLIES, Feature, closure
from seqfuzz.strategies.rules.scope import Scope, bits_of

T = TypeVar("T")

Choose = Callable[[int], int]  # Gives a whole number from 0 up to its argument.


class Rejected(Exception):
    """The choices so far lead to no case in the scope."""


class Swarm:
    """Makes one case's choices, keeping the features chosen so far within the scope."""

    def __init__(self, choose: Choose, scope: Scope) -> None:
        self.up_to = choose
        self.required = self.chosen = closure(scope.required)
        self.costly = scope.costly
        self._scope, self._bits = scope, 0
        self._declined: set[Feature] = set()
        self._picked: set[Feature] = set()
        # Sparse cases isolate a bug; dense ones reach those that need many features at once.
        self._density = self.one_of((0.4, 0.7, 1.0, 1.0, 1.6))

    def chance(self, probability: float) -> bool:
        return self.up_to(99) >= 100 * (1 - probability)

    def one_of(self, choices: Sequence[T]) -> T:
        return choices[self.up_to(len(choices) - 1)]

    def allows(self, *features: Feature) -> bool:
        return self._scope.allows(features, self._bits)

    def wants(self, feature: Feature, probability: float) -> bool:
        """Decide, once for the whole case, whether it has this feature."""
        if feature not in self.chosen and feature not in self._declined:
            if self.chance(min(0.9, probability * self._density)) and self.allows(feature):
                self.take(feature)
            else:
                self._declined.add(feature)
        return feature in self.chosen

    def take(self, feature: Feature) -> None:
        self.chosen = self.chosen.union([feature], IMPLIES[feature])
        self._bits = bits_of([feature], self._bits)

    def pick(self, weights: Mapping[Feature, int]) -> Feature:
        """Choose among alternatives: the required ones, each in turn, or else any allowed."""
        allowed = [feature for feature in weights if self.allows(feature)]
        required = [feature for feature in allowed if feature in self.required]
        allowed = [f for f in required if f not in self._picked] or required or allowed
        if not allowed:
            raise Rejected
        feature = self.one_of([feature for feature in allowed for _ in range(weights[feature])])
        self.take(feature)
        self._picked.add(feature)
        return feature
