"""A bug report in Markdown, to paste into a tracker."""

from collections.abc import Iterator

import numpy as np

from seqfuzz.fuzz.report import markdown
from seqfuzz.fuzz.report.facts import device_words, facts_of
from seqfuzz.fuzz.reproducers.script import reproducer, route_of
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.availability import distribution_on
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, digits
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.text import one_line, printable, versions_words
from seqfuzz.strategies.user_model.case import UserCase


def draft(entry: Entry) -> str:
    facts = facts_of(entry)

    def bullets(*labels: str) -> str:
        present = (label for label in labels if label in facts)
        return "\n".join(f"- **{n}:** {markdown.text('; '.join(facts[n]))}" for n in present)

    case = entry.case
    model = ", the model" if isinstance(case, UserCase) and case.source.path else ""
    hardware = f"{device_words(entry)}, {entry.hardware.architecture} {entry.hardware.cpu_features}"
    sections = [
        f"# {markdown.text(entry.title)}",
        "## Summary",
        *map(markdown.text, [entry.note, *facts.get("Diagnosis", [])]),
        bullets(
            "Model",
            "Found in",
            "Script",
            "Needs",
            *["Blamed"] * bool(entry.origin),
            "Fails on",
            "Agrees on",
            "Caution",
        ),
        "## Versions",
        "\n".join(
            f"- {markdown.text(line)}"
            for line in (_packages(entry), hardware, *facts.get("Releases", []))
        ),
        "## Reproducer",
        f"It needs only numpy{model} and the packages above, and exits 0 once the bug is fixed.",
        markdown.fenced(reproducer(entry), "python"),
        *_expected_and_actual(entry),
        f"What should happen: {markdown.text(entry.spec)}" if entry.spec else "",
        f"Related: {markdown.text(entry.upstream)}" if entry.upstream else "",
        f"Found by seqfuzz, as finding {markdown.text(entry.id)}.",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _packages(entry: Entry) -> str:
    """By the names that pip knows, since a reproducer on CUDA may need another build."""
    route, gpu = route_of(entry), entry.device is Device.GPU
    return versions_words({distribution_on(m, route, gpu): v for m, v in entry.versions.items()})


def _expected_and_actual(entry: Entry) -> Iterator[str]:
    failure = entry.failure
    tensor = markdown.text(f"{failure.tensor} at step {failure.step}")
    yield "## Expected"
    if failure.wrong is Wrong.VALUES and failure.expected is not None:
        allowed = (
            "" if failure.budget is None else f", to within {failure.budget.max(initial=0):.1g}"
        )
        by = "by an independent reference"
        if isinstance(entry.case, UserCase) and entry.origin:
            by = f"as {markdown.text(entry.origin.against)} gives it"
        yield f"{tensor}, {by}{allowed}:"
        yield markdown.fenced(_numbers(failure.expected, failure))
    else:
        yield markdown.text(_in_words(entry))
    yield "## Actual"
    if failure.wrong is Wrong.VALUES and failure.actual is not None:
        yield markdown.fenced(_numbers(failure.actual, failure))
    ending = {Verdict.CRASH: "The process dies:", Verdict.TIMEOUT: "The call does not return:"}
    yield ending.get(failure.verdict, "")
    yield markdown.fenced("\n".join([one_line(failure.message), *map(printable, failure.details)]))


def _in_words(entry: Entry) -> str:
    failure = entry.failure
    if failure.wrong is Wrong.ACCEPTED:
        return "The call is refused with an exception."
    if failure.wrong is Wrong.INCONSISTENT:
        return "Both parts of the script give the same results, to within rounding."
    if failure.wrong is Wrong.NAMES:
        return f"The names are {', '.join(failure.expected_names)}."
    if failure.wrong is Wrong.DTYPE:
        return f"{failure.tensor} has the type {entry.expected_dtype}."
    if failure.wrong is Wrong.SHAPE and failure.expected is not None:
        return f"{failure.tensor} has the shape {failure.expected.shape}."
    refusal = ", or is refused with an exception" if F.EMPTY in entry.case_features else ""
    return f"The script runs to its end{refusal}."


def _numbers(values: Array, failure: Outcome) -> str:
    n = digits(np.inf if failure.budget is None else failure.budget, values)
    return np.array2string(
        values.squeeze(), 100, threshold=60, formatter={"all": f"{{:.{n}g}}".format}
    )
