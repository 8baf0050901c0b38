"""The same script on the same model, loaded anew, gives the same results."""

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions


class Repeated(Relation):
    promise = "when the script is run again"

    def open(self, sessions: Sessions) -> str:
        return sessions.reloaded
