"""An ONNX model with noise where a runtime would round, and one in float64."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.editing import FLOATS, Graph, Model, Node

FLOAT, DOUBLE = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE

LAST_WITH_RANDOM = 21  # The opset. Of later ones, ONNX Runtime has only Dropout to draw with.
RECURRENT = ("RNN", "GRU", "LSTM")
_EXACT = {
    *("Abs", "Cast", "CastLike", "Ceil", "Clip", "Compress", "Concat", "Constant"),
    *("ConstantOfShape", "DepthToSpace", "DequantizeLinear", "Dropout", "Expand", "Flatten"),
    *("Floor", "Gather", "GatherElements", "GatherND", "Identity", "If", "Loop", "Max", "MaxPool"),
    *("Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Round", "Scan"),
    *("ScatterElements", "ScatterND", "Sign", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile"),
    *("TopK", "Transpose", "Trilu", "Unsqueeze", "Where", "DynamicQuantizeLinear"),
}
_RELATIVE = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Exp", "Reciprocal", "Softmax", "LeakyRelu"}
# Runtimes approximate these to an absolute error. All others are taken to add up many terms.
_CURVED = {"Sigmoid", "Tanh", "Erf", "Gelu", "Softplus", "Elu", "Sin", "Cos", "Log", *RECURRENT}


def with_noise(model: Model, level: float) -> Model:
    noisy = editing.with_types(model)
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)
    _Shaker(level, opset).shake(noisy.graph, {}, set())
    return noisy


class _Shaker:
    def __init__(self, level: float, opset: int) -> None:
        self._level, self._opset, self._numbers = level, opset, itertools.count()

    def shake(self, graph: Graph, types: dict[str, int], data: set[str]) -> None:
        """Only `data` gets noise. A float that stands for a size or a mask must stay exact."""
        typed = (*graph.input, *graph.value_info, *graph.output)
        types = types | {value.name: value.type.tensor_type.elem_type for value in typed}
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        data = data | {p.name for p in editing.fed_inputs(graph) if types[p.name] in FLOATS}
        data |= {tensor.name for tensor in graph.initializer if _is_weight(tensor)}
        written: list[Node] = []
        for node in graph.node:
            for body in editing.bodies(node):
                self.shake(body, types, data)
            weighs = any(a.HasField("t") and _is_weight(a.t) for a in node.attribute)
            sources = [name for name in editing.reads(node) if name in data]
            if weighs or (sources and node.op_type not in ("Shape", "Size")):
                data.update(node.output)
                if not types.get(node.output[0]) and sources and node.domain:
                    types[node.output[0]] = types.get(sources[0], 0)
            written += (
                self._around(node, types) if sources and node.op_type not in _EXACT else [node]
            )
        graph.ClearField("node")
        graph.node.extend(written)

    def _around(self, node: Node, types: dict[str, int]) -> list[Node]:
        before: list[Node] = []
        after: list[Node] = []
        kind = next((types[name] for name in node.output if types.get(name) in FLOATS), 0)
        # No noise can be put between a recurrent node's steps, so what enters them gets it.
        for index in range(3) if node.op_type in RECURRENT and kind else ():
            noisy = self._name()
            before += self._noise(node.input[index], noisy, kind, "Mul" if index else node.op_type)
            node.input[index] = noisy
        for index, name in enumerate(node.output):
            if name and types.get(name) in FLOATS:
                node.output[index] = self._name()
                after += self._noise(node.output[index], name, types[name], node.op_type)
        return [*before, node, *after]

    def _name(self) -> str:
        return f"seqfuzz_noise_{next(self._numbers)}"

    def _noise(self, exact: str, noisy: str, kind: int, operator: str) -> Iterator[Node]:
        made: list[Node] = []

        def op(name: str, *inputs: str, **attributes: object) -> str:
            made.append(helper.make_node(name, inputs, [self._name()], **attributes))  # type: ignore[arg-type]
            return str(made[-1].output[0])

        def constant(value: float, dtype: str = "float32") -> str:
            return op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

        def normal(mean: float) -> str:
            if self._opset <= LAST_WITH_RANDOM:
                seed = float(next(self._numbers))
                return op("RandomNormalLike", wide, mean=mean, scale=self._level, seed=seed)
            tossing = [wide, constant(0.5), constant(True, "bool")]
            coins = []
            for _ in range(4):  # It is optimised away unless its mask is used.
                results, seed = [self._name(), self._name()], next(self._numbers)
                made.append(helper.make_node("Dropout", tossing, results, seed=seed))
                coins.append(op("Cast", results[1], to=FLOAT))
            spread = op("Mul", op("Sum", *coins), constant(self._level))
            return op("Add", spread, constant(mean - 2 * self._level))

        wide = op("Cast", exact, to=FLOAT)
        result = op("Mul", wide, normal(1.0))
        if operator in _CURVED:
            result = op("Add", result, normal(0.0))
        elif operator not in _RELATIVE:
            size = op("Sqrt", op("ReduceMean", op("Mul", wide, wide), keepdims=0))
            result = op("Add", result, op("Mul", size, normal(0.0)))
        yield from (*made, helper.make_node("Cast", [result], [noisy], to=kind))


def _is_weight(tensor: onnx.TensorProto) -> bool:
    quantised = tensor.data_type in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    return (tensor.data_type in FLOATS or quantised) and math.prod(tensor.dims) > 4


def in_float64(model: Model, folder: Path) -> Model:
    wide = editing.with_weights(model, folder)
    for tensor in (t for t in editing.tensors(wide) if t.data_type == FLOAT):
        values = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for graph in editing.graphs(wide.graph):
        for value in (*graph.input, *graph.value_info, *graph.output):
            if value.type.tensor_type.elem_type == FLOAT:
                value.type.tensor_type.elem_type = DOUBLE
    for given in (a for node in editing.nodes(wide) for a in node.attribute):
        if given.name in ("to", "dtype", "stash_type") and given.i == FLOAT:
            given.i = DOUBLE
        elif given.name in ("value_float", "value_floats"):
            values = np.array(helper.get_attribute_value(given), np.float64)
            given.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(values)))
    return wide
