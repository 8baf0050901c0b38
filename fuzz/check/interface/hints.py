"""What the user says of a model: by flags, in a TOML file, and with real inputs."""

import math
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.hint_files import read_npz, read_toml
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.store.documents import FORMAT
from seqfuzz.strategies.arrays import MAX_ELEMENTS, MAX_RANK, Array, is_absurd
from seqfuzz.strategies.text import clipped, one_line, suggestion
from seqfuzz.strategies.user_model.interface import Dim, Role

NO_STATE = "none"
GIVEN_ROLES = tuple(role for role in Role if role not in (Role.CONSTANT, Role.STATE))
BY_INPUT = ("state", "range", "constant", "role", "shape", "data")


@attrs.frozen(eq=False)
class Hints:
    """Each field but the last is a flag, and a table of the file."""

    state: dict[str, str]
    axis: dict[str, tuple[int, int]]
    range: dict[str, tuple[float, float]]
    constant: dict[str, Array]
    role: dict[str, Role]
    shape: dict[str, tuple[Dim | None, ...]]
    match: dict[str, str]
    data: dict[str, Array]

    def about(self, names: Container[str]) -> "Hints":
        """Those that name one of these inputs. Of two models, each gets its own."""
        tables = {flag: getattr(self, flag) for flag in BY_INPUT}
        kept = {
            flag: {n: v for n, v in given.items() if n in names} for flag, given in tables.items()
        }
        return attrs.evolve(self, **kept)


def _span(text: str) -> tuple[float, float]:
    ends = [float(part) for part in re.split(r"\.\.|,", text)]
    if len(ends) > 2 or not -math.inf < ends[0] <= ends[-1] < math.inf:
        raise ValueError
    return ends[0], ends[-1]


def _sizes(text: str) -> tuple[int, int]:
    low, high = _span(text)
    if not (low.is_integer() and high.is_integer() and low >= 1 and high <= MAX_ELEMENTS):
        raise ValueError
    return int(low), int(high)


def _numbers(text: str) -> Array:
    words = {"true": "1", "false": "0"}
    return np.array([float(words.get(part.strip().lower(), part)) for part in text.split(",")])


def _role(text: str) -> Role:
    if (role := Role(text.lower())) not in GIVEN_ROLES:
        raise ValueError
    return role


def _dims(text: str) -> tuple[Dim | None, ...]:
    parts = [part.strip() for part in text.strip("[]()").split(",")] if text.strip("[]()") else []
    if not all(parts) or "0" in parts:
        raise ValueError
    dims = tuple(None if p in ("?", "-1") else int(p) if p.isdigit() else p for p in parts)
    if is_absurd(tuple(dim if isinstance(dim, int) else 1 for dim in dims)):
        raise ValueError
    return dims


# How each flag's value is read, and written.
FLAGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "state": (str, f"INPUT=OUTPUT or INPUT={NO_STATE}"),
    "axis": (_sizes, f"AXIS=SIZE or AXIS=LOW..HIGH, from 1 to {MAX_ELEMENTS:,}"),
    "range": (_span, "INPUT=LOW..HIGH"),
    "constant": (_numbers, "INPUT=NUMBER or INPUT=NUMBER,NUMBER,..."),
    "role": (_role, f"INPUT={'|'.join(GIVEN_ROLES)}"),
    "shape": (
        _dims,
        f"INPUT=DIM,..., where a DIM is a size, a name or ?. "
        f"The limit is {MAX_RANK} axes and {MAX_ELEMENTS:,} numbers",
    ),
    "match": (str, f"NAME=SOURCES_NAME or NAME={NO_STATE}"),
}


def written(hints: Hints) -> dict[str, dict[str, str]]:
    """As the flags' values."""

    def text(flag: str, value: Any) -> str:
        if isinstance(value, str):
            return value
        parts = ("?" if part is None else str(part) for part in value)
        return (".." if flag in ("axis", "range") else ",").join(parts)

    return {flag: {n: text(flag, v) for n, v in getattr(hints, flag).items()} for flag in FLAGS}


def read_hints(flags: Mapping[str, Sequence[str]], config: Path | None, data: Path | None) -> Hints:
    """A flag overrides the file."""
    tables: dict[str, dict[str, Any]] = {flag: {} for flag in FLAGS}
    given = [(f"{config}: [{flag}] ", flag, *item) for flag, *item in _read_config(config)]
    given += [(f"--{flag} ", flag, *t.rpartition("=")[::2]) for flag in FLAGS for t in flags[flag]]
    for where, flag, name, text in given:
        parse, form = FLAGS[flag]
        try:
            if not name.strip() or not (text.strip() or flag == "shape"):
                raise ValueError
            tables[flag][name.strip()] = parse(text.strip())
        except ValueError:
            typed = clipped(f"{name}={text}" if name else text, 200)
            raise BadInput(one_line(f"{where}{typed} cannot be read. Write {form}.")) from None
    return Hints(**tables, data=read_npz(data) if data else {})


def _read_config(path: Path | None) -> Iterator[tuple[str, str, str]]:
    if path is None:
        return
    tables = read_toml(path)
    if (version := tables.pop("format", FORMAT)) != FORMAT:
        raise BadInput(one_line(f"{path} has format {version!r}, and this seqfuzz reads {FORMAT}"))
    for flag, table in tables.items():
        if flag not in FLAGS or not isinstance(table, dict):
            hint = f"Write [{flag}] above its lines." if flag in FLAGS else suggestion(flag, FLAGS)
            raise BadInput(one_line(f"{path} can have no {flag!r} outside a known table. {hint}"))
        yield from ((flag, name, text) for name, text in _flattened(table))


def _flattened(table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """To TOML, a name with a dot is a table within a table."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", text) for inner, text in _flattened(value))
        else:
            yield name, ",".join(map(str, value)) if isinstance(value, list) else str(value)
