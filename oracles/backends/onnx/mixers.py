"""Attention, convolution and state-space blocks in ONNX. Sequences are [time, batch, width]."""

import functools

import numpy as np

from seqfuzz.oracles.backends.onnx.graph import CONTRIB, OnnxGraph, element_type
from seqfuzz.oracles.backends.onnx.loops import iterate
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.features import F

_SWAP, _HEADS_FIRST = [1, 0, 2], [0, 2, 1, 3]


@functools.singledispatch
def write_mixer(block: Mixer, graph: OnnxGraph, state: State, flow: str, result: str) -> None:
    """Write the nodes from the tensor `flow` to `result`, and to the state's next value."""
    raise NotImplementedError(f"this builder has no code for {type(block).__name__}")


@write_mixer.register
def _write_attention(
    block: Attention, graph: OnnxGraph, state: State, flow: str, result: str
) -> None:
    y = _attention(graph, state.name[1:], block, flow, *_ports(graph, state))
    graph.op("Transpose", y, into=result, perm=_SWAP)


@write_mixer.register
def _write_convolution(
    block: Convolution, graph: OnnxGraph, state: State, flow: str, result: str
) -> None:
    [held], [final] = _ports(graph, state)
    y = _convolution(graph, state, block, flow, held, final)
    graph.op("Transpose", y, into=result, perm=[2, 0, 1])


@write_mixer.register
def _write_scan(block: StateSpace, graph: OnnxGraph, state: State, flow: str, result: str) -> None:
    [held], [final] = _ports(graph, state)
    start = held or graph.zeros(graph.initial(state)[state.name], 0, flow)
    end, y = _state_space(graph, state.name[1:], block, flow, start)
    if final:
        graph.op("Identity", end, into=final)
    graph.op("Identity", y, into=result)


def _ports(graph: OnnxGraph, state: State) -> tuple[list[str], list[str]]:
    """The names of the state's parts, before and after. "" is zeros, or is not returned."""
    held = graph.state(state)
    return held, [graph.final(name, part.ndim) for name, part in graph.initial(state).items()]


def _attention(
    graph: OnnxGraph, index: str, block: Attention, x: str, past: list[str], finals: list[str]
) -> str:
    """To [batch, time, width]."""

    def project(name: str, weights: Array) -> str:
        matrix = weights.reshape(-1, weights.shape[-1]).T
        product = graph.op("MatMul", x, graph.weights(f"{name}{index}", matrix))
        return graph.op("Transpose", product, perm=_SWAP)

    def by_head(tensor: str, weights: Array, into: str = "") -> str:
        split = graph.op("Reshape", tensor, graph.integers(0, 0, *weights.shape[:2]))
        return graph.op("Transpose", split, into=into, perm=_HEADS_FIRST)

    weights = (block.queries, block.keys, block.values)
    qkv = [project(*named) for named in zip("QKV", weights, strict=True)]
    if graph.takes_beams:
        past = [graph.op("Gather", part, "beams") for part in past]
    y, flat = graph.fresh("attended"), graph.has(F.FLAT_HEADS)
    shared = {"scale": block.scale, "softcap": block.softcap}
    if graph.has(F.GROUP_QUERY):
        graph.needs_opset(1, CONTRIB)
        presents = [name or graph.fresh("present") for name in finals]
        return graph.node(
            "GroupQueryAttention",
            [*qkv, *past, *_total_lengths(graph, x, past[0])],
            [y, *presents],
            domain=CONTRIB,
            num_heads=block.heads,
            kv_num_heads=block.groups,
            causal=None if block.causal else 0,
            local_window_size=block.window,
            **shared,
        )
    if not past[0]:  # The operator returns a cache only if it is given one.
        for tensor, part, name in zip(qkv[1:], weights[1:], finals, strict=True):
            if name:
                by_head(tensor, part, name)
    presents = [name or graph.fresh("present") for name in finals] if past[0] else []
    masked = block.causal and graph.has(F.EXPLICIT_MASK)
    window = None if masked or block.window is None else block.window - 1
    graph.needs_opset(23 if window is None else 25)
    graph.node(
        "Attention",
        [
            *(qkv if flat else map(by_head, qkv, weights)),
            _mask(graph, block, x, past[0]) if masked else "",
            *past,
        ],
        [y, *presents],
        is_causal=1 if block.causal and not masked else None,
        left_window_size=window,
        q_num_heads=block.heads if flat else None,
        kv_num_heads=block.groups if flat else None,
        **shared,
    )
    if flat:
        return y
    joined = graph.integers(0, 0, block.heads * block.value_size)
    return graph.op("Reshape", graph.op("Transpose", y, perm=_HEADS_FIRST), joined)


