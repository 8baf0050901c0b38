"""A model in OpenVINO's own opset, which is batch first and keeps state in variables."""

import numpy as np

from seqfuzz.oracles.builder import Builder, call, mapping, stack_gates
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Stage, lacks
from seqfuzz.strategies.arrays import Array, DType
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
    GATES,
    Cell,
    Gate,
    GateOrder,
    Memory,
    Recurrent,
    Topology,
    Weights,
)

OPENVINO_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.UPDATE, Gate.RESET, Gate.CANDIDATE),
    Cell.LSTM: (Gate.FORGET, Gate.INPUT, Gate.CANDIDATE, Gate.OUTPUT),
}


class OpenVinoBuilder(Builder):
    stage = Stage(
        "openvino",
        modules=("openvino",),
        limits=(
            *lacks("LSTMSequence has no such input", F.PROJECTION, F.PEEPHOLES, F.INPUT_FORGET),
            *lacks("both directions share one list of activations", F.DIRECTIONAL_ACTIVATIONS),
            *lacks("OpenVINO pads by lengths, and with zeros", F.MASK, F.REPEAT_PADDING),
        ),
        switches=(F.DYNAMIC_TIME, F.DYNAMIC_BATCH, F.CONSTANT_LENGTHS, F.FED_STATE, F.FED_WEIGHTS),
    )
    imports = ("import openvino as ov", "import openvino.opset13 as ops")
    holds_state = True

    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self._parameters: list[str] = []
        self._results: dict[str, str] = {}
        self._sinks: list[str] = []
        self._type = f"np.{case.model.dtype.carrier}"

    def write(self) -> None:
        model = self.case.model
        shape = list(model.input_shape)
        if model.layers:
            time = -1 if self.has(F.DYNAMIC_TIME) else shape[0]
            shape[:2] = [-1 if self.has(F.DYNAMIC_BATCH) else shape[1], time]
        if model.embedding:
            flow = self._parameter("x", shape[:2], "np.int32")
        else:
            flow = self._narrow(self._parameter("x", shape, self._type))
        if model.layers:
            self._lengths(batch=shape[0])
        for index, block, given in model.walk():
            if self.swaps_before(index):
                flow = self._bind(f"swapped{index}", f"ops.transpose({flow}, [1, 0, 2])")
            if isinstance(block, Memory):
                flow = self._memory(index, block, flow)
            elif isinstance(block, Recurrent):
                flow = self._recurrent(index, block, flow)
            else:
                flow = self._bind(
                    f"x{index + 1}", self._feedforward(index, block, flow, len(given))
                )
        self._results[OUTPUT] = self._widen(flow)
        self.outputs = list(self.case.outputs)
        sinks, parameters = ", ".join(self._sinks), ", ".join(self._parameters)
        self.lines += [
            f"outputs = {mapping({name: self._results[name] for name in self.outputs})}",
            "results = [ops.result(output) for output in outputs.values()]",
            f"model = ov.Model(results, [{sinks}], [{parameters}])",
            "for name, output in zip(outputs, model.outputs):",
            "    output.add_names({name})",
        ]

    @property
    def batch_first(self) -> bool:
        return bool(self.case.model.layers)

    def present(self, name: str, values: Array) -> Tensors:
        if name != OUTPUT:
            return {name: values.swapaxes(0, 1) if self.batch_first else values}
        values, last = self.output_values(values), self.case.model.blocks[-1]
        if isinstance(last, Recurrent):
            split = values.reshape(*values.shape[:2], len(last.directions), last.hidden_size)
            return {name: split.swapaxes(1, 2)}
        return {name: values}

    def _bind(self, name: str, code: str) -> str:
        self.lines.append(f"{name} = {code}")
        return name

    def _parameter(self, name: str, shape: list[int], dtype: str) -> str:
        self._parameters.append(name)
        return self._bind(name, call("ops.parameter", shape, dtype, name=name))

    def _narrow(self, code: str) -> str:
        return f'ops.convert({code}, "bf16")' if self.case.model.dtype is DType.BFLOAT16 else code

    def _widen(self, code: str) -> str:
        return f'ops.convert({code}, "f32")' if self.case.model.dtype is DType.BFLOAT16 else code

    def _values(self, name: str, values: Array, fed: bool) -> str:
        if not fed:
            return self._narrow(self.array(name, values))
        self.fed[name] = self.typed(values)
        return self._narrow(self._parameter(name, list(values.shape), self._type))

    def _lengths(self, batch: int) -> None:
        """Bind `lengths`, which the operations require even when nothing is padded."""
        given = next((infer.lengths for infer in self.case.infers), None)
        if self.has(F.DYNAMIC_BATCH) or (given is None and self.has(F.DYNAMIC_TIME)):
            self._bind("sizes", 'ops.shape_of(x, "i32")')
            self._bind("batch", "ops.gather(sizes, [0], 0)")
        if given is not None and not self.has(F.CONSTANT_LENGTHS):
            self._parameter("lengths", [batch], "np.int32")
        elif given is not None:
            self.arrays["lengths"] = given.astype(np.int32)
        elif self.has(F.DYNAMIC_TIME) or self.has(F.DYNAMIC_BATCH):
            self._bind("lengths", "ops.broadcast(ops.gather(sizes, 1, 0), batch)")
        else:
            self.arrays["lengths"] = np.full(batch, self.case.model.input_shape[0], np.int32)

    def _read(self, state: State) -> str:
        name, initial = state.name, self.initial(state)[state.name]
        if self.has(F.STATEFUL):
            given = [] if state.given is None else [self.array(f"{name}_initial", initial)]
            shape = f"ov.PartialShape({list(initial.shape)})"
            read = call("ops.read_value", *given, repr(name), self._type, shape)
            return self._narrow(self._bind(name, read))
        if state.given is None and self.has(F.DYNAMIC_BATCH):
            shape = f"ops.concat([batch, np.int32({list(initial.shape[1:])})], 0)"
            zero = f"np.zeros((), {self._type})"
            return self._narrow(self._bind(name, f"ops.broadcast({zero}, {shape})"))
        return self._values(name, initial, fed=self.has(F.FED_STATE))

    def _assign(self, name: str, value: str) -> None:
        if self.has(F.STATEFUL):
            self._sinks.append(self._bind(f"assign_{name}", f'ops.assign({value}, "{name}")'))

    def _memory(self, index: int, block: Memory, flow: str) -> str:
        held = self._read(self.case.model.states[f"m{index}"])
        if block.topology is Topology.ACCUMULATE:
            flow = held = self._bind(f"sum{index}", f"ops.add({held}, {flow})")
        self._assign(f"m{index}", flow)
        return held

    def _feedforward(self, index: int, block: Feedforward, flow: str, rank: int) -> str:
        def weights(name: str, values: Array) -> str:
            return self._values(f"{name}{index}", values, fed=self.has(F.FED_WEIGHTS))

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

    def _recurrent(self, index: int, layer: Recurrent, flow: str) -> str:
        names = [f"{name}{index}" for name in layer.initial]
        states = [self._read(self.case.model.states[name]) for name in names]
        weights = [
            self._values(f"{name}{index}", np.stack(values), fed=self.has(F.FED_WEIGHTS))
            for name, values in (
                ("W", [stack_gates(s.input, layer.cell, OPENVINO_GATES) for s in layer.directions]),
                (
                    "R",
                    [
                        stack_gates(s.recurrent, layer.cell, OPENVINO_GATES)
                        for s in layer.directions
                    ],
                ),
                ("B", [_bias(layer, side) for side in layer.directions]),
            )
        ]
        chosen = [activation.function.value for activation in layer.directions[0].activations]
        operation = call(
            f"ops.{layer.cell}_sequence",
            *(flow, *states, "lengths", *weights, layer.hidden_size, repr(layer.direction)),
            activations=chosen or None,
            clip=layer.clip,
            linear_before_reset=layer.linear_before_reset or None,
        )
        node = self._bind(f"layer{index}", operation)
        for port, name in enumerate(names, start=1):
            self._results[final(name)] = self._widen(f"{node}.output({port})")
            # Assign takes a node, and not one of its outputs.
            self._assign(name, f"ops.convert({node}.output({port}), {self._type})")
        sequence = f"{node}.output(0)"
        if index == len(self.case.model.blocks) - 1:
            return sequence
        if len(layer.directions) == 1:
            return self._bind(f"x{index + 1}", f"ops.squeeze({sequence}, [1])")
        joined = f"ops.transpose({sequence}, [0, 2, 1, 3]), [0, 0, {2 * layer.hidden_size}], True"
        return self._bind(f"x{index + 1}", f"ops.reshape({joined})")


def _bias(layer: Recurrent, side: Weights) -> Array:
    """The two sides summed, except the candidate's where the reset gate comes between them."""
    both = np.zeros(layer.weight_shapes(0)["bias"]) if side.bias is None else side.bias
    summed = both.sum(axis=0)
    if not layer.linear_before_reset:
        return stack_gates(summed, layer.cell, OPENVINO_GATES)
    candidate = GATES[Cell.GRU].index(Gate.CANDIDATE)
    summed[candidate] = both[0, candidate]
    return np.concatenate([stack_gates(summed, Cell.GRU, OPENVINO_GATES), both[1, candidate]])
