"""ONNX Runtime, on its CPU or CUDA execution provider."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.builder import Builder
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Device, Runtime, Stage, lacks, lacks_together
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import queue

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
    # Unless forbidden, both loading and running fall back to the CPU without a word.
    if name != "CPUExecutionProvider":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    if name == "CUDAExecutionProvider":
        ort.preload_dlls()
        settings["use_tf32"] = "0"
    try:
        loaded = ort.InferenceSession(source, options, [(name, settings)])
    except Exception as error:
        if "fallback to CPU EP has been explicitly disabled" in str(error):
            raise NotImplementedError(f"{name} leaves a node to the CPU") from error
        raise
    loaded.disable_fallback()
    assert loaded.get_providers()[0] == name, f"{name} did not load"
    assert settings.items() <= loaded.get_provider_options()[name].items(), "TF32 is on"
    return loaded


def on_gpu(model: Any) -> Any:
    return on_provider(model.SerializeToString(), "CUDAExecutionProvider", threads=0)


def find_gpu() -> str:
    import onnx

    text = '<ir_version: 8, opset_import: ["": 14]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    on_gpu(onnx.parser.parse_model(text))
    return "CUDA device 0"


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
    loading = "on_gpu(model)" if device is Device.GPU else f"on_cpu(model, threads={threads})"
    return f"loaded = {loading}\nsession = Session(loaded)"


RUNTIME = Runtime(
    Stage(
        "onnxruntime",
        modules=("onnxruntime",),
        sources=(__file__,),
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


def on_named(runtime: Runtime, provider: str) -> Runtime:
    """The runtime on any execution provider."""
    loading = f'loaded = on_provider({{}}, "{provider}", threads=1)\nsession = Session(loaded)'
    switches = tuple(f for f in runtime.stage.switches if f is not F.ASYNCHRONOUS)
    return attrs.evolve(
        runtime,
        stage=attrs.evolve(runtime.stage, switches=switches),
        open=lambda *_: loading.format("model.SerializeToString()"),
        presence=f'find_provider("{provider}")',
        open_supplied=loading.format("path"),
    )
