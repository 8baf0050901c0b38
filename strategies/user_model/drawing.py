"""The Hypothesis strategy for a user's model's scripts."""

import math
from collections.abc import Callable, Container, Mapping, Sequence

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arrays import Array, Shape, fit
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.user_model.case import Call, UserCase, longest, sizes_with
from seqfuzz.strategies.user_model.feeds import tokens_in
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Axis, Interface, Port, Role
from seqfuzz.strategies.user_model.moves import Move, obstacles

# For each input, the user's real values of one call after another.
Samples = Mapping[str, Sequence[Array]]

CALLS = (1, 1, 2, 2, 3, 4, 6, 12)
DECODING_CALLS = (2, 3, 4, 6, 8, 12, 20)
LONG_CALLS, FIRST_CALLS = 300, 256
# How many numbers a case takes and returns, roughly at most. A decoder gives 50,000 for each token.
VOLUMES = (*[2**19] * 15, 2**22)
SERVING_VOLUME, LONG_VOLUME = 2**21, 2**24
_ODDS = {**dict.fromkeys(Move, 0.3), Move.CHUNK: 0.5, Move.LONG: 0.02}
_STYLES = ("uniform", "uniform", "normal", "normal", "quiet", "wave", "edges", "constant", "zeros")
# What would make a relation's second pass another function than its first.
_EXCLUDED = {
    F.STREAMING: {Move.LEFT, Move.RIGHT},
    F.INDEPENDENT_ROWS: {Move.REORDER},
    F.REORDERED: {Move.REORDER},
}


@st.composite
def user_cases(
    draw: st.DrawFn,
    like: UserCase,
    relations: Sequence[Feature | None],
    samples: Samples,
    only: Move | None = None,
) -> UserCase:
    """Cases of the same models as `like`. With `only`, they make that move and no other."""
    relation = draw(st.sampled_from(relations))
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    style = "uniform" if only else draw(st.sampled_from(_STYLES))
    possible = [move for move, why in obstacles(*like.sides).items() if not why]
    moves = {only} if only else {move for move in possible if random.random() < _ODDS[move]}
    if relation is F.PADDING and moves.isdisjoint(pads := (Move.LEFT, Move.RIGHT)):
        moves.add(draw(st.sampled_from([move for move in pads if move in possible])))
    moves |= {Move.RESET} if relation is F.FRESH_RESET else set()
    moves -= _EXCLUDED.get(relation or F.REPEATED, set())
    real = samples if draw(st.integers(0, 3)) > 0 else {}
    script = _Script(draw, attrs.evolve(like, relation=relation), moves, random, style, real)
    return attrs.evolve(like, script=script.drawn(), relation=relation)


