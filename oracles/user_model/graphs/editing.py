"""Walking an ONNX model, and saving the models that are made from it."""

import math
import uuid
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import external_data_helper, helper, numpy_helper

from seqfuzz.strategies.user_model.interface import Format, Source

Model = onnx.ModelProto
Graph = onnx.GraphProto
Node = onnx.NodeProto

REFUSALS = (onnx.checker.ValidationError, RuntimeError, ValueError)  # By the onnx package.
UNREADABLE = (*REFUSALS, onnx.parser.ParseError, IndexError)  # Of a model as text.
FLOATS = (
    *(onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE),
    *(onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16),
)


def bodies(node: Node) -> Iterator[Graph]:
    return (a.g for a in node.attribute if a.type == onnx.AttributeProto.GRAPH)


def graphs(graph: Graph) -> Iterator[Graph]:
    yield graph
    for node in graph.node:
        for body in bodies(node):
            yield from graphs(body)


def nodes(model: Model) -> Iterator[Node]:
    yield from (node for graph in graphs(model.graph) for node in graph.node)
    yield from (node for function in model.functions for node in function.node)


def tensors(model: Model) -> Iterator[onnx.TensorProto]:
    yield from (tensor for graph in graphs(model.graph) for tensor in graph.initializer)
    yield from (a.t for node in nodes(model) for a in node.attribute if a.HasField("t"))


def reads(node: Node) -> list[str]:
    """Its inputs, and what its bodies take from around them."""
    names = [*node.input]
    for body in bodies(node):
        own = {item.name for item in (*body.input, *body.initializer)}
        own |= {name for inner in body.node for name in inner.output}
        used = [
            *(name for inner in body.node for name in reads(inner)),
            *(o.name for o in body.output),
        ]
        names += (name for name in used if name not in own)
    return [name for name in dict.fromkeys(names) if name]


def fed_inputs(graph: Graph) -> list[onnx.ValueInfoProto]:
    defaults = {tensor.name for tensor in graph.initializer}
    return [port for port in graph.input if port.name not in defaults]


def attribute(node: Node, name: str, default: object = None) -> object:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def copy_of(model: Model) -> Model:
    copied = Model()
    copied.CopyFrom(model)
    return copied


def with_types(model: Model) -> Model:
    try:
        return onnx.shape_inference.infer_shapes(model)
    except onnx.shape_inference.InferenceError:
        return copy_of(model)


def numbers_in(model: Model) -> int:
    return sum(math.prod(tensor.dims) for tensor in tensors(model))


def weight_bytes(model: Model) -> int:
    return 4 * numbers_in(model)


def stored_bytes(tensor: onnx.TensorProto, folder: Path, most: int | None = None) -> bytes:
    if not external_data_helper.uses_external_data(tensor):
        return bytes(tensor.raw_data[:most])
    info = external_data_helper.ExternalDataInfo(tensor)
    with (folder / info.location).open("rb") as file:
        file.seek(info.offset or 0)
        return file.read(min(filter(None, [info.length, most]), default=-1))


def light_copy(source: Source, folder: Path) -> Model:
    """The model, with its weights in a file in `folder`. Models made from it share that file."""
    if source.text:
        return onnx.parser.parse_model("\n".join(source.text))
    path = Path(source.path)
    if path.parent != folder:
        copied = folder / f"{source.sha256 or uuid.uuid4().hex}.onnx"
        if not copied.exists():
            model = onnx.load(path, "protobuf", load_external_data=False)
            # The onnx package itself refuses data that a link leads to.
            for tensor in filter(external_data_helper.uses_external_data, tensors(model)):
                tensor.raw_data = stored_bytes(tensor, path.parent)
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
            if model.functions:
                model = _inlined(model)
            onnx.save(model, copied, save_as_external_data=True, location=f"{copied.name}.data")
        path = copied
    return onnx.load(path, load_external_data=False)


def _inlined(model: Model) -> Model:
    from onnx import inliner

    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, ValueError):  # Its functions then count as single nodes.
        return model


def with_weights(model: Model, folder: Path) -> Model:
    whole = copy_of(model)
    external_data_helper.load_external_data_for_model(whole, str(folder))
    return whole


def save(model: Model, folder: Path) -> Source:
    path = folder / f"{uuid.uuid4().hex}.onnx"
    path.write_bytes(model.SerializeToString())
    return Source(Format.ONNX, str(path))


def as_text(model: Model) -> tuple[str, ...]:
    """In ONNX's own syntax, or nothing if that would lose something."""
    text = onnx.printer.to_text(model)
    try:
        parsed = onnx.parser.parse_model(text)
    except UNREADABLE:
        return ()
    # Not splitlines: a name may hold other line breaks, which joining the lines would not restore.
    return tuple(text.split("\n")) if _content(parsed) == _content(model) else ()


def _content(model: Model) -> list[object]:
    ports = (p for graph in graphs(model.graph) for p in (*graph.input, *graph.output))
    found: list[object] = [port.name for port in ports]
    for node in nodes(model):
        found += [[*node.input], [*node.output], *((a.f, a.s, *a.floats) for a in node.attribute)]
    return found + [numpy_helper.to_array(tensor).tobytes() for tensor in tensors(model)]
