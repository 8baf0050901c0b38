"""What an ONNX file says of itself, and what is wrong with one that cannot be used."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper

from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.editing import Model, Node
from seqfuzz.oracles.user_model.graphs.twins import RECURRENT
from seqfuzz.strategies.user_model.interface import Role

_RANDOM = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Multinomial", "Bernoulli"),
}
_PASSING = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")
# What an operator's specification says of its input at that place.
_MEANINGS = {
    **{(operator, 4): Role.LENGTHS for operator in RECURRENT},
    ("TensorScatter", 2): Role.POSITIONS,
    ("Attention", 6): Role.FILLED,
    ("If", 0): Role.STARTED,
}
_STORED = {"FLOAT16": "float16", "BFLOAT16": "bfloat16", "FLOAT4E2M1": "float4"}
_STORED |= {name: name.lower() for name in ("INT8", "UINT8", "INT4", "UINT4")}
_STORED |= dict.fromkeys(("FLOAT8E4M3FN", "FLOAT8E5M2"), "float8")
_SAMPLE = 2**16  # Bytes, from the start of a tensor.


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


def describe(model: Model, folder: Path) -> dict[str, Any]:
    """As the loaders of the other formats do."""
    graph, nodes = model.graph, list(editing.nodes(model))
    meanings = _meanings(nodes)
    spans = dict(_key_lengths(graph, nodes))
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
        "inputs": [
            {
                **_port(p),
                "meaning": meanings.get(p.name),
                "span": spans.get(p.name),
                "counted": _is_only_counted(p.name, nodes),
            }
            for p in editing.fed_inputs(graph)
        ],
        "stored": [*_stored(model, nodes, folder)],
        "quantises": any("Quantize" in node.op_type for node in nodes),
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


def _meanings(nodes: list[Node]) -> dict[str, Role]:
    inputs = ((name, (n.op_type, at)) for n in nodes for at, name in enumerate(n.input))
    found = {name: _MEANINGS[place] for name, place in inputs if place in _MEANINGS}
    for node in reversed(nodes):
        if node.op_type in _PASSING and node.output[0] in found:
            found[node.input[0]] = found[node.output[0]]
    return found


def _key_lengths(graph: editing.Graph, nodes: list[Node]) -> Iterator[tuple[str, list[Any]]]:
    """An Attention's number of valid keys lies between that of its queries and of all its keys."""
    shapes = {port.name: list(_port(port)["shape"] or ()) for port in graph.input}
    for node in (node for node in nodes if node.op_type == "Attention" and node.input[6:]):
        ends = [shapes[name][-2] for name in node.input[:2] if len(shapes.get(name, ())) > 2]
        if len(ends) == 2:
            yield node.input[6], ends


def _is_only_counted(name: str, nodes: list[Node]) -> bool:
    """Such a mask says how many tokens a row has, and not where they are."""
    readers = [node for node in nodes if name in node.input and node.op_type != "Shape"]
    return bool(readers) and all(
        node.op_type == "ReduceSum"
        or (node.op_type == "Cast" and _is_only_counted(node.output[0], nodes))
        for node in readers
    )


def _stored(model: Model, nodes: list[Node], folder: Path) -> Iterator[tuple[str, list[int]]]:
    """The type of each tensor of compressed weights, with a sample of its bytes."""
    blocked = [node for node in nodes if node.op_type in ("MatMulNBits", "GatherBlockQuantized")]
    packed = {name for n in blocked if editing.attribute(n, "bits", 4) == 4 for name in n.input[:2]}
    points = {name for node in blocked for name in node.input[2:]}
    for tensor in editing.tensors(model):
        kind = _STORED.get(onnx.TensorProto.DataType.Name(tensor.data_type))
        if (
            kind
            and len(tensor.dims) > 1
            and math.prod(tensor.dims) >= 64
            and tensor.name not in points
        ):
            kind = "uint4" if kind == "uint8" and tensor.name in packed else kind
            content = editing.stored_bytes(tensor, folder, _SAMPLE) if "int" in kind else b""
            yield kind, list(content[:: len(content) // 1021 | 1])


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
