"""Take from a runtime's file just the functions, methods and imports that a program uses."""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import attrs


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


def paste(path: str, code: str) -> Pasted:
    """Return what `code` needs from the file, without annotations and docstrings."""
    pieces, _ = _parse(path)
    offered = frozenset().union(*(piece.needs for piece in pieces))
    return _paste(path, offered.intersection(re.findall(r"(\w+)\(", code)))


@functools.cache
def _paste(path: str, wanted: frozenset[str]) -> Pasted:
    pieces, imports = _parse(path)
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
def _parse(path: str) -> tuple[list[_Piece], dict[str, str]]:
    source = Path(path).read_text(encoding="utf-8")
    tree, lines = ast.parse(source), source.splitlines()
    imports = {
        alias.asname or alias.name: f"import {ast.unparse(alias)}"
        for node in ast.walk(tree)
        if isinstance(node, ast.Import)
        for alias in node.names
    }
    return list(_pieces(tree, lines)), imports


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
    parameters = ", ".join(argument.arg for argument in node.args.args)
    header = f"{' ' * node.col_offset}def {node.name}({parameters}):"
    inner = [child for statement in node.body for child in ast.walk(statement)]
    uses = {child.id for child in inner if isinstance(child, ast.Name)} | {
        child.attr
        for child in inner
        if isinstance(child, ast.Attribute) and ast.unparse(child.value) == "self"
    }
    body = lines[header_end.end_lineno : node.end_lineno]
    return _Piece(frozenset(needs), "\n".join([header, *body]), frozenset(uses))
