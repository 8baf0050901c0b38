"""Plain TFLite operators that work out their own shapes. This is pasted into programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.tflite.flatbuffer_graph import Graph, table

if TYPE_CHECKING:
    import numpy as np


class Net(Graph):
    def __init__(self) -> None:
        Graph.__init__(self)  # By name, so that the base class is pasted too.

    def shape(self, x: int) -> list[int]:
        return list(self.tensors[x].shape)

    def weights(self, values: Any) -> int:
        return self.constant(np.asarray(values, np.float32), None)

    def integers(self, values: Any) -> int:
        return self.constant(np.asarray(values, np.int32), None)

    def node(self, name: str, inputs: list[int], shape: Any, options: Any = None) -> int:
        result = self.tensor(shape, "bool" if name == "GREATER_EQUAL" else "float32", None)
        self.operator(name, inputs, result, options)
        return result

    def each(self, name: str, *operands: float) -> int:
        """An elementwise operator. An int is a tensor, and a float is a constant."""
        inputs = [x if isinstance(x, int) else self.weights(x) for x in operands]
        shape = np.broadcast_shapes(*map(self.shape, inputs))
        arithmetic = name in ("ADD", "SUB", "MUL", "DIV")
        options = table(name.title() + "Options", {}) if arithmetic else None
        return self.node(name, inputs, shape, options)

    def clamp(self, x: int, low: float, high: float) -> int:
        return self.each("MINIMUM", self.each("MAXIMUM", x, low), high)

    def blend(self, share: int, kept: int, other: int) -> int:
        rest = self.each("MUL", self.each("SUB", 1.0, share), other)
        return self.each("ADD", self.each("MUL", share, kept), rest)

    def leaky_relu(self, x: int, alpha: float) -> int:
        options = table("LeakyReluOptions", {"alpha": alpha})
        return self.node("LEAKY_RELU", [x], self.shape(x), options)

    def softsign(self, x: int) -> int:
        return self.each("DIV", x, self.each("ADD", self.each("ABS", x), 1.0))

    def softplus(self, x: int) -> int:
        """In the form that cannot overflow."""
        small = self.each("EXP", self.each("NEG", self.each("ABS", x)))
        return self.each(
            "ADD", self.each("RELU", x), self.each("LOG", self.each("ADD", small, 1.0))
        )

    def elu(self, x: int, alpha: float) -> int:
        if alpha == 1:
            return self.each("ELU", x)
        below = self.each("MUL", self.each("ELU", self.each("MINIMUM", x, 0.0)), alpha)
        return self.each("ADD", self.each("RELU", x), below)

    def thresholded_relu(self, x: int, alpha: float) -> int:
        return self.each("SELECT_V2", self.each("GREATER_EQUAL", x, alpha), x, 0.0)

    def affine(self, x: int, alpha: float, beta: float) -> int:
        return self.each("ADD", self.each("MUL", x, alpha), beta)

    def hard_sigmoid(self, x: int, alpha: float, beta: float) -> int:
        return self.clamp(self.affine(x, alpha, beta), 0.0, 1.0)

    def scaled_tanh(self, x: int, alpha: float, beta: float) -> int:
        return self.each("MUL", self.each("TANH", self.each("MUL", x, beta)), alpha)

    def dense(self, x: int, weight: int, bias: int = -1) -> int:
        shape = self.shape(x)[:-1] + self.shape(weight)[:1]
        options = table("FullyConnectedOptions", {"keepNumDims": len(shape) != 2})
        return self.node("FULLY_CONNECTED", [x, weight, bias], shape, options)

    def lookup(self, rows: int, x: int) -> int:
        """The GPU gathers only by a vector of indices."""
        count, width = int(np.prod(self.shape(x))), self.shape(rows)[1]
        indices = self.tensor([count], "int32", None)
        self.operator("RESHAPE", [x, self.integers([count])], indices, None)
        found = self.node("GATHER", [rows, indices], [count, width], table("GatherOptions", {}))
        return self.reshape(found, [*self.shape(x), width])

    def convolve(self, x: int, taps: int, bias: int, dilation: int, depthwise: bool) -> int:
        """Along the height of an image, without padding."""
        count, height, width, _ = self.shape(x)
        height -= (self.shape(taps)[1] - 1) * dilation
        fields = {"padding": 1, "strideW": 1, "strideH": 1, "dilationHFactor": dilation}
        name, options = "CONV_2D", table("Conv2DOptions", fields)
        if depthwise:
            name = "DEPTHWISE_CONV_2D"
            options = table("DepthwiseConv2DOptions", {**fields, "depthMultiplier": 1})
        return self.node(name, [x, taps, bias], [count, height, width, *self.shape(bias)], options)

    def reduce(self, name: str, x: int, keep: bool) -> int:
        """Over the last axis."""
        shape = self.shape(x)[:-1]
        inputs, options = [x, self.integers([len(shape)])], {"keepDims": keep}
        return self.node(name, inputs, shape + [1] * keep, table("ReducerOptions", options))

    def reshape(self, x: int, shape: list[int]) -> int:
        return self.node("RESHAPE", [x, self.integers(shape)], shape)

    def transpose(self, x: int, order: list[int]) -> int:
        return self.node("TRANSPOSE", [x, self.integers(order)], [self.shape(x)[i] for i in order])

    def cut(self, x: int, axis: int, start: int, size: int) -> int:
        shape = self.shape(x)
        begin = [0] * len(shape)
        begin[axis], shape[axis] = start, size
        return self.node("SLICE", [x, self.integers(begin), self.integers(shape)], shape)

    def split(self, x: int, count: int) -> list[int]:
        """Into equal parts of the last axis."""
        *rest, width = self.shape(x)
        parts = [self.tensor([*rest, width // count], "float32", None) for _ in range(count)]
        options = table("SplitOptions", {"numSplits": count})
        self.operator("SPLIT", [self.integers(len(rest)), x], parts[0], options).outputs = parts
        return parts

    def join(self, parts: list[int], axis: int) -> int:
        if len(parts) == 1:
            return parts[0]
        shape = self.shape(parts[0])
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self.node(
            "CONCATENATION", parts, shape, table("ConcatenationOptions", {"axis": axis})
        )

    def at(self, x: int, axis: int, time: int) -> int:
        shape = self.shape(x)
        step = x if shape.pop(axis) == 1 else self.cut(x, axis, time, 1)
        return self.reshape(step, shape)

    def stack(self, steps: list[int], axis: int) -> int:
        shape = self.shape(steps[0])
        shape.insert(axis, 1)
        return self.join([self.reshape(step, shape) for step in steps], axis)

    def finish(self, inputs: dict[str, int], outputs: dict[str, int]) -> bytes:
        """As a converter does, give each output a tensor of its own and drop unused operators."""
        ends: dict[str, int] = {}
        for name, x in outputs.items():
            taken = x in inputs.values() or x in ends.values()
            ends[name] = self.reshape(x, self.shape(x)) if taken else x
        used = set(ends.values())
        for operator in self.operators[::-1]:
            if used.intersection(operator.outputs):
                used.update(operator.inputs)
            else:
                self.operators.remove(operator)
        return self.pack(inputs, ends)
