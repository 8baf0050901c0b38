"""What each of a model's inputs is for, going by its name, its type and the user's hints."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.hints import GIVEN_ROLES, NO_STATE, Hints
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.strategies.arrays import MAX_RANK, Array
from seqfuzz.strategies.text import one_line, suggestion
from seqfuzz.strategies.user_model.interface import DTYPES, Dim, Port, Role

Described = Mapping[str, Any]  # One port, as a loader describes it.

MOST_SETTINGS = 4  # An input of so few numbers may be a temperature or a rate.

_STATE = re.compile(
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
_ROLES = (
    (Role.BEAMS, r"beam"),
    (Role.MASK, r"mask"),
    (Role.POSITIONS, r"position|(^|_)pos($|_)"),
    (Role.LENGTHS, r"len(gth)?s?($|_)"),
    (Role.TOKENS, r"ids?$|token|word|char|text"),
)
_TYPE_RANGES = {"bool": (0, 1), "int8": (-128, 127), "uint8": (0, 255)}


def ask(problem: str, *flags: str) -> BadInput:
    return BadInput("\n  ".join([f"{one_line(problem)} Say which with:", *map(one_line, flags)]))


def unnamed(port: str, index: int) -> str:
    return f"{port}.{index}"


def ports_of(description: Mapping[str, Any], hints: Hints) -> tuple[list[Port], list[Port]]:
    """The inputs with their roles, and the outputs. A table's size is still unknown: it is -1."""
    inputs, outputs = description["inputs"], description["outputs"]
    _check_names(inputs, outputs, hints)
    pairs = _state_pairs(inputs, outputs, hints)
    ports = [_input(port, hints, pairs, first=port is inputs[0]) for port in inputs]
    if not any(port.role in (Role.VALUES, Role.TOKENS) for port in ports):
        raise ask("No input is left to draw.", "--role INPUT=values", "--role INPUT=tokens")
    # Nothing says where randomness leads, unless the format is ONNX.
    random = {p["name"] for p in outputs if p.get("random", bool(description.get("random")))}
    everywhere = not random.isdisjoint(pairs.values())
    return ports, [
        Port(p["name"], p["dtype"], (), random=everywhere or p["name"] in random) for p in outputs
    ]


def _check_names(inputs: Sequence[Described], outputs: Sequence[Described], hints: Hints) -> None:
    names, results = [port["name"] for port in inputs], [port["name"] for port in outputs]
    for flag in ("state", "range", "constant", "role", "shape", "data"):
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


def _state_pairs(
    inputs: Sequence[Described], outputs: Sequence[Described], hints: Hints
) -> dict[str, str]:
    pairs, told = dict(hints.state), {*hints.state, *hints.role, *hints.constant}
    open_inputs = [port for port in inputs if port["name"] not in told]
    for port in open_inputs:
        name, free = port["name"], {p["name"].lower(): p["name"] for p in outputs}
        called = (re.sub(old, new, name.lower(), count=1) for old, new in _RENAMINGS)
        match = next((free[n] for n in called if n in free and free[n] not in pairs.values()), None)
        # A filter's audio_in and audio_out are no state.
        if match and len(inputs) > 1 and (port is not inputs[0] or _STATE.search(name)):
            pairs[name] = match
    left = [p for p in open_inputs if p["name"] not in pairs and p is not inputs[0]]
    for port in (port for port in left if "float" in port["dtype"]):
        alike = [p for p in left if _fits(p, port) and _STATE.search(p["name"])]
        taken = {pairs[name] for name in pairs.keys() - {p["name"] for p in alike}}
        fitting = [p["name"] for p in outputs if p["name"] not in taken and _fits(p, port)]
        if port in alike and len(alike) == len(fitting):
            pairs[port["name"]] = fitting[alike.index(port)]
        elif port in alike or (fitting and not _fits(port, inputs[0])):
            name, choice = port["name"], fitting[-1] if len(fitting) == 1 else "OUTPUT"
            among = f" Its shape fits {', '.join(fitting)}." * bool(fitting)
            problem = f"The input {name} may be a state, or an ordinary input.{among}"
            raise ask(problem, f"--state {name}={choice}", f"--state {name}={NO_STATE}")
    return {name: output for name, output in pairs.items() if output != NO_STATE}


def _fits(one: Described, other: Described) -> bool:
    first, second = (port.get("seen", port["shape"]) for port in (one, other))
    if one["dtype"] != other["dtype"] or None in (first, second) or len(first) != len(second):
        return False
    return all(a == b for a, b in zip(first, second, strict=True) if type(a) is type(b) is int)


def _input(port: Described, hints: Hints, pairs: Mapping[str, str], first: bool) -> Port:
    name = port["name"]
    made = Port(name, port["dtype"], tuple(_shape(port, hints)))
    if name in hints.constant:
        return _constant(made, hints.constant[name])
    if name in pairs:
        low, high = hints.range.get(name, (-1, 1))
        return attrs.evolve(made, role=Role.STATE, fed_by=pairs[name], low=low, high=high)
    data, role = hints.data.get(name), hints.role.get(name) or _role(made, port, first)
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
    return attrs.evolve(made, role=role or Role.VALUES, low=low, high=high)


def _role(port: Port, described: Described, first: bool) -> Role | None:
    named = next((role for role, name in _ROLES if re.search(name, port.name.lower())), None)
    is_few = len(port.shape) < 2 and all(dim in range(MOST_SETTINGS + 1) for dim in port.shape)
    if port.is_float or described.get("quantised"):
        plain = None if is_few and not first else Role.VALUES
        return Role.MASK if named is Role.MASK and len(port.shape) <= 2 else plain
    if described.get("lengths"):
        return Role.LENGTHS
    if named is Role.MASK and len(port.shape) > 2:
        return None  # It may be causal, and either value may mean "keep".
    if named or port.dtype in _TYPE_RANGES:
        return named or (Role.VALUES if first else None)
    return Role.TOKENS if first or described.get("table") else None


def _range(port: Port, role: Role, data: Array | None, table: int | None) -> tuple[float, float]:
    if role in (Role.TOKENS, Role.POSITIONS):
        return 0, table - 1 if table else -1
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
