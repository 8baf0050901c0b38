"""Drawing from a strategy by a key, so that any process draws the same.

One long `@given` run would mostly mutate its previous case, and stop at its first failure. So
Hypothesis gets bytes that are hashed from the key.
"""

import hashlib
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

import attrs
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.drawing.in_scope import cases_in, with_other_scripts
from seqfuzz.strategies.features import Features
from seqfuzz.strategies.rules.pairs import is_possible
from seqfuzz.strategies.rules.scope import Scope

T = TypeVar("T")

ATTEMPTS = 2000
PROBE_ATTEMPTS = 100  # A scope in which these find no case is too narrow to fuzz.
_SCRIPT_ATTEMPTS = 10
_BYTES = 4096


class _Drawer(threading.local):
    """One Hypothesis test for all strategies, since making a test costs more than a draw."""

    def __init__(self) -> None:
        self.strategy: SearchStrategy[Any] = st.nothing()
        self.drawn: list[Any] = []
        self.attempts = 0
        self._test: Any = None  # Not made on import, which may happen inside a user's test.

    def feed(self, entropy: bytes) -> None:
        if self._test is None:

            @settings(database=None, deadline=None)
            @given(st.composite(lambda draw: draw(self.strategy))())
            def collect(value: Any) -> None:
                self.drawn.append(value)

            self._test = collect.hypothesis.fuzz_one_input  # type: ignore[attr-defined]
        self._test(entropy)


drawer = _Drawer()


def draw_by_key(strategy: SearchStrategy[T], key: str, attempts: int = ATTEMPTS) -> T | None:
    """None if Hypothesis rejects that many."""
    drawer.strategy, drawer.drawn = strategy, []
    for attempt in range(attempts):
        drawer.attempts += 1
        drawer.feed(hashlib.shake_256(f"{key}/{attempt}".encode()).digest(_BYTES))
        if drawer.drawn:
            return drawer.drawn.pop()  # type: ignore[no-any-return]
    return None


@attrs.frozen
class CaseSource:
    """The cases in a scope, by their keys."""

    scope: Scope
    settings: tuple[str, ...] = ()  # The user's, which a campaign gives to each.

    def draw(self, key: str, attempts: int = ATTEMPTS, aim: Features = frozenset()) -> Case | None:
        """Return the case for `key` that has the features `aim`, or None if there seems none."""
        scope = attrs.evolve(self.scope, required=self.scope.required | aim) if aim else self.scope
        return (
            draw_by_key(cases_in(scope), key, attempts) if is_possible(scope, frozenset()) else None
        )

    def other_scripts(self, key: str, case: Case, count: int) -> Iterator[Case]:
        """Up to `count` further cases of the same model."""
        others, keys = (
            with_other_scripts(case, self.scope),
            (f"{key}/script {n}" for n in range(count)),
        )
        return filter(None, (draw_by_key(others, each, _SCRIPT_ATTEMPTS) for each in keys))
