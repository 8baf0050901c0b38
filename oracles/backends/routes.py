"""The table of routes."""

import attrs

from seqfuzz.oracles.backends.caffe2 import runtime as caffe2
from seqfuzz.oracles.backends.caffe2.builder import Caffe2Builder, Caffe2TorchBuilder
from seqfuzz.oracles.backends.genai import runtime as genai
from seqfuzz.oracles.backends.genai.builder import GenaiBuilder
from seqfuzz.oracles.backends.keras import converters as from_keras
from seqfuzz.oracles.backends.keras import on_jax as keras_jax
from seqfuzz.oracles.backends.keras import on_openvino as keras_openvino
from seqfuzz.oracles.backends.keras import on_tensorflow as keras
from seqfuzz.oracles.backends.keras import on_torch as keras_torch
from seqfuzz.oracles.backends.keras.builder import KerasBuilder, TfKerasBuilder
from seqfuzz.oracles.backends.onnx import converters as from_onnx
from seqfuzz.oracles.backends.onnx import evaluator as onnx_reference
from seqfuzz.oracles.backends.onnx import onnxruntime, webgpu
from seqfuzz.oracles.backends.onnx.builder import OnnxBuilder
from seqfuzz.oracles.backends.openvino import converters as from_openvino
from seqfuzz.oracles.backends.openvino import paged
from seqfuzz.oracles.backends.openvino import runtime as openvino
from seqfuzz.oracles.backends.openvino.builder import OpenVinoBuilder
from seqfuzz.oracles.backends.openvino.paged_builder import PagedBuilder
from seqfuzz.oracles.backends.polygraphy import runtime as polygraphy
from seqfuzz.oracles.backends.returnn import pytorch_to_returnn
from seqfuzz.oracles.backends.returnn import runtime as returnn
from seqfuzz.oracles.backends.returnn.builder import ReturnnBuilder
from seqfuzz.oracles.backends.tflite import litert, tflite_micro, variables
from seqfuzz.oracles.backends.tflite.flatbuffer import FlatbufferBuilder
from seqfuzz.oracles.backends.tflite.unrolled import UnrolledBuilder
from seqfuzz.oracles.backends.torch import converters as from_torch
from seqfuzz.oracles.backends.torch import executorch
from seqfuzz.oracles.backends.torch import runtime as torch
from seqfuzz.oracles.backends.torch.builder import (
    StaticTorchBuilder,
    TorchBuilder,
    TorchFactoryBuilder,
)
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.runtime import Converter, Runtime


def _route(builder: type[Builder], runtime: Runtime, *through: Converter) -> Route:
    return Route(builder, through, runtime)


# A short campaign gets only so far, so the core routes come first and the slowest ones last.
# Neighbours share a lane where memory allows, so those that import the same stand together.
ROUTES = {
    route.name: route
    for route in (
        _route(OnnxBuilder, onnxruntime.FROM_ONNX),
        _route(OpenVinoBuilder, openvino.RUNTIME),
        _route(PagedBuilder, paged.RUNTIME),
        _route(OnnxBuilder, openvino.WITH_GROUP_QUERY),
        _route(OnnxBuilder, webgpu.FROM_ONNX),
        _route(TorchBuilder, torch.RUNTIME),
        _route(FlatbufferBuilder, litert.RUNTIME),
        _route(UnrolledBuilder, litert.RUNTIME),
        _route(UnrolledBuilder, variables.LITERT, variables.WRITTEN),
        _route(FlatbufferBuilder, tflite_micro.RUNTIME),
        _route(UnrolledBuilder, variables.TFLITE_MICRO, variables.WRITTEN),
        _route(KerasBuilder, keras.RUNTIME),
        _route(GenaiBuilder, genai.RUNTIME),
        _route(OnnxBuilder, onnx_reference.RUNTIME),
        _route(OnnxBuilder, onnxruntime.FROM_ONNX, from_onnx.QUANTIZE_DYNAMIC),
        _route(OnnxBuilder, polygraphy.ONNXRT),
        _route(OnnxBuilder, openvino.RUNTIME, from_openvino.MAKE_STATEFUL),
        _route(OnnxBuilder, openvino.RUNTIME, from_openvino.LOW_LATENCY),
        _route(OpenVinoBuilder, openvino.RUNTIME, from_openvino.IR),
        _route(Caffe2Builder, caffe2.RUNTIME),
        _route(Caffe2TorchBuilder, caffe2.THROUGH_TORCH),
        _route(TorchBuilder, torch.RUNTIME, from_torch.JIT_TRACE),
        _route(TorchBuilder, torch.RUNTIME, from_torch.JIT_SCRIPT),
        _route(TorchBuilder, torch.RUNTIME, from_torch.QUANTIZE_DYNAMIC),
        _route(TorchBuilder, onnxruntime.RUNTIME, from_torch.ONNX_TORCHSCRIPT),
        _route(TorchBuilder, webgpu.RUNTIME, from_torch.ONNX_TORCHSCRIPT),
        _route(TorchBuilder, openvino.FROM_ONNX, from_torch.ONNX_TORCHSCRIPT),
        _route(TorchBuilder, openvino.RUNTIME, from_torch.OV_CONVERT),
        _route(KerasBuilder, keras_jax.RUNTIME),
        _route(KerasBuilder, keras_torch.RUNTIME),
        _route(KerasBuilder, keras_openvino.RUNTIME),
        _route(TfKerasBuilder, keras.TF_KERAS),
        _route(ReturnnBuilder, returnn.RUNTIME),
        _route(TorchFactoryBuilder, pytorch_to_returnn.RUNTIME),
        _route(KerasBuilder, polygraphy.TF),
        _route(KerasBuilder, litert.RUNTIME, from_keras.TFLITE),
        _route(KerasBuilder, variables.LITERT, variables.CONVERTED),
        _route(KerasBuilder, tflite_micro.RUNTIME, from_keras.TFLITE),
        _route(TfKerasBuilder, litert.RUNTIME, from_keras.FUSED_TFLITE),
        _route(TfKerasBuilder, tflite_micro.RUNTIME, from_keras.FUSED_TFLITE),
        _route(KerasBuilder, openvino.RUNTIME, from_keras.OPENVINO),
        _route(KerasBuilder, onnxruntime.RUNTIME, from_keras.ONNX),
        _route(TorchBuilder, torch.RUNTIME, from_torch.EXPORT),
        _route(StaticTorchBuilder, executorch.RUNTIME, executorch.LOWERING),
        _route(TorchBuilder, torch.RUNTIME, from_torch.COMPILE),
        _route(TorchBuilder, onnxruntime.RUNTIME, from_torch.ONNX_DYNAMO),
        _route(TorchBuilder, openvino.FROM_ONNX, from_torch.ONNX_DYNAMO),
    )
}
# Plugins and variants join `ROUTES` when a command names them.
BUILT_IN = tuple(ROUTES.values())

_WITH_TRANSFORMERS = attrs.evolve(
    ROUTES["torch"].runtime.stage,
    modules=("torch", "transformers.modeling_utils", "transformers.models.auto.modeling_auto"),
    environment=(("HF_HUB_OFFLINE", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1")),
)
# It draws no cases. A Hugging Face model's folder runs in its workers.
ON_TRANSFORMERS = attrs.evolve(
    ROUTES["torch"], runtime=attrs.evolve(ROUTES["torch"].runtime, stage=_WITH_TRANSFORMERS)
)
