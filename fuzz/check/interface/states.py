"""Which output feeds which input, going by names, shapes and structure."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from seqfuzz.fuzz.check.interface.hints import NO_STATE, Hints
from seqfuzz.fuzz.check.interface.questions import Questions, ask, for_each
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Dim

Described = Mapping[str, Any]  # One port, as a loader describes it.

STATE = re.compile(
    r"state|hidden|cache|past|memory|carry|(^|[^a-z])(h|c|hx|cx|mem|kv)([^a-z]|$)", re.IGNORECASE
)
# Each turns a state's name into what its next value may be called.
_RENAMINGS = (
    (r"past_key_values|past", "present"),
    *((r"$", suffix) for suffix in ("n", "_n", "_out", "_output", "_next", "_new", ".out")),
    *((r"^", prefix) for prefix in ("new_", "next_", "out_", "output_", "updated_", "final_")),
    *((r"(?<![0-9])0$", suffix) for suffix in ("n", "_n", "t", "1")),
    *((r"(?<![a-z])in(?=put[^a-z]|[^a-z])|(?<=[^a-z])in(?=put$|$)", "out"),),
    *((r"initial|init|prev(ious)?|old|last", word) for word in ("final", "next", "new", "y")),
    (r"(initial|init|prev(ious)?|old|last)_", ""),
)
_COUNTER = re.compile(r"offset|count|len|pos|index|step|processed", re.IGNORECASE)
CONTEXT = re.compile(r"^(encoder|enc|cross)_(hidden|out|att|mask|pad)", re.IGNORECASE)


def state_pairs(
    inputs: Sequence[Described], outputs: Sequence[Described], hints: Hints, asked: list[Questions]
) -> dict[str, str]:
    """An input about which a question is added to `asked` is paired with an empty name."""
    pairs, told = dict(hints.state), {*hints.state, *hints.role, *hints.constant}
    open_inputs = [port for port in inputs if port["name"] not in told]
    for port in open_inputs:
        name, free = port["name"], {p["name"].lower(): p["name"] for p in outputs}
        called = (re.sub(old, new, name.lower(), count=1) for old, new in _RENAMINGS)
        match = next((free[n] for n in called if n in free and free[n] not in pairs.values()), None)
        # A filter's audio_in and audio_out are no state.
        if match and len(inputs) > 1 and (port is not inputs[0] or STATE.search(name)):
            pairs[name] = match
    left = [p for p in open_inputs if p["name"] not in pairs and p is not inputs[0]]
    left = [port for port in left if not CONTEXT.search(port["name"])]
    pairs |= _by_structure(left, [port for port in outputs if port["name"] not in pairs.values()])
    left = [port for port in left if port["name"] not in pairs]

    def by_shape(port: Described) -> None:
        name, is_float = port["name"], "float" in port["dtype"]
        alike = [
            p
            for p in left
            if _fits(p, port) and (STATE if is_float else _COUNTER).search(p["name"])
        ]
        taken = {pairs[name] for name in pairs.keys() - {p["name"] for p in alike}}
        fitting = [p["name"] for p in outputs if p["name"] not in taken and _fits(p, port)]
        # An encoder returns its outputs' lengths, which are no state.
        counts = (
            not is_float and not re.search("len", name.lower()) and len(port["shape"] or ()) < 2
        )
        if port in alike and len(alike) == len(fitting) and (is_float or counts):
            pairs[name] = fitting[alike.index(port)]
        elif is_float and (port in alike or (fitting and not _fits(port, inputs[0]))):
            choice, pairs[name] = fitting[-1] if len(fitting) == 1 else "OUTPUT", ""
            among = f" Its shape fits {', '.join(fitting)}." * bool(fitting)
            problem = f"The input {name} may be a state, or an ordinary input.{among}"
            raise ask(problem, f"--state {name}={choice}", f"--state {name}={NO_STATE}")

    for_each(by_shape, left, asked)
    return {name: output for name, output in pairs.items() if output != NO_STATE}


def _by_structure(inputs: Sequence[Described], outputs: Sequence[Described]) -> dict[str, str]:
    """The tensors of one nested argument come back in a row, and have all grown alike."""
    pairs: dict[str, str] = {}
    for stem, members in itertools.groupby(inputs, lambda p: re.split(r"[._]\d", p["name"])[0]):
        group, free = list(members), [p for p in outputs if p["name"] not in pairs.values()]
        runs = (free[at : at + len(group)] for at in range(len(free) - len(group) + 1))
        growths = ((run, {*map(_growth, group, run)}) for run in runs)
        fitting = [run for run, found in growths if None not in found and len(found - {(0, 0)}) < 2]
        if len(group) > 1 and len(fitting) == 1 and STATE.search(stem):
            pairs |= {a["name"]: b["name"] for a, b in zip(group, fitting[0], strict=True)}
    return pairs


def _growth(before: Described, after: Described) -> tuple[int, int] | None:
    """The axis along which an example's state grew, and by how much. None if it does not fit."""
    first, second = before.get("seen"), after.get("seen")
    if before["dtype"] != after["dtype"] or first is None or len(first) != len(second or ()):
        return None
    changes = [
        (at, b - a) for at, (a, b) in enumerate(zip(first, second or (), strict=True)) if a != b
    ]
    if not changes:
        return 0, 0
    return changes[0] if len(changes) == 1 and changes[0][0] and changes[0][1] > 0 else None


def grown_shapes(
    inputs: Sequence[Described], outputs: Sequence[Described], pairs: Mapping[str, str]
) -> dict[str, tuple[Dim, ...]]:
    """An example whose cache grows shows a decoder, which no single shape would serve."""
    results, states = (
        {port["name"]: port for port in outputs},
        [p for p in inputs if p["name"] in pairs],
    )
    growths = [(port, _growth(port, results[pairs[port["name"]]])) for port in states]
    grown = {port["name"]: (port["seen"], *found) for port, found in growths if found and found[1]}
    if not grown:
        return {}
    seen, axis, steps = next(iter(grown.values()))
    shapes = {}
    for port in inputs:
        shape: list[Dim] = list(port["seen"])
        if port["name"] in grown:
            shape[grown[port["name"]][1]] = PAST
        elif port["name"] not in pairs and shape:
            at = min(1, len(shape) - 1)
            shape[at] = {seen[axis] + steps: TOTAL, steps: "time"}.get(shape[at], shape[at])
        shape[:1] = ["batch" if size == seen[0] else size for size in shape[:1]]
        shapes[port["name"]] = tuple(shape)
    return shapes


def _fits(one: Described, other: Described) -> bool:
    first, second = (port.get("seen", port["shape"]) for port in (one, other))
    if one["dtype"] != other["dtype"] or None in (first, second) or len(first) != len(second):
        return False
    return all(a == b for a, b in zip(first, second, strict=True) if type(a) is type(b) is int)
