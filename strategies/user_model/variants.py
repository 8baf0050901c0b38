"""A script in another form, which a metamorphic oracle expects the same results of."""

from collections.abc import Callable

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.user_model.case import Call, UserCase, plain_call
from seqfuzz.strategies.user_model.feeds import padding_of
from seqfuzz.strategies.user_model.interface import TOTAL, Interface, Port, Role

_Change = Callable[[int, Port, Array], Array]  # Of a call's index, an input and its values.


def unlike(case: UserCase) -> UserCase:
    return _changed(case, lambda _, port, values: _mirrored(port, values))


def with_alike_rows(case: UserCase) -> UserCase:
    return _with_rows(case, lambda step: [0] * case.script[step].sizes[case.interface.batch])


def turned(case: UserCase, step: int) -> list[int]:
    """Which of the script's rows is in each place, if they move on by one with every call."""
    start = max(filter(case.begins_stream, range(step + 1)))
    rows = case.script[step].sizes[case.interface.batch]
    return [(row + step - start) % rows for row in range(rows)]


def with_turning_rows(case: UserCase) -> UserCase:
    script = list(_with_rows(case, lambda step: turned(case, step)).script)
    for step, call in enumerate(script):
        if not case.begins_stream(step):
            rows = range(call.sizes[case.interface.batch])
            script[step] = attrs.evolve(call, beams=(*rows[1:], 0))
    return attrs.evolve(case, script=tuple(script))


def with_other_padding(case: UserCase) -> UserCase:
    def change(step: int, port: Port, values: Array) -> Array:
        padding = padding_of(case.interface, case.script[step], port)
        return values if padding is None else np.where(padding, _mirrored(port, values), values)

    return _changed(case, change)


def has_steps(interface: Interface, output: Port) -> bool:
    """Whether it has a place for each step. One that sums them up may well count the padding."""
    if (mask := interface.mask) is None:
        return True
    call = plain_call(interface, dict.fromkeys(interface.axes, 2))
    call.inputs[mask.name].fill(0)
    return padding_of(interface, call, output) is not None


def in_chunks(case: UserCase, call: Call) -> tuple[Call, ...]:
    """The call in two, unless it is too short."""
    interface, time = case.interface, case.interface.time
    steps, least = call.sizes[time], interface.axes[time].low
    several = all(side.takes_chunks(call.sizes) for side in case.sides)
    split = steps // 2 if several else steps - least
    if split < least:
        return (call,)
    head, tail = dict(call.inputs), {}
    for port in (port for port in interface.drawn if not port.steady):
        axis = next((at for at in map(port.axis, (time, TOTAL)) if at is not None), None)
        values = call.inputs[port.name]
        parts = (values, values) if axis is None else np.split(values, [split], axis)
        head[port.name], tail[port.name] = parts
    first = attrs.evolve(call, sizes=call.sizes | {time: split}, inputs=head)
    return first, Call(call.sizes | {time: steps - split}, tail)


def _mirrored(port: Port, values: Array) -> Array:
    """Other values in the same range."""
    return port.low + port.high - values if port.role in (Role.VALUES, Role.TOKENS) else values


def _with_rows(case: UserCase, rows: Callable[[int], list[int]]) -> UserCase:
    def change(step: int, port: Port, values: Array) -> Array:
        axis = port.axis(case.interface.batch)
        return values if axis is None else values.take(rows(step), axis)

    return _changed(case, change)


def _changed(case: UserCase, change: _Change) -> UserCase:
    ports, script = {port.name: port for port in case.interface.inputs}, []
    for step, call in enumerate(case.script):
        inputs, states = (
            {name: change(step, ports[name], values) for name, values in tensors.items()}
            for tensors in (call.inputs, call.states or {})
        )
        script.append(attrs.evolve(call, inputs=inputs, states=states or None))
    return attrs.evolve(case, script=tuple(script))
