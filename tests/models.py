"""Models as users bring them to `seqfuzz check`."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def value(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def saved(path, nodes, inputs, outputs, weights=(), **saving):
    constants = [numpy_helper.from_array(values, name) for name, values in dict(weights).items()]
    graph = helper.make_graph(nodes, "secret_graph", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, **saving)
    return path


def layered(path, cell="LSTM", peepholes=False, lengths=False, width=16, **saving):
    """A projection, a GRU, a norm, the cell and a head. The cell's state is an input."""
    random, node = np.random.default_rng(0), helper.make_node
    gates, states = {"LSTM": (4, "hc"), "RNN": (1, "h")}[cell]
    shapes = {
        "secret_in": (6, width),
        "secret_head": (width, 3),
        "gain": (width,),
        "W1": (1, 3 * width, width),
        "R1": (1, 3 * width, width),
        "W2": (1, gates * width, width),
        "R2": (1, gates * width, width),
        "B2": (1, 2 * gates * width),
        **({"P2": (1, 3 * width)} if peepholes else {}),
    }
    weights = {n: random.normal(0, 0.3, shape).astype(np.float32) for n, shape in shapes.items()}
    given = ["normed", "W2", "R2", "B2", "lengths" * lengths, *(f"{s}0" for s in states)]
    nodes = [
        node("MatMul", ["audio", "secret_in"], ["projected"], "project"),
        node("Relu", ["projected"], ["positive"], "relu"),
        node(
            "GRU",
            ["positive", "W1", "R1", "", "", "gru_state"],
            ["y1", "gru_stateN"],
            "first",
            hidden_size=width,
        ),
        node("Squeeze", ["y1", "one"], ["x2"]),
        node("LayerNormalization", ["x2", "gain"], ["normed"], "norm"),
        node(
            cell,
            given + ["P2"] * peepholes,
            ["y2", *(f"{s}n" for s in states)],
            "secret/cell",
            hidden_size=width,
        ),
        node("Squeeze", ["y2", "one"], ["x3"]),
        node("MatMul", ["x3", "secret_head"], ["logits"], "head"),
        node("Softmax", ["logits"], ["scores"], "softmax"),
    ]
    state = [1, "batch", width]
    inputs = [value("audio", ["frames", "batch", 6]), value("gru_state", state)]
    inputs += [value(f"{s}0", state) for s in states]
    inputs += [value("lengths", ["batch"], TensorProto.INT32)] * lengths
    outputs = [value("scores", ["frames", "batch", 3]), value("gru_stateN", state)]
    outputs += [value(f"{s}n", state) for s in states]
    return saved(path, nodes, inputs, outputs, {**weights, "one": np.array([1])}, **saving)


def detector(path):
    """Like a voice activity detector: unnamed axes, a rate that picks a branch, one chunk size."""
    random, node = np.random.default_rng(0), helper.make_node
    shapes = {"W": (576, 128), "V": (128, 1)}
    weights = {n: random.normal(0, 0.05, shape).astype(np.float32) for n, shape in shapes.items()}
    usual = [node("MatMul", ["input", "W"], ["heard"]), node("Relu", ["heard"], ["a"], "rectify")]
    other = [node("MatMul", ["input", "W"], ["b"])]
    branches = {
        f"{side}_branch": helper.make_graph(nodes, side, [], [value(name, [None, 128])])
        for side, nodes, name in (("then", usual, "a"), ("else", other, "b"))
    }
    nodes = [
        node("Equal", ["sr", "rate"], ["usual"]),
        node("If", ["usual"], ["features"], **branches),
        node("Add", ["state", "features"], ["sum"]),
        node("Tanh", ["sum"], ["stateN"]),
        node("ReduceMean", ["stateN"], ["mean"], axes=[0], keepdims=0),
        node("MatMul", ["mean", "V"], ["output"]),
    ]
    state = [2, None, 128]
    inputs = [
        value("input", [None, None]),
        value("state", state),
        value("sr", [], TensorProto.INT64),
    ]
    outputs = [value("output", [None, 1]), value("stateN", state)]
    return saved(path, nodes, inputs, outputs, {**weights, "rate": np.array(16000)})


