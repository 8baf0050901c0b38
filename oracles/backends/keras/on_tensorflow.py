"""Keras and tf-keras on TensorFlow: eagerly, through tf.function, with XLA or predict_on_batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from seqfuzz.oracles.backends import cuda
from seqfuzz.oracles.backends.cuda import cuda_words
from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.backends.keras.session import Call
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.kernels import Kernels
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Limit, Stage, lacks_together
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import tensorflow as tf


def traced(model: Any, xla: bool) -> Any:
    specs = {name: tf.TensorSpec(x.shape, x.dtype) for name, x in model.input.items()}
    return tf.function(lambda feeds: model(feeds), input_signature=[specs], jit_compile=xla)


def on_gpu(run: Call) -> Call:
    # Left alone, TensorFlow multiplies in TF32, and uses the CPU where it has no GPU kernel.
    assert tf.config.list_physical_devices("GPU"), "TensorFlow sees no GPU"
    tf.config.experimental.enable_tensor_float_32_execution(False)

    def run_there(feeds: Tensors) -> Any:
        tf.config.set_soft_device_placement(False)
        try:
            with tf.device("GPU"):
                results = run(feeds)
        except Exception as error:
            if any(s in str(error) for s in ("satisfy device spec", "Cannot assign a device")):
                raise NotImplementedError("an operation has no GPU kernel") from error
            raise
        finally:
            tf.config.set_soft_device_placement(True)
        assert all("GPU" in result.device for result in results.values()), "it ran on the CPU"
        return results

    return run_there


def find_gpu() -> str:
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        raise RuntimeError("TensorFlow sees no GPU; its CUDA libraries are tensorflow[and-cuda]")
    name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU")
    return f"{name}, {cuda_words()}"


CALLS = {
    F.TF_FUNCTION: "traced(model, xla=False)",
    F.XLA: "traced(model, xla=True)",
    F.PREDICT: "model.predict_on_batch",
}


def open_session(builder: Builder, device: Device) -> str:
    run = next((code for option, code in CALLS.items() if builder.has(option)), "model")
    return keras_session.open_with(builder, f"on_gpu({run})" if device is Device.GPU else run)


TENSORFLOW_SETTINGS = (("KERAS_BACKEND", "tensorflow"), ("TF_CPP_MIN_LOG_LEVEL", "2"))

# Keras gives an LSTM or a reset_after GRU with a bias to cuDNN, and does not fall back for these.
# tf-keras does.
CUDNN_LIMITS = tuple(
    Limit(frozenset({cell, F.BIAS, feature}), reason, Device.GPU)
    for cell in (F.LSTM, F.LINEAR_BEFORE_RESET)
    for feature, reason in (
        (F.XLA, "XLA cannot compile cuDNN's recurrent kernels"),
        (F.HOLES, "cuDNN takes no mask but right padding"),
        (F.ZERO_LENGTH, "cuDNN takes no row that is masked throughout"),
    )
)

RUNTIME = Runtime(
    Stage(
        "keras",
        modules=("tensorflow",),
        sources=(__file__, keras_session.__file__, cuda.__file__),
        limits=(*keras_session.LIMITS, *CUDNN_LIMITS),
        switches=tuple(CALLS),
        environment=TENSORFLOW_SETTINGS,
        cause=keras_session.CAUSE,
    ),
    open=open_session,
    keeps_session=True,
    device_environment={
        Device.CPU: {"CUDA_VISIBLE_DEVICES": ""},
        Device.GPU: {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
    },
    # Whether TensorFlow uses oneDNN by default depends on the processor. A lower instruction set is
    # not offered: only oneDNN would heed it, and TensorFlow would call kernels that are then gone.
    kernels=(
        Kernels("NO_ONEDNN", {"TF_ENABLE_ONEDNN_OPTS": "0"}),
        Kernels("ONEDNN", {"TF_ENABLE_ONEDNN_OPTS": "1"}),
    ),
    converts_dtypes=True,
    cleanup=keras_session.CLEANUP,
)
TF_KERAS = attrs.evolve(
    RUNTIME,
    stage=attrs.evolve(
        RUNTIME.stage,
        name="tf-keras",
        limits=(
            *keras_session.LIMITS,
            *lacks_together("its predict casts numpy inputs to floatx", F.PREDICT, F.FLOAT64),
        ),
    ),
    cleanup="import tf_keras; tf_keras.backend.clear_session()",
)
