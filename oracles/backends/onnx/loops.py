"""Recurrences in ONNX that are written step by step, in a Scan or a Loop."""

from collections.abc import Callable

import numpy as np

from seqfuzz.oracles.backends.onnx.graph import Code, OnnxGraph
from seqfuzz.oracles.stages.builder import stack_gates
from seqfuzz.strategies.arrays import Shape
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Recurrent, Weights
from seqfuzz.strategies.features import F

# Takes one time step's input and the states, and returns the next states and then the output.
Step = Callable[[str, list[str]], list[str]]


def iterate(
    graph: OnnxGraph, step: Step, inputs: list[str], sizes: list[Shape], backward: bool = False
) -> list[str]:
    """Take the states and then the sequence, and return the same for the end of the loop.

    `sizes` has the axes after the batch: of each state, of a step's output, and of its input.
    """
    *states, flow = inputs
    rows = graph.declared(graph.case.model.input_shape[1:2], batch=0)
    *shapes, frame_shape = ([*rows, *size] for size in sizes)
    dtype, name = graph.case.model.dtype.value, graph.fresh("body")
    held, frame = [graph.fresh("state") for _ in states], graph.fresh("frame")
    given = zip([*held, frame], [*shapes[:-1], frame_shape], strict=True)
    taken = {tensor: graph.value(tensor, shape, dtype) for tensor, shape in given}
    outputs: dict[str, str] = {}
    results, counted = [graph.fresh("result") for _ in shapes], graph.has(F.LOOP)
    if counted:
        counter, going = graph.fresh("iteration"), graph.fresh("going")
        del taken[frame]
        controls = {
            counter: graph.value(counter, [], "int64"),
            going: graph.value(going, [], "bool"),
        }
        taken, trips = controls | taken, graph.size(flow, 0, scalar=True)
        flow = _reversed(graph, flow) if backward else flow
    with graph.body(name, taken, outputs):
        if counted:
            again = graph.op("Identity", going)
            outputs[again] = graph.value(again, [], "bool")
            graph.op("Gather", flow, counter, into=frame)
        for tensor, shape in zip(step(frame, held), shapes, strict=True):
            tensor = graph.op("Identity", tensor) if tensor in outputs else tensor
            outputs[tensor] = graph.value(tensor, shape, dtype)
    if counted:
        always = graph.constant("always", np.array(True))
        graph.node("Loop", [trips, always, *states], results, body=Code(name))
        return [*results[:-1], _reversed(graph, results[-1])] if backward else results
    order = {f"scan_{end}_directions": [1] for end in ("input", "output") if backward}
    graph.node("Scan", [*states, flow], results, body=Code(name), num_scan_inputs=1, **order)
    return results


def _reversed(graph: OnnxGraph, sequence: str) -> str:
    return graph.op("Slice", sequence, *map(graph.integers, (-1, -(2**31), 0, -1)))


def looped_layer(
    graph: OnnxGraph, index: int, layer: Recurrent, flow: str, states: list[str], outputs: list[str]
) -> None:
    """Write to the named outputs what the layer's own operator would, in its layout."""
    ends = []
    for side, weights in enumerate(layer.directions):
        zeros = graph.typed(np.zeros((graph.case.model.input_shape[1], layer.hidden_size)))
        start = [
            graph.op("Gather", state, graph.integers(side, scalar=True))
            if state
            else graph.zeros(zeros, 0, flow)
            for state in states
        ]
        step = _cell(graph, f"{index}_{side}", layer, weights)
        sizes: list[Shape] = [*[(layer.hidden_size,)] * (len(start) + 1), weights.input.shape[2:]]
        *finals, y = iterate(graph, step, [*start, flow], sizes, layer.forward is None or side == 1)
        ends.append([y, *finals])
    for port, output in enumerate(outputs):
        if output:
            axis = 0 if port else 1
            parts = (graph.op("Unsqueeze", end[port], graph.integers(axis)) for end in ends)
            graph.op("Concat", *parts, into=output, axis=axis)


def _cell(graph: OnnxGraph, label: str, layer: Recurrent, side: Weights) -> Step:
    op, gates = graph.op, len(GATES[layer.cell])

    def arrays(name: str, which: int, rows: slice = slice(None)) -> list[str]:
        given = [(side.input, side.recurrent)[which]]
        given += [] if side.bias is None else [side.bias[which]]
        stacked = (stack_gates(values, layer.cell, GATES)[rows] for values in given)
        return [
            graph.weights(f"{p}{name}{label}", v) for p, v in zip(("", "B"), stacked, strict=False)
        ]

    def split(tensor: str, count: int) -> list[str]:
        parts = [graph.fresh("gate") for _ in range(count)]
        graph.node("Split", [tensor, graph.integers(*[layer.hidden_size] * count)], parts, axis=1)
        return parts

    resets_first = layer.cell is Cell.GRU and not layer.linear_before_reset
    candidate = 2 * layer.hidden_size
    w, r = arrays("W", 0), arrays("R", 1, slice(candidate if resets_first else None))
    after_reset = arrays("N", 1, slice(candidate, None)) if resets_first else []

    def step(x: str, states: list[str]) -> list[str]:
        h = states[0]
        from_x, from_h = op("Gemm", x, *w, transB=1), op("Gemm", h, *r, transB=1)
        if layer.cell is Cell.RNN:
            return [op("Tanh", op("Add", from_x, from_h))] * 2
        if layer.cell is Cell.LSTM:
            i, f, g, o = split(op("Add", from_x, from_h), gates)
            kept = op("Mul", op("Sigmoid", f), states[1])
            c = op("Add", kept, op("Mul", op("Sigmoid", i), op("Tanh", g)))
            h = op("Mul", op("Sigmoid", o), op("Tanh", c))
            return [h, c, h]
        xs, hs = split(from_x, gates), split(from_h, gates - resets_first)
        update, reset = (op("Sigmoid", op("Add", xs[gate], hs[gate])) for gate in range(2))
        if resets_first:
            gated = op("Gemm", op("Mul", reset, h), *after_reset, transB=1)
        else:
            gated = op("Mul", reset, hs[2])
        new = op("Tanh", op("Add", xs[2], gated))
        return [op("Add", new, op("Mul", update, op("Sub", h, new)))] * 2

    return step
