"""A TFLite model of plain operators, unrolled over time, whose state is carried by the caller.

LiteRT's GPU accelerator takes neither variable tensors nor loops, so this is the form that it runs.
"""

import numpy as np

from seqfuzz.oracles.backends.tflite import flatbuffer_graph, unrolled_graph
from seqfuzz.oracles.backends.tflite.unrolled_cells import CellWriter, each
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import (
    GENERAL_OPERATIONS,
    Builder,
    call,
    mapping,
    no_code_for,
    per_direction,
)
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.protocol.block import Block, Mixer
from seqfuzz.strategies.blocks.recurrent import Recurrent
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import OUTPUT, TIME, final
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.features import F

_SWAP = "flow = net.transpose(flow, [1, 0, 2])"


class UnrolledBuilder(Builder):
    """Each block rebinds `flow`. A state is always an input, even if it is never carried."""

    stage = Stage(
        "unrolled",
        modules=("ai_edge_litert.schema_py_generated",),
        sources=(flatbuffer_graph.__file__, unrolled_graph.__file__),
        limits=(
            *lacks("the unrolled model is in float32", F.HALF, F.FLOAT64, F.INTEGER),
            *lacks(
                "the model's shapes are static, and not empty", F.VARYING_SHAPES, F.EMPTY, F.GROW
            ),
        ),
        switches=(F.BATCH_FIRST,),
        offers=(F.CONVOLUTION, F.STATE_SPACE, *GENERAL_OPERATIONS),
    )
    imports = ()
    is_tested = False

    def write(self) -> None:
        model = self.case.model
        self._declare_inputs()
        for index, block, given in model.walk():
            if self.swaps_before(index):
                self.lines.append(_SWAP)
            if index in model.shortcuts:
                self.lines.append(f"shortcut{index} = flow")
            self._block(index, block, given)
        self.outputs = self.returned
        ends = {name: "flow" if name == OUTPUT else name for name in self.outputs}
        self.lines.append(f"model = net.finish(ports, {mapping(ends)})")

    def feeds(self, infer: Infer) -> Tensors:
        feeds = {"x": self.input_values(infer.x)}
        if self._is_padded:
            feeds["valid"] = self.typed(self._laid_out(infer.valid[..., None].astype(float)))
        return feeds

    def present(self, name: str, values: Array) -> Tensors:
        if name == OUTPUT:
            return {name: self.output_values(values)}
        state, separator, suffix = name.partition("_")
        if isinstance(self.case.model.states[state].block, Memory):
            return {name: self._laid_out(values)}
        sides = zip(per_direction(state, len(values)), values, strict=True)
        return {side + separator + suffix: part for side, part in sides}

    def present_mixer(self, name: str, mixer: Mixer, values: Array) -> Tensors:
        if isinstance(mixer, Convolution):
            return {name: self._laid_out(values)}
        return super().present_mixer(name, mixer, values)

    @property
    def _time_axis(self) -> int:
        return int(self.batch_first)

    @property
    def _is_padded(self) -> bool:
        return any(i.lengths is not None or i.mask is not None for i in self.case.infers)

    def _laid_out(self, values: Array) -> Array:
        return values.swapaxes(0, 1) if self.batch_first else values

    def _declare_inputs(self) -> None:
        self.fed = {} if self.carried else self.all_initial
        inputs = self.feeds(Infer(np.zeros(self.case.model.input_shape))) | self.all_initial
        self.lines.append("net = Net()")
        for name, values in inputs.items():
            port = call("net.tensor", list(values.shape), repr(values.dtype.name), None)
            self.lines.append(f"{name} = {port}")
        self.lines += [f"ports = {mapping({name: name for name in inputs})}", "flow = x"]

    def _weights(self, name: str, values: Array) -> str:
        return f"net.weights({self.array(name, values)})"

    def _flow(self, code: str) -> None:
        self.lines.append(f"flow = {code}")

    def _block(self, index: int, block: Block, given: Shape) -> None:
        match block:
            case Recurrent():
                self._recurrent(index, block, given[TIME])
            case Convolution():
                self._convolution(index, block, given)
            case StateSpace():
                self._state_space(index, block, given)
            case Memory(Topology.DELAY):
                self.lines.append(f"flow, m{index}_out = m{index}, flow")
            case Memory():
                self._flow(f"m{index}_out = {each('ADD', 'flow', f'm{index}')}")
            case Linear(weight, offset):
                bias = [] if offset is None else [self._weights(f"B{index}", offset)]
                self._flow(call("net.dense", "flow", self._weights(f"W{index}", weight), *bias))
            case Embedding(table):
                self._flow(call("net.lookup", self._weights("embedding", table), "flow"))
            case Normalisation():
                self._normalisation(index, block)
            case Residual(span):
                self._flow(each("ADD", "flow", f"shortcut{index - span}"))
            case Transpose():
                self._flow(call("net.transpose", "flow", block.permutation(len(given))))
            case Unsqueeze() | Squeeze():
                self._flow(call("net.reshape", "flow", list(block.output_shape(given))))
            case _:
                raise no_code_for(block)

    def _recurrent(self, index: int, layer: Recurrent, steps: int) -> None:
        count, axis = len(layer.directions), self._time_axis
        results = per_direction(f"y{index}", count)
        held = ", ".join(layer.initial)
        for number, side in enumerate(layer.directions):
            cell = CellWriter(layer, side)
            for name, values in cell.constants.items():
                weights = self._weights(per_direction(f"{name}{index}", count)[number], values)
                self.lines.append(f"{name} = {weights}")
            states = [per_direction(f"{kind}{index}", count)[number] for kind in layer.initial]
            order = "[::-1]" if layer.forward is None or number == 1 else ""
            body = [f"step = net.at(flow, {axis}, t)", *cell.lines(), *self._advance(layer)]
            self.lines += [
                f"{held}, steps = {', '.join(states)}, []",
                f"for t in range({steps}){order}:",
                *(f"    {line}" for line in body),
                f"{', '.join(map(final, states))} = {held}",
                f"{results[number]} = net.stack(steps{order}, {axis})",
            ]
        self._flow(results[0] if count == 1 else f"net.join([{', '.join(results)}], 2)")

    def _advance(self, layer: Recurrent) -> list[str]:
        """Padding is selected away, since a product with zero would let a NaN through."""
        if not self._is_padded:
            return [*(f"{kind} = new_{kind}" for kind in layer.initial), "steps.append(h)"]
        padding = "steps[-1] if steps else 0.0" if self.has(F.REPEAT_PADDING) else "0.0"
        return [
            f"counts = {each('GREATER_EQUAL', f'net.at(valid, {self._time_axis}, t)', 0.5)}",
            *(f"{k} = {each('SELECT_V2', 'counts', f'new_{k}', k)}" for k in layer.initial),
            f"steps.append({each('SELECT_V2', 'counts', 'new_h', padding)})",
        ]

    def _convolution(self, index: int, block: Convolution, given: Shape) -> None:
        """Each row is an image of its own, as XNNPACK lets a NaN reach the pixels beside it."""
        (steps, batch, width), axis, channels = given, self._time_axis, len(block.taps)
        self._flow(f"net.join([r{index}, flow], {axis})")
        self.lines.append(f"r{index}_out = net.cut(flow, {axis}, {steps}, {block.history})")
        swap = [] if self.batch_first else [_SWAP]
        self.lines += swap
        image = [batch, block.history + steps, 1, width]
        order = (1, 2, 0) if block.depthwise else (0, 2, 1)
        taps = self._weights(f"W{index}", block.taps.transpose(order)[:, :, None])
        offset = np.zeros(channels) if block.offset is None else block.offset
        operands = [f"net.reshape(flow, {image})", taps, self._weights(f"B{index}", offset)]
        self._flow(
            call("net.convolve", *operands, dilation=block.dilation, depthwise=block.depthwise)
        )
        self._flow(call("net.reshape", "flow", [batch, steps, channels]))
        self.lines += swap
        if block.silu:
            self._flow(each("MUL", "flow", each("LOGISTIC", "flow")))

    def _state_space(self, index: int, block: StateSpace, given: Shape) -> None:
        (steps, batch, width), axis = given, self._time_axis
        for name in ("decay", "drive", "readout"):
            values = getattr(block, name)[None]
            self.lines.append(f"{name} = {self._weights(f'{name}{index}', values)}")
        self.lines += [
            f"s, steps = s{index}, []",
            f"for t in range({steps}):",
            f"    step = net.reshape(net.at(flow, {axis}, t), {[batch, width, 1]})",
            f"    s = {each('ADD', each('MUL', 's', 'decay'), each('MUL', 'step', 'drive'))}",
            f'    steps.append(net.reduce("SUM", {each("MUL", "s", "readout")}, keep=False))',
            f"s{index}_out = s",
        ]
        self._flow(f"net.stack(steps, {axis})")

    def _normalisation(self, index: int, block: Normalisation) -> None:
        if not block.rms:
            self._flow(each("SUB", "flow", 'net.reduce("MEAN", flow, keep=True)'))
        self.lines.append(
            f'variance = net.reduce("MEAN", {each("MUL", "flow", "flow")}, keep=True)'
        )
        scale = each("RSQRT", each("ADD", "variance", float(block.epsilon)))
        self._flow(each("MUL", "flow", scale))
        self._flow(each("MUL", "flow", self._weights(f"W{index}", block.gain)))
        if block.shift is not None:
            self._flow(each("ADD", "flow", self._weights(f"B{index}", block.shift)))
