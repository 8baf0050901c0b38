"""A session that was used and then reset gives what a fresh one does."""

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions


class FreshReset(Relation):
    promise = "in a session that was used and reset"

    def open(self, sessions: Sessions) -> str:
        using = (f"session.infer({self.other_feeds(0, infer)})" for infer in self.case.infers[:1])
        return "\n".join([sessions.another, *using, "session.reset_all()"])
