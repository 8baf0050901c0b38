"""What an ONNX file says of itself, and what is wrong with one that cannot be used."""

from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper

from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.editing import Model, Node
from seqfuzz.oracles.user_model.graphs.twins import RECURRENT

_RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Multinomial", "Bernoulli"),
}
_PASSING = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_LENGTHS = 4  # The position of sequence_lens.


class BadModel(Exception):
    """The message says what is wrong with the file."""


def read(path: Path) -> Model:
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except (DecodeError, ValueError):
        raise BadModel("it is not an ONNX model, or it is cut short") from None
    if not (model.ir_version and model.graph.output and model.opset_import):
        raise BadModel("it is not an ONNX model, or it is cut short: it lacks a graph or an opset")
    return model


def data_files(model: Model, folder: Path) -> list[Path]:
    """The files of external data, each checked to be there in full."""
    ends: dict[str, int] = {}
    for tensor in filter(external_data_helper.uses_external_data, editing.tensors(model)):
        try:
            info = external_data_helper.ExternalDataInfo(tensor)
        except ValueError as error:
            raise BadModel(f"its reference to external data is damaged: {error}") from None
        end = (info.offset or 0) + (info.length or 0)
        ends[info.location] = max(end, ends.get(info.location, 0))
    for location, end in ends.items():
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise BadModel(f"its external data {location} lies outside its folder")
        if not (folder / location).is_file():
            raise BadModel(f"its external data {folder / location} is missing")
        if (size := (folder / location).stat().st_size) < end:
            raise BadModel(f"its external data {location} is cut short: {size:,} of {end:,} bytes")
    return [folder / location for location in sorted(ends)]


def unknown_operators(model: Model) -> list[str]:
    defined = {(function.domain, function.name) for function in model.functions}
    used = {(node.domain, node.op_type) for node in editing.nodes(model)} - defined
    unknown = (item for item in used if not onnx.defs.has(item[1], item[0].replace("ai.onnx", "")))
    return sorted(".".join(filter(None, item)) for item in unknown if item[0] != "com.microsoft")


def describe(model: Model) -> dict[str, Any]:
    """As the loaders of the other formats do."""
    graph, nodes = model.graph, list(editing.nodes(model))
    lengths = _lengths(nodes)
    random, led_to = randomness(model)
    types = {tensor.data_type for tensor in editing.tensors(model)}
    types |= {editing.attribute(n, "to") for n in nodes if n.op_type == "Cast"}  # type: ignore[misc]
    types |= {port.type.tensor_type.elem_type for port in graph.input}
    rounding = {
        "int8": any("Quantize" in n.op_type or "NBits" in n.op_type for n in nodes),
        "bfloat16": onnx.TensorProto.BFLOAT16 in types,
        "float16": onnx.TensorProto.FLOAT16 in types,
        "float32": True,
    }
    return {
        "inputs": [{**_port(p), "lengths": p.name in lengths} for p in editing.fed_inputs(graph)],
        "outputs": [{**_port(port), "random": port.name in led_to} for port in graph.output],
        "random": random,
        "rounding": next(name for name, holds in rounding.items() if holds),
    }


def _port(value: onnx.ValueInfoProto) -> dict[str, Any]:
    tensor, dtype = value.type.tensor_type, str(value.type.WhichOneof("value"))
    if tensor.elem_type in helper.get_all_tensor_dtypes():
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    sizes = [d.dim_param or (d.dim_value if d.dim_value > 0 else None) for d in tensor.shape.dim]
    return {
        "name": value.name,
        "dtype": dtype,
        "shape": sizes if tensor.HasField("shape") else None,
    }


def _lengths(nodes: list[Node]) -> set[str]:
    found = {name for n in nodes if n.op_type in RECURRENT for name in n.input[_LENGTHS:][:1]}
    for node in reversed(nodes):
        if node.op_type in _PASSING and node.output[0] in found:
            found.add(node.input[0])
    return found


def randomness(model: Model) -> tuple[list[str], set[str]]:
    """The random operators, and the tensors that they lead to."""
    functions = {function.name: function for function in model.functions}
    constants = {t.name: t for graph in editing.graphs(model.graph) for t in graph.initializer}
    constants |= {
        n.output[0]: a.t for n in editing.nodes(model) for a in n.attribute if a.HasField("t")
    }

    def within(node: Node) -> set[str]:
        training = node.input[2] if node.op_type == "Dropout" and node.input[2:] else ""
        off = training in constants and not onnx.numpy_helper.to_array(constants[training]).any()
        inner = [n for body in editing.bodies(node) for n in body.node]
        inner += functions[node.op_type].node if node.op_type in functions else []
        own = {node.op_type} if node.op_type in _RANDOM or (training and not off) else set()
        return own.union(*map(within, inner))

    operators: set[str] = set()
    led_to: set[str] = set()
    for node in model.graph.node:
        operators |= (own := within(node))
        if own or not led_to.isdisjoint(editing.reads(node)):
            led_to.update(node.output)
    return sorted(operators), led_to
