"""TFLite Micro's interpreter, through its Python bindings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from seqfuzz.oracles.backends import logged as logs
from seqfuzz.oracles.backends.logged import logged
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.oracles.stages.stage import Device, Stage, lacks
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    from tflite_micro import runtime as micro


def explained(action: Callable[[], Any]) -> Any:
    return logged(action, failure)


def failure(log: str, message: str) -> Exception:
    reason = log.partition("\n")[0].strip() or message
    if any(limit in reason for limit in ("Didn't find op", "not supported", "has dynamic tensor")):
        return NotImplementedError(reason)
    return RuntimeError(reason)


class Session:
    def __init__(self, model: bytes, outputs: list[str], stateful: bool) -> None:
        self.loaded = explained(lambda: micro.Interpreter.from_bytes(model, arena_size=2**24))
        self.outputs, self.stateful = outputs, stateful
        parsed = micro.convert_bytearray_to_object(model)
        graph, signature = parsed.subgraphs[0], parsed.signatureDefs[0]
        self.inputs = {
            e.name.decode(): list(graph.inputs).index(e.tensorIndex) for e in signature.inputs
        }
        self.ends = {
            e.name.decode(): list(graph.outputs).index(e.tensorIndex) for e in signature.outputs
        }

    def infer(self, feeds: Tensors) -> Tensors:
        if not self.stateful:
            self.loaded.reset()  # The fused LSTM keeps its state in any case.
        for name, values in feeds.items():
            self.loaded.set_input(values, self.inputs[name])
        explained(self.loaded.invoke)
        return {name: self.loaded.get_output(self.ends[name]) for name in self.outputs}

    def query(self) -> Tensors:
        states = {name.partition("_")[0]: end for name, end in self.ends.items() if name != "y"}
        return {name: self.loaded.get_output(end) for name, end in states.items()}

    def reset_all(self) -> None:
        self.loaded.reset()


def open_session(builder: Builder, device: Device) -> str:
    return "session = " + call(
        "Session", "model", builder.outputs, stateful=builder.has(F.STATEFUL)
    )


RUNTIME = Runtime(
    Stage(
        "tflite-micro",
        modules=("tflite_micro",),
        sources=(logs.__file__, __file__),
        limits=(
            *lacks(
                "TFLite Micro can only reset all its state", F.SET, F.RESET, F.WRONG_STATE_SHAPE
            ),
            *lacks(
                "TFLite Micro has only the standard LSTM", F.PEEPHOLES, F.PROJECTION, F.INPUT_FORGET
            ),
            *lacks(
                "TFLite Micro's inputs have no names, and keep their last value",
                *(F.EXTRA_INPUT, F.MISSING_INPUT, F.MISNAMED_INPUT),
            ),
        ),
        cpu_only=True,
    ),
    open=open_session,
)
