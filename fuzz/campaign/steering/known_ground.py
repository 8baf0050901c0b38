"""Which known bugs' triggers nearly always fail on a route, so that most cases can keep off them.

Such a case says nothing new, and attributing its failure takes several more runs. A trigger alone
does not tell: some are broad, and most cases that have them pass.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from seqfuzz.fuzz.campaign.steering.pair_counts import Packed, pack
from seqfuzz.strategies.features import Feature, Features

LEAST_FAILURES, LEAST_SHARE = 4, 0.6


@attrs.frozen
class SavedGround:
    tried: tuple[int, ...]
    failed: tuple[int, ...]


class KnownGround:
    def __init__(self, triggers: Sequence[Features]) -> None:
        self._needs = np.zeros((len(Feature), len(triggers)), np.int8)
        for column, trigger in enumerate(triggers):
            self._needs[[*pack(trigger)], column] = 1
        self._sizes = self._needs.sum(axis=0)
        covers = [first < second for first in triggers for second in triggers]
        self._covers = np.array(covers, bool).reshape(len(triggers), len(triggers))
        self._tried, self._failed = np.zeros((2, len(triggers)), int)

    def count(self, features: Packed, failed: bool) -> None:
        present = self._needs[np.frombuffer(features, np.uint8)].sum(axis=0) == self._sizes
        self._tried += present
        if failed:
            self._failed += present

    @property
    def failing(self) -> tuple[int, ...]:
        """The triggers' positions, less those that another of them covers."""
        least = np.maximum(LEAST_FAILURES, LEAST_SHARE * self._tried)
        failing = self._failed >= least
        return tuple(np.flatnonzero(failing & ~self._covers[failing].any(axis=0)).tolist())

    def save(self) -> SavedGround:
        return SavedGround(tuple(self._tried.tolist()), tuple(self._failed.tolist()))

    def restore(self, saved: SavedGround) -> None:
        self._tried[:], self._failed[:] = saved.tried, saved.failed
