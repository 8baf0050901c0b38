"""What the coordinator and a worker's host say to each other."""

import attrs

from seqfuzz.fuzz import events
from seqfuzz.fuzz.lanes import News
from seqfuzz.fuzz.plan import Request
from seqfuzz.fuzz.steering import Lore


@attrs.frozen(kw_only=True)
class Assignment:
    """The first request."""

    request: Request  # Without its routes, which hold functions.
    routes: tuple[str, ...]
    plugins: dict[str, bytes]
    lore: Lore
    name: str = ""
    threads: int = 1


@attrs.frozen
class Round:
    orders: list[tuple[str, events.Order]]
    seconds_left: float  # Machines' clocks differ.


@attrs.frozen
class Reply:
    news: News = attrs.field(factory=list)
    cpu_seconds: float = 0.0
    problem: str = ""  # Why the host has ended.
