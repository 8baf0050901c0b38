"""A standalone script for a finding: the program that the worker ran, with its arrays inlined."""

import json
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from seqfuzz.fuzz.entry import Entry
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.text import one_line, printable, versions_words
from seqfuzz.oracles.pool import POISON, WorkerSettings
from seqfuzz.oracles.program import Program, write_program
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.variants import route_named
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong, digits
from seqfuzz.oracles.worker import M_PERTURB
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F
from seqfuzz.strategies.traits import features_of

WIDTH = 100
NUMPY_DIGITS = 8

_MEMORY_GUARD = """\
def watch_memory():
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < {limit} * 1024:
        time.sleep(0.01)
    print("used more than {limit} MiB", flush=True)
    os._exit(1)


threading.Thread(target=watch_memory, daemon=True).start()"""


def route_of(entry: Entry) -> Route:
    if (route := route_named(entry.route)) is None:
        problem = f"this seqfuzz has no route {entry.route!r}, which the finding needs"
        raise BadInput(f"{problem}. If it is a plugin's, give --plugin FILE.")
    return route


def reproducer(entry: Entry) -> str:
    """The script exits non-zero while the fault is there, and 0 once it is fixed."""
    route, failure = route_of(entry), entry.failure
    programs = [write_program(c, route, entry.device)[0] for c in (*entry.history, entry.case)]
    environment = route.environment(entry.device)
    guard_imports, guard = _guard(entry)
    preamble = [
        *(["import os"] if environment or "os._exit" in guard else []),
        *guard_imports,
        *([""] if environment else []),
        *(f'os.environ["{name}"] = {json.dumps(text)}' for name, text in environment.items()),
    ]
    imports = dict.fromkeys(line for program in programs for line in program.imports)
    sections = [_heading(entry) + "\n".join(["", *preamble, *imports]), guard]
    for program in programs[:-1]:
        body = _guarded(_body(program, None), "pass")
        sections += [*program.definitions, f"# The fault needs this to have run first.\n{body}"]

    last = failure.step if failure.verdict is Verdict.MISMATCH else None
    body = _body(programs[-1], last)
    if failure.wrong is Wrong.INCONSISTENT:
        body = _both_passes(programs[-1], failure)
    if F.EMPTY in features_of(entry.case):
        body = _guarded(body, 'print("Refused cleanly, which is fine:", error)', "raise SystemExit")
    sections += [*programs[-1].definitions, f"{body}\n\n" + "\n".join(_check(entry))]
    return "\n\n\n".join(filter(None, sections)) + "\n"


def _heading(entry: Entry) -> str:
    versions = versions_words(entry.versions)
    where = entry.hardware.gpu or entry.hardware.architecture
    varies = entry.uninitialised and not entry.diagnosis
    paragraphs = [
        entry.title,
        entry.note,
        entry.diagnosis.finding if entry.diagnosis else "",
        f"Seen with {versions} on {entry.device} ({where}): {entry.failure.message}",
        "That value varies, as uninitialised memory does." if varies else "",
        "It does not fail on every run." if entry.flaky else "",
    ]
    wrapped = (textwrap.fill(one_line(text), WIDTH - 4) for text in paragraphs if text)
    # Details are laid out in columns, so their spaces stay.
    details = map(printable, entry.failure.details)
    text = "\n\n".join(filter(None, [*wrapped, "\n".join(details)]))
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{escaped}\n"""\n'


def _guard(entry: Entry) -> tuple[list[str], str]:
    """Imports and code that stand in for the worker's timeout, poison and memory cap."""
    number = re.search(r" ([0-9]{1,9}(?:\.[0-9]+)?) ", entry.failure.message)
    limit = math.ceil(float(number[1])) if number else None
    if entry.failure.verdict is Verdict.TIMEOUT:
        # The wait covers every step here, and not just one.
        seconds = 2 * (limit or math.ceil(WorkerSettings().timeout))
        return ["import faulthandler"], f"faulthandler.dump_traceback_later({seconds}, exit=True)"
    if entry.uninitialised:
        comment = "# glibc's M_PERTURB, so that memory which is never written shows on every run."
        return ["import ctypes"], f"{comment}\nctypes.CDLL(None).mallopt({M_PERTURB}, {POISON})"
    if entry.failure.wrong is Wrong.MEMORY:
        guard = _MEMORY_GUARD.format(limit=limit or WorkerSettings().memory_limit)
        return ["import resource", "import threading", "import time"], guard
    return [], ""


