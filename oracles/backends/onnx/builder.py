"""An ONNX graph, written directly."""

import numpy as np

from seqfuzz.oracles.backends.onnx.graph import OnnxGraph
from seqfuzz.oracles.backends.onnx.loops import looped_layer
from seqfuzz.oracles.backends.onnx.mixers import write_mixer
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import (
    FIXED_CACHES,
    GENERAL_OPERATIONS,
    SERVING,
    no_code_for,
    registered,
    stack_gates,
)
from seqfuzz.oracles.stages.stage import Stage, lacks, lacks_together
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.protocol.block import Block, Mixer
from seqfuzz.strategies.blocks.recurrent import PEEPHOLE_GATES, Cell, Gate, GateOrder, Recurrent
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.data.case import OUTPUT, State
from seqfuzz.strategies.features import F

ONNX_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.UPDATE, Gate.RESET, Gate.CANDIDATE),
    Cell.LSTM: (Gate.INPUT, Gate.OUTPUT, Gate.FORGET, Gate.CANDIDATE),
}
ONNX_PEEPHOLES = (Gate.INPUT, Gate.OUTPUT, Gate.FORGET)


class OnnxBuilder(OnnxGraph):
    stage = Stage(
        "onnx",
        modules=("onnx",),
        limits=(
            *lacks("ONNX's recurrent operators have no projection", F.PROJECTION),
            *lacks("ONNX pads by lengths, and with zeros", F.MASK, F.REPEAT_PADDING),
            *lacks_together("ONNX normalises in float32", F.NORMALISATION, F.FLOAT64),
            *lacks_together("ONNX takes the scale's root in float32", F.GIVEN_SCALE, F.FLOAT64),
            *lacks_together("ONNX normalises in float32", F.QK_NORM, F.FLOAT64),
        ),
        switches=(
            *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.BATCH_FIRST),
            *(F.CONSTANT_LENGTHS, F.FED_STATE, F.FED_WEIGHTS, F.INFERRED_SIZE),
            *(F.SCAN, F.LOOP, F.BOOLEAN_MASK, F.ADDITIVE_MASK, F.FLAT_HEADS),
            *(*FIXED_CACHES, F.SHORT_MASK, F.WRITTEN_DEFAULTS, F.PLAIN_ROTARY, F.GIVEN_POSITIONS),
        ),
        offers=(*registered(write_mixer), *GENERAL_OPERATIONS, *SERVING, F.PADDED_QUERIES),
    )
    imports = ("from onnx import TensorProto, helper, numpy_helper",)
    is_tested = False

    def write(self) -> None:
        model = self.case.model
        flow, lengths = self._inputs_declared(), self._lengths()
        self._flows: list[str] = []
        for index, block, given in model.walk():
            if self.swaps_before(index):
                flow = self.node("Transpose", [flow], [f"swapped{index}"], perm=[1, 0, 2])
            self._flows.append(flow)
            if isinstance(block, Recurrent):
                flow = self._recurrent(index, block, flow, lengths)
                continue
            last = index == len(model.blocks) - 1
            result = (
                self.output(OUTPUT, len(block.output_shape(given))) if last else f"x{index + 1}"
            )
            if isinstance(block, Memory):
                self._memory(model.states[f"m{index}"], block, flow, result)
            elif isinstance(block, Attention):
                self.attention(block, model.state_of(index), flow, result)
            elif isinstance(block, Mixer):
                write_mixer(block, self, model.state_of(index), flow, result)
            else:
                self._feedforward(index, block, [flow, result], len(given))
            flow = result
        self.finish()

    def _inputs_declared(self) -> str:
        """Return the first block's input."""
        model = self.case.model
        shape = self.declared(model.input_shape, time=0, batch=1)
        if model.vocabulary:
            flow = self.input("x", shape[:2], "int32")
        else:
            flow = self.narrow(self.input("x", shape))
        if self.takes_beams:
            self.input("beams", shape[1:2], "int32")
        if self.case.has_attention_mask:
            self.input("attention_mask", shape[1::-1], "int32")
        return flow

    def attention(self, block: Attention, state: State, flow: str, result: str) -> None:
        write_mixer(block, self, state, flow, result)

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

    def _lengths(self) -> str:
        lengths = next((infer.lengths for infer in self.case.infers), None)
        if lengths is None:
            return ""
        if self.has(F.CONSTANT_LENGTHS):
            return self.constant("lengths", lengths.astype(np.int32))
        return self.input("lengths", self.declared(self.case.model.input_shape[1:2], 0), "int32")

    def _memory(self, state: State, block: Memory, flow: str, result: str) -> None:
        [held], following = self.state(state), self.final(state.name, len(state.shape))
        if block.topology is Topology.GROW:
            axis = int(self.batch_first)
            self.op("Add", flow, self.op("ReduceSum", held, self.integers(axis)), into=result)
            self.op("Concat", held, flow, into=following, axis=axis)
            return
        if block.topology is Topology.DELAY:
            self.node("Identity", [held], [result])
        else:
            flow = self.node("Add", [flow, held], [result])
        self.node("Identity", [flow], [following])

    def _feedforward(self, index: int, block: Block, ends: list[str], rank: int) -> None:
        flow, result = ends
        match block:
            case Linear(weight, None):
                self.node("MatMul", [flow, self.weights(f"W{index}", weight.T)], [result])
            case Linear(weight, offset) if offset is not None:
                flow = self.node(
                    "MatMul", [flow, self.weights(f"W{index}", weight.T)], [f"p{index}"]
                )
                self.node("Add", [flow, self.weights(f"B{index}", offset)], [result])
            case Embedding(table):
                self.node("Gather", [self.weights("table", table), flow], [result])
            case Unsqueeze(axis) | Squeeze(axis):
                axes = self.constant(f"axis{index}", np.array([axis]))
                self.node(type(block).__name__, [flow, axes], [result])
            case Transpose():
                self.node("Transpose", [flow], [result], perm=block.permutation(rank))
            case Normalisation(gain, shift, rms, epsilon):
                self.needs_opset(23 if rms else 17)
                inputs = [flow, self.weights(f"W{index}", gain)]
                inputs += [] if shift is None else [self.weights(f"B{index}", shift)]
                operator = "RMSNormalization" if rms else "LayerNormalization"
                self.node(operator, inputs, [result], epsilon=epsilon)
            case Residual(span):
                self.node("Add", [flow, self._flows[index - span]], [result])
            case _:
                raise no_code_for(block)

    def _recurrent(self, index: int, layer: Recurrent, flow: str, lengths: str) -> str:
        states = [self.case.model.states[f"{name}{index}"] for name in layer.initial]
        held = [name for state in states for name in self.state(state)]
        last = index == len(self.case.model.blocks) - 1
        sequence = f"y{index}"
        if last:
            sequence = self.output(OUTPUT, 4) if OUTPUT in self.case.outputs else ""
        outputs = [sequence, *(self.final(state.name, 3) for state in states)]
        if self.has(F.LOOPED):
            looped_layer(self, index, layer, flow, held, outputs)
        else:
            weights = {n: self.weights(f"{n}{index}", v) for n, v in _layer_weights(layer).items()}
            inputs = [flow, weights["W"], weights["R"], weights.get("B", ""), lengths]
            self.node(
                layer.cell.upper(),
                [*inputs, *held, weights.get("P", "")],
                outputs,
                hidden_size=None if self.has(F.INFERRED_SIZE) else layer.hidden_size,
                **_attributes(layer),
                layout=1 if self.has(F.BATCH_FIRST) else None,
            )
        return sequence if last else self._join_directions(index, layer, sequence)

    def _join_directions(self, index: int, layer: Recurrent, sequence: str) -> str:
        joined = [f"x{index + 1}"]
        if len(layer.directions) == 1:
            axis = self.constant(f"axis{index}", np.array([2 if self.has(F.BATCH_FIRST) else 1]))
            return self.node("Squeeze", [sequence, axis], joined)
        if not self.has(F.BATCH_FIRST):
            sequence = self.node("Transpose", [sequence], [f"t{index}"], perm=[0, 2, 1, 3])
        if not layer.hidden_size:  # To Reshape, a 0 means the size that the axis had.
            return self.node("Gather", [sequence, self.integers(0, scalar=True)], joined, axis=2)
        shape = self.constant(f"shape{index}", np.array([0, 0, 2 * layer.hidden_size]))
        return self.node("Reshape", [sequence, shape], joined)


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
