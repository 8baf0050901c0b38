"""A torch module. Neighbouring layers that are alike become one multi-layer module."""

import itertools

import numpy as np

from seqfuzz.oracles.reference import Tensors
from seqfuzz.oracles.stage import Builder, Stage, call, lacks, lacks_together, mapping, stack_gates
from seqfuzz.strategies.activations import Function
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.case import OUTPUT, final
from seqfuzz.strategies.features import FUNCTIONS, F
from seqfuzz.strategies.layers import Cell, Gate, GateOrder, Recurrent
from seqfuzz.strategies.script import Infer

TORCH_GATES: GateOrder = {
    Cell.RNN: (Gate.CANDIDATE,),
    Cell.GRU: (Gate.RESET, Gate.UPDATE, Gate.CANDIDATE),
    Cell.LSTM: (Gate.INPUT, Gate.FORGET, Gate.CANDIDATE, Gate.OUTPUT),
}

Stack = list[tuple[int, Recurrent]]  # Layers with their indices in the model.

_ONLY_RELU = "torch's only other activation is the plain RNN's relu"


class TorchBuilder(Builder):
    stage = Stage(
        "torch",
        modules=("torch",),
        limits=(
            *lacks("torch has no memory block", F.MEMORY),
            *lacks(
                "torch's recurrent modules have no such argument",
                *(F.REVERSE, F.PEEPHOLES, F.CLIP, F.INPUT_FORGET, F.LINEAR_AFTER_RESET),
            ),
            *lacks(_ONLY_RELU, F.DIRECTIONAL_ACTIVATIONS, *(set(FUNCTIONS) - {F.RELU})),
            *lacks_together(_ONLY_RELU, F.ACTIVATIONS, F.LSTM),
            *lacks_together(_ONLY_RELU, F.ACTIVATIONS, F.GRU),
            *lacks(
                "a packed sequence has lengths of at least 1, and is padded with zeros",
                *(F.MASK, F.ZERO_LENGTH, F.REPEAT_PADDING),
            ),
        ),
        # An eager module has no static axes, but only these switches let the shapes vary.
        switches=(F.BATCH_FIRST, F.DYNAMIC_TIME, F.DYNAMIC_BATCH),
    )
    imports = ("import torch",)

    def write(self) -> None:
        model = self.case.model
        alike = itertools.groupby(enumerate(model.layers), lambda item: _arguments(item[1]))
        stacks = [list(stack) for _, stack in alike]
        widths = {index: shape[-1] for index, _, shape in model.walk()}
        self.lines += ["class Model(torch.nn.Module):", "    def __init__(self):"]
        self.lines.append("        super().__init__()")
        for stack in stacks:
            index, layer = stack[0]
            module = call(
                f"torch.nn.{layer.cell.upper()}",
                widths[index],
                **_arguments(layer)[1],
                num_layers=len(stack) if len(stack) > 1 else None,
                batch_first=self.has(F.BATCH_FIRST) or None,
                bias=layer.directions[0].bias is not None,
            )
            self.lines.append(f"        self.layer{index} = {module}")
        self._write_forward(stacks)
        self.lines += ["", "", f"model = Model().to(torch.{model.dtype}).eval()"]
        self.lines.append("model.load_state_dict({")
        for stack in stacks:
            for name, values in _parameters(stack).items():
                variable = self.array(name.replace(".", "_"), values)
                self.lines.append(f'    "{name}": torch.tensor({variable}),')
        self.lines.append("})")

    def feeds(self, infer: Infer) -> Tensors:
        feeds = {"x": self.typed(self.present(OUTPUT, infer.x)[OUTPUT])}
        if infer.lengths is not None:
            feeds["lengths"] = infer.lengths.astype(np.int64)
        return feeds

    def present(self, name: str, values: Array) -> Tensors:
        # States ignore batch_first.
        swap = name == OUTPUT and self.has(F.BATCH_FIRST)
        return {name: values.swapaxes(0, 1) if swap else values}

    def _write_forward(self, stacks: list[Stack]) -> None:
        states = self.case.model.states
        takes_state = self.carried or any(state.given is not None for state in states.values())
        if takes_state and not self.carried:
            self.fed = {n: v for state in states.values() for n, v in self.initial(state).items()}
        inputs = ["x", *(states if takes_state else [])]
        bfloat16 = self.case.model.dtype is DType.BFLOAT16
        body = [f"{name} = {name}.bfloat16()" for name in inputs if bfloat16]

        padded = any(infer.lengths is not None for infer in self.case.infers)
        batch_first = self.has(F.BATCH_FIRST)
        if padded:
            body.append(f"time = x.shape[{int(batch_first)}]")
            packing = f"x, lengths.cpu(), {batch_first}, enforce_sorted=False"
            body.append(f"x = torch.nn.utils.rnn.pack_padded_sequence({packing})")
        for stack in stacks:
            body += _call_stack(stack, takes_state)
        if padded:
            padding = f"x, {batch_first}, total_length=time"
            body.append(f"x, _ = torch.nn.utils.rnn.pad_packed_sequence({padding})")

        finals = map(final, states if self.carried else [])
        self.outputs = list(dict.fromkeys([*self.case.outputs, *finals]))
        widen = ".float()" if bfloat16 else ""
        results = {name: ("x" if name == OUTPUT else name) + widen for name in self.outputs}
        body.append(f"return {mapping(results)}")
        arguments = ", ".join([*inputs, *(["lengths"] if padded else [])])
        self.lines += ["", f"    def forward(self, {arguments}):"]
        self.lines += [f"        {line}" for line in body]


def _arguments(layer: Recurrent) -> tuple[object, dict[str, object]]:
    """What the layers of one module have in common: their kind, and the keywords for it."""
    side = layer.directions[0]
    return (layer.cell, side.bias is None), {
        "hidden_size": layer.hidden_size,
        "proj_size": None if side.projection is None else layer.output_size,
        "nonlinearity": "relu" if layer.activations(side)[0].function is Function.RELU else None,
        "bidirectional": layer.backward is not None or None,
    }


def _call_stack(stack: Stack, takes_state: bool) -> list[str]:
    first, layer = stack[0]
    names = {kind: [f"{kind}{index}" for index, _ in stack] for kind in layer.initial}

    def grouped(parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

    if len(stack) == 1:
        given = [parts[0] for parts in names.values()]
        returned, splitting = list(map(final, given)), []
    else:
        given = [f"torch.cat([{', '.join(parts)}])" for parts in names.values()]
        returned = list(names)
        splitting = [
            f"{', '.join(map(final, parts))} = {kind}.chunk({len(stack)})"
            for kind, parts in names.items()
        ]
    arguments = f"x, {grouped(given)}" if takes_state else "x"
    return [f"x, {grouped(returned)} = self.layer{first}({arguments})", *splitting]


def _parameters(stack: Stack) -> Tensors:
    parameters: Tensors = {}
    for depth, (_, layer) in enumerate(stack):
        for side, suffix in zip(layer.directions, ("", "_reverse"), strict=False):
            gated = {"weight_ih": side.input, "weight_hh": side.recurrent}
            if side.bias is not None:
                gated |= {"bias_ih": side.bias[0], "bias_hh": side.bias[1]}
            arrays = {name: stack_gates(v, layer.cell, TORCH_GATES) for name, v in gated.items()}
            if side.projection is not None:
                arrays["weight_hr"] = side.projection
            for name, values in arrays.items():
                parameters[f"layer{stack[0][0]}.{name}_l{depth}{suffix}"] = values
    return parameters
