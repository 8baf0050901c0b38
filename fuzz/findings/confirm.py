"""Make a failure happen again in a fresh process, with no more earlier cases than it needs."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.verdict import Verdict

FRESH_TRIES = 3
_RECENT = (4, 32)  # So many of the last cases are tried before all of them.
# Shrinking keeps a wrong value this many budgets out, so that it cannot pass for rounding.
CLEAR_EXCESS = 50.0


class Repeatable(Protocol):
    """A failure of a drawn case, or of a user's model's."""

    @property
    def symptom(self) -> Symptom: ...
    @property
    def history(self) -> Sequence[Any]: ...
    def after(self, history: Sequence[Any]) -> Self: ...


_F = TypeVar("_F", bound=Repeatable)


def confirm(
    failure: _F, fresh: Callable[[_F], _F | None], must_hurry: Callable[[], bool]
) -> _F | None:
    """`fresh` runs a failure's history and case in a new process, and says how the case fails.

    A case that fails alone in another way gives that failure. What earlier cases left behind has
    then only changed how its bug shows.
    """
    otherwise = None
    for _ in range(1 if failure.symptom.verdict is Verdict.TIMEOUT else FRESH_TRIES):
        found = fresh(failure.after(()))
        if found and found.symptom == failure.symptom:
            return found
        otherwise = found or otherwise
    if otherwise or not failure.history:
        return otherwise

    def repeats_after(history: Sequence[Any]) -> _F | None:
        found = fresh(failure.after(history)) if history else None
        return found if found and found.symptom == failure.symptom else None

    lengths = dict.fromkeys(min(length, len(failure.history)) for length in (*_RECENT, math.inf))
    recent = (repeats_after(failure.history[-int(length) :]) for length in lengths)
    confirmed = next(filter(None, recent), None)
    run = len(confirmed.history) // 2 if confirmed else 0
    while confirmed and run and not must_hurry():
        earlier = confirmed.history
        shorter = ((*earlier[:i], *earlier[i + run :]) for i in range(0, len(earlier), run))
        tries = (repeats_after(rest) for rest in shorter if not must_hurry())
        if improved := next(filter(None, tries), None):
            confirmed = improved
        else:
            run //= 2
    return confirmed
