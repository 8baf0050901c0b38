"""How often a route has judged each pair of features."""

import collections
import functools
from collections.abc import Iterable

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.rules.pairs import Pair, possible_pairs
from seqfuzz.strategies.rules.scope import Scope

_FEATURES = tuple(Feature)
_POSITIONS = {feature: position for position, feature in enumerate(Feature)}

# Features as their positions, a byte each. The coordinator takes in thousands of sets a second.
Packed = bytes


def pack(features: Iterable[Feature]) -> Packed:
    return bytes(map(_POSITIONS.__getitem__, features))


def unpack(packed: Packed) -> Features:
    return frozenset(map(_FEATURES.__getitem__, packed))


@attrs.frozen(eq=False)
class SavedPairs:
    features: tuple[Feature, ...]  # Of the rows and the columns. Another release may have more.
    together: Array = attrs.field()

    @together.validator
    def _check(self, _: object, together: Array) -> None:
        if together.shape != (len(self.features),) * 2:
            raise ValueError("the counts do not fit the features")


class PairCounts:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._together = np.zeros((len(Feature), len(Feature)), np.int64)

    def count(self, features: Packed) -> None:
        positions = np.frombuffer(features, np.uint8).astype(int)
        self._together.ravel()[(positions * len(_FEATURES))[:, None] + positions] += 1

    def save(self) -> SavedPairs:
        met = np.flatnonzero(self._together.diagonal())
        return SavedPairs(tuple(_FEATURES[i] for i in met), self._together[np.ix_(met, met)])

    def add(self, saved: SavedPairs) -> None:
        met = np.array([*pack(saved.features)], int)
        self._together[np.ix_(met, met)] += saved.together.astype(np.int64)

    @property
    def singles(self) -> dict[Feature, int]:
        counts = zip(_FEATURES, self._together.diagonal().tolist(), strict=True)
        return {feature: count for feature, count in counts if count}

    @functools.cached_property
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
