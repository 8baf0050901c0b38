"""What every reproducer has: its heading, its guards, and arrays as code."""

import ast
import json
import math
import re
import textwrap

import attrs
import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.reproducers.straight.tidying import WIDTH
from seqfuzz.fuzz.store.entry import Entry
from seqfuzz.oracles.process.pool import POISON, WorkerSettings
from seqfuzz.oracles.process.worker import M_PERTURB
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.text import one_line, versions_words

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


def script_of(entry: Entry, parts: Parts, with_heading: bool) -> str:
    guard_imports, guard = _guard(entry)
    *definitions, body = filter(None, [guard, *parts.sections])
    code = "\n".join([*definitions, body])
    settings = [f'os.environ["{n}"] = {json.dumps(text)}' for n, text in parts.environment.items()]
    first = ["import os"] if settings or "os._exit" in guard else []
    imports = (line for line in [*guard_imports, *parts.imports] if _is_used(line, code))
    opening = "\n".join(dict.fromkeys([*first, *settings, *imports]))
    blocks = [_heading(entry) * with_heading + opening, *definitions, body]
    has_functions = any(each.startswith(("def ", "class ")) for each in blocks)
    return ("\n\n\n" if has_functions else "\n\n").join(blocks) + "\n"


def _is_used(statement: str, code: str) -> bool:
    names = (n.asname or n.name for n in ast.walk(ast.parse(statement)) if isinstance(n, ast.alias))
    return any(re.search(rf"\b{name.partition('.')[0]}\b", code) for name in names)


def _heading(entry: Entry) -> str:
    where = entry.hardware.gpu or entry.hardware.architecture
    seen = f"Seen with {versions_words(entry.versions)} on {entry.device} ({where})"
    sentences = [
        entry.title,
        entry.origin.evidence if entry.origin else "",
        f"{seen}: {entry.failure.message}",
        _EMULATED if entry.hardware.emulated else "",
        "That value varies, as uninitialised memory does." * entry.uninitialised,
        "It does not fail on every run." * entry.flaky,
    ]
    text = "\n".join(textwrap.fill(one_line(each), WIDTH - 4) for each in sentences if each)
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"""{escaped}"""\n'


def _guard(entry: Entry) -> tuple[list[str], str]:
    """Imports and code that stand in for the worker's timeout, poison and memory cap."""
    number = re.search(r" ([0-9]{1,9}(?:\.[0-9]+)?) ", entry.failure.message)
    limit = math.ceil(float(number[1])) if number else None
    if entry.failure.verdict is Verdict.TIMEOUT:
        # The wait covers every step here, and not just one.
        seconds = 2 * (limit or math.ceil(WorkerSettings().timeout))
        return ["import faulthandler"], f"faulthandler.dump_traceback_later({seconds}, exit=True)"
    if entry.uninitialised:
        comment = "# M_PERTURB: unwritten memory shows on every run"
        return ["import ctypes"], f"ctypes.CDLL(None).mallopt({M_PERTURB}, {POISON})  {comment}"
    if entry.failure.wrong is Wrong.MEMORY:
        guard = _MEMORY_GUARD.format(limit=limit or WorkerSettings().memory_limit)
        return ["import resource", "import threading", "import time"], guard
    return [], ""


def is_a_lookup(failure: Outcome) -> bool:
    """A reproducer looks up no result that it does not use, and that may be just what fails."""
    return failure.step is not None and failure.message.startswith(("KeyError", "IndexError"))


def rounded_up(budget: Array) -> Array:
    return np.array([float(f"{value * 1.05:.1e}") for value in budget.flat]).reshape(budget.shape)


def shortened(values: Array, budget: Array) -> Array:
    """With as few digits as leave it within the margin that `rounded_up` adds."""
    choices = (np.array([float(f"{v:.{n}g}") for v in values.flat]) for n in range(7, 18))
    with np.errstate(invalid="ignore"):
        near = (
            each for each in choices if not (abs(each - values.flat) > budget.ravel() / 50).any()
        )
        return next(near, values).reshape(values.shape)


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
