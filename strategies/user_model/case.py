"""A script of calls to a user's model, and the inputs that follow from it."""

import re
from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, fit, is_absurd
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.user_model.interface import (
    DTYPES,
    PAST,
    TOTAL,
    Interface,
    Port,
    Role,
    Source,
)

Feeds = dict[str, Array]

FACTORY = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", re.ASCII)
MOST_CALLS = 256
MOST_EARLIER = 2**16  # Runs of a script, before a case.

# These hold only for some models: a bidirectional layer cannot stream.
CONDITIONAL = (F.STREAMING, F.INDEPENDENT_ROWS)
RELATIONS = (
    *(F.INPUTS_KEPT, F.RESULTS_KEPT, F.REPEATED, F.INTERLEAVED),
    *(F.FRESH_RESET, F.SET_QUERIED, F.SNAPSHOT, *CONDITIONAL),
)


@attrs.frozen(eq=False)
class Call:
    sizes: dict[str, int]
    inputs: dict[str, Array]  # Those that are drawn. A mask covers this call's steps alone.
    restart: bool = False  # Whether a new stream begins here. The first call always begins one.
    states: dict[str, Array] | None = None  # What it begins from, where that is not zeros.


@attrs.frozen(eq=False)
class Earlier:
    """A script that the process ran before a case, on the same model."""

    script: tuple[Call, ...]
    relation: Feature | None = None
    times: int = 1


@attrs.frozen(eq=False)
class UserCase:
    source: Source
    interface: Interface
    script: tuple[Call, ...]
    relation: Feature | None = None
    history: tuple[Earlier, ...] = ()  # If there is any, it is all that the process has run.

    def as_case(self, earlier: Earlier) -> "UserCase":
        return UserCase(self.source, self.interface, earlier.script, earlier.relation)

    def begins_stream(self, index: int) -> bool:
        return index == 0 or self.script[index].restart


def relations_of(interface: Interface) -> list[Feature]:
    """The metamorphic oracles that can be applied to the model."""
    if all(port.random for port in interface.outputs):
        return [F.INPUTS_KEPT, F.RESULTS_KEPT]
    time = interface.axes.get(interface.time)
    streams = time and time.low < time.high and not interface.having(Role.LENGTHS)
    applicable = {
        F.INTERLEAVED: interface.is_stateful,
        F.FRESH_RESET: interface.variables,
        F.SET_QUERIED: interface.variables,
        F.SNAPSHOT: interface.variables,
        F.STREAMING: streams and interface.is_stateful,
        F.INDEPENDENT_ROWS: interface.batch and interface.axes[interface.batch].high > 1,
    }
    return [relation for relation in RELATIONS if applicable.get(relation, True)]


def sizes_with(interface: Interface, sizes: Mapping[str, int], past: int = 0) -> dict[str, int]:
    return {**sizes, PAST: past, TOTAL: past + interface.steps_in({**sizes, PAST: 0, TOTAL: 1})}


def typed(port: Port, values: Array, sizes: Mapping[str, int]) -> Array:
    return np.array(values, port.dtype, order="C").reshape(port.shape_at(sizes))


def initial_states(interface: Interface, call: Call, past: int = 0) -> Feeds:
    sizes, given = sizes_with(interface, call.sizes, past), call.states or {}
    return {
        port.name: typed(port, given.get(port.name, np.zeros(port.shape_at(sizes))), sizes)
        for port in interface.having(Role.STATE)
    }


def all_feeds(case: UserCase) -> Iterator[Feeds]:
    """Each call's inputs, but for the states."""
    interface, past, masks = case.interface, 0, Feeds()
    for index, call in enumerate(case.script):
        if case.begins_stream(index) or not interface.is_stateful:
            past, masks = 0, {}
        sizes, feeds = sizes_with(interface, call.sizes, past), {}
        for port in interface.inputs:
            values = call.inputs.get(port.name)
            if values is not None and (axis := port.axis(TOTAL)) is not None:
                before = [masks[port.name]] if port.name in masks else []
                values = masks[port.name] = np.concatenate([*before, values], axis)
            if port.role is not Role.STATE:
                values = _derived(interface, port, sizes) if values is None else values
                feeds[port.name] = typed(port, values, sizes)
        past = sizes[TOTAL]
        yield feeds


def _derived(interface: Interface, port: Port, sizes: Mapping[str, int]) -> Array:
    shape = port.shape_at(sizes)
    if port.constant is not None:
        return np.resize(port.constant, shape)
    if not shape:
        return np.array(sizes[PAST])
    axis = port.axis(interface.time)
    counted = np.indices(shape)[-1 if axis is None else axis]
    return np.asarray(counted + (sizes[PAST] if port.role is Role.POSITIONS else 0))


