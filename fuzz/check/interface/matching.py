"""Which input, output and state of an artifact is which of its source's."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.hints import NO_STATE, Hints
from seqfuzz.fuzz.check.interface.naming import role_by_name
from seqfuzz.fuzz.check.interface.questions import Questions, ask, raise_any
from seqfuzz.fuzz.check.interface.states import CONTEXT, STATE, Described
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.text import one_line, suggestion
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Dim, Interface, Port, Role


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def match_inputs(
    lead: Interface, others: Sequence[Described], told: Mapping[str, str]
) -> dict[str, str]:
    """From the understood model's names to the other's: by name, or else by kind and order."""
    named = {plain_name(port["name"]): port["name"] for port in others}
    pairs = {p.name: named[plain_name(p.name)] for p in lead.inputs if plain_name(p.name) in named}
    pairs = {a: b for a, b in pairs.items() if b not in told.values()} | dict(told)
    for port in (port for port in lead.inputs if port.name not in pairs):
        free = (other for other in others if other["name"] not in pairs.values())
        if other := next((other for other in free if _may_be(port, other, others[0])), None):
            pairs[port.name] = other["name"]
    return {ours: theirs for ours, theirs in pairs.items() if theirs != NO_STATE}


def _may_be(port: Port, other: Described, first: Described) -> bool:
    name, shape = other["name"], other["shape"]
    if port.is_float != ("float" in other["dtype"]) or port.steady != bool(CONTEXT.search(name)):
        return False
    if shape is not None and len(shape) != len(port.shape):
        return False
    if port.is_float and port.role is not Role.MASK:
        is_state = bool(STATE.search(name)) and other is not first and not port.steady
        return is_state == (port.role is Role.STATE)
    return (role_by_name(name) or port.role) is port.role


def pinned_axes(lead: Sequence[Described], others: Sequence[Described]) -> dict[str, list[Any]]:
    """The shapes of inputs that the other model declares more of, under the same name."""
    declared = {plain_name(port["name"]): port["shape"] or () for port in others}
    pinned = {}
    for port in lead:
        own, theirs = port["shape"] or (), declared.get(plain_name(port["name"]), ())
        if len(own) == len(theirs):
            pairs = zip(own, theirs, strict=True)
            pinned[port["name"]] = [
                b if type(b) is int and type(a) is not int else a for a, b in pairs
            ]
    return pinned


def lent_hints(
    lead: Interface, others: Sequence[Described], pairs: Mapping[str, str], hints: Hints
) -> Hints:
    """What is known of one model, as hints for the other. Both then have the same axes."""
    described, renamed = {port["name"]: port for port in others}, dict[str, Dim]()
    ports = {pairs[port.name]: port for port in lead.inputs if port.name in pairs}
    ports = {
        name: port
        for name, port in ports.items()
        if len(described[name]["shape"] or port.shape) == len(port.shape)
    }
    for name, port in ports.items():
        for theirs, ours in zip(described[name]["shape"] or (), port.shape, strict=False):
            if isinstance(theirs, str) and not {theirs, ours} & {PAST, TOTAL}:
                renamed.setdefault(theirs, ours)
    shapes: dict[str, Any] = {
        name: tuple(renamed.get(dim, dim) for dim in port["shape"])
        for name, port in described.items()
        if port["shape"] and not renamed.keys().isdisjoint(port["shape"])
    }
    for name, port in ports.items():
        # One side may keep a mask's past itself, and a cache may have another layout there.
        own_way = port.role is Role.MASK and TOTAL in (described[name]["shape"] or ())
        if not own_way and (port.role is not Role.STATE or _is_alike(port, described[name])):
            shapes[name] = port.shape
    drawn = {name: port for name, port in ports.items() if port.role.is_drawn}
    spans = {n: (p.low, p.high) for n, p in drawn.items() if p.role in (Role.VALUES, Role.TOKENS)}
    tables = {name: described[name].get("table") or np.inf for name in spans}
    own = hints.about(described)
    return attrs.evolve(
        own,
        axis={},
        shape=shapes | own.shape,
        role={name: port.role for name, port in drawn.items()} | own.role,
        range={n: (low, min(high, tables[n] - 1)) for n, (low, high) in spans.items()} | own.range,
        constant={n: p.constant for n, p in ports.items() if p.constant is not None} | own.constant,
    )


def _is_alike(port: Port, other: Described) -> bool:
    sizes = zip(port.shape, other["shape"] or (), strict=False)
    return all(a == b for a, b in sizes if type(a) is type(b) is int)


def require_matched(artifact: Interface, source: Interface, pairs: Mapping[str, str]) -> None:
    """A mask that one side lacks is left full, and a token type is left at 0."""
    asked: list[Questions] = []
    sides = ((artifact, pairs.keys(), "artifact"), (source, pairs.values(), "source"))
    for interface, matched, side in sides:
        for port in interface.drawn:
            is_optional = port.role is Role.MASK or (side == "source" and "type" in port.name)
            if port.name not in matched and not is_optional:
                form = f"{port.name}=NAME" if side == "artifact" else f"NAME={port.name}"
                problem = f"The {side}'s input {port.name} ({port.dtype} {list(port.shape)})"
                flags = (f"--match {form}", f"--constant {port.name}=VALUE")
                asked.append(ask(f"{problem} matches none of the other model's.", *flags))
    raise_any(asked)


def require_known(told: Mapping[str, str], ours: Sequence[str], theirs: Sequence[str]) -> None:
    for name, other in told.items():
        for side, given, names in (
            ("artifact", name, ours),
            ("source", other, [*theirs, NO_STATE]),
        ):
            if given not in names:
                problem = f"--match: the {side} has no input or output {given!r}."
                raise BadInput(one_line(f"{problem} {suggestion(given, names)}"))


def match_by_value(ours: Tensors, theirs: Tensors) -> dict[str, str]:
    """Of tensors that are shaped alike, the closest go together. In the order of `theirs`."""
    distances = [
        (_distance(a, b), at, one, other)
        for at, (one, a) in enumerate(ours.items())
        for other, b in theirs.items()
        if a.size and a.squeeze().shape == b.squeeze().shape
    ]
    pairs: dict[str, str] = {}
    for *_, one, other in sorted(distances):
        if one not in pairs and other not in pairs.values():
            pairs[one] = other
    order = list(theirs)
    return dict(sorted(pairs.items(), key=lambda pair: order.index(pair[1])))


def _distance(first: Array, second: Array) -> float:
    a, b = (
        np.nan_to_num(values.astype(np.float64).ravel()).clip(-1e30, 1e30)
        for values in (first, second)
    )
    return float(np.linalg.norm(a - b) / (np.linalg.norm(a) + np.linalg.norm(b) or 1))
