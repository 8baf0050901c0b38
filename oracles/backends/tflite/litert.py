"""LiteRT: its interpreter, with XNNPACK or the reference kernels, and its GPU accelerator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends import logged as logs
from seqfuzz.oracles.backends import vulkan
from seqfuzz.oracles.backends.logged import logged
from seqfuzz.oracles.backends.tflite import flatbuffer_graph
from seqfuzz.oracles.backends.tflite.flatbuffer_graph import Graph
from seqfuzz.oracles.backends.vulkan import vulkan_gpu
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import re

    import numpy as np
    from ai_edge_litert import compiled_model as accelerated
    from ai_edge_litert import interpreter as litert


class Session:
    def __init__(self, model: bytes, kernels: str, outputs: list[str], stateful: bool) -> None:
        resolver = litert.OpResolverType[kernels]
        self.loaded = litert.Interpreter(
            model_content=model, experimental_op_resolver_type=resolver
        )
        self.loaded.allocate_tensors()
        self.inputs = self.loaded.get_signature_runner().get_input_details()
        self.ends = self.loaded.get_signature_runner().get_output_details()
        self.outputs, self.stateful = outputs, stateful

    def infer(self, feeds: Tensors) -> Tensors:
        if not self.stateful:
            self.loaded.reset_all_variables()  # The fused LSTM keeps its state in any case.
        # The signature runner would resize an input to fit. This refuses a wrong shape.
        for name in self.inputs.keys() & feeds.keys():
            self.loaded.set_tensor(self.inputs[name]["index"], feeds[name])
        results = self.loaded.get_signature_runner()(**feeds)
        return {name: results[name] for name in self.outputs}

    def query(self) -> Tensors:
        states = {name.partition("_")[0]: end for name, end in self.ends.items() if name != "y"}
        return {name: self.loaded.get_tensor(end["index"]) for name, end in states.items()}

    def set(self, name: str, value: Array) -> None:
        self.loaded.set_tensor(self.ends[name + "_out"]["index"], value)

    def reset(self, name: str) -> None:
        end = self.ends[name + "_out"]
        self.set(name, np.full(end["shape"], end["quantization"][1], end["dtype"]))

    def reset_all(self) -> None:
        self.loaded.reset_all_variables()


def on_gpu(model: bytes) -> Any:
    # With the CPU allowed too, XNNPACK would take the other nodes and count as acceleration.
    precision = accelerated.GpuOptions(enforce_f32=True)
    options = accelerated.Options(accelerated.HardwareAccelerator.GPU, gpu_options=precision)
    compiled = logged(
        lambda: accelerated.CompiledModel.from_buffer(model, options=options), not_compiled
    )
    if not compiled.is_fully_accelerated():
        raise NotImplementedError("the GPU accelerator leaves a node to the CPU")
    return compiled


def not_compiled(log: str, message: str) -> Exception:
    refused = re.search(r"not supported by GPU delegate:\n(.+)", log)
    if refused:
        return NotImplementedError("the GPU accelerator leaves a node to the CPU: " + refused[1])
    limit = re.search(r"[\w ]+(not yet supported|only supports static-sized tensors)", log)
    if limit:
        return NotImplementedError(limit[0].strip())
    errors = re.findall(r"^ERROR: (?:\[.*?\] )?(.+)", log, re.MULTILINE)
    return RuntimeError(errors[0] if errors else " ".join(message.split()))


class OnGpu:
    def __init__(self, compiled: Any, outputs: list[str], signature: int = 0) -> None:
        self.compiled, self.outputs = compiled, outputs
        self.key = compiled.get_signature_by_index(signature)["key"]
        self.ends = compiled.get_output_tensor_details(self.key)
        self.results = {n: compiled.create_output_buffer_by_name(self.key, n) for n in self.ends}
        self.buffers: dict[str, Any] = {}

    def infer(self, feeds: Tensors) -> Tensors:
        for name, values in feeds.items():
            if name not in self.buffers:
                self.buffers[name] = self.compiled.create_input_buffer_by_name(self.key, name)
            self.buffers[name].write(values)
        self.compiled.run_by_name(self.key, {n: self.buffers[n] for n in feeds}, self.results)
        return {name: self.fetch(name) for name in self.outputs}

    def fetch(self, name: str) -> Any:
        shape, dtype = self.ends[name]["shape"], np.dtype(self.ends[name]["dtype"])
        return self.results[name].read(int(np.prod(shape)), dtype).reshape(shape)


class Probe(Graph):
    def __init__(self) -> None:
        Graph.__init__(self)  # By name, so that the base class is pasted too.
        x, y = (self.tensor([1, 4], "float32", None) for _ in range(2))
        self.operator("ABS", [x], y, None)
        self.model = self.pack({"x": x}, {"y": y})


def find_gpu() -> str:
    name = vulkan_gpu()
    on_gpu(Probe().model)
    return name


def gpu_session(builder: Builder) -> str:
    return "session = " + call("OnGpu", "compiled", builder.outputs)


def open_session(builder: Builder, device: Device) -> str:
    if device is Device.GPU:
        return f"compiled = on_gpu(model)\n{gpu_session(builder)}"
    kernels = "BUILTIN_REF" if builder.has(F.REFERENCE_KERNELS) else "AUTO"
    stateful = builder.has(F.STATEFUL)
    return "session = " + call(
        "Session", "model", repr(kernels), builder.outputs, stateful=stateful
    )


RUNTIME = Runtime(
    Stage(
        "litert",
        modules=("ai_edge_litert.interpreter",),
        sources=(flatbuffer_graph.__file__, vulkan.__file__, logs.__file__, __file__),
        switches=(F.REFERENCE_KERNELS, F.THREADS),
        limits=lacks(
            "a compiled model takes a missing input for one that is bound elsewhere",
            F.MISSING_INPUT,
            device=Device.GPU,
        ),
    ),
    open=open_session,
    reopen=lambda builder, device: gpu_session(builder) * (device is Device.GPU),
    needs_cuda=False,
)
