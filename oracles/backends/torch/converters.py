"""The ways out of an eager torch module: tracing, exporting, compiling and quantising."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.openvino import runtime as openvino
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.example import dynamic_axes, write_example
from seqfuzz.oracles.stages.limits import ORDINARY_MODELS
from seqfuzz.oracles.stages.runtime import Converter
from seqfuzz.oracles.stages.stage import AFTER_A_COLON, Limit, Stage, lacks, lacks_together
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import TIMED

if TYPE_CHECKING:
    import io

    import onnx
    import openvino as ov
    import torch

    Axes = dict[str, dict[int, str]]


def tensors(example: Tensors) -> tuple[Any, ...]:
    return tuple(torch.tensor(values) for values in example.values())


def dimensions(dynamic: Axes) -> Any:
    return {name: dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for name, axes in dynamic.items()}


def exported(model: Any, example: Tensors, dynamic: Axes) -> Any:
    inputs = dict(zip(example, tensors(example)))
    return torch.export.export(model, (), inputs, dynamic_shapes=dimensions(dynamic))


def reloaded(model: Any, library: Any) -> Any:
    file = io.BytesIO()
    library.save(model, file)
    return library.load(io.BytesIO(file.getvalue()))


def with_inductor(model: Any) -> Any:
    torch._dynamo.config.cache_size_limit = 256  # Past it, another shape would be an error.
    # Without these two settings, recurrent modules run eagerly and nothing says so.
    torch._dynamo.config.allow_rnn = True
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    model.compile(fullgraph=True)
    model.register_forward_hook(lambda *_: prove_compiled())
    return model


def prove_compiled() -> None:
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"], "nothing was compiled"


def quantised(model: Any) -> Any:
    kinds = {torch.nn.LSTM, torch.nn.GRU, torch.nn.Linear}
    if any(getattr(module, "bias", None) is False for module in model.modules()):
        raise NotImplementedError("torch quantises only recurrent modules that have a bias")
    model = torch.ao.quantization.quantize_dynamic(model, kinds, torch.qint8)
    assert not any(type(module) in kinds for module in model.modules()), "a module stayed float"
    return model


def to_onnx_by_torchscript(model: Any, example: Tensors, outputs: list[str], dynamic: Axes) -> Any:
    file = io.BytesIO()
    names = {"input_names": list(example), "output_names": outputs}
    torch.onnx.export(model, tensors(example), file, **names, dynamic_axes=dynamic, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def to_onnx_by_dynamo(model: Any, example: Tensors, outputs: list[str], dynamic: Axes) -> Any:
    names = {"output_names": outputs, "dynamic_shapes": dimensions(dynamic)}
    return torch.onnx.export(
        model, tensors(example), **names, dynamo=True, verbose=False
    ).model_proto


def to_openvino(model: Any, example: Tensors, outputs: list[str], dynamic: Axes) -> Any:
    shapes = [
        [-1 if axis in dynamic[name] else size for axis, size in enumerate(values.shape)]
        for name, values in example.items()
    ]
    converted = ov.convert_model(model, example_input=tensors(example), input=shapes)
    for ports, names in ((converted.inputs, example), (converted.outputs, outputs)):
        for port, name in zip(ports, names):
            port.add_names({name})
    return converted


def _converter(stage: Stage, code: str, deferred: bool = False, saving: str = "") -> Converter:
    """`code` may mention `example`, {outputs}, {dynamic} and {more}. `saving` is for `reloaded`."""

    def write(builder: Builder) -> str:
        chosen = saving if builder.has(F.RELOADED) else code
        more = ".run_decompositions()" * builder.has(F.DECOMPOSED)
        filled = chosen.format(outputs=builder.outputs, dynamic=dynamic_axes(builder), more=more)
        example = [write_example(builder)] if "example" in code else []
        return "\n".join([*example, f"model = {filled}".replace("'", '"')])

    return Converter(stage, write, deferred=deferred)


def _stage(name: str, modules: tuple[str, ...], *limits: Limit, **more: Any) -> Stage:
    common = (*ORDINARY_MODELS, *lacks("seqfuzz runs autocast only in eager mode", F.AUTOCAST))
    more = {"slowness": 4, "versions": ("torch>=2.5",), **more}
    return Stage(name, modules, (*common, *limits), sources=(__file__,), **more)


_NOT_PACKED = lacks("torch.export and torch.compile do not take packed sequences", F.PADDING)
_TRACED_LOOPS = tuple(
    Limit(frozenset({loop, F.DYNAMIC_TIME}), "tracing unrolls a Python loop")
    for loop in (F.STATE_SPACE, F.SELECTIVE_SCAN, F.LINEAR_ATTENTION, F.LOOP)
)
_NO_STATE = tuple(
    Limit(frozenset({F.IN_BUFFERS, feature}), "it exports no state, which one variable shows")
    for feature in (
        *(*TIMED, F.CHAIN, F.DELAY, F.INITIAL_STATE, F.THROUGH_VIEWS),
        *(F.QUERY, F.SET, F.ANY_RESET),
    )
)
_ONE_OUTPUT = lacks_together(
    "torch.export takes a dynamic size to be above 1, which a stride can undo",
    F.STRIDES,
    F.DYNAMIC_TIME,
)
_UNROLLED = (
    *_ONE_OUTPUT,
    *_TRACED_LOOPS,
    *lacks_together("torch's decompositions unroll the time axis", F.RECURRENT, F.DYNAMIC_TIME),
)
_NOT_PROJECTED = lacks("ONNX's LSTM has no projection", F.PROJECTION)

# The ONNX exporter opens with advice, and ends with the chain of exceptions.
_EXPORT_CAUSE = r"(?s:.*\n<class '[^']+'>: )?(.+)" + AFTER_A_COLON
# The compiler quotes the source, and underlines the place.
_SCRIPT_CAUSE = r"\s*(.+)(?:(?<=:)(?:\n.*)*?\n *(.+)\n *~+ <--- HERE)?"

_TRACED = "torch.jit.trace(model, tensors(example), check_trace=False, strict=False)"
_EXPORTED = "exported(model, example, {dynamic}){more}"
_SAVES = (F.RELOADED,)

JIT_TRACE = _converter(
    _stage("jit-trace", (), *_TRACED_LOOPS, switches=_SAVES, cpu_only=True),
    _TRACED,
    saving=f"reloaded({_TRACED}, torch.jit)",
)
JIT_SCRIPT = _converter(
    _stage("jit-script", (), switches=_SAVES, cause=_SCRIPT_CAUSE),
    "torch.jit.script(model)",
    saving="reloaded(torch.jit.script(model), torch.jit)",
)
EXPORT = _converter(
    _stage(
        "export",
        ("torch._dynamo",),
        *_NOT_PACKED,
        *_UNROLLED,
        *lacks_together("decomposing so many unrolled steps takes minutes", F.DECOMPOSED, F.LONG),
        switches=(*_SAVES, F.DECOMPOSED),
        cpu_only=True,
    ),
    f"{_EXPORTED}.module()",
    saving=f"reloaded({_EXPORTED}, torch.export).module()",
)
COMPILE = _converter(
    _stage(
        "compile",
        ("torch._dynamo",),
        *_NOT_PACKED,
        *_UNROLLED,
        *lacks("compiling so many unrolled steps takes minutes", F.LONG, F.STACKED),
        *lacks("dynamo compiles in one thread at a time", F.THREADS),
        programs=("g++",),
        slowness=20,
    ),
    "with_inductor(model)",
    deferred=True,
)
QUANTIZE_DYNAMIC = _converter(
    _stage(
        "quantize-dynamic",
        (),
        *lacks("torch quantises LSTM and GRU modules only", F.RNN),
        *lacks_together("the quantised GRU documents only batched input", F.GRU, F.UNBATCHED),
        offers=(F.DYNAMIC_INT8,),
        needs=(F.DYNAMIC_INT8, F.BIAS),
        cpu_only=True,
    ),
    "quantised(model)",
)
ONNX_TORCHSCRIPT = _converter(
    _stage(
        "onnx-torchscript",
        ("onnx",),
        *_NOT_PROJECTED,
        *_NO_STATE,
        *_TRACED_LOOPS,
        *lacks("the exporter says that it lacks this", F.GROUPED_HEADS, F.RMS_NORM),
    ),
    "to_onnx_by_torchscript(model, example, {outputs}, {dynamic})",
)
ONNX_DYNAMO = _converter(
    _stage(
        "onnx-dynamo",
        ("torch._dynamo", "onnx", "onnxscript"),
        *_NOT_PACKED,
        *_NO_STATE,
        *_TRACED_LOOPS,
        *lacks_together("torch unrolls a plain RNN", F.RNN, F.DYNAMIC_TIME),
        cause=_EXPORT_CAUSE,
        slowness=10,
    ),
    "to_onnx_by_dynamo(model, example, {outputs}, {dynamic})",
)
OV_CONVERT = _converter(
    _stage(
        "ov-convert",
        ("openvino",),
        *_TRACED_LOOPS,
        *_NO_STATE,
        switches=(F.IN_PLACE,),
        cause=openvino.CAUSE,
    ),
    "to_openvino(model, example, {outputs}, {dynamic})",
)
