"""On what ground a failure is put down to a known bug, and when that is checked by shrinking."""

import collections
from collections.abc import Hashable
from enum import StrEnum, auto

import attrs


class Basis(StrEnum):
    EXPLAINED = auto()  # The bug predicts this very result.
    PRESUMED = auto()  # The failure goes with the bug's trigger, but nothing predicts it.


@attrs.frozen
class Match:
    id: str
    basis: Basis


class Presumptions:
    """The 1st, 2nd, 4th, 8th… presumed hit of a kind is shrunk, to see where it lands."""

    def __init__(self) -> None:
        self._counts: collections.Counter[Hashable] = collections.Counter()

    def is_due(self, kind: Hashable) -> bool:
        """Count one more hit of this kind."""
        self._counts[kind] += 1
        return self._counts[kind].bit_count() == 1
