"""Cases as a Hypothesis strategy, and drawing from any strategy by a key."""

from typing import Generic, TypeVar

from hypothesis import given, reject, settings
from hypothesis import strategies as st

from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.drawing.cases import ATTEMPTS, draw_case, hashed
from seqfuzz.strategies.drawing.swarm import Rejected
from seqfuzz.strategies.rules.scope import Scope

T = TypeVar("T")


@st.composite
def cases(draw: st.DrawFn, scope: Scope = Scope()) -> Case:  # noqa: B008 - Scope is frozen
    try:
        return draw_case(lambda largest: draw(st.integers(0, largest)), scope)
    except Rejected:
        reject()


class KeyedDraws(Generic[T]):
    """Draws each value from bytes hashed from its key.

    One long `@given` run would mostly mutate its previous case, and stop at its first failure.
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
            self._feed(hashed(key, attempt))
            if self._drawn:
                return self._drawn.pop()
        return None
