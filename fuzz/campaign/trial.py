"""A campaign from a draw to an entry.

Lanes call these three in turn. The coordinator hands them jobs, queues each failure that no known
bug accounts for until it is its turn to be followed up, and stores the entry with `Findings.add`.
"""

import contextlib
import itertools
from collections.abc import Iterator

import attrs

from seqfuzz.fuzz.campaign.job import Job
from seqfuzz.fuzz.campaign.steering.recipes import Recipe, StartingCorpus
from seqfuzz.fuzz.findings.hits import Match
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.meter import Work
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.drawing.keyed import CaseSource


def draw(job: Job, seed: int, source: CaseSource, starting: StartingCorpus) -> Iterator[Case]:
    """The job's case, and any further scripts for its model."""
    key = job.key(seed)
    case = Recipe(job.aim, job.avoid).draw(source, key, starting)
    if case is None:
        raise HarnessFault("cases that pass --with and --without are too rare to draw")
    for each in itertools.chain([case], source.other_scripts(key, case, job.more_scripts)):
        yield attrs.evolve(each, settings=source.settings, shares_model=job.more_scripts > 0)


def examine(
    case: Case, investigator: Investigator, with_kernels: bool = False
) -> Iterator[Outcome | Failure | Match]:
    """Run the case and judge it. Each result is yielded at once, since the time may run out."""
    runner, target = investigator.runner, investigator.target
    yield (outcome := runner.check(case, target, with_kernels=with_kernels))
    if outcome.verdict.is_failure:
        yield (failure := Probe(runner, target).latest(case, outcome))
        with runner.meter.on(Work.ATTRIBUTE):
            found = investigator.attribute(failure)  # A known bug, or a failure that has none.
        yield found


def follow_up(failure: Failure, investigator: Investigator) -> Match | Entry | None:
    """Confirm, shrink, diagnose and blame. None if it does not happen again."""
    # Its bug may have got an entry while it waited. A doubted one is shrunk again anyway.
    if isinstance(
        left := failure if failure.is_doubted else investigator.attribute(failure), Match
    ):
        return left
    investigator, left = investigator.responsible(left)
    confirmed = investigator.confirm(left)
    if confirmed and confirmed.symptom != left.symptom:
        if isinstance(left := investigator.attribute(confirmed), Match):
            return left
        confirmed = investigator.confirm(left)
    if confirmed is None:
        return None
    investigator, study = investigator.study(confirmed)
    with contextlib.suppress(OutOfTime):
        if match := study.known_as():
            return match
    return investigator.entry(study)
