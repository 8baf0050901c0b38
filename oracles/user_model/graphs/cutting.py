"""Cutting parts out of an ONNX model."""

from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx import helper

from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.editing import Model, Node
from seqfuzz.strategies.arrays import Array


def computing(model: Model) -> list[Node]:
    """The nodes that lie between the inputs and the outputs. The others only make constants."""
    varying, found = {port.name for port in editing.fed_inputs(model.graph)}, []
    for node in _needed(model, [port.name for port in model.graph.output], ()):
        if not varying.isdisjoint(editing.reads(node)):
            varying.update(node.output)
            found.append(node)
    return found


def results_of(nodes: Iterable[Node]) -> list[str]:
    return [name for node in nodes for name in node.output if name]


def frontier(model: Model, count: int) -> list[str]:
    """What the first `count` computing nodes hand on. Any difference among them is in these."""
    nodes = computing(model)
    later = {name for node in nodes[count:] for name in editing.reads(node)}
    later |= {port.name for port in model.graph.output}
    return [name for name in results_of(nodes[:count]) if name in later]


def window(model: Model, last: Node, span: int) -> tuple[list[Node], list[str]]:
    """The node with those that lead to it most directly, and the varying tensors that they read."""
    nodes = computing(model)
    varying = {*results_of(nodes), *(port.name for port in editing.fed_inputs(model.graph))}
    leading = [n for n in _needed(model, results_of([last]), ()) if varying & {*n.output}][-span:]
    outside = varying - {*results_of(leading)}
    return leading, [
        *dict.fromkeys(n for node in leading for n in editing.reads(node) if n in outside)
    ]


def extract(model: Model, outputs: Sequence[str], fed: Mapping[str, Array]) -> Model:
    """The part that makes `outputs` from `fed`. An input keeps the dynamic axes that it had."""
    graph = model.graph
    known = {value.name: value for value in (*graph.value_info, *graph.output, *graph.input)}
    nodes = _needed(model, outputs, fed)
    read = {*outputs, *(name for node in nodes for name in editing.reads(node))}
    cut = helper.make_graph(
        nodes,
        "cut",
        [_declared(name, values, known.get(name)) for name, values in fed.items() if name in read],
        [known.get(name, onnx.ValueInfoProto(name=name)) for name in outputs],
        [tensor for tensor in graph.initializer if tensor.name in read - fed.keys()],
    )
    return helper.make_model(
        cut,
        opset_imports=model.opset_import,
        ir_version=max(4, model.ir_version),  # Before 4, each initialiser had to be an input too.
        functions=model.functions,
    )


def with_fixed_shapes(model: Model, fed: Mapping[str, Array]) -> Model:
    fixed = editing.copy_of(model)
    for port in editing.fed_inputs(fixed.graph):
        port.CopyFrom(_declared(port.name, fed[port.name], port))
        for dim, size in zip(port.type.tensor_type.shape.dim, fed[port.name].shape, strict=True):
            dim.dim_value = size
    return fixed


def with_scalars(model: Model, results: Mapping[str, Array]) -> dict[str, Array]:
    """A worker gives a scalar one axis, which a model that is fed with it would refuse."""
    types = ((port.name, port.type.tensor_type) for port in model.graph.output)
    scalars = {name for name, kind in types if kind.HasField("shape") and not kind.shape.dim}
    return {n: v.reshape(()) if n in scalars and v.size == 1 else v for n, v in results.items()}


def passing_on(like: Model, name: str, values: Array) -> Model:
    """A model that only returns its input."""
    source, result = (_declared(port, values, None) for port in (name, f"{name}:same"))
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}:same"])], "cut", [source], [result]
    )
    return helper.make_model(graph, opset_imports=like.opset_import, ir_version=like.ir_version)


def with_branch(model: Model, choice: Node, taken: bool) -> Model:
    """The model with one branch of an If node in the node's place."""
    branch = editing.attribute(choice, "then_branch" if taken else "else_branch")
    assert isinstance(branch, onnx.GraphProto)
    ends = zip(branch.output, choice.output, strict=True)
    inner = [*branch.node, *(helper.make_node("Identity", [a.name], [b]) for a, b in ends)]
    opened = editing.copy_of(model)
    opened.graph.ClearField("node")
    for node in model.graph.node:
        opened.graph.node.extend(inner if node.output == choice.output else [node])
    opened.graph.initializer.extend(branch.initializer)
    return editing.with_types(opened)


def _needed(model: Model, outputs: Iterable[str], given: Iterable[str]) -> list[Node]:
    wanted, stops, found = set(outputs), set(given), []
    for node in reversed(model.graph.node):
        if wanted.intersection(node.output) - stops:
            wanted.update(editing.reads(node))
            found.append(node)
    return found[::-1]


def _declared(name: str, values: Array, known: onnx.ValueInfoProto | None) -> onnx.ValueInfoProto:
    dims = known.type.tensor_type.shape.dim if known else []
    shape: list[int | str | None] = [None] * values.ndim
    if len(dims) == values.ndim:
        shape = [dim.dim_param or dim.dim_value or None for dim in dims]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), shape)
