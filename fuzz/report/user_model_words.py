"""A user's model and its calls, in words."""

from collections.abc import Iterator, Sequence

from seqfuzz.strategies.data.describe import array_words
from seqfuzz.strategies.text import counted, listed
from seqfuzz.strategies.user_model.case import Call
from seqfuzz.strategies.user_model.interface import (
    PAST,
    Counterpart,
    Format,
    Interface,
    Port,
    Role,
    Source,
)

MOST_STATES = 4
MOST_INPUTS = 3

_FORMATS = {
    Format.ONNX: "ONNX",
    Format.OPENVINO: "OpenVINO IR",
    Format.TFLITE: "TFLite",
    Format.KERAS: "Keras",
    Format.PT2: "torch.export",
    Format.TORCH_FACTORY: "a torch module, in eval mode",
    Format.KERAS_FACTORY: "a Keras model",
    Format.TORCHSCRIPT: "TorchScript",
    Format.HUGGING_FACE: "a Hugging Face model, in float32",
}


def source_words(source: Source) -> str:
    if source.text:
        return "a small ONNX model, kept in the entry"
    path = f"{source.path}::{source.part}" if source.part else source.path
    return f"{path} ({_FORMATS[source.format]}, SHA-256 {source.sha256[:12]}…)"


def interface_words(interface: Interface, random: Sequence[str] = ()) -> dict[str, list[str]]:
    fed = {port.fed_by for port in interface.having(Role.STATE)}
    inputs = [port for port in interface.inputs if port.role is not Role.STATE]
    lines = {
        "Inputs": [f"{_port(port)}: {_role(interface, port)}" for port in inputs],
        "States": [*_states(interface)] or ["none"],
        "Outputs": [_port(port) for port in interface.outputs if port.name not in fed],
        "Axes": [_axis(interface, name) for name in interface.axes] or ["none is dynamic"],
        "Rounding": [f"as in {interface.rounding}"],
        "Weights": [*_weights(interface)],
        "Random": [*_random(interface, random)],
    }
    return {label: found for label, found in lines.items() if found}


def call_words(call: Call) -> str:
    given = [f"{name} = {array_words(v)}" for name, v in list(call.inputs.items())[:MOST_INPUTS]]
    more = ["…"] * (len(call.inputs) > MOST_INPUTS)
    start = "set the states, then " if call.states else "restart, then " if call.restart else ""
    start += f"trim by {call.trim}, then " * bool(call.trim)
    start += f"reorder to {list(call.beams)}, then " * bool(call.beams)
    return f"{start}infer {', '.join(given + more)}"


def _port(port: Port) -> str:
    return f"{port.name} {port.dtype} [{', '.join(map(str, port.shape))}]"


def _role(interface: Interface, port: Port) -> str:
    span = f"{port.low:g}..{port.high:g}" if port.is_float else f"{port.low:.0f}..{port.high:.0f}"
    if port.constant is not None:
        return f"always {', '.join(f'{value:.10g}' for value in port.constant.flat[:8])}"
    words = {
        Role.TOKENS: f"token ids in {span}",
        Role.LENGTHS: f"lengths, from {max(1, port.low):.0f} to {port.bound}",
        Role.MASK: "a mask, 1 where a step counts" + ", filled up with 0" * bool(port.bound),
        Role.POSITIONS: f"positions, counting on from call to call within {span}",
        Role.BEAMS: "beam indices, the row that each row continues",
        Role.FILLED: f"the tokens so far, with this call's, up to {port.high:.0f}",
        Role.STARTED: "false in a stream's first call, and then true",
    }.get(port.role, f"values in {span}")
    skips = port.role is Role.POSITIONS and len(port.shape) > 1 and interface.skips_padding
    words += ", without padding" * bool(skips and interface.mask)
    return words + ", the same all through a stream" * port.steady


def _weights(interface: Interface) -> Iterator[str]:
    if stored := interface.compression:
        too = ", and it quantises its activations" * stored.activations
        yield f"{stored.kind}, each off by about {100 * stored.error:.2g}% of a typical one{too}"


def match_words(interface: Interface, against: Counterpart) -> list[str]:
    def pairs(matched: dict[str, str]) -> list[str]:
        return [
            ours if ours == theirs else f"{ours} = {theirs}" for ours, theirs in matched.items()
        ]

    states = pairs(against.states)
    shown = [*states[:2], f"and {len(states) - 2} more"] if len(states) > 3 else states
    own = [
        p.name
        for p in against.interface.inputs
        if p.name not in against.inputs.values() and not p.fed_by
    ]
    lines = {
        "inputs": pairs(against.inputs),
        "outputs": pairs(against.outputs),
        "states": shown or ["none, which only makes a finding less exact"] * interface.is_stateful,
        "the source also gets": own,
    }
    return [f"{label}: {', '.join(items)}" for label, items in lines.items() if items]


def _states(interface: Interface) -> Iterator[str]:
    states = interface.having(Role.STATE)
    for port in states[: MOST_STATES if len(states) > MOST_STATES + 1 else None]:
        start = "grows from empty" if PAST in port.shape else "starts from zeros"
        start = "written by the first call" if port.steady else start
        yield f"{_port(port)} ← {port.fed_by}, {start}"
    if len(states) > MOST_STATES + 1:
        last = states[-1]
        yield f"… and {len(states) - MOST_STATES} more, up to {last.name} ← {last.fed_by}"
    if names := interface.variables:
        shown = ", ".join(names[:MOST_STATES]) + ", …" * (len(names) > MOST_STATES)
        yield f"{counted(len(names), 'variable')} inside the model: {shown}"
    elif interface.holds_state:
        yield "the model holds state" + ", so each stream gets a new session" * (
            not interface.resets
        )


def _axis(interface: Interface, name: str) -> str:
    axis = interface.axes[name]
    span = f"{axis.low}..{axis.high}" if axis.low < axis.high else f"always {axis.low}"
    kinds = {interface.batch: "the batch", interface.time: "time" * (axis.low < axis.high)}
    remarks = [kinds.get(name), "fixed within a stream" * (axis.steady and axis.low < axis.high)]
    return f"{name}: {', '.join(filter(None, [span, *remarks]))}"


def _random(interface: Interface, random: Sequence[str]) -> Iterator[str]:
    if names := [port.name for port in interface.outputs if port.random]:
        which = "any output" if len(names) == len(interface.outputs) else listed(names)
        yield f"it uses {listed(random)}, so the values of {which} cannot be compared"
