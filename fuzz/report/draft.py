"""A bug report in Markdown, with the fields of its tracker's template and in its makers' words."""

import re
from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.fuzz.report import markdown
from seqfuzz.fuzz.report.facts import device_words, facts_of
from seqfuzz.fuzz.report.trackers import form_of, own_name, route_words, tracker_of
from seqfuzz.fuzz.reproducers.parts import rounded_up
from seqfuzz.fuzz.reproducers.script import reproducer, route_of
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.availability import distribution_on
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, beyond_budget, digits
from seqfuzz.strategies.data.script import Misuse
from seqfuzz.strategies.features import F
from seqfuzz.strategies.text import listed, one_line, printable, versions_words
from seqfuzz.strategies.user_model.case import UserCase

SHOWN_ELEMENTS = 8
NAMED_RUNTIMES = 3

_NAMES_AN_ENTRY = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{8}\b|\ban entry\b")
_FRAMEWORKS = {"onnx": "ONNX", "torch": "PyTorch", "keras": "Keras", "tf-keras": "Keras"}


def draft(entry: Entry) -> str:
    hardware, facts = entry.hardware, facts_of(entry)
    device = (
        f"{device_words(entry)}. The processor is {hardware.architecture} {hardware.cpu_features}"
    )
    plain = {
        "summary": [*_summary(entry), *facts.get("Device", []), *facts.get("Caution", [])],
        "model": facts["Model"] if entry.origin else ["A small one, which the script builds"],
        "packages": [_packages(entry), *_releases(entry)],
        "platform": ["Linux"],
        "system": [hardware.system or "Linux"],
        "architecture": [hardware.architecture],
        "device": [device.strip()],
        "framework": [_FRAMEWORKS.get(entry.route.partition("/")[0], "None")],
        "installation": [_installation(entry)],
        "language": ["Python"],
    }
    parts = {name: [*map(markdown.text, filter(None, texts))] for name, texts in plain.items()}
    parts |= {"script": _script(entry), "outcome": [*_outcome(entry)]}
    sections = [f"# {markdown.text(_title(entry))}"]
    for field, names in form_of(tracker_of(entry.stage, entry.route)).items():
        sections += [f"### {field}", *(text for name in names for text in parts[name])]
    return "\n\n".join([*sections, "Found by the fuzzer seqfuzz."]) + "\n"


def _title(entry: Entry) -> str:
    """One that seqfuzz made up names stages as seqfuzz does."""
    signature = entry.signature
    via = own_name(entry.via, entry.route) if entry.via else ""
    theirs = attrs.evolve(signature, stage=own_name(entry.stage, entry.route), via=via)
    made_up = {signature.title: theirs.title, signature.short_title: theirs.short_title}
    return made_up.get(entry.title, entry.title)


def _summary(entry: Entry) -> Iterator[str]:
    # A note may speak of other entries, which a maintainer cannot look up.
    sentences = re.split(r"(?<=\.) +", one_line(entry.note))
    yield " ".join(each for each in sentences if not _NAMES_AN_ENTRY.search(each))
    if not entry.note:
        yield f"{_title(entry)}. The script shows the smallest such model that was found."
    if entry.diagnosis:
        yield entry.diagnosis.finding
    if entry.origin:
        evidence = re.sub(
            r"[\w@/-]*/[\w@/-]+", lambda name: route_words(name[0]), entry.origin.evidence
        )
        yield f"At the node {entry.origin.node}. " * bool(entry.origin.node) + evidence
        if isinstance(entry.case, UserCase) and entry.failure.expected is not None:
            giver = entry.origin.source or route_words(entry.origin.against)
            yield f"The expected values are those of {giver}."
    yield from _second_opinions(entry)
    yield entry.spec and f"Specification: {entry.spec}"
    yield entry.upstream and f"Related: {entry.upstream}"


def _second_opinions(entry: Entry) -> Iterator[str]:
    agreeing = (route for route, verdict in entry.routes.items() if verdict is Verdict.AGREE)
    # Those with the fewest stages are the easiest to try.
    names = [*dict.fromkeys(map(route_words, sorted(agreeing, key=lambda r: r.count("/"))))]
    ours = route_words(entry.route)
    others = [f"{name} from another form of the model" if name == ours else name for name in names]
    places = ["the CPU"] * entry.gpu_only + others[:NAMED_RUNTIMES]
    if places:
        yield f"The same model and calls give the expected result on {listed(places)}."
    elif entry.failure.wrong is Wrong.VALUES and not entry.origin:
        yield "The expected values are the model's equations, worked out in float64."


