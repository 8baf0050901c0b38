"""What a serving loop does, and which of it a model can take."""

from enum import StrEnum

from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.feeds import streams_so_far
from seqfuzz.strategies.user_model.interface import Interface, Role

LONG_FROM = 64  # Positions in a stream.


class Move(StrEnum):
    """Its words go into ids."""

    LEFT = "padding on the left"
    REORDER = "a reorder"
    RESET = "a reset"
    RIGHT = "padding on the right"
    TRIM = "a trim"
    CHUNK = "several steps on top of a past"
    LONG = "a long stream"


def obstacles(ours: Interface, *others: Interface) -> dict[Move, str]:
    """For each move that means something to the model: why it cannot be made, or nothing."""
    sides, found = (ours, *others), dict[Move, str]()
    if ours.having(Role.MASK):
        alone = "" if ours.pads_right else "the source takes no mask"
        counts = "the model only counts its mask" * (not ours.pads_left)
        found |= {Move.RIGHT: alone} | ({Move.LEFT: alone or counts} if ours.mask else {})
    if not ours.is_stateful:
        return found
    if ours.batch and any(side.having(Role.BEAMS) for side in sides):
        able = ours.axes[ours.batch].high > 1 and all(side.can_reorder for side in sides)
        found[Move.REORDER] = "" if able else "one side has a single row, or no way to reorder"
    found[Move.RESET] = ""
    if ours.decodes:
        able = all(side.growing is not None for side in sides)
        found[Move.TRIM] = "" if able else "a state is no list of positions, or cannot be set"
    if ours.decodes and ours.time:
        able = all(side.chunked_rows != 0 for side in sides)
        found[Move.CHUNK] = "" if able else "after its prompt it takes one step at a time"
    found[Move.LONG] = ""
    return found


def moves_in(case: UserCase) -> frozenset[Move]:
    interface, script = case.interface, case.script
    masks = [
        call.inputs[port.name].swapaxes(interface.time_axis(port), -1)
        for call in script
        for port in interface.having(Role.MASK)
        if port.name in call.inputs
    ]
    later = [call for index, call in enumerate(script) if not case.begins_stream(index)]
    least = interface.axes[interface.time].low if interface.time else 0
    found = {
        Move.LEFT: any(not mask[..., 0].all() for mask in masks),
        Move.RIGHT: any(not mask[..., -1].all() for mask in masks),
        Move.REORDER: any(call.beams != tuple(range(len(call.beams))) for call in script),
        Move.RESET: any(call.restart for call in script[1:]),
        Move.TRIM: any(call.trim for call in script),
        Move.CHUNK: interface.decodes
        and any(c.sizes.get(interface.time, 0) > least for c in later),
        Move.LONG: interface.is_stateful
        and length_of(case) > min(LONG_FROM, interface.longest_stream - 1),
    }
    return frozenset(move for move, holds in found.items() if holds)


def length_of(case: UserCase) -> int:
    """The positions in its longest stream."""
    return case.interface.length(max(tokens.shape[1] for tokens in streams_so_far(case)))
