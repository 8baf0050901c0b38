"""What every reproducer has: its heading, its guards, and arrays as code."""

import json
import math
import re
import textwrap

import attrs
import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.process.pool import POISON, WorkerSettings
from seqfuzz.oracles.process.worker import M_PERTURB
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.text import one_line, printable, versions_words

WIDTH = 100

_EMULATED = "The script runs as it is on a real GPU. Without one: seqfuzz env emulate python SCRIPT"
_MEMORY_GUARD = """\
def watch_memory():
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < {limit} * 1024:
        time.sleep(0.01)
    print("used more than {limit} MiB", flush=True)
    os._exit(1)


threading.Thread(target=watch_memory, daemon=True).start()"""


@attrs.frozen
class Parts:
    environment: dict[str, str]
    imports: list[str]
    sections: list[str]


def no_such_route(entry: Entry) -> BadInput:
    problem = f"this seqfuzz has no route {entry.route!r}, which the finding needs"
    return BadInput(f"{problem}. If it is a plugin's, give --plugin FILE.")


def script_of(entry: Entry, parts: Parts) -> str:
    environment, (guard_imports, guard) = parts.environment, _guard(entry)
    preamble = [
        *(["import os"] if environment or "os._exit" in guard else []),
        *guard_imports,
        *([""] if environment else []),
        *(f'os.environ["{name}"] = {json.dumps(text)}' for name, text in environment.items()),
    ]
    opening = _heading(entry) + "\n".join(["", *preamble, *parts.imports])
    return "\n\n\n".join(filter(None, [opening, guard, *parts.sections])) + "\n"


def _heading(entry: Entry) -> str:
    versions = versions_words(entry.versions)
    where = entry.hardware.gpu or entry.hardware.architecture
    varies = entry.uninitialised and not entry.diagnosis
    paragraphs = [
        entry.title,
        entry.note,
        entry.origin.evidence if entry.origin else "",
        entry.diagnosis.finding if entry.diagnosis else "",
        f"Seen with {versions} on {entry.device} ({where}): {entry.failure.message}",
        entry.lies_in.words(entry.hardware.emulated) if entry.lies_in else "",
        _EMULATED if entry.hardware.emulated else "",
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


def rounded_up(budget: Array) -> Array:
    return np.array([float(f"{value * 1.05:.1e}") for value in budget.flat]).reshape(budget.shape)


def assignment(name: str, values: Array) -> str:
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
