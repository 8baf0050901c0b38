"""An ONNX recurrent node as a drawn case, so that the reference can say what is right."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from seqfuzz.oracles.backends.onnx.builder import ONNX_GATES, ONNX_PEEPHOLES
from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.editing import Node
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.activations import PARAMETER_COUNT, Activation, Function
from seqfuzz.strategies.blocks.recurrent import GATES, PEEPHOLE_GATES, Cell, Recurrent, Weights
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.features import F

_INPUTS = ("X", "W", "R", "B", "lengths", "h", "c", "P")
_FUNCTIONS = {function.replace("_", ""): function for function in Function}


def lift(
    node: Node, values: Mapping[str, Array], fed: Container[str], dynamic: Sequence[bool]
) -> Case | None:
    """`values` has the node's inputs, and `dynamic` says which axes of X are."""
    names = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}
    given = {role: values[name].astype(np.float64) for role, name in names.items()}
    batch_first = bool(editing.attribute(node, "layout"))
    if batch_first:
        given |= {role: given[role].swapaxes(0, 1) for role in ("X", "h", "c") if role in given}
    options = {
        F.BATCH_FIRST: batch_first,
        F.DYNAMIC_TIME: dynamic[batch_first],
        F.DYNAMIC_BATCH: dynamic[not batch_first],
        F.CONSTANT_LENGTHS: "lengths" in names and names["lengths"] not in fed,
        F.FED_STATE: any(names[role] in fed for role in ("h", "c") if role in names),
        F.FED_WEIGHTS: names["W"] in fed,
    }
    try:
        layer, dtype = _layer(node, given), DType(values[names["X"]].dtype.name)
    except (KeyError, ValueError):  # Such as an activation that only one runtime has.
        return None
    case = Case(
        Model(given["X"].shape, (layer,), dtype),
        (Infer(given["X"], given.get("lengths")),),
        frozenset(option for option, holds in options.items() if holds),
    )
    return case if is_valid(case) else None


def _layer(node: Node, given: Mapping[str, Array]) -> Recurrent:
    cell, direction = Cell(node.op_type.lower()), editing.attribute(node, "direction", b"forward")
    count, activations = len(given["W"]), list(_activations(node))
    order = [ONNX_GATES[cell].index(gate) for gate in GATES[cell]]

    def by_gate(values: Array) -> Array:
        return values.reshape(len(order), -1, *values.shape[1:])[order]

    def side(index: int) -> Weights:
        bias, peepholes, each = None, None, len(activations) // count
        if "B" in given:
            bias = np.stack([*map(by_gate, np.split(given["B"][index], 2))])
        if "P" in given:
            rows = [ONNX_PEEPHOLES.index(gate) for gate in PEEPHOLE_GATES]
            peepholes = given["P"][index].reshape(3, -1)[rows]
        own = tuple(activations[index * each :][:each])
        of_input, recurrent = (by_gate(given[role][index]) for role in ("W", "R"))
        return Weights(of_input, recurrent, bias, peepholes, activations=own)

    clip: Any = editing.attribute(node, "clip")
    return Recurrent(
        cell,
        None if direction == b"reverse" else side(0),
        None if direction == b"forward" else side(count - 1),
        clip,
        bool(editing.attribute(node, "input_forget")),
        bool(editing.attribute(node, "linear_before_reset")),
        given.get("h"),
        given.get("c"),
    )


def _activations(node: Node) -> Iterator[Activation]:
    attributes: Any = (
        editing.attribute(node, name, [])
        for name in ("activations", "activation_alpha", "activation_beta")
    )
    names, *parameters = attributes
    for name in names:
        function = _FUNCTIONS[name.decode().lower()]
        taken = [left.pop(0) for left in parameters[: PARAMETER_COUNT[function]] if left]
        yield Activation(function, tuple(taken))
