"""ONNX Runtime, on its CPU or CUDA execution provider."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends import cuda
from seqfuzz.oracles.backends.cuda import cuda_words
from seqfuzz.oracles.backends.onnx.settings import Settings
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Limit, Stage, lacks, lacks_together
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import json
    import os
    import queue
    import tempfile

    import numpy as np
    import onnxruntime as ort


def on_cpu(model: Any, threads: int, options: Any = None) -> Any:
    options = options or ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def optimised_operators(model: Any, loaded: Any) -> list[str]:
    import onnx

    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options = loaded.get_session_options()
        options.optimized_model_filepath = file.name
        ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        nodes = onnx.load(file.name).graph.node
    return [f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes]


def find_provider(name: str) -> None:
    built = ort.get_available_providers()
    assert name in built, f"this build has no {name}, only " + ", ".join(built)


def on_provider(source: Any, name: str, threads: int, options: Any = None, **settings: str) -> Any:
    """`source` is a path, or a serialised model. `settings` are the provider's options."""
    find_provider(name)
    options = options or ort.SessionOptions()
    options.intra_op_num_threads = threads
    if name == "CPUExecutionProvider":
        return ort.InferenceSession(source, options, [name])
    if name == "CUDAExecutionProvider":
        ort.preload_dlls()
        settings.setdefault("use_tf32", "0")
    proven = Proven(source, options, name, [(name, settings)])
    in_effect = proven.loaded.get_provider_options().get(name, {})
    assert in_effect.get("use_tf32") == settings.get("use_tf32"), "TF32 is on"
    return proven


def precision_on(name: str, **settings: str) -> list[str]:
    """No provider tells what it computes in, so a product shows how many bits it keeps."""
    import onnx

    text = '<ir_version: 8, opset_import: ["": 14]> g (float[2, 16] x) => (float[2, 16] y) '
    probe = onnx.parser.parse_model(text + "{y = MatMul(x, w)}")
    probe.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, dtype="f4") * 2, "w"))
    x = np.array([[1 + 2**-20], [1 + 2**-10]], "f4").repeat(16, axis=1)
    [y] = on_provider(probe.SerializeToString(), name, 1, **settings).run(["y"], {"x": x})
    single, half = (y == 2 * x).all(axis=1)
    return ["f32" if single else "f16" if half else "bf16"]


class Proven:
    """A session whose first run shows that the provider does the computing."""

    def __init__(self, source: Any, options: Any, provider: str, providers: Any = None) -> None:
        guard_by_profile(options)
        # Unless forbidden, both loading and running retry on the CPU without a word.
        self.loaded = ort.InferenceSession(source, options, providers, enable_fallback=0)
        assert self.loaded.get_providers()[0] == provider, f"{provider} did not load"
        self.provider = provider
        self.left: Any = None  # The operators that computed on the CPU, once that is known.

    def get_outputs(self) -> Any:
        return self.loaded.get_outputs()

    def run(self, names: list[str], feeds: Tensors) -> Any:
        results = self.loaded.run(names, feeds)
        self.guard_placement()
        return results

    def guard_placement(self) -> None:
        if self.left is None:
            self.left = computed_elsewhere(self.loaded.end_profiling(), self.provider)
        if self.left:
            raise NotImplementedError(f"{self.provider} leaves to the CPU: {', '.join(self.left)}")

    def run_async(self, *arguments: Any) -> None:
        self.loaded.run_async(*arguments)


def guard_by_profile(options: Any) -> None:
    options.enable_profiling = True
    options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"ort-{os.getpid()}")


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


def on_gpu(model: Any, threads: int, options: Any = None, **settings: str) -> Any:
    source = model.SerializeToString()
    return on_provider(source, "CUDAExecutionProvider", threads, options, **settings)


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


