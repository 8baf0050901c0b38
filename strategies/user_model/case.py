"""A script of calls to a user's model."""

import re
from collections.abc import Iterable, Mapping

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, fit
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.user_model.interface import (
    PAST,
    TOTAL,
    Counterpart,
    Interface,
    Port,
    Role,
    Source,
)

FACTORY = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", re.ASCII)
MOST_CALLS = 1024
MOST_EARLIER = 2**16  # Runs of a script, before a case.

RELATIONS = (
    *(F.INPUTS_KEPT, F.RESULTS_KEPT, F.REPEATED, F.INTERLEAVED),
    *(F.FRESH_RESET, F.SET_QUERIED, F.SNAPSHOT, F.STREAMING, F.INDEPENDENT_ROWS),
    *(F.REORDERED, F.PADDING),
)


@attrs.frozen(eq=False)
class Call:
    sizes: dict[str, int]
    # Those that are drawn. A mask covers this call's steps alone, and only a stream's first call
    # has the steady ones.
    inputs: dict[str, Array]
    restart: bool = False  # Whether a new stream begins here. The first call always begins one.
    states: dict[str, Array] | None = None  # What it begins from, where that is not zeros.
    trim: int = 0  # How many positions are taken back before it.
    beams: tuple[int, ...] = ()  # The row of the stream so far that each row continues.


@attrs.frozen(eq=False)
class Earlier:
    """A script that the process ran before a case, on the same model."""

    script: tuple[Call, ...]
    relation: Feature | None = None
    times: int = 1


@attrs.frozen(eq=False)
class UserCase:
    source: Source  #: `format`, and `path` with `sha256`, or the ONNX `text`
    interface: Interface  #: What `check` understood
    script: tuple[Call, ...]  #: Each call's `sizes`, `inputs`, `restart`, `states`, `trim`, `beams`
    relation: Feature | None = None  #: The way in which the script runs again
    history: tuple[Earlier, ...] = ()  #: If there is any, it is all that the process has run
    against: Counterpart | None = None  #: The source, its interface and what was matched
    settings: tuple[str, ...] = ()  #: A user's own, each as RUNTIME:NAME=VALUE

    @property
    def sides(self) -> tuple[Interface, ...]:
        return (self.interface, self.against.interface) if self.against else (self.interface,)

    @property
    def compared(self) -> list[Port]:
        outputs = (port for port in self.interface.outputs if not port.random)
        return [port for port in outputs if not self.against or port.name in self.against.outputs]

    @property
    def relation_may_not_hold(self) -> bool:
        """A bidirectional layer cannot stream. Only attention over a cache has to heed its mask."""
        mask = self.interface.mask
        leaks = self.relation is F.PADDING and not (mask and TOTAL in mask.shape)
        return leaks or self.relation in (F.STREAMING, F.INDEPENDENT_ROWS)

    def as_case(self, earlier: Earlier) -> "UserCase":
        return attrs.evolve(self, script=earlier.script, relation=earlier.relation, history=())

    def begins_stream(self, index: int) -> bool:
        return index == 0 or self.script[index].restart

    def with_calls(self, kept: Iterable[int]) -> "UserCase":
        """Only these. One that comes to begin a stream gets what the stream began with."""
        steady, script = [port.name for port in self.interface.drawn if port.steady], list[Call]()
        for index in kept:
            call = self.script[index]
            if not script and not self.begins_stream(index):
                start = self.script[max(filter(self.begins_stream, range(index)))]
                inputs = call.inputs | {name: start.inputs[name] for name in steady}
                call = attrs.evolve(call, inputs=inputs, trim=0, beams=())
            script.append(call)
        return attrs.evolve(self, script=tuple(script))


def relations_of(interface: Interface) -> list[Feature]:
    """The metamorphic oracles that can be applied to the model."""
    if all(port.random for port in interface.outputs):
        return [F.INPUTS_KEPT, F.RESULTS_KEPT]
    time = interface.axes.get(interface.time)
    streams = time and time.low < time.high and not interface.having(Role.LENGTHS)
    has_rows = interface.batch and interface.axes[interface.batch].high > 1
    applicable = {
        F.INTERLEAVED: interface.is_stateful,
        F.FRESH_RESET: interface.can_reset,
        F.SET_QUERIED: interface.variables,
        F.SNAPSHOT: interface.variables,
        F.STREAMING: streams and interface.is_stateful,
        F.INDEPENDENT_ROWS: has_rows,
        F.REORDERED: has_rows and interface.is_stateful and interface.having(Role.BEAMS),
        F.PADDING: interface.having(Role.MASK) and interface.pads_right,
    }
    return [relation for relation in RELATIONS if applicable.get(relation, True)]


def sizes_with(interface: Interface, sizes: Mapping[str, int], past: int = 0) -> dict[str, int]:
    return {**sizes, PAST: past, TOTAL: past + interface.steps_in({**sizes, PAST: 0, TOTAL: 1})}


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
    rows = sizes.get(interface.batch, 0)
    beams = tuple(min(row, rows - 1) for row in call.beams[:rows])
    return attrs.evolve(call, sizes=sizes, inputs=inputs, states=states or None, beams=beams)


def plain_call(interface: Interface, sizes: dict[str, int], first: bool = True) -> Call:
    """Full lengths and masks, and otherwise values as near to zero as they may be."""
    full = sizes_with(interface, sizes)

    def value(port: Port) -> float:
        whole = {Role.LENGTHS: longest(port, full), Role.MASK: 1}
        return whole.get(port.role, min(max(0, port.low), port.high))

    ports = (port for port in interface.drawn if first or not port.steady)
    return Call(sizes, {p.name: np.full(p.shape_at(full) or (1,), float(value(p))) for p in ports})


def longest(lengths: Port, sizes: Mapping[str, int]) -> int:
    return sizes[lengths.bound] if isinstance(lengths.bound, str) else lengths.bound
