"""What the coordinator and a worker's host say to each other."""

import attrs

from seqfuzz.fuzz.campaign.lane_pool import News
from seqfuzz.fuzz.campaign.plan import Request
from seqfuzz.fuzz.campaign.scheduling import events
from seqfuzz.fuzz.campaign.steering.recipes import StartingCorpus


@attrs.frozen(kw_only=True)
class Assignment:
    """The first request."""

    request: Request  # Without its routes, which hold functions.
    routes: tuple[str, ...]
    plugins: dict[str, bytes]
    starting: StartingCorpus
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
