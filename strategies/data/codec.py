"""Plain data as JSON that reads well in a diff: no defaults, a matrix row per line."""

import hashlib
import json
from collections.abc import Callable, Set
from enum import Enum
from typing import Any, get_args

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.kinds import KIND_OF
from seqfuzz.strategies.data.script import Step

INLINE_LIMIT = 512  # Elements. Larger arrays are set aside, to be stored in binary.
LINE_WIDTH = 100
STORED_AS = "stored as"  # In a field's metadata: its key in files, if that is not its name.

TAGS = {kind: kind.__name__.lower() for kind in (*KIND_OF, *get_args(Step))}


def encode(data: object, set_aside: dict[str, Array] | None) -> Any:
    """Return `data` as JSON values. With `set_aside`, large arrays go there and are referred to."""

    def encode_array(values: Array) -> Any:
        if values.size == 0:
            return {"empty": list(values.shape)}
        if values.size > INLINE_LIMIT and set_aside is not None:
            name = f"array{len(set_aside)}"
            set_aside[name] = values
            return {"npz": name}
        return _encode_numbers(values.tolist())

    return _plain(data, encode_array)


def as_plain(data: object) -> Any:
    """As `encode`, but with copies of the arrays as they are."""
    return _plain(data, np.copy)


def digest(data: object) -> bytes:
    """A hash of the content, equal for equal data."""
    plain = _plain(data, lambda a: (a.shape, hashlib.sha256(a.astype(float).tobytes()).digest()))
    return hashlib.sha256(repr(plain).encode()).digest()


def dumps(plain: Any, indent: str = "") -> str:
    flat = json.dumps(plain, ensure_ascii=False)
    if not isinstance(plain, dict | list) or len(indent + flat) <= LINE_WIDTH - 20:
        return flat
    inner = indent + "  "
    if isinstance(plain, dict):
        items = [f"{inner}{json.dumps(key)}: {dumps(item, inner)}" for key, item in plain.items()]
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if not any(isinstance(item, dict | list) for item in plain):
        return flat
    return "[\n" + ",\n".join(inner + dumps(item, inner) for item in plain) + f"\n{indent}]"


def _plain(data: object, encode_array: Callable[[Array], Any]) -> Any:
    if isinstance(data, np.ndarray):
        return encode_array(data)
    if isinstance(data, Enum):
        return data.value
    if isinstance(data, np.generic):
        return data.item()
    if isinstance(data, Set | tuple | list):
        items = sorted(data) if isinstance(data, Set) else data
        return [_plain(item, encode_array) for item in items]
    if isinstance(data, dict):
        return {key: _plain(item, encode_array) for key, item in data.items()}
    if not attrs.has(kind := type(data)):
        return data
    plain = {"kind": TAGS[kind]} if kind in TAGS else {}
    for field in attrs.fields(kind):
        value = getattr(data, field.name)
        if isinstance(value, np.ndarray) or value != field.default:
            plain[field.metadata.get(STORED_AS, field.name)] = _plain(value, encode_array)
    return plain


def _encode_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_encode_numbers(item) for item in value]
    if not np.isfinite(value):
        return str(value)  # JSON has no NaN or infinity.
    return int(value) if abs(value) < 2**53 and value == int(value) else value
