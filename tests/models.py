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
        return x - self.mean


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
