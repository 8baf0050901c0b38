"""pytorch-to-returnn: a torch module, converted to a RETURNN network and run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.keras import session as keras_session
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.example import write_example
from seqfuzz.oracles.stages.limits import ORDINARY_MODELS
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import fcntl
    import os
    import pathlib

    import numpy as np
    import tensorflow as tf
    from pytorch_to_returnn import import_wrapper
    from pytorch_to_returnn.naming import Naming
    from returnn.tf import native_op
    from returnn.tf.util.data import Data


def compile_kernel() -> None:
    """RETURNN builds its LSTM with g++. After a kill, it would wait an hour on its lock file."""
    home = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    cache = pathlib.Path(os.environ.setdefault("RETURNN_CACHE_DIR", f"{home}/returnn-kernels"))
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "building", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        for stale in cache.rglob("lock_file"):
            for half_made in stale.parent.iterdir():
                half_made.unlink()
        with tf.Graph().as_default():
            native_op.NativeLstm2(n_hidden=1)


class Session:
    def __init__(self, build: Any, example: Tensors, declared: dict[str, Any]) -> None:
        # The first pass collects the weights from real torch, and the second builds the network.
        torch = import_wrapper.wrapped_import_torch_traced("torch")
        with torch.no_grad(), Naming.make_instance(wrap_to_returnn_enabled=False) as traced:
            build(torch)(*map(torch.from_numpy, example.values()))
        torch = import_wrapper.wrapped_import_torch_returnn("torch")
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        # The converter checks each module's axes against torch. Values are left to the caller.
        converting = Naming.make_instance(
            import_params_from_torch_namespace=traced, validate_allclose_kwargs={"atol": 1e30}
        )
        with self.session.graph.as_default(), self.session.as_default(), converting as naming:
            given = {name: torch.from_numpy(values) for name, values in example.items()}
            self.inputs = {
                n: naming.register_input(given[n], Data(n, **declared[n])) for n in given
            }
            results = build(torch)(*given.values())
            self.outputs = {name: naming.tensors[tensor] for name, tensor in results.items()}

    def infer(self, feeds: Tensors) -> Tensors:
        x, shape = self.inputs["x"], feeds["x"].shape
        fed = {self.inputs[name].placeholder: values for name, values in feeds.items()}
        fed[x.get_sequence_lengths()] = np.full(shape[x.batch_dim_axis], shape[x.time_dim_axis])
        results = {}
        for name, entry in self.outputs.items():
            values = self.session.run(entry.returnn_data.placeholder, fed)
            axes = entry.returnn_axis_from_torch_axis
            results[name] = values.transpose([axes[axis] for axis in range(values.ndim)])
        return results


def open_session(builder: Builder, device: Device) -> str:
    model, batch = builder.case.model, int(not builder.batch_first)
    x: dict[str, object] = {"shape": (None, model.input_shape[-1])}
    if model.vocabulary:
        x = {"shape": (None,), "sparse": True, "dim": model.vocabulary}
    declared = {"x": {**x, "batch_dim_axis": batch, "time_dim_axis": 1 - batch}}
    for name, state in model.states.items() if builder.carried or builder.fed else ():
        declared[name] = {"shape": state.shape[::2], "batch_dim_axis": 1, "time_dim_axis": None}
    return f"{write_example(builder)}\nsession = " + call("Session", "model", "example", declared)


RUNTIME = Runtime(
    Stage(
        "pytorch-to-returnn",
        modules=("torch", "tensorflow", "returnn", "pytorch_to_returnn.converter"),
        sources=(__file__,),
        versions=("torch<1.11",),
        programs=("g++",),
        limits=(
            *ORDINARY_MODELS,
            *lacks("pytorch-to-returnn has only the plain LSTM", F.RNN, F.GRU, F.PROJECTION),
            *lacks("its pad_packed_sequence has no total_length", F.PADDING),
            *lacks("torch 1.10 has no unbatched input", F.UNBATCHED),
            *lacks(
                "the network's inputs are placeholders, which have no names",
                *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
            ),
        ),
        environment=(("DISABLE_CUDA", "1"), ("TF_CPP_MIN_LOG_LEVEL", "2")),
        cause=keras_session.CAUSE,
        legacy=True,
        cpu_only=True,
        slowness=4,
    ),
    open=open_session,
    keeps_session=True,
    converts_dtypes=True,
    prepare="compile_kernel()",
)
