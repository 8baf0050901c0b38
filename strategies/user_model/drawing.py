"""The Hypothesis strategy for a user's model's scripts."""

import math
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np
from hypothesis import strategies as st

from seqfuzz.strategies.arrays import Array, Shape, fit
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.user_model.case import MOST_CALLS, Call, UserCase, longest, sizes_with
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Axis, Interface, Port, Role, Source

# For each input, the user's real values of one call after another.
Samples = Mapping[str, Sequence[Array]]

CALLS = (1, 1, 2, 2, 3, 4, 6, 12)
# How many numbers a case takes and returns, roughly at most. A decoder gives 50,000 for each token.
VOLUMES = (*[2**19] * 15, 2**22)
_STYLES = ("uniform", "uniform", "normal", "normal", "quiet", "wave", "edges", "constant", "zeros")


@st.composite
def user_cases(
    draw: st.DrawFn,
    source: Source,
    interface: Interface,
    relations: Sequence[Feature | None],
    samples: Samples,
) -> UserCase:
    relation = draw(st.sampled_from(relations))
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    style, real = draw(st.sampled_from(_STYLES)), draw(st.integers(0, 3)) > 0
    start = int(random.integers(max(map(len, samples.values()), default=1)))
    room = min((port.high + 1 for port in interface.having(Role.POSITIONS)), default=np.inf)
    script: list[Call] = []
    steps, volume = 0, draw(st.sampled_from(VOLUMES))
    for index in range(draw(st.sampled_from(CALLS))):
        sizes = {name: _size(draw, axis) for name, axis in interface.axes.items()}
        if several := {F.STREAMING: interface.time, F.INDEPENDENT_ROWS: interface.batch}.get(
            relation or F.REPEATED
        ):
            axis = interface.axes[several]
            sizes[several] = min(axis.high, max(sizes[several], 2 * axis.low))
        if volume <= 0 and index > 1:
            break
        while interface.time and _volume(interface, sizes) > volume / 2:
            if sizes[interface.time] // 2 < 2 * interface.axes[interface.time].low:
                break
            sizes[interface.time] //= 2
        volume -= _volume(interface, sizes)
        taken = sizes_with(interface, sizes)[TOTAL]
        restart = bool(script) and interface.is_stateful
        restart = restart and (draw(st.integers(0, 5)) == 0 or steps + taken > room)
        if script and not restart:
            sizes |= {n: script[-1].sizes[n] for n, axis in interface.axes.items() if axis.steady}
        steps = taken if restart else steps + taken
        given = {n: calls[(start + index) % len(calls)] for n, calls in samples.items() if real}
        call = drawn_call(interface, sizes, random, style, given)
        if (restart or not script) and draw(st.integers(0, 3)) == 0:
            call = attrs.evolve(call, states=_states(interface, sizes, random, given))
        script.append(attrs.evolve(call, restart=restart))
    return UserCase(source, interface, tuple(script), relation)


def first_case(source: Source, interface: Interface, samples: Samples) -> UserCase:
    """The user's data as it is, as far as it fits. Without any, two small calls."""
    random, script = np.random.default_rng(0), []
    for index in range(min(MOST_CALLS, max(map(len, samples.values()), default=2))):
        given = {name: calls[index % len(calls)] for name, calls in samples.items()}
        found = {
            dim: size
            for port in interface.drawn
            for dim, size in zip(port.shape, np.shape(given.get(port.name, 0)), strict=False)
        }
        sizes = {n: min(a.high, max(a.low, found.get(n, 2))) for n, a in interface.axes.items()}
        call = drawn_call(interface, sizes, random, given=given)
        exact = {
            n: given[n] for n, v in call.inputs.items() if n in given and given[n].shape == v.shape
        }
        states = _states(interface, sizes, random, given) or {}
        states = {name: values for name, values in states.items() if name in given and not index}
        script.append(Call(sizes, call.inputs | exact, states=states or None))
    return UserCase(source, interface, tuple(script))


def drawn_call(
    interface: Interface,
    sizes: dict[str, int],
    random: np.random.Generator,
    style: str = "uniform",
    given: Mapping[str, Array] | None = None,
) -> Call:
    """`given` values are cropped or repeated to fit, in place of drawn ones."""
    full, inputs = sizes_with(interface, sizes), {}
    for port in interface.drawn:
        shape = port.shape_at(full) or (1,)
        if port.role is Role.LENGTHS:
            values = random.integers(1, longest(port, full), shape, endpoint=True)
        elif port.role is Role.MASK:
            values = _mask(interface, port, shape, random)
        elif given and port.name in given:
            values = _window(given[port.name], shape, random)
        else:
            values = _values(port, shape, random, style)
        inputs[port.name] = np.asarray(values).astype(port.dtype).astype(np.float64)
    return Call(sizes, inputs)


def _volume(interface: Interface, sizes: dict[str, int]) -> int:
    ports = (*interface.drawn, *interface.outputs)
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


def _mask(interface: Interface, port: Port, shape: Shape, random: np.random.Generator) -> Array:
    """Padded on the right, if at all. Runtimes may differ on a row that sees nothing."""
    axis = next((a for a in map(port.axis, (TOTAL, interface.time)) if a is not None), -1)
    rows = list(shape)
    rows[axis] = 1
    kept = random.integers(1, shape[axis], rows, endpoint=True)
    return np.asarray(np.indices(shape)[axis] < (kept if random.random() < 0.3 else shape[axis]))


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
