"""A node's settings: its attributes and optional inputs, which it can be tried without."""

import onnx
from onnx import helper

from seqfuzz.oracles.user_model.graphs import cutting, editing
from seqfuzz.oracles.user_model.graphs.editing import Model, Node

_INPUT = "input "
_TYPES = onnx.AttributeProto
_PLAIN = (_TYPES.INT, _TYPES.INTS, _TYPES.FLOAT, _TYPES.FLOATS, _TYPES.STRING, _TYPES.STRINGS)


def settings_of(node: Node) -> list[str]:
    """Outside the standard, only a runtime's refusal tells which are required."""
    attributes = sorted(a.name for a in node.attribute if a.type in _PLAIN)
    inputs = [index for index, name in enumerate(node.input) if name and index]
    if onnx.defs.has(node.op_type, node.domain):
        schema = onnx.defs.get_schema(node.op_type, node.domain)
        required = {name for name, given in schema.attributes.items() if given.required}
        attributes = [name for name in attributes if name not in required]
        optional = onnx.defs.OpSchema.FormalParameterOption.Optional
        inputs = [
            i for i, port in enumerate(schema.inputs) if i in inputs and port.option == optional
        ]
    return [*attributes, *(f"{_INPUT}{index}" for index in inputs)]


def without(model: Model, result: str, setting: str) -> Model:
    """The model, with that setting gone from the node that gives `result`."""
    eased = editing.copy_of(model)
    for node in (node for node in eased.graph.node if result in node.output):
        if setting.startswith(_INPUT):
            node.input[int(setting.removeprefix(_INPUT))] = ""
            while not node.input[-1]:
                node.input.pop()
        for given in [a for a in node.attribute if a.name == setting]:
            node.attribute.remove(given)
    return eased


def kind_of(model: Model, node: Node) -> str:
    """The same for a node and its copies in other layers, and free of the model's names."""
    result = cutting.results_of([node])[0]
    own = next((other for other in editing.nodes(model) if result in other.output), node)
    shapes = {t.name: [*t.dims] for graph in editing.graphs(model.graph) for t in graph.initializer}
    plain = sorted(
        (a.name, helper.get_attribute_value(a)) for a in own.attribute if a.type in _PLAIN
    )
    return repr((own.domain, own.op_type, plain, [shapes.get(name) for name in own.input]))
