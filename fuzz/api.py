"""The Python API, which `seqfuzz` exports. docs/python.md describes it."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import hypothesis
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
from seqfuzz.oracles.own_results import judge_own, run_own
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.arguments import checked
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case as Case
from seqfuzz.strategies.data.case import model_words
from seqfuzz.strategies.data.conversion import case_data as case_data
from seqfuzz.strategies.data.conversion import case_from_data as case_from_data
from seqfuzz.strategies.data.conversion import usable
from seqfuzz.strategies.data.describe import step_words
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.in_scope import cases_in
from seqfuzz.strategies.errors import SeqfuzzError as SeqfuzzError
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.rules.pairs import is_possible
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import SWITCHES
from seqfuzz.strategies.text import one_line

Names = str | Iterable[str]  # A list, or one string with commas.
AnyPath = str | os.PathLike[str]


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
        place = _device(device)
        scopes = [
            route.scope(place, required, unwanted) for route in (_routes(routes) if routes else ())
        ]
    scope = Scope(
        required.union(*(s.required for s in scopes)),
        (*(frozenset({f}) for f in unwanted), *(limit for s in scopes for limit in s.excluded)),
        frozenset().union(*(s.switches for s in scopes)) if scopes else SWITCHES,
    )
    if not is_possible(scope, frozenset()):
        raise SeqfuzzError("no case has those features on all of those routes")
    return cases_in(scope)


def assert_agrees(
    case: Case,
    routes: Names | Callable[..., Any],
    *,
    device: str = "CPU",
    python: AnyPath | None = None,
    known: AnyPath | None = None,
) -> dict[str, str]:
    """Run the case on each route, and raise AssertionError if any fails.

    Return each route's verdict, or the id of the bug in the corpus `known` that explains it.
    In place of routes, it takes a function or a class of your own.
    """
    __tracebackhide__ = True
    case = usable(case)
    if callable(routes):
        name = getattr(routes, "__name__", type(routes).__name__)
        return {name: _passed(name, case, judge_own(case, run_own(routes, case)))}
    verdicts, failures, refusals, is_first = {}, [], [], False
    with _own_errors():
        places = _places(None if python is None else _path(python, "python"), _device(device))
        runner = _runner(threading.current_thread(), places.settings)
        bugs = _known_bugs(_corpus_path(known)) if known else {}
        for route in _routes(routes):
            target = places.for_route(route, runner).target
            is_first |= not runner.has_worker(target)
            result = Suite(runner, target, bugs).check(case)
            verdicts[route.name] = result.known or result.outcome.verdict.value
            refusals.append(route.refusal(features_of(case), target.device))
            if result.is_unexplained:
                failures.append(_report(route.name, result.case, result.outcome))
    if failures:
        raise AssertionError("\n\n".join(failures))
    if all(refusals):
        raise SeqfuzzError(f"no route takes this case ({refusals[0]}). Draw it with cases(routes).")
    if is_first and hypothesis.currently_in_test_context() and hypothesis.settings().deadline:
        hypothesis.reject()  # It agreed, but starting a runtime would count against the deadline.
    return verdicts


def assert_results(case: Case, results: Sequence[Any]) -> str:
    """Judge your own results, one for each step of the script, with the case's budget.

    Raise AssertionError if they are wrong. Return "agree" or "inconclusive".
    """
    __tracebackhide__ = True
    case = usable(case)
    return _passed("the results", case, judge_own(case, checked(results, Sequence[Any], "results")))


def _passed(name: str, case: Case, outcome: Outcome) -> str:
    __tracebackhide__ = True
    if outcome.verdict.is_failure:
        raise AssertionError(_report(name, case, outcome))
    return outcome.verdict.value


def reference(case: Case) -> list[dict[str, Array]]:
    """What each step of the script should return, in float64. Sequences have time first."""
    return Expectation(usable(case), frozenset()).exact


def budget(case: Case) -> list[dict[str, Array]]:
    """How far each element may be from the reference. It ends where the case gets too sensitive."""
    return Expectation(usable(case), frozenset()).budgets(Effort.CONFIRM)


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
        return plugins.add_plugin(Path(_path(path, "path"))).name


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except (BadInput, CannotRun, HarnessFault) as error:
        raise SeqfuzzError(str(error)) from None


_add_installed_plugins = functools.cache(plugins.add_installed_plugins)


def _joined(names: Names) -> str:
    if isinstance(names, str):
        return names
    listed = list(names) if isinstance(names, Iterable) else names
    return ",".join(checked(listed, str | Sequence[str], "a list of names"))


def _routes(names: Names) -> list[Route]:
    _add_installed_plugins()
    if not inputs.items(text := _joined(names)):
        raise BadInput("name at least one route")
    return list(parse_routes(text))


def _device(name: str) -> Device:
    return inputs.parse_device(checked(name, str, "device"))


def _path(path: AnyPath, name: str) -> str:
    return str(os.fspath(checked(path, AnyPath, name)))


def _corpus_path(path: AnyPath) -> Path:
    return store.BUNDLED if path == "bundled" else Path(_path(path, "a corpus")).absolute()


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


def _report(name: str, case: Case, outcome: Outcome) -> str:
    shown = case.script[: len(case.script) if outcome.step is None else outcome.step + 1]
    lines = [
        *failure_words(outcome),
        f"model: {model_words(case)}",
        *(f"step {index}: {step_words(step)}" for index, step in list(enumerate(shown))[-6:]),
    ]
    return "\n  ".join([f"{name}: {outcome.verdict}", *map(one_line, lines)])
