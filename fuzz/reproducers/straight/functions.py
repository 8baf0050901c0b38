"""The body of a function, made ready to stand in place of a call."""

import ast
from collections.abc import Iterator

from seqfuzz.fuzz.reproducers.straight.trees import (
    CLOSURES,
    assign,
    blocks_of,
    replaced,
    stored_in,
)

Function = ast.FunctionDef | ast.Lambda


class MustStay(Exception):
    """The function or class of this name cannot be inlined."""


def own_copy(function: Function, suffix: str) -> tuple[ast.arguments, list[ast.stmt]]:
    """Its parameters and statements, with `suffix` behind each of its variables."""
    body = function.body if isinstance(function.body, list) else [ast.Return(function.body)]
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    names = {variable: variable + suffix for variable in parameters | stored_in(*body)}
    arguments = replaced(function.args, names)
    arguments.defaults = function.args.defaults  # They belong to the scope around it.
    return arguments, [replaced(statement, names) for statement in body]


def bindings(parameters: ast.arguments, call: ast.Call, suffix: str) -> list[ast.stmt] | None:
    """Assignments to the parameters, in the order of the arguments. None if that is not known."""
    names = [parameter.arg for parameter in parameters.args]
    if any(isinstance(a, ast.Starred) for a in call.args) or not all(k.arg for k in call.keywords):
        return None
    given: dict[str, ast.expr] = dict(zip(names, call.args, strict=False))
    others = ast.Dict([], [])
    if parameters.vararg:
        given[parameters.vararg.arg] = ast.Tuple(call.args[len(names) :], ast.Load())
    for keyword in call.keywords:
        if f"{keyword.arg}{suffix}" in names:
            given[f"{keyword.arg}{suffix}"] = keyword.value
        else:
            others.keys.append(ast.Constant(keyword.arg))
            others.values.append(keyword.value)
    if parameters.kwarg:
        given[parameters.kwarg.arg] = others
    for variable, default in zip(reversed(names), reversed(parameters.defaults), strict=False):
        given.setdefault(variable, default)
    return None if parameters.kwonlyargs else [assign(*item) for item in given.items()]


def without_returns(body: list[ast.stmt], result: str, function: str) -> list[ast.stmt]:
    """The same statements, which assign to `result` and then run on to their end."""

    def rewritten(block: list[ast.stmt], in_loop: bool = False) -> list[ast.stmt]:
        position = next((i for i, statement in enumerate(block) if any(_returns(statement))), None)
        if position is None:
            return block
        before, first, rest = block[:position], block[position], block[position + 1 :]
        match first:
            case ast.Return(value):
                ending = [assign(result, value or ast.Constant(None)), *[ast.Break()] * in_loop]
                return [*before, *ending]
            case ast.If(test, then, otherwise):
                sides = (rewritten([*side, *rest], in_loop) for side in (then, otherwise))
                return [*before, ast.If(test, *sides)]
            case ast.For(orelse=[]) if not in_loop:
                first.body, first.orelse = rewritten(first.body, True), rewritten(rest)
            case ast.With() | ast.Try(orelse=[]) if not rest:
                for inner in blocks_of(first):
                    inner[:] = rewritten([*inner], in_loop)
            case _:
                raise MustStay(function)
        return [*before, first]

    return rewritten(body)


def _returns(statement: ast.stmt) -> Iterator[bool]:
    yield isinstance(statement, ast.Return)
    if not isinstance(statement, CLOSURES):
        yield from (any(_returns(inner)) for block in blocks_of(statement) for inner in block)
