"""What each of a model's inputs is for, going by its name, its type and the user's hints."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.hints import BY_INPUT, GIVEN_ROLES, NO_STATE, Hints
from seqfuzz.fuzz.check.interface.questions import Questions, ask, for_each, raise_any
from seqfuzz.fuzz.check.interface.states import CONTEXT, Described, grown_shapes, state_pairs
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.strategies.arrays import MAX_RANK, Array
from seqfuzz.strategies.text import one_line, suggestion
from seqfuzz.strategies.user_model.interface import DTYPES, Dim, Port, Role

MOST_SETTINGS = 4  # An input of so few numbers may be a temperature or a rate.

_ROLES = (
    (Role.BEAMS, r"beam"),
    (Role.MASK, r"mask"),
    (Role.STARTED, r"use_(cache|past)"),
    (Role.FILLED, r"nonpad|total_seq"),
    (Role.POSITIONS, r"position|(^|_)pos($|_)|write_ind|past_(seq(uence)?_)?len"),
    (Role.LENGTHS, r"len(gth)?s?($|_)"),
    (Role.TOKENS, r"ids?$|token|word|char|text"),
)
_TYPE_RANGES = {"bool": (0, 1), "int8": (-128, 127), "uint8": (0, 255)}


def unnamed(port: str, index: int) -> str:
    return f"{port}.{index}"


def ports_of(description: Mapping[str, Any], hints: Hints) -> tuple[list[Port], list[Port]]:
    """The inputs with their roles, and the outputs. A table's size is still unknown: it is -1."""
    inputs, outputs = description["inputs"], description["outputs"]
    check_names(inputs, outputs, hints)
    asked: list[Questions] = []
    pairs = state_pairs(inputs, outputs, hints, asked)
    if description.get("by_example") and not asked:
        hints = attrs.evolve(hints, shape=grown_shapes(inputs, outputs, pairs) | hints.shape)
    is_stateful = bool(pairs or description.get("variables") or description.get("holds_state"))
    ports = for_each(lambda p: _input(p, hints, pairs, p is inputs[0], is_stateful), inputs, asked)
    raise_any(asked)
    if not any(port.role in (Role.VALUES, Role.TOKENS) for port in ports):
        raise ask("No input is left to draw.", "--role INPUT=values", "--role INPUT=tokens")
    # Nothing says where randomness leads, unless the format is ONNX.
    random = {p["name"] for p in outputs if p.get("random", bool(description.get("random")))}
    everywhere = not random.isdisjoint(pairs.values())
    return ports, [
        Port(name, dtype, (), random=everywhere or name in random, logits="logit" in name.lower())
        for name, dtype in ((port["name"], port["dtype"]) for port in outputs)
    ]


def check_names(inputs: Sequence[Described], outputs: Sequence[Described], hints: Hints) -> None:
    names, results = [port["name"] for port in inputs], [port["name"] for port in outputs]
    for flag in BY_INPUT:
        for name in getattr(hints, flag).keys() - names:
            given = "--inputs" if flag == "data" else f"--{flag}"
            raise BadInput(
                one_line(f"{given}: there is no input {name!r}. {suggestion(name, names)}")
            )
    for name in {*hints.state.values()} - {*results, NO_STATE}:
        raise BadInput(
            one_line(f"--state: there is no output {name!r}. {suggestion(name, results)}")
        )
    for port in (*inputs, *outputs):
        if port["dtype"] not in DTYPES and (port in inputs or port["dtype"] != "None"):
            problem = f"{port['name']} has the type {port['dtype']}"
            raise BadInput(one_line(f"{problem}. check takes tensors of {', '.join(DTYPES)}."))


