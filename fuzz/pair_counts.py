"""How often a route has judged each pair of features."""

import collections
import functools

import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.pairs import Pair, possible_pairs
from seqfuzz.strategies.scope import Scope

_POSITIONS = {feature: position for position, feature in enumerate(Feature)}


class PairCounts:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._together = np.zeros((len(Feature), len(Feature)), np.int32)

    def count(self, features: Features) -> None:
        positions = np.array([_POSITIONS[feature] for feature in features], int)
        self._together[positions[:, None], positions] += 1

    @property
    def possible(self) -> tuple[Pair, ...]:
        return possible_pairs(self._scope)

    @functools.cached_property
    def _cells(self) -> Array:
        cells = [_POSITIONS[a] * len(Feature) + _POSITIONS[b] for a, b in self.possible]
        return np.array(cells, int)

    @property
    def counts(self) -> Array:
        """One for each possible pair."""
        return self._together.take(self._cells)

    @property
    def judged(self) -> int:
        return int(np.count_nonzero(self.counts))

    def holes(self) -> dict[Feature, list[Feature]]:
        """Each pair that was never judged, under whichever of the two has more holes."""
        missing = [self.possible[position] for position in np.flatnonzero(self.counts == 0)]
        sizes = collections.Counter(feature for pair in missing for feature in pair)
        holes: dict[Feature, list[Feature]] = collections.defaultdict(list)
        for pair in missing:
            first, second = sorted(pair, key=sizes.__getitem__, reverse=True)
            holes[first].append(second)
        return dict(sorted(holes.items(), key=lambda item: -len(item[1])))
