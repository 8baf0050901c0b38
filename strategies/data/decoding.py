"""JSON values back to plain data. People edit these files, so each error says how to mend it."""

import contextvars
import functools
import json
import math
import types
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, TypeVar, get_args, get_origin

import attrs
import cattrs
import numpy as np
from cattrs.cols import list_structure_factory
from cattrs.gen import make_dict_structure_fn

from seqfuzz.strategies.arrays import MAX_ELEMENTS, MAX_RANK, Array, is_absurd
from seqfuzz.strategies.blocks.kinds import KIND_OF
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.data.codec import STORED_AS, TAGS
from seqfuzz.strategies.data.script import Step
from seqfuzz.strategies.text import suggestion

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

_WANTED = {
    bool: "true or false, without quotes",
    int: "a whole number",
    float: "a number",
    str: "text in double quotes",
    list: "a list in square brackets",
    dict: "an object in curly brackets",
}
# Making a converter costs as much as a hundred entries do, so all files share one.
_set_aside: contextvars.ContextVar[Mapping[str, Array]] = contextvars.ContextVar("set_aside")


class DecodeError(ValueError):
    """The message names the field that is wrong."""


def decode(plain: Any, kind: type[T], set_aside: Mapping[str, Array]) -> T:
    token = _set_aside.set(set_aside)
    try:
        return _converter.structure(plain, kind)
    except cattrs.BaseValidationError as error:
        problems = cattrs.transform_error(error, format_exception=_describe)
        located = (problem.rpartition(" @ $") for problem in problems[:3])
        worded = (f"{at.lstrip('.')}: {what}" if at else what for what, _, at in located)
        raise DecodeError(" ".join(worded)) from None
    finally:
        _set_aside.reset(token)


def _describe(error: BaseException, _: type | None) -> str:
    if isinstance(error, KeyError):
        return "this field is missing. Add it."
    return str(error) if isinstance(error, DecodeError) else f"it cannot be read ({error})."


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= 40 else f"{text[:40]}…"


def _exactly(value: Any, kind: type) -> Any:
    """Refuse what cattrs would convert, such as "false" to True."""
    if type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    raise DecodeError(f"{_shown(value)} is not of type {kind.__name__}. Write {_WANTED[kind]}.")


def _choice(value: object, choices: Mapping[str, T]) -> T:
    """The choices are in lower case."""
    name = value.strip().lower() if isinstance(value, str) else ""
    if name not in choices:
        raise DecodeError(f"{_shown(value)} is not a known value. {suggestion(name, choices)}")
    return choices[name]


def _scalar(value: object, kind: type) -> Any:
    return _choice(value, _members(kind)) if issubclass(kind, Enum) else _exactly(value, kind)


@functools.cache
def _members(kind: type[Enum]) -> dict[str, Enum]:
    return {member.value.lower(): member for member in kind}


def _collection(hint: Any) -> Hook:
    make: Any = get_origin(hint)
    listed: Any = types.GenericAlias(list, get_args(hint)[:1])
    items = list_structure_factory(listed, _converter)
    return lambda value, _: make(items(_exactly(value, list), listed))


def _mapping(hint: Any) -> Hook:
    items = _converter.gen_structure_mapping(hint)
    return lambda value, _: items(_exactly(value, dict), hint)


def _record(kind: type) -> Hook:
    keys = {field.name: field.metadata.get(STORED_AS, field.name) for field in attrs.fields(kind)}
    renamed: dict[str, Any] = {name: cattrs.override(rename=key) for name, key in keys.items()}
    fields: Hook = make_dict_structure_fn(kind, _converter, **renamed)
    # Older files may have `RETIRED` fields, which are passed over.
    names = frozenset([*keys.values(), *getattr(kind, "RETIRED", ())])

    def structure(value: Any, _: object) -> Any:
        if not _exactly(value, dict).keys() <= names:
            unknown = next(key for key in value if key not in names)
            hint = suggestion(unknown, keys.values())
            raise DecodeError(f"there is no field {_shown(unknown)}. {hint}")
        return fields(value, kind)

    return structure


def _tagged(union: Any) -> Hook:
    kinds = {TAGS[member]: member for member in get_args(union) or KIND_OF}

    def structure(value: Any, _: object) -> Any:
        fields = dict(_exactly(value, dict))
        try:
            kind = _choice(fields.pop("kind", None), kinds)
        except DecodeError as error:
            raise DecodeError(f"the kind {error}") from None
        return _converter.structure(fields, kind)

    return structure


def _array(value: Any, _: object) -> Array:
    match value:
        case np.ndarray() if value.dtype.kind in "biuf":
            return _within_limits(value.astype(np.float64))
        case {"npz": str(name)}:
            if name not in _set_aside.get():
                raise DecodeError("the .npz file beside this one is missing, or lacks the array.")
            return _within_limits(np.asarray(_set_aside.get()[name], np.float64))
        case {"empty": list(shape)}:
            if any(type(size) is not int or size < 0 for size in shape) or math.prod(shape):
                raise DecodeError("an empty array needs a shape of whole numbers, with a 0 in it.")
            _check_shape(tuple(shape))
            return np.zeros(shape)
    try:
        return _within_limits(np.array(_exactly(value, list), np.float64))
    except DecodeError:
        raise
    except (ValueError, TypeError, OverflowError):
        raise DecodeError("an array holds only numbers, in rows of equal length.") from None


def _within_limits(values: Array) -> Array:
    _check_shape(values.shape)
    return values


def _check_shape(shape: tuple[int, ...]) -> None:
    if is_absurd(shape):
        limits = f"{MAX_ELEMENTS} elements or {MAX_RANK} axes"
        raise DecodeError(f"the shape {_shown(shape)} has more than {limits}.")


def _built_on(*origins: type) -> Callable[[Any], bool]:
    return lambda hint: getattr(hint, "__origin__", None) in origins


_converter = cattrs.Converter()
for _kind in (bool, int, float, str, Enum):
    _converter.register_structure_hook(_kind, _scalar)
_converter.register_structure_hook_factory(attrs.has, _record)
_converter.register_structure_hook_factory(_built_on(tuple, frozenset), _collection)
_converter.register_structure_hook_factory(_built_on(dict), _mapping)
_converter.register_structure_hook_factory(lambda hint: hint in (Block, Step), _tagged)
_converter.register_structure_hook_func(lambda hint: hint == Array, _array)
_converter.register_structure_hook(
    int | str, lambda value, _: _exactly(value, int if type(value) is int else str)
)


def decode_by_key(key: str, having: type, lacking: type) -> None:
    """Tell the two kinds of a union apart by a field that only one has."""

    def structure(value: Any, _: object) -> Any:
        return _converter.structure(value, having if key in _exactly(value, dict) else lacking)

    _converter.register_structure_hook(having | lacking, structure)
