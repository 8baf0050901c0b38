"""Two requests on one model never touch each other, in turns or at the same time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.data.script import Infer

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


def beside(session: Any, feeds: Tensors, neighbour: Any, other: Tensors) -> Any:
    with ThreadPoolExecutor(2) as pool:
        busy = pool.submit(lambda: [neighbour.infer(other) for _ in range(2)])
        ours = pool.submit(session.infer, feeds)
        busy.result()
        return ours.result()


class Interleaved(Relation):
    promise = "in turns with a second request"

    def open(self, sessions: Sessions) -> str:
        return f"{sessions.another}\nneighbour = session\n{sessions.another}"

    def infer(self, index: int, step: Infer) -> str:
        return f"{super().infer(index, step)}\nneighbour.infer({self.other_feeds(index, step)})"


class Threads(Interleaved):
    promise = "while a second request runs in another thread"
    sources = (__file__,)

    def infer(self, index: int, step: Infer) -> str:
        ours, other = self.writer.feeds(index, step), self.other_feeds(index, step)
        return f"seen = beside(session, {ours}, neighbour, {other})"


class Asynchronous(Threads):
    """The runtime's further sessions start each inference and then wait for it."""

    promise = "through the asynchronous API, beside a second request"
