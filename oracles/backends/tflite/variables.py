"""State in TFLite's resource variables, with signatures that read and set them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends.keras import converters as from_keras
from seqfuzz.oracles.backends.keras.converters import specs
from seqfuzz.oracles.backends.tflite import flatbuffer_graph, litert, tflite_micro
from seqfuzz.oracles.backends.tflite.flatbuffer_graph import Graph, table
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call, mapping
from seqfuzz.oracles.stages.runtime import Converter
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import tempfile

    import flatbuffers
    import tensorflow as tf
    from ai_edge_litert import interpreter
    from ai_edge_litert import schema_py_generated as schema


class Subgraph(Graph):
    """A further subgraph of a parsed model. As a converter's, it first calls the initialiser."""

    def __init__(self, model: Any, initialised: bool) -> None:
        Graph.__init__(self)  # By name, so that the base class is pasted too.
        self.model, self.codes, self.buffers = model, model.operatorCodes, model.buffers
        if initialised:
            self.operator("CALL_ONCE", [], 0, table("CallOnceOptions", {"initSubgraphIndex": 1}))
            self.operators[-1].outputs = []

    def handle(self, name: str) -> int:
        handle = self.tensor([], "resource", None)
        self.operator(
            "VAR_HANDLE",
            [],
            handle,
            table("VarHandleOptions", {"container": "", "sharedName": name}),
        )
        return handle

    def read(self, name: str, into: int) -> int:
        self.operator("READ_VARIABLE", [self.handle(name)], into, None)
        return into

    def assign(self, name: str, value: int) -> int:
        self.operator("ASSIGN_VARIABLE", [self.handle(name), value], 0, None).outputs = []
        return value

    def add(self, key: str, inputs: dict[str, int], outputs: dict[str, int]) -> None:
        graph = {"tensors": self.tensors, "operators": self.operators}
        signature = {"signatureKey": key, "subgraphIndex": len(self.model.subgraphs)}
        for side, ends in (("inputs", inputs), ("outputs", outputs)):
            graph[side] = list(ends.values())
            signature[side] = [
                table("TensorMap", {"name": n, "tensorIndex": ends[n]}) for n in ends
            ]
        self.model.subgraphs.append(table("SubGraph", graph))
        self.model.signatureDefs += [table("SignatureDef", signature)] if key else []


def in_variables(content: bytes, initial: Tensors, outputs: list[str]) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(content)
    [old], [signature] = model.subgraphs, model.signatureDefs
    given, ends = (
        {e.name.decode(): e.tensorIndex for e in side}
        for side in (signature.inputs, signature.outputs)
    )
    model.subgraphs, model.signatureDefs = [], []

    main = Subgraph(model, initialised=True)
    start = Subgraph(model, initialised=False)
    query = Subgraph(model, initialised=True)
    main.tensors = old.tensors
    for name, values in initial.items():
        main.read(name, given.pop(name))
        start.assign(name, start.constant(values, None))
    main.operators += old.operators
    for name in initial:
        main.assign(name, ends[name + "_out"])
    main.add("model", given, {name: ends[name] for name in outputs})
    start.add("", {}, {})
    query.add(
        "query",
        {},
        {n: query.read(n, query.tensor(v.shape, "float32", None)) for n, v in initial.items()},
    )
    for name, values in initial.items():
        setter = Subgraph(model, initialised=True)
        value = setter.assign(name, setter.tensor(values.shape, "float32", None))
        setter.add(
            "set_" + name,
            {"value": value},
            {"set": setter.read(name, setter.tensor(values.shape, "float32", None))},
        )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def setting_signature(variable: Any) -> Any:
    setting = tf.function(lambda value: {"set": variable.assign(value) + 0})
    return setting.get_concrete_function(tf.TensorSpec(variable.shape, name="value"))


def with_signatures(model: Any, states: dict[str, Any]) -> Any:
    """A stateful Keras model through the converter."""
    module = tf.Module()
    module.held = [variable.value for variable in (*model.variables, *states.values())]
    signatures = {
        "model": tf.function(lambda **feeds: model(feeds)).get_concrete_function(**specs(model)[0]),
        "query": tf.function(
            lambda: {n: s.value + 0 for n, s in states.items()}
        ).get_concrete_function(),
    }
    signatures.update(
        {"set_" + name: setting_signature(state.value) for name, state in states.items()}
    )
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures)
        return tf.lite.TFLiteConverter.from_saved_model(folder, list(signatures)).convert()


class Signatures:
    def __init__(self, model: bytes, kernels: str, initial: Tensors) -> None:
        resolver = interpreter.OpResolverType[kernels]
        self.loaded = interpreter.Interpreter(
            model_content=model, experimental_op_resolver_type=resolver
        )
        self.initial = initial

    def infer(self, feeds: Tensors) -> Any:
        return self.loaded.get_signature_runner("model")(**feeds)

    def query(self) -> Any:
        return self.loaded.get_signature_runner("query")()

    def set(self, name: str, value: Array) -> None:
        self.loaded.get_signature_runner("set_" + name)(value=value)

    def reset(self, name: str) -> None:
        self.set(name, self.initial[name])

    def reset_all(self) -> None:
        # reset_all_variables() is for variable tensors, and leaves resources as they are.
        for name in self.initial:
            self.reset(name)


def _initial(builder: Builder) -> str:
    return mapping(builder.named("{}_initial", builder.all_initial))


def _edited(builder: Builder) -> str:
    builder.outputs = builder.exposed
    return f"model = {call('in_variables', 'model', _initial(builder), builder.outputs)}"


def _open(builder: Builder, _: Device) -> str:
    kernels = "BUILTIN_REF" if builder.has(F.REFERENCE_KERNELS) else "AUTO"
    return f"session = {call('Signatures', 'model', repr(kernels), _initial(builder))}"


_SOURCES = (flatbuffer_graph.__file__, __file__)
_RESIZED = lacks("a signature resizes its inputs to fit", F.MISUSE)
WRITTEN = Converter(
    Stage(
        "variables",
        modules=(),
        sources=_SOURCES,
        limits=_RESIZED,
        needs=(F.STATEFUL,),
        cpu_only=True,
    ),
    _edited,
    holds_state=True,
    part_of_runtime=True,
)
CONVERTED = Converter(
    attrs.evolve(
        from_keras.TFLITE.stage,
        name="tflite-variables",
        sources=(*from_keras.TFLITE.stage.sources, *_SOURCES),
        limits=(
            *(x for x in from_keras.TFLITE.stage.limits if F.STATEFUL not in x.features),
            *_RESIZED,
        ),
        needs=(F.STATEFUL,),
    ),
    lambda _: "model = with_signatures(model, states)",
    wraps=from_keras.TFLITE.stage.name,
)
LITERT = attrs.evolve(
    litert.RUNTIME,
    stage=attrs.evolve(litert.RUNTIME.stage, sources=_SOURCES),
    open=_open,
    reopen=None,
)
TFLITE_MICRO = attrs.evolve(
    tflite_micro.RUNTIME,
    stage=attrs.evolve(
        tflite_micro.RUNTIME.stage,
        limits=(
            *tflite_micro.RUNTIME.stage.limits,
            *lacks("TFLite Micro runs only a model's first signature", F.QUERY),
            *lacks("its CONCATENATION joins up to 10 tensors", F.LONG),
        ),
    ),
)
