"""Run a stored entry again to improve it: a smaller case, a diagnosis, more routes."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from seqfuzz.fuzz.errors import BadInput, CannotRun
from seqfuzz.fuzz.findings.confirm import FRESH_TRIES
from seqfuzz.fuzz.findings.diagnose import contradicts, study
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.findings.known import KnownBugs
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.installation.parallel import map_by_route
from seqfuzz.fuzz.installation.places import Place, Places
from seqfuzz.fuzz.replay.rerun import happened
from seqfuzz.fuzz.store.corpus import load_corpus, update_entry
from seqfuzz.fuzz.store.entry import OF_VALUES, Entry, Kind
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature, Symptom, names_a_cause
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing.simpler import complexity
from seqfuzz.strategies.editing.variants import variants
from seqfuzz.strategies.text import one_line
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.simpler import user_case_size

RESTARTS = 3


def _repeated(entry: Entry, places: Places, runner: Runner) -> tuple[Place, Failure]:
    place = places.of(entry, runner)
    for _ in range(FRESH_TRIES if entry.flaky else 1):
        outcome = runner.check_fresh(entry.drawn, place.target, entry.history)
        if Symptom.of(outcome).continues(entry.signature.symptom):
            return place, Failure(entry.drawn, outcome, entry.history)
    recorded = ", ".join(f"{name}=={version}" for name, version in entry.versions.items())
    raise CannotRun(
        f"it does not fail here as it was recorded ({happened(outcome)}). "
        f"It was seen with {recorded}: name such an environment with --python."
    )


def bugs_in(folder: Path) -> dict[str, Signature]:
    """A file that cannot be read does not stop the work on another."""
    return load_corpus([folder] if folder.is_dir() else []).bugs


def _others(bugs: Mapping[str, Signature], entry: Entry) -> dict[str, Signature]:
    return {identifier: bug for identifier, bug in bugs.items() if identifier != entry.id}


def diagnose_entry(
    runner: Runner, path: Path, entry: Entry, places: Places, bugs: Mapping[str, Signature]
) -> tuple[bool, str]:
    """Return whether it could be run, and a line for the user."""
    if entry.kind not in OF_VALUES:
        return True, f"{entry.id}  Only wrong values have a diagnosis."
    if isinstance(entry.case, UserCase):
        return True, f"{entry.id}  A user's model has no reference, and so no diagnosis."
    try:
        place, failure = _repeated(entry, places, runner)
        beside = KnownBugs.on(place.target, _others(bugs, entry)).causes_for(failure)
        found = study(failure, Probe(runner, place.target), beside)
    except (CannotRun, HarnessFault) as error:
        return False, f"{entry.id}  skipped: {one_line(str(error))}"
    learnt = attrs.asdict(found, recurse=False)
    if entry.kind is Kind.INCONSISTENT:  # Nothing else is measured of those.
        learnt = {"diagnosis": found.diagnosis}
    update_entry(path, lambda e: attrs.evolve(e, **learnt))
    nothing = "No misreading in the catalogue gives this output."
    return True, f"{entry.id}  {found.diagnosis.finding if found.diagnosis else nothing}"


def ask_routes(
    entries: Mapping[Path, Entry], routes: Sequence[Route], places: Places, workers: int
) -> Iterator[str]:
    """Record the verdict of each other route that can take an entry's case, and say each."""

    def ask(runner: Runner, question: tuple[Path, Route]) -> str:
        path, route = question
        verdict = runner.check_fresh(entries[path].drawn, Target(route)).verdict
        update_entry(path, lambda e: attrs.evolve(e, routes=e.routes | {route.name: verdict}))
        return f"{entries[path].id}  {route.name}: {verdict}"

    questions = [
        (route.name, (path, route))
        for route in routes
        if not route.gpu_only
        for path, entry in entries.items()
        if route.name != entry.route
        and isinstance(entry.case, Case)
        and not route.refusal(features_of(entry.case), Device.CPU)
    ]
    return map_by_route(questions, ask, places.settings, workers)


def reduce_entry(path: Path, entry: Entry, folder: Path, places: Places, seconds: float) -> Entry:
    """Return what is stored afterwards, which is `entry` itself if nothing was gained."""
    give_up = time.monotonic() + seconds
    if isinstance(entry.case, UserCase):
        from seqfuzz.fuzz.check.faults.again import (
            reduce_user_case,  # It imports onnx, which is slow.
        )

        return reduce_user_case(path, entry, places, lambda: time.monotonic() > give_up)

    def is_there(route: Route) -> bool:
        with contextlib.suppress(CannotRun):
            return bool(places.of(entry, runner, route))
        return False

    with Runner(places.settings) as runner:
        try:
            place, failure = _repeated(entry, places, runner)
        except CannotRun as error:
            raise BadInput(one_line(f"{entry.id} cannot be reduced: {error}")) from None
        investigator = Investigator(
            runner,
            place.target,
            place.gpu,
            [route for name in entry.routes if (route := route_named(name)) and is_there(route)],
            _others(bugs_in(folder), entry),
            must_hurry=lambda: time.monotonic() > give_up,
            for_blame=places.installed,
        )
        smallest = min(_shrunk(failure, investigator), key=size_of)
        if entry.shrunk and size_of(smallest) >= size_of(failure):
            return entry
        better = investigator.write_up(smallest)
        if better.trace is None:  # Time ran out before it, but the entry must not lose its own.
            studied = study(
                Failure(better.drawn, better.failure, better.history), investigator.shrinker.probe
            )
            better = attrs.evolve(better, **attrs.asdict(studied, recurse=False))
    cause = entry.signature.diagnosis
    if contradicts(entry.signature, better.drawn, better.failure, place.target.route):
        raise BadInput(f"the smaller case shows another bug, so {entry.id} stays as it is")
    if better.diagnosis is None and names_a_cause(cause):
        better = attrs.evolve(better, diagnosis=entry.diagnosis)
    if entry.shrunk:  # People may have corrected what the campaign blamed and named.
        features = entry.features & features_of(better.drawn)
        better = attrs.evolve(
            better, stage=entry.stage, via=entry.via, features=features, shrunk=True
        )
    return update_entry(path, better.in_place_of)


def size_of(failure: Failure) -> tuple[int, ...]:
    return (len(failure.history), *complexity(failure.case))


def _shrunk(failure: Failure, investigator: Investigator) -> Sequence[Failure]:
    """A greedy search ends where its values let it, so it starts again from other values."""
    shrinker = investigator.shrinker
    found = [shrinker.shrink(failure)[0]]
    for case in itertools.islice(variants(found[0].case), RESTARTS):
        if investigator.must_hurry():
            break
        if start := shrinker.probe.again(found[0].with_case(case)):
            found.append(shrinker.shrink(start)[0])
    return found


def size_words(entry: Entry) -> str:
    if isinstance(entry.case, UserCase):
        return "calls {}, values that are not zero {:,}".format(*user_case_size(entry.case))
    features, blocks, steps, values, *_ = complexity(entry.case)
    return f"blocks {blocks}, steps {steps}, values {values:,}, features {features}"
