"""Keras models to TFLite, to OpenVINO and to ONNX."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.backends.keras.on_tensorflow import TENSORFLOW_SETTINGS
from seqfuzz.oracles.stages.limits import ORDINARY_MODELS
from seqfuzz.oracles.stages.runtime import Converter
from seqfuzz.oracles.stages.stage import Limit, Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import tempfile

    import numpy as np
    import onnx
    import openvino as ov
    import tensorflow as tf
    from ai_edge_litert import schema_py_generated as schema


def to_tflite(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False, input_signature=specs(model))
        return tf.lite.TFLiteConverter.from_saved_model(folder).convert()


def to_fused_tflite(model: Any) -> Any:
    """Only a tf-keras model marks its LSTMs, and only this way of converting fuses them."""
    model.output_names = sorted(model.output)  # Or they get their layers' names.
    return tf.lite.TFLiteConverter.from_keras_model(model).convert()


def operators(model: bytes) -> Any:
    """Whether the layers were fused, or became a WHILE loop."""
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    codes = schema.ModelT.InitFromPackedBuf(model).operatorCodes
    return np.array(sorted(names[code.builtinCode] for code in codes))


def specs(model: Any) -> Any:
    return [{name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in model.input.items()}]


def to_openvino(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False, input_signature=specs(model))
        return ov.convert_model(folder, share_weights=False)


def to_onnx(model: Any) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        model.export(file.name, "onnx", verbose=False, input_signature=specs(model))
        return onnx.load(file.name)


def _stage(name: str, modules: tuple[str, ...], *limits: Limit, cpu_only: bool = False) -> Stage:
    return Stage(
        name,
        ("tensorflow", *modules),
        (*ORDINARY_MODELS, *limits),
        environment=(*TENSORFLOW_SETTINGS, ("CUDA_VISIBLE_DEVICES", "")),
        sources=(__file__,),
        cause=keras_session.CAUSE,
        slowness=3,
        cpu_only=cpu_only,
    )


_FROZEN = lacks("the converter freezes a stateful layer's variables", F.STATEFUL)

_REMARK = 'seen = {"operators": operators(model)}'

TFLITE = Converter(
    _stage(
        "tflite",
        ("ai_edge_litert.schema_py_generated",),
        *_FROZEN,
        *lacks("without TensorFlow's own operators, TFLite needs static shapes", F.DYNAMIC_AXES),
        cpu_only=True,  # LiteRT's GPU accelerator refuses both WHILE and the fused LSTM.
    ),
    write=lambda _: f"model = to_tflite(model)\n{_REMARK}",
)
FUSED_TFLITE = attrs.evolve(TFLITE, write=lambda _: f"model = to_fused_tflite(model)\n{_REMARK}")
OPENVINO = Converter(
    _stage("ov-convert", ("openvino",), *_FROZEN), write=lambda _: "model = to_openvino(model)"
)
ONNX = Converter(
    _stage("tf2onnx", ("onnx", "tf2onnx"), *_FROZEN), write=lambda _: "model = to_onnx(model)"
)
