"""A state that is saved, and restored after other input, has the same future."""

from seqfuzz.oracles.metamorphic.relation import Relation
from seqfuzz.strategies.script import Infer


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