class InPlace:
    """Each of the `shared` inputs is also where its next value goes."""

    def __init__(self, loaded: Any, shared: list[str]) -> None:
        self.loaded, self.shared = loaded, shared

    def infer(self, feeds: Tensors) -> Tensors:
        binding = self.loaded.io_binding()
        given = {name: ort.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
        for name, value in given.items():
            binding.bind_ortvalue_input(name, value)
        names = [output.name for output in self.loaded.get_outputs()]
        for name in names:
            if name[: -len("_out")] in self.shared:
                binding.bind_ortvalue_output(name, given[name[: -len("_out")]])
            else:
                binding.bind_output(name)
        try:
            self.loaded.run_with_iobinding(binding)
        except RuntimeError:
            self.loaded.run(names, feeds)  # If the binding is not the cause, this has other words.
            raise
        return dict(zip(names, (x.copy() for x in binding.copy_outputs_to_cpu())))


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


def open_session(builder: Builder, device: Device, provider: str = "") -> str:
    settings = Settings.of(builder)
    own = settings.for_provider
    if own and device is Device.CPU and provider in ("", "CPUExecutionProvider"):
        return f'raise NotImplementedError("seqfuzz knows no session option {min(own)}")'
    place = ("on_provider", "model.SerializeToString()", repr(provider))
    loading = call(
        *(place if provider else (f"on_{device.lower()}", "model")),
        settings.threads,
        *["options=options"] * bool(settings.lines),
        *[f"**{own}"] * bool(own),
    )
    lines = [*settings.lines, f"loaded = {loading}", another_session(builder, first=True)]
    if provider not in ("", "CPUExecutionProvider", "CUDAExecutionProvider") or own:
        measuring = call("precision_on", repr(provider or "CUDAExecutionProvider"), f"**{own}")
        lines.append(f'seen = dict.fromkeys(["precision", "sums"], {measuring})')
    return "\n".join(lines)


def another_session(builder: Builder, first: bool = False) -> str:
    if builder.has(F.SHARED_BUFFER):
        shared = [name for name in builder.all_initial if name.startswith(("key", "value"))]
        return f"session = {call('InPlace', 'loaded', shared)}"
    return (
        f"session = {'Awaited' if builder.has(F.ASYNCHRONOUS) and not first else 'Session'}(loaded)"
    )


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
        switches=(F.THREADS, F.ASYNCHRONOUS, F.MORE_THREADS, F.UNOPTIMISED),
        environment=(("ORT_DISABLE_TELEMETRY", "1"),),
    ),
    open=open_session,
    another=another_session,
    settings_of="onnxruntime",
    kernels_used={Device.CPU: "optimised_operators(model, loaded)"},
    reopen=lambda builder, _: another_session(builder, first=True),
)
# Where the graph is written directly. An exporter transposes a batch-first model instead.
NO_LAYOUT = lacks("ONNX Runtime refuses layout=1", F.BATCH_FIRST)
_ONE_ROW = "GroupQueryAttention takes several steps on top of a cache only for one unpadded row"
# Its `query_seqlens` lifts that for a causal one, and is written where the script needs it.
ATTENTION_LIMITS = (
    *lacks_together(
        "MultiHeadAttention has one past length for all rows",
        *(F.MULTI_HEAD, F.FIXED_CACHE, F.ATTENTION_MASK),
    ),
    *lacks_together(_ONE_ROW, F.GROUP_QUERY, F.BATCHED, F.CHUNKED, F.NON_CAUSAL),
    *lacks_together(_ONE_ROW, F.GROUP_QUERY, F.ATTENTION_MASK, F.NON_CAUSAL),
    *(
        limit
        for chunks in (F.STREAMING, F.THREADS, F.ASYNCHRONOUS)
        for rows in (F.BATCHED, F.ATTENTION_MASK)
        for limit in lacks_together(_ONE_ROW, F.GROUP_QUERY, rows, chunks)
    ),
)
WITHOUT_QUERY_LENGTHS = tuple(
    Limit(
        frozenset({F.GROUP_QUERY, F.CHUNKED, rows}), "its GroupQueryAttention has no query_seqlens"
    )
    for rows in (F.BATCHED, F.ATTENTION_MASK)
)
ONLY_PLAIN_SESSIONS = (F.ASYNCHRONOUS, F.SHARED_BUFFER)  # Not for one that is `Proven`.
ATTENTION_OPERATORS = (F.GROUP_QUERY, F.PACKED_QKV, F.MULTI_HEAD, F.CONTRIB_ROTARY)
FROM_ONNX = attrs.evolve(
    RUNTIME,
    stage=attrs.evolve(
        RUNTIME.stage,
        limits=(
            *(*NO_LAYOUT, *ATTENTION_LIMITS, *RUNTIME.stage.limits),
            *lacks("seqfuzz binds buffers only on the CPU", F.SHARED_BUFFER, device=Device.GPU),
        ),
        switches=(
            *(*RUNTIME.stage.switches, *ATTENTION_OPERATORS, F.FUSED_CONVOLUTION),
            *(F.SHARED_BUFFER, F.CACHE_INDIRECTION, F.INT8_CACHE),
            *(F.FUSED_LINEAR_ATTENTION, F.GATED_DELTA_NET),
        ),
    ),
)


_ON_CPU = ("CPU", "Dnnl", "Xnnpack")
_ON_GPU = ("CUDA", "Tensorrt", "NvTensorRTRTX", "ROCM", "MIGraphX", "Dml", "WebGpu")


def device_of(provider: str) -> Device:
    name = provider.removesuffix("ExecutionProvider")
    return Device.CPU if name in _ON_CPU else Device.GPU if name in _ON_GPU else Device.OTHER


def on_named(runtime: Runtime, provider: str) -> Runtime:
    """The runtime on any execution provider."""
    loading = f'loaded = on_provider(path, "{provider}", threads=1)\nsession = Session(loaded)'
    switches = tuple(f for f in runtime.stage.switches if f not in ONLY_PLAIN_SESSIONS)
    is_cuda = provider == "CUDAExecutionProvider"
    limits = tuple(limit for limit in runtime.stage.limits if is_cuda or limit.device is None)
    return attrs.evolve(
        runtime,
        stage=attrs.evolve(runtime.stage, switches=switches, limits=limits),
        find_gpu="find_gpu()" if is_cuda else f'"the device of {provider}"',
        needs_cuda=is_cuda,
        half_arithmetic=True,
        open=functools.partial(open_session, provider=provider),
        reopen=None,
        kernels_used={},
        presence=f'find_provider("{provider}")',
        open_user_model=loading,
        asks=f'seen = {{"precision": precision_on("{provider}")}}',
    )
