"""What a maintainer wants to know of a finding. The terminal, the draft and the page all use it.

Every line is plain text, for the reader's medium to escape.
"""

from collections.abc import Iterator

import numpy as np

from seqfuzz.fuzz.report.impact import impact_of
from seqfuzz.fuzz.report.user_model_words import call_words, source_words
from seqfuzz.fuzz.store.entry import Bisection, Entry, Status
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.backends.named_routes import route_named, with_default_kernels
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits, excess_of
from seqfuzz.strategies.data.case import Case, model_words
from seqfuzz.strategies.data.describe import step_words
from seqfuzz.strategies.text import clipped, counted, one_line, versions_words
from seqfuzz.strategies.user_model.case import Call

SHOWN_STEPS = 4
NAMED_ROUTES = 6
LONGEST_LINE = 400

Facts = dict[str, list[str]]


def facts_of(entry: Entry) -> Facts:
    failure, case = entry.failure, entry.case
    facts = {
        "Model": [model_words(case) if isinstance(case, Case) else source_words(case.source)],
        "Found in": [*_origin(entry)],
        "Script": [*_script(entry)],
        "Wrong" if failure.verdict is Verdict.MISMATCH else "Failure": [*failure_words(failure)],
        "Diagnosis": [*_diagnosis(entry)],
        "Needs" if entry.shrunk else "May need": [*_needs(entry)],
        "Blamed": [*_blamed(entry)],
        "Impact": [impact_of(entry).words],
        "Fails on": _routes(entry, [r for r, v in entry.routes.items() if v.is_failure]),
        "Agrees on": _routes(entry, [r for r, v in entry.routes.items() if v is Verdict.AGREE]),
        "Seen with": [f"{versions_words(entry.versions)}, on {device_words(entry)}"],
        "Device": [entry.lies_in.words(entry.hardware.emulated)] if entry.lies_in else [],
        "Releases": [releases_words(*item) for item in (entry.releases or {}).items()],
        "Caution": [*_cautions(entry)],
        "Spec": [entry.spec] if entry.spec else [],
        "Upstream": [entry.upstream] if entry.upstream else [],
    }
    return {
        label: [clipped(one_line(line), LONGEST_LINE) for line in lines]
        for label, lines in facts.items()
        if lines
    }


def status_words(entry: Entry) -> str:
    original = f" of {entry.duplicate_of}" if entry.status is Status.DUPLICATE else ""
    return one_line(f"{entry.status}{original}{': ' if entry.reason else ''}{entry.reason}")


def device_words(entry: Entry) -> str:
    hardware = entry.hardware
    if (place := entry.route.partition("@")[2]) and not hardware.gpu:
        route = route_named(entry.route)
        where = "kernels (on" if route and with_default_kernels(route) else "(beside"
        return f"{place} {where} {hardware.cpu or hardware.architecture})"
    if hardware.gpu:
        on_cpu = "but not on the CPU" if entry.gpu_only else "and on the CPU too"
        named = f"{place or entry.device} ({hardware.gpu})"
        return f"{named}, {on_cpu}" if entry.device is Device.GPU else named
    return f"{entry.device} ({hardware.cpu or hardware.architecture})"


def releases_words(package: str, releases: Bisection) -> str:
    if releases.last_good:
        began = f"first bad in {releases.first_bad} ({releases.last_good} is good)"
    else:
        began = f"bad as far back as could be tried ({releases.first_bad})"
    if releases.first_fixed:
        ended = f"first fixed in {releases.first_fixed} ({releases.last_bad} is bad)"
    else:
        ended = f"still bad in {releases.last_bad}"
    skipped = f"; skipped {', '.join(releases.skipped)}" if releases.skipped else ""
    return f"{package}: {began}; {ended}{skipped}"


