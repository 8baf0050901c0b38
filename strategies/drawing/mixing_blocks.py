"""Drawing attention, convolution and state-space blocks."""

import numpy as np

from seqfuzz.strategies.blocks.mixers import Attention, Convolution, Mixer, StateSpace
from seqfuzz.strategies.drawing.swarm import Swarm
from seqfuzz.strategies.drawing.tensors import Values, maybe_wide
from seqfuzz.strategies.features import F, Feature

HEAD_SIZES = (1, 2, 3, 4, 4, 5, 6, 7)
ALIGNED_HEAD_SIZES = (16, 16, 32, 64, 96, 128)
WINDOWS = (1, 2, 2, 3, 4, 5, 8, 16)
SCALES = (0.125, 0.25, 0.5, 1.0, 2.0)
SOFTCAPS = (0.5, 1.0, 2.0, 30.0)
TAPS = (2, 2, 3, 3, 4, 4, 5, 7)
DILATIONS = (2, 2, 3, 4, 8)
CHANNELS = (1, 2, 3, 4, 5, 7, 8)
MODES = (1, 1, 2, 3, 4, 8)
PAST_LENGTHS = (1, 1, 2, 3, 5, 8, 17, 33)


def draw_mixer(kind: Feature, swarm: Swarm, values: Values, width: int) -> Mixer:
    draw = {F.ATTENTION: _attention, F.CONVOLUTION: _convolution, F.STATE_SPACE: _state_space}
    return draw[kind](swarm, values, width)


def _attention(swarm: Swarm, values: Values, width: int) -> Mixer:
    chosen = swarm.chosen
    heads = groups = swarm.one_of((2, 2, 3, 4)) if F.SEVERAL_HEADS in chosen else 1
    if F.GROUPED_HEADS in chosen:
        groups = swarm.one_of((1, 2, 2, 3))
        heads = groups * swarm.one_of((2, 2, 3, 4))
    key_size = value_size = swarm.one_of(maybe_wide(swarm, HEAD_SIZES, 0.7))
    if F.ALIGNED_HEADS in chosen:
        key_size = value_size = swarm.one_of(ALIGNED_HEAD_SIZES) if F.WIDE in chosen else 8
    if F.VALUE_SIZE in chosen:
        value_size = swarm.one_of([size for size in (*HEAD_SIZES, 8) if size != key_size])
    return Attention(
        queries=values.weights((heads, key_size, width)),
        keys=values.weights((groups, key_size, width)),
        values=values.weights((groups, value_size, width)),
        causal=F.NON_CAUSAL not in chosen,
        window=swarm.one_of(WINDOWS) if F.WINDOW in chosen else None,
        scale=swarm.one_of(SCALES) if F.GIVEN_SCALE in chosen else None,
        softcap=swarm.one_of(SOFTCAPS) if F.SOFTCAP in chosen else None,
    )


def _convolution(swarm: Swarm, values: Values, width: int) -> Mixer:
    depthwise, taps = F.DEPTHWISE in swarm.chosen, swarm.one_of(TAPS)
    outputs, inputs = (
        (width, 1) if depthwise else (swarm.one_of(maybe_wide(swarm, CHANNELS, 0.7)), width)
    )
    return Convolution(
        taps=values.weights((outputs, inputs * taps)).reshape(outputs, inputs, taps),
        offset=values.state((outputs,)) if swarm.chance(0.6) else None,
        dilation=swarm.one_of(DILATIONS) if F.DILATED in swarm.chosen else 1,
        depthwise=depthwise,
        silu=F.SILU in swarm.chosen,
    )


def _state_space(swarm: Swarm, values: Values, width: int) -> Mixer:
    shape = (width, swarm.one_of(maybe_wide(swarm, MODES, 0.7)))
    lowest = swarm.one_of((-1.0, 0.0, 0.9))  # Trained decays lie just below 1.
    decay = values.exact(np.asarray(values.random.uniform(lowest, 1, shape)))
    return StateSpace(decay, values.state(shape), values.weights(shape))
