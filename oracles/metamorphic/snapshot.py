"""A state that is saved, and restored after other input, has the same future."""

from collections.abc import Iterable

from seqfuzz.oracles.metamorphic.relation import Relation, other_input, restoring
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer, Query, Step


class Snapshot(Relation):
    promise = "with the state saved and restored around other input"

    def infer(self, index: int, step: Infer) -> str:
        lines = [
            super().infer(index, step),
            "saved = session.query()",
            f"session.infer({self.other_feeds(index, step)})",
            "for name, value in saved.items():",
            "    session.set(name, value)",
        ]
        return "\n".join(lines)

    @staticmethod
    def as_script(case: Case) -> Iterable[Step]:
        return restoring(case, lambda infer: [Query(), other_input(case, infer)])
