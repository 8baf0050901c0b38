"""Strategies whose arguments each take a value or a strategy, and are checked."""

import functools
import inspect
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar, get_args, get_origin

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from seqfuzz.strategies.errors import SeqfuzzError
from seqfuzz.strategies.text import clipped, suggestion

T = TypeVar("T")
P = ParamSpec("P")

Given: TypeAlias = T | SearchStrategy[T]
Options = dict[Any, tuple[Any, ...]]  # Each class that an annotation allows, with its arguments.

EITHER = st.booleans()
_WANTED = {
    bool: "True or False",
    int: "a whole number from 0 up",
    float: "a number",
    str: "a string",
    Sequence: "a list",
    Callable: "a function",
    SearchStrategy: "a strategy",
    types.NoneType: "None",
}
_up_to = functools.cache(functools.partial(st.integers, 0))


class Draw:
    """Hypothesis's `draw`, which also lets a plain value through."""

    def __init__(self, draw: st.DrawFn, expected: Mapping[int, tuple[Options, str]]) -> None:
        """`expected` has what each given strategy may draw, and its name, by its id."""
        self._draw, self._expected = draw, expected

    @typing.overload
    def __call__(self, given: SearchStrategy[T]) -> T: ...
    @typing.overload
    def __call__(self, given: Given[T]) -> T: ...
    def __call__(self, given: Any) -> Any:
        if not isinstance(given, SearchStrategy):
            return given
        value, expected = self._draw(given), self._expected.get(id(given))
        return _checked(value, *expected) if expected else value

    def up_to(self, largest: int) -> int:
        return self._draw(_up_to(largest))

    def one_of(self, choices: Sequence[T]) -> T:
        """It shrinks towards the first. A new `sampled_from` each time would cost thrice this."""
        return choices[self.up_to(len(choices) - 1)] if len(choices) > 1 else choices[0]

    def chance(self, probability: float) -> bool:
        return self.up_to(255) >= 256 * (1 - probability)


def strategy(
    make: Callable[Concatenate[Draw, P], T], keywords: Iterable[str] = ()
) -> Callable[P, SearchStrategy[T]]:
    """As `st.composite`. Each argument, or what it draws, must fit its annotation.

    `keywords` are the names that a `**` parameter takes.
    """
    title, whole = make.__name__.lstrip("_"), inspect.signature(make)
    signature = whole.replace(parameters=list(whole.parameters.values())[1:])
    hints: dict[str, Options] = {}
    for name, parameter in signature.parameters.items():
        names = keywords if parameter.kind is parameter.VAR_KEYWORD else [name]
        hints |= dict.fromkeys(names, _options(parameter.annotation))

    required = sum(p.default is p.empty and p.name in hints for p in signature.parameters.values())
    drawn = {name: _options(given.get(SearchStrategy, (Any,))[0]) for name, given in hints.items()}

    def drawing(draw: st.DrawFn, arguments: dict[str, Any]) -> T:
        expected = {
            id(value): (drawn[name], name)
            for name, value in arguments.items()
            if isinstance(value, SearchStrategy)
        }
        return make(Draw(draw, expected), **arguments)  # type: ignore[call-arg]

    drawing.__name__ = drawing.__qualname__ = title
    composite = st.composite(drawing)

    def checking(*positional: P.args, **named: P.kwargs) -> SearchStrategy[T]:
        for name in named.keys() - hints:
            raise SeqfuzzError(f"{title} has no argument {name}. {suggestion(name, hints)}")
        try:
            if len(positional) != required:
                signature.bind(*positional, **named)
        except TypeError as error:
            raise SeqfuzzError(f"{title}: {error}") from None
        given = dict(zip(hints, positional, strict=False)) | named
        return composite({name: _checked(v, hints[name], name) for name, v in given.items()})

    functools.update_wrapper(checking, make)
    checking.__signature__ = signature  # type: ignore[attr-defined]
    return checking


def checked(value: Any, hint: Any, name: str) -> Any:
    """The value, with a name turned into its enum's member."""
    return _checked(value, _options(hint), name)


def _checked(value: Any, options: Options, name: str) -> Any:
    if type(value) in options and type(value) not in (int, str):
        return value
    if SearchStrategy in options and isinstance(value, SearchStrategy):
        return value
    for kind, arguments in options.items():
        if kind is Any:
            return value
        if issubclass(kind, Enum) and isinstance(value, str):
            return _member(kind, value, name)
        if kind is Sequence and isinstance(value, list | tuple):
            of_items = _options(arguments[0])
            return tuple(_checked(item, of_items, name) for item in value)
        if kind in (bool, int, float):
            if _is_number(value, kind):
                return kind(value)
        elif kind is not Sequence and isinstance(value, kind):
            return value
    wanted = " or ".join(_WANTED.get(kind, f"a {kind.__name__}") for kind in options)
    raise SeqfuzzError(f"{name} takes {wanted}, and not {clipped(repr(value), 60)}")


@functools.cache
def _options(hint: Any) -> Options:
    options = get_args(hint) if get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    return {get_origin(option) or option: get_args(option) for option in options}


def _is_number(value: Any, kind: type) -> bool:
    if isinstance(value, bool | np.bool_):
        return kind is bool
    if kind is int:
        return isinstance(value, numbers.Integral) and int(value) >= 0
    return kind is float and isinstance(value, numbers.Real)


def _member(kind: type[Enum], value: str, name: str) -> Enum:
    try:
        return kind(value.lower())
    except ValueError:
        hint = suggestion(value, (member.value for member in kind))
        raise SeqfuzzError(f"{name} cannot be {value!r}. {hint}") from None
