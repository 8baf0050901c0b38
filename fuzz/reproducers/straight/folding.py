"""Work out the parts of an expression that do not depend on a runtime."""

import ast
import contextlib
from collections.abc import Callable, Iterator

from seqfuzz.fuzz.reproducers.straight.trees import parts_of

# What a variable is known to hold. Any other expression stands for itself.
Look = Callable[[ast.expr], ast.expr]

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript)
_OF_CONSTANTS = (*_ARITHMETIC, ast.Constant, ast.Slice, ast.operator, ast.unaryop, ast.cmpop)


def truth(node: ast.expr) -> bool | None:
    if isinstance(node, ast.Constant):
        return bool(node.value)
    return None if (parts := parts_of(node)) is None else bool(parts)


def items_of(node: ast.expr, look: Look) -> list[ast.expr] | None:
    """What iterating over it gives."""
    match look(node):
        case ast.Dict(keys) as table if parts_of(table) is not None:
            return [key for key in keys if key]
        case ast.Call(ast.Attribute(owner, "keys" | "values" | "items" as view), [], []):
            if not isinstance(look(owner), ast.Dict) or (names := items_of(owner, look)) is None:
                return None
            values = parts_of(look(owner)) or []
            return {"keys": names, "values": values, "items": _pairs(names, values)}[view]
        case ast.Call(ast.Name("zip"), [first, second], []):
            left, right = items_of(first, look), items_of(second, look)
            return None if left is None or right is None else _pairs(left, right)
        case other:
            return parts_of(other)


def _pairs(left: list[ast.expr], right: list[ast.expr]) -> list[ast.expr]:
    return [ast.Tuple([*pair], ast.Load()) for pair in zip(left, right, strict=False)]


def folded(node: ast.expr, look: Look) -> ast.expr:
    """`node`, whose parts are folded already, or something simpler with the same value."""
    match node:
        case ast.Subscript(owner, ast.Constant(key), ast.Load()) if value := _at(look(owner), key):
            return value
        case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(key), *default], []):
            if isinstance(table := look(owner), ast.Dict) and parts_of(table) is not None:
                return _at(table, key) or next(iter(default), ast.Constant(None))
        case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(field))], []):
            return ast.Attribute(owner, field, ast.Load()) if field.isidentifier() else node
        case ast.Call(ast.Name("len"), [ast.Constant(str(text))], []):
            return ast.Constant(len(text))
        case ast.Call(ast.Name("dict"), [source], []) if isinstance(look(source), ast.Dict):
            return folded(ast.Dict([None], [source]), look)
        case ast.Call(ast.Name("list" | "tuple" as kind), [source], []):
            if (items := items_of(source, look)) is not None:
                return (ast.List if kind == "list" else ast.Tuple)([*items], ast.Load())
        case ast.Compare(left, [ast.In() | ast.NotIn() as test], [right]):
            if (found := _contains(items_of(right, look), left)) is not None:
                return ast.Constant(found == isinstance(test, ast.In))
        case ast.UnaryOp(ast.Not(), operand) if (known := truth(look(operand))) is not None:
            return ast.Constant(not known)
        case ast.FormattedValue(ast.Constant(str()) as text, -1, None):
            return text
        case ast.JoinedStr(parts) if all(isinstance(part, ast.Constant) for part in parts):
            return ast.Constant("".join(map(ast.literal_eval, parts)))
        case ast.Dict():
            return _merged(node, look)
    if isinstance(node, ast.Call):
        return ast.Call(node.func, [*_spread(node.args, look)], [*_named(node.keywords, look)])
    return _computed(node) if isinstance(node, _ARITHMETIC) else node


def _at(display: ast.expr, key: object) -> ast.expr | None:
    if (parts := parts_of(display)) is None or not all(_is_plain(part) for part in parts):
        return None
    if isinstance(display, ast.Dict):
        keys = [ast.literal_eval(each) for each in display.keys if each]
        return dict(zip(keys, parts, strict=True)).get(key)
    return parts[key] if isinstance(key, int) and key < len(parts) else None


def _is_plain(node: ast.expr) -> bool:
    return not any(isinstance(inner, ast.Call) for inner in ast.walk(node))


def _contains(items: list[ast.expr] | None, item: ast.expr) -> bool | None:
    if items == [] and _is_plain(item):
        return False
    if items is None or not all(isinstance(each, ast.Constant) for each in (item, *items)):
        return None
    return ast.literal_eval(item) in map(ast.literal_eval, items)


def _merged(table: ast.Dict, look: Look) -> ast.Dict:
    """With each `**` of a known dict written out."""
    keys: list[ast.expr | None] = []
    values: list[ast.expr] = []
    for key, value in zip(table.keys, table.values, strict=True):
        spread = look(value) if key is None else None
        is_known = isinstance(spread, ast.Dict) and parts_of(spread) is not None
        keys += spread.keys if is_known else [key]  # type: ignore[union-attr]
        values += spread.values if is_known else [value]  # type: ignore[union-attr]
    merged = ast.Dict(keys, values)
    if parts_of(merged) is None or not all(map(_is_plain, values)):
        return merged
    last = dict(zip(map(ast.literal_eval, keys), values, strict=True))  # type: ignore[arg-type]
    return ast.Dict([*map(ast.Constant, last)], [*last.values()])


def _spread(arguments: list[ast.expr], look: Look) -> Iterator[ast.expr]:
    for argument in arguments:
        items = items_of(argument.value, look) if isinstance(argument, ast.Starred) else None
        yield from [argument] if items is None else items


def _named(keywords: list[ast.keyword], look: Look) -> Iterator[ast.keyword]:
    for keyword in keywords:
        table = look(keyword.value)
        is_known = not keyword.arg and isinstance(table, ast.Dict) and parts_of(table) is not None
        names = [ast.literal_eval(key) for key in items_of(table, look) or ()] if is_known else []
        if is_known and all(isinstance(each, str) and each.isidentifier() for each in names):
            yield from map(ast.keyword, names, parts_of(table) or ())
        else:
            yield keyword


def _computed(node: ast.expr) -> ast.expr:
    """The value of operators on constants, unless it is easier to read as it is."""
    if all(isinstance(inner, (*_OF_CONSTANTS, ast.Load)) for inner in ast.walk(node)):
        with contextlib.suppress(ArithmeticError, LookupError, TypeError):
            value = eval(ast.unparse(node), {"__builtins__": {}})
            if isinstance(value, str | bool):
                return ast.Constant(value)
    return node
