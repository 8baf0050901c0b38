"""The mixers in ONNX. Sequences are [time, batch, width]."""

import functools

import numpy as np

from seqfuzz.oracles.backends.onnx.attention import AttentionWriter
from seqfuzz.oracles.backends.onnx.graph import CONTRIB, OnnxGraph
from seqfuzz.oracles.backends.onnx.loops import iterate
from seqfuzz.oracles.stages.builder import no_code_for
from seqfuzz.strategies.arrays import Shape
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.linear_attention import KEY_EPSILON, LinearAttention
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import State
from seqfuzz.strategies.features import F

_SWAP = [1, 0, 2]


@functools.singledispatch
def write_mixer(block: Mixer, graph: OnnxGraph, state: State, flow: str, result: str) -> None:
    """Write the nodes from the tensor `flow` to `result`, and to the state's next value."""
    raise no_code_for(block)


@write_mixer.register
def _write_attention(
    block: Attention, graph: OnnxGraph, state: State, flow: str, result: str
) -> None:
    AttentionWriter(graph, block, state, flow).write(result)


@write_mixer.register
def _write_convolution(
    block: Convolution, graph: OnnxGraph, state: State, flow: str, result: str
) -> None:
    [held], [final] = graph.ports(state)
    y = _convolution(graph, state, block, flow, held, final)
    graph.op("Transpose", y, into=result, perm=[2, 0, 1])


@write_mixer.register
def _write_scan(block: StateSpace, graph: OnnxGraph, state: State, flow: str, result: str) -> None:
    [held], [final] = graph.ports(state)
    start = held or graph.zeros(graph.initial(state)[state.name], 0, flow)
    end, y = _state_space(graph, state.name[1:], block, flow, start)
    if final:
        graph.op("Identity", end, into=final)
    graph.op("Identity", y, into=result)


