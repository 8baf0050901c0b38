"""The mixers in OpenVINO. Sequences are [batch, time, width]."""

import functools

import numpy as np

from seqfuzz.oracles.backends.openvino.attention import AttentionWriter
from seqfuzz.oracles.backends.openvino.graph import OpenVinoGraph
from seqfuzz.oracles.stages.builder import no_code_for
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.linear_attention import KEY_EPSILON, LinearAttention
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.features import F


@functools.singledispatch
def write_mixer(block: Mixer, graph: OpenVinoGraph, state: State, flow: str) -> str:
    """Return the code of the output."""
    raise no_code_for(block)


def loop_kind(graph: OpenVinoGraph) -> str:
    """The name of the function in `loops.py` that makes the loop."""
    return "in_loop" if graph.has(F.LOOP) else "in_tensor_iterator"


@write_mixer.register
def _attention(block: Attention, graph: OpenVinoGraph, state: State, flow: str) -> str:
    return AttentionWriter(graph, block, state, flow).write()


@write_mixer.register
def _convolution(block: Convolution, graph: OpenVinoGraph, state: State, flow: str) -> str:
    index, [buffer] = state.name[1:], graph.read(state)
    x = graph.bind(f"padded{index}", f"ops.concat([{buffer}, ops.transpose({flow}, [0, 2, 1])], 2)")
    latest = f"ops.slice({x}, [{-block.history}], [{2**31 - 1}], [1], [2])"
    graph.assign(state.name, graph.widen(latest))
    kind, taps = "convolution", block.taps
    if block.depthwise:
        kind, taps = "group_convolution", taps[:, None]
    settings = f"[{block.stride}], [0], [0], [{block.dilation}]"
    y = f"ops.{kind}({x}, {graph.weights(f'W{index}', taps)}, {settings})"
    if block.offset is not None:
        y = f"ops.add({y}, {graph.weights(f'B{index}', block.offset[None, :, None])})"
    y = graph.bind(f"y{index}", y)
    return (
        f"ops.transpose({f'ops.multiply({y}, ops.sigmoid({y}))' if block.silu else y}, [0, 2, 1])"
    )


@write_mixer.register
def _state_space(block: StateSpace, graph: OpenVinoGraph, state: State, flow: str) -> str:
    index, [start] = state.name[1:], graph.read(state)
    names = ("decay", "drive", "readout")
    decay, drive, readout = (graph.weights(f"{n}{index}", getattr(block, n)) for n in names)
    graph.lines += [
        f"def step{index}(x, s):",
        f"    s = ops.add(ops.multiply(s, {decay}), ops.multiply(ops.unsqueeze(x, 2), {drive}))",
        f"    return s, ops.reduce_sum(ops.multiply(s, {readout}), 2)",
        f"end{index}, y{index} = {loop_kind(graph)}(step{index}, {flow}, [{start}], False)",
    ]
    graph.assign(state.name, f"ops.convert(end{index}, {graph.type})")
    return f"y{index}"


@write_mixer.register
def _selective_scan(block: SelectiveScan, graph: OpenVinoGraph, state: State, flow: str) -> str:
    index, [start], size = state.name[1:], graph.read(state), len(block.step)
    stacked = graph.weights(f"W{index}", np.concatenate([block.step, block.drive, block.readout]))
    rate, sizes = graph.weights(f"A{index}", -abs(block.rate)), [size, size, *[block.modes] * 2]
    graph.lines += [
        f"def step{index}(frame, s):",
        f"    x, d, drive, readout = ops.variadic_split(frame, 1, {sizes}).outputs()",
        "    x, d = ops.unsqueeze(x, 2), ops.unsqueeze(ops.softplus(d), 2)",
        f"    s = ops.multiply(s, ops.exp(ops.multiply(d, {rate})))",
        "    s = ops.add(s, ops.multiply(ops.multiply(d, x), ops.unsqueeze(drive, 1)))",
        "    return s, ops.reduce_sum(ops.multiply(s, ops.unsqueeze(readout, 1)), 2)",
        f"frames = ops.concat([{flow}, ops.matmul({flow}, {stacked}, False, True)], 2)",
        f"end{index}, y{index} = {loop_kind(graph)}(step{index}, frames, [{start}], False)",
    ]
    graph.assign(state.name, f"ops.convert(end{index}, {graph.type})")
    return f"y{index}"


@write_mixer.register
def _linear_attention(block: LinearAttention, graph: OpenVinoGraph, state: State, flow: str) -> str:
    index, [start], (heads, keys, values) = state.name[1:], graph.read(state), block.state_size
    stacked = np.concatenate(list(block.projections.values()), axis=1)
    matrix = graph.weights(f"W{index}", stacked.reshape(-1, stacked.shape[-1]))
    sizes = [weights.shape[1] for weights in block.projections.values()]
    body = [
        f"frame = ops.reshape(frame, [0, {heads}, {sum(sizes)}, 1], True)",
        f"{', '.join(block.projections)} = ops.variadic_split(frame, 2, {sizes}).outputs()",
        "v = ops.transpose(v, [0, 1, 3, 2])",
    ]
    if block.gates is not None:
        body.append("s = ops.multiply(s, ops.sigmoid(g))")
    if block.rates is not None:
        body += [
            f'k = ops.normalize_l2(k, [2], {KEY_EPSILON}, "add")',
            "v = ops.multiply(ops.sigmoid(b), ops.subtract(v, ops.matmul(k, s, True, False)))",
        ]
    body += [
        "s = ops.add(s, ops.multiply(k, v))",
        f"y = ops.multiply(ops.matmul(q, s, True, False), {graph.scalar(keys**-0.5)})",
        f"return s, ops.reshape(y, [0, {heads * values}], True)",
    ]
    graph.lines += [
        f"def step{index}(frame, s):",
        *(f"    {line}" for line in body),
        f"frames = ops.matmul({flow}, {matrix}, False, True)",
        f"start = ops.reshape({start}, [0, {heads}, {keys}, {values}], True)",
        f"end, y{index} = {loop_kind(graph)}(step{index}, frames, [start], False)",
        f"end{index} = ops.reshape(end, [0, {heads * keys}, {values}], True)",
    ]
    graph.assign(state.name, graph.widen(f"end{index}"))
    return f"y{index}"
