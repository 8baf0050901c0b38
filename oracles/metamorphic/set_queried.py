"""Setting the state to what was just read from it changes nothing."""

from seqfuzz.oracles.metamorphic.relation import Relation
from seqfuzz.strategies.script import Infer


class SetQueried(Relation):
    promise = "with the state set to what was read from it"

    def infer(self, index: int, step: Infer) -> str:
        # Only after an inference: before it, a state may read as zero and not as its initialiser.
        setting = "for name, value in session.query().items():\n    session.set(name, value)"
        return f"{super().infer(index, step)}\n{setting}"
