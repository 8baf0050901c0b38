"""What a lane tells the coordinator."""

from pathlib import Path

import attrs

from seqfuzz.fuzz.entry import Entry
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.features import Features


@attrs.frozen
class Judged:
    route: str
    verdict: Verdict
    own: bool  # Whether the case was drawn for this route.
    features: Features


@attrs.frozen
class Hit:
    """A failure was a known bug's."""

    id: str
    route: str
    verdict: Verdict
    versions: dict[str, str]


@attrs.frozen
class Shrinking:
    route: str


@attrs.frozen
class Found:
    entry: Entry


@attrs.frozen
class Unconfirmed:
    """A failure that no fresh process repeated, or that the campaign's end cut short."""

    path: Path


@attrs.frozen
class Fault:
    route: str
    message: str


@attrs.frozen
class Finished:
    seconds: dict[str, float]  # Spent on each route, without importing and shrinking.


Event = Judged | Hit | Shrinking | Found | Unconfirmed | Fault | Finished
