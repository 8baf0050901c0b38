"""OpenVINO, through an InferRequest or through the CompiledModel itself."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable

import attrs

from seqfuzz.oracles.backends.onnx.onnxruntime import (
    ATTENTION_LIMITS,
    ATTENTION_OPERATORS,
    WITHOUT_QUERY_LENGTHS,
)
from seqfuzz.oracles.backends.openvino.settings import SETTINGS, may_round_more, properties
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.kernels import AVX2, SSE41
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Limit, Stage, lacks, lacks_together
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import FUNCTIONS, F

if TYPE_CHECKING:
    import openvino as ov


def on_cpu(model: Any, config: dict[str, Any]) -> Any:
    return ov.Core().compile_model(model, "CPU", config)


def on_gpu(model: Any, config: dict[str, Any]) -> Any:
    core = ov.Core()
    guard_arithmetic(core, config)
    compiled = core.compile_model(model, "GPU", config)
    guard_device(compiled, config)
    return compiled


def guard_arithmetic(core: Any, config: dict[str, Any]) -> None:
    in_float32 = config.get("INFERENCE_PRECISION_HINT") == "f32"
    if not in_float32 and core.get_property("GPU", "FULL_DEVICE_NAME").startswith("emulated"):
        raise NotImplementedError("the emulated GPU has no arithmetic in float16")


def guard_device(compiled: Any, config: dict[str, Any]) -> None:
    devices = compiled.get_property("EXECUTION_DEVICES")
    assert "GPU" in str(devices) and "CPU" not in str(devices), f"it would run on {devices}"
    if config.get("INFERENCE_PRECISION_HINT") == "f32":
        assert compiled.get_property("INFERENCE_PRECISION_HINT") == ov.Type.f32, "not in float32"


def in_effect(compiled: Any) -> dict[str, list[Any]]:
    """A default depends on the device, and only a kernel that holds a cache rounds it."""
    known = compiled.get_property("SUPPORTED_PROPERTIES")
    precision = compiled.get_property("INFERENCE_PRECISION_HINT").to_string()
    on_cpu = "CPU" in str(compiled.get_property("EXECUTION_DEVICES"))
    said = {"precision": [precision]} if on_cpu else {"precision": [precision], "sums": [precision]}
    kinds = {}
    for node in compiled.get_runtime_model().get_ordered_ops():
        info = node.get_rt_info()
        kind = kinds[node.name] = info["layerType"].astype(str) if "layerType" in info else ""
        feeding = [kinds[port.get_node().name] for port in node.input_values()]
        fused = kind == "ScaledDotProductAttention" and "MemoryInput" in feeding
        if fused or kind.lower().replace("_", "") in ("pagedattention", "kvcache"):
            names = [n for n in ("KEY_CACHE_PRECISION", "VALUE_CACHE_PRECISION") if n in known]
            types = (compiled.get_property(name) for name in names or ["KV_CACHE_PRECISION"])
            said["cache precision"] = sorted({dtype.to_string() for dtype in types})
            groups = [compiled.get_property(n) for n in known if n.endswith("CACHE_GROUP_SIZE")]
            said["cache group"] = [max(groups) if groups and all(groups) else 0]
    return said


def kernels_in(compiled: Any) -> list[str]:
    infos = [node.get_rt_info() for node in compiled.get_runtime_model().get_ordered_ops()]
    keys = ("layerType", "primitiveType")
    return [" ".join(info[key].astype(str) for key in keys if key in info) for info in infos]


def find_gpu(device: str = "GPU") -> str:
    core = ov.Core()
    devices = core.available_devices
    if not any(name.startswith(device.partition(".")[0]) for name in devices):
        raise RuntimeError("its devices are: " + ", ".join(devices))
    name = str(core.get_property(device, "FULL_DEVICE_NAME"))
    # The plugin lists any vendor's OpenCL device, and supports only Intel's.
    on_card = device.startswith("GPU") and not name.startswith("emulated")
    if on_card and "vendor=0x8086" not in core.get_property(device, "DEVICE_ARCHITECTURE"):
        raise RuntimeError(f"its GPU plugin does not support {name}")
    return name


def find_device(name: str) -> None:
    devices = ov.Core().available_devices
    found = any(name in (device, device.partition(".")[0], device + ".0") for device in devices)
    assert found, f"OpenVINO has no device {name}, only " + ", ".join(devices)


def on_device(model: Any, name: str, config: dict[str, Any]) -> Any:
    if name == "CPU":
        return on_cpu(model, config)
    core = ov.Core()
    has_float32 = "FP32" in core.get_property(name, "OPTIMIZATION_CAPABILITIES")
    if not has_float32 and config.get("INFERENCE_PRECISION_HINT") == "f32":
        del config["INFERENCE_PRECISION_HINT"]
    known = core.get_property(name, "SUPPORTED_PROPERTIES")
    compiled = core.compile_model(model, name, {key: config[key] for key in config if key in known})
    devices = str(compiled.get_property("EXECUTION_DEVICES"))
    assert name.partition(".")[0] in devices and "CPU" not in devices, f"it would run on {devices}"
    return compiled


def read_onnx(model: Any) -> Any:
    return ov.Core().read_model(model.SerializeToString())


class Session:
    def __init__(self, request: Any, run: Callable[[Tensors], Any], outputs: list[str]) -> None:
        self.request, self.run, self.outputs = request, run, outputs

    def infer(self, feeds: Tensors) -> Tensors:
        results = self.run(feeds)
        return {name: results[name] for name in self.outputs}

    def query(self, *unread: str) -> Tensors:
        states = self.request.query_state()
        # The tensor aliases the live state, which the next inference overwrites.
        return {state.name: state.state.data.copy() for state in states if state.name not in unread}

    def find(self, name: str) -> Any:
        for state in self.request.query_state():
            if state.name == name:
                return state
        raise RuntimeError(f"query_state() does not list the variable {name}")

    def set(self, name: str, value: Array) -> None:
        self.find(name).state = ov.Tensor(value)

    def reset(self, name: str) -> None:
        self.find(name).reset()

    def reset_all(self) -> None:
        self.request.reset_state()


def awaited(request: Any, feeds: Tensors) -> Any:
    request.start_async(feeds)
    request.wait()
    return request.results


def open_session(builder: Builder, device: Device, model: str = "model", named: str = "") -> str:
    place = ("on_device", model, repr(named)) if named else (f"on_{device.lower()}", model)
    elsewhere = named not in ("", "CPU")
    compiling = (
        f"compiled = {call(*place, properties(builder, Device.OTHER if elsewhere else device))}\n"
    )
    compiling += "seen = in_effect(compiled)\n" * (may_round_more(builder) or elsewhere)
    if builder.has(F.COMPILED_MODEL):
        # Unlike a request, a CompiledModel shares its inputs unless it is told not to.
        copying = "lambda feeds, compiled=compiled: compiled(feeds, share_inputs=False)"
        run = "compiled" if builder.has(F.SHARED_INPUTS) else copying
        return compiling + "session = " + call("Session", "compiled", run, builder.outputs)
    return compiling + first_request(builder)


def first_request(builder: Builder) -> str:
    if builder.has(F.COMPILED_MODEL):
        return ""  # It keeps one request of its own, with the last script's state.
    sharing = "lambda feeds, request=request: request.infer(feeds, share_inputs=True)"
    return _on_new_request(builder, sharing if builder.has(F.SHARED_INPUTS) else "request.infer")


def another_session(builder: Builder) -> str:
    """It copies its inputs, so that a request that shares them has one beside it that does not."""
    awaiting = "lambda feeds, request=request: awaited(request, feeds)"
    return _on_new_request(builder, awaiting if builder.has(F.ASYNCHRONOUS) else "request.infer")


def _on_new_request(builder: Builder, run: str) -> str:
    session = call("Session", "request", run, builder.outputs)
    return f"request = compiled.create_infer_request()\nsession = {session}"


# Each layer that an exception passes puts a line in front, and a conversion adds a summary. The
# GPU plugin adds a dump in braces. A list of nodes or of layouts has its cause above it. Passes
# share the words of a general check, so the one that threw is named. A conversion that fails in its
# last step has the cause in its summary, and only leftovers above that.
CAUSE = (
    r"(?m)^(?:(.*: opset\d+::.*)\n(?:opset\d+::.*\n)*?(?=opset\d+::)"
    r"|(.*) for .* node!\nNode layout.*\n"
    r"|(\[\w+\]) END: node: .*\n(?:.*\n)*?)?"
    r"([^\n]*\S)\s*(?:\n(?:Summary:(?:\n-- normalize step .*\n(?:.+\n)*(.+))?|\{\n)(?s:.*))?\Z"
)

RUNTIME = Runtime(
    Stage(
        "openvino",
        modules=("openvino",),
        sources=(__file__,),
        limits=(
            *lacks(
                "OpenVINO's recurrent operations take only relu, sigmoid and tanh",
                *(
                    function
                    for function in FUNCTIONS
                    if function not in (F.RELU, F.SIGMOID, F.TANH)
                ),
            ),
            *lacks("OpenVINO computes float64 as float32", F.FLOAT64),
            *lacks("an input that is left out keeps the request's own tensor", F.MISSING_INPUT),
            *lacks(
                "only the CPU plugin has this setting",
                *(F.BFLOAT16_INFERENCE, F.CACHE_GROUPS, F.ONE_THREAD, F.MORE_THREADS),
                device=Device.GPU,
            ),
        ),
        switches=(F.COMPILED_MODEL, F.SHARED_INPUTS, F.THREADS, F.ASYNCHRONOUS, *SETTINGS),
        environment=(("OPENVINO_TELEMETRY_OPTOUT", "1"),),
        cause=CAUSE,
    ),
    open=open_session,
    another=another_session,
    reopen=lambda builder, _: first_request(builder),
    kernels_used=dict.fromkeys(Device, "kernels_in(compiled)"),
    needs_cuda=False,
    undefined_when_reset=True,
    # With only oneDNN held back, as in older releases, the plugin's own kernels crash.
    kernels=tuple(
        attrs.evolve(kernels.also(OV_CPU_MAX_ISA=kernels.name), versions=("openvino>=2026.5.1",))
        for kernels in (AVX2, SSE41)
    ),
    converts_dtypes=True,
    settings_of="openvino",
)
FROM_ONNX = attrs.evolve(RUNTIME, open=functools.partial(open_session, model="read_onnx(model)"))
# Where the graph is written directly, it may have ONNX Runtime's own attention.
WITH_GROUP_QUERY = attrs.evolve(
    FROM_ONNX,
    stage=attrs.evolve(
        RUNTIME.stage,
        limits=(
            *RUNTIME.stage.limits,
            *ATTENTION_LIMITS,
            *lacks_together(
                "it slides only a batch of 1", F.GROUP_QUERY, F.SLIDING_CACHE, F.BATCHED
            ),
            *WITHOUT_QUERY_LENGTHS,
            Limit(
                frozenset({F.GROUP_QUERY, F.PREALLOCATED, F.DYNAMIC_TIME}),
                "without a shared buffer, GroupQueryAttention may return only the filled part",
            ),
            *lacks_together(
                "OpenVINO takes a cache of static length for a buffer with room to spare",
                F.GROUP_QUERY,
                F.INITIAL_STATE,
            ),
        ),
        switches=(*RUNTIME.stage.switches, *ATTENTION_OPERATORS),
    ),
)


def on_named(runtime: Runtime, device: str) -> Runtime:
    """The runtime on any of its devices."""
    return attrs.evolve(
        runtime,
        open=functools.partial(runtime.open, named=device),  # type: ignore[call-arg]
        reopen=None,
        presence=f'find_device("{device}")',
        find_gpu=f'find_gpu("{device}")',
    )
