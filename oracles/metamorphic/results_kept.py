"""What an inference has returned does not change when later steps run."""

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions
from seqfuzz.strategies.data.script import Infer, Step


class ResultsKept(Relation):
    """The second pass runs nothing. It returns the first one's arrays as they are by then."""

    promise = "in the array that was returned, after the script"
    exact = True

    def open(self, sessions: Sessions) -> str:
        return ""

    def first(self, index: int, step: Step) -> str:
        keeping = f"\nreturned_{index} = seen" if isinstance(step, Infer) else ""
        return super().first(index, step) + keeping

    def second(self, index: int, step: Step) -> str:
        return f"seen = returned_{index}" if isinstance(step, Infer) else ""
