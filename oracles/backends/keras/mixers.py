"""Attention, convolution and state-space blocks in Keras. Sequences are [batch, time, width]."""

import functools
from collections.abc import Iterator

import numpy as np

from seqfuzz.oracles.backends.keras.model import KerasModel
from seqfuzz.oracles.stages.builder import call, no_code_for
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.protocol.block import Mixer
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.case import State, final
from seqfuzz.strategies.features import F


@functools.singledispatch
def write_mixer(block: Mixer, model: KerasModel, state: State, flow: str) -> Iterator[str]:
    """Lines that bind `y`, and the state's next value."""
    raise no_code_for(block)


@write_mixer.register
def _attention(block: Attention, model: KerasModel, state: State, flow: str) -> Iterator[str]:
    index = state.name[1:]
    for name in ("queries", "keys", "values"):
        weights = getattr(block, name)
        made = model.layer("EinsumDense", '"bti,ihs->bths"', (None, *weights.shape[:2]))
        yield from model.apply(
            f"{name}{index}", made, flow, name, kernel=weights.transpose(2, 0, 1)
        )
    if model.has(F.ATTENTION_LAYER):
        yield from _attention_layer(model, f"layer{index}", block, flow)
    else:
        attending = ("keras.ops.dot_product_attention", "queries", "keys", "values")
        yield "y = " + call(*attending, scale=block.scale, is_causal=block.causal)
        yield f"y = {model.layer('Reshape', (-1, block.heads * block.value_size))}(y)"
    for name in ("key", "value"):
        yield f"{final(name + index)} = keras.ops.transpose({name}s, [0, 2, 1, 3])"


def _attention_layer(model: KerasModel, name: str, block: Attention, flow: str) -> Iterator[str]:
    """Its last projection is the identity."""
    heads, size, scored = block.heads, block.value_size, model.has(F.WITH_SCORES)
    made = model.layer("MultiHeadAttention", heads, size, use_bias=False, output_shape=heads * size)
    weights = {n: getattr(block, n).transpose(2, 0, 1) for n in ("queries", "keys", "values")}
    weights["output"] = np.eye(heads * size).reshape(heads, size, -1)
    arguments = f"{flow}, {flow}, use_causal_mask={block.causal}, return_attention_scores={scored}"
    return model.apply(name, made, arguments, "y, _" if scored else "y", **weights)


@write_mixer.register
def _convolution(block: Convolution, model: KerasModel, state: State, flow: str) -> Iterator[str]:
    index, given = state.name[1:], state.given is not None
    if given:
        buffer = f"{model.operations}.transpose({state.name}, [0, 2, 1])"
        yield f"padded = {model.layer('Concatenate', 1)}([{buffer}, {flow}])"
    else:
        yield f"padded = {model.layer('ZeroPadding1D', (block.history, 0))}({flow})"
    latest = f"padded[:, -{block.history}:]"
    yield f"{final(state.name)} = {model.operations}.transpose({latest}, [0, 2, 1])"
    made = model.layer(
        "Conv1D",
        *block.taps.shape[::2],
        strides=block.stride if block.stride > 1 else None,
        padding=None if given else "causal",
        dilation_rate=block.dilation,
        groups=len(block.taps) if block.depthwise else None,
        activation="swish" if block.silu else None,
        use_bias=block.offset is not None,
    )
    weights = {"kernel": block.taps.T, "bias": block.offset}
    yield from model.apply(f"layer{index}", made, "padded" if given else flow, "y", **weights)


@write_mixer.register
def _state_space(block: StateSpace, model: KerasModel, state: State, flow: str) -> Iterator[str]:
    """A cell's state has one axis of units, so matrices spread the input and gather the output."""
    index, (width, modes) = state.name[1:], block.decay.shape
    spread = np.eye(width).repeat(modes, axis=1)
    arrays = {
        "decay": block.decay.ravel(),
        "drive": spread * block.drive.ravel(),
        "readout": (spread * block.readout.ravel()).T,
    }
    decay, drive, readout = (
        f"{model.operations}.cast({model.array(f'{name}{index}', values)}, x.dtype)"
        for name, values in arrays.items()
    )
    yield f"class Cell{index}(keras.layers.Layer):"
    yield f"    state_size, output_size = {width * modes}, {width}"
    yield "    def call(self, x, states):"
    yield f"        s = states[0] * {decay} + {model.operations}.matmul(x, {drive})"
    yield f"        return {model.operations}.matmul(s, {readout}), [s]"
    yield f"layer{index} = " + model.layer(
        "RNN",
        call(f"Cell{index}", dtype=model.dtype),
        return_sequences=True,
        return_state=True,
        stateful=model.has(F.STATEFUL) or None,
    )
    start = [] if state.given is None else [f"initial_state=[{state.name}]"]
    yield f"y, {final(state.name)} = {call(f'layer{index}', flow, *start)}"
    model.states[state.name] = f"layer{index}.states[0]"
