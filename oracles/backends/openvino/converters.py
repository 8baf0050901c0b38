"""OpenVINO's passes that make a model stateful, and saving and reloading its IR."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqfuzz.oracles.backends.openvino.runtime import CAUSE
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.limits import ORDINARY_MODELS
from seqfuzz.oracles.stages.runtime import Converter
from seqfuzz.oracles.stages.stage import Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import tempfile

    import numpy as np
    import openvino as ov
    from openvino import opset13, passes


def apply(transformation: Any, model: Any) -> Any:
    manager = passes.Manager()
    manager.register_pass(transformation)
    manager.run_passes(model)
    return model


def made_stateful(model: Any, states: list[str]) -> Any:
    # The pass consumes a Result, so each state gets a second one. It joins the two nodes' names.
    pairs = []
    for name in states:
        parameter = model.input(name).get_node()
        result = opset13.result(model.output(name + "_out").get_node().input_value(0))
        parameter.friendly_name, result.friendly_name = name[0], name[1:]
        model.add_results([result])
        pairs.append((parameter, result))
    return apply(passes.MakeStateful(pairs), model)


def with_low_latency(model: Any) -> Any:
    shape = model.input("x").partial_shape
    shape[0] = 1
    model.reshape({"x": shape})
    return apply(passes.LowLatency2(), model)


class Streamed:
    """Feeds a sequence one time step at a time."""

    def __init__(self, session: Any, stateful: bool) -> None:
        self.session, self.stateful = session, stateful

    def infer(self, feeds: Tensors) -> Tensors:
        if not self.stateful:
            self.session.reset_all()
        steps = []
        for frame in feeds["x"]:
            steps.append(self.session.infer({**feeds, "x": frame[None]}))
        sequence = [step["y"] for step in steps if "y" in step]
        return {**steps[-1], "y": np.concatenate(sequence)} if sequence else steps[-1]

    def reset_all(self) -> None:
        self.session.reset_all()


def reloaded(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(model, folder + "/model.xml", compress_to_fp16=False)
        return ov.Core().read_model(folder + "/model.xml", config={"ENABLE_MMAP": False})


def make_stateful(builder: Builder) -> str:
    builder.outputs = builder.exposed
    return "model = " + call("made_stateful", "read_onnx(model)", list(builder.all_initial))


MAKE_STATEFUL = Converter(
    Stage(
        "make-stateful",
        modules=("openvino",),
        sources=(__file__,),
        cause=CAUSE,
        limits=(
            *lacks("MakeStateful needs static state shapes", F.DYNAMIC_BATCH),
            *lacks("MakeStateful starts every state from zero", F.INITIAL_STATE),
            *lacks("MakeStateful starts a growing state empty", F.GROW),
        ),
        needs=(F.STATEFUL,),
    ),
    write=make_stateful,
    holds_state=True,
)

LOW_LATENCY = Converter(
    Stage(
        "low-latency",
        modules=("openvino",),
        sources=(__file__,),
        cause=CAUSE,
        limits=(
            *ORDINARY_MODELS,
            *lacks(
                "the model is fed one time step at a time",
                *(F.BACKWARD, F.PADDING, F.MEMORY, F.RESHAPING, F.BATCH_FIRST),
                *(F.ATTENTION, F.CONVOLUTION, F.LINEAR_ATTENTION),
                *(F.MISSING_INPUT, F.MISNAMED_INPUT),
            ),
            *lacks("LowLatency2 starts every state from zero", F.INITIAL_STATE),
            *lacks("LowLatency2 needs static state shapes", F.DYNAMIC_BATCH),
            *lacks(
                "LowLatency2 makes up its own names for the states",
                *(F.QUERY, F.SET, F.RESET, F.WRONG_STATE_SHAPE),
            ),
        ),
        needs=(F.RECURRENT,),
    ),
    write=lambda _: "model = with_low_latency(read_onnx(model))",
    holds_state=True,
    takes_state_ports=False,
    wrap=lambda builder: f"session = Streamed(session, stateful={builder.has(F.STATEFUL)})",
)

IR = Converter(
    Stage("ir", modules=("openvino",), sources=(__file__,), cause=CAUSE),
    write=lambda _: "model = reloaded(model)",
)
