"""A faulty model that spares some layers, as a runtime does that has another kernel for them."""

import itertools
from collections.abc import Iterator, Sequence

import attrs

from seqfuzz.oracles.diagnosis.misreadings import Misreading, composed
from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.interpreter import Readings, Reference, Tensors
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.recurrent import Recurrent
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer


def with_one_in_some_layers(faults: Sequence[Misreading], case: Case) -> Iterator[Misreading]:
    """All the faults together, with each in turn left out of each choice of recurrent layers."""
    layers = [i for i, block in enumerate(case.model.blocks) if isinstance(block, Recurrent)]
    choices = [c for n in range(1, len(layers)) for c in itertools.combinations(layers, n)]
    for fault in faults if choices else ():
        others = [other for other in faults if other is not fault]
        rest = composed(others) if others else Misreading("", "")
        if (spared := rest.edit(case)) and len(spared.infers) == len(case.infers):
            yield from (_sparing(composed(faults), rest, spared, chosen) for chosen in choices)


def _sparing(
    whole: Misreading, rest: Misreading, spared: Case, layers: Sequence[int]
) -> Misreading:
    class Sparing(whole.reference):  # type: ignore[name-defined,misc]
        def __init__(self, case: Case, math: Exact, readings: Readings) -> None:
            super().__init__(case, math, readings)
            self._other: Reference = rest.reference(spared, math, readings)
            self._other_infers = iter(spared.infers)

        def run(self, step: object) -> Tensors:
            if isinstance(step, Infer):
                self._other_valid = next(self._other_infers).valid
            return super().run(step)  # type: ignore[no-any-return]

        def _read(self, name: str, shape: Shape) -> Array:
            is_initial = name not in self._written and int(name[1:]) in layers
            return self._other._read(name, shape) if is_initial else super()._read(name, shape)

        def _recurrent(
            self, index: int, layer: Recurrent, x: Array, state: Tensors, valid: Array
        ) -> tuple[Array, Tensors]:
            other = spared.model.blocks[index]
            if index in layers and isinstance(other, Recurrent):
                return self._other._recurrent(index, other, x, state, self._other_valid)
            return super()._recurrent(index, layer, x, state, valid)  # type: ignore[no-any-return]

    return attrs.evolve(whole, reference=Sparing)
