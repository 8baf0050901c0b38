"""How much the caches of keys and values hold, as a script goes on."""

from collections.abc import Iterator
from typing import Self

import attrs

from seqfuzz.strategies.data.case import BATCH, Case, Model
from seqfuzz.strategies.data.script import Infer, Reset, ResetAll, Set, Step, Trim
from seqfuzz.strategies.features import F


@attrs.frozen
class Held:
    model: Model
    written: dict[str, int] = attrs.field(factory=dict)  # Lengths of those not as they began.
    rows: int | None = None  # Of the last inference, unless everything was reset since.

    @property
    def lengths(self) -> dict[str, int]:
        """With padding."""
        return {cache.name: len(cache.initial) for cache in self.model.caches} | self.written

    @property
    def most_trimmed(self) -> int:
        """A trim leaves a position, and reads no state that may still be undefined."""
        return max(0, min((self.written.get(name, 0) for name in self.lengths), default=0) - 1)

    def after(self, step: Step) -> Self:
        lengths = self.lengths
        match step:
            case Infer(x):
                grown = {name: length + len(x) for name, length in lengths.items()}
                return attrs.evolve(self, written=grown, rows=x.shape[BATCH] if grown else None)
            case Trim(count):
                return attrs.evolve(self, written={name: n - count for name, n in lengths.items()})
            case Set(state, value) if state in lengths:
                return attrs.evolve(self, written=self.written | {state: len(value)})
            case Reset(state):
                kept = {name: length for name, length in self.written.items() if name != state}
                return attrs.evolve(self, written=kept)
            case ResetAll():
                return attrs.evolve(self, written={}, rows=None)
        return self


def held_before(case: Case) -> Iterator[tuple[Step, Held]]:
    """Each step, with what the caches hold before it."""
    held = Held(case.model)
    for step in case.script:
        yield step, held
        held = held.after(step) if F.STATEFUL in case.options else held


def longest_cache(case: Case) -> int:
    moments = (moment for step, held in held_before(case) for moment in (held, held.after(step)))
    return max((length for held in moments for length in held.lengths.values()), default=0)
