"""A route's results, brought into the form in which they are compared."""

import math

import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.user_model.case import Call, UserCase
from seqfuzz.strategies.user_model.feeds import padding_of, tokens_in
from seqfuzz.strategies.user_model.interface import Port


def as_the_artifacts(case: UserCase, call: Call, seen: Tensors) -> Tensors:
    """The source's results under the artifact's names, and in its shapes."""
    assert case.against is not None
    results = {}
    for port in case.compared:
        values = seen[case.against.outputs[port.name]]
        if (axis := _dropped_time(case, port)) is not None:
            values = values.take([-1], axis)
        shape = [call.sizes.get(dim, -1) if isinstance(dim, str) else dim for dim in port.shape]
        fits = min(shape, default=0) >= 0 and math.prod(shape) == values.size
        results[port.name] = values.reshape(shape) if fits and shape else values
    return results


def padding_in(case: UserCase, call: Call, port: Port, values: Array) -> Array | None:
    """Where an output stands for padding."""
    padding = padding_of(case.interface, call, port)
    if (
        _dropped_time(case, port) is not None
        and (rows := port.axis(case.interface.batch)) is not None
    ):
        shape = [-1 if axis == rows else 1 for axis in range(len(port.shape))]
        padding = ~tokens_in(case.interface, call)[:, -1].reshape(shape)
    if padding is None or padding.ndim != values.ndim:
        return None
    fits = all(size in (1, full) for size, full in zip(padding.shape, values.shape, strict=True))
    return padding if fits else None


def without_padding(case: UserCase, call: Call, seen: Tensors) -> Tensors:
    """Zeros there, since runtimes may return anything for a query that sees no key."""
    blanked = dict(seen)
    for port in (port for port in case.interface.outputs if port.name in seen):
        values = seen[port.name]
        if (padding := padding_in(case, call, port, values)) is not None:
            blanked[port.name] = np.where(padding, values.dtype.type(0), values)
    return blanked


def _dropped_time(case: UserCase, port: Port) -> int | None:
    """The source's time axis, if the artifact returns only the last step."""
    if not case.against or case.interface.time in port.shape:
        return None
    name = case.against.outputs.get(port.name)
    theirs = (p.axis(case.interface.time) for p in case.against.interface.outputs if p.name == name)
    return next(theirs, None)