@attrs.define(eq=False)
class _Script:
    draw: st.DrawFn
    case: UserCase
    moves: set[Move]
    random: np.random.Generator
    style: str
    samples: Samples
    _calls: list[Call] = attrs.field(factory=list)
    _length: int = 0  # Of the stream.
    _trimmable: int = 0  # Its last positions, which no row has padding in.

    def drawn(self) -> tuple[Call, ...]:
        interface, is_long = self.case.interface, Move.LONG in self.moves
        count = self.draw(st.sampled_from(DECODING_CALLS if interface.decodes else CALLS))
        volume = self.draw(st.sampled_from(VOLUMES))
        least = 4 if self.moves or self.case.relation is F.REORDERED else 2
        if is_long:
            count, volume = LONG_CALLS, LONG_VOLUME
        elif least > 2 and interface.is_stateful:
            count, volume = max(count, least), max(volume, SERVING_VOLUME)
        start = int(self.random.integers(max(map(len, self.samples.values()), default=1)))
        for index in range(count):
            is_full = is_long and self._length >= min(s.longest_stream for s in self.case.sides)
            if is_full or (volume <= 0 and index >= least):
                break
            given = {n: calls[(start + index) % len(calls)] for n, calls in self.samples.items()}
            resets = Move.RESET in self.moves and (index == 2 or self.random.random() < 2 / count)
            self._add(given, volume, restart=resets and index > 0)
            volume -= _volume(
                interface, self._calls[-1].sizes, self._calls[-1].restart or not index
            )
        return tuple(self._calls)

    def _add(self, given: Mapping[str, Array], volume: int, restart: bool) -> None:
        interface, random = self.case.interface, self.random
        first = restart or not self._calls or not interface.is_stateful
        sizes, trim = self._sizes(first, volume), 0
        if Move.TRIM in self.moves and not first and self._trimmable and random.random() < 0.6:
            trim = int(random.integers(1, min(4, self._trimmable), endpoint=True))
        room = min(side.longest_stream for side in self.case.sides)
        if not first and self._length - trim + sizes_with(interface, sizes)[TOTAL] > room:
            return self._add(given, volume, restart=True)
        sides = {move for move in self.moves if first or not interface.decodes}
        sides -= set() if first else {Move.LEFT}
        call = drawn_call(interface, sizes, random, self.style, given, first, sides)
        if first and (Move.REORDER in self.moves or self.case.relation is F.REORDERED):
            call = attrs.evolve(call, inputs=call.inputs | _alike_context(interface, call))
        # A source's states may have another layout.
        if first and not self.case.against and self.draw(st.integers(0, 3)) == 0:
            call = attrs.evolve(call, states=_states(interface, sizes, random, given))
        beams = () if first or Move.REORDER not in self.moves else self._beams(sizes)
        self._calls.append(attrs.evolve(call, restart=restart, trim=trim, beams=beams))
        tokens = tokens_in(interface, call)
        self._length = (0 if first else self._length - trim) + tokens.shape[1]
        if first or not tokens.all():
            self._trimmable = max(0, int(np.cumprod(np.flip(tokens.all(axis=0))).sum()) - 1)
        else:
            self._trimmable += tokens.shape[1] - trim
        return None

    def _sizes(self, first: bool, volume: int) -> dict[str, int]:
        interface, relation, is_long = (
            self.case.interface,
            self.case.relation,
            Move.LONG in self.moves,
        )
        axes, time, batch = interface.axes, interface.time, interface.batch
        if is_long and not first:  # Hypothesis has no room for hundreds of choices.
            sizes = {name: axis.low for name, axis in axes.items()}
        else:
            sizes = {name: _size(self.draw, axis) for name, axis in axes.items()}
        padded = not self.moves.isdisjoint((Move.LEFT, Move.RIGHT))
        rowwise = Move.REORDER in self.moves or relation in (F.INDEPENDENT_ROWS, F.REORDERED)
        if batch and is_long:
            sizes[batch] = axes[batch].low
        elif batch and first and self._calls and sizes[batch] == self._calls[-1].sizes[batch]:
            sizes[batch] = sizes[batch] + 1 if sizes[batch] < axes[batch].high else axes[batch].low
        context = (d for port in interface.having(Role.MASK) if padded for d in port.shape[-1:])
        several = {*context, batch * rowwise, time * (padded or relation is F.STREAMING)}
        for name in (name for name in axes if name in several):
            sizes[name] = min(axes[name].high, max(sizes[name], 2 * axes[name].low))
        if not first:
            sizes |= {n: self._calls[-1].sizes[n] for n, axis in axes.items() if axis.steady}
        if not time:
            return sizes
        chunks = first or all(side.takes_chunks(sizes) for side in self.case.sides)
        if not first and interface.decodes:
            wanted = Move.CHUNK in self.moves and not is_long and self.random.random() < 0.5
            sizes[time] = min(axes[time].high, max(sizes[time], 2 * axes[time].low))
            chunks = chunks and wanted
        room = min(side.longest_stream for side in self.case.sides)
        sizes[time] = int(max(axes[time].low, min(sizes[time], room))) if chunks else axes[time].low
        while _volume(interface, sizes) > volume / 2 and sizes[time] // 2 >= 2 * axes[time].low:
            sizes[time] //= 2
        return sizes

    def _beams(self, sizes: dict[str, int]) -> tuple[int, ...]:
        """Mostly a permutation that moves each row. A search also drops and doubles rows."""
        rows = sizes[self.case.interface.batch]
        if self.random.random() < 0.25:
            return tuple(self.random.integers(rows, size=rows).tolist())
        order = self.random.permutation(rows)
        return tuple(np.roll(order, 1)[np.argsort(order)].tolist())


def _alike_context(interface: Interface, call: Call) -> dict[str, Array]:
    """Beams belong to one request, so an encoder's output is not reordered with them."""
    ports = ((port.name, port.axis(interface.batch)) for port in interface.drawn if port.steady)
    rows = [0] * call.sizes[interface.batch]
    return {name: call.inputs[name].take(rows, axis) for name, axis in ports if axis is not None}


def first_case(like: UserCase, samples: Samples) -> UserCase:
    """The user's data as it is, as far as it fits. Without any, two small calls."""
    interface, random, script = like.interface, np.random.default_rng(0), []
    for index in range(min(FIRST_CALLS, max(map(len, samples.values()), default=2))):
        given = {name: calls[index % len(calls)] for name, calls in samples.items()}
        found = {
            dim: size
            for port in interface.drawn
            for dim, size in zip(port.shape, np.shape(given.get(port.name, 0)), strict=False)
        }
        sizes = {n: min(a.high, max(a.low, found.get(n, 2))) for n, a in interface.axes.items()}
        if index and not all(side.takes_chunks(sizes) for side in like.sides):
            sizes[interface.time] = interface.axes[interface.time].low
        call = drawn_call(interface, sizes, random, given=given, first=not index)
        exact = {
            n: given[n] for n, v in call.inputs.items() if n in given and given[n].shape == v.shape
        }
        states = _states(interface, sizes, random, given) or {}
        states = {n: v for n, v in states.items() if n in given and not index and not like.against}
        script.append(Call(sizes, call.inputs | exact, states=states or None))
    return attrs.evolve(like, script=tuple(script))