def _body(program: Program, last_step: int | None) -> str:
    if last_step is None:
        return _with_steps(program, [*program.steps, *program.second_pass])
    return _with_steps(program, program.steps[: last_step + 1])


def _both_passes(program: Program, failure: Outcome) -> str:
    """Code that binds `expected` to what the first pass gave, and ends with the second."""
    if program.relation is None or failure.step is None:
        raise BadInput("the finding is of a metamorphic oracle, but its case names none")
    steps, given = list(program.steps), program.relation.given(failure.step)
    if given is None:
        keeping = f"expected = seen[{json.dumps(failure.tensor)}].astype(np.float64)"
        steps.insert(failure.step + 1, keeping)
    elif failure.tensor in given:
        steps.insert(0, f"expected = {failure.tensor}.astype(np.float64)")
    heading = f"\n# The same, {program.relation.promise}."
    return _with_steps(program, [*steps, heading, *program.second_pass[: failure.step + 2]])


def _with_steps(program: Program, steps: Sequence[str]) -> str:
    arrays = [_assignment(name, values) for name, values in program.arrays.items()]
    running = "\n".join(filter(None, [*program.conversions, program.open, *steps]))
    return "\n\n".join(filter(None, ["\n".join(arrays), program.build, running]))


def _guarded(body: str, *handler: str) -> str:
    handling = textwrap.indent("\n".join(handler), "    ")
    return f"try:\n{textwrap.indent(body, '    ')}\nexcept Exception as error:\n{handling}"


def _check(entry: Entry) -> Iterator[str]:
    failure = entry.failure
    if failure.verdict is not Verdict.MISMATCH:
        yield 'print("It ran to the end.")'
        return
    actual = f"seen[{json.dumps(failure.tensor)}]"
    same = "actual == expected"
    if failure.wrong is Wrong.ACCEPTED:
        yield 'expected, actual = "refused", "accepted" if seen else "refused"'
    elif failure.wrong is Wrong.NAMES:
        yield f"expected, actual = {sorted(failure.expected_names)}, sorted(seen)"
    elif failure.wrong is Wrong.DTYPE:
        dtype = entry.case.model.carrier(failure.tensor)
        yield f"expected, actual = {dtype!r}, {actual}.dtype.name"
    elif failure.wrong is Wrong.SHAPE:
        yield f"expected, actual = {np.shape(failure.expected)}, {actual}.shape"  # type: ignore[arg-type]
    elif failure.budget is None:
        yield f"expected, actual = expected.shape, {actual}.shape"
    else:
        assert failure.expected is not None
        if failure.wrong is Wrong.VALUES:
            yield _assignment("expected", failure.expected)
        yield _assignment("budget", _rounded_up(failure.budget)) + "  # for rounding"
        yield f"actual = {actual}.astype(np.float64)"
        if (precision := digits(failure.budget, failure.expected)) > NUMPY_DIGITS:
            yield f"np.set_printoptions(precision={precision})"
        same = "(abs(actual - expected) <= budget).all()"
        if np.isinf(failure.budget).any():
            same = "(abs(actual - expected) <= budget)[np.isfinite(budget)].all()"
    shown = "" if failure.budget is None else ".ravel()"
    yield f'print("expected", expected{shown})'
    yield f'print("actual  ", actual{shown})'
    yield f"raise SystemExit(0 if {same} else 1)"


def _rounded_up(budget: Array) -> Array:
    return np.array([float(f"{value * 1.05:.1e}") for value in budget.flat]).reshape(budget.shape)


def _assignment(name: str, values: Array) -> str:
    dtype = "bool" if values.dtype == bool else f"np.{values.dtype.name}"
    for fill, maker in ((0, "zeros"), (1, "ones")):
        if (values == fill).all():
            return f"{name} = np.{maker}({values.shape}, {dtype})"
    # numpy prints the fewest digits that give the same value back in its type.
    numbers = np.array([str(value).removesuffix(".0") for value in values.flat], object)
    nested = str(numbers.reshape(values.shape).tolist()).replace("'", "")
    nested = nested.replace("inf", "np.inf").replace("nan", "np.nan")
    return textwrap.fill(
        f"{name} = np.array({nested}, {dtype})",
        WIDTH,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
