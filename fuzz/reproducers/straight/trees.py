"""Small questions about syntax trees."""

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

N = TypeVar("N", bound=ast.AST)

MARK = "#"  # Between an inlined variable's name, and the number that makes it unique.
REMARK = "_remark_"  # A call of this stands for a comment, or for an empty line.
CLOSURES = (ast.Lambda, ast.FunctionDef, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr, ast.Assert, ast.Raise)
_UNCHANGING = (
    *SIMPLE,
    *CLOSURES,
)  # Only the statements that `blocks_of` opens are edited in place.


def name(text: str) -> ast.Name:
    return ast.Name(text, ast.Load())


def assign(variable: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(variable, ast.Store())], value, lineno=0)


def assigned(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    match statement:
        case ast.Assign([ast.Name(variable)], value):
            return variable, value
    return None


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Three times as quick as `ast.walk`, which would be most of the time."""
    waiting: list[Any] = [*nodes]
    while waiting:
        node = waiting.pop()
        if type(node) is list:
            waiting += node
        elif isinstance(node, ast.AST):
            yield node
            if not isinstance(node, ast.Name | ast.Constant):
                waiting += vars(node).values()


class _Uses(NamedTuple):
    read: set[str]
    stored: set[str]
    captured: set[str]


def _uses(node: ast.AST) -> _Uses:
    return _lasting_uses(node) if isinstance(node, _UNCHANGING) else _found_uses(node)


def _found_uses(root: ast.AST) -> _Uses:
    uses = _Uses(set(), set(), set())
    for node in walk([root]):
        if isinstance(node, ast.Name):
            (uses.stored if isinstance(node.ctx, ast.Store) else uses.read).add(node.id)
        elif isinstance(node, ast.arg):
            uses.stored.add(node.arg)
        elif isinstance(node, ast.AugAssign):
            uses.read.update(names_in(node.target))
        elif isinstance(node, CLOSURES):
            inner = [*ast.iter_child_nodes(node)]
            uses.captured.update(read_in(*inner) - stored_in(*inner))
    return uses


_lasting_uses = functools.lru_cache(4096)(_found_uses)


def names_in(*nodes: ast.AST) -> set[str]:
    return {variable for uses in map(_uses, nodes) for variable in uses.read | uses.stored}


def stored_in(*nodes: ast.AST) -> set[str]:
    return {variable for node in nodes for variable in _uses(node).stored}


def read_in(*nodes: ast.AST) -> set[str]:
    return {variable for node in nodes for variable in _uses(node).read}


def captured_in(*nodes: ast.AST) -> set[str]:
    """What functions and classes may read, at any later time."""
    return {variable for node in nodes for variable in _uses(node).captured}


def is_atom(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Name | ast.Constant)


def parts_of(node: ast.AST | None) -> list[ast.expr] | None:
    """The elements of a list or tuple, or the values of a dict with constant keys."""
    match node:
        case ast.List(parts) | ast.Tuple(parts):
            return None if any(isinstance(part, ast.Starred) for part in parts) else parts
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return values
    return None


def is_inert(node: ast.AST) -> bool:
    """Whether it only arranges variables and constants."""
    parts = parts_of(node)
    return is_atom(node) or (parts is not None and all(map(is_inert, parts)))


def replaced(node: N, new: Mapping[str, str | ast.expr]) -> N:
    """A copy, in which variables have other names, or have given way to expressions."""

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return [copied(item) for item in value]
        if isinstance(value, ast.Name) and value.id in new:
            other = new[value.id]
            return ast.Name(other, value.ctx) if isinstance(other, str) else replaced(other, {})
        if not isinstance(value, ast.AST):
            return value
        fields = {field: copied(each) for field, each in ast.iter_fields(value)}
        if isinstance(value, ast.arg) and isinstance(other := new.get(value.arg, ""), str):
            fields["arg"] = other or value.arg
        return ast.copy_location(type(value)(**fields), value)

    return copied(node)  # type: ignore[no-any-return]


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Those that run as part of the statement, unlike a function's body."""
    if isinstance(statement, CLOSURES):
        return []
    own = (getattr(statement, field, []) for field in ("body", "orelse", "finalbody"))
    return [*filter(None, own), *(handler.body for handler in getattr(statement, "handlers", ()))]
