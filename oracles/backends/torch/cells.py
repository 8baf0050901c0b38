"""A recurrent layer in torch as a loop around `LSTMCell`, `GRUCell` or `RNNCell`."""

from collections.abc import Iterator

from seqfuzz.oracles.backends.torch.module import TORCH_GATES, TorchModule
from seqfuzz.oracles.stages.builder import call, stack_gates
from seqfuzz.strategies.blocks.recurrent import Recurrent
from seqfuzz.strategies.data.case import final


def looped_layer(module: TorchModule, index: int, layer: Recurrent, width: int) -> Iterator[str]:
    sides = range(len(layer.directions))
    for side, weights in enumerate(layer.directions):
        gated = {"weight_ih": weights.input, "weight_hh": weights.recurrent}
        if weights.bias is not None:
            gated |= {"bias_ih": weights.bias[0], "bias_hh": weights.bias[1]}
        arrays = {name: stack_gates(v, layer.cell, TORCH_GATES) for name, v in gated.items()}
        kind = f"torch.nn.{layer.cell.upper()}Cell"
        made = call(kind, width, layer.hidden_size, bias=weights.bias is not None)
        cell = module.add(f"layer{index}_{side}", made, **arrays)
        zeros = f"x.new_zeros([x.size(1), {layer.hidden_size}])"
        for name in layer.initial:
            yield f"{name}_{side} = {f'{name}{index}[{side}]' if module.takes_state else zeros}"
        held, flip = ", ".join(f"{name}_{side}" for name in layer.initial), ".flip(0)" * side
        yield "steps = []"
        yield f"for frame in x{flip}.unbind():"
        yield f"    {held} = {cell}(frame, ({held}))"
        yield f"    steps.append(h_{side})"
        yield f"y_{side} = torch.stack(steps){flip}"
    yield f"x = torch.cat([{', '.join(f'y_{side}' for side in sides)}], 2)"
    for name in layer.initial:
        ends = ", ".join(f"{name}_{side}" for side in sides)
        yield f"{final(f'{name}{index}')} = torch.stack([{ends}])"
