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


def _route(builder: type[Builder], runtime: Runtime, *through: Converter, about: str) -> Route:
    return Route(builder, through, runtime, about=about)


# A short campaign gets only so far, so the core routes come first and the slowest ones last.
# Neighbours share a lane where memory allows, so those that import the same stand together.
BUILT_IN = (
    _route(OnnxBuilder, onnxruntime.FROM_ONNX, about="An ONNX graph, written directly"),
    _route(
        OpenVinoBuilder, openvino.RUNTIME, about="OpenVINO's own opset, with ReadValue and Assign"
    ),
    _route(
        PagedBuilder,
        paged.RUNTIME,
        about="After `paged_attention_transformation`. seqfuzz hands out the pages.",
    ),
    _route(OnnxBuilder, openvino.WITH_GROUP_QUERY, about="An ONNX graph, read by OpenVINO"),
    _route(OnnxBuilder, webgpu.FROM_ONNX, about="The WebGPU provider, only with `--device GPU`"),
    _route(
        TorchBuilder,
        torch.RUNTIME,
        about="Eager modules: oneDNN on or off, packed, unbatched, under autocast",
    ),
    _route(
        FlatbufferBuilder,
        litert.RUNTIME,
        about="The fused LSTM, written directly, in float and in full integer",
    ),
    _route(
        UnrolledBuilder,
        litert.RUNTIME,
        about="Each time step as plain operators, the one form that LiteRT's GPU takes",
    ),
    _route(
        UnrolledBuilder,
        variables.LITERT,
        variables.WRITTEN,
        about="The same with resource variables, and signatures that read and set them",
    ),
    _route(
        FlatbufferBuilder,
        tflite_micro.RUNTIME,
        about="The fused LSTM. What TFLite Micro says that it lacks is unsupported.",
    ),
    _route(
        UnrolledBuilder,
        variables.TFLITE_MICRO,
        variables.WRITTEN,
        about="Plain operators and resource variables",
    ),
    _route(
        KerasBuilder,
        keras.RUNTIME,
        about="Keras 3 on TensorFlow: eager, `tf.function`, XLA, `predict_on_batch`",
    ),
    _route(
        GenaiBuilder,
        genai.RUNTIME,
        about="A decoder in a `Generator`, which appends, generates and rewinds",
    ),
    _route(
        OnnxBuilder,
        onnx_reference.RUNTIME,
        about="ONNX's evaluator. It is only tested: it neither judges nor helps to blame.",
    ),
    _route(
        OnnxBuilder,
        onnxruntime.FROM_ONNX,
        from_onnx.QUANTIZE_DYNAMIC,
        about="ONNX Runtime's dynamic int8 quantisation of LSTM and MatMul",
    ),
    _route(
        OnnxBuilder,
        polygraphy.ONNXRT,
        about="`OnnxrtRunner`, which must keep its name, context and timings",
    ),
    _route(
        OnnxBuilder,
        openvino.RUNTIME,
        from_openvino.MAKE_STATEFUL,
        about="`MakeStateful` turns each state's input and output into a variable",
    ),
    _route(
        OnnxBuilder,
        openvino.RUNTIME,
        from_openvino.LOW_LATENCY,
        about="`LowLatency2`, on a model of one time step that is fed step by step",
    ),
    _route(
        OpenVinoBuilder,
        openvino.RUNTIME,
        from_openvino.IR,
        about="OpenVINO's own opset, saved and read back",
    ),
    _route(Caffe2Builder, caffe2.RUNTIME, about="`InferenceLSTM` in a workspace"),
    _route(Caffe2TorchBuilder, caffe2.THROUGH_TORCH, about="The same through `torch.ops._caffe2`"),
    _route(TorchBuilder, torch.RUNTIME, from_torch.JIT_TRACE, about="The traced module"),
    _route(TorchBuilder, torch.RUNTIME, from_torch.JIT_SCRIPT, about="The scripted module"),
    _route(
        TorchBuilder,
        torch.RUNTIME,
        from_torch.QUANTIZE_DYNAMIC,
        about="torch's dynamic int8 quantisation of LSTM, GRU and Linear",
    ),
    _route(
        TorchBuilder,
        onnxruntime.RUNTIME,
        from_torch.ONNX_TORCHSCRIPT,
        about="`torch.onnx.export(dynamo=False)`",
    ),
    _route(
        TorchBuilder,
        webgpu.RUNTIME,
        from_torch.ONNX_TORCHSCRIPT,
        about="The same on the WebGPU provider, only with `--device GPU`",
    ),
    _route(
        TorchBuilder,
        openvino.FROM_ONNX,
        from_torch.ONNX_TORCHSCRIPT,
        about="`torch.onnx.export(dynamo=False)`",
    ),
    _route(
        TorchBuilder,
        openvino.RUNTIME,
        from_torch.OV_CONVERT,
        about="`ov.convert_model` on the module",
    ),
    _route(KerasBuilder, keras_jax.RUNTIME, about="Keras 3 on JAX"),
    _route(KerasBuilder, keras_torch.RUNTIME, about="Keras 3 on torch"),
    _route(KerasBuilder, keras_openvino.RUNTIME, about="Keras 3 on OpenVINO"),
    _route(
        TfKerasBuilder,
        keras.TF_KERAS,
        about="Keras 2: eager, `tf.function`, XLA, `predict_on_batch`",
    ),
    _route(ReturnnBuilder, returnn.RUNTIME, about="A net dict in a TensorFlow v1 session"),
    _route(
        TorchFactoryBuilder,
        pytorch_to_returnn.RUNTIME,
        about="The converted network, put in order by the converter's axis map",
    ),
    _route(KerasBuilder, polygraphy.TF, about="`TfRunner` on a frozen graph"),
    _route(
        KerasBuilder,
        litert.RUNTIME,
        from_keras.TFLITE,
        about="The TFLite converter on a SavedModel, which gives WHILE loops",
    ),
    _route(
        KerasBuilder,
        variables.LITERT,
        variables.CONVERTED,
        about="The converter on a module with `tf.Variable`s and several signatures",
    ),
    _route(
        KerasBuilder,
        tflite_micro.RUNTIME,
        from_keras.TFLITE,
        about="The TFLite converter on a SavedModel",
    ),
    _route(
        TfKerasBuilder,
        litert.RUNTIME,
        from_keras.FUSED_TFLITE,
        about="The TFLite converter, which fuses the LSTMs that it can",
    ),
    _route(
        TfKerasBuilder,
        tflite_micro.RUNTIME,
        from_keras.FUSED_TFLITE,
        about="The TFLite converter, which fuses the LSTMs that it can",
    ),
    _route(
        KerasBuilder,
        openvino.RUNTIME,
        from_keras.OPENVINO,
        about="`ov.convert_model` on a SavedModel",
    ),
    _route(
        KerasBuilder, onnxruntime.RUNTIME, from_keras.ONNX, about="`model.export(format='onnx')`"
    ),
    _route(
        TorchBuilder,
        torch.RUNTIME,
        from_torch.EXPORT,
        about="The exported module. A dynamic axis runs at another size than the example's.",
    ),
    _route(
        StaticTorchBuilder,
        executorch.RUNTIME,
        executorch.LOWERING,
        about="The exported module, with the portable kernels or XNNPACK",
    ),
    _route(
        TorchBuilder,
        torch.RUNTIME,
        from_torch.COMPILE,
        about="`fullgraph=True` with `allow_rnn`. It must compile a graph.",
    ),
    _route(
        TorchBuilder,
        onnxruntime.RUNTIME,
        from_torch.ONNX_DYNAMO,
        about="`torch.onnx.export(dynamo=True)`",
    ),
    _route(
        TorchBuilder,
        openvino.FROM_ONNX,
        from_torch.ONNX_DYNAMO,
        about="`torch.onnx.export(dynamo=True)`",
    ),
)
# Plugins and variants join these when a command names them.
ROUTES = {route.name: route for route in BUILT_IN}

_WITH_TRANSFORMERS = attrs.evolve(
    ROUTES["torch"].runtime.stage,
    modules=("torch", "transformers.modeling_utils", "transformers.models.auto.modeling_auto"),
    environment=(("HF_HUB_OFFLINE", "1"), ("HF_HUB_DISABLE_TELEMETRY", "1")),
)
# It draws no cases. A Hugging Face model's folder runs in its workers.
ON_TRANSFORMERS = attrs.evolve(
    ROUTES["torch"], runtime=attrs.evolve(ROUTES["torch"].runtime, stage=_WITH_TRANSFORMERS)
)
