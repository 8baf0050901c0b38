"""What each case is drawn towards: a pair of features that is seldom judged, or a known bug."""

import random
from collections.abc import Mapping
from enum import StrEnum, auto

import attrs
import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.pair_counts import PairCounts
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.cases import CaseSource
from seqfuzz.strategies.features import SWITCHES, Features
from seqfuzz.strategies.mutate import mutate
from seqfuzz.strategies.pairs import is_possible
from seqfuzz.strategies.scope import Scope
from seqfuzz.strategies.traits import features_of

AIMED_SHARE = 0.4
MUTATED_SHARE = 0.1
AIMED_ATTEMPTS = 12
HOLES_TRIED = 8
LARGEST_AIM = 6
# A case is steered by its route's cases from this far back. Those have nearly always ended, so the
# sequence can be the same with any number of workers, and yet none has to wait.
LAG = 128


class Steer(StrEnum):
    PAIRS = auto()
    CORPUS = auto()


def parse_steering(text: str) -> frozenset[Steer]:
    names = {name.strip().lower() for name in text.split(",")}
    if names != {"none"} and not names <= set(Steer):
        raise BadInput(f"--steer takes {', '.join(Steer)}, both, or none, and not {text!r}")
    return frozenset(Steer(name) for name in names - {"none"})


@attrs.frozen
class Recipe:
    aim: Features = frozenset()
    parent: str = ""  # The id of the entry to mutate.

    def draw(self, source: CaseSource, key: str, parents: Mapping[str, Case]) -> Case | None:
        """Where the aim is missed or the mutant is out of scope, the case is an ordinary one."""
        case = source.draw(key, AIMED_ATTEMPTS, self.aim) if self.aim else None
        case = case or source.draw(key)
        if case and self.parent:
            return mutate(parents[self.parent], case, source.scope, key) or case
        return case


class Steering:
    """Steers one route, by the cases that were drawn for it."""

    def __init__(self, scope: Scope, ways: frozenset[Steer], parents: Mapping[str, Case]) -> None:
        self._scope, self._ways, self._pairs = scope, ways, PairCounts(scope)
        self._parents = [
            identifier
            for identifier, case in sorted(parents.items())
            if scope.allows(features_of(case) - (SWITCHES - scope.switches))
        ]
        self._ended: dict[int, tuple[Features, Features]] = {}
        self._counted = 0
        self._next = 0

    def settle(self, index: int, recipe: Recipe, judged: Features) -> None:
        """Take note of the features of a case, which are none if it got no verdict."""
        if Steer.PAIRS in self._ways and index >= self._counted:
            self._ended.setdefault(index, (recipe.aim, judged))

    def recipe(self, index: int, key: str) -> Recipe | None:
        """None until the cases that this one depends on have ended. Indices must come in order."""
        if index != self._next or not self._count_up_to(index - LAG):
            return None
        self._next += 1
        chance = random.Random(key)
        lot = chance.random()
        if lot < MUTATED_SHARE and Steer.CORPUS in self._ways and self._parents:
            return Recipe(parent=chance.choice(self._parents))
        if lot > 1 - AIMED_SHARE and Steer.PAIRS in self._ways and self._pairs.possible:
            return Recipe(aim=self._aim(chance))
        return Recipe()

    def _aim(self, chance: random.Random) -> Features:
        """A seldom judged pair, and with it some that were never judged, where they fit."""
        counts, pairs = self._pairs.counts, self._pairs.possible
        weights = np.cumsum((1.0 + counts) ** -3)
        aim = frozenset(pairs[np.searchsorted(weights, chance.random() * weights[-1])])
        holes = np.flatnonzero(counts == 0).tolist()
        for position in chance.sample(holes, min(len(holes), HOLES_TRIED)):
            wider = aim.union(pairs[position])
            if len(wider) <= LARGEST_AIM and is_possible(self._scope, wider):
                aim = wider
        return aim

    def _count_up_to(self, end: int) -> bool:
        while Steer.PAIRS in self._ways and self._counted < end:
            if self._counted not in self._ended:
                return False
            aim, judged = self._ended.pop(self._counted)
            self._pairs.count(judged)
            if not aim <= judged:  # Or a pair that is hard to judge would take every aim.
                self._pairs.count(aim)
            self._counted += 1
        return True
