"""ONNX Runtime's WebGPU provider, which is a package of its own and runs on any vendor's GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends import vulkan
from seqfuzz.oracles.backends.onnx import onnxruntime
from seqfuzz.oracles.backends.onnx.onnxruntime import Proven
from seqfuzz.oracles.backends.vulkan import vulkan_gpu
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Limit, lacks, lacks_together
from seqfuzz.strategies.features import F, Feature

if TYPE_CHECKING:
    import onnxruntime as ort
    import onnxruntime_ep_webgpu


def on_webgpu(source: Any) -> Any:
    """`source` is a path, or a serialised model."""
    name = onnxruntime_ep_webgpu.get_ep_name()
    if all(device.ep_name != name for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(name, onnxruntime_ep_webgpu.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    assert devices, "the WebGPU provider lists no device"
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_provider_for_devices(devices[:1], {})
    return Proven(source, options, name)


def find_webgpu() -> str:
    import numpy
    import onnx

    name = vulkan_gpu()
    text = '<ir_version: 8, opset_import: ["": 14]> g (float[1] x) => (float[1] y) {y = Relu(x)}'
    loaded = on_webgpu(onnx.parser.parse_model(text).SerializeToString())
    loaded.run(["y"], {"x": numpy.ones(1, "float32")})
    return name


_CPU_SETTINGS = (*onnxruntime.ONLY_PLAIN_SESSIONS, F.MORE_THREADS, F.UNOPTIMISED)
_LEFT = "the WebGPU provider leaves this to the CPU"


def _on_webgpu(on_cpu: Runtime, *loops: Feature) -> Runtime:
    stage = attrs.evolve(
        on_cpu.stage,
        name="onnxruntime-webgpu",
        modules=("onnxruntime", "onnxruntime_ep_webgpu"),
        sources=(onnxruntime.__file__, __file__, vulkan.__file__),
        limits=(
            *(limit for limit in on_cpu.stage.limits if limit.device is None),
            *lacks(_LEFT, F.RNN, *loops),
            *lacks_together(_LEFT, F.RECURRENT, F.FLOAT16),
            *onnxruntime.WITHOUT_QUERY_LENGTHS,
            *lacks("its GroupQueryAttention has no int8 cache", F.INT8_CACHE),
            Limit(
                frozenset({F.GROUP_QUERY, F.SLIDING_CACHE}),
                "it says that sliding_window_cache is not implemented",
            ),
            *(
                Limit(frozenset({F.MULTI_HEAD, mask}), "it has no key_padding_mask")
                for mask in (F.ATTENTION_MASK, F.WINDOW, F.BOOLEAN_MASK)
            ),
        ),
        # One refusal comes wrapped in other words when loading than when running.
        cause=r"(?:.*\.(?:cc|h):\d+ .*?\)(?: const)? )?(.+)",
        switches=tuple(f for f in on_cpu.stage.switches if f not in _CPU_SETTINGS),
    )
    return attrs.evolve(
        on_cpu,
        stage=stage,
        open=lambda *_: "loaded = on_webgpu(model.SerializeToString())\nsession = Session(loaded)",
        find_gpu="find_webgpu()",
        needs_cuda=False,
        settings_of="",
        device=Device.GPU,
        on_cpu=on_cpu,
        half_arithmetic=True,
    )


RUNTIME = _on_webgpu(onnxruntime.RUNTIME)
# Exporters unroll their loops.
FROM_ONNX = _on_webgpu(
    onnxruntime.FROM_ONNX, F.LOOP, F.SCAN, F.STATE_SPACE, F.SELECTIVE_SCAN, F.GATED_DELTA_NET
)
