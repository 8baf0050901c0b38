"""Mistakes that exports have, planted in healthy ones."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import onnx
import openvino as ov
from openvino import opset13


@attrs.frozen
class Mistake:
    name: str
    model: str
    artifact: str
    plant: Callable[[Any], None]

    def write(self, healthy: Path, folder: Path) -> Path:
        path = folder / healthy.name
        if path.suffix == ".onnx":
            self.plant(graph := onnx.load(healthy))
            onnx.save(graph, path)
        else:
            self.plant(model := ov.Core().read_model(healthy))
            model.validate_nodes_and_infer_types()
            ov.save_model(model, path, compress_to_fp16=False)
        return path


def _rewire(output: Any, change: Callable[[Any], Any]) -> None:
    readers = output.get_target_inputs()
    changed = change(output).output(0)
    for reader in readers:
        reader.replace_source_output(changed)


def _scaled(output: Any, factor: float) -> None:
    _rewire(output, lambda x: opset13.multiply(x, opset13.constant(factor, x.element_type)))


def _of_kind(model: Any, kind: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == kind]


def _matrix(factor: float) -> Callable[[Any], None]:
    def plant(model: Any) -> None:
        products = [n for n in _of_kind(model, "MatMul") if n.get_input_partial_shape(1).is_static]
        _scaled(products[len(products) // 2].input_value(1), factor)

    return plant


def _full(name: str) -> Callable[[Any], None]:
    return lambda model: _rewire(model.input(name), lambda x: opset13.maximum(x, np.int64(1)))


def _not_reordered(model: Any) -> None:
    gathers = [r.get_node() for r in model.input("beam_idx").get_target_inputs()]
    gathers = sorted(
        (node for node in gathers if node.get_type_name() == "Gather"),
        key=lambda node: node.input_value(0).get_node().get_variable_id(),
    )
    for node in gathers[4:6]:  # One layer's keys and values.
        node.output(0).replace(node.input_value(0))


def _positions(change: Callable[[Any], Any]) -> Callable[[Any], None]:
    return lambda model: _rewire(model.input("position_ids"), change)


def _from_zero(positions: Any) -> Any:
    return opset13.subtract(positions, opset13.reduce_min(positions, np.array([1]), keep_dims=True))


def _epsilon(model: Any) -> None:
    for node in _of_kind(model, "MVN"):
        wider = opset13.mvn(*node.input_values(), True, 1e-3, "inside_sqrt")
        node.output(0).replace(wider.output(0))


def _rotary_base(model: Any) -> None:
    for node in (*_of_kind(model, "Sin"), *_of_kind(model, "Cos")):
        angles = opset13.multiply(node.input_value(0), np.float32(0.9))
        node.input(0).replace_source_output(angles.output(0))


def _swapped(first: str, second: str) -> Callable[[Any], None]:
    def plant(model: Any) -> None:
        for node in model.graph.node:
            for names in (node.input, node.output):
                names[:] = [{first: second, second: first}.get(name, name) for name in names]

    return plant


def _state_not_carried(model: Any) -> None:
    _swapped("stateN", "dropped")(model)
    model.graph.node.append(onnx.helper.make_node("Identity", ["state"], ["stateN"]))


def _exact_gelu(model: Any) -> None:
    for node in _of_kind(model, "Gelu"):
        node.output(0).replace(opset13.gelu(node.input_value(0), "ERF").output(0))


_GPT, _IR = "distilgpt2", "float32.xml"
MISTAKES = (
    Mistake("one matrix zeroed", _GPT, _IR, _matrix(0)),
    Mistake("the mask ignored", _GPT, _IR, _full("attention_mask")),
    Mistake("one layer's cache not reordered", _GPT, _IR, _not_reordered),
    Mistake("positions start from 0 in each call", _GPT, _IR, _positions(_from_zero)),
    Mistake(
        "positions stop at 80", _GPT, _IR, _positions(lambda x: opset13.minimum(x, np.int64(80)))
    ),
    Mistake("a norm's epsilon is 0.001", _GPT, _IR, _epsilon),
    Mistake("GELU without its approximation", _GPT, _IR, _exact_gelu),
    Mistake("one matrix zeroed", _GPT, "int8.xml", _matrix(0)),
    Mistake("one layer's cache not reordered", _GPT, "int4.xml", _not_reordered),
    Mistake(
        "two layers' caches swapped",
        _GPT,
        "float32.onnx",
        _swapped("present.2.key", "present.3.key"),
    ),
    Mistake("rotary angles 10% short", "smollm", _IR, _rotary_base),
    Mistake("the encoder's mask ignored", "t5", _IR, _full("encoder_attention_mask")),
    Mistake("one matrix 5% too large", "whisper", "float16.xml", _matrix(1.05)),
    Mistake("the state not carried", "silero", "float32.onnx", _state_not_carried),
)
