"""Take from the stages' files just the functions, methods and imports that a program uses."""

import ast
import copy
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

# What may hold an object of a pasted class, whose methods are then pasted when they are used.
_OURS = ("self", "self.session", "self.loaded", "loaded")


@attrs.frozen
class Pasted:
    imports: tuple[str, ...]
    definitions: tuple[str, ...]


@attrs.frozen
class _Piece:
    """A function, a method, or a class without its methods."""

    needs: frozenset[str]  # The piece is pasted when all of these names are in use.
    text: str
    uses: frozenset[str]


def paste(paths: tuple[str, ...], code: str) -> Pasted:
    """Return what `code` needs from the files, without annotations and docstrings."""
    used = (name for name, use in _uses(paths).items() if name in code and use.search(code))
    return _paste(paths, frozenset(used))


@functools.cache
def _uses(paths: tuple[str, ...]) -> dict[str, re.Pattern[str]]:
    """For each name that the files offer, what a call or an attribute of that name looks like."""
    names = frozenset().union(*(piece.needs for piece in _parse(paths)[0]))
    return {n: re.compile(rf"{n}(?:(?<!\w{n})\(|(?<=\.{n})\b)") for n in names}


@functools.cache
def _paste(paths: tuple[str, ...], wanted: frozenset[str]) -> Pasted:
    pieces, imports = _parse(paths)
    used, before = wanted, frozenset[str]()
    while used != before:
        before = used
        used = used.union(*(piece.uses for piece in pieces if piece.needs <= used))
    definitions: list[str] = []
    for piece in (piece for piece in pieces if piece.needs <= used):
        if not piece.text.startswith(" "):
            definitions.append(piece.text)
        else:
            gap = "\n" if definitions[-1].endswith(":") else "\n\n"
            definitions[-1] += gap + piece.text
    needed = (statement for name, statement in imports.items() if name in used)
    return Pasted(tuple(needed), tuple(definitions))


@functools.cache
def _parse(paths: tuple[str, ...]) -> tuple[list[_Piece], dict[str, str]]:
    pieces: list[_Piece] = []
    imports: dict[str, str] = {}
    for path in paths:
        source = Path(path).read_text(encoding="utf-8")
        tree = ast.parse(source)
        pieces += _pieces(tree, source.splitlines())
        imports |= _imports(tree)
    return pieces, imports


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """The statement for each name that is imported under TYPE_CHECKING."""
    for node in (inner for outer in tree.body if isinstance(outer, ast.If) for inner in outer.body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield alias.asname or alias.name, f"{origin}import {ast.unparse(alias)}"


def _pieces(tree: ast.Module, lines: list[str]) -> Iterator[_Piece]:
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield _function(node, lines, {node.name})
        elif isinstance(node, ast.ClassDef):
            yield _Piece(frozenset({node.name}), lines[node.lineno - 1], frozenset())
            for method in node.body:
                if isinstance(method, ast.FunctionDef):
                    yield _function(method, lines, {node.name, method.name} - {"__init__"})


def _function(node: ast.FunctionDef, lines: list[str], needs: set[str]) -> _Piece:
    header_end = node.body[0] if ast.get_docstring(node) else node.returns
    assert header_end is not None, f"{node.name} needs a return annotation"
    inner = [child for statement in node.body for child in ast.walk(statement)]
    holders = {*_OURS, *_made_in(inner)}
    uses = {child.id for child in inner if isinstance(child, ast.Name)} | {
        child.attr
        for child in inner
        if isinstance(child, ast.Attribute) and ast.unparse(child.value) in holders
    }
    bare = list(lines)
    for child in inner:
        if isinstance(child, ast.FunctionDef):
            bare[child.lineno - 1] = _header(child)
        elif isinstance(child, ast.AnnAssign):
            annotation = f": {ast.unparse(child.annotation)}"
            bare[child.lineno - 1] = bare[child.lineno - 1].replace(annotation, "", 1)
    body = bare[header_end.end_lineno : node.end_lineno]
    return _Piece(frozenset(needs), "\n".join([_header(node), *body]), frozenset(uses))


def _made_in(nodes: list[ast.AST]) -> Iterator[str]:
    """The variables that are assigned a new object of a class."""
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(variable)], ast.Call(ast.Name(kind))) if kind[0].isupper():
                yield variable


def _header(node: ast.FunctionDef) -> str:
    arguments = copy.deepcopy(node.args)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{' ' * node.col_offset}def {node.name}({ast.unparse(arguments)}):"
