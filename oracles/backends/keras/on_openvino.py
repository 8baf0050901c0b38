"""Keras on its OpenVINO backend, which only predicts."""

from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.features import F

RUNTIME = Runtime(
    Stage(
        "keras-openvino",
        modules=("keras_openvino", "openvino"),
        sources=(keras_session.__file__,),
        limits=(
            *keras_session.LIMITS,
            *lacks("OpenVINO computes float64 as float32", F.FLOAT64),
        ),
        environment=(("KERAS_BACKEND", "openvino"), ("OPENVINO_TELEMETRY_OPTOUT", "1")),
        cause=keras_session.CAUSE,
        cpu_only=True,
        slowness=2,
    ),
    open=lambda builder, _: keras_session.open_with(builder, "model.predict_on_batch"),
    converts_dtypes=True,
    wraps="openvino",
    cleanup=keras_session.CLEANUP,
)
