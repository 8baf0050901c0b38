"""What the page says of one finding, as JSON values."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.diagnose import wrong_tensor
from seqfuzz.fuzz.report.facts import facts_of, status_words
from seqfuzz.fuzz.report.impact import impact_of
from seqfuzz.fuzz.reproducers.script import reproducer
from seqfuzz.fuzz.store.entry import Entry, Kind
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.diagnosis.trace import trace_of
from seqfuzz.oracles.verdict import Outcome, beyond_budget, digits, excess_of
from seqfuzz.strategies.data.case import Case, Model, input_words
from seqfuzz.strategies.data.describe import block_words, shape_words
from seqfuzz.strategies.features import ordered
from seqfuzz.strategies.rules.table import closure
from seqfuzz.strategies.text import clipped, one_line
from seqfuzz.strategies.user_model.case import UserCase

HEAT_ROWS, HEAT_COLUMNS = 24, 32
LONGEST_SCRIPT = 2**20


def finding_content(path: Path, entry: Entry, hit_on: Iterable[str]) -> dict[str, Any]:
    case = entry.case
    failing = [route for route, verdict in entry.routes.items() if verdict.is_failure]
    return {
        "id": entry.id,
        "title": one_line(entry.title),
        "note": one_line(entry.note),
        "status": entry.status.value,
        "statusWords": status_words(entry),
        "kind": entry.kind.value,
        "severity": list(Kind).index(entry.kind),
        "impact": impact_of(entry).group,
        "stage": one_line(entry.stage),
        "routes": list(dict.fromkeys(map(one_line, [entry.route, *failing, *hit_on]))),
        "features": ordered(closure(entry.features)),
        "named": entry.signature.named_features,
        "upstream": entry.upstream,
        "facts": list((facts_of(entry) | {"File": [one_line(str(path))]}).items()),
        "details": list(entry.failure.details),
        "diagram": _diagram(case.model) if isinstance(case, Case) else _ports(case, entry),
        "trace": _trace(entry),
        "heat": _heat(entry.failure),
        "reproducer": _reproducer(entry),
    }


def _reproducer(entry: Entry) -> str:
    try:
        script = reproducer(entry)
    except BadInput as error:
        return f"# {one_line(str(error))}"
    too_long = f"# It is too long for this page. Run: seqfuzz repro {entry.id}"
    return script if len(script) <= LONGEST_SCRIPT else too_long


def _diagram(model: Model) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = [{"name": "x", "traits": [input_words(model)]}]
    shape = model.input_shape
    for index, block, given in model.walk():
        (name, traits), shape = block_words(block), block.output_shape(given)
        states = [f"{state}{index}" for state in block.initial]
        nodes.append({"name": name, "traits": traits, "states": states})
    return [*nodes, {"name": "y", "traits": [shape_words(shape)]}]


def _ports(case: UserCase, entry: Entry) -> list[dict[str, Any]]:
    interface, node = case.interface, entry.origin.node if entry.origin else ""
    states = [port.name for port in interface.inputs if port.fed_by] + [*interface.variables]
    inputs = [port.name for port in interface.inputs if not port.fed_by]
    shown = [clipped(one_line(name), 24) for name in states[:4]] + ["…"] * (len(states) > 4)
    return [
        {"name": "inputs", "traits": [clipped(one_line(", ".join(inputs)), 80)]},
        {"name": case.source.format.value, "traits": [one_line(node)], "states": shown},
        {"name": "output", "traits": [one_line(entry.failure.tensor)]},
    ]


def _number(value: float) -> float | None:
    """JSON has no infinity."""
    return float(f"{value:.4g}") if math.isfinite(value) and abs(value) < 1e300 else None


def _trace(entry: Entry) -> list[list[float | None]]:
    """An entry that was stored without one still has its first wrong tensor."""
    trace = entry.trace
    if trace is None and isinstance(entry.case, Case) and (route := route_named(entry.route)):
        seen = wrong_tensor(entry.case, entry.failure, route)
        trace = None if seen is None else trace_of(seen)
    return [] if trace is None else [list(map(_number, row)) for row in trace.tolist()]


def _heat(failure: Outcome) -> dict[str, Any] | None:
    """The tensor as a matrix, or the part of it around the first wrong element."""
    expected, actual, budget = failure.expected, failure.actual, failure.budget
    if expected is None or actual is None or budget is None or not expected.size:
        return None
    if not expected.shape == actual.shape == budget.shape:
        return None
    columns = next((size for size in reversed(expected.shape) if size > 1), 1)
    positions = np.arange(expected.size).reshape(-1, columns)
    row, column = divmod(int(beyond_budget(actual, expected, budget).argmax()), columns)
    top = max(0, min(row - HEAT_ROWS // 2, len(positions) - HEAT_ROWS))
    left = max(0, min(column - HEAT_COLUMNS // 2, columns - HEAT_COLUMNS))
    window, excess = (
        positions[top:, left:][:HEAT_ROWS, :HEAT_COLUMNS],
        excess_of(actual, expected, budget),
    )
    n = digits(budget, expected)

    def cell(position: int) -> list[Any]:
        at = tuple(map(int, np.unravel_index(position, expected.shape)))
        return [str(list(at)), f"{expected[at]:.{n}g}", f"{actual[at]:.{n}g}", _number(excess[at])]

    return {
        "tensor": one_line(failure.tensor),
        "shape": shape_words(expected.shape),
        "whole": window.size == expected.size,
        "rows": [list(map(cell, cells)) for cells in window.tolist()],
    }
