"""OpenVINO's IR, and ONNX files on OpenVINO."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.backends.openvino.runtime import Session, in_effect
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.streams import sample_of

if TYPE_CHECKING:
    import numpy as np
    import openvino as ov
    from openvino import opset13


def read_ir(path: str) -> Any:
    model = ov.Core().read_model(path)
    for stem, ports in (("input", model.inputs), ("output", model.outputs)):
        for index, port in enumerate(ports):
            if not port.names:
                port.add_names({f"{stem}_{index}"})
    return model


def on_request(compiled: Any, outputs: list[str]) -> Any:
    request = compiled.create_infer_request()
    return Session(request, request.infer, outputs)


def settings_of(compiled: Any) -> dict[str, list[Any]]:
    said, known = in_effect(compiled), compiled.get_property("SUPPORTED_PROPERTIES")
    group = "DYNAMIC_QUANTIZATION_GROUP_SIZE"
    if group in known and compiled.get_property(group):
        said["activations"] = [f"int8 in groups of {compiled.get_property(group)} beside integers"]
    if "INFERENCE_NUM_THREADS" in known:
        said["threads"] = [compiled.get_property("INFERENCE_NUM_THREADS")]
    return said


class Fixed:
    """Compiles the model for the shapes of each call, which takes OpenVINO down other paths."""

    def __init__(self, model: Any, compiling: Callable[[Any], Any], outputs: list[str]) -> None:
        self.model, self.compiling, self.outputs = model, compiling, outputs

    def infer(self, feeds: Tensors) -> Tensors:
        fixed = self.model.clone()
        fixed.reshape({name: list(values.shape) for name, values in feeds.items()})
        results: Tensors = on_request(self.compiling(fixed), self.outputs).infer(feeds)
        return results


def described_port(port: Any) -> dict[str, Any]:
    shape = port.partial_shape
    sizes = [d.get_length() if d.is_static else None for d in shape] if shape.rank.is_static else 0
    # Of a tensor's names, the others are mostly the numbers that an exporter gave it.
    name = max(sorted(port.names), key=lambda name: (not name.isdigit(), "/" not in name))
    dtype = np.dtype(port.element_type.to_dtype()).name
    return {"name": name, "dtype": dtype, "shape": None if sizes == 0 else sizes}


def table_size(port: Any) -> int | None:
    """The rows of the table that the input indexes. OpenVINO would not refuse a larger index."""
    sizes = []
    for reader in port.get_target_inputs():
        node, kind = reader.get_node(), reader.get_node().get_type_name()
        if kind in ("Convert", "Reshape", "Squeeze", "Unsqueeze") and reader.get_index() == 0:
            sizes.append(table_size(node.output(0)))
        elif kind == "Gather" and reader.get_index() == 1:
            rows = node.input(0).get_partial_shape()[0]
            sizes.append(rows.get_length() if rows.is_static else None)
    return min(filter(None, sizes), default=None)


def is_only_counted(port: Any) -> bool:
    readers = [reader.get_node() for reader in port.get_target_inputs()]
    converted = [is_only_counted(n.output(0)) for n in readers if n.get_type_name() == "Convert"]
    kinds = {node.get_type_name() for node in readers} - {"Convert", "ShapeOf"}
    return kinds <= {"ReduceSum"} and bool(kinds or converted) and all(converted)


def stored_weights(nodes: list[Any]) -> list[Any]:
    kinds = {"f16": "float16", "bf16": "bfloat16", "nf4": "float4", "f4e2m1": "float4"}
    kinds.update(f8e4m3="float8", f8e5m2="float8", i8="int8", u8="uint8", i4="int4", u4="uint4")
    found = []
    for node in (node for node in nodes if node.get_type_name() == "Constant"):
        kind, shape = kinds.get(node.get_element_type().get_type_name()), list(node.shape)
        if kind and np.prod(shape) >= 64 and shape[-1] > 1:  # No scales, and no zero points.
            found.append((kind, sample_of(node.data)))
    return found


def describe(model: Any) -> dict[str, Any]:
    nodes = model.get_ops()
    kinds = {node.get_type_name() for node in nodes}
    # Half-precision constants are only stored so.
    storing = ("Constant", "Convert", "Subtract", "Multiply", "Reshape")
    computed = [o for n in nodes if n.get_type_name() not in storing for o in n.outputs()]
    types = {output.element_type.get_type_name() for output in computed}
    rounding = {"FakeQuantize": "int8", "bf16": "bfloat16", "f16": "float16"}
    return {
        "inputs": [
            {**described_port(port), "table": table_size(port), "counted": is_only_counted(port)}
            for port in model.inputs
        ],
        "stored": stored_weights(nodes),
        "quantises": "FakeQuantize" in kinds,
        "outputs": [described_port(port) for port in model.outputs],
        "variables": sorted(v.get_info().variable_id for v in model.get_variables()),
        "random": sorted(kinds & {"RandomUniform", "Multinomial"}),
        "rounding": next((rounding[k] for k in rounding if k in kinds | types), "float32"),
    }


def shaken(model: Any, level: float) -> Any:
    """The model with noise on each result that is rounded."""
    summing = ("MatMul", "Convolution", "Sequence", "Cell", "Attention", "MVN", "Einsum")
    curved = ("Sigmoid", "Tanh", "Erf", "Gelu", "Swish", "Sin", "Cos", "Log", "Loop", "Iterator")
    for node in model.get_ordered_ops():
        if not any(part in node.get_type_name() for part in (*summing, *curved)):
            continue
        for output in (o for o in node.outputs() if o.element_type.is_real()):
            readers, kind = output.get_target_inputs(), output.element_type
            ends = [opset13.constant(end * level * 3**0.5, ov.Type.f32) for end in (-1, 1)]
            noise = opset13.random_uniform(opset13.shape_of(output), *ends, "f32", 0, 0)
            size = opset13.add(opset13.absolute(output), opset13.constant(1, kind))
            noisy = opset13.add(output, opset13.multiply(size, opset13.convert(noise, kind)))
            names = output.names
            output.tensor.set_names(set())
            noisy.output(0).tensor.set_names(names)
            for reader in readers:
                reader.replace_source_output(noisy.output(0))
    model.validate_nodes_and_infer_types()
    return model
