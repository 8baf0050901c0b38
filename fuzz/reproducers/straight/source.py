"""From a program's text to straight-line text."""

import ast
import functools
import json
import re
import textwrap
from collections.abc import Iterator, Sequence

import attrs

from seqfuzz.fuzz.reproducers.straight.functions import MustStay
from seqfuzz.fuzz.reproducers.straight.inlining import Definition, Inliner
from seqfuzz.fuzz.reproducers.straight.tidying import WIDTH, merged, pruned, renamed
from seqfuzz.fuzz.reproducers.straight.trees import (
    REMARK,
    SIMPLE,
    captured_in,
    names_in,
    walk,
)

_STRING = re.compile(r"""(?<!\w)[fb]?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')""")


@attrs.frozen
class Straight:
    definitions: list[str]  # Those that the body still needs, as they were given.
    body: str

    @property
    def lines(self) -> int:
        return "\n\n\n".join([*self.definitions, self.body]).count("\n")


def straightened(definitions: Sequence[str], body: str, around: str = "") -> Straight:
    """`around` is the rest of the script. A helper stays if several calls would be longer."""
    texts = {node.name: (node, text) for text in definitions for node in _definitions(text)}
    nodes = {label: node for label, (node, _) in texts.items()}
    outside = ast.parse(around)
    taken = {*nodes, *_bound_in(outside)}
    derived = {label for label, node in nodes.items() if getattr(node, "bases", ())}

    def attempt(staying: set[str]) -> tuple[Straight, Inliner]:
        while True:
            inliner = Inliner(nodes, staying)
            try:
                program = inliner.block(_parsed(body))
                called = (
                    nodes[n] for n in _needed(names_in(*program, outside), nodes) if n in nodes
                )
                program = _tidied(inliner, program, taken, captured_in(*program, *called, outside))
            except MustStay as refusal:
                staying = staying | {str(refusal)}
                continue
            needed = _needed(names_in(*program, outside), nodes)
            kept = [text for label, (_, text) in texts.items() if label in needed]
            text = re.sub(r"\n{3,}", "\n\n", "\n".join(_lines(program))).strip()
            return Straight(kept, text), inliner

    staying = derived | (nodes.keys() & _bound_in(outside))
    best, inliner = attempt(staying)
    for label in (label for label, count in inliner.calls.most_common() if label and count > 1):
        other = attempt(staying | {label})[0]
        if other.lines < best.lines:
            best, staying = other, staying | {label}
    return best


@functools.lru_cache(256)
def _definitions(text: str) -> list[Definition]:
    return [node for node in ast.parse(text).body if isinstance(node, Definition)]


def _bound_in(module: ast.Module) -> set[str]:
    imported = (n.asname or n.name for n in ast.walk(module) if isinstance(n, ast.alias))
    defined = (node.name for node in module.body if isinstance(node, Definition))
    return {*(path.partition(".")[0] for path in imported), *defined, *names_in(module)}


def _parsed(body: str) -> list[ast.stmt]:
    def marked(line: re.Match[str]) -> str:
        return f"{line[1] or ''}{REMARK}({json.dumps(line[2] or '')})"

    # An empty line counts only between statements that are not indented.
    return ast.parse(re.sub(r"(?m)^(?:( *)(#.*)$|(?=\n\S))", marked, body)).body


def _tidied(
    inliner: Inliner, program: list[ast.stmt], taken: set[str], captured: set[str]
) -> list[ast.stmt]:
    """Functions that stay may read the `captured` variables at any time."""
    program = pruned(program, captured, inliner.fields)
    for escaped in sorted(names_in(*program) & inliner.objects.keys()):
        raise MustStay(inliner.objects[escaped].name)
    imported = {n.asname or n.name for n in walk(program) if isinstance(n, ast.alias)}
    return renamed(
        merged(program, inliner.fields), taken | imported, inliner.fields | captured, inliner.words
    )


def _needed(used: set[str], nodes: dict[str, Definition]) -> set[str]:
    more = used.union(*(names_in(node) for label, node in nodes.items() if label in used))
    return used if more == used else _needed(more, nodes)


def _lines(program: list[ast.stmt]) -> Iterator[str]:
    for statement in program:
        text = ast.unparse(statement).strip("\n")
        if isinstance(statement, Definition):
            text = "\n" + text.replace(":\n\n", ":\n", 1)
        elif len(text) > WIDTH and isinstance(statement, SIMPLE):
            text = _broken(statement, text)
        for line in text.split("\n"):
            remark = re.fullmatch(rf"( *){REMARK}\((.*)\)", line)
            yield remark[1] + ast.literal_eval(remark[2]) if remark else _STRING.sub(_quoted, line)


def _broken(statement: ast.stmt, text: str) -> str:
    """A long array is filled, and a long list or dict gets a line for each element."""
    match getattr(statement, "value", None):
        case ast.Call(ast.Attribute(ast.Name("np"), "array")):
            return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        case ast.List([_, _, *_] as parts) as display:
            items = [*map(ast.unparse, parts)]
        case (ast.Dict() as display) | ast.Call(_, [ast.Dict() as display], []):
            pairs = zip(display.keys, display.values, strict=True)
            items = [ast.unparse(ast.Dict([key], [value]))[1:-1] for key, value in pairs]
        case _:
            return text
    whole = ast.unparse(display)
    lines = ",\n    ".join(items) if len(whole) > WIDTH - 2 else whole[1:-1]
    return text.replace(whole, f"{whole[0]}\n    {lines},\n{whole[-1]}")


def _quoted(string: re.Match[str]) -> str:
    """In double quotes, as the rest of the script is."""
    text = string[0]
    return text if '"' in text or "\\" in text else text.replace("'", '"')
