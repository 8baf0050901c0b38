"""Attention, convolution and state-space blocks in OpenVINO. Sequences are [batch, time, width].

Attention is spelled as by OpenVINO's exporters, so that the CPU plugin fuses it with its cache.
"""

import functools

from seqfuzz.oracles.backends.openvino.graph import OpenVinoGraph
from seqfuzz.oracles.stages.builder import call
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.features import F


@functools.singledispatch
def write_mixer(block: Mixer, graph: OpenVinoGraph, state: State, flow: str) -> str:
    """Return the code of the output."""
    raise NotImplementedError(f"this builder has no code for {type(block).__name__}")


def loop_kind(graph: OpenVinoGraph) -> str:
    """The name of the function in `openvino_loops.py` that makes the loop."""
    return "in_loop" if graph.has(F.LOOP) else "in_tensor_iterator"


@write_mixer.register
def _attention(block: Attention, graph: OpenVinoGraph, state: State, flow: str) -> str:
    index = state.name[1:]

    def project(name: str, weights: Array) -> str:
        matrix = graph.weights(f"W{name}{index}", weights.reshape(-1, weights.shape[-1]))
        product = f"ops.matmul({flow}, {matrix}, False, True)"
        split = f"ops.reshape({product}, {[0, 0, *weights.shape[:2]]}, True)"
        return graph.bind(f"{name}{index}", f"ops.transpose({split}, [0, 2, 1, 3])")

    queries, *fresh = map(project, "qkv", (block.queries, block.keys, block.values))
    cached = graph.has(F.STATEFUL) or state.given is not None
    pasts = graph.read(state) if cached else ["", ""]
    inputs = [queries]
    sizes = (block.key_size, block.value_size)
    for name, past, cache, size in zip(graph.initial(state), pasts, fresh, sizes, strict=True):
        if past:
            past = f"ops.gather({past}, beams, 0)" if graph.takes_beams else past
            cache = graph.bind(f"all_{name}", f"ops.concat([{past}, {cache}], 2)")
        graph.assign(name, graph.widen(cache))
        if block.heads > block.groups:
            copies = [1, 1, block.heads // block.groups, 1, 1]
            wide = f'ops.broadcast(ops.unsqueeze({cache}, 2), {copies}, None, "BIDIRECTIONAL")'
            shape = [0, block.heads, -1, size]
            cache = graph.bind(f"shared_{name}", f"ops.reshape({wide}, {shape}, True)")
        inputs.append(cache)
    # `causal` aligns the first query with the first key, which is wrong once there is a past.
    masked = block.causal and bool(cached or block.window or graph.has(F.EXPLICIT_MASK))
    inputs.append(_mask(graph, index, block, queries, pasts[0]) if masked else "None")
    inputs += [graph.scalar(block.scale)] if block.scale else []
    causal = (block.causal and not masked) or None
    y = graph.bind(f"y{index}", call("ops.scaled_dot_product_attention", *inputs, causal=causal))
    width = block.heads * block.value_size
    return f"ops.reshape(ops.transpose({y}, [0, 2, 1, 3]), [0, 0, {width}], True)"


def _mask(graph: OpenVinoGraph, index: str, block: Attention, queries: str, past: str) -> str:
    past = f"ops.gather(ops.shape_of({past}), 2, 0)" if past else "np.int64(0)"
    graph.lines += [
        f"before = {past}",
        f"total = ops.add(ops.gather(ops.shape_of({queries}), 2, 0), before)",
        'rows = ops.unsqueeze(ops.range(before, total, np.int64(1), "i64"), 1)',
        'distance = ops.subtract(rows, ops.range(np.int64(0), total, np.int64(1), "i64"))',
    ]
    mask = "ops.greater_equal(distance, np.int64(0))"
    if block.window:
        mask = f"ops.logical_and({mask}, ops.less(distance, np.int64({block.window})))"
    if graph.has(F.ADDITIVE_MASK):
        mask = f"ops.select({mask}, {graph.scalar(0)}, {graph.scalar(float('-inf'))})"
    return graph.bind(f"mask{index}", f"ops.unsqueeze({mask}, [0, 1])")


@write_mixer.register
def _convolution(block: Convolution, graph: OpenVinoGraph, state: State, flow: str) -> str:
    index, [buffer] = state.name[1:], graph.read(state)
    x = graph.bind(f"padded{index}", f"ops.concat([{buffer}, ops.transpose({flow}, [0, 2, 1])], 2)")
    latest = f"ops.slice({x}, [{-block.history}], [{2**31 - 1}], [1], [2])"
    graph.assign(state.name, graph.widen(latest))
    kind, taps = "convolution", block.taps
    if block.depthwise:
        kind, taps = "group_convolution", taps[:, None]
    settings = f"[1], [0], [0], [{block.dilation}]"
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