def _positions(graph: OnnxGraph, x: str, past: str) -> tuple[str, str]:
    """How many positions the cache has, before and after this inference."""
    before = graph.size(past, 2, scalar=True) if past else graph.integers(0, scalar=True)
    return before, graph.op("Add", before, graph.size(x, 0, scalar=True))


def _total_lengths(graph: OnnxGraph, x: str, past: str) -> list[str]:
    total = _positions(graph, x, past)[1]
    last = graph.op(
        "Expand", graph.op("Sub", total, graph.integers(1, scalar=True)), graph.size(x, 1)
    )
    return [graph.op("Cast", tensor, to=element_type("int32")) for tensor in (last, total)]


def _mask(graph: OnnxGraph, block: Attention, x: str, past: str) -> str:
    op, (before, total) = graph.op, _positions(graph, x, past)
    zero, one = (graph.integers(value, scalar=True) for value in (0, 1))
    rows = op("Unsqueeze", op("Range", before, total, one), graph.integers(1))
    distance = op("Sub", rows, op("Range", zero, total, one))
    mask = op("GreaterOrEqual", distance, zero)
    if block.window:
        mask = op("And", mask, op("Less", distance, graph.integers(block.window, scalar=True)))
    if not graph.has(F.ADDITIVE_MASK):
        return mask
    carrier = graph.case.model.dtype.carrier
    added = (
        graph.constant(n, np.array(v, carrier)) for n, v in (("shown", 0), ("hidden", -np.inf))
    )
    return graph.narrow(op("Where", mask, *added))


def _convolution(
    graph: OnnxGraph, state: State, block: Convolution, flow: str, buffer: str, final: str
) -> str:
    """To [batch, channel, time]."""
    index, x = state.name[1:], graph.op("Transpose", flow, perm=[1, 2, 0])
    weights = [graph.weights(f"W{index}", block.taps)]
    weights.append("" if block.offset is None else graph.weights(f"B{index}", block.offset))
    if block.depthwise and graph.has(F.FUSED_CONVOLUTION):
        graph.needs_opset(1, CONTRIB)
        return graph.node(
            "CausalConvWithState",
            [x, *weights, buffer],
            [graph.fresh("convolved"), final or graph.fresh("buffer")],
            domain=CONTRIB,
            dilation=block.dilation if block.dilation > 1 else None,
            activation="silu" if block.silu else None,
        )
    if final and not buffer:
        buffer = graph.zeros(graph.initial(state)[state.name], 0, flow)
    if buffer:
        x = graph.op("Concat", buffer, x, axis=2)
    if final:
        graph.op("Slice", x, *map(graph.integers, (-block.history, 2**31 - 1, 2)), into=final)
    y = graph.op(
        "Conv",
        x,
        *weights,
        dilations=[block.dilation],
        group=len(block.taps) if block.depthwise else None,
        pads=None if buffer else [block.history, 0],
    )
    return graph.op("Mul", y, graph.op("Sigmoid", y)) if block.silu else y


def _state_space(
    graph: OnnxGraph, index: str, block: StateSpace, flow: str, start: str
) -> list[str]:
    names = ("decay", "drive", "readout")
    decay, drive, readout = (graph.weights(f"{n}{index}", getattr(block, n)) for n in names)

    def step(x: str, states: list[str]) -> list[str]:
        op, modes = graph.op, graph.integers(2)
        driven = op("Mul", drive, op("Unsqueeze", x, modes))
        state = op("Add", op("Mul", decay, states[0]), driven)
        return [state, op("ReduceSum", op("Mul", readout, state), modes, keepdims=0)]

    width = block.decay.shape[:1]
    return iterate(graph, step, [start, flow], [block.decay.shape, width, width])
