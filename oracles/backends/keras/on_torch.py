"""Keras on torch: called eagerly, or by predict_on_batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends import cuda
from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.backends.keras.session import Call
from seqfuzz.oracles.backends.torch import devices as torch_devices
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import keras


def called_on(model: Any, device: str) -> Call:
    def run(feeds: Tensors) -> Any:
        results = model(feeds)
        assert all(result.device.type == device for result in results.values()), "another device"
        return {name: keras.ops.convert_to_numpy(result) for name, result in results.items()}

    return run


def open_session(builder: Builder, device: Device) -> str:
    if device is Device.GPU:
        return "use_full_precision()\n" + keras_session.open_with(
            builder, 'called_on(model, "cuda")'
        )
    run = "model.predict_on_batch" if builder.has(F.PREDICT) else 'called_on(model, "cpu")'
    return keras_session.open_with(builder, run)


RUNTIME = Runtime(
    Stage(
        "keras-torch",
        modules=("torch", "torch._dynamo"),  # Or Keras imports it in each new process.
        sources=(__file__, keras_session.__file__, torch_devices.__file__, cuda.__file__),
        limits=(
            *keras_session.LIMITS,
            *lacks("outside TensorFlow, Keras promotes no type to float64", F.FLOAT64),
        ),
        switches=(F.PREDICT,),
        environment=(("KERAS_BACKEND", "torch"),),
        cause=keras_session.CAUSE,
    ),
    open=open_session,
    device_environment={
        Device.CPU: {"CUDA_VISIBLE_DEVICES": ""},
        # Or importing Keras asks CUDA for a device, after which no forked process can use it.
        Device.GPU: {"KERAS_TORCH_DEVICE": "cuda"},
    },
    converts_dtypes=True,
    cleanup=keras_session.CLEANUP,
)
