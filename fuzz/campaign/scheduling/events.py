"""What the coordinator and its lanes say to each other. A lane answers each order once."""

import math

import attrs

from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.scheduling.schedule import Team
from seqfuzz.fuzz.campaign.steering.pair_counts import Packed
from seqfuzz.fuzz.findings.hits import Match
from seqfuzz.fuzz.installation.machine import Machine
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.process.meter import Work
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.data.case import Case


@attrs.frozen
class Fuzz:
    jobs: tuple[Job, ...]
    team: Team


@attrs.frozen
class Shrink:
    route: str
    failure: Failure
    team: Team
    seconds: float = math.inf  # After these, the entry is stored as it is.
    finishes: str = ""  # The id of the unfinished entry that the failure is.


# With the known bugs that the lane has not been told of yet.
Order = tuple[Fuzz | Shrink, dict[str, Signature]]


@attrs.frozen
class Hit:
    """A failure was a known bug's."""

    match: Match
    verdict: Verdict
    versions: dict[str, str]


@attrs.frozen
class Fault:
    message: str
    traceback: list[str]
    case: Case | None


@attrs.define
class Trial:
    """One case on one route."""

    route: str
    verdict: Verdict | None = None  # None after a fault.
    features: Packed = b""
    seconds: float = 0.0  # Without importing.
    is_further: bool = False  # Whether it ran on the compiled model of the trial before it.
    kernels: frozenset[str] = frozenset()  # Of its compiled model, if the runtime was asked.
    sequel: Hit | Failure | Fault | None = None  # A Failure is one that no known bug explains.

    @property
    def is_judged(self) -> bool:
        return self.verdict not in (None, Verdict.UNSUPPORTED)


@attrs.frozen
class Fuzzed:
    """The trials of each job, its own route's first. The last jobs may not have been begun."""

    trials: list[list[Trial]]
    spent: dict[Work, float]


@attrs.frozen
class Shrunk:
    result: Entry | Hit | Fault | None  # None if it did not repeat.
    cut_short: bool  # By the campaign's end.
    spent: dict[Work, float]


@attrs.frozen
class Joined:
    machine: Machine


@attrs.frozen
class Lost:
    with_machine: bool  # If not, the lane's own process died.


@attrs.frozen
class Notice:
    """Of a machine, and no lane in particular."""

    text: str


Event = Fuzzed | Shrunk | Joined | Lost | Notice
