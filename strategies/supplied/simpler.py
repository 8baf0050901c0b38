"""Simpler forms of a supplied model's case."""

from collections.abc import Callable, Iterator

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.codec import digest
from seqfuzz.strategies.supplied.case import Call, SuppliedCase, resized, validate_script
from seqfuzz.strategies.supplied.interface import Port, Role


def shrink(
    case: SuppliedCase, still_fails: Callable[[SuppliedCase], bool], should_stop: Callable[[], bool]
) -> SuppliedCase:
    """Each pass only takes away, so going round until none helps comes to an end."""
    tried, before = {digest(case)}, None

    def first_failing(candidates: Iterator[SuppliedCase]) -> SuppliedCase | None:
        for candidate in candidates:
            if should_stop():
                break
            if (key := digest(candidate)) not in tried and _is_valid(candidate):
                tried.add(key)
                if still_fails(candidate):
                    return candidate
        return None

    while case is not before:
        before = case
        for simplify in (_fewer_calls, _plainer_starts, _smaller_sizes, _plainer_values):
            while smaller := first_failing(simplify(case)):
                case = smaller
    return case


def supplied_size(case: SuppliedCase) -> tuple[int, int]:
    """The calls, and their values that are not zero."""
    tensors = (v for call in case.script for v in (call.inputs | (call.states or {})).values())
    return len(case.script), int(sum(map(np.count_nonzero, tensors)))


def _is_valid(case: SuppliedCase) -> bool:
    try:
        validate_script(case)
    except ValueError:
        return False
    return True


def _with(case: SuppliedCase, changed: dict[int, Call]) -> SuppliedCase:
    return attrs.evolve(case, script=tuple(changed.get(i, c) for i, c in enumerate(case.script)))


def _fewer_calls(case: SuppliedCase) -> Iterator[SuppliedCase]:
    script = case.script
    for run in sorted({len(script) - 1, len(script) // 2, 1} - {0}, reverse=True):
        for start in range(len(script) - run, -1, -1):
            yield attrs.evolve(case, script=script[:start] + script[start + run :])


def _plainer_starts(case: SuppliedCase) -> Iterator[SuppliedCase]:
    for index, call in enumerate(case.script):
        if call.states:
            yield _with(case, {index: attrs.evolve(call, states=None)})
        elif call.restart:
            yield _with(case, {index: attrs.evolve(call, restart=False)})


def _smaller_sizes(case: SuppliedCase) -> Iterator[SuppliedCase]:
    calls = dict(enumerate(case.script))
    for name, axis in case.interface.axes.items():
        for chosen in (calls, *({index: call} for index, call in calls.items())):
            size = max(call.sizes[name] for call in chosen.values())
            for smaller in sorted({axis.low, (axis.low + size) // 2, size - 1}):
                if axis.low <= smaller < size:
                    yield _with(
                        case,
                        {
                            i: resized(
                                case.interface, c, c.sizes | {name: min(smaller, c.sizes[name])}
                            )
                            for i, c in chosen.items()
                        },
                    )


def _plainer_values(case: SuppliedCase) -> Iterator[SuppliedCase]:
    for index, call in enumerate(case.script):
        for port in case.interface.drawn:
            for values in _plainer(port, call.inputs[port.name]):
                inputs = call.inputs | {port.name: values}
                yield _with(case, {index: attrs.evolve(call, inputs=inputs)})


def _plainer(port: Port, values: Array) -> Iterator[Array]:
    if port.role is Role.LENGTHS:
        yield from (np.minimum(values, most) for most in (1, max(1, values.max() - 1)))
        return
    plain = 1.0 if port.role is Role.MASK else float(np.clip(0, port.low, port.high))
    yield np.full_like(values, plain)
    if port.role is Role.MASK:
        return
    others = np.flatnonzero(values != plain)
    for part in np.array_split(others, 2 if len(others) > 4 else max(1, len(others))):
        fewer = values.copy()
        fewer.flat[part] = plain
        yield fewer
    for step in (1, 1 / 4, 1 / 128) if port.is_float else ():
        yield (np.round(values / step) * step).clip(port.low, port.high) + 0.0
