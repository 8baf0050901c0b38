"""LiteRT's interpreter, with its usual kernels and XNNPACK, or with its reference kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqfuzz.oracles.builder import Builder, call
from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Device, Runtime, Stage
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.features import F

if TYPE_CHECKING:
    import numpy as np
    from ai_edge_litert import interpreter as litert


class Session:
    def __init__(self, model: bytes, kernels: str, outputs: list[str], stateful: bool) -> None:
        resolver = litert.OpResolverType[kernels]
        self.loaded = litert.Interpreter(
            model_content=model, experimental_op_resolver_type=resolver
        )
        self.loaded.allocate_tensors()
        self.inputs = self.loaded.get_signature_runner().get_input_details()
        self.ends = self.loaded.get_signature_runner().get_output_details()
        self.outputs, self.stateful = outputs, stateful

    def infer(self, feeds: Tensors) -> Tensors:
        if not self.stateful:
            self.loaded.reset_all_variables()  # The fused LSTM keeps its state in any case.
        # The signature runner would resize an input to fit. This refuses a wrong shape.
        for name in self.inputs.keys() & feeds.keys():
            self.loaded.set_tensor(self.inputs[name]["index"], feeds[name])
        results = self.loaded.get_signature_runner()(**feeds)
        return {name: results[name] for name in self.outputs}

    def query(self) -> Tensors:
        states = {name.partition("_")[0]: end for name, end in self.ends.items() if name != "y"}
        return {name: self.loaded.get_tensor(end["index"]) for name, end in states.items()}

    def set(self, name: str, value: Array) -> None:
        self.loaded.set_tensor(self.ends[name + "_out"]["index"], value)

    def reset(self, name: str) -> None:
        end = self.ends[name + "_out"]
        self.set(name, np.full(end["shape"], end["quantization"][1], end["dtype"]))

    def reset_all(self) -> None:
        self.loaded.reset_all_variables()


def open_session(builder: Builder, device: Device) -> str:
    kernels = "BUILTIN_REF" if builder.has(F.REFERENCE_KERNELS) else "AUTO"
    stateful = builder.has(F.STATEFUL)
    return "session = " + call(
        "Session", "model", repr(kernels), builder.outputs, stateful=stateful
    )


RUNTIME = Runtime(
    Stage(
        "litert",
        modules=("ai_edge_litert.interpreter",),
        sources=(__file__,),
        switches=(F.REFERENCE_KERNELS, F.THREADS),
        cpu_only=True,
    ),
    open=open_session,
)
