"""Keras on TensorFlow: called eagerly, through tf.function, with XLA or by predict_on_batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Builder, Device, Runtime, Stage, lacks
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf

Call = Callable[[Tensors], Any]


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
    return str(tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU"))


class Session:
    def __init__(self, model: Any, run: Call, states: dict[str, Any]) -> None:
        self.model, self.run, self.states = model, run, states

    def infer(self, feeds: Tensors) -> Tensors:
        return {name: np.asarray(result) for name, result in self.run(feeds).items()}

    def query(self) -> Tensors:
        return {name: state.numpy() for name, state in self.states.items()}

    def set(self, name: str, value: Array) -> None:
        self.states[name].assign(value)

    def reset(self, name: str) -> None:
        self.set(name, np.zeros(self.states[name].shape))

    def reset_all(self) -> None:
        for layer in self.model.layers:
            if getattr(layer, "stateful", False):
                layer.reset_state()


CALLS = {
    F.TF_FUNCTION: "traced(model, xla=False)",
    F.XLA: "traced(model, xla=True)",
    F.PREDICT: "model.predict_on_batch",
}


def open_session(builder: Builder, device: Device) -> str:
    run = next((code for option, code in CALLS.items() if builder.has(option)), "model")
    if device is Device.GPU:
        run = f"on_gpu({run})"
    return f"session = Session(model, {run}, {'states' if builder.has(F.STATEFUL) else '{}'})"


RUNTIME = Runtime(
    Stage(
        "keras",
        modules=("tensorflow", "keras"),
        limits=lacks(
            "predict_on_batch returns host arrays, which do not prove where it ran",
            F.PREDICT,
            device=Device.GPU,
        ),
        switches=tuple(CALLS),
        environment=(("KERAS_BACKEND", "tensorflow"), ("TF_CPP_MIN_LOG_LEVEL", "2")),
    ),
    source=__file__,
    open=open_session,
    device_environment={
        Device.CPU: {"CUDA_VISIBLE_DEVICES": ""},
        Device.GPU: {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
    },
    # Keras wraps the cause in bold, and TensorFlow puts it above the node's name.
    cause=r"(?s:.*\x1b\[1m\s*|.*\n\s*(?=[^\n]+\s+\[\[))?(.+)",
    cleanup="import keras; keras.backend.clear_session(free_memory=False)",
)
