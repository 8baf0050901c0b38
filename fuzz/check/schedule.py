"""Which case a check runs next."""

from collections.abc import Sequence

import attrs
from hypothesis.strategies import SearchStrategy

from seqfuzz.fuzz.check.preparation import CheckPlan
from seqfuzz.strategies.drawing.keyed import draw_by_key
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.drawing import first_case, user_cases
from seqfuzz.strategies.user_model.moves import Move, obstacles

_Relations = tuple[Feature | None, ...]
_OF_SERVING = (F.REORDERED, F.PADDING, F.FRESH_RESET)


@attrs.define(eq=False)
class Schedule:
    """Each move of a serving loop comes early, and alone, so that a short check makes them all."""

    plan: CheckPlan
    _tour: list[tuple[Feature | None, Move | None]] = attrs.field(factory=list)
    _strategies: dict[tuple[_Relations, Move | None], SearchStrategy[UserCase]] = attrs.field(
        factory=dict
    )

    def case(self, index: int, relations: Sequence[Feature | None]) -> UserCase:
        """The last of the relations is the plainest."""
        like, samples = self.plan.blank, self.plan.understood.samples
        if index == 0:
            found = obstacles(*like.sides)
            self._tour = [(None, move) for move in Move if found.get(move) == ""]
            at = len(self._tour) - (found.get(Move.LONG) == "")  # That one is slow, so it is last.
            self._tour[at:at] = [(r, None) for r in _OF_SERVING if r in relations]
            return attrs.evolve(first_case(like, samples), relation=relations[-1])
        key: tuple[_Relations, Move | None] = tuple(relations), None
        if index <= len(self._tour):
            relation, move = self._tour[index - 1]
            key = (relation if relation and relation in relations else relations[-1],), move
        if key not in self._strategies:
            self._strategies[key] = user_cases(like, key[0], samples, key[1])
        case = draw_by_key(self._strategies[key], f"{self.plan.request.seed}/{index}")
        assert case is not None
        return case
