"""The mixers in torch. `x` is [time, batch, width]."""

import functools
from collections.abc import Iterator

import numpy as np

from seqfuzz.oracles.backends.torch.attention import AttentionWriter
from seqfuzz.oracles.backends.torch.module import TorchModule
from seqfuzz.oracles.stages.builder import call, no_code_for
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.linear_attention import KEY_EPSILON, LinearAttention
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import TIME, State, final
from seqfuzz.strategies.features import F


@functools.singledispatch
def write_mixer(block: Mixer, module: TorchModule, state: State) -> Iterator[str]:
    """Lines that bind `x` anew, and the state's next value."""
    raise no_code_for(block)


@write_mixer.register
def _attention(block: Attention, module: TorchModule, state: State) -> Iterator[str]:
    return AttentionWriter(module, block, state).lines()


@write_mixer.register
def _convolution(block: Convolution, module: TorchModule, state: State) -> Iterator[str]:
    made = call(
        "torch.nn.Conv1d",
        *(state.shape[-1], *block.taps.shape[::2]),
        stride=block.stride if block.stride > 1 else None,
        dilation=block.dilation,
        groups=len(block.taps) if block.depthwise else None,
        bias=block.offset is not None,
    )
    layer = module.add(f"layer{state.name[1:]}", made, weight=block.taps, bias=block.offset)
    if module.takes_state:
        yield f"x = torch.cat([{state.name}, x.permute(1, 2, 0)], 2)"
    else:
        yield f"x = torch.nn.functional.pad(x.permute(1, 2, 0), [{block.history}, 0])"
    yield from _next_buffer(module, state.name, block.history)
    yield f"x = {layer}(x).permute(2, 0, 1)"
    if block.silu:
        yield "x = torch.nn.functional.silu(x)"


def _next_buffer(module: TorchModule, name: str, history: int) -> Iterator[str]:
    steps = module.case.model.input_shape[TIME]
    if not module.has(F.IN_PLACE):
        yield f"{final(name)} = x[:, :, -{history}:]"
    elif module.has(F.DYNAMIC_TIME) or steps >= history:
        yield f"{final(name)} = {name}.copy_(x[:, :, -{history}:])"
    else:
        yield f"{name}[:, :, :-{steps}] = {name}[:, :, {steps}:].clone()"
        yield f"{name}[:, :, -{steps}:] = x[:, :, -{steps}:]"
        yield f"{final(name)} = {name}"


@write_mixer.register
def _state_space(block: StateSpace, module: TorchModule, state: State) -> Iterator[str]:
    name = state.name
    parts = ("decay", "drive", "readout")
    decay, drive, readout = (module.buffer(f"{p}{name[1:]}", getattr(block, p)) for p in parts)
    zeros = f"x.new_zeros([x.size(1), {len(block.decay)}, {block.modes}])"
    yield f"{final(name)}, steps = {name if module.takes_state else zeros}, []"
    yield "for frame in x.unbind():"
    if module.has(F.IN_PLACE):
        yield f"    {final(name)}.mul_({decay}).add_({drive} * frame[:, :, None])"
    else:
        yield f"    {final(name)} = {decay} * {final(name)} + {drive} * frame[:, :, None]"
    yield f"    steps.append(({readout} * {final(name)}).sum(2))"
    yield "x = torch.stack(steps)"


@write_mixer.register
def _selective_scan(block: SelectiveScan, module: TorchModule, state: State) -> Iterator[str]:
    name, s, size = state.name, final(state.name), len(block.step)
    stacked = np.concatenate([block.step, block.drive, block.readout])
    choose, rate = (
        module.linear(f"layer{name[1:]}", stacked, None),
        module.buffer(f"rate{name[1:]}", -abs(block.rate)),
    )
    zeros = f"x.new_zeros([x.size(1), {size}, {block.modes}])"
    yield f"{s}, steps = {name if module.takes_state else zeros}, []"
    yield "for frame in x.unbind():"
    yield f"    d, drive, readout = {choose}(frame).split({[size, block.modes, block.modes]}, 1)"
    # By default it returns its input from 20 on, which float64 can tell.
    exact = ", threshold=40.0" * (module.case.model.dtype is DType.FLOAT64)
    yield f"    d = torch.nn.functional.softplus(d{exact})[:, :, None]"
    yield f"    {s} = torch.exp(d * {rate}) * {s} + d * frame[:, :, None] * drive[:, None]"
    yield f"    steps.append((readout[:, None] * {s}).sum(2))"
    yield "x = torch.stack(steps)"


@write_mixer.register
def _linear_attention(block: LinearAttention, module: TorchModule, state: State) -> Iterator[str]:
    name, (heads, keys, values) = state.name, block.state_size
    stacked = np.concatenate(list(block.projections.values()), axis=1)
    project = module.linear(f"layer{name[1:]}", stacked.reshape(-1, stacked.shape[-1]), None)
    sizes = [weights.shape[1] for weights in block.projections.values()]
    start = f"{name}.reshape" if module.takes_state else "x.new_zeros"
    yield f"s, steps = {start}([x.size(1), {heads}, {keys}, {values}]), []"
    yield f"frames = {project}(x).view(x.size(0), x.size(1), {heads}, 1, {sum(sizes)})"
    yield "for frame in frames.unbind():"
    yield f"    {', '.join(block.projections)} = frame.split({sizes}, 3)"
    if block.gates is not None:
        yield "    s = s * torch.sigmoid(g).transpose(2, 3)"
    if block.rates is not None:
        yield f"    k = k * torch.rsqrt((k * k).sum(3, keepdim=True) + {KEY_EPSILON})"
        yield "    v = torch.sigmoid(b) * (v - k @ s)"
    yield "    s = s + k.transpose(2, 3) * v"
    yield f"    steps.append((q @ s).flatten(1) * {keys**-0.5})"
    yield f"x, {final(name)} = torch.stack(steps), s.flatten(1, 2)"
