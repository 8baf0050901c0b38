"""Which cases are wanted: a route's declared limits, narrowed by the user's filters."""

import attrs

from seqfuzz.strategies.features import CONFLICTS, SWITCHES, Features, closure


@attrs.frozen
class Scope:
    """A case needs every `required` feature, and may not have all of any `excluded` set."""

    required: Features = frozenset()
    excluded: tuple[Features, ...] = ()
    switches: Features = SWITCHES  # The switches that are worth drawing.
    costly: bool = False  # Whether a model costs so much that it should get many and long inputs.

    def allows(self, features: Features) -> bool:
        """Whether a case with these features, and the required ones, could be in scope."""
        together = closure(features | self.required)
        return together & SWITCHES <= self.switches and not any(
            map(together.issuperset, (*CONFLICTS, *self.excluded))
        )

    def contains(self, features: Features) -> bool:
        return self.required <= features and self.allows(features)
