"""Which cases are wanted: a route's declared limits, narrowed by the user's filters."""

import functools

import attrs

from seqfuzz.strategies.compatibility import conflict_in
from seqfuzz.strategies.features import SWITCHES, Features, closure


@attrs.frozen
class Scope:
    """A case needs every `required` feature, and may not have all of any `excluded` set."""

    required: Features = frozenset()
    excluded: tuple[Features, ...] = ()
    switches: Features = SWITCHES  # The switches that are worth drawing.
    costly: bool = False  # Whether a model costs so much that it should get many and long inputs.

    @functools.cached_property
    def _banned(self) -> Features:
        return (SWITCHES - self.switches).union(*(s for s in self.excluded if len(s) == 1))

    @functools.cached_property
    def _combinations(self) -> tuple[Features, ...]:
        return tuple(features for features in self.excluded if len(features) != 1)

    def allows(self, features: Features) -> bool:
        """Whether a case with these features, and the required ones, could be in scope."""
        together = closure(features | self.required)
        return (
            together.isdisjoint(self._banned)
            and not conflict_in(together)
            and not any(map(together.issuperset, self._combinations))
        )

    def contains(self, features: Features) -> bool:
        return self.required <= features and self.allows(features)
