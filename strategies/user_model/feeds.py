"""What each of a model's inputs is, as a function of the stream so far."""

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.user_model.case import Call, UserCase, plain_call, relations_of, sizes_with
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Interface, Port, Role

Feeds = dict[str, Array]


def typed(port: Port, values: Array, sizes: Mapping[str, int]) -> Array:
    return np.array(values, port.dtype, order="C").reshape(port.shape_at(sizes))


def initial_states(interface: Interface, call: Call, past: int = 0) -> Feeds:
    sizes, given = sizes_with(interface, call.sizes, past), call.states or {}
    return {
        port.name: typed(port, given.get(port.name, np.zeros(port.shape_at(sizes))), sizes)
        for port in interface.having(Role.STATE)
    }


def tokens_in(interface: Interface, call: Call) -> Array:
    """[row, step]: whether it is no padding. Without a mask, one row stands for all."""
    steps = sizes_with(interface, call.sizes)[TOTAL]
    if mask := interface.mask:
        values = np.moveaxis(call.inputs[mask.name], interface.time_axis(mask), -1)
        if values.shape[-1] == steps:
            return np.asarray(values.reshape(-1, steps) != 0)
    return np.ones((1, steps), bool)


def streams_so_far(case: UserCase) -> Iterator[Array]:
    """For each call, `tokens_in` of its whole stream up to its own last step."""
    tokens = np.ones((1, 0), bool)
    for index, call in enumerate(case.script):
        own = tokens_in(case.interface, call)
        if case.begins_stream(index) or not case.interface.is_stateful:
            tokens = own[:, :0]
        tokens = tokens[:, : max(0, tokens.shape[1] - call.trim)]
        rows = np.resize(call.beams or range(len(own)), len(own)) % len(tokens)
        yield (tokens := np.concatenate([tokens[rows], own], axis=1))


def all_feeds(case: UserCase) -> Iterator[Feeds]:
    """Each call's inputs, but for the states. A steady one is the same array each time."""
    interface, feeds = case.interface, Feeds()
    for call, tokens in zip(case.script, streams_so_far(case), strict=True):
        past = tokens.shape[1] - sizes_with(interface, call.sizes)[TOTAL]
        sizes, before, feeds = sizes_with(interface, call.sizes, past), feeds, {}
        for port in (port for port in interface.inputs if port.role is not Role.STATE):
            if port.role is Role.MASK and TOTAL in port.shape:
                feeds[port.name] = _whole_mask(interface, port, sizes, tokens)
            elif port.name in call.inputs:
                feeds[port.name] = typed(port, call.inputs[port.name], sizes)
            elif port.role.is_drawn:
                feeds[port.name] = before[port.name]
            else:
                feeds[port.name] = typed(
                    port, _derived(interface, port, call, sizes, tokens), sizes
                )
        yield feeds


def _whole_mask(interface: Interface, port: Port, sizes: Mapping[str, int], tokens: Array) -> Array:
    axis, shape = interface.time_axis(port), list(port.shape_at(sizes))
    shape.pop(axis)
    spare = max(0, port.bound - sizes[TOTAL]) if isinstance(port.bound, int) else 0
    values = np.pad(tokens, ((0, 0), (0, spare)))
    values = np.resize(values, (*shape, values.shape[1]))
    return np.array(np.moveaxis(values, -1, axis), port.dtype, order="C")


def _derived(
    interface: Interface, port: Port, call: Call, sizes: Mapping[str, int], tokens: Array
) -> Array:
    shape, past = port.shape_at(sizes), sizes[PAST]
    if port.constant is not None:
        return np.resize(port.constant, shape)
    if port.role is Role.STARTED:
        return np.full(shape, past > 0)
    if port.role is Role.BEAMS:
        return np.resize(call.beams or range(shape[-1] if shape else 1), shape)
    counts = np.cumsum(tokens | (not interface.skips_padding), axis=1)
    if port.role is Role.FILLED:
        return np.resize(counts[:, -1], shape)
    axis = interface.time_axis(port)
    if not shape or port.shape[axis] == interface.batch or shape[axis] != sizes[TOTAL] - past:
        return np.resize(counts[:, past - 1] if past else 0, shape)  # Where each row goes on.
    # One list for all rows says where in the cache a step goes, whatever lies before it.
    own = (counts[:, past:] - 1).clip(0) if len(shape) > 1 else np.arange(past, sizes[TOTAL])
    moved = np.moveaxis(np.empty(shape, bool), axis, -1).shape
    return np.moveaxis(np.resize(own, moved), -1, axis)


def padding_of(interface: Interface, call: Call, port: Port) -> Array | None:
    """Where the port has padding in this call, if a mask shows that. It broadcasts to the port."""
    masks = (mask for mask in interface.having(Role.MASK) if mask.steady == port.steady)
    if (mask := next(masks, None)) is None or mask.name not in call.inputs:
        return None
    values, time = call.inputs[mask.name], interface.time_axis(mask) % max(1, len(mask.shape))
    if values.all():
        return None
    places: dict[int, int] = {}
    for axis, dim in enumerate(mask.shape):
        wanted = (interface.time or values.shape[axis]) if dim == TOTAL else dim
        free = (at for at, d in enumerate(port.shape) if d == wanted and at not in places.values())
        if (place := next(free, None)) is not None:
            places[axis] = place
        elif axis == time or values.shape[axis] > 1:
            return None
    shape = [1] * len(port.shape)
    for axis, place in places.items():
        shape[place] = values.shape[axis]
    order = sorted(range(values.ndim), key=lambda axis: places.get(axis, -1))
    return np.asarray(values.transpose(order).reshape(shape) == 0)


def for_the_source(case: UserCase) -> UserCase:
    """The same streams, as the model that the artifact was made from takes them."""
    assert case.against is not None
    against, theirs = case.against, case.against.interface

    def translated(index: int, call: Call) -> Call:
        sizes = {name: call.sizes.get(name, axis.low) for name, axis in theirs.axes.items()}
        inputs = plain_call(theirs, sizes, case.begins_stream(index)).inputs
        for ours, name in against.inputs.items():
            if name in inputs:
                inputs[name] = call.inputs[ours].reshape(inputs[name].shape)
        return attrs.evolve(call, sizes=sizes, inputs=inputs, states=None)

    script = tuple(translated(*item) for item in enumerate(case.script))
    # The source is not under test. It only shows whether the model keeps such a promise.
    shown = case.relation_may_not_hold and case.relation in relations_of(theirs)
    return UserCase(against.source, theirs, script, case.relation if shown else None)