def _packages(entry: Entry) -> str:
    """By the names that pip knows, since a reproducer on CUDA may need another build."""
    route, gpu = route_of(entry), entry.device is Device.GPU
    return versions_words({distribution_on(m, route, gpu): v for m, v in entry.versions.items()})


def _releases(entry: Entry) -> Iterator[str]:
    for package, found in (entry.releases or {}).items():
        if found.last_good:
            yield f"It began with {package} {found.first_bad}, and {found.last_good} is right."
        else:
            yield f"It is also in {package} {found.first_bad}, the oldest release that was run."
        yield found.first_fixed and f"It is fixed in {found.first_fixed}."


def _installation(entry: Entry) -> str:
    is_built = any(re.search(r"dev|\+(?!cpu|cu\d)", each) for each in entry.versions.values())
    return "A development build" if is_built else "Released package"


def _script(entry: Entry) -> list[str]:
    has_file = isinstance(entry.case, UserCase) and entry.case.source.path
    needs = f"It needs only numpy{', the model' if has_file else ''} and the packages named here"
    script = reproducer(entry, with_heading=False)
    return [markdown.fenced(script, "python"), f"{needs}, and exits 0 once the bug is fixed."]


def _outcome(entry: Entry) -> Iterator[str]:
    failure = entry.failure
    if failure.expected is not None and failure.actual is not None and failure.budget is not None:
        lines = [*_values(failure)]
    else:
        lines = [f"expected  {_expected(entry)}", f"actual    {_actual(entry)}"]
    yield markdown.fenced("\n".join([*map(printable, [*lines, *failure.details])]))


def _values(failure: Outcome) -> Iterator[str]:
    """A small tensor whole, and of a larger one the first elements that are wrong."""
    expected, actual, budget = failure.expected, failure.actual, failure.budget
    assert expected is not None and actual is not None and budget is not None
    shown, which = np.arange(expected.size), one_line(failure.tensor)
    if expected.size > SHOWN_ELEMENTS:
        wrong = np.flatnonzero(beyond_budget(actual, expected, budget))
        shown = wrong[:SHOWN_ELEMENTS]
        which += f".flat[{shown.tolist()}], of {wrong.size} wrong elements in {expected.size}"
    first = "first run" if failure.wrong is Wrong.INCONSISTENT else "expected"
    second = "second" if failure.wrong is Wrong.INCONSISTENT else "actual"
    n = digits(budget, expected)
    rows = [[f"{value:.{n}g}" for value in values.flat[shown]] for values in (expected, actual)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    most = rounded_up(budget).flat[shown].max(initial=0)
    yield f"{which} (rounding accounts for {most:g} at most)"
    for label, row in zip((first, second), rows, strict=True):
        yield f"{label:10}" + "  ".join(map(str.rjust, row, widths))


def _expected(entry: Entry) -> str:
    failure = entry.failure
    if failure.wrong is Wrong.ACCEPTED:
        return "an exception"
    if failure.wrong is Wrong.INCONSISTENT:
        return "the same results from both parts of the script"
    if failure.wrong is Wrong.NAMES:
        return f"the names {list(failure.expected_names)}"
    if failure.wrong is Wrong.DTYPE:
        return f"{one_line(failure.tensor)} has dtype {entry.expected_dtype}"
    if failure.wrong is Wrong.SHAPE and failure.expected is not None:
        return f"{one_line(failure.tensor)} has shape {failure.expected.shape}"
    return "it runs" + ", or is refused with an exception" * (F.EMPTY in entry.case_features)


def _actual(entry: Entry) -> str:
    failure, message = entry.failure, one_line(entry.failure.message)
    step = entry.case.script[failure.step] if failure.wrong is Wrong.ACCEPTED else None  # type: ignore[index]
    if isinstance(step, Misuse):
        return f"the last call is accepted ({step.mistake.replace('_', ' ')})"
    if failure.wrong in (Wrong.NAMES, Wrong.DTYPE, Wrong.SHAPE):
        return message.partition(", not ")[0]
    ending = {Verdict.CRASH: "the process dies: ", Verdict.TIMEOUT: "the call does not return: "}
    return ending.get(failure.verdict, "") + message