def drawn_call(
    interface: Interface,
    sizes: dict[str, int],
    random: np.random.Generator,
    style: str = "uniform",
    given: Mapping[str, Array] | None = None,
    first: bool = True,
    moves: Container[Move] = (),
) -> Call:
    """`given` values are cropped or repeated to fit, in place of drawn ones."""
    full, inputs = sizes_with(interface, sizes), {}
    for port in (port for port in interface.drawn if first or not port.steady):
        shape = port.shape_at(full) or (1,)
        if port.role is Role.LENGTHS:
            most = longest(port, full)
            values = random.integers(min(max(1, int(port.low)), most), most, shape, endpoint=True)
        elif port.role is Role.MASK:
            values = _mask(interface, port, shape, random, moves)
        elif given and port.name in given:
            values = _window(given[port.name], shape, random)
        else:
            values = _values(port, shape, random, style)
        inputs[port.name] = np.asarray(values).astype(port.dtype).astype(np.float64)
    return Call(sizes, inputs)


def _volume(interface: Interface, sizes: dict[str, int], first: bool = True) -> int:
    ports = (p for p in (*interface.drawn, *interface.outputs) if first or not p.steady)
    dims = ([d if isinstance(d, int) else sizes.get(d, 1) for d in p.shape] for p in ports)
    return sum(map(math.prod, dims))


def _size(draw: st.DrawFn, axis: Axis) -> int:
    small = st.integers(axis.low, min(axis.high, axis.low + 3))
    return draw(st.one_of(st.just(axis.low), small, st.integers(axis.low, axis.high)))


def _values(port: Port, shape: Shape, random: np.random.Generator, style: str) -> Array:
    low, high = port.low, port.high
    if style == "edges":
        return np.asarray(random.choice([low, high], shape))
    if not port.is_float:
        drawn = random.integers(int(low), int(high), shape, endpoint=True)
        return np.full(shape, drawn.flat[0]) if style == "constant" else drawn
    middle, reach = (low + high) / 2, (high - low) / 2
    size = math.prod(shape)
    units: dict[str, Callable[[], Array]] = {
        "uniform": lambda: random.uniform(-1, 1, size),
        "normal": lambda: random.normal(0, 0.3, size),
        "quiet": lambda: random.normal(0, 0.01, size),
        "wave": lambda: (
            random.uniform(0, 1)
            * np.sin(np.arange(size) * random.uniform(0.01, 1) + random.uniform(0, 6))
        ),
        "constant": lambda: np.full(size, random.uniform(-1, 1)),
        "zeros": lambda: np.zeros(size),
    }
    return np.asarray(middle + reach * units[style]().clip(-1, 1)).reshape(shape)


def _mask(
    interface: Interface,
    port: Port,
    shape: Shape,
    random: np.random.Generator,
    moves: Container[Move],
) -> Array:
    """Each row keeps a token, and the first row has padding if it has room for any."""
    axis = interface.time_axis(port)
    steps, rows = shape[axis], list(shape)
    rows[axis] = 1
    spare = random.integers(0, steps, rows)
    spare.flat[0] = min(steps - 1, max(1, spare.flat[0]))
    left, right = Move.LEFT in moves and not port.steady, Move.RIGHT in moves
    before = random.integers(0, spare + 1) if left and right else spare * left
    at = np.indices(shape)[axis]
    return np.asarray((at >= before) & (at < steps - (spare - before) * right))


def _window(values: Array, shape: Shape, random: np.random.Generator) -> Array:
    """Only an axis that is cropped anyway is shifted, so that features keep their places."""
    for axis, (size, wanted) in enumerate(zip(values.shape, shape, strict=False)):
        if size > wanted:
            values = np.roll(values, -int(random.integers(size - wanted + 1)), axis)
    return fit(values, shape)


def _states(
    interface: Interface,
    sizes: dict[str, int],
    random: np.random.Generator,
    given: Mapping[str, Array],
) -> dict[str, Array] | None:
    full, states = sizes_with(interface, sizes), {}
    for port in interface.having(Role.STATE):
        if port.is_float and PAST not in port.shape:
            shape = port.shape_at(full) or (1,)
            values = given.get(port.name, _values(port, shape, random, "normal"))
            states[port.name] = fit(values, shape).astype(port.dtype).astype(np.float64)
    return states or None
