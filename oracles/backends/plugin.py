"""A user's own runtime, from one file. docs/plugins.md describes it.

Its declarations are read without running it, so only workers import its runtime.
"""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from seqfuzz.oracles.backends.onnx import model_file as onnx_file
from seqfuzz.oracles.backends.onnx.builder import OnnxBuilder
from seqfuzz.oracles.backends.torch.builder import TorchBuilder
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import CHOOSABLE, Device, Limit, Stage, lacks
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.text import suggestion

# Each format's builder, and the code for its drawn and its user's model.
_FORMATS: dict[str, tuple[type[Builder], str, str]] = {
    "onnx": (OnnxBuilder, "saved(model)", "path"),
    "torch": (TorchBuilder, "model", "model"),
}
_DECLARED = {"NAME": str, "FORMAT": str, "DEVICES": list, "UNSUPPORTED": dict, "ENVIRONMENT": dict}
_NAMES_ARE_THE_PLUGINS = lacks(
    "it is the plugin that passes inputs by name, and not the runtime",
    *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
)


class BadPlugin(Exception):
    """The message says what to change in the file."""


def plugin_route(source: str) -> Route:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise BadPlugin(f"it is not valid Python: {error}") from None
    statements = dict(_declarations(tree))
    declared = {name: _value(name, statement) for name, statement in statements.items()}
    name, format_name = declared.get("NAME", ""), declared.get("FORMAT", "").lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise BadPlugin('it needs a NAME of lower-case letters, digits and "-": NAME = "mine"')
    if format_name not in _FORMATS:
        raise BadPlugin(f"it needs a FORMAT. {suggestion(format_name, _FORMATS)}")
    devices = _devices(declared.get("DEVICES", ["CPU"]))
    _require_definitions(tree, devices)
    builder, drawn, of_user = _FORMATS[format_name]
    absent = [Limit(frozenset(), f"it has no {d} code", d) for d in CHOOSABLE if d not in devices]
    stage = Stage(
        name,
        modules=tuple(dict.fromkeys(_packages(tree))),
        limits=(*_limits(declared.get("UNSUPPORTED", {})), *_NAMES_ARE_THE_PLUGINS, *absent),
        environment=_environment(declared.get("ENVIRONMENT", {})),
        cpu_only=Device.GPU not in devices,
        sources=(onnx_file.__file__,),
        code=_code(source, tree, [*statements.values()]),
        cause=r"(?s)\s*(.+)",
    )
    runtime = Runtime(
        stage,
        open=lambda _, device: f'session = Session({drawn}, "{device}")',
        needs_cuda=False,
        open_user_model=f'session = Session({of_user}, "{{device}}")',
    )
    return Route(builder, (), runtime, f"{format_name}/{name}")


def _declarations(tree: ast.Module) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign]]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name in _DECLARED:
                yield name, node


def _value(name: str, statement: ast.Assign | ast.AnnAssign) -> Any:
    try:
        value = ast.literal_eval(statement.value or "")
    except (ValueError, TypeError, SyntaxError):
        value = None
    value = list(value) if isinstance(value, tuple) else value
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    if type(value) is not _DECLARED[name] or not all(isinstance(part, str) for part in parts):
        kind = {str: "a string", list: "a list of strings", dict: "a dict of strings"}
        raise BadPlugin(f"line {statement.lineno}: write {name} out, as {kind[_DECLARED[name]]}")
    return value


def _devices(names: list[str]) -> set[Device]:
    if not names or not {name.upper() for name in names} <= set(CHOOSABLE):
        raise BadPlugin('DEVICES lists "CPU", "GPU" or both')
    return {Device[name.upper()] for name in names}


def _require_definitions(tree: ast.Module, devices: set[Device]) -> None:
    defined = {n.name for n in tree.body if isinstance(n, ast.ClassDef | ast.FunctionDef)}
    if "Session" not in defined:
        raise BadPlugin("it needs a class Session, with __init__(model, device) and infer(feeds)")
    if Device.GPU in devices and "find_gpu" not in defined:
        raise BadPlugin("with a GPU it needs find_gpu(), which returns the GPU's name or raises")


def _packages(tree: ast.Module) -> Iterator[str]:
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.level:
            raise BadPlugin(f"line {node.lineno}: a reproducer could not follow a relative import")
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else names:
            if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy"}:
                yield name


def _limits(unsupported: Mapping[str, str]) -> Iterator[Limit]:
    for listed, reason in unsupported.items():
        for combination in listed.split(","):
            names = [name.strip().lower() for name in combination.split("+")]
            for name in names:
                if name.upper() not in Feature.__members__:
                    hint = suggestion(name, Feature)
                    raise BadPlugin(f"UNSUPPORTED: there is no feature {name!r}. {hint}")
            yield Limit(frozenset(map(Feature, names)), reason)


def _environment(variables: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    if not all(name.isidentifier() and value.isprintable() for name, value in variables.items()):
        raise BadPlugin("ENVIRONMENT maps the names of variables to single lines of text")
    return tuple(variables.items())


def _code(source: str, tree: ast.Module, declarations: list[ast.stmt]) -> str:
    """The file, less what has no place in the middle of a reproducer."""
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}
    dropped = [node for node in declarations if not used.intersection(_bound_by(node))]
    dropped += tree.body[:1] if ast.get_docstring(tree) else []
    for node in tree.body:
        is_main = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
        if is_main or (isinstance(node, ast.ImportFrom) and node.module == "__future__"):
            dropped.append(node)
    gone = {line for node in dropped for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    kept = (line for number, line in enumerate(source.split("\n"), 1) if number not in gone)
    return re.sub(r"\n{4,}(?=class |def )", "\n\n\n", "\n".join(kept)).strip()


def _bound_by(node: ast.stmt) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}
