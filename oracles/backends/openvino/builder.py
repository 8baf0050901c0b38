"""A model in OpenVINO's own opset, which is batch first and keeps state in variables."""

import itertools

import numpy as np

from seqfuzz.oracles.backends.openvino import loops as openvino_loops
from seqfuzz.oracles.backends.openvino.graph import OpenVinoGraph
from seqfuzz.oracles.backends.openvino.mixers import loop_kind, write_mixer
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import (
    FIXED_CACHES,
    GENERAL_OPERATIONS,
    SERVING,
    call,
    mapping,
    no_code_for,
    registered,
    stack_gates,
)
from seqfuzz.oracles.stages.stage import Stage, lacks, lacks_together
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.protocol.block import Block, Mixer
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Gate, GateOrder, Recurrent, Weights
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.data.case import OUTPUT, State, final
from seqfuzz.strategies.features import F

OPENVINO_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.UPDATE, Gate.RESET, Gate.CANDIDATE),
    Cell.LSTM: (Gate.FORGET, Gate.INPUT, Gate.CANDIDATE, Gate.OUTPUT),
}

_CONSTANT_BODY = "seqfuzz keeps the weights in a loop's body constant"


class OpenVinoBuilder(OpenVinoGraph):
    stage = Stage(
        "openvino",
        modules=("openvino",),
        limits=(
            *lacks("LSTMSequence has no such input", F.PROJECTION, F.PEEPHOLES, F.INPUT_FORGET),
            *lacks("both directions share one list of activations", F.DIRECTIONAL_ACTIVATIONS),
            *lacks("OpenVINO pads by lengths, and with zeros", F.MASK, F.REPEAT_PADDING),
            *lacks("ScaledDotProductAttention has no such input", F.SOFTCAP),
            *lacks_together(_CONSTANT_BODY, F.FED_WEIGHTS, F.LOOPED),
            *lacks_together(_CONSTANT_BODY, F.FED_WEIGHTS, F.STATE_SPACE),
            *lacks_together(_CONSTANT_BODY, F.FED_WEIGHTS, F.SELECTIVE_SCAN),
        ),
        switches=(
            *(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.CONSTANT_LENGTHS, F.FED_STATE, F.FED_WEIGHTS),
            *(F.FED_INITIALISER, F.COMPUTED_INITIALISER, F.SCAN, F.LOOP),
            *(F.BOOLEAN_MASK, F.ADDITIVE_MASK, F.ROW_MASKS, *FIXED_CACHES),
        ),
        offers=(*registered(write_mixer), *GENERAL_OPERATIONS, *SERVING),
        sources=(openvino_loops.__file__,),
    )
    imports = ("import openvino as ov", "import openvino.opset13 as ops")
    holds_state = True

    def write(self) -> None:
        model = self.case.model
        shape = list(model.input_shape)
        if model.is_timed:
            time = -1 if self.has(F.DYNAMIC_TIME) else shape[0]
            shape[:2] = [-1 if self.has(F.DYNAMIC_BATCH) else shape[1], time]
        if model.vocabulary:
            flow = self.parameter("x", shape[:2], "np.int32")
        else:
            flow = self.narrow(self.parameter("x", shape, self.type))
        if self.has(F.DYNAMIC_AXES):
            self.bind("sizes", 'ops.shape_of(x, "i32")')
            self.bind("batch", "ops.gather(sizes, [0], 0)")
        if model.of_kind(Recurrent) and not self.has(F.LOOPED):
            self._lengths(batch=shape[0])
        if self.takes_beams:
            self.parameter("beams", shape[:1], "np.int32")
        self._serving_inputs(shape)
        self._flows: list[str] = []
        for index, block, given in model.walk():
            if self.swaps_before(index):
                flow = self.bind(f"swapped{index}", f"ops.transpose({flow}, [1, 0, 2])")
            self._flows.append(flow)
            if isinstance(block, Memory):
                flow = self._memory(model.state_of(index), block, flow)
            elif isinstance(block, Attention):
                flow = self.bind(
                    f"x{index + 1}", self.attention(block, model.state_of(index), flow)
                )
            elif isinstance(block, Mixer):
                flow = self.bind(
                    f"x{index + 1}", write_mixer(block, self, model.state_of(index), flow)
                )
            elif isinstance(block, Recurrent):
                flow = self._recurrent(index, block, flow)
            else:
                flow = self.bind(f"x{index + 1}", self._feedforward(index, block, flow, len(given)))
        self.results[OUTPUT] = self.widen(flow)
        self.outputs = self.exposed
        sinks, parameters = ", ".join(self.sinks), ", ".join(self.parameters)
        self.lines += [
            f"outputs = {mapping({name: self.results[name] for name in self.outputs})}",
            "results = [ops.result(output) for output in outputs.values()]",
            f"model = ov.Model(results, [{sinks}], [{parameters}])",
            "for name, output in zip(outputs, model.outputs):",
            "    output.add_names({name})",
        ]

    @property
    def batch_first(self) -> bool:
        return self.case.model.is_timed

    def present(self, name: str, values: Array) -> Tensors:
        if name != OUTPUT:
            return {name: values.swapaxes(0, 1) if self.batch_first else values}
        values, last = self.output_values(values), self.case.model.blocks[-1]
        if isinstance(last, Recurrent):
            split = values.reshape(*values.shape[:2], len(last.directions), last.hidden_size)
            return {name: split.swapaxes(1, 2)}
        return {name: values}

    def attention(self, block: Attention, state: State, flow: str) -> str:
        return write_mixer(block, self, state, flow)

    def _serving_inputs(self, shape: list[int]) -> None:
        if self.case.has_attention_mask:
            self.parameter("attention_mask", shape[:2], "np.int32")

    def _lengths(self, batch: int) -> None:
        """Bind `lengths`, which the operations require even when nothing is padded."""
        given = next((infer.lengths for infer in self.case.infers), None)
        if given is not None and not self.has(F.CONSTANT_LENGTHS):
            self.parameter("lengths", [batch], "np.int32")
        elif given is not None:
            self.arrays["lengths"] = given.astype(np.int32)
        elif self.has(F.DYNAMIC_TIME) or self.has(F.DYNAMIC_BATCH):
            self.bind("lengths", "ops.broadcast(ops.gather(sizes, 1, 0), batch)")
        else:
            self.arrays["lengths"] = np.full(batch, self.case.model.input_shape[0], np.int32)

    def _memory(self, state: State, block: Memory, flow: str) -> str:
        [held] = self.read(state)
        if block.topology is Topology.GROW:
            axis = int(self.batch_first)
            self.assign(state.name, f"ops.concat([{held}, {flow}], {axis})")
            total = f"ops.add({flow}, ops.reduce_sum({held}, {axis}, True))"
            return self.bind(f"sum{state.name[1:]}", total)
        if block.topology is Topology.ACCUMULATE:
            flow = held = self.bind(f"sum{state.name[1:]}", f"ops.add({held}, {flow})")
        self.assign(state.name, flow)
        return held

    def _feedforward(self, index: int, block: Block, flow: str, rank: int) -> str:
        def weights(name: str, values: Array) -> str:
            return self.weights(f"{name}{index}", values)

        match block:
            case Linear(weight, offset):
                product = f"ops.matmul({flow}, {weights('W', weight)}, False, True)"
                return product if offset is None else f"ops.add({product}, {weights('B', offset)})"
            case Embedding(table):
                return f"ops.gather({weights('table', table)}, {flow}, 0)"
            case Unsqueeze(axis) | Squeeze(axis):
                return f"ops.{type(block).__name__.lower()}({flow}, [{axis}])"
            case Transpose():
                return f"ops.transpose({flow}, {block.permutation(rank)})"
            case Normalisation(gain, shift):
                scaled = (
                    f"ops.multiply({self._normalised(block, flow, rank)}, {weights('W', gain)})"
                )
                return scaled if shift is None else f"ops.add({scaled}, {weights('B', shift)})"
            case Residual(span):
                return f"ops.add({flow}, {self._flows[index - span]})"
        raise no_code_for(block)

    def _normalised(self, block: Normalisation, flow: str, rank: int) -> str:
        if not block.rms:
            return f'ops.mvn({flow}, [{rank - 1}], True, {block.epsilon}, "inside_sqrt")'
        return self.rms_normalised(flow, block.epsilon)

    def _recurrent(self, index: int, layer: Recurrent, flow: str) -> str:
        names = [f"{name}{index}" for name in layer.initial]
        states = [held for name in names for held in self.read(self.case.model.states[name])]
        sides = layer.directions
        weights = {
            f"W{index}": np.stack(
                [stack_gates(s.input, layer.cell, OPENVINO_GATES) for s in sides]
            ),
            f"R{index}": np.stack(
                [stack_gates(s.recurrent, layer.cell, OPENVINO_GATES) for s in sides]
            ),
            f"B{index}": np.stack([_bias(layer, side) for side in sides]),
        }
        write = self._looped if self.has(F.LOOPED) else self._sequence
        sequence, *ends = write(index, layer, [flow, *states], weights)
        for name, end in zip(names, ends, strict=True):
            # Assign takes a node, and not one of its outputs.
            self.assign(name, f"ops.convert({end}, {self.type})")
            self.results[final(name)] = self.widen(end)
        if index == len(self.case.model.blocks) - 1:
            return sequence
        if len(layer.directions) == 1:
            return self.bind(f"x{index + 1}", f"ops.squeeze({sequence}, [1])")
        if not layer.hidden_size:  # To Reshape, a 0 means the size that the axis had.
            return self.bind(f"x{index + 1}", f"ops.gather({sequence}, 0, 1)")
        joined = f"ops.transpose({sequence}, [0, 2, 1, 3]), [0, 0, {2 * layer.hidden_size}], True"
        return self.bind(f"x{index + 1}", f"ops.reshape({joined})")

    def _sequence(
        self, index: int, layer: Recurrent, inputs: list[str], weights: Tensors
    ) -> list[str]:
        """The code of the layer's output, and of its final states."""
        chosen = [activation.function.value for activation in layer.directions[0].activations]
        operation = call(
            f"ops.{layer.cell}_sequence",
            *(*inputs, "lengths", *itertools.starmap(self.weights, weights.items())),
            *(layer.hidden_size, repr(layer.direction)),
            activations=chosen or None,
            clip=layer.clip,
            linear_before_reset=layer.linear_before_reset or None,
        )
        node = self.bind(f"layer{index}", operation)
        return [f"{node}.output({port})" for port in range(len(inputs))]

    def _looped(
        self, index: int, layer: Recurrent, inputs: list[str], weights: Tensors
    ) -> list[str]:
        """As `_sequence`, from a loop around the cell for each direction."""
        loops, held = [], ", ".join(layer.initial)
        for side in range(len(layer.directions)):
            cell = call(
                f"ops.{layer.cell}_cell",
                *("x", held, *(self.weights(f"{n}_{side}", v[side]) for n, v in weights.items())),
                layer.hidden_size,
                *([["tanh"], [], []] if layer.cell is Cell.RNN else []),
                linear_before_reset=layer.linear_before_reset or None,
            )
            self.lines += [
                f"def step(x, {held}):",
                f"    outputs = {cell}.outputs()",
                "    return [*outputs, outputs[0]]",
            ]
            start = ", ".join(f"ops.gather({state}, {side}, 1)" for state in inputs[1:])
            backward = layer.forward is None or side == 1
            made = f"{loop_kind(self)}(step, {inputs[0]}, [{start}], {backward})"
            loops.append(self.bind(f"loop{index}_{side}", made))
        joined = (
            ", ".join(f"ops.unsqueeze({loop}[{port}], 1)" for loop in loops)
            for port in range(-1, len(layer.initial))
        )
        return [
            self.bind(f"end{index}_{n}", f"ops.concat([{parts}], 1)")
            for n, parts in enumerate(joined)
        ]


def _bias(layer: Recurrent, side: Weights) -> Array:
    """The two sides summed, except the candidate's where the reset gate comes between them."""
    both = np.zeros((2, *side.input.shape[:2])) if side.bias is None else side.bias
    summed = both.sum(axis=0)
    if not layer.linear_before_reset:
        return stack_gates(summed, layer.cell, OPENVINO_GATES)
    candidate = GATES[Cell.GRU].index(Gate.CANDIDATE)
    summed[candidate] = both[0, candidate]
    return np.concatenate([stack_gates(summed, Cell.GRU, OPENVINO_GATES), both[1, candidate]])
