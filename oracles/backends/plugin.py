"""A user's own runtime, from one file. docs/extending.md describes it.

Here only the lines that its declarations depend on are run, so only workers import its runtime.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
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
_PRECISIONS = {"float32": "", "float16": "f16", "bfloat16": "bf16"}
_DECLARED = {
    "PRECISION": str,
    "NAME": str,
    "FORMAT": str,
    "DEVICES": list,
    "UNSUPPORTED": dict,
    "ENVIRONMENT": dict,
}
_OF_ANY_PLUGIN = (
    *lacks(
        "it is the plugin that passes inputs by name, and not the runtime",
        *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
    ),
    *lacks("a plugin's session has no way to read or reset a buffer", F.IN_BUFFERS),
)


# Workers tell a mistake in a program from a runtime's error by the start of the file's name.
_MODULE = """\
import sys
import types

PLUGIN = '''
{text}
'''
plugin = sys.modules["__plugin__"] = types.ModuleType("__plugin__")
exec(compile(PLUGIN, "<program plugin>", "exec"), vars(plugin))"""


class BadPlugin(Exception):
    """The message says what to change in the file."""


def plugin_route(source: str) -> Route:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise BadPlugin(f"it is not valid Python: {error}") from None
    declared = _declarations(tree)
    name, format_name = declared.get("NAME", ""), declared.get("FORMAT", "").lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise BadPlugin('it needs a NAME of lower-case letters, digits and "-": NAME = "mine"')
    if format_name not in _FORMATS:
        raise BadPlugin(f"it needs a FORMAT. {suggestion(format_name, _FORMATS)}")
    devices = _devices(declared.get("DEVICES", ["CPU"]))
    defined = {name for statement in tree.body for name in _changed_by(statement)}
    if "Session" not in defined:
        raise BadPlugin("it needs a class Session, with __init__(model, device) and infer(feeds)")
    if Device.GPU in devices and "find_gpu" not in defined:
        raise BadPlugin("with a GPU it needs find_gpu(), which returns the GPU's name or raises")
    builder, drawn, of_user = _FORMATS[format_name]
    absent = [Limit(frozenset(), f"it has no {d} code", d) for d in CHOOSABLE if d not in devices]
    stage = Stage(
        name,
        modules=tuple(dict.fromkeys(_packages(tree.body))),
        limits=(*_limits(declared.get("UNSUPPORTED", {})), *_OF_ANY_PLUGIN, *absent),
        environment=_environment(declared.get("ENVIRONMENT", {})),
        cpu_only=Device.GPU not in devices,
        sources=(onnx_file.__file__,),
        code=_as_module(source),
        cause=r"(?s)\s*(.+)",
    )
    if (precision := declared.get("PRECISION", "float32").lower()) not in _PRECISIONS:
        raise BadPlugin(f"PRECISION cannot be {precision!r}. {suggestion(precision, _PRECISIONS)}")
    short = _PRECISIONS[precision]
    remarks = f'\nseen = {{"precision": ["{short}"], "sums": ["{short}"]}}' * bool(short)
    runtime = Runtime(
        stage,
        open=lambda _, device: f'session = plugin.Session({drawn}, "{device}"){remarks}',
        find_gpu="plugin.find_gpu()",
        needs_cuda=False,
        open_user_model=f'session = plugin.Session({of_user}, "{{device}}")',
        asks=remarks,
    )
    return Route(builder, (), runtime, f"{format_name}/{name}")


def _declarations(tree: ast.Module) -> dict[str, Any]:
    needed, before = set(_DECLARED), set[str]()
    while needed != before:
        lines = [line for line in tree.body if not needed.isdisjoint(_changed_by(line))]
        nodes = [node for line in lines for node in ast.walk(line)]
        before, needed = needed, needed | {n.id for n in nodes if isinstance(n, ast.Name)}
    for package in _packages(nodes):
        raise BadPlugin(
            f"{', '.join(_DECLARED)} cannot depend on {package}: only workers import it"
        )
    found: dict[str, Any] = {"__name__": "plugin"}
    for line in lines:
        try:
            exec(compile(ast.Module([line], []), "<plugin>", "exec"), found)
        except Exception as error:
            raise BadPlugin(f"line {line.lineno}: {error!r}") from None
    return {name: _value(name, found[name]) for name in _DECLARED if name in found}


def _changed_by(node: ast.AST) -> Iterator[str]:
    """The global names that a statement binds, or whose values it may change."""
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            yield name
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0]
        case ast.Subscript(ast.Name(name), _, ast.Store()):
            yield name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))) if name in _DECLARED:
            yield name
        case ast.If(test) if ast.unparse(test) == "__name__ == '__main__'":
            pass
        case ast.comprehension():
            pass
        case _:
            yield from (name for child in ast.iter_child_nodes(node) for name in _changed_by(child))


def _value(name: str, value: Any) -> Any:
    value = list(value) if isinstance(value, tuple | set) else value
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    if not isinstance(value, _DECLARED[name]) or not all(isinstance(part, str) for part in parts):
        kind = {str: "a string", list: "a list of strings", dict: "a dict of strings"}
        raise BadPlugin(f"{name} must be {kind[_DECLARED[name]]}")
    return value


def _as_module(source: str) -> str:
    """Code that runs the file as a module of its own, so that its names and ours stay apart."""
    text = source.strip("\n").replace("\\", "\\\\").replace("'''", r"\'\'\'")
    return _MODULE.format(text=text)


def _devices(names: list[str]) -> set[Device]:
    if not names or not {name.upper() for name in names} <= set(CHOOSABLE):
        raise BadPlugin('DEVICES lists "CPU", "GPU" or both')
    return {Device[name.upper()] for name in names}


def _packages(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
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
