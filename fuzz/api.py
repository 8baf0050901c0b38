"""The Python API, which `seqfuzz` exports. docs/python.md describes it."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
from hypothesis import strategies as st

from seqfuzz.fuzz.conformance.suite import Suite
from seqfuzz.fuzz.errors import BadInput, CannotRun
from seqfuzz.fuzz.installation import inputs, plugins
from seqfuzz.fuzz.installation.places import Places
from seqfuzz.fuzz.installation.selection import parse_interpreter, parse_routes
from seqfuzz.fuzz.report.facts import failure_words
from seqfuzz.fuzz.store import corpus as store
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data import codec
from seqfuzz.strategies.data.case import Case as Case
from seqfuzz.strategies.data.describe import model_words, step_words
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing import given as drawing
from seqfuzz.strategies.drawing.cases import PROBE_ATTEMPTS, CaseSource
from seqfuzz.strategies.features import SWITCHES, closure, ordered
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.text import one_line

Names = str | Iterable[str]  # A list, or one string with commas.
AnyPath = str | os.PathLike[str]


class SeqfuzzError(Exception):
    """Nothing could be judged: an argument is wrong, a runtime is missing, or seqfuzz failed."""


@attrs.frozen(eq=False, kw_only=True)
class Finding:
    """A corpus entry."""

    id: str
    title: str
    status: str
    stage: str
    route: str
    features: tuple[str, ...]
    path: Path
    case: Case | None = attrs.field(repr=False)  # None where it needs a user's model.


def cases(
    routes: Names = (),
    *,
    with_features: Names = (),
    without_features: Names = (),
    device: str = "CPU",
) -> st.SearchStrategy[Case]:
    """A Hypothesis strategy for cases that all of the routes take."""
    with _own_errors():
        required, unwanted = (
            inputs.parse_features(_joined(n)) for n in (with_features, without_features)
        )
        place = inputs.parse_device(device)
        scopes = [
            route.scope(place, required, unwanted) for route in (_routes(routes) if routes else ())
        ]
    scope = Scope(
        required.union(*(s.required for s in scopes)),
        (*(frozenset({f}) for f in unwanted), *(limit for s in scopes for limit in s.excluded)),
        frozenset().union(*(s.switches for s in scopes)) if scopes else SWITCHES,
    )
    if not scope.allows(closure(required)) or not CaseSource(scope).draw("any", PROBE_ATTEMPTS):
        raise SeqfuzzError("no case has those features on all of those routes")
    return drawing.cases(scope)


def assert_agrees(
    case: Case,
    routes: Names,
    *,
    device: str = "CPU",
    python: AnyPath | None = None,
    known: AnyPath | None = None,
) -> dict[str, str]:
    """Run the case on each route, and raise AssertionError if any fails.

    Return each route's verdict, or the id of the bug in the corpus `known` that explains it.
    """
    __tracebackhide__ = True
    verdicts, failures, refusals = {}, [], []
    with _own_errors():
        places = _places(None if python is None else os.fspath(python), inputs.parse_device(device))
        runner = _runner(threading.current_thread(), places.settings)
        bugs = _known_bugs(_corpus_path(known)) if known else {}
        for route in _routes(routes):
            target = places.for_route(route, runner).target
            checked = Suite(runner, target, bugs).check(case)
            verdicts[route.name] = checked.known or checked.outcome.verdict.value
            refusals.append(route.refusal(features_of(case), target.device))
            if checked.is_unexplained:
                failures.append(_report(route, checked.case, checked.outcome))
    if failures:
        raise AssertionError("\n\n".join(failures))
    if all(refusals):
        raise SeqfuzzError(f"no route takes this case ({refusals[0]}). Draw it with cases(routes).")
    return verdicts


def reference(case: Case) -> list[dict[str, Array]]:
    """What each step of the script should return, in float64."""
    return Expectation(case, frozenset()).exact


def case_data(case: Case) -> dict[str, Any]:
    """The case as in a corpus entry, with numpy arrays, and with its features."""
    return {**codec.as_plain(case), "features": [f.value for f in ordered(features_of(case))]}


def load_corpus(path: AnyPath = "bundled") -> list[Finding]:
    """The entries in a folder or a file. By default, those that come with seqfuzz."""
    with _own_errors():
        entries = store.load_corpus([_corpus_path(path)])
    if entries.damaged:
        raise SeqfuzzError("\n".join(entries.damaged))
    return [
        Finding(
            id=entry.id,
            title=entry.title,
            status=entry.status.value,
            stage=entry.stage,
            route=entry.route,
            features=tuple(feature.value for feature in ordered(entry.features)),
            path=file,
            case=entry.case if isinstance(entry.case, Case) else None,
        )
        for file, entry in entries.entries.items()
    ]


def add_plugin(path: AnyPath) -> str:
    """Add the runtime in a plugin's file, and return its route's name."""
    with _own_errors():
        _add_installed_plugins()
        _places.cache_clear()  # They have not looked for its packages.
        return plugins.add_plugin(Path(path)).name


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except (BadInput, CannotRun, HarnessFault) as error:
        raise SeqfuzzError(str(error)) from None


_add_installed_plugins = functools.cache(plugins.add_installed_plugins)


def _joined(names: Names) -> str:
    return names if isinstance(names, str) else ",".join(names)


def _routes(names: Names) -> list[Route]:
    _add_installed_plugins()
    if not inputs.items(text := _joined(names)):
        raise BadInput("name at least one route")
    return list(parse_routes(text))


def _corpus_path(path: AnyPath) -> Path:
    return store.BUNDLED if path == "bundled" else Path(path).absolute()


@functools.cache
def _known_bugs(path: Path) -> Mapping[str, Signature]:
    return store.known_bugs([path])


@functools.cache
def _places(python: str | None, device: Device) -> Places:
    return Places(parse_interpreter(python), device)


@functools.cache
def _runner(thread: threading.Thread, settings: WorkerSettings) -> Runner:
    """Workers die with the thread that started them, so each thread has its own."""
    runner = Runner(settings)
    atexit.register(runner.keep_only, ())
    return runner


def _report(route: Route, case: Case, outcome: Outcome) -> str:
    shown = case.script[: len(case.script) if outcome.step is None else outcome.step + 1]
    lines = [
        *failure_words(outcome),
        f"model: {model_words(case)}",
        *(f"step {index}: {step_words(step)}" for index, step in list(enumerate(shown))[-6:]),
    ]
    return "\n  ".join([f"{route.name}: {outcome.verdict}", *map(one_line, lines)])
