"""Running a stored entry of a user's model again."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from seqfuzz.fuzz.check.faults.failing import Failing, Trial, storable
from seqfuzz.fuzz.errors import BadInput, BrokenEntry, CannotRun
from seqfuzz.fuzz.installation.model_files import find_again, load_advice, with_paths
from seqfuzz.fuzz.installation.places import Places, no_such_route
from seqfuzz.fuzz.store.corpus import update_entry
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.hosts import Hosts
from seqfuzz.oracles.user_model.judge import Judge
from seqfuzz.oracles.user_model.program import Loading
from seqfuzz.oracles.user_model.routes import user_route
from seqfuzz.strategies.text import one_line
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.simpler import user_case_size


@attrs.frozen(eq=False)
class Again:
    trial: Trial
    case: UserCase  # With the model where it is now.
    gpu: str | None


@contextlib.contextmanager
def set_up_again(entry: Entry, places: Places, runner: Runner) -> Iterator[Again]:
    case = entry.case
    assert isinstance(case, UserCase) and entry.origin is not None
    case = with_paths(case, lambda stored: find_again(stored, places.models))
    base = case.against or case
    primary = user_route(base.source.format, entry.origin.against)
    subject = user_route(case.source.format, entry.route)
    if primary is None or subject is None:
        raise no_such_route(entry.route if subject is None else entry.origin.against)
    if missing := places.installation.missing(primary.like):
        raise CannotRun(missing)
    place = places.of(entry, runner, subject.like)
    loading = Loading(case.source, case.interface, places.allow_pickle, os.getcwd(), case.settings)
    of_source = attrs.evolve(
        loading, source=base.source, interface=base.interface, settings=(), is_source=True
    )
    with Hosts(runner.settings, runner.out_of_time) as hosts:
        started = [hosts.start(primary, of_source if case.against else loading)]
        if case.against or (subject.name, place.target.device) != (primary.name, Device.CPU):
            started.append(hosts.start(subject, loading, place.target))
        with Judge(hosts, started[0], started[1:]) as judge:
            judge.demanded = entry.features
            if refused := judge.refusals([judge.primary]):
                raise BrokenEntry(
                    f"its model cannot be loaded: {load_advice(refused[judge.primary])}"
                )
            yield Again(Trial(judge, started[-1]), case, place.gpu)


def reduce_user_case(
    path: Path, entry: Entry, places: Places, must_hurry: Callable[[], bool]
) -> Entry:
    """Return what is stored afterwards, which is `entry` itself if nothing was gained."""
    try:
        with Runner(places.settings) as runner, set_up_again(entry, places, runner) as again:
            trial = attrs.evolve(again.trial, must_hurry=must_hurry)
            failing = trial.confirmed(recorded := Failing(again.case, entry.failure))
            if failing is None or not failing.symptom.continues(recorded.symptom):
                raise CannotRun("it does not fail here as it was recorded")
            smaller = trial.shrunk(failing)
    except CannotRun as error:
        raise BadInput(one_line(f"{entry.id} cannot be reduced: {error}")) from None
    if user_case_size(smaller.case) >= user_case_size(again.case):
        return entry
    assert isinstance(entry.case, UserCase)
    case = attrs.evolve(smaller.case, source=entry.case.source, against=entry.case.against)
    failure = storable(smaller.outcome)
    return update_entry(path, lambda old: attrs.evolve(old, case=case, failure=failure))
