"""A faulty model that spares some blocks or calls, for which a runtime has another kernel."""

import itertools
from collections.abc import Iterator, Sequence

import attrs

from seqfuzz.oracles.diagnosis.alternating import alternations
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.diagnosis.misreadings import Misreading, composed
from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.attention import Attending
from seqfuzz.oracles.reference.interpreter import Readings, Reference, Tensors
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer

Layer = tuple[int, str]  # A block, and which of the two attention layers that share its cache.


def with_one_in_some_blocks(faults: Sequence[Misreading], case: Case) -> Iterator[Misreading]:
    """All the faults together, with one or all left out of each choice of layers with state."""
    layers = [*_layers_of(case)]
    choices = [c for n in range(1, len(layers)) for c in itertools.combinations(layers, n)]
    for whole, rest, spared in _each_left_out(faults, case) if choices else ():
        yield from (_sparing(whole, rest, spared, chosen) for chosen in choices)


def with_one_in_some_calls(faults: Sequence[Misreading], seen: Observation) -> Iterator[Misreading]:
    """All the faults together, with one or all left out of the steps that fit better so."""
    for whole, rest, spared in _each_left_out(faults, seen.case):
        yield from alternations(whole, rest, spared, seen)


def _each_left_out(
    faults: Sequence[Misreading], case: Case
) -> Iterator[tuple[Misreading, Misreading, Case]]:
    """All the faults; none, or all but one; and the case as those misread it."""
    whole = composed(faults)
    but_one = itertools.combinations(faults, len(faults) - 1) if faults[1:] else ()
    rests = [Misreading("", ""), *map(composed, but_one)]
    for rest in rests if _keeps_the_places(whole.edit(case), case) else ():
        if (spared := rest.edit(case)) and _keeps_the_places(spared, case):
            yield whole, rest, spared


def _layers_of(case: Case) -> Iterator[Layer]:
    for index, block in enumerate(case.model.blocks):
        if isinstance(block, Attention) and block.second_queries is not None:
            yield from ((index, "first"), (index, "second"))
        elif block.initial:
            yield index, ""


def _keeps_the_places(edited: Case | None, case: Case) -> bool:
    def places(of: Case) -> list[object]:
        blocks = ((type(block), given) for _, block, given in of.model.walk())
        return [*blocks, *map(type, of.script), *(infer.x.shape for infer in of.infers)]

    return edited is not None and places(edited) == places(case)


def _sparing(
    whole: Misreading, rest: Misreading, spared: Case, layers: Sequence[Layer]
) -> Misreading:
    blocks = {index for index, _ in layers} - {i for i, _ in {*_layers_of(spared)} - {*layers}}

    class Sparing(whole.reference):  # type: ignore[name-defined,misc]
        def __init__(self, case: Case, math: Exact, readings: Readings) -> None:
            super().__init__(case, math, readings)
            self._other: Reference = rest.reference(spared, math, readings)
            self._other_infers = iter(spared.infers)

        def run(self, step: object) -> Tensors:
            if isinstance(step, Infer):
                self._other_infer = next(self._other_infers)
            return super().run(step)  # type: ignore[no-any-return]

        def _read(self, name: str, shape: Shape) -> Array:
            is_initial = name not in self._written and int(name[1:]) in blocks
            return self._other._read(name, shape) if is_initial else super()._read(name, shape)

        def _block(
            self, index: int, inputs: list[Array], state: Tensors, infer: Infer
        ) -> tuple[Array, Tensors]:
            if index not in blocks:
                return super()._block(index, inputs, state, infer)  # type: ignore[no-any-return]
            self._other._written = self._written  # It says which cached positions are tokens.
            try:
                return self._other._block(index, inputs, state, self._other_infer)
            finally:
                self._other._written = {}

        def _attending(self, index: int, block: Attention, tokens: Array) -> Attending:
            usual = super()._attending(index, block, tokens)
            other = self._other._attending(index, spared.model.blocks[index], tokens)  # type: ignore[arg-type]

            class Mixed(type(usual)):  # type: ignore[misc]
                def _attended(self, layer: str, queries: Array, cache: Array) -> Array:
                    chosen = other if (index, layer) in layers else usual
                    return chosen._attended(layer, queries, cache)

            return Mixed(*attrs.astuple(usual, recurse=False))

    return attrs.evolve(whole, reference=Sparing)
