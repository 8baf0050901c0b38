"""How many cases with each feature a route has judged, and how many of them failed."""

import collections

import attrs

from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Feature, Features


@attrs.frozen
class Coverage:
    tried: collections.Counter[tuple[str, Feature]] = attrs.field(factory=collections.Counter)
    failed: collections.Counter[tuple[str, Feature]] = attrs.field(factory=collections.Counter)

    def count(self, route: str, verdict: Verdict, features: Features) -> None:
        cells = [(route, feature) for feature in features]
        if verdict.is_decided:
            self.tried.update(cells)
        if verdict.is_failure:
            self.failed.update(cells)
