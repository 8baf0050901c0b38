"""The program for a user's model on a route. A worker executes it, and a reproducer prints it."""

import re
from collections.abc import Callable, Sequence

import attrs

from seqfuzz.oracles.backends.keras import loader as keras_models
from seqfuzz.oracles.backends.openvino import loader as openvino_ir
from seqfuzz.oracles.backends.tflite import loader as tflite
from seqfuzz.oracles.backends.torch import hugging_face
from seqfuzz.oracles.backends.torch import loader as torch_models
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages import streams
from seqfuzz.oracles.stages.paste import paste
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.user_model.levels import LEVELS
from seqfuzz.oracles.user_model.routes import UserRoute
from seqfuzz.strategies.user_model.case import UserCase, plain_call, sizes_with
from seqfuzz.strategies.user_model.feeds import all_feeds, initial_states
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Format, Interface, Source

_KERAS_NOW = "@functools.lru_cache({cached})\ndef model_now():\n    return load()"

# For each format: its loader's file, and the body of `load`.
_LOADING = {
    Format.OPENVINO: (openvino_ir, "return read_ir(path)"),
    Format.TFLITE: (tflite, "return read_tflite(path, {part})"),
    Format.KERAS: (
        keras_models,
        "return with_names(keras.saving.load_model(path, compile=False, safe_mode={safe}))",
    ),
    Format.KERAS_FACTORY: (
        keras_models,
        "keras.utils.set_random_seed(0)\nmodel = with_names(factory())\n"
        "require_digest(digest_of(weights_of(model)), {digest})\nreturn model",
    ),
    Format.PT2: (torch_models, "return from_program(read_pt2(path, allow_pickle={allowed}))"),
    Format.TORCH_FACTORY: (
        torch_models,
        "torch.manual_seed(0)\nmodel = from_factory(factory(), examples[0])\n"
        "require_digest(digest_of(weights_of(model)), {digest})\nreturn model",
    ),
    Format.TORCHSCRIPT: (torch_models, "return from_script(path, {part}, examples[0])"),
    Format.HUGGING_FACE: (hugging_face, "return from_folder(path, {part}, allow_pickle={allowed})"),
}


@attrs.frozen(eq=False)
class Loading:
    """A model, with what is needed to load it here."""

    source: Source
    interface: Interface
    allow_pickle: bool = False
    folder: str = ""  # Where a factory's module is looked for first.
    settings: tuple[str, ...] = ()
    is_source: bool = False  # Whether it is what the checked model is compared with.
    noise: float = 0  # Of a twin, if that is not its rounding's.


@attrs.frozen(eq=False)
class Code:
    segments: list[str]
    arrays: Tensors


def literal(value: object) -> str:
    """Names and paths come from users' files, and must stay text."""
    return ascii(value)


class Names:
    """Gives arrays their variables."""

    def __init__(self) -> None:
        self.arrays: Tensors = {}
        self._named: dict[int, str] = {}  # By identity, since one array can serve many calls.

    def mapping(self, tensors: Tensors, label: object) -> str:
        items = []
        for name, values in tensors.items():
            variable = "{}_{}".format(re.sub(r"\W+|^(?=\d)", "_", name, flags=re.ASCII)[:40], label)
            variable = self._named.get(id(values), variable)
            while self.arrays.setdefault(variable, values) is not values:
                variable += "_"
            self._named[id(values)] = variable
            items.append(f"{literal(name)}: {variable}")
        return "{" + ", ".join(items) + "}"


def write_setup(loading: Loading, route: UserRoute, device: Device, last: str = "") -> Code:
    """Code that defines `new_session()`, or else runs `last` on the model that `load()` gives."""
    setup, session = ("", "") if last else route.code(device)
    if route.configured and loading.settings and not last:
        setup = route.configured(device, loading.settings)
    body = last or f"{setup}\n\n\ndef new_session():\n    return {session}".lstrip()
    names = Names()
    if "model_now(" in body:  # Loading is slow, so a model without state is loaded once.
        body = _KERAS_NOW.format(cached=int(not loading.interface.holds_state)) + "\n\n\n" + body
    if "load(" in body:
        body = f"{_load_function(loading)}\n\n\n{body}"
    given = {name: write(loading, names) for name, write in _GIVEN.items() if _uses(body, name)}
    lines = [f"{name} = {code}" for name, code in given.items()]
    return Code(["\n\n\n".join(filter(None, ["\n".join(lines), body]))], names.arrays)


