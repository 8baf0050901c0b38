"""What a case should return at each step, in float64 and independently of every runtime."""

import itertools
from collections.abc import Callable, Iterator
from enum import Enum, auto

import numpy as np

from seqfuzz.oracles.reference import convolution, linear_attention, selective_scan, state_space  # noqa: F401 - they register
from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.attention import Attending
from seqfuzz.oracles.reference.cells import Direction
from seqfuzz.oracles.reference.feedforward import transform
from seqfuzz.oracles.reference.integer_lstm import IntegerDirection, IntegerWeights, input_grid
from seqfuzz.oracles.reference.mixing import flattened, mix
from seqfuzz.strategies.arrays import Array, Shape
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.protocol.block import Feedforward, Mixer
from seqfuzz.strategies.blocks.recurrent import Recurrent, Weights
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.data.case import OUTPUT, Case, final
from seqfuzz.strategies.data.script import Infer, Query, Reset, ResetAll, Set, Step, Trim
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

Tensors = dict[str, Array]
_TOKENS = "tokens of "  # Beside a padded cache, which of its positions are tokens.


class Reading(Enum):
    """A fair second reading of a spec. A runtime may follow either, consistently."""

    EMPTY_ROW_IS_ZERO = auto()  # A row of length 0 ends with zero state, not its initial one.
    CLIP_CELL = auto()  # `clip` also bounds the cell on its way into the output activation.
    REPEATS_STATE = auto()  # Padding before a row's first step repeats its initial h, not zero.
    LATE_INITIALISER = auto()  # A state reads zero, or empty, until its initialiser has run.


Readings = frozenset[Reading]

_ARISES_WITH = {
    Reading.EMPTY_ROW_IS_ZERO: [{F.ZERO_LENGTH}, {F.ZERO_TIME}],
    Reading.CLIP_CELL: [{F.CLIP, F.LSTM}],
    Reading.REPEATS_STATE: [{F.REPEAT_PADDING, F.INITIAL_STATE}, {F.REPEAT_PADDING, F.STATEFUL}],
    Reading.LATE_INITIALISER: [{F.QUERY, F.INITIAL_STATE}, {F.QUERY, F.GROW}],
}


def possible_readings(case: Case) -> Iterator[Readings]:
    """Each combination of the readings that matter for this case, the plain one first."""
    features = features_of(case)
    relevant = [r for r, sets in _ARISES_WITH.items() if any(s <= features for s in sets)]
    for count in range(len(relevant) + 1):
        yield from map(frozenset, itertools.combinations(relevant, count))


