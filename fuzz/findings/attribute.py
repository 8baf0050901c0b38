"""Put a failure down to a known bug: because that predicts it, or else by experiment."""

from collections.abc import Callable, Iterator

from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.known import KnownBugs
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import INCIDENTAL, Signature
from seqfuzz.oracles.stages.route import Route
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing.relatives import other_operators
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import Features, ordered
from seqfuzz.strategies.rules.settings import SETTINGS
from seqfuzz.strategies.rules.table import PLAINEST, most_specific

Run = Callable[[Case], Failure | None]


def attribute(failure: Failure, known: KnownBugs, run: Run) -> tuple[Match | None, Failure]:
    """Return the known bug, if any, and the failure that is left to account for.

    Having a bug's features is not enough, since the case may hold a second bug as well. The
    failure has to go when any one of them is switched off. If it stays, what is left is looked at.
    """
    if identifier := known.explaining(failure):
        return Match(identifier, Basis.EXPLAINED), failure
    tried: set[str] = set()
    while suspect := next((i for i in known.suspects(failure) if i not in tried), None):
        tried.add(suspect)
        neighbours = _outside(known.bugs[suspect], failure.case, known.route)
        staying = (fails_alike(failure, case, known, run) for case in neighbours)
        if (remaining := next(filter(None, staying), None)) is None:
            return Match(suspect, Basis.PRESUMED), failure
        failure = remaining
    return None, failure


def without_needless_settings(failure: Failure, route: Route, run: Run) -> Failure:
    """A setting can change how a bug ends: it may swallow an error, or put other types in one."""
    for setting in reversed(ordered(failure.case.options & route.switches & SETTINGS)):
        if plainer := switch_off(failure.case, setting):
            failure = run(plainer) or failure
    return failure


def _outside(bug: Signature, case: Case, route: Route) -> Iterator[Case]:
    """The case without each of the bug's features, and with each operator that it spares."""
    yield from filter(None, (switch_off(case, feature) for feature in most_specific(bug.trigger)))
    sparing = bug.spared_by & route.switches
    yield from (other for switch, _, other in other_operators(case) if switch in sparing)


def fails_alike(failure: Failure, case: Case, known: KnownBugs, run: Run) -> Failure | None:
    found = run(case)
    alike = found and found.symptom == failure.symptom and not known.explaining(found)
    return found if alike else None


def is_aftermath(failure: Failure, bare: Case, bug: Signature, run: Run) -> bool:
    """It ends in a way that the entry lists, and the bug itself shows in the `bare` case.

    Such an ending needs whatever trips over the damage, so its smallest case tells nothing.
    """
    if failure.symptom.verdict not in bug.also or bare is failure.case:
        return False
    return (found := run(bare)) is not None and found.symptom.continues(bug.symptom)


def foreign_features(case: Case, bug: Signature) -> Features:
    """Those that the bug's own smallest case does without, but for sizes and values."""
    return features_of(case) - bug.shown_features - INCIDENTAL - PLAINEST


def stripped(case: Case, bug: Signature) -> Case:
    """The case with as few foreign features as it can have, and still the bug's trigger."""
    for feature in reversed(ordered(foreign_features(case, bug))):
        plainer = switch_off(case, feature) if feature in features_of(case) else None
        if plainer and bug.trigger <= features_of(plainer):
            case = plainer
    return case
