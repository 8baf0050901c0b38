"""Each case is drawn towards seldom judged pairs of features, and away from known bugs."""

import random
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Self

import attrs
import numpy as np

from seqfuzz.fuzz.campaign.steering.known_ground import KnownGround, SavedGround
from seqfuzz.fuzz.campaign.steering.pair_counts import Packed, PairCounts, SavedPairs, pack
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.entry import Entry, Status
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.rules.pairs import is_possible
from seqfuzz.strategies.rules.scope import Scope

AIMED_SHARE = 0.5
AVOIDING_SHARE = 0.85
AIMED_ATTEMPTS = 4
HOLES_TRIED = 8
LARGEST_AIM = 6
LAG, LONGEST_LAG = 128, 2048
_STRIDE = 32  # Weighing all the pairs anew for each case would keep the coordinator busy.


class Steer(StrEnum):
    PAIRS = auto()
    CORPUS = auto()


def parse_steering(text: str) -> frozenset[Steer]:
    names = {name.strip().lower() for name in text.split(",")}
    if names != {"none"} and not names <= set(Steer):
        raise BadInput(f"--steer takes {', '.join(Steer)}, both, or none, and not {text!r}")
    return frozenset(Steer(name) for name in names - {"none"})


@attrs.frozen(eq=False)
class StartingCorpus:
    """What steering takes from the corpus, as that was when the campaign began."""

    triggers: tuple[Features, ...] = ()

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        alive = (e.features for e in entries if e.shrunk and e.status is not Status.FIXED)
        return cls(tuple(dict.fromkeys(filter(None, alive))))


@attrs.frozen
class Recipe:
    aim: Features = frozenset()
    avoid: tuple[int, ...] = ()  # The positions of triggers.

    def draw(self, source: CaseSource, key: str, starting: StartingCorpus) -> Case | None:
        """The aim counts for more than what is avoided. Failing both, it is an ordinary case."""
        case = None
        if self.avoid:
            excluded = (*source.scope.excluded, *(starting.triggers[i] for i in self.avoid))
            narrower = CaseSource(attrs.evolve(source.scope, excluded=excluded))
            case = narrower.draw(key, AIMED_ATTEMPTS, self.aim)
        if self.aim:
            case = case or source.draw(key, AIMED_ATTEMPTS, self.aim)
        return case or source.draw(key)


@attrs.frozen(eq=False)
class SavedSteering:
    pairs: SavedPairs
    ground: SavedGround
    counted: int
    # The cases that have ended and are not counted yet. Each has a row with a column for each of
    # `features`: 1 if it was aimed at, plus 2 if it was judged.
    ended: tuple[int, ...]
    failed: frozenset[int]
    features: tuple[Feature, ...]
    marks: Array = attrs.field()

    @marks.validator
    def _check(self, _: object, marks: Array) -> None:
        if marks.shape != (len(self.ended), len(self.features)):
            raise ValueError("the marks do not fit the cases")


def horizon(position: int) -> int:
    """How many of a route's first cases steer this one.

    The rest may still be under way. So the sequence can be the same with any number of workers,
    and yet they seldom wait. Later on one case changes little, so there is room for more workers.
    """
    if position <= 8 * LAG:
        return position - LAG
    return (position - min(position // 8, LONGEST_LAG)) // _STRIDE * _STRIDE


class Steering:
    """Steers one route, by the cases that were drawn for it."""

    def __init__(self, scope: Scope, ways: frozenset[Steer], starting: StartingCorpus) -> None:
        self._scope, self._pairs = scope, PairCounts(scope)
        starting = starting if Steer.CORPUS in ways else StartingCorpus()
        self._ground = KnownGround(starting.triggers)
        self._aims = Steer.PAIRS in ways
        self._learns = self._aims or bool(starting.triggers)
        self._ended: dict[int, tuple[Packed, Packed]] = {}  # The aim, and what was judged.
        self._failed: set[int] = set()
        self._failing: tuple[int, ...] = ()
        self._counted = self._first_open = 0
        self._odds: tuple[Array, list[int]] | None = None

    def settle(self, position: int, aim: Features, judged: Packed, failed: bool = False) -> None:
        """Take note of the features of a case, which are none if it got no verdict."""
        if self._learns:
            self._ended[position] = pack(aim), judged
            if failed:
                self._failed.add(position)
            while self._first_open in self._ended:
                self._first_open += 1

    def is_ready(self, position: int) -> bool:
        """Whether the cases that this one depends on have ended."""
        return not self._learns or horizon(position) <= self._first_open

    def recipe(self, position: int, key: str) -> Recipe:
        """Positions must come in order, each once it is ready."""
        self._count_up_to(horizon(position))
        chance = random.Random(key)
        is_aimed = chance.random() < AIMED_SHARE and self._aims and self._pairs.possible
        aim = self._aim(chance) if is_aimed else frozenset()
        return Recipe(aim, avoid=self._failing if chance.random() < AVOIDING_SHARE else ())

    def save(self) -> SavedSteering:
        marks = np.zeros((len(self._ended), len(Feature)), np.uint8)
        for row, (aim, judged) in zip(marks, self._ended.values(), strict=True):
            row[np.frombuffer(judged, np.uint8)] = 2
            row[np.frombuffer(aim, np.uint8)] += 1
        counts = (self._pairs.save(), self._ground.save(), self._counted)
        ended, failed = tuple(self._ended), frozenset(self._failed)
        return SavedSteering(*counts, ended, failed, tuple(Feature), marks)

    def restore(self, saved: SavedSteering) -> None:
        self._pairs.add(saved.pairs)
        self._ground.restore(saved.ground)
        self._failing = self._ground.failing
        self._counted = self._first_open = saved.counted
        for position, row in zip(saved.ended, saved.marks.astype(int), strict=True):
            aim, judged = ([saved.features[i] for i in np.flatnonzero(row & n)] for n in (1, 2))
            self.settle(position, frozenset(aim), pack(judged), position in saved.failed)

    def _aim(self, chance: random.Random) -> Features:
        """A seldom judged pair, and with it some that were never judged, where they fit."""
        if self._odds is None:
            counts = self._pairs.counts
            self._odds = np.cumsum((1.0 + counts) ** -3), np.flatnonzero(counts == 0).tolist()
        (weights, holes), pairs = self._odds, self._pairs.possible
        aim = frozenset(pairs[weights.searchsorted(chance.random() * weights[-1])])
        for hole in chance.sample(holes, min(len(holes), HOLES_TRIED)):
            wider = aim.union(pairs[hole])
            if len(wider) <= LARGEST_AIM and is_possible(self._scope, wider):
                aim = wider
        return aim

    def _count_up_to(self, end: int) -> None:
        if not self._learns or self._counted >= end:
            return
        for position in range(self._counted, end):
            aim, judged = self._ended.pop(position)
            if judged:
                self._ground.count(judged, position in self._failed)
            self._failed.discard(position)
            self._pairs.count(judged)
            if not all(map(judged.__contains__, aim)):
                self._pairs.count(aim)  # Or a pair that is hard to judge would take every aim.
        self._counted, self._odds, self._failing = end, None, self._ground.failing