def resized(interface: Interface, call: Call, sizes: dict[str, int]) -> Call:
    """The call at other sizes, with its values cropped or repeated."""
    full = sizes_with(interface, sizes)

    def fitted(port: Port, values: Array) -> Array:
        values = fit(values, port.shape_at(full) or (1,))
        return np.minimum(values, longest(port, full)) if port.role is Role.LENGTHS else values

    ports = {port.name: port for port in interface.inputs}
    inputs, states = (
        {name: fitted(ports[name], values) for name, values in tensors.items()}
        for tensors in (call.inputs, call.states or {})
    )
    return Call(sizes, inputs, call.restart, states or None)


def plain_call(interface: Interface, sizes: dict[str, int]) -> Call:
    """Full lengths and masks, and otherwise values as near to zero as they may be."""
    full = sizes_with(interface, sizes)

    def value(port: Port) -> float:
        whole = {Role.LENGTHS: longest(port, full), Role.MASK: 1}
        return whole.get(port.role, min(max(0, port.low), port.high))

    inputs = {p.name: np.full(p.shape_at(full) or (1,), float(value(p))) for p in interface.drawn}
    return Call(sizes, inputs)


def longest(lengths: Port, sizes: Mapping[str, int]) -> int:
    return sizes[lengths.bound] if isinstance(lengths.bound, str) else lengths.bound


def validate_user_case(case: UserCase) -> None:
    """Nothing may write a program for a stored case that has not passed this."""
    source = case.source
    if source.format.is_factory and not FACTORY.fullmatch(source.path):
        raise ValueError("source.path: a factory is package.module:function")
    if not source.text and not re.fullmatch(r"[0-9a-f]{64}", source.sha256):
        raise ValueError("source.sha256: write 64 hex digits")
    _validate_interface(case.interface)
    validate_script(case)
    times = [earlier.times for earlier in case.history]
    if min(times, default=1) < 1 or sum(times) > MOST_EARLIER:
        raise ValueError(f"history: each script runs at least once, and all up to {MOST_EARLIER}")
    for earlier in case.history:
        validate_script(case.as_case(earlier))


def validate_script(case: UserCase) -> None:
    interface = case.interface
    if case.relation not in (None, *relations_of(interface)):
        raise ValueError(f"relation: {case.relation} cannot be applied to this model")
    if not 0 < len(case.script) <= MOST_CALLS:
        raise ValueError(f"script: it needs 1 to {MOST_CALLS} calls")
    for index, call in enumerate(case.script):
        _validate_call(interface, call)
        before = case.script[index - 1].sizes
        steady = (name for name, axis in interface.axes.items() if axis.steady)
        if not case.begins_stream(index) and any(call.sizes[n] != before[n] for n in steady):
            raise ValueError("script: a steady axis changes within a stream")


def _validate_interface(interface: Interface) -> None:
    named = {*interface.axes, PAST, TOTAL}
    if not {interface.batch, interface.time} <= {"", *interface.axes}:
        raise ValueError("interface: batch and time must name axes")
    outputs = {port.name for port in interface.outputs}
    for port in interface.inputs:
        dims = (*port.shape, port.bound)
        if port.dtype not in DTYPES or not all(d in named or _is_size(d) for d in dims):
            raise ValueError(f"interface: {port.name} has an unknown type or axis")
        if port.role is Role.STATE and port.fed_by not in outputs:
            raise ValueError(f"interface: no output feeds the state {port.name}")


def _is_size(dim: object) -> bool:
    return isinstance(dim, int) and dim >= 0


def _validate_call(interface: Interface, call: Call) -> None:
    if call.sizes.keys() != interface.axes.keys() or min(call.sizes.values(), default=1) < 1:
        raise ValueError("script: each call needs a size of at least 1 for each axis")
    if call.inputs.keys() != {port.name for port in interface.drawn}:
        raise ValueError("script: each call needs exactly the inputs that are drawn")
    if not (call.states or {}).keys() <= {port.name for port in interface.having(Role.STATE)}:
        raise ValueError("script: states has a name that is not a state's")
    sizes, given = sizes_with(interface, call.sizes), call.inputs | (call.states or {})
    for port in interface.inputs:
        shape = port.shape_at(sizes) or (1,)
        if is_absurd(shape) or (port.name in given and given[port.name].shape != shape):
            raise ValueError(f"script: {port.name} is too large, or lacks the shape {list(shape)}")