def preamble(kind: Format, route: UserRoute, code: Sequence[str]) -> tuple[list[str], list[str]]:
    """The imports and the definitions that the code needs."""
    loader = [_LOADING[kind][0].__file__ or ""] if kind in _LOADING else []
    text = "\n".join(code)
    pasted = paste(tuple(dict.fromkeys([*route.sources, *loader, streams.__file__])), text)
    modules = ("copy", "functools", "importlib", "keras", "onnx", "os", "sys", "tempfile", "torch")
    used = [f"import {name}" for name in modules if _uses(text, rf"{name}(?=\.\w)")]
    imports = list(dict.fromkeys(["import numpy as np", *used, *pasted.imports]))
    plugin = route.like.runtime.stage.code
    return imports, [*pasted.definitions, *filter(None, [plugin])]


def _uses(code: str, name: str) -> bool:
    """Outside of any string, since a user's names stand in those."""
    bare = re.sub(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""", "", code)
    return bool(re.search(rf"(?<![\w.]){name}\b", bare))


def _load_function(loading: Loading) -> str:
    source, allowed = loading.source, loading.allow_pickle
    body = _LOADING[source.format][1]
    body = body.format(
        safe=not allowed, allowed=allowed, digest=literal(source.sha256), part=literal(source.part)
    )
    return "def load():\n" + "\n".join(f"    {line}" for line in body.split("\n"))


def _path(loading: Loading, _: Names) -> str:
    if linked := loading.source.linked:
        return f"without_links({literal(loading.source.path)}, {literal(list(linked))})"
    if not loading.source.text:
        return literal(loading.source.path)
    lines = "".join(f"    {literal(line)},\n" for line in loading.source.text)
    saving = 'onnx.save(onnx.parser.parse_model("\\n".join(text)), path)'
    return f'tempfile.mkdtemp() + "/model.onnx"\ntext = [\n{lines}]\n{saving}'


def _factory(loading: Loading, _: Names) -> str:
    module, _colon, function = loading.source.path.partition(":")
    finding = f"getattr(importlib.import_module({literal(module)}), {literal(function)})"
    # It may read its weights from a path that is relative to the user's folder.
    entering = f"os.chdir({literal(loading.folder)}) or " * bool(loading.folder)
    return f"{entering}sys.path.insert(0, {literal(loading.folder or '.')}) or {finding}"


def _examples(loading: Loading, names: Names) -> str:
    """Inputs for tracing, at two sizes. A size of 1 would be taken for static."""
    interface, found = loading.interface, []
    for more in (0, 1) if interface.axes else (0,):
        sizes = {
            name: min(axis.high, max(axis.low, 2 + index) + more)
            for index, (name, axis) in enumerate(interface.axes.items())
        }
        call, later = plain_call(interface, sizes), plain_call(interface, sizes, first=False)
        *_, feeds = all_feeds(UserCase(loading.source, interface, (call, later)))
        feeds |= initial_states(interface, call, past=sizes_with(interface, sizes)[TOTAL])
        ordered = {port.name: feeds[port.name] for port in interface.inputs}
        found.append(names.mapping(ordered, f"example{more}"))
    return f"[{', '.join(found)}]"


def _dynamic(loading: Loading, _: Names) -> str:
    axes = loading.interface.axes
    varying = {PAST, TOTAL, *(name for name, axis in axes.items() if axis.low < axis.high)}
    return literal(
        {
            port.name: {at: dim for at, dim in enumerate(port.shape) if dim in varying}
            for port in loading.interface.inputs
        }
    )


_GIVEN: dict[str, Callable[[Loading, Names], str]] = {
    "path": _path,
    "factory": _factory,
    "inputs": lambda loading, _: literal([port.name for port in loading.interface.inputs]),
    "outputs": lambda loading, _: literal([port.name for port in loading.interface.outputs]),
    "examples": _examples,
    "dynamic": _dynamic,
    "level": lambda loading, _: repr(loading.noise or LEVELS[loading.interface.rounding].noise),
}
