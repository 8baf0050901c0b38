"""A TFLite model with the fused LSTM, written directly, in float or in full integer."""

import numpy as np

from seqfuzz.oracles.backends.tflite import flatbuffer_graph
from seqfuzz.oracles.reference.integer_lstm import GATE_INPUT, Integers, IntegerWeights, input_grid
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call, mapping, no_code_for
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.activations import Function
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.protocol.block import Feedforward
from seqfuzz.strategies.blocks.recurrent import GATES, PEEPHOLE_GATES, Cell, Gate, Recurrent
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.data.case import OUTPUT, final
from seqfuzz.strategies.features import FUNCTIONS, F

ABSENT = "-1"
_ACTIVATIONS = {Function.TANH: "TANH", Function.RELU: "RELU", Function.LINEAR: "NONE"}


class FlatbufferBuilder(Builder):
    """The operator's gates are in the case's own order. Its variables are outputs too."""

    stage = Stage(
        "flatbuffer",
        modules=("ai_edge_litert.schema_py_generated",),
        sources=(flatbuffer_graph.__file__,),
        limits=(
            *lacks("the fused operator is a forward LSTM", F.RNN, F.GRU, F.MEMORY, F.BACKWARD),
            *lacks("the fused LSTM has no such input", F.PADDING, F.CLIP, F.INITIAL_STATE),
            *lacks(
                "the fused LSTM has one activation: tanh, relu or none",
                *(F.GATE_ACTIVATIONS, F.SPLIT_ACTIVATIONS),
                *(f for f in FUNCTIONS if f not in (F.TANH, F.RELU, F.LINEAR)),
            ),
            *lacks("the fused LSTM takes float32 or int8", F.HALF, F.FLOAT64),
            *lacks("the model's shapes are static, and not empty", F.VARYING_SHAPES, F.EMPTY),
        ),
        switches=(F.BATCH_FIRST,),
        offers=(F.INT8,),
        cpu_only=True,  # LiteRT's GPU accelerator refuses variable tensors.
    )
    imports = ()
    holds_state = True
    is_tested = False

    def write(self) -> None:
        model = self.case.model
        self.lines.append("graph = Graph()")
        shape = self._laid_out(model.input_shape, self.batch_first)
        if model.vocabulary:
            flow = self._bind("x", f'graph.tensor({shape[:2]}, "int32", None)')
        else:
            flow = self._tensor("x", shape, like="x")
        for index, block, given in model.walk():
            swapped = self.swapped(index)
            if self.swaps_before(index):
                result = self._tensor(f"swapped{index}", self._laid_out(given, swapped))
                flow = self._feedforward(f"swap{index}", Transpose(0, 1), [flow, result], 3)
            shape = self._laid_out(block.output_shape(given), swapped)
            ends = [flow, self._tensor(f"y{index}", shape)]
            if isinstance(block, Feedforward):
                flow = self._feedforward(str(index), block, ends, len(given))
            elif isinstance(block, Recurrent):
                flow = self._lstm(index, block, ends)
        outputs = {OUTPUT: flow} | {final(name): name for name in model.states}
        self.outputs = list(self.case.outputs)
        self.lines.append(f'model = graph.pack({{"x": x}}, {mapping(outputs)})')

    def present(self, name: str, values: Array) -> Tensors:
        return {name: self.output_values(values) if name == OUTPUT else values[0]}

    def _laid_out(self, shape: Shape, swapped: bool) -> list[int]:
        return [shape[1], shape[0], *shape[2:]] if swapped else list(shape)

    def _bind(self, name: str, code: str) -> str:
        self.lines.append(f"{name} = {code}")
        return name

    def _tensor(self, name: str, shape: list[int], like: str = "h", kind: str = "tensor") -> str:
        """A tensor with the type and the grid of the input or state `like`."""
        model, grid = self.case.model, None
        if model.quantisation:
            given = model.quantisation.of(like)[0]
            grid = (given.scale, given.zero_point)
        return self._bind(name, call(f"graph.{kind}", shape, repr(model.carrier(like)), grid))

    def _constant(self, name: str, values: Array) -> str:
        return f"graph.constant({self.array(name, values)}, None)"

    def _feedforward(self, label: str, block: Feedforward, ends: list[str], rank: int) -> str:
        (flow, result), options = ends, None
        match block:
            case Linear(weight, offset):
                bias = ABSENT if offset is None else self._constant(f"B{label}", offset)
                name, inputs = "FULLY_CONNECTED", [flow, self._constant(f"W{label}", weight), bias]
                options = 'table("FullyConnectedOptions", {"keepNumDims": True})'
            case Embedding(table):
                name, inputs = "GATHER", [self._constant("embedding", table), flow]
                options = 'table("GatherOptions", {})'
            case Unsqueeze(axis):
                name, inputs = "EXPAND_DIMS", [flow, f"graph.constant(np.int32([{axis}]), None)"]
            case Squeeze(axis):
                name, inputs = "SQUEEZE", [flow]
                options = f'table("SqueezeOptions", {{"squeezeDims": [{axis}]}})'
            case Transpose():
                order = f"graph.constant(np.int32({block.permutation(rank)}), None)"
                name, inputs = "TRANSPOSE", [flow, order]
            case _:
                raise no_code_for(block)
        listed = f"[{', '.join(inputs)}]"
        self.lines.append(call("graph.operator", repr(name), listed, result, options))
        return result

    def _lstm(self, index: int, layer: Recurrent, ends: list[str]) -> str:
        side, quantised = layer.directions[0], self.case.model.quantisation is not None
        for kind in layer.initial:
            shape = list(self.case.model.states[f"{kind}{index}"].shape[1:])
            self._tensor(f"{kind}{index}", shape, like=kind, kind="variable")
        gated = self._integer_gates(index, layer) if quantised else self._float_gates(index, layer)
        projection = ABSENT
        if side.projection is not None:
            projection = self._constant(f"projection{index}", side.projection)
        inputs = [ends[0], *(f"*{name}" for name in gated), projection, ABSENT]
        inputs += [f"h{index}", f"c{index}", *[ABSENT] * 4]
        activation = _ACTIVATIONS[layer.activations(side)[1].function]
        options = {
            "fusedActivationFunction": f"schema.ActivationFunctionType.{activation}",
            "timeMajor": str(not self.batch_first),
        }
        self._bind("inputs", f"[{', '.join(inputs)}]")
        self._bind("options", f'table("UnidirectionalSequenceLSTMOptions", {mapping(options)})')
        operator = f'graph.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, {ends[1]}, options)'
        self._bind("lstm", operator)
        if quantised:
            gates = f'[graph.tensor([0], "int16", ({GATE_INPUT.scale}, 0)) for _ in range(4)]'
            self._bind("lstm.intermediates", f"{gates} + [{self._tensor('hidden', [0])}]")
        return ends[1]

    def _float_gates(self, index: int, layer: Recurrent) -> list[str]:
        """Bind the lists of input weights, recurrent weights, peepholes and biases."""
        side = layer.directions[0]
        bias = np.zeros(side.input.shape[:2]) if side.bias is None else side.bias.sum(axis=0)
        parts = {"W": side.input, "R": side.recurrent, "P": side.peepholes, "B": bias}
        for name, values in parts.items():
            listed = f"[{ABSENT}] * {len(PEEPHOLE_GATES)}"
            if values is not None:
                variable = self.array(f"{name}{index}", _coupled(values, layer.input_forget))
                listed = f"[graph.constant(gate, None) for gate in {variable}]"
                listed = f"[{ABSENT}] + {listed}" if layer.input_forget else listed
            self._bind(name, listed)
        return list(parts)

    def _integer_gates(self, index: int, layer: Recurrent) -> list[str]:
        def bind(name: str, integers: Integers, dtype: str) -> str:
            self.arrays[f"{name}{index}"] = integers.steps.astype(dtype)
            scales = self.array(f"{name}{index}_scales", integers.scales)
            return self._bind(name, f"list(map(graph.constant, {name}{index}, {scales}))")

        assert self.case.model.quantisation
        weights = IntegerWeights.of(
            layer.directions[0], input_grid(self.case.model.quantisation, index)
        )
        return [
            bind("W", weights.input, "int8"),
            bind("R", weights.recurrent, "int8"),
            f"[{ABSENT}] * {len(PEEPHOLE_GATES)}",
            bind("B", weights.bias, "int32"),
        ]


def _coupled(values: Array, input_forget: bool) -> Array:
    """The case derives its forget gate from its input gate, and TFLite the other way round.

    As 1 - sigmoid(z) is sigmoid(-z), the negated input gate is the forget gate to store.
    """
    assert GATES[Cell.LSTM][:2] == PEEPHOLE_GATES[:2] == (Gate.INPUT, Gate.FORGET)
    return np.concatenate([-values[:1], values[2:]]) if input_forget else values