def decoder(path, causal=True, places=40):
    """One head of attention over a KV cache. Only its names say what its inputs are."""
    random = np.random.default_rng(0)
    shapes = {"words": (50, 8), "places": (places, 8), "K": (8, 8), "V": (8, 8), "head": (8, 50)}
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        decoder (int64[?, ?] input_ids, int64[?, ?] attention_mask, int64[?, ?] position_ids,
                 float[?, ?, 8] past_key, float[?, ?, 8] past_value)
            => (float[?, ?, 50] logits, float[?, ?, 8] present_key, float[?, ?, 8] present_value)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] second = {{1}},
         float never = {{-1e9}}, int64 reach = {{{0 if causal else 1000}}}>
        {{
            embedded = Gather(words, input_ids)
            placed = Gather(places, position_ids)
            x = Add(embedded, placed)
            k = MatMul(x, K)
            v = MatMul(x, V)
            present_key = Concat<axis = 1>(past_key, k)
            present_value = Concat<axis = 1>(past_value, v)
            keys = Transpose<perm = [0, 2, 1]>(present_key)
            scores = MatMul(x, keys)
            shape = Shape(present_key)
            total = Gather(shape, one)
            columns = Range(zero, total, one)
            before = Shape(past_key)
            past = Gather(before, one)
            steps = Range(past, total, one)
            rows = Unsqueeze(steps, second)
            last = Add(rows, reach)
            earlier = LessOrEqual(columns, last)
            mask = Unsqueeze(attention_mask, second)
            counts = Cast<to = 9>(mask)
            seen = And(earlier, counts)
            masked = Where(seen, scores, never)
            shares = Softmax(masked)
            mixed = MatMul(shares, present_value)
            logits = MatMul(mixed, head)
        }}""")
    for name, shape in shapes.items():
        values = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return path


def from_text(path, graph):
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "own": 1]> {graph}'), path
    )
    return path


def faulty_plugin(folder, fault):
    """ONNX Runtime, with a fault planted: `fault` runs on each node, or in each inference."""
    on_node, on_results = fault if isinstance(fault, tuple) else (fault, "pass")
    path = folder / "faulty.py"
    path.write_text(f"""
import os

import onnx
import onnxruntime

NAME = "faulty"
FORMAT = "onnx"
ENVIRONMENT = {{"ORT_DISABLE_TELEMETRY": "1"}}


def plant(body):
    for node in body.node:
        {on_node}
        for given in node.attribute:
            plant(given.g)


class Session:
    def __init__(self, file, device):
        proto, options = onnx.load(file), onnxruntime.SessionOptions()
        plant(proto.graph)
        options.intra_op_num_threads, self.calls = 1, 0
        self.loaded = onnxruntime.InferenceSession(proto.SerializeToString(), options)

    def infer(self, feeds):
        names = [port.name for port in self.loaded.get_outputs()]
        results = dict(zip(names, self.loaded.run(names, feeds)))
        self.calls += 1
        {on_results}
        return results
""")
    return path


FACTORIES = """
import torch


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = torch.nn.Embedding(37, 6), torch.nn.LSTM(6, 8, batch_first=True)
        self.drop, self.head = torch.nn.Dropout(0.5), torch.nn.Linear(8, 3)

    def forward(self, ids, hidden):
        y, hidden = self.lstm(self.embed(ids), hidden)
        return self.head(self.drop(y)), hidden


def tagger():
    ids = torch.ones(2, 5, dtype=torch.long)
    return Tagger(), (ids, (torch.zeros(1, 2, 8), torch.zeros(1, 2, 8)))


class Cell(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.GRUCell(4, 8)

    def forward(self, x, h):
        h = self.cell(x, h)
        return {"y": h[:, :2] * 2, "h_next": h}


def cell():
    return Cell()


class Average(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, x):
        self.mean.mul_(0.9).add_(0.1 * x)
        return x.sub_(self.mean)


def average():
    return Average(), torch.zeros(4)


class Noisy(torch.nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)


def noisy():
    return Noisy(), torch.zeros(4)


class Traced(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x * 3


def branching():
    return Traced(), torch.ones(4)
"""

KERAS_FACTORIES = """
import keras


def streaming():
    x = keras.Input(batch_shape=(2, None, 3), name="x")
    return keras.Model(x, keras.layers.GRU(4, stateful=True, return_sequences=True)(x))


def stepping():
    x, h = keras.Input(batch_shape=(1, 2, 3), name="x"), keras.Input(batch_shape=(1, 4), name="h")
    y, state = keras.layers.GRU(4, return_sequences=True, return_state=True)(x, initial_state=h)
    return keras.Model([x, h], [keras.layers.Dense(2)(y), state])
"""
