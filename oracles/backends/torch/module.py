"""Writing the submodules and parameters of a torch module."""

import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, call
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.recurrent import Cell, Gate, GateOrder
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.features import F, Features

TORCH_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.RESET, Gate.UPDATE, Gate.CANDIDATE),
    Cell.LSTM: (Gate.INPUT, Gate.FORGET, Gate.CANDIDATE, Gate.OUTPUT),
}


class TorchModule(Builder):
    def __init__(self, case: Case, switches: Features, state_ports: bool) -> None:
        super().__init__(case, switches, state_ports)
        self.modules: list[str] = []
        self.parameters: Tensors = {}
        self.written_in_place: set[str] = set()  # Parts of the state that hold their next value.

    @property
    def takes_state(self) -> bool:
        states = self.case.model.states.values()
        return (
            self.carried
            or self.has(F.IN_BUFFERS)
            or any(state.given is not None for state in states)
        )

    def add(self, name: str, made: str, **parameters: Array | None) -> str:
        """Add a submodule with those of the parameters that are given, and return its code."""
        self.modules.append(f"self.{name} = {made}")
        self.parameters |= {f"{name}.{n}": v for n, v in parameters.items() if v is not None}
        return f"self.{name}"

    def linear(self, name: str, weight: Array, offset: Array | None) -> str:
        made = call("torch.nn.Linear", *weight.shape[::-1], bias=offset is not None)
        return self.add(name, made, weight=weight, bias=offset)

    def buffer(self, name: str, values: Array) -> str:
        counts = ", dtype=torch.int32" * (values.dtype == np.int32)
        self.modules.append(f'self.register_buffer("{name}", torch.zeros({values.shape}{counts}))')
        self.parameters[name] = values
        return f"self.{name}"
