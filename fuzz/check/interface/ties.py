"""The ways in which a model's dynamic axes may go together, going by their names and places."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping

import attrs

from seqfuzz.fuzz.check.interface.naming import unnamed
from seqfuzz.strategies.user_model.interface import PAST, TOTAL, Axis, Dim, Interface, Port, Role

_BATCH = re.compile(r"batch|^(b|n|bs|bsz)$", re.IGNORECASE)
_ROWWISE = (Role.STATE, Role.LENGTHS, Role.BEAMS)
_CACHE = re.compile(r"past|cache|key|value|kv", re.IGNORECASE)


def readings(interface: Interface, wanted: Container[str]) -> Iterator[Interface]:
    """The likeliest come first. An axis that the user gave sizes for is taken to be its own."""
    choices = _choices(interface, wanted)
    for pick in itertools.product(*choices.values()):
        yield _tied(interface, dict(zip(choices, pick, strict=True)))


def main_input(interface: Interface) -> Port:
    """The input whose axes the others are likely to share."""
    data = [port for port in interface.inputs if port.role in (Role.VALUES, Role.TOKENS)]
    return min(data, key=lambda port: (port.steady, not named_axes(port)))


def named_axes(port: Port) -> list[str]:
    return [dim for dim in dict.fromkeys(port.shape) if isinstance(dim, str)]


def _key(port: Port, index: int) -> object:
    """Unnamed axes at one place in states of one shape, such as a cache's layers, are one."""
    if port.role is Role.STATE and port.shape[index] == unnamed(port.name, index):
        return index, tuple(dim if isinstance(dim, int) else None for dim in port.shape)
    return (port.name, index) if port.role is Role.MASK else port.shape[index]


def _choices(interface: Interface, wanted: Container[str]) -> dict[object, list[Dim]]:
    """For each axis that may really be another, what it may be, the likeliest first."""
    main, found = main_input(interface), dict[object, list[Dim]]()
    own = [dim for dim in named_axes(main) if dim not in (PAST, TOTAL)]
    context = [p.shape for p in interface.drawn if p.steady and p.role is not Role.MASK]
    for port in (port for port in interface.inputs if port is not main):
        for index, dim in enumerate(port.shape):
            if isinstance(dim, int) or dim in (PAST, TOTAL):
                continue
            is_batch, aligned = bool(_BATCH.search(dim)), main.shape[index : index + 1]
            shared: list[Dim] = sorted(
                own, key=lambda name: (name not in aligned, not _BATCH.search(str(name)))
            )
            choices: list[Dim] = [dim] if dim in own or dim in wanted else [*shared, dim]
            if port.steady and index:  # An encoder's length is its own, and its mask's.
                choices = [
                    next(iter(context), port.shape)[index] if port.role is Role.MASK else dim
                ]
            elif port.role is Role.MASK and index == len(port.shape) - 1 and interface.is_stateful:
                choices = [TOTAL, *choices]
            elif port.role is Role.STATE and dim not in own and not is_batch:
                grows = index > 0 and _CACHE.search(f"{dim} {port.name}")
                choices = [PAST, *choices] if grows else [*choices[:-1], PAST, choices[-1]]
            elif port.role in (Role.VALUES, Role.TOKENS) and dim != unnamed(port.name, index):
                choices = choices if is_batch else [dim, *choices[:-1]]
            found.setdefault(_key(port, index), choices)
    return found


def _tied(interface: Interface, chosen: Mapping[object, Dim]) -> Interface:
    """The interface with these choices made, and with what follows from them."""
    main = main_input(interface)
    ports = [
        port
        if port is main
        else attrs.evolve(
            port, shape=tuple(chosen.get(_key(port, i), d) for i, d in enumerate(port.shape))
        )
        for port in interface.inputs
    ]
    rowwise = (port for port in ports if port.role in _ROWWISE)
    shared = [dim for port in rowwise for dim in named_axes(port) if dim in main.shape]
    batches = [*filter(_BATCH.search, named_axes(main)), *shared]
    if main.role is Role.TOKENS and len(main.shape) == 2 and main.shape[0] != "time":
        batches += [dim for dim in main.shape[:1] if isinstance(dim, str)]
    batch = next(iter(batches), "")
    others = [dim for dim in named_axes(main) if dim != batch]
    time = "time" if "time" in others else others[0] if len(others) == 1 else ""
    names = dict.fromkeys(d for port in ports for d in named_axes(port) if d not in (PAST, TOTAL))
    steady = {dim for port in ports if port.role is Role.STATE or port.steady for dim in port.shape}
    return attrs.evolve(
        interface,
        inputs=tuple(_bounded(port, main, time, steady) for port in ports),
        axes={name: Axis(1, 1, name in steady) for name in names},
        batch=batch,
        time=time,
    )


def _bounded(port: Port, main: Port, time: str, in_states: Container[Dim]) -> Port:
    *rows, size = port.shape or (0,)
    # A mask that is as long as a preallocated cache says how much of that is filled.
    of_cache = isinstance(size, int) and size > 1 and size in in_states and size not in main.shape
    if port.role is Role.MASK and of_cache and not port.steady:
        return attrs.evolve(port, shape=(*rows, TOTAL), bound=size)
    if port.role is not Role.LENGTHS or port.bound:
        return port
    leading = list(main.shape[:2])
    if port.shape and len(leading) == 2 and port.shape[0] in leading:
        leading.remove(port.shape[0])
    return attrs.evolve(port, bound=time or next(iter(leading), 1))