def _convolution(
    graph: OnnxGraph, state: State, block: Convolution, flow: str, buffer: str, final: str
) -> str:
    """To [batch, channel, time]."""
    index, x = state.name[1:], graph.op("Transpose", flow, perm=[1, 2, 0])
    weights = [graph.weights(f"W{index}", block.taps)]
    weights.append("" if block.offset is None else graph.weights(f"B{index}", block.offset))
    contrib = graph.has(F.FUSED_CONVOLUTION)
    if block.depthwise and block.stride == 1 and (contrib or graph.has(F.STANDARD_OPERATOR)):
        graph.needs_opset(*((1, CONTRIB) if contrib else (29,)))
        return graph.node(
            "CausalConvWithState",
            [x, *weights, buffer],
            [graph.fresh("convolved"), final or graph.fresh("buffer")],
            domain=CONTRIB if contrib else None,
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
        strides=[block.stride] if block.stride > 1 else None,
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


@write_mixer.register
def _write_selective_scan(
    block: SelectiveScan, graph: OnnxGraph, state: State, flow: str, result: str
) -> None:
    [held], [final] = graph.ports(state)
    op, index, size = graph.op, state.name[1:], len(block.step)
    stacked = graph.weights(f"W{index}", np.concatenate([block.step, block.drive, block.readout]).T)
    rate = graph.weights(f"A{index}", -abs(block.rate))

    def step(frame: str, states: list[str]) -> list[str]:
        x, delta, drive, readout = _split(graph, frame, size, size, block.modes, block.modes)
        x, delta = (op("Unsqueeze", part, graph.integers(2)) for part in (x, op("Softplus", delta)))
        drive, readout = (op("Unsqueeze", part, graph.integers(1)) for part in (drive, readout))
        kept = op("Mul", op("Exp", op("Mul", delta, rate)), states[0])
        following = op("Add", kept, op("Mul", op("Mul", delta, x), drive))
        return [
            following,
            op("ReduceSum", op("Mul", readout, following), graph.integers(2), keepdims=0),
        ]

    start = held or graph.zeros(graph.initial(state)[state.name], 0, flow)
    frames = op("Concat", flow, op("MatMul", flow, stacked), axis=2)
    sizes: list[Shape] = [block.rate.shape, (size,), (2 * size + 2 * block.modes,)]
    end, y = iterate(graph, step, [start, frames], sizes)
    if final:
        op("Identity", end, into=final)
    op("Identity", y, into=result)


def _split(graph: OnnxGraph, tensor: str, *sizes: int) -> list[str]:
    parts = [graph.fresh("part") for _ in sizes]
    graph.node("Split", [tensor, graph.integers(*sizes)], parts, axis=-1)
    return parts


@write_mixer.register
def _write_linear_attention(
    block: LinearAttention, graph: OnnxGraph, state: State, flow: str, result: str
) -> None:
    [held], [final] = graph.ports(state)
    op, (heads, keys, values), parts = graph.op, block.state_size, {}
    for name, weights in block.projections.items():  # Each becomes [time, batch, head, size].
        matrix = graph.weights(
            name.upper() + state.name[1:], weights.reshape(-1, weights.shape[-1]).T
        )
        parts[name] = op(
            "Reshape", op("MatMul", flow, matrix), graph.integers(0, 0, *weights.shape[:2])
        )
    if "g" in parts:
        parts["g"] = op("Neg", op("Softplus", op("Neg", parts["g"])))
    if "b" in parts:
        squares = op("ReduceSum", op("Mul", parts["k"], parts["k"]), graph.integers(3))
        length = op("Sqrt", op("Add", squares, graph.scalar("epsilon", KEY_EPSILON)))
        parts |= {"k": op("Div", parts["k"], length), "b": op("Sigmoid", parts["b"])}
    is_operator = any(
        map(graph.has, (F.GATED_DELTA_NET, F.FUSED_LINEAR_ATTENTION, F.STANDARD_OPERATOR))
    )
    if not held and (graph.has(F.GATED_DELTA_NET) or not is_operator):
        held = graph.zeros(graph.initial(state)[state.name], 0, flow)
    start = held and op("Reshape", held, graph.integers(0, heads, keys, values))
    write = _linear_operator if is_operator else _linear_scan
    end, y = write(graph, block, parts, start)
    if final:
        op("Reshape", end, graph.integers(0, heads * keys, values), into=final)
    op("Reshape", y, graph.integers(0, 0, heads * values), into=result)


def _linear_operator(
    graph: OnnxGraph, block: LinearAttention, parts: dict[str, str], start: str
) -> list[str]:
    op, heads, (y, end) = graph.op, len(block.keys), (graph.fresh("attended"), graph.fresh("state"))
    is_standard = not (graph.has(F.GATED_DELTA_NET) or graph.has(F.FUSED_LINEAR_ATTENTION))
    graph.needs_opset(*((29,) if is_standard else (1, CONTRIB)))
    whole = "qkv" + "g" * block.has_key_gates if graph.has(F.GATED_DELTA_NET) else ""
    given = {name: op("Transpose", part, perm=[1, 0, 2, 3]) for name, part in parts.items()}
    q, k, v, decay, beta = (
        given[name]
        if name in whole
        else op("Reshape", given[name], graph.integers(0, 0, -1))
        if name in given
        else ""
        for name in "qkvgb"
    )
    if not whole:
        graph.node(
            "LinearAttention",
            [q, k, v, start, decay, beta],
            [y, end],
            domain=None if is_standard else CONTRIB,
            q_num_heads=heads,
            kv_num_heads=heads,
            update_rule=block.rule,
        )
        return [end, op("Transpose", y, perm=_SWAP)]
    # Its state has the values before the keys, and is always float32.
    by_value, dtype = [0, 1, 3, 2], graph.case.model.dtype.value
    inputs = [
        q,
        k,
        v,
        "",
        decay,
        beta,
        graph.cast(op("Transpose", start, perm=by_value), "float32"),
    ]
    graph.node("GatedDeltaNet", inputs, [y, end], domain=CONTRIB, update_rule=block.rule)
    end = graph.cast(op("Transpose", end, perm=by_value), dtype)
    return [end, op("Transpose", y, perm=[1, 0, 2, 3])]


def _linear_scan(
    graph: OnnxGraph, block: LinearAttention, parts: dict[str, str], start: str
) -> list[str]:
    op, (heads, keys, values) = graph.op, block.state_size
    sizes = [weights.shape[1] for weights in block.projections.values()]
    scale = graph.scalar(f"scale_{keys}", keys**-0.5)

    def step(frame: str, states: list[str]) -> list[str]:
        now, [following] = dict(zip(parts, _split(graph, frame, *sizes), strict=True)), states
        columns = {
            name: op("Unsqueeze", now[name], graph.integers(3)) for name in now if name in "qkg"
        }

        def read(name: str) -> str:
            return op(
                "ReduceSum", op("Mul", following, columns[name]), graph.integers(2), keepdims=0
            )

        if "g" in now:
            following = op("Mul", following, op("Exp", columns["g"]))
        update = op("Mul", now["b"], op("Sub", now["v"], read("k"))) if "b" in now else now["v"]
        written = op("Mul", columns["k"], op("Unsqueeze", update, graph.integers(2)))
        following = op("Add", following, written)
        return [following, op("Mul", read("q"), scale)]

    frames = op("Concat", *parts.values(), axis=3)
    return iterate(
        graph, step, [start, frames], [block.state_size, (heads, values), (heads, sum(sizes))]
    )
