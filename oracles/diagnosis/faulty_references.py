"""References that each get one thing wrong on purpose, where no edit of the case can say it."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from seqfuzz.oracles.reference.cells import CellState, Direction
from seqfuzz.oracles.reference.integer_lstm import IntegerDirection
from seqfuzz.oracles.reference.interpreter import Reference, Tensors
from seqfuzz.oracles.reference.precision import precision_of
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.activations import Function
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Gate, Recurrent, Weights
from seqfuzz.strategies.data.case import OUTPUT
from seqfuzz.strategies.data.script import Infer, Reset, ResetAll, Set, Step

AnyDirection = Direction | IntegerDirection
FaultyReference = type[Reference]


def _is_backward(direction: AnyDirection) -> bool:
    return direction.layer.forward is None or direction.site[1] == 1


class PaddingOnlyInFirstLayer(Reference):
    def _recurrent(
        self, index: int, layer: Recurrent, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        later = any(isinstance(block, Recurrent) for block in self._case.model.blocks[:index])
        return super()._recurrent(index, layer, x, state, valid | later)


class PaddingRunAsZeros(Reference):
    def _infer(self, infer: Infer) -> Tensors:
        return super()._infer(Infer(infer.x * infer.valid[..., None]))


class PaddingMovesState(Reference):
    def _scan(
        self, direction: AnyDirection, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        y, state = super()._scan(direction, x, state, np.ones_like(valid))
        return np.where(valid[..., None], y, 0), state


class BackwardZeroedByForwardMask(Reference):
    def _scan(
        self, direction: AnyDirection, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        y, state = super()._scan(direction, x, state, valid)
        if not _is_backward(direction):
            return y, state
        for time in range(1, len(valid)):
            y[:, time] = np.where(valid[time, :, None], y[:, time], y[:, time - 1])
        return np.where(valid[::-1, :, None], y, 0), state


class BackwardRunsForwards(Reference):
    def _scan(
        self, direction: AnyDirection, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        order = -1 if _is_backward(direction) else 1
        y, state = super()._scan(direction, x[:, ::order], state, valid[::order])
        return y[:, ::order], state


class BackwardOutputReversed(Reference):
    def _scan(
        self, direction: AnyDirection, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        y, state = super()._scan(direction, x, state, valid)
        return y[:, ::-1] if _is_backward(direction) else y, state


class DirectionsJoinedBackwardFirst(Reference):
    def _recurrent(
        self, index: int, layer: Recurrent, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        y, state = super()._recurrent(index, layer, x, state, valid)
        return np.roll(y, layer.output_size, axis=-1), state


class OutputOneStepLate(Reference):
    def _scan(
        self, direction: AnyDirection, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        y, end = super()._scan(direction, x, state, valid)
        return np.concatenate([state["h"][:, None], y], axis=1)[:, :-1], end


class StateNotCarried(Reference):
    def _infer(self, infer: Infer) -> Tensors:
        before = self._written
        results = super()._infer(infer)
        self._written = before
        return results


class StateReturnedAsGiven(Reference):
    def _block(
        self, index: int, inputs: list[Array], state: Tensors, infer: Infer
    ) -> tuple[Array, Tensors]:
        return super()._block(index, inputs, state, infer)[0], state


class StartsFromZero(Reference):
    _is_inferring = False

    def _infer(self, infer: Infer) -> Tensors:
        self._is_inferring = True
        results = super()._infer(infer)
        self._is_inferring = False
        return results

    def _read(self, name: str, shape: Shape) -> Array:
        held = super()._read(name, shape)
        return np.zeros_like(held) if self._is_inferring else held


class StateOneInferenceLate(Reference):
    _pending: Tensors | None = None

    def _infer(self, infer: Infer) -> Tensors:
        before = self._written
        results = super()._infer(infer)
        self._written, self._pending = self._pending or before, self._written
        return results


class AssignedBeforeRead(Reference):
    def _memory(self, index: int, block: Memory, x: Array, state: Tensors) -> tuple[Array, Tensors]:
        if block.topology is Topology.DELAY:
            return x, {"m": x}
        return super()._memory(index, block, x, state)


class ResetToZero(Reference):
    def _run(self, step: Step) -> Tensors:
        if not isinstance(step, Reset | ResetAll):
            return super()._run(step)
        for name in [step.state] if isinstance(step, Reset) else self._states:
            super()._run(Set(name, np.zeros(self._states[name].shape)))
        return {}


class SequenceIsZero(Reference):
    def run(self, step: Step) -> Tensors:
        results = super().run(step)
        return {name: np.zeros_like(v) if name == OUTPUT else v for name, v in results.items()}


def skipping(*kinds: type) -> FaultyReference:
    class Skipping(Reference):
        def _run(self, step: Step) -> Tensors:
            return {} if isinstance(step, kinds) else super()._run(step)

    return Skipping


def with_results(change: Callable[[Array], Array]) -> FaultyReference:
    class Changed(Reference):
        def run(self, step: Step) -> Tensors:
            with np.errstate(all="ignore"):  # Other results than the wrong one may be infinite.
                return {name: change(values) for name, values in super().run(step).items()}

    return Changed


def _exchanged(usual: AnyDirection, kind: type[Direction]) -> AnyDirection:
    if not isinstance(usual, Direction):
        return usual
    both: type[Direction] = joined(kind, type(usual))
    return both(*attrs.astuple(usual, recurse=False))


def joined(*kinds: type) -> Any:
    """A class that gets wrong all that these do. Each of them calls the next through super()."""
    return _joined(kinds)


@functools.lru_cache(maxsize=256)
def _joined(kinds: tuple[type, ...]) -> type:
    distinct = dict.fromkeys(kinds)
    bases = tuple(k for k in distinct if not any(o is not k and issubclass(o, k) for o in distinct))
    return bases[0] if len(bases) == 1 else type("Joined", bases, {})


def _with_cells(kind: type[Direction]) -> FaultyReference:
    class WithCells(Reference):
        def _direction(
            self, layer: Recurrent, weights: Weights, site: tuple[int, int]
        ) -> AnyDirection:
            return _exchanged(super()._direction(layer, weights, site), kind)

    return WithCells


def _with_activations(change: Callable[[str, Array], Array]) -> FaultyReference:
    """`change` gets the result of each activation, with the name of its gate, or "cell"."""

    class Changed(Direction):
        def _activate(self, name: str, slot: int, total: Array, clip: bool = True) -> Array:
            return change(name, super()._activate(name, slot, total, clip))

    return _with_cells(Changed)


def left_out(part: str) -> FaultyReference:
    """The gate, or the activated cell, is 1."""
    return _with_activations(lambda name, v: np.ones_like(v) if name == part else v)


class _CandidateForCell(Direction):
    def _cell_output(self, c: Array, candidate: Array) -> Array:
        return candidate


class _CandidateSkipsZeroInput(Direction):
    def _gates(self, x: Array, h: Array) -> dict[Gate, Array]:
        kept = h * x.any(axis=(-2, -1), keepdims=True)
        return super()._gates(x, h) | {Gate.CANDIDATE: super()._gates(x, kept)[Gate.CANDIDATE]}


CANDIDATE_FOR_CELL = _with_cells(_CandidateForCell)
CANDIDATE_SKIPS_ZERO_INPUT = _with_cells(_CandidateSkipsZeroInput)
UPDATE_GATE_INVERTED = _with_activations(lambda name, v: 1 - v if name == Gate.UPDATE else v)


def peephole_after_clip(late: Gate) -> FaultyReference:
    class Late(Direction):
        def _peeping(self, gate: Gate, total: Array, peeped: Array) -> Array:
            if gate is not late or (bound := self.layer.clip) is None:
                return super()._peeping(gate, total, peeped)
            clipped = self.math.bounded(total, -bound, bound)
            total = self.math.add((self.site, gate, "peephole"), clipped, peeped)
            return self._activate(gate, 0, total, clip=False)

    return _with_cells(Late)


def cell_clipped(bound: float) -> FaultyReference:
    class Clipped(Direction):
        def step(self, x: Array, state: CellState) -> CellState:
            new = super().step(x, state)
            return new | ({"c": np.clip(new["c"], -bound, bound)} if "c" in new else {})

        def _activate(self, name: str, slot: int, total: Array, clip: bool = True) -> Array:
            total = np.clip(total, -bound, bound) if name == "cell" else total
            return super()._activate(name, slot, total, clip)

    return _with_cells(Clipped)


def _changed_function(function: Function, change: Callable[[Array], Array]) -> type[Direction]:
    class Changed(Direction):
        def _activate(self, name: str, slot: int, total: Array, clip: bool = True) -> Array:
            result = super()._activate(name, slot, total, clip)
            chosen = self.layer.activations(self.weights)[slot].function
            return change(result) if chosen is function else result

    return Changed


@functools.lru_cache(maxsize=64)
def capped(function: Function, bound: float) -> FaultyReference:
    return _with_cells(_changed_function(function, lambda result: np.minimum(result, bound)))


@functools.cache
def _softplus_overflowing(limit: float) -> type[Direction]:
    return _changed_function(Function.SOFTPLUS, lambda v: np.where(v > limit, np.inf, v))


class SoftplusOverflows(Reference):
    def _direction(self, layer: Recurrent, weights: Weights, site: tuple[int, int]) -> AnyDirection:
        overflowing = _softplus_overflowing(np.log(precision_of(self._case).largest))
        return _exchanged(super()._direction(layer, weights, site), overflowing)
