"""Simpler forms of a user's model's case."""

import itertools
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.user_model.case import Call, UserCase, longest, resized, sizes_with
from seqfuzz.strategies.user_model.conditions import is_padded
from seqfuzz.strategies.user_model.feeds import tokens_in
from seqfuzz.strategies.user_model.interface import TOTAL, Interface, Port, Role
from seqfuzz.strategies.user_model.moves import Move, moves_in
from seqfuzz.strategies.user_model.validation import validate_script

FEW_CALLS = 12  # Of more, no single one is simplified. That would take thousands of long runs.


def shrink(
    case: UserCase,
    still_fails: Callable[[UserCase], bool],
    should_stop: Callable[[], bool],
    values: bool = True,
) -> UserCase:
    """No case is tried twice, so going round until no pass helps comes to an end.

    A fault that can be reached in several ways ends up in one: steps are preferred to a past.
    """
    tried, before = {digest(case.script)}, None
    passes = (
        *(in_chunks, _fewer_calls, _plainer_starts, _fewer_moves, _less_padding),
        *(_smaller_sizes, _steps_for_a_past),
    )

    def first_failing(candidates: Iterator[UserCase]) -> UserCase | None:
        for candidate in candidates:
            if should_stop():
                break
            if (key := digest(candidate.script)) not in tried and is_valid(candidate):
                tried.add(key)
                if still_fails(candidate):
                    return candidate
        return None

    while case is not before:
        before = case
        for simplify in (*passes, *[_plainer_values] * values):
            while smaller := first_failing(simplify(case)):
                case = smaller
    return case


def user_case_size(case: UserCase) -> tuple[int, int]:
    """The calls, and their values that are not zero."""
    tensors = (v for call in case.script for v in (call.inputs | (call.states or {})).values())
    return len(case.script), int(sum(map(np.count_nonzero, tensors)))


def is_valid(case: UserCase) -> bool:
    try:
        validate_script(case)
    except ValueError:
        return False
    return True


def _with(case: UserCase, changed: dict[int, Call]) -> UserCase:
    return attrs.evolve(case, script=tuple(changed.get(i, c) for i, c in enumerate(case.script)))


def _singly(case: UserCase, calls: dict[int, Call]) -> list[dict[int, Call]]:
    """All of the changes at once, and then each by itself."""
    return [calls, *({index: call} for index, call in calls.items() if _is_short(case))]


def _is_short(case: UserCase) -> bool:
    return len(case.script) <= FEW_CALLS and not (
        case.interface.decodes and Move.LONG in moves_in(case)
    )


