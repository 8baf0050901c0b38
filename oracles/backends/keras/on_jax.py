"""Keras on JAX: called eagerly, or by predict_on_batch, which compiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends import cuda
from seqfuzz.oracles.backends.cuda import cuda_words
from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.backends.keras.session import Call
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import jax


def on_gpu(model: Any) -> Call:
    def run_there(feeds: Tensors) -> Any:
        with jax.default_matmul_precision("highest"):  # The default is TF32.
            results = model(feeds)
        devices = {device.platform for result in results.values() for device in result.devices()}
        assert devices == {"gpu"}, f"it ran on {devices}"
        return results

    return run_there


def find_gpu() -> str:
    gpus = [device for device in jax.devices() if device.platform == "gpu"]
    if not gpus:
        raise RuntimeError("JAX sees no GPU; its CUDA libraries are jax[cuda13]")
    return f"{gpus[0].device_kind}, {cuda_words()}"


def open_session(builder: Builder, device: Device) -> str:
    run = "model.predict_on_batch" if builder.has(F.PREDICT) else "model"
    return keras_session.open_with(builder, "on_gpu(model)" if device is Device.GPU else run)


RUNTIME = Runtime(
    Stage(
        "keras-jax",
        modules=("jax",),
        sources=(__file__, keras_session.__file__, cuda.__file__),
        limits=(*keras_session.LIMITS, *lacks("JAX narrows float64 to float32", F.FLOAT64)),
        switches=(F.PREDICT,),
        environment=(("KERAS_BACKEND", "jax"),),
        cause=keras_session.CAUSE,
        slowness=2,
    ),
    open=open_session,
    device_environment={
        Device.CPU: {"JAX_PLATFORMS": "cpu"},
        Device.GPU: {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    },
    converts_dtypes=True,
    cleanup=keras_session.CLEANUP,
)
