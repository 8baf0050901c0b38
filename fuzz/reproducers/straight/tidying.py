"""After inlining: drop what nothing uses, put values where they are used, and name the rest."""

import ast
import builtins
import collections
import itertools
import keyword
import math
from collections.abc import Iterator

from seqfuzz.fuzz.reproducers.straight.trees import (
    CLOSURES,
    COMPREHENSIONS,
    MARK,
    SIMPLE,
    assigned,
    blocks_of,
    captured_in,
    is_inert,
    names_in,
    read_in,
    replaced,
    stored_in,
    walk,
)

WIDTH = 100
_ONLY_ARRANGING = ("dict", "zip", "list", "tuple")


def pruned(block: list[ast.stmt], wanted: set[str], held: set[str]) -> list[ast.stmt]:
    """Every call stays. So does a variable that is `held`, if it keeps a call's result alive."""
    live, kept = set(wanted), list[ast.stmt]()
    for statement in reversed(block):
        left = [statement]
        if (assignment := assigned(statement)) and assignment[0] not in live:
            calls = list(_calls(assignment[1]))
            is_plain = all(isinstance(call, ast.Call) for call in calls)
            if not calls or (is_plain and assignment[0] not in held):
                left = [ast.Expr(call) for call in calls]
        elif assignment:
            live.discard(assignment[0])
        elif isinstance(statement, ast.Expr):
            left = [ast.Expr(call) for call in _calls(statement.value)]
        for inner in blocks_of(statement):
            runs_once = isinstance(statement, ast.With)
            rest = pruned(inner, live if runs_once else live | read_in(statement), held)
            inner[:] = rest or ([] if inner is getattr(statement, "orelse", None) else [ast.Pass()])
        live |= read_in(*left)
        kept += reversed(left)
    return kept[::-1]


def _calls(node: ast.expr) -> Iterator[ast.expr]:
    """The parts of an expression that do something."""
    match node:
        case ast.Call(ast.Name(function), arguments, []) if function in _ONLY_ARRANGING:
            yield from itertools.chain.from_iterable(map(_calls, arguments))
        case ast.Call(ast.Attribute(ast.Name("np"), _), arguments, []):
            yield from itertools.chain.from_iterable(map(_calls, arguments))
        case ast.Dict() | ast.List() | ast.Tuple() | ast.Subscript() | ast.Attribute():
            parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
            yield from itertools.chain.from_iterable(map(_calls, parts))
        case ast.Lambda():
            pass
        case _ if any(isinstance(inner, ast.Call) for inner in ast.walk(node)):
            yield node


def merged(program: list[ast.stmt], held: set[str]) -> list[ast.stmt]:
    """Without the inlined variables that are used once, where that keeps the calls in order."""
    counts = collections.Counter(n.id for n in walk(program) if isinstance(n, ast.Name))
    single = {variable for variable, count in counts.items() if count == 2 and MARK in variable}

    def merge(block: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for statement in reversed(block):
            for inner in blocks_of(statement):
                inner[:] = merge(inner)
            assignment = assigned(statement)
            movable = assignment and assignment[0] in single
            if not (assignment and movable and _moved(*assignment, done, assignment[0] in held)):
                done.insert(0, statement)
        return done

    return merge(program)


def _moved(variable: str, value: ast.expr, later: list[ast.stmt], is_held: bool) -> bool:
    reach = later if is_inert(value) else later[:1]
    position = next((i for i, each in enumerate(reach) if variable in names_in(each)), None)
    if position is None or not isinstance(user := later[position], SIMPLE):
        return False
    order = list(_in_order(user))
    use = next(
        (i for i, n in enumerate(order) if isinstance(n, ast.Name) and n.id == variable), None
    )
    if use is None or stored_in(*later[:position]) & names_in(value):
        return False
    is_overtaken = any(isinstance(node, ast.Call) for node in order[:use])
    if not is_inert(value) and (is_overtaken or is_held):
        return False
    new = replaced(user, {variable: value})
    if fits := _width(new) <= WIDTH:
        later[position] = new
    return fits


def _width(statement: ast.stmt) -> int:
    plain = {variable: variable.partition(MARK)[0] for variable in names_in(statement)}
    return len(ast.unparse(replaced(statement, plain)))


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    """The parts that are evaluated exactly once, in the order in which they end."""
    match node:
        case ast.Assign(targets, value):
            parts: list[ast.AST] = [value, *targets]
        case ast.BoolOp(_, [first, *_]) | ast.IfExp(first) | ast.Assert(first):
            parts = [first]
        case _ if isinstance(node, COMPREHENSIONS):
            parts = [node.generators[0].iter]
        case _:
            parts = [] if isinstance(node, CLOSURES) else list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _in_order(part)
    yield node


def renamed(
    program: list[ast.stmt], taken: set[str], held: set[str], words: dict[str, str]
) -> list[ast.stmt]:
    """Each inlined variable gets its own name back, unless that is in use at the same time."""
    spans = _spans(program, held | captured_in(*program))
    users = {variable: [span] for variable, span in spans.items() if MARK not in variable}
    reserved = {*taken, *vars(builtins), *keyword.kwlist}
    names = {}
    for variable, (start, end) in spans.items():
        if MARK in variable:
            word = words.get(variable, variable.partition(MARK)[0])
            choices = itertools.chain([word], (f"{word}_{n}" for n in itertools.count(2)))
            names[variable] = next(
                choice
                for choice in choices
                if choice not in reserved
                and all(end < first or last < start for first, last in users.get(choice, ()))
            )
            users.setdefault(names[variable], []).append((start, end))
    named = (replaced(each, names) if names_in(each) & names.keys() else each for each in program)
    return [statement for statement in named if not _is_idle(statement)]


def _is_idle(statement: ast.stmt) -> bool:
    match assigned(statement):
        case (variable, ast.Name(source)):
            return variable == source
    return False


def _spans(program: list[ast.stmt], lasting: set[str]) -> dict[str, tuple[float, float]]:
    """From when to when each variable is in use. An assignment writes after it has read."""
    spans: dict[str, tuple[float, float]] = {}
    for position, statement in enumerate(program):
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            stored = {each for each in names_in(statement) if MARK in each}
            used = {statement.name, *captured_in(statement), *stored}
        else:
            used, stored = names_in(statement), stored_in(statement)
        written = assignment[0] if (assignment := assigned(statement)) else ""
        for variable in sorted(used):
            now = position + 0.5 * (variable == written)
            first = spans.get(variable, [now if variable in stored else -1])[0]
            spans[variable] = first, math.inf if variable in lasting else now
    return spans
