"""Attention, convolution and state-space blocks in torch. `x` is [time, batch, width]."""

import functools
from collections.abc import Iterator

import numpy as np

from seqfuzz.oracles.backends.torch.module import TorchModule
from seqfuzz.oracles.stages.builder import call
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import TIME, State, final
from seqfuzz.strategies.features import F


@functools.singledispatch
def write_mixer(block: Mixer, module: TorchModule, state: State) -> Iterator[str]:
    """Lines that bind `x` anew, and the state's next value."""
    raise NotImplementedError(f"this builder has no code for {type(block).__name__}")


@write_mixer.register
def _attention(block: Attention, module: TorchModule, state: State) -> Iterator[str]:
    index = state.name[1:]
    k, v = final(f"key{index}"), final(f"value{index}")
    for variable, name in (("q", "queries"), (k, "keys"), (v, "values")):
        weights = getattr(block, name)
        linear = module.linear(f"{name}{index}", weights.reshape(-1, weights.shape[-1]), None)
        split = call("view", "x.size(0)", "x.size(1)", *weights.shape[:2])
        yield f"{variable} = {linear}(x).{split}.permute(1, 2, 0, 3)"
    for name in (f"key{index}", f"value{index}") if module.takes_state else ():
        past = f"{name}.index_select(0, beams)" if module.takes_beams else name
        yield f"{final(name)} = torch.cat([{past}, {final(name)}], 2)"
    # `is_causal` aligns the first query with the first key, which is wrong once there is a past.
    plainly_causal = block.causal and not (
        module.takes_state or block.window or module.has(F.EXPLICIT_MASK)
    )
    masked = block.causal and (not plainly_causal or module.has(F.ATTENTION_LAYER))
    if masked:
        yield f"rows = torch.arange({k}.size(2) - q.size(2), {k}.size(2), device=x.device)"
        yield f"distance = rows[:, None] - torch.arange({k}.size(2), device=x.device)"
        near = f" & (distance < {block.window})" if block.window else ""
        yield f"mask = (distance >= 0){near}"
        if module.has(F.ADDITIVE_MASK):
            yield 'mask = torch.zeros_like(mask, dtype=x.dtype).masked_fill(~mask, float("-inf"))'
    if module.has(F.ATTENTION_LAYER):
        yield from _attention_layer(module, index, block, plainly_causal)
        return
    yield "x = " + call(
        "torch.nn.functional.scaled_dot_product_attention",
        *("q", k, v, *["mask"] * masked),
        is_causal=plainly_causal or None,
        scale=block.scale,
        enable_gqa=block.heads > block.groups or None,
    )
    yield "x = x.permute(2, 0, 1, 3).flatten(2)"


def _attention_layer(
    module: TorchModule, index: str, block: Attention, plainly_causal: bool
) -> Iterator[str]:
    """It keeps no cache, so it gets projected inputs, and its own projections are the identity."""
    same = np.eye(block.heads * block.value_size)
    made = call("torch.nn.MultiheadAttention", len(same), block.heads, bias=False)
    weights = {"in_proj_weight": np.tile(same, (3, 1)), "out_proj.weight": same}
    parts = ("q", final(f"key{index}"), final(f"value{index}"))
    hidden = "mask" if module.has(F.ADDITIVE_MASK) else "~mask"
    yield "x, _ = " + call(
        module.add(f"layer{index}", made, **weights),
        *(f"{part}.permute(2, 0, 1, 3).flatten(2)" for part in parts),
        *[f"attn_mask={hidden}"] * block.causal,
        need_weights=module.has(F.WITH_SCORES),
        is_causal=plainly_causal or None,
    )


@write_mixer.register
def _convolution(block: Convolution, module: TorchModule, state: State) -> Iterator[str]:
    made = call(
        "torch.nn.Conv1d",
        *(state.shape[-1], *block.taps.shape[::2]),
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
