"""An ONNX model and its case, with other names, weights and inputs."""

import collections
import itertools
from typing import Any

import attrs
import numpy as np
from onnx import numpy_helper

from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.oracles.user_model.graphs.editing import Model
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.user_model.case import Call, UserCase
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Interface, Port, Role

LARGEST_SETTING = 8  # Elements, of a tensor that gives a shape, axes or pads.


def anonymised(model: Model, case: UserCase, seed: int) -> tuple[Model, UserCase]:
    """`model` has its weights in it. The case's source is left to the caller."""
    random, made = np.random.default_rng(seed), editing.copy_of(model)
    names, axes = _Renaming("t", ""), _Renaming("axis", "", PAST, TOTAL)
    for tensor in editing.tensors(made):
        values = _replaced(numpy_helper.to_array(tensor), random)
        tensor.CopyFrom(numpy_helper.from_array(values, names[tensor.name]))
    for graph in editing.graphs(made.graph):
        _clear(graph, "doc_string", "metadata_props", "quantization_annotation", "value_info")
        graph.name = "graph"
        for value in (*graph.input, *graph.output):
            _clear(value, "doc_string", "metadata_props")
            value.name = names[value.name]
            for dim in (d for d in value.type.tensor_type.shape.dim if d.dim_param):
                dim.dim_param = axes[dim.dim_param]
        for node in graph.node:
            _clear(node, "name", "doc_string", "metadata_props")
            node.input[:], node.output[:] = (
                [names[name] for name in listed] for listed in (node.input, node.output)
            )
    _clear(made, "producer_name", "producer_version", "domain", "model_version", "doc_string")
    _clear(made, "metadata_props", "training_info")

    def calls(script: tuple[Call, ...]) -> tuple[Call, ...]:
        return tuple(_call(case.interface, call, names, axes, random) for call in script)

    script, interface = calls(case.script), case.interface
    for port in case.interface.inputs:
        if port.constant is not None:  # In a cut, it may be made from the user's data.
            values = _replaced(port.constant.astype(port.dtype), random).astype(np.float64)
            interface = interface.with_input(attrs.evolve(port, constant=values))
    history = tuple(attrs.evolve(earlier, script=calls(earlier.script)) for earlier in case.history)
    interface = _interface(interface, names, axes)
    return made, attrs.evolve(case, interface=interface, script=script, history=history)


def can_anonymise(model: Model) -> bool:
    """These would keep their names or their weights."""
    sparse = any(graph.sparse_initializer for graph in editing.graphs(model.graph))
    weighs = any(node.domain == "ai.onnx.ml" for node in editing.nodes(model))
    return not (model.functions or sparse or weighs)


class _Renaming(collections.defaultdict[str, str]):
    def __init__(self, stem: str, *kept: str) -> None:
        numbers = itertools.count()
        super().__init__(lambda: f"{stem}{next(numbers)}", {name: name for name in kept})


def _clear(message: Any, *fields: str) -> None:
    for field in fields:
        if field in message.DESCRIPTOR.fields_by_name:
            message.ClearField(field)


def _replaced(values: Array, random: np.random.Generator) -> Array:
    """Only the order of magnitude stays, and whether any value is negative."""
    if values.dtype.kind == "O":
        return np.full(values.shape, "", object)
    if values.dtype.kind == "b" or values.ndim == 0 or not values.size:
        return values
    wide = values.astype(np.float64)
    if values.size <= LARGEST_SETTING and (wide == wide.round()).all():
        return values
    if "int" in values.dtype.name:
        drawn = random.integers(int(wide.min()), int(wide.max()), values.shape, endpoint=True)
        return np.asarray(drawn.astype(values.dtype))
    return _like(wide, random).astype(values.dtype)


def _like(values: Array, random: np.random.Generator) -> Array:
    ordinary = abs(values) < 1e30  # The others mask.
    size = np.sqrt(np.mean(values[ordinary] ** 2)) if ordinary.any() else 0
    drawn = np.round(random.standard_normal(values.shape) * 32) / 32
    drawn = abs(drawn) + 1 / 32 if (values >= 0).all() else drawn
    return np.where(ordinary, drawn * 2 ** np.round(np.log2(size)) if size else 0, values)


def _call(
    interface: Interface, call: Call, names: _Renaming, axes: _Renaming, random: np.random.Generator
) -> Call:
    ports = {port.name: port for port in interface.inputs}

    def replaced(port: Port, values: Array) -> Array:
        if port.role in (Role.LENGTHS, Role.MASK):
            return values
        if port.is_float:
            return _like(values, random).astype(port.dtype).astype(np.float64)
        return np.asarray(random.integers(int(port.low), int(port.high) + 1, values.shape) + 0.0)

    inputs, states = (
        {names[name]: replaced(ports[name], values) for name, values in tensors.items()}
        for tensors in (call.inputs, call.states or {})
    )
    sizes = {axes[name]: size for name, size in call.sizes.items()}
    return attrs.evolve(call, sizes=sizes, inputs=inputs, states=states or None)


def _interface(interface: Interface, names: _Renaming, axes: _Renaming) -> Interface:
    def renamed(port: Port) -> Port:
        *shape, bound = (axes[d] if isinstance(d, str) else d for d in (*port.shape, port.bound))
        reach = float(2 ** np.ceil(np.log2(max(1, -port.low, port.high))) * 8)
        span = {"low": -reach, "high": reach} if port.is_float else {}
        return attrs.evolve(
            port,
            name=names[port.name],
            fed_by=names[port.fed_by],
            shape=tuple(shape),
            bound=bound,
            **span,  # type: ignore[arg-type]
        )

    return attrs.evolve(
        interface,
        inputs=tuple(map(renamed, interface.inputs)),
        outputs=tuple(map(renamed, interface.outputs)),
        axes={axes[name]: axis for name, axis in interface.axes.items()},
        batch=axes[interface.batch],
        time=axes[interface.time],
        growing=interface.growing and {names[n]: axis for n, axis in interface.growing.items()},
    )
