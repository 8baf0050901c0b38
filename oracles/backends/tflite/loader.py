"""A .tflite file, on LiteRT and on TFLite Micro. Its inputs and outputs go by their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.tflite.litert import OnGpu
from seqfuzz.oracles.backends.tflite.tflite_micro import explained
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.streams import sample_of, weight_shaker

if TYPE_CHECKING:
    import flatbuffers
    import numpy as np
    from ai_edge_litert import interpreter as litert
    from ai_edge_litert import schema_py_generated as schema
    from tflite_micro import runtime as micro


def read_tflite(path: str, signature: str) -> bytes:
    """With that signature's graph first, which is the one that every interpreter can run."""
    with open(path, "rb") as file:
        model = file.read()
    if not signature:
        return model
    parsed = schema.ModelT.InitFromPackedBuf(model)
    named = {s.signatureKey.decode(): s for s in parsed.signatureDefs or []}
    if signature not in named:
        raise NotImplementedError(f"it has no signature {signature}, only {', '.join(named)}")
    at, graphs = named[signature].subgraphIndex, parsed.subgraphs
    graphs[0], graphs[at] = graphs[at], graphs[0]
    for each in named.values():
        each.subgraphIndex = {0: at, at: 0}.get(each.subgraphIndex, each.subgraphIndex)
    return packed(parsed) if at else model


