"""From a model's description and the user's hints to its interface."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from seqfuzz.fuzz.check.interface.axes import LARGEST_OTHER, Sizes, settle_axes
from seqfuzz.fuzz.check.interface.hints import Hints
from seqfuzz.fuzz.check.interface.naming import ports_of
from seqfuzz.fuzz.check.interface.questions import ask
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.user_model.hosts import Host
from seqfuzz.oracles.user_model.levels import compression_of
from seqfuzz.oracles.user_model.passes import write_passes, write_states
from seqfuzz.oracles.user_model.program import Code, Names
from seqfuzz.strategies.arrays import MAX_ELEMENTS, Array, Shape
from seqfuzz.strategies.text import one_line
from seqfuzz.strategies.user_model.case import UserCase, sizes_with
from seqfuzz.strategies.user_model.drawing import Samples, drawn_call
from seqfuzz.strategies.user_model.feeds import all_feeds, initial_states
from seqfuzz.strategies.user_model.interface import (
    PAST,
    TOTAL,
    Axis,
    Format,
    Interface,
    Port,
    Role,
    Rounding,
)

LARGEST_TABLE, LEAST_VOCABULARY = 2**22, 5000
MOST_SAMPLES = 2**16  # Calls, in an array of --inputs.


@attrs.frozen(eq=False)
class Understood:
    interface: Interface
    random: tuple[str, ...]  # What makes its results vary.
    samples: Samples
    sizes: Sizes  # Of a call that it takes.


def first_reading(description: Mapping[str, Any], hints: Hints) -> Interface:
    """Enough to load the model. Its axes and tables are still to be found."""
    inputs, outputs = ports_of(description, hints)
    dims = (dim for port in inputs for dim in port.shape)
    variables = tuple(description.get("variables", ()))
    counted = {port["name"] for port in description["inputs"] if port.get("counted")}
    return Interface(
        tuple(inputs),
        tuple(outputs),
        axes={dim: Axis(2, 2) for dim in dims if isinstance(dim, str) and dim not in (PAST, TOTAL)},
        holds_state=bool(variables or description.get("holds_state")),
        variables=variables,
        rounding=Rounding(description["rounding"]),
        compression=compression_of(
            description.get("stored", ()), bool(description.get("quantises"))
        ),
        resets=bool(description.get("resets")),
        room=description.get("room", 0),
        pads_left=not any(port.role is Role.MASK and port.name in counted for port in inputs),
        skips_padding=True,
    )


def understand(primary: Host, description: Mapping[str, Any], hints: Hints) -> Understood:
    """The primary route has the first reading loaded."""
    trials, interface = _Trials(primary), primary.loading.interface
    samples = {
        port.name: _calls_in(port, hints.data[port.name])
        for port in interface.inputs
        if port.name in hints.data
    }
    random, ranges = tuple(description.get("random", ())), description.get("ranges", {})
    interface, sizes = settle_axes(interface, hints, ranges, trials.attempt)
    # The other formats list their variables and their random operators.
    listing = (Format.ONNX, Format.OPENVINO, Format.HUGGING_FACE)
    if primary.loading.source.format not in listing and not random:
        holds_state, varies = trials.hidden_ways(interface, sizes)
        if varies:
            random = ("something that differs from run to run",)
            outputs = tuple(attrs.evolve(port, random=True) for port in interface.outputs)
            interface = attrs.evolve(interface, outputs=outputs)
        elif holds_state and not interface.holds_state:
            holding = attrs.evolve(primary.loading.interface, holds_state=True)
            interface, sizes = settle_axes(holding, hints, ranges, trials.attempt)
    for port in interface.inputs:
        if port.high < port.low:
            interface = interface.with_input(trials.with_table(interface, sizes, port))
    _refuse_absurd(interface)
    interface = _with_logits(trials.with_growing(interface, sizes))
    if masks := [port.bound for port in interface.having(Role.MASK) if isinstance(port.bound, int)]:
        interface = attrs.evolve(interface, room=interface.room or max(masks))
    if hints.axis:
        # Time is left out, since a case takes fewer steps where the results would be large.
        largest = {n: a.low if n == interface.time else a.high for n, a in interface.axes.items()}
        for port in interface.outputs:
            dims = (dim if isinstance(dim, int) else largest.get(dim, 1) for dim in port.shape)
            _refuse_large(port.name, tuple(dims))
    return Understood(interface, random, samples, sizes)


def _with_logits(interface: Interface) -> Interface:
    """An output as wide as a large vocabulary has logits, whatever its name."""
    sizes = {
        port.high + 1 for port in interface.having(Role.TOKENS) if port.high >= LEAST_VOCABULARY
    }

    def has_logits(port: Port) -> bool:
        width = port.shape[-1] if port.shape and port.is_float else 0
        return width != 1 and bool(width) and (port.logits or width in sizes)

    outputs = (attrs.evolve(port, logits=has_logits(port)) for port in interface.outputs)
    return attrs.evolve(interface, outputs=tuple(outputs))


def example_of(hints: Hints) -> Interface:
    """For a factory that gives no example, the inputs as far as the hints tell them."""
    ports = []
    for name in {**hints.shape, **hints.data}:
        data, role = hints.data.get(name), hints.role.get(name, Role.VALUES)
        dims = hints.shape.get(name) or (() if data is None else data.shape)
        shape = tuple(dim if isinstance(dim, int) else 2 for dim in dims)
        dtype = "float32" if role is Role.VALUES else "int64"
        if data is not None and data.dtype != np.float64:
            dtype = data.dtype.name
        ports.append(Port(name, dtype, shape, Role.CONSTANT, constant=np.ones(1)))
    return Interface(tuple(ports), (), {})


def _calls_in(port: Port, values: Array) -> list[Array]:
    """An array with one axis more than its input holds one call after another."""
    if values.ndim > len(port.shape) and len(values) > MOST_SAMPLES:
        held = f"{port.name} holds {len(values):,} calls, and the limit is {MOST_SAMPLES:,}"
        raise BadInput(one_line(f"--inputs: {held}. The model takes {list(port.shape)}."))
    calls = list(values) if values.ndim == len(port.shape) + 1 else [values]
    sizes = zip(port.shape, calls[0].shape if calls else (), strict=False)
    if (
        not calls
        or calls[0].ndim != len(port.shape)
        or any(isinstance(d, int) and d != n for d, n in sizes)
    ):
        shapes = f"{port.name} has the shape {list(values.shape)}, and the model takes"
        raise BadInput(one_line(f"--inputs: {shapes} {list(port.shape)}, or several of those"))
    return [np.atleast_1d(call).astype(np.float64) for call in calls]


def _refuse_absurd(interface: Interface) -> None:
    largest = sizes_with(interface, {name: axis.high for name, axis in interface.axes.items()})
    for port in interface.inputs:
        _refuse_large(port.name, port.shape_at(largest))


def _refuse_large(name: str, shape: Shape) -> None:
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        limit = f"the limit is {MAX_ELEMENTS:,} numbers in a tensor. Some axis has to be smaller."
        raise ask(f"{name} could be {list(shape)}, which is too large: {limit}", "--axis AXIS=SIZE")


@attrs.frozen
class _Trials:
    primary: Host

    def _case(self, interface: Interface, calls: Sequence[Sizes]) -> UserCase:
        for port in (port for port in interface.inputs if port.high < port.low):
            interface = interface.with_input(attrs.evolve(port, high=port.low))
        _refuse_absurd(
            attrs.evolve(
                interface,
                axes={n: attrs.evolve(a, high=calls[0][n]) for n, a in interface.axes.items()},
            )
        )
        random = np.random.default_rng(0)
        script = tuple(
            drawn_call(interface, sizes, random, first=not at) for at, sizes in enumerate(calls)
        )
        return UserCase(self.primary.loading.source, interface, script)

    def attempt(self, interface: Interface, calls: Sequence[Sizes]) -> Sequence[Tensors] | str:
        run = self.primary.run(write_passes(self._case(interface, calls), whole=True))
        if max(calls[0].values(), default=0) > 2 * LARGEST_OTHER:  # The user chose that size.
            for name, values in (item for seen in run.results for item in seen.items()):
                _refuse_large(name, values.shape)
        return run.message or run.failed or run.results

    def hidden_ways(self, interface: Interface, sizes: Sizes) -> tuple[bool, bool]:
        """Whether one call gives other results later in a session, and in a new session."""
        case, names = self._case(interface, [sizes]), Names()
        feeds = next(all_feeds(case)) | initial_states(interface, case.script[0])
        calling = f"seen = session.infer(copied({names.mapping(feeds, 0)}))"
        session = [f"session = new_session()\n{calling}", *[calling] * 3]
        results = self.primary.run(Code(session * 2, names.arrays)).results

        def differ(one: Tensors, other: Tensors) -> bool:
            return not all(np.array_equal(one[n], other[n], equal_nan=True) for n in one)

        first, again = results[: len(session)], results[len(session) :]
        holds_state = len(first) < len(session) or any(differ(first[0], r) for r in first)
        return holds_state, any(map(differ, first, again))

    def with_growing(self, interface: Interface, sizes: Sizes) -> Interface:
        """A stream can be taken back if each state lists its positions, or never changes."""
        if not interface.decodes or (interface.holds_state and not interface.variables):
            return interface
        least = {name: axis.low for name, axis in interface.axes.items() if name == interface.time}
        run = self.primary.run(write_states(self._case(interface, [sizes, sizes | least]), False))
        if run.failed:
            return interface
        first, growing = sizes_with(interface, sizes)[TOTAL], {}
        lengths = (first, sizes_with(interface, sizes | least, first)[TOTAL])
        # A preallocated cache is taken back by saying where the next step goes.
        is_told = bool(interface.having(Role.POSITIONS))
        for name, before in run.results[0].items():
            after = run.results[1][name]
            pairs = list(zip(before.shape, after.shape, strict=False))
            if lengths in pairs:
                growing[name] = pairs.index(lengths)
            elif not np.array_equal(before, after) and not (is_told and self._slots(before, after)):
                return interface
        return attrs.evolve(interface, growing=growing)

    @staticmethod
    def _slots(before: Array, after: Array) -> bool:
        """Whether the call only wrote to places that were empty."""
        return before.shape == after.shape and bool((before == after)[before != 0].all())

    def with_table(self, interface: Interface, sizes: Sizes, port: Port) -> Port:
        """The largest index is the last that the model does not refuse."""

        def takes(index: int) -> bool:
            fixed = attrs.evolve(port, role=Role.CONSTANT, constant=np.array([index]), high=0)
            return not isinstance(self.attempt(interface.with_input(fixed), [sizes]), str)

        taken, refused = int(port.low), min(LARGEST_TABLE, int(np.iinfo(port.dtype).max))
        if takes(refused):
            if port.role is not Role.TOKENS:
                return attrs.evolve(port, high=refused)
            problem = f"The input {port.name} may hold token ids, but the model refuses none."
            raise ask(problem, f"--range {port.name}=0..LAST_ID", f"--constant {port.name}=VALUE")
        while refused - taken > 1:
            middle = (taken + refused) // 2
            taken, refused = (middle, refused) if takes(middle) else (taken, middle)
        return attrs.evolve(port, high=taken)
