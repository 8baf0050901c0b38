"""An ONNX graph, written directly."""

import numpy as np

from seqfuzz.oracles.builder import Builder, call, stack_gates
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Stage, lacks
from seqfuzz.strategies.activations import Activation, Function
from seqfuzz.strategies.arrays import Array, DType, Shape
from seqfuzz.strategies.case import OUTPUT, Case, State, final
from seqfuzz.strategies.features import F, Features
from seqfuzz.strategies.feedforward import (
    Embedding,
    Feedforward,
    Linear,
    Squeeze,
    Transpose,
    Unsqueeze,
)
from seqfuzz.strategies.layers import (
    PEEPHOLE_GATES,
    Cell,
    Gate,
    GateOrder,
    Memory,
    Recurrent,
    Topology,
)

ONNX_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.UPDATE, Gate.RESET, Gate.CANDIDATE),
    Cell.LSTM: (Gate.INPUT, Gate.OUTPUT, Gate.FORGET, Gate.CANDIDATE),
}
ONNX_PEEPHOLES = (Gate.INPUT, Gate.OUTPUT, Gate.FORGET)

_ELEMENT_TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}

Dimensions = list[int | str | None]


class OnnxBuilder(Builder):
    stage = Stage(
        "onnx",
        modules=("onnx",),
        limits=(
            *lacks("ONNX's recurrent operators have no projection", F.PROJECTION),
            *lacks("ONNX pads by lengths, and with zeros", F.MASK, F.REPEAT_PADDING),
        ),
        switches=(
            *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.BATCH_FIRST),
            *(F.CONSTANT_LENGTHS, F.FED_STATE, F.FED_WEIGHTS),
        ),
    )
    imports = ("from onnx import TensorProto, helper, numpy_helper",)
    is_tested = False

    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self._nodes: list[str] = []
        self._inputs: list[str] = []
        self._outputs: list[str] = []
        self._constants: list[str] = []
        self._bfloat16 = case.model.dtype is DType.BFLOAT16

    def write(self) -> None:
        model = self.case.model
        shape = self._declared(model.input_shape, time=0, batch=1)
        if model.embedding:
            flow = self._input("x", shape[:2], "int32")
        else:
            flow = self._narrow(self._input("x", shape))
        lengths = self._lengths()
        for index, block, given in model.walk():
            if self.swaps_before(index):
                flow = self._node("Transpose", [flow], [f"swapped{index}"], perm=[1, 0, 2])
            if isinstance(block, Memory):
                flow = self._memory(index, block, flow)
            elif isinstance(block, Recurrent):
                flow = self._recurrent(index, block, flow, lengths)
            else:
                flow = self._feedforward(index, block, flow, given)
        opset, ir_version = (22, 10) if self._bfloat16 else (14, 8)
        for name, items in (
            ("nodes", self._nodes),
            ("inputs", self._inputs),
            ("outputs", self._outputs),
            ("constants", self._constants),
        ):
            self.lines += [f"{name} = [", *(f"    {item}," for item in items), "]"]
        self.lines += [
            'graph = helper.make_graph(nodes, "model", inputs, outputs, constants)',
            f'opsets = [helper.make_opsetid("", {opset})]',
            f"model = helper.make_model(graph, opset_imports=opsets, ir_version={ir_version})",
        ]

    def present(self, name: str, values: Array) -> Tensors:
        last = self.case.model.blocks[-1]
        if name != OUTPUT:
            return {name: self._laid_out(values)}
        if not isinstance(last, Recurrent):
            return {name: self.output_values(values)}
        split = values.reshape(*values.shape[:2], len(last.directions), last.hidden_size)
        return {name: split.swapaxes(0, 1) if self.has(F.BATCH_FIRST) else split.swapaxes(1, 2)}

    def _laid_out(self, values: Array) -> Array:
        """layout=1 puts the batch first, in sequences and in states alike."""
        return values.swapaxes(0, 1) if self.has(F.BATCH_FIRST) else values

    def _declared(self, shape: tuple[int, ...], batch: int, time: int | None = None) -> Dimensions:
        declared: Dimensions = list(shape)
        if time is not None and self.has(F.DYNAMIC_TIME):
            declared[time] = "time"
        if self.has(F.DYNAMIC_BATCH):
            declared[batch] = "batch"
        if self.has(F.BATCH_FIRST) and len(shape) == 3:
            declared[:2] = declared[1::-1]
        return declared

    def _node(self, operator: str, inputs: list[str], outputs: list[str], **given: object) -> str:
        # An optional input or output is an empty name, or nothing at all at the end.
        names = [" ".join(listed).rstrip().split(" ") for listed in (inputs, outputs)]
        self._nodes.append(call("helper.make_node", repr(operator), *names, **given))
        return outputs[0]

    def _value(self, name: str, shape: Dimensions, dtype: str | None = None) -> str:
        dtype = dtype or self.case.model.dtype.carrier
        element = f"TensorProto.{_ELEMENT_TYPES.get(dtype, dtype.upper())}"
        return call("helper.make_tensor_value_info", repr(name), element, shape)

    def _input(self, name: str, shape: Dimensions, dtype: str | None = None) -> str:
        self._inputs.append(self._value(name, shape, dtype))
        return name

    def _constant(self, name: str, values: Array) -> str:
        self.arrays[name] = values
        self._constants.append(f'numpy_helper.from_array({name}, "{name}")')
        return name

    def _narrow(self, name: str) -> str:
        if not self._bfloat16:
            return name
        self._nodes.append(_cast(name, f"{name}_bf16", "BFLOAT16"))
        return f"{name}_bf16"

    def _output(self, name: str, rank: int) -> str:
        """Declare an output, and return the name that the next node should write to."""
        self.outputs.append(name)
        self._outputs.append(self._value(name, [None] * rank))
        return f"{name}_bf16" if self._bfloat16 else name

    def _weights(self, name: str, values: Array) -> str:
        if self.has(F.FED_WEIGHTS):
            self.fed[name] = self.typed(values)
            return self._narrow(self._input(name, list(values.shape)))
        return self._narrow(self._constant(name, self.typed(values)))

    def _lengths(self) -> str:
        lengths = next((infer.lengths for infer in self.case.infers), None)
        if lengths is None:
            return ""
        if self.has(F.CONSTANT_LENGTHS):
            return self._constant("lengths", lengths.astype(np.int32))
        return self._input("lengths", self._declared(self.case.model.input_shape[1:2], 0), "int32")

    def _state(self, state: State) -> str:
        if not self.carried and state.given is None:
            return ""
        if not self.carried and not self.has(F.FED_STATE):
            return self._narrow(self._constant(state.name, self.initial(state)[state.name]))
        if not self.carried:
            self.fed |= self.initial(state)
        return self._narrow(self._input(state.name, self._declared(state.shape, batch=1)))

    def _memory(self, index: int, block: Memory, flow: str) -> str:
        state = self.case.model.states[f"m{index}"]
        held, rank = self._state(state), len(state.shape)
        last = index == len(self.case.model.blocks) - 1
        result = self._output(OUTPUT, rank) if last else f"y{index}"
        if block.topology is Topology.DELAY:
            self._node("Identity", [held], [result])
        else:
            flow = self._node("Add", [flow, held], [result])
        self._node("Identity", [flow], [self._output(final(state.name), rank)])
        return result

    def _feedforward(self, index: int, block: Feedforward, flow: str, given: Shape) -> str:
        last = index == len(self.case.model.blocks) - 1
        result = self._output(OUTPUT, len(block.output_shape(given))) if last else f"x{index + 1}"
        match block:
            case Linear(weight, None):
                self._node("MatMul", [flow, self._weights(f"W{index}", weight.T)], [result])
            case Linear(weight, offset) if offset is not None:
                flow = self._node(
                    "MatMul", [flow, self._weights(f"W{index}", weight.T)], [f"p{index}"]
                )
                self._node("Add", [flow, self._weights(f"B{index}", offset)], [result])
            case Embedding(table):
                self._node("Gather", [self._weights("table", table), flow], [result])
            case Unsqueeze(axis) | Squeeze(axis):
                axes = self._constant(f"axis{index}", np.array([axis]))
                self._node(type(block).__name__, [flow, axes], [result])
            case Transpose():
                self._node("Transpose", [flow], [result], perm=block.permutation(len(given)))
        if last and self._bfloat16:
            self._nodes.append(_cast(result, OUTPUT, "FLOAT"))
        return result

    def _recurrent(self, index: int, layer: Recurrent, flow: str, lengths: str) -> str:
        weights = {
            name: self._weights(f"{name}{index}", values)
            for name, values in _layer_weights(layer).items()
        }
        states = [self.case.model.states[f"{name}{index}"] for name in layer.initial]
        inputs = [flow, weights["W"], weights["R"], weights.get("B", ""), lengths]
        inputs += [*map(self._state, states), weights.get("P", "")]

        last = index == len(self.case.model.blocks) - 1
        declared = len(self.outputs)
        sequence = f"y{index}"
        if last:
            sequence = self._output(OUTPUT, 4) if OUTPUT in self.case.outputs else ""
        finals = [final(state.name) for state in states]
        finals = [
            self._output(f, 3) if self.carried or f in self.case.outputs else "" for f in finals
        ]
        layout = 1 if self.has(F.BATCH_FIRST) else None
        self._node(
            layer.cell.upper(), inputs, [sequence, *finals], **_attributes(layer), layout=layout
        )
        if self._bfloat16:
            self._nodes += [_cast(f"{n}_bf16", n, "FLOAT") for n in self.outputs[declared:]]
        return sequence if last else self._join_directions(index, layer, sequence)

    def _join_directions(self, index: int, layer: Recurrent, sequence: str) -> str:
        joined = [f"x{index + 1}"]
        if len(layer.directions) == 1:
            axis = self._constant(f"axis{index}", np.array([2 if self.has(F.BATCH_FIRST) else 1]))
            return self._node("Squeeze", [sequence, axis], joined)
        if not self.has(F.BATCH_FIRST):
            sequence = self._node("Transpose", [sequence], [f"t{index}"], perm=[0, 2, 1, 3])
        shape = self._constant(f"shape{index}", np.array([0, 0, 2 * layer.hidden_size]))
        return self._node("Reshape", [sequence, shape], joined)