def packed(parsed: Any) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(parsed.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Lite:
    def __init__(self, model: bytes, kernels: str, inputs: list[str], outputs: list[str]) -> None:
        resolver = litert.OpResolverType[kernels]
        self.loaded = litert.Interpreter(
            model_content=model, experimental_op_resolver_type=resolver
        )
        self.loaded.allocate_tensors()
        self.inputs, self.outputs = inputs, outputs

    def infer(self, feeds: Tensors) -> Tensors:
        ports = list(zip(self.inputs, self.loaded.get_input_details()))
        changed = [(name, p) for name, p in ports if tuple(p["shape"]) != feeds[name].shape]
        for name, port in changed:
            self.loaded.resize_tensor_input(port["index"], feeds[name].shape, strict=True)
        if changed:
            self.loaded.allocate_tensors()
        for name, port in ports:
            self.loaded.set_tensor(port["index"], feeds[name])
        self.loaded.invoke()
        ends = zip(self.outputs, self.loaded.get_output_details())
        return {name: self.loaded.get_tensor(end["index"]) for name, end in ends}

    def reset_all(self) -> None:
        self.loaded.reset_all_variables()


class LiteOnGpu:
    def __init__(self, model: bytes, compiled: Any, inputs: list[str], outputs: list[str]) -> None:
        parsed = schema.ModelT.InitFromPackedBuf(model)
        graph, owners = parsed.subgraphs[0], [s.subgraphIndex for s in parsed.signatureDefs or []]
        if owners and 0 not in owners:
            raise NotImplementedError(
                "a compiled model runs signatures, and the main graph has none"
            )
        signature = owners.index(0) if owners else 0
        key = compiled.get_signature_by_index(signature)["key"]
        self.ports = compiled.get_input_tensor_details(key)
        # A signature has its own names for the graph's tensors, in an order of its own.
        given = {port["index"]: name for name, port in self.ports.items()}
        taken = {end["index"]: n for n, end in compiled.get_output_tensor_details(key).items()}
        if set(graph.inputs) - set(given) or set(graph.outputs) - set(taken):
            raise NotImplementedError("the signature leaves out an input or output of the graph")
        self.inputs = {name: given[index] for name, index in zip(inputs, graph.inputs)}
        self.outputs = {name: taken[index] for name, index in zip(outputs, graph.outputs)}
        self.session = OnGpu(compiled, list(self.outputs.values()), signature)

    def infer(self, feeds: Tensors) -> Tensors:
        renamed = {port: feeds[name] for name, port in self.inputs.items()}
        # A buffer would take a smaller array without a word.
        if any(list(renamed[name].shape) != port["shape"] for name, port in self.ports.items()):
            raise NotImplementedError("the GPU accelerator compiles a model for static shapes")
        results = self.session.infer(renamed)
        return {name: results[end] for name, end in self.outputs.items()}


class Micro:
    def __init__(self, model: bytes, inputs: list[str], outputs: list[str]) -> None:
        arena = 2**24 + 4 * len(model)
        self.loaded = explained(lambda: micro.Interpreter.from_bytes(model, arena_size=arena))
        self.inputs, self.outputs = inputs, outputs

    def infer(self, feeds: Tensors) -> Tensors:
        for index, name in enumerate(self.inputs):
            self.loaded.set_input(feeds[name], index)
        explained(self.loaded.invoke)
        return {name: self.loaded.get_output(index) for index, name in enumerate(self.outputs)}

    def reset_all(self) -> None:
        self.loaded.reset()


def describe(model: bytes) -> dict[str, Any]:
    loaded = litert.Interpreter(model_content=model)
    parsed = schema.ModelT.InitFromPackedBuf(model)
    signatures = [s for s in parsed.signatureDefs or [] if s.subgraphIndex == 0]

    def ports(details: list[Any], side: str) -> list[dict[str, Any]]:
        names = {e.tensorIndex: e.name.decode() for s in signatures for e in getattr(s, side)}
        return [
            {
                "name": names.get(port["index"], port["name"]),
                "dtype": np.dtype(port["dtype"]).name,
                "shape": [None if size < 0 else int(size) for size in port["shape_signature"]],
                "quantised": bool(port["quantization"][0]),
            }
            for port in details
        ]

    operators = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    used = {str(operators.get(code.builtinCode)) for code in parsed.operatorCodes}
    tensors = [tensor for graph in parsed.subgraphs for tensor in graph.tensors]
    quantised = any(t.quantization and t.quantization.scale is not None for t in tensors)
    holds_state = "VAR_HANDLE" in used or any(tensor.isVariable for tensor in tensors)
    kinds = {schema.TensorType.FLOAT16: "float16", schema.TensorType.INT4: "int4"}
    kinds.update({schema.TensorType.INT8: "int8", schema.TensorType.UINT8: "uint8"})
    stored = ((kinds.get(tensor.type), parsed.buffers[tensor.buffer].data) for tensor in tensors)
    work = {
        s.signatureKey.decode(): len(parsed.subgraphs[s.subgraphIndex].operators)
        for s in parsed.signatureDefs or []
    }
    return {
        "part": signatures[0].signatureKey.decode() if len(work) > 1 and signatures else "",
        "parts": sorted(work, key=lambda key: -work[key]) if len(work) > 1 else [],
        "stored": [
            (kind, sample_of(data)) for kind, data in stored if kind and np.size(data) >= 64
        ],
        "quantises": quantised,
        "resets": holds_state,
        "inputs": ports(loaded.get_input_details(), "inputs"),
        "outputs": ports(loaded.get_output_details(), "outputs"),
        "random": sorted(name for name in used if "RANDOM" in name or "MULTINOMIAL" in name),
        "rounding": "int8" if quantised else "float32",
        "holds_state": holds_state,
    }


def shaken(model: bytes, level: float) -> bytes:
    """The model with noise on its float weights."""
    parsed, shake = schema.ModelT.InitFromPackedBuf(model), weight_shaker(level)
    for tensor in (tensor for graph in parsed.subgraphs for tensor in graph.tensors):
        buffer = parsed.buffers[tensor.buffer]
        if tensor.type == schema.TensorType.FLOAT32 and np.size(buffer.data) > 8:
            values = np.frombuffer(bytes(buffer.data), np.float32)
            matrix = len(tensor.shape) > 1
            buffer.data = shake(values[None] if matrix else values).ravel().view(np.uint8)
    return packed(parsed)