def _script(entry: Entry) -> Iterator[str]:
    """The steps that lead up to the failure."""
    script, failed = entry.case.script, entry.failure.step
    if entry.history and Failure(entry.drawn, entry.failure, entry.history).is_second_run:
        yield "after another session on the same compiled model ran it on other inputs:"
    elif entry.history:
        yield f"after {counted(len(entry.history), 'other model')} in the same process:"
    end = len(script) if failed is None else min(failed + 1, len(script))
    start = 0 if end <= SHOWN_STEPS or failed is None else end - SHOWN_STEPS + 1
    if start:
        yield f"… {counted(start, 'earlier step')}"
    shown = script[start:end][:SHOWN_STEPS]
    for index, step in enumerate(shown, start):
        yield f"{index}: {call_words(step) if isinstance(step, Call) else step_words(step)}"
    if rest := len(script) - start - len(shown):
        yield f"… {counted(rest, 'more step')}"


def failure_words(failure: Outcome) -> Iterator[str]:
    expected, actual, budget = failure.expected, failure.actual, failure.budget
    where = f"at step {failure.step}"
    if failure.step is None:
        where = f"in {failure.during}" if failure.during else "before the first step"
    if failure.wrong is not Wrong.VALUES or expected is None or actual is None or budget is None:
        yield f"{where}: {failure.message or failure.verdict}"
        return
    wrong = beyond_budget(actual, expected, budget)
    if not wrong.any():
        yield f"{where}: {failure.message}"
        return
    at = tuple(np.argwhere(wrong)[0].tolist())
    more = f", and {wrong.sum() - 1:,} more of {wrong.size:,}" if wrong.sum() > 1 else ""
    yield f"{where}: {failure.tensor}{list(at)}{more}"
    n = digits(budget, expected)
    yield f"expected {expected[at]:.{n}g}, actual {actual[at]:.{n}g}, budget ±{budget[at]:.1g}"
    # An error that grows is first wrong by a hair, which would pass for rounding.
    excess = excess_of(actual, expected, budget)
    if excess.max() > 10 * excess[at]:
        at = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        yield f"worst at {list(at)}: expected {expected[at]:.{n}g}, actual {actual[at]:.{n}g}"


def _diagnosis(entry: Entry) -> Iterator[str]:
    if entry.diagnosis:
        checked = counted(entry.diagnosis.fresh_inputs, "fresh input")
        yield f"{entry.diagnosis.finding} Checked on {checked}."


def _origin(entry: Entry) -> Iterator[str]:
    if origin := entry.origin:
        node = f", at the node {origin.node}" if origin.node else ""
        sides = f"{origin.differing} differs from {origin.against}"
        if origin.differing == origin.against or entry.failure.verdict is not Verdict.MISMATCH:
            sides = f"{origin.differing} fails"
        if origin.source:
            sides = f"compared on {origin.differing} with its source {origin.source}"
        yield f"{origin.model or 'a model whose names and weights were replaced'}{node}: {sides}"


def _needs(entry: Entry) -> Iterator[str]:
    if entry.features or isinstance(entry.case, Case):
        yield ", ".join(entry.signature.named_features) or "no particular feature"


def _blamed(entry: Entry) -> Iterator[str]:
    via = f", only on what {entry.via} makes" if entry.via else ""
    yield f"{entry.stage}{via}, on the route {entry.route}"
    if origin := entry.origin:
        yield origin.evidence
        if origin.known_as:
            yield f"The bug is known: see `seqfuzz show --bundled {origin.known_as}`."


def _routes(entry: Entry, routes: list[str]) -> list[str]:
    def named(route: str) -> str:
        verdict = entry.routes[route]
        usual = verdict in (Verdict.AGREE, entry.failure.verdict)
        return route if usual else f"{route} ({verdict})"

    rest = f" and {len(routes) - NAMED_ROUTES} more" if len(routes) > NAMED_ROUTES else ""
    none = "no route that ran it" if len(entry.routes) > 1 else "no other route was tried"
    return [", ".join(map(named, routes[:NAMED_ROUTES])) + rest if routes else none]


def _cautions(entry: Entry) -> Iterator[str]:
    if entry.flaky:
        yield "It does not fail on every run."
    if entry.uninitialised and not entry.diagnosis:
        yield "The value varies, as uninitialised memory does."
    if entry.also:
        yield f"It can also end as: {', '.join(sorted(entry.also))}."
    if not entry.shrunk:
        yield "Time ran out before it was fully shrunk and blamed."