def _cast(source: str, target: str, element: str) -> str:
    return f'helper.make_node("Cast", ["{source}"], ["{target}"], to=TensorProto.{element})'


def _layer_weights(layer: Recurrent) -> Tensors:
    def stacked(values: Array) -> Array:
        return stack_gates(values, layer.cell, ONNX_GATES)

    sides = layer.directions
    peephole_rows = [PEEPHOLE_GATES.index(gate) for gate in ONNX_PEEPHOLES]
    weights = {
        "W": [stacked(side.input) for side in sides],
        "R": [stacked(side.recurrent) for side in sides],
        "B": [np.concatenate([*map(stacked, s.bias)]) for s in sides if s.bias is not None],
        "P": [s.peepholes[peephole_rows].ravel() for s in sides if s.peepholes is not None],
    }
    return {name: np.stack(values) for name, values in weights.items() if values}


def _attributes(layer: Recurrent) -> dict[str, object]:
    attributes: dict[str, object] = {
        "hidden_size": layer.hidden_size,
        "direction": None if layer.backward is None else layer.direction,
        "clip": layer.clip,
        "input_forget": 1 if layer.input_forget else None,
        "linear_before_reset": 1 if layer.linear_before_reset else None,
    }
    if not any(side.activations for side in layer.directions):
        return attributes
    activations = [
        Activation(Function.AFFINE, (1.0, 0.0)) if a.function is Function.LINEAR else a
        for side in layer.directions
        for a in layer.activations(side)
    ]
    return attributes | {
        "activations": [a.function.title().replace("_", "") for a in activations],
        "activation_alpha": _parameters(activations, 0) or None,
        "activation_beta": _parameters(activations, 1) or None,
    }


def _parameters(activations: list[Activation], position: int) -> list[float]:
    """Values are consumed in order by the functions that take one, so only the last can default."""
    takers = [a for a in activations if len(a.effective_parameters) > position]
    while takers and takers[-1].uses_defaults:
        takers.pop()
    return [activation.effective_parameters[position] for activation in takers]
