"""Setting the state to what was just read from it changes nothing."""

from collections.abc import Iterable

from seqfuzz.oracles.metamorphic.relation import Relation, restoring
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer, Query, Step


class SetQueried(Relation):
    promise = "with the state set to what was read from it"

    def infer(self, index: int, step: Infer) -> str:
        # Only after an inference: before it, a state may read as zero and not as its initialiser.
        setting = "for name, value in session.query().items():\n    session.set(name, value)"
        return f"{super().infer(index, step)}\n{setting}"

    @staticmethod
    def as_script(case: Case) -> Iterable[Step]:
        return restoring(case, lambda _: [Query()])
