"""Where a full-integer LSTM first went wrong, gate by gate, beside the same model in float."""

import collections
from collections.abc import Hashable, Iterator

import attrs
import numpy as np

from seqfuzz.oracles.compare import Present
from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.integer_lstm import GATE_OUTPUT
from seqfuzz.oracles.reference.interpreter import Reference
from seqfuzz.oracles.verdict import Outcome, beyond_budget
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Gate
from seqfuzz.strategies.data.case import OUTPUT, Case
from seqfuzz.strategies.data.script import Infer


class _Recording(Exact):
    """Keeps what goes into and comes out of each activation, at each time step."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[Hashable, list[tuple[Array, Array]]] = collections.defaultdict(list)

    def activate(self, site: Hashable, activation: Activation, x: Array) -> Array:
        result = super().activate(site, activation, x)
        self.seen[site].append((x[0], result[0]))
        return result


def gate_table(case: Case, outcome: Outcome, present: Present) -> Iterator[str]:
    """Nothing, unless the outcome is a wrong value from a quantised inference."""
    quantisation, step = case.model.quantisation, outcome.step
    if quantisation is None or step is None or not isinstance(case.script[step], Infer):
        return
    if outcome.actual is None or outcome.expected is None or outcome.budget is None:
        return
    integer, results = _record(case, step)
    floating, _ = _record(
        attrs.evolve(case, model=attrs.evolve(case.model, quantisation=None)), step
    )

    # Numbering the elements shows where the route's layout has put each one.
    shape = results[outcome.tensor].shape[1:]
    numbered = present({outcome.tensor: np.arange(np.prod(shape)).reshape(shape)})
    wrong = beyond_budget(outcome.actual, outcome.expected, outcome.budget)
    time, row, unit = np.unravel_index(numbered[outcome.tensor][wrong].min(), shape)
    layer = len(case.model.blocks) - 1
    if outcome.tensor != OUTPUT:
        layer, time = int(outcome.tensor[1]), np.intp(len(integer.seen[(0, 0), "cell"]) - 1)

    def values(recording: _Recording) -> dict[str, float]:
        names = (*GATES[Cell.LSTM], "cell")
        seen = {name: recording.seen[(layer, 0), name][time] for name in names}
        found = {f"{gate} gate": seen[gate][1] for gate in GATES[Cell.LSTM]}
        found |= {"c": seen["cell"][0], "h": seen[Gate.OUTPUT][1] * seen["cell"][1]}
        return {name: float(tensor[row, unit]) for name, tensor in found.items()}

    yield f"The reference at layer {layer}, time step {time}, row {row}, unit {unit}:"
    yield f"{'':16}{'quantised':>10}{'stands for':>12}{'float':>12}"
    for (name, value), real in zip(values(integer).items(), values(floating).values(), strict=True):
        grid, dtype = quantisation.of(name) if name in "ch" else (GATE_OUTPUT, "int16")
        steps = grid.quantise(np.array(value), dtype)
        yield f"{name:16}{steps:10.0f}{grid.dequantise(steps):12.6f}{real:12.6f}"


def _record(case: Case, last: int) -> tuple[_Recording, dict[str, Array]]:
    """Run the script up to the step `last`, and keep the record of that step alone."""
    recording = _Recording()
    reference = Reference(case, recording)
    for step in case.script[: last + 1]:
        recording.seen.clear()
        results = reference.run(step)
    return recording, results
