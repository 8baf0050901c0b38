"""What a process has run, for a failure that does not repeat alone."""

import collections

from seqfuzz.strategies.data.codec import INLINE_LIMIT
from seqfuzz.strategies.user_model.case import Earlier, UserCase

# In numbers written as text, so that a whole history fits into an entry.
HEAVIEST = 2**17
_CALL, _BINARY = 16, 1 / 64  # What a call's own fields weigh, and a number in a large array.


class History:
    """The latest scripts, as far back as can be stored."""

    def __init__(self) -> None:
        self._scripts: collections.deque[Earlier] = collections.deque()
        self._weight = 0

    def add(self, case: UserCase) -> None:
        self._scripts.append(Earlier(case.script, case.relation))
        self._weight += _weight(self._scripts[-1])
        while self._weight > HEAVIEST and len(self._scripts) > 1:
            self._weight -= _weight(self._scripts.popleft())

    @property
    def before_last(self) -> tuple[Earlier, ...]:
        return tuple(self._scripts)[:-1]


def _weight(earlier: Earlier) -> int:
    sizes = (v.size for c in earlier.script for v in (c.inputs | (c.states or {})).values())
    numbers = sum(size if size <= INLINE_LIMIT else size * _BINARY for size in sizes)
    return int(_CALL * len(earlier.script) + numbers)
