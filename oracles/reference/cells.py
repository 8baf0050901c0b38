"""One time step of each recurrent cell, by the equations of ONNX's operators."""

import attrs

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.recurrent import (
    GATES,
    PEEPHOLE_GATES,
    Cell,
    Gate,
    Recurrent,
    Weights,
)

CellState = dict[str, Array]  # h, and an LSTM's c, as [run, batch, width]

_GRU_CANDIDATE = slice(_row := GATES[Cell.GRU].index(Gate.CANDIDATE), _row + 1)


@attrs.frozen(eq=False)
class Direction:
    """One direction of a layer, computed in the given arithmetic."""

    layer: Recurrent
    weights: Weights
    math: Exact
    site: tuple[int, int]  # The block and the direction.
    clip_cell: bool

    def step(self, x: Array, state: CellState) -> CellState:
        if self.layer.cell is Cell.LSTM:
            return self._lstm(x, state)
        return self._gru(x, state) if self.layer.cell is Cell.GRU else self._rnn(x, state)

    def _rnn(self, x: Array, state: CellState) -> CellState:
        return {"h": self._activate(Gate.CANDIDATE, 0, self._gates(x, state["h"])[Gate.CANDIDATE])}

    def _gru(self, x: Array, state: CellState) -> CellState:
        h, math, site, weights = state["h"], self.math, self.site, self.weights
        gates = self._gates(x, h)
        update = self._activate(Gate.UPDATE, 0, gates[Gate.UPDATE])
        reset = self._activate(Gate.RESET, 0, gates[Gate.RESET])

        sides = [(weights.input, x), (weights.recurrent, h)]
        if not self.layer.linear_before_reset:
            sides[1] = (weights.recurrent, math.multiply(reset, h))
        biases = [None, None] if weights.bias is None else weights.bias[:, None]
        from_x, from_h = (
            math.dot((site, "side", side), [sides[side]], biases[side], _GRU_CANDIDATE)[..., 0, :]
            for side in range(2)
        )
        if self.layer.linear_before_reset:
            from_h = reset * from_h
        candidate = self._activate(Gate.CANDIDATE, 1, math.add((site, "sum"), from_x, from_h))
        return {"h": math.blend((site, "h"), update, h, candidate)}

    def _lstm(self, x: Array, state: CellState) -> CellState:
        c, math, site = state["c"], self.math, self.site
        gates = self._gates(x, state["h"])

        def gate(name: Gate, cell: Array) -> Array:
            if self.weights.peepholes is None:
                return self._activate(name, 0, gates[name])
            peephole = self.weights.peepholes[PEEPHOLE_GATES.index(name)]
            return self._peeping(name, gates[name], peephole * cell)

        admit = gate(Gate.INPUT, c)
        candidate = self._activate(Gate.CANDIDATE, 1, gates[Gate.CANDIDATE])
        if self.layer.input_forget:
            c = math.blend((site, "c"), admit, candidate, c)
        else:
            c = math.add((site, "c"), gate(Gate.FORGET, c) * c, admit * candidate)
        h = math.multiply(gate(Gate.OUTPUT, c), self._cell_output(c, candidate))
        if self.weights.projection is not None:
            h = math.dot((site, "h"), [(self.weights.projection[None], h)], None)[..., 0, :]
        return {"h": h, "c": c}

    def _peeping(self, gate: Gate, total: Array, peeped: Array) -> Array:
        return self._activate(gate, 0, self.math.add((self.site, gate, "peephole"), total, peeped))

    def _cell_output(self, c: Array, candidate: Array) -> Array:
        return self._activate("cell", 2, c, clip=self.clip_cell)

    def _gates(self, x: Array, h: Array) -> dict[Gate, Array]:
        products = [(self.weights.input, x), (self.weights.recurrent, h)]
        totals = self.math.dot((self.site, "gates"), products, self.weights.bias)
        return {gate: totals[..., row, :] for row, gate in enumerate(GATES[self.layer.cell])}

    def _activate(self, name: str, slot: int, total: Array, clip: bool = True) -> Array:
        if clip and self.layer.clip is not None:
            total = self.math.bounded(total, -self.layer.clip, self.layer.clip)
        activation = self.layer.activations(self.weights)[slot]
        return self.math.activate((self.site, name), activation, total)
