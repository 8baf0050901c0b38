"""The Hypothesis strategy for whole cases, and drawing from it by seed and index."""

import hashlib
from typing import Generic, TypeVar

import attrs
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from seqfuzz.strategies.case import Case
from seqfuzz.strategies.choices import choose_features
from seqfuzz.strategies.features import OPTIONS, Features
from seqfuzz.strategies.models import draw_model
from seqfuzz.strategies.refit import refit
from seqfuzz.strategies.scope import Scope
from seqfuzz.strategies.scripts import draw_script
from seqfuzz.strategies.swarm import Swarm
from seqfuzz.strategies.tensors import Values
from seqfuzz.strategies.traits import features_of

T = TypeVar("T")

ATTEMPTS = 5000
PROBE_ATTEMPTS = 250  # A scope in which these find no case is too narrow to fuzz.
_BYTES_PER_CASE = 2048


@st.composite
def cases(draw: st.DrawFn, scope: Scope = Scope()) -> Case:  # noqa: B008 - Scope is frozen
    return _draw_case(draw, scope)


def _draw_case(draw: st.DrawFn, scope: Scope) -> Case:
    swarm = Swarm(draw, scope)
    dtype = choose_features(swarm)
    values = Values(swarm, dtype)
    case = Case(draw_model(swarm, values, dtype), (), swarm.chosen & OPTIONS)
    case = refit(attrs.evolve(case, script=tuple(draw_script(swarm, values, case))))
    # Some features arise by chance, such as a large value in a normal distribution.
    assume(scope.contains(features_of(case)))
    return case


class KeyedDraws(Generic[T]):
    """Draws each value from bytes hashed from its key.

    One long `@given` run would mostly mutate its previous case, and stop at its first failure.
    Here a case depends on its key alone, so any process draws the same one.
    """

    def __init__(self, strategy: st.SearchStrategy[T]) -> None:
        self._drawn: list[T] = []

        @settings(database=None, deadline=None)
        @given(strategy)
        def collect(case: T) -> None:
            self._drawn.append(case)

        self._feed = collect.hypothesis.fuzz_one_input  # type: ignore[attr-defined]

    def draw(self, key: str, attempts: int = ATTEMPTS) -> T | None:
        for attempt in range(attempts):
            self._feed(hashlib.shake_256(f"{key}/{attempt}".encode()).digest(_BYTES_PER_CASE))
            if self._drawn:
                return self._drawn.pop()
        return None


class CaseSource:
    def __init__(self, scope: Scope) -> None:
        self.scope = self._aimed = scope

        @st.composite
        def aimed(draw: st.DrawFn) -> Case:
            return _draw_case(draw, self._aimed)

        self._draws = KeyedDraws(aimed())

    def draw(self, key: str, attempts: int = ATTEMPTS, aim: Features = frozenset()) -> Case | None:
        """Return the case for `key` that has the features `aim`, or None if there seems none."""
        self._aimed = (
            attrs.evolve(self.scope, required=self.scope.required | aim) if aim else self.scope
        )
        return self._draws.draw(key, attempts)
