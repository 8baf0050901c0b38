"""The code for one time step of a recurrent cell, in plain TFLite operators."""

from collections.abc import Iterator

import attrs
import numpy as np

from seqfuzz.oracles.stages.builder import call
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Function
from seqfuzz.strategies.blocks.recurrent import (
    GATES,
    PEEPHOLE_GATES,
    Cell,
    Gate,
    Recurrent,
    Weights,
)

_OPERATORS = {Function.TANH: "TANH", Function.SIGMOID: "LOGISTIC", Function.RELU: "RELU"}


def each(operator: str, *operands: object) -> str:
    return call("net.each", repr(operator), *operands)


@attrs.frozen(eq=False)
class CellWriter:
    """Its code takes `step`, `h`, `c` and the `constants`, and binds `new_h` and `new_c`."""

    layer: Recurrent
    side: Weights

    @property
    def constants(self) -> dict[str, Array]:
        side = self.side
        parts = {"W": side.input, "R": side.recurrent}
        if side.bias is not None:
            parts |= {"Wb": side.bias[0], "Rb": side.bias[1]}
        if self._resets_first:
            assert GATES[Cell.GRU][-1] is Gate.CANDIDATE
            for name in [name for name in parts if name.startswith("R")]:
                parts |= {name: parts[name][:-1], name.replace("R", "Rc"): parts[name][-1:]}
        joined = {name: np.concatenate(list(gates)) for name, gates in parts.items()}
        if side.peepholes is not None:
            joined |= {f"P_{g}": p for g, p in zip(PEEPHOLE_GATES, side.peepholes, strict=True)}
        return joined if side.projection is None else joined | {"projection": side.projection}

    def lines(self) -> Iterator[str]:
        from_x, from_h = self._dense("step", "W"), self._dense("h", "R")
        if self.layer.cell is Cell.GRU:
            yield from self._gru(from_x, from_h)
            return
        yield f"total = {each('ADD', from_x, from_h)}"
        if self.layer.cell is Cell.LSTM:
            yield from self._lstm()
        else:
            yield f"new_h = {self._gate(0, 'total')}"

    @property
    def _resets_first(self) -> bool:
        return self.layer.cell is Cell.GRU and not self.layer.linear_before_reset

    def _gru(self, from_x: str, from_h: str) -> Iterator[str]:
        yield f"x_update, x_reset, x_candidate = net.split({from_x}, 3)"
        if self._resets_first:
            yield f"h_update, h_reset = net.split({from_h}, 2)"
            recalled = self._dense(each("MUL", "reset_gate", "h"), "Rc")
        else:
            yield f"h_update, h_reset, h_candidate = net.split({from_h}, 3)"
            recalled = each("MUL", "reset_gate", "h_candidate")
        for gate in (Gate.UPDATE, Gate.RESET):
            yield f"{gate}_gate = {self._gate(0, each('ADD', f'x_{gate}', f'h_{gate}'))}"
        yield f"total = {each('ADD', 'x_candidate', recalled)}"
        yield f"new_h = net.blend(update_gate, h, {self._gate(1, 'total')})"

    def _lstm(self) -> Iterator[str]:
        def opened(gate: Gate, cell: str) -> str:
            total = f"{gate}_gate"
            if self.side.peepholes is not None:
                total = each("ADD", total, each("MUL", cell, f"P_{gate}"))
            return f"{gate}_gate = {self._gate(0, total)}"

        yield f"{', '.join(f'{gate}_gate' for gate in GATES[Cell.LSTM])} = net.split(total, 4)"
        yield opened(Gate.INPUT, "c")
        yield f"candidate = {self._gate(1, 'candidate_gate')}"
        if self.layer.input_forget:
            yield "new_c = net.blend(input_gate, candidate, c)"
        else:
            yield opened(Gate.FORGET, "c")
            yield f"kept = {each('MUL', 'forget_gate', 'c')}"
            yield f"new_c = {each('ADD', 'kept', each('MUL', 'input_gate', 'candidate'))}"
        yield opened(Gate.OUTPUT, "new_c")
        yield f"new_h = {each('MUL', 'output_gate', self._activated(2, 'new_c'))}"
        if self.side.projection is not None:
            yield "new_h = net.dense(new_h, projection)"

    def _dense(self, x: str, weight: str) -> str:
        return call("net.dense", x, weight, *([] if self.side.bias is None else [f"{weight}b"]))

    def _gate(self, slot: int, total: str) -> str:
        if (clip := self.layer.clip) is not None:
            total = call("net.clamp", total, -float(clip), float(clip))
        return self._activated(slot, total)

    def _activated(self, slot: int, x: str) -> str:
        activation = self.layer.activations(self.side)[slot]
        if activation.function is Function.LINEAR:
            return x
        if activation.function in _OPERATORS:
            return each(_OPERATORS[activation.function], x)
        return call(f"net.{activation.function}", x, *map(float, activation.effective_parameters))
