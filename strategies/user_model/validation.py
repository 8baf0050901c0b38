"""What a user's model's case has to satisfy."""

import re
from pathlib import PurePath

import numpy as np

from seqfuzz.strategies.arrays import is_absurd
from seqfuzz.strategies.data.settings import split_setting
from seqfuzz.strategies.features import F
from seqfuzz.strategies.user_model.case import (
    FACTORY,
    MOST_CALLS,
    MOST_EARLIER,
    Call,
    UserCase,
    relations_of,
    sizes_with,
)
from seqfuzz.strategies.user_model.feeds import for_the_source, streams_so_far
from seqfuzz.strategies.user_model.interface import DTYPES, PAST, TOTAL, Interface, Role, Source


def validate_user_case(case: UserCase) -> None:
    """Nothing may write a program for a stored case that has not passed this."""
    _validate_source(case.source)
    _validate_interface(case.interface)
    for setting in case.settings:
        split_setting(setting)
    validate_script(case)
    if against := case.against:
        _validate_source(against.source)
        _validate_interface(against.interface)
        ours, theirs = ({port.name for port in side.outputs} for side in case.sides)
        if not (against.outputs.keys() <= ours and {*against.outputs.values()} <= theirs):
            raise ValueError("against.outputs: it names an output that is not there")
        try:
            validate_script(for_the_source(case))
        except KeyError as error:
            raise ValueError(f"against.inputs: the calls have no {error}") from None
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
        _validate_call(interface, call, case.begins_stream(index))
        before = case.script[index - 1].sizes
        steady = (name for name, axis in interface.axes.items() if axis.steady)
        if not case.begins_stream(index) and any(call.sizes[n] != before[n] for n in steady):
            raise ValueError("script: a steady axis changes within a stream")
    _validate_streams(case)


def _validate_streams(case: UserCase) -> None:
    interface, before, start = case.interface, np.ones((1, 0), bool), case.script[0]
    for index, (call, tokens) in enumerate(zip(case.script, streams_so_far(case), strict=True)):
        first = case.begins_stream(index)
        start = call if first else start
        if call.trim and not (0 < call.trim < before.shape[1] and before[:, -call.trim :].all()):
            raise ValueError("script: a trim takes back some tokens, and no padding")
        if (first or call.trim) and not tokens[:, : None if first else -1].any(axis=1).all():
            raise ValueError("script: each row begins with a token in its first call")
        if (call.beams or case.relation is F.REORDERED) and not _rows_alike(interface, start):
            raise ValueError("script: only rows with the same steady inputs can be reordered")
        several = interface.time and call.sizes[interface.time] > interface.axes[interface.time].low
        if several and not first and not all(side.takes_chunks(call.sizes) for side in case.sides):
            raise ValueError("script: the model takes no such chunk on top of a past")
        before = tokens


def _rows_alike(interface: Interface, call: Call) -> bool:
    ports = ((p, p.axis(interface.batch)) for p in interface.drawn if p.steady)
    return not any(np.diff(call.inputs[p.name], axis=at).any() for p, at in ports if at is not None)


def _validate_source(source: Source) -> None:
    if source.format.is_factory and not FACTORY.fullmatch(source.path):
        raise ValueError("source.path: a factory is package.module:function")
    if not source.text and not re.fullmatch(r"[0-9a-f]{64}", source.sha256):
        raise ValueError("source.sha256: write 64 hex digits")
    if any(path.is_absolute() or ".." in path.parts for path in map(PurePath, source.linked)):
        raise ValueError("source.linked: external data lies in the model's folder")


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


def _validate_call(interface: Interface, call: Call, first: bool) -> None:
    if call.sizes.keys() != interface.axes.keys() or min(call.sizes.values(), default=1) < 1:
        raise ValueError("script: each call needs a size of at least 1 for each axis")
    if call.inputs.keys() != {port.name for port in interface.drawn if first or not port.steady}:
        raise ValueError("script: each call needs exactly the inputs that are drawn")
    rows = call.sizes.get(interface.batch, 0)
    if call.beams and (len(call.beams) != rows or not all(0 <= b < rows for b in call.beams)):
        raise ValueError("script: beams name a row for each row")
    if first and (call.beams or call.trim):
        raise ValueError("script: a stream's first call has nothing to reorder or trim")
    if not (call.states or {}).keys() <= {port.name for port in interface.having(Role.STATE)}:
        raise ValueError("script: states has a name that is not a state's")
    sizes, given = sizes_with(interface, call.sizes), call.inputs | (call.states or {})
    for port in interface.inputs:
        shape = port.shape_at(sizes) or (1,)
        if is_absurd(shape) or (port.name in given and given[port.name].shape != shape):
            raise ValueError(f"script: {port.name} is too large, or lacks the shape {list(shape)}")