def _input(
    port: Described, hints: Hints, pairs: Mapping[str, str], first: bool, is_stateful: bool
) -> Port:
    name = port["name"]
    made = Port(name, port["dtype"], tuple(_shape(port, hints)))
    if name in hints.constant:
        return _constant(made, hints.constant[name])
    if name in pairs:
        low, high = hints.range.get(name, (-1, 1))
        return attrs.evolve(made, role=Role.STATE, fed_by=pairs[name], low=low, high=high)
    data, role = hints.data.get(name), hints.role.get(name) or _role(made, port, first, is_stateful)
    if role is None and data is not None and name not in hints.range and len(np.unique(data)) == 1:
        return _constant(made, data.ravel()[:1].astype(np.float64))
    if role is None and data is None and name not in hints.range:
        roles = "|".join(role for role in GIVEN_ROLES if role is not Role.VALUES)
        raise ask(
            f"The input {name} ({made.dtype} {list(made.shape)}) may be a setting, or data.",
            *(f"--constant {name}=VALUE", f"--range {name}=LOW..HIGH", f"--role {name}={roles}"),
        )
    low, high = hints.range.get(name) or _range(made, role or Role.VALUES, data, port.get("table"))
    _require_fit(made, np.array([low, high]), "--range")
    role, steady = role or Role.VALUES, is_stateful and bool(CONTEXT.search(name))
    made = attrs.evolve(made, role=role, low=low, high=high, steady=steady and role.is_drawn)
    if role is Role.LENGTHS and port.get("span"):
        least, most = port["span"]
        least = least if isinstance(least, int) else 1
        return attrs.evolve(made, low=least, high=least, bound=most or 0)
    return made


def role_by_name(name: str) -> Role | None:
    return next((role for role, pattern in _ROLES if re.search(pattern, name.lower())), None)


def _role(port: Port, described: Described, first: bool, is_stateful: bool) -> Role | None:
    named, declared = role_by_name(port.name), described.get("meaning")
    is_few = len(port.shape) < 2 and all(dim in range(MOST_SETTINGS + 1) for dim in port.shape)
    if port.is_float or described.get("quantised"):
        plain = None if is_few and not first else Role.VALUES
        return Role.MASK if named is Role.MASK and len(port.shape) <= 2 else plain
    if declared is Role.STARTED:  # Any setting may choose a branch.
        declared = declared if re.search("cache|past", port.name.lower()) else None
    if not is_stateful:  # Then nothing fills a cache, and the length that counts is drawn.
        ways = {Role.STARTED: None, Role.FILLED: Role.LENGTHS}
        named, declared = ways.get(named, named), ways.get(declared, declared)  # type: ignore[arg-type]
    if declared:
        return Role(declared)
    if named is Role.MASK and len(port.shape) > 2:
        return None  # It may be causal, and either value may mean "keep".
    if named or port.dtype in _TYPE_RANGES:
        return named or (Role.VALUES if first else None)
    return Role.TOKENS if first or described.get("table") else None


def _range(port: Port, role: Role, data: Array | None, table: int | None) -> tuple[float, float]:
    if role in (Role.TOKENS, Role.POSITIONS):
        return 0, table - 1 if table else -1
    if role is Role.FILLED:
        return 1, -1
    if role is not Role.VALUES:
        return 0, 1
    if data is not None and data.size:
        return float(data.min()), float(data.max())
    if port.is_float or port.dtype in _TYPE_RANGES:
        return _TYPE_RANGES.get(port.dtype, (-1, 1))
    if port.dtype == "int16":
        return -(2**15), 2**15 - 1
    raise ask(f"The values of {port.name} have no known range.", f"--range {port.name}=LOW..HIGH")


def _constant(port: Port, values: Array) -> Port:
    _require_fit(port, values, "--constant")
    size = math.prod(dim if isinstance(dim, int) else 0 for dim in port.shape)
    if size and values.size not in (1, size):
        raise BadInput(one_line(f"--constant: {port.name} takes 1 or {size} numbers"))
    return attrs.evolve(port, role=Role.CONSTANT, constant=values)


def _require_fit(port: Port, values: Array, flag: str) -> None:
    with np.errstate(all="ignore"):
        held = values.astype(port.dtype).astype(np.float64)
    if not (np.isfinite(held) if port.is_float else (held == values) | (values == -1)).all():
        raise BadInput(one_line(f"{flag}: {port.name} is {port.dtype}, which cannot hold that"))


def _shape(port: Described, hints: Hints) -> Iterator[Dim]:
    name, declared = port["name"], port["shape"]
    shape = hints.shape.get(name, declared)
    if shape is None and name in hints.data:
        shape = hints.data[name].shape
    if shape is None:
        raise ask(f"The model gives no shape for {name}.", f"--shape {name}=batch,time,8")
    if len(shape) > MAX_RANK:
        raise BadInput(one_line(f"{name} has {len(shape)} axes, and check takes {MAX_RANK}"))
    if declared is not None and len(shape) != len(declared):
        raise BadInput(one_line(f"--shape: {name} has {len(declared)} axes, not {len(shape)}"))
    yield from (unnamed(name, index) if dim is None else dim for index, dim in enumerate(shape))
