"""A session that was used and then reset gives what a fresh one does."""

from collections.abc import Iterable

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions, other_input
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import ResetAll, Step


class FreshReset(Relation):
    promise = "in a session that was used and reset"

    def open(self, sessions: Sessions) -> str:
        using = (f"session.infer({self.other_feeds(0, infer)})" for infer in self.case.infers[:1])
        return "\n".join([sessions.another, *using, "session.reset_all()"])

    @staticmethod
    def as_script(case: Case) -> Iterable[Step]:
        return (*(other_input(case, infer) for infer in case.infers[:1]), ResetAll(), *case.script)
