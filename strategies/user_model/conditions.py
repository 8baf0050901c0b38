"""What a user's model's case has beyond the plainest one. A fault is known by those it needs."""

from seqfuzz.strategies.user_model.case import Call, UserCase, longest, sizes_with
from seqfuzz.strategies.user_model.interface import Interface, Role
from seqfuzz.strategies.user_model.moves import Move, moves_in

# These go into ids and into the titles of anonymised entries, so they hold no name of the model's.
HISTORY, PAST, PADDING = "a used process", "a past", "padding"


def conditions_of(case: UserCase) -> frozenset[str]:
    interface, script = case.interface, case.script
    kinds = {interface.batch: "several rows", interface.time: "several steps"}
    found = {
        kinds.get(name, f"a larger axis {index}"): any(c.sizes[name] > axis.low for c in script)
        for index, (name, axis) in enumerate(interface.axes.items())
    }
    found[HISTORY] = bool(case.history)
    found[PAST] = len(script) > 1 or bool(script[0].states)
    found[PADDING] = any(is_padded(interface, call) for call in script)
    # Without a source, each stream gets a new session, and nothing is reset.
    moves = moves_in(case) - {Move.RIGHT, Move.CHUNK, *[Move.RESET] * (not case.against)}
    found[PADDING] &= Move.LEFT not in moves
    return frozenset({*map(str, moves), *(condition for condition, on in found.items() if on)})


def is_padded(interface: Interface, call: Call) -> bool:
    sizes = sizes_with(interface, call.sizes)
    short = (call.inputs[p.name] < longest(p, sizes) for p in interface.having(Role.LENGTHS))
    masks = (port.name for port in interface.having(Role.MASK) if port.name in call.inputs)
    masked = (call.inputs[name] == 0 for name in masks)
    return any(found.any() for found in (*short, *masked))
