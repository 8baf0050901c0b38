"""ONNX Runtime, on its CPU or CUDA execution provider."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends import cuda
from seqfuzz.oracles.backends.cuda import cuda_words
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks, lacks_together
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import json
    import os
    import queue
    import tempfile

    import onnxruntime as ort


def on_cpu(model: Any, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def find_provider(name: str) -> None:
    built = ort.get_available_providers()
    assert name in built, f"this build has no {name}, only " + ", ".join(built)


def on_provider(source: Any, name: str, threads: int) -> Any:
    """`source` is a path, or a serialised model."""
    find_provider(name)
    options, settings = ort.SessionOptions(), {}
    options.intra_op_num_threads = threads
    if name == "CPUExecutionProvider":
        return ort.InferenceSession(source, options, [name])
    if name == "CUDAExecutionProvider":
        ort.preload_dlls()
        settings["use_tf32"] = "0"
    proven = Proven(source, options, name, [(name, settings)])
    assert settings.items() <= proven.loaded.get_provider_options()[name].items(), "TF32 is on"
    return proven


class Proven:
    """A session whose first run shows that the provider does the computing."""

    def __init__(self, source: Any, options: Any, provider: str, providers: Any = None) -> None:
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"ort-{os.getpid()}")
        # Unless forbidden, both loading and running retry on the CPU without a word.
        self.loaded = ort.InferenceSession(source, options, providers, enable_fallback=0)
        assert self.loaded.get_providers()[0] == provider, f"{provider} did not load"
        self.provider = provider
        self.left: Any = None  # The operators that computed on the CPU, once that is known.

    def get_outputs(self) -> Any:
        return self.loaded.get_outputs()

    def run(self, names: list[str], feeds: Tensors) -> Any:
        results = self.loaded.run(names, feeds)
        if self.left is None:
            self.left = computed_elsewhere(self.loaded.end_profiling(), self.provider)
        if self.left:
            raise NotImplementedError(f"{self.provider} leaves to the CPU: {', '.join(self.left)}")
        return results

    def run_async(self, *arguments: Any) -> None:
        self.loaded.run_async(*arguments)


def computed_elsewhere(profile: str, provider: str) -> list[str]:
    """Arithmetic on shapes, which are int64, stays on the CPU by design."""
    with open(profile) as file:
        nodes = [event["args"] for event in json.load(file) if "provider" in event.get("args", {})]
    os.remove(profile)
    left = set()
    for node in nodes:
        sides = (node["input_type_shape"], node["output_type_shape"])
        types = [{dtype for tensor in side for dtype in tensor} for side in sides]
        if node["provider"] != provider and all(side - {"int64", "bool"} for side in types):
            left.add(node["op_name"])
    used = any(node["provider"] == provider for node in nodes)
    return sorted(left) or ([] if used else ["the whole model"])


def on_gpu(model: Any, threads: int) -> Any:
    return on_provider(model.SerializeToString(), "CUDAExecutionProvider", threads)


def find_gpu() -> str:
    import onnx

    text = '<ir_version: 8, opset_import: ["": 14]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    on_gpu(onnx.parser.parse_model(text), threads=1)
    return f"CUDA device 0 ({cuda_words()})"


class Session:
    def __init__(self, loaded: Any) -> None:
        self.loaded = loaded

    def infer(self, feeds: Tensors) -> Tensors:
        names = [output.name for output in self.loaded.get_outputs()]
        return dict(zip(names, self.loaded.run(names, feeds)))


class Awaited:
    def __init__(self, loaded: Any) -> None:
        self.loaded = loaded

    def infer(self, feeds: Tensors) -> Tensors:
        names = [output.name for output in self.loaded.get_outputs()]
        answers: Any = queue.Queue()
        self.loaded.run_async(names, feeds, lambda *answer: answers.put(answer), None)
        results, _, error = answers.get()
        if error:
            raise RuntimeError(error)
        return dict(zip(names, results))


def open_session(builder: Builder, device: Device) -> str:
    threads = 3 if builder.has(F.ASYNCHRONOUS) else 1  # run_async needs a pool of threads.
    return f"loaded = on_{device.lower()}(model, threads={threads})\nsession = Session(loaded)"


RUNTIME = Runtime(
    Stage(
        "onnxruntime",
        modules=("onnxruntime",),
        sources=(__file__, cuda.__file__),
        limits=(
            *lacks("ONNX Runtime has no recurrent kernel of this type", F.FLOAT64, F.BFLOAT16),
            *lacks(
                "the CUDA provider leaves this to the CPU",
                *(F.CLIP, F.PEEPHOLES, F.INPUT_FORGET, F.ACTIVATIONS, F.LINEAR_AFTER_RESET),
                device=Device.GPU,
            ),
        ),
        switches=(F.THREADS, F.ASYNCHRONOUS),
        environment=(("ORT_DISABLE_TELEMETRY", "1"),),
    ),
    open=open_session,
    another=lambda b: f"session = {'Awaited' if b.has(F.ASYNCHRONOUS) else 'Session'}(loaded)",
    reopen=lambda _: "session = Session(loaded)",
)
# Where the graph is written directly. An exporter transposes a batch-first model instead.
NO_LAYOUT = lacks("ONNX Runtime refuses layout=1", F.BATCH_FIRST)
_ONE_ROW = "GroupQueryAttention takes several steps on top of a cache only for a batch of 1"
GROUP_QUERY_LIMITS = tuple(
    limit
    for chunks in (F.CHUNKED, F.STREAMING, F.THREADS, F.ASYNCHRONOUS)
    for limit in lacks_together(_ONE_ROW, F.GROUP_QUERY, F.BATCHED, chunks)
)
FROM_ONNX = attrs.evolve(
    RUNTIME,
    stage=attrs.evolve(
        RUNTIME.stage,
        limits=(*NO_LAYOUT, *GROUP_QUERY_LIMITS, *RUNTIME.stage.limits),
        switches=(*RUNTIME.stage.switches, F.GROUP_QUERY, F.FUSED_CONVOLUTION),
    ),
)


_ON_CPU = ("CPU", "Dnnl", "Xnnpack")
_ON_GPU = ("CUDA", "Tensorrt", "NvTensorRTRTX", "ROCM", "MIGraphX", "Dml", "WebGpu")


def device_of(provider: str) -> Device:
    name = provider.removesuffix("ExecutionProvider")
    return Device.CPU if name in _ON_CPU else Device.GPU if name in _ON_GPU else Device.OTHER


def on_named(runtime: Runtime, provider: str) -> Runtime:
    """The runtime on any execution provider."""
    loading = f'loaded = on_provider({{}}, "{provider}", threads=1)\nsession = Session(loaded)'
    switches = tuple(f for f in runtime.stage.switches if f is not F.ASYNCHRONOUS)
    is_cuda = provider == "CUDAExecutionProvider"
    limits = tuple(limit for limit in runtime.stage.limits if is_cuda or limit.device is None)
    return attrs.evolve(
        runtime,
        stage=attrs.evolve(runtime.stage, switches=switches, limits=limits),
        find_gpu="find_gpu()" if is_cuda else f'"the device of {provider}"',
        needs_cuda=is_cuda,
        half_arithmetic=True,
        open=lambda *_: loading.format("model.SerializeToString()"),
        presence=f'find_provider("{provider}")',
        open_user_model=loading.format("path"),
    )