def _fewer_calls(case: UserCase) -> Iterator[UserCase]:
    count = len(case.script)
    for run in sorted({count - 1, count // 2, count // 4, count // 16, 1} - {0}, reverse=True):
        starts = range(count - run, -1, -1) if count <= FEW_CALLS else (count - run, 1, 0)
        for start in starts:
            yield case.with_calls([*range(start), *range(start + run, count)])


def _fewer_moves(case: UserCase) -> Iterator[UserCase]:
    calls = dict(enumerate(case.script))
    untrimmed = {i: attrs.evolve(call, trim=0) for i, call in calls.items() if call.trim}
    in_place = {i: attrs.evolve(call, beams=()) for i, call in calls.items() if call.beams}
    for chosen in (*_singly(case, untrimmed), *_singly(case, in_place)):
        yield _with(case, chosen)


def _plainer_starts(case: UserCase) -> Iterator[UserCase]:
    for index, call in enumerate(case.script):
        if call.states:
            yield _with(case, {index: attrs.evolve(call, states=None)})
        elif call.restart:
            steady = {port.name for port in case.interface.drawn if port.steady}
            inputs = {name: values for name, values in call.inputs.items() if name not in steady}
            yield _with(case, {index: attrs.evolve(call, inputs=inputs, restart=False)})


def in_chunks(case: UserCase) -> Iterator[UserCase]:
    """A long stream in as few calls as hold its steps, which makes every later try cheap."""
    interface, script = case.interface, case.script
    if interface.time and len(script) > FEW_CALLS:
        chunks = [script[0]]
        for call in script[1:]:
            both = None if call.restart else _joined(interface, chunks[-1], call)
            chunks[-1:] = [both] if both else [chunks[-1], call]
        yield attrs.evolve(case, script=tuple(chunks))


def _steps_for_a_past(case: UserCase) -> Iterator[UserCase]:
    """Two calls as one, and the call's own steps in place of the states that it starts from."""
    interface, script = case.interface, case.script
    for index, call in enumerate(script if interface.time and len(script) <= FEW_CALLS else ()):
        if call.states and (twice := _joined(interface, call, call)):
            yield _with(case, {index: attrs.evolve(twice, states=None)})
        if not case.begins_stream(index) and (both := _joined(interface, script[index - 1], call)):
            yield attrs.evolve(case, script=(*script[: index - 1], both, *script[index + 1 :]))


def _joined(interface: Interface, first: Call, second: Call) -> Call | None:
    time, inputs = interface.time, first.inputs | second.inputs
    if second.trim or second.beams or not tokens_in(interface, first)[:, -1].all():
        return None
    sizes = first.sizes | {time: first.sizes[time] + second.sizes[time]}
    if sizes[time] > interface.axes[time].high or sizes | {time: 0} != second.sizes | {time: 0}:
        return None
    for port in (port for port in interface.drawn if not port.steady):
        if len(axes := _along(interface, port, time)) > 1:
            return None
        if axes:
            inputs[port.name] = np.concatenate(
                [first.inputs[port.name], inputs[port.name]], axes[0]
            )
        elif port.bound == time:
            inputs[port.name] = inputs[port.name] + first.sizes[time]
    return attrs.evolve(first, sizes=sizes, inputs=inputs)


def _along(interface: Interface, port: Port, name: str) -> list[int]:
    """The axes of a call's drawn values that have this size."""
    names = (name, TOTAL) if name == interface.time else (name,)
    return [axis for axis, dim in enumerate(port.shape) if dim in names]


def _less_padding(case: UserCase) -> Iterator[UserCase]:
    interface = case.interface

    def full(call: Call) -> Call:
        sizes = sizes_with(interface, call.sizes)
        ends = {port.name: longest(port, sizes) for port in interface.having(Role.LENGTHS)}
        ends |= {port.name: 1 for port in interface.having(Role.MASK)}
        filled = {
            n: np.full_like(values, ends[n]) for n, values in call.inputs.items() if n in ends
        }
        return attrs.evolve(call, inputs=call.inputs | filled)

    def on_the_right(call: Call, mask: Port) -> Call:
        values = -np.sort(-call.inputs[mask.name], interface.time_axis(mask))
        return attrs.evolve(call, inputs=call.inputs | {mask.name: values})

    padded = {i: call for i, call in enumerate(case.script) if is_padded(interface, call)}
    for chosen in _singly(case, {index: full(call) for index, call in padded.items()}):
        yield _with(case, chosen)
    if mask := interface.mask:
        yield _with(case, {index: on_the_right(call, mask) for index, call in padded.items()})


def _smaller_sizes(case: UserCase) -> Iterator[UserCase]:
    calls = dict(enumerate(case.script))
    for name, axis in case.interface.axes.items():
        for chosen in _singly(case, calls):
            size = max(call.sizes[name] for call in chosen.values())
            sizes = sorted({axis.low, (axis.low + size) // 2, size - 1})
            for smaller, crop in itertools.product(sizes, (_first_part, _last_part)):
                if axis.low <= smaller < size:
                    longer = ((i, c) for i, c in chosen.items() if c.sizes[name] > smaller)
                    yield _with(
                        case, {i: crop(case.interface, c, name, smaller) for i, c in longer}
                    )


def _first_part(interface: Interface, call: Call, name: str, size: int) -> Call:
    return resized(interface, call, call.sizes | {name: size})


def _last_part(interface: Interface, call: Call, name: str, size: int) -> Call:
    """Each row keeps a step that counts."""
    ports, lost = {port.name: port for port in interface.inputs}, call.sizes[name] - size

    def moved(port: Port, values: Array) -> Array:
        for axis in _along(interface, port, name):
            values = np.roll(values, -lost, axis)
            if port.role is Role.MASK and name != interface.batch:
                kept = np.moveaxis(values, axis, 0)[:size]
                kept[0] = np.where(kept.any(axis=0), kept[0], 1)
        return np.maximum(values - lost, 1) if port.bound == name else values

    inputs, states = (
        {key: moved(ports[key], values) for key, values in tensors.items()}
        for tensors in (call.inputs, call.states or {})
    )
    return _first_part(interface, attrs.evolve(call, inputs=inputs, states=states), name, size)


def _plainer_values(case: UserCase) -> Iterator[UserCase]:
    for index, call in enumerate(case.script if _is_short(case) else ()):
        for port in (port for port in case.interface.drawn if port.name in call.inputs):
            for values in _plainer(port, call.inputs[port.name]):
                inputs = call.inputs | {port.name: values}
                yield _with(case, {index: attrs.evolve(call, inputs=inputs)})


def _plainer(port: Port, values: Array) -> Iterator[Array]:
    if port.role in (Role.LENGTHS, Role.MASK):
        return
    plain = float(np.clip(0, port.low, port.high))
    yield np.full_like(values, plain)
    others = np.flatnonzero(values != plain)
    for part in np.array_split(others, 2 if len(others) > 4 else max(1, len(others))):
        fewer = values.copy()
        fewer.flat[part] = plain
        yield fewer
    for step in (1, 1 / 4, 1 / 128) if port.is_float else ():
        yield (np.round(values / step) * step).clip(port.low, port.high) + 0.0