class Reference:
    """Runs a script one step at a time. Results have the arithmetic's leading axis of runs."""

    def __init__(self, case: Case, math: Exact, readings: Readings = frozenset()) -> None:
        self._case, self._math, self._readings = case, math, readings
        self._states = case.model.states
        self._written: Tensors = {}  # States that have left their initial value.

    def run(self, step: Step) -> Tensors:
        """A quantised model's results are its integers. A misuse returns and changes nothing."""
        results = self._run(step)
        if quantisation := self._case.model.quantisation:
            for name, values in results.items():
                grid = quantisation.of(name)[0]
                results[name] = np.round(values / grid.scale, 6) + grid.zero_point
        return results

    def _run(self, step: Step) -> Tensors:
        match step:
            case Infer():
                with np.errstate(all="ignore"):  # Overflow makes a case inconclusive, later.
                    return self._infer(step)
            case Query():
                return {name: self._query(name) for name in self._states}
            case Set(state, value):
                self._written.pop(_TOKENS + state, None)
                self._written[state] = self._given(state, value)
            case Reset(state):
                self._written.pop(state, None)
                self._written.pop(_TOKENS + state, None)
            case Trim(count):
                cut = self._written.keys() & {cache.name for cache in self._case.model.caches}
                self._written |= {name: self._written[name][:, :-count] for name in cut}
            case ResetAll():
                self._written.clear()
        return {}

    def _for_each_run(self, values: Array) -> Array:
        return values[None].repeat(self._math.runs, axis=0)

    def _given(self, name: str, values: Array) -> Array:
        quantisation = self._case.model.quantisation
        return self._for_each_run(quantisation.snap(name, values) if quantisation else values)

    def _query(self, name: str) -> Array:
        shape = self._states[name].shape
        if name not in self._written and Reading.LATE_INITIALISER in self._readings:
            empty = (0, *shape[1:])
            return self._for_each_run(np.zeros(empty if self._states[name].block.grows else shape))
        held, block = self._read(name, shape), self._states[name].block
        if not isinstance(block, Attention):
            return held
        stored = Attending(block, self._math, name, np.ones(0)).stored(held)
        return np.concatenate([*map(flattened, stored)], axis=-1)

    def _read(self, name: str, shape: Shape) -> Array:
        if name in self._written:
            return self._written[name]
        given = self._states[name].given
        return self._for_each_run(np.zeros(shape) if given is None else given)

    def _infer(self, infer: Infer) -> Tensors:
        flow = self._given("x", infer.x)
        written: Tensors = {}
        inputs: list[Array] = []
        for index, block in enumerate(self._case.model.blocks):
            inputs.append(flow)
            shapes = block.state_shapes(flow.shape[1:])
            state = {name: self._read(f"{name}{index}", shapes[name]) for name in shapes}
            flow, state = self._block(index, inputs, state, infer)
            written |= {f"{name}{index}": values for name, values in state.items()}
        if F.STATEFUL in self._case.options:
            self._written = written
        results = {OUTPUT: flow} | {final(name): values for name, values in written.items()}
        return {name: results[name] for name in self._case.outputs}

    def _block(
        self, index: int, inputs: list[Array], state: Tensors, infer: Infer
    ) -> tuple[Array, Tensors]:
        """Its output and its next state. `inputs` has each block's up to this one."""
        block, x = self._case.model.blocks[index], inputs[index]
        if isinstance(block, Memory):
            return self._memory(index, block, x, state)
        if isinstance(block, Recurrent):
            return self._recurrent(index, block, x, state, infer.valid)
        if isinstance(block, Attention):
            return self._attention(index, block, x, state, infer)
        if isinstance(block, Mixer):
            return self._mixer(index, block, x, state)
        if isinstance(block, Residual):
            return self._math.add(index, x, inputs[index - block.span]), state
        if isinstance(block, Feedforward):
            return transform(block, self._math, index, x), state
        raise NotImplementedError(f"{type(block).__name__} has no reference")

    def _memory(self, index: int, block: Memory, x: Array, state: Tensors) -> tuple[Array, Tensors]:
        if block.topology is Topology.DELAY:
            return state["m"], {"m": x}
        if block.topology is Topology.GROW:
            rows = self._math.weigh((index, "rows"), np.ones(1), np.moveaxis(state["m"], 1, -1))
            grown = np.concatenate([state["m"], x], axis=1)
            return self._math.add(index, rows[:, None], x), {"m": grown}
        total = self._math.add(index, state["m"], x)
        return total, {"m": total}

    def _mixer(self, index: int, block: Mixer, x: Array, state: Tensors) -> tuple[Array, Tensors]:
        [(name, held)] = state.items()
        y, held = mix(block, self._math, index, x, held)
        return y, {name: held}

    def _attention(
        self, index: int, block: Attention, x: Array, state: Tensors, infer: Infer
    ) -> tuple[Array, Tensors]:
        past, mask = state["k"], infer.attention_mask
        tokens = self._written.get(f"{_TOKENS}k{index}", np.ones(past.shape[1:3], bool))
        rows = np.arange(x.shape[2]) if infer.beams is None else infer.beams.astype(int)
        rows %= past.shape[2]  # A faulty model that missed a reset may hold fewer.
        past, tokens = past[:, :, rows], tokens[:, rows]
        tokens = np.concatenate(
            [tokens, np.ones(x.shape[1:3], bool) if mask is None else mask != 0]
        )
        y, cache = self._attending(index, block, tokens).run(x, past)
        return y, {"k": cache} | ({} if mask is None else {f"{_TOKENS}k": tokens})

    def _attending(self, index: int, block: Attention, tokens: Array) -> Attending:
        return Attending(block, self._math, index, tokens, F.PADDED_QUERIES in self._case.options)

    def _recurrent(
        self, index: int, layer: Recurrent, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        outputs, finals = [], []
        self._math.expect(x)
        for side, weights in enumerate(layer.directions):
            direction = self._direction(layer, weights, (index, side))
            order = -1 if layer.forward is None or side == 1 else 1
            start = {name: values[:, side] for name, values in state.items()}
            y, end = self._scan(direction, x[:, ::order], start, valid[::order])
            outputs.append(y[:, ::order])
            finals.append(end)
        state = {name: np.stack([end[name] for end in finals], axis=1) for name in state}
        return np.concatenate(outputs, axis=-1), state

    def _direction(
        self, layer: Recurrent, weights: Weights, site: tuple[int, int]
    ) -> Direction | IntegerDirection:
        if quantisation := self._case.model.quantisation:
            integers = IntegerWeights.of(weights, input_grid(quantisation, site[0]))
            return IntegerDirection(layer, integers, quantisation, self._math, site)
        return Direction(layer, weights, self._math, site, Reading.CLIP_CELL in self._readings)

    def _scan(
        self, direction: Direction | IntegerDirection, x: Array, state: Tensors, valid: Array
    ) -> tuple[Array, Tensors]:
        """A step that does not count keeps the state, and outputs padding or the last output."""
        y = np.zeros((*x.shape[:-1], direction.layer.output_size))
        repeat = F.REPEAT_PADDING in self._case.options
        padding: Array | int = -1 if F.NEGATIVE_PADDING in self._case.options else 0
        if Reading.REPEATS_STATE in self._readings:
            padding = state["h"]
        for time, is_whole in enumerate(map(all, valid.tolist())):
            new = direction.step(x[:, time], state)
            if is_whole:
                state, y[:, time] = new, new["h"]
                continue
            counts = valid[time, :, None]
            state = {name: np.where(counts, new[name], state[name]) for name in state}
            y[:, time] = np.where(counts, new["h"], y[:, time - 1] if repeat and time else padding)
        if Reading.EMPTY_ROW_IS_ZERO in self._readings:
            ran = valid.any(axis=0, keepdims=True).T
            state = {name: np.where(ran, values, 0) for name, values in state.items()}
        return y, state


ReferenceMaker = Callable[[Case, Exact, Readings], Reference]
