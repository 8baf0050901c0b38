"""The arithmetic of the mixers and of normalisation. Sequences are [run, time, batch, width]."""

from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.feedforward import Normalisation
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, Mixer, StateSpace


def mix(math: Exact, site: Hashable, block: Mixer, x: Array, state: Array) -> tuple[Array, Array]:
    """Return the output and the next state."""
    match block:
        case Attention():
            return _attend(math, site, block, x, state)
        case Convolution():
            return _convolve(math, site, block, x, state)
        case StateSpace():
            return _scan(math, site, block, x, state)


def _joined(earlier: Array, later: Array) -> Array:
    return np.concatenate([earlier, later], axis=1)


def _flat(values: Array) -> Array:
    """Join the last two axes."""
    return values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])


def _attend(
    math: Exact, site: Hashable, block: Attention, x: Array, past: Array
) -> tuple[Array, Array]:
    queries, keys, values = (
        math.dot((site, name), [(getattr(block, name), x)], None)
        for name in ("queries", "keys", "values")
    )
    cache = _joined(past, np.concatenate([_flat(keys), _flat(values)], axis=-1))
    keys, values = (part.repeat(block.heads // block.groups, axis=3) for part in block.split(cache))
    # From here on, [run, batch, head, position, size]. A runtime may scale either side first.
    queries, keys, values = (part.transpose(0, 2, 3, 1, 4) for part in (queries, keys, values))
    queries = math.rounded((site, "scaled queries"), queries, abs(queries))
    keys = math.rounded((site, "scaled keys"), keys, abs(keys))
    scores = math.matmul((site, "scores"), queries, keys.swapaxes(-1, -2))
    scores = math.multiply(scores, np.array(block.scale or block.key_size**-0.5))
    if block.softcap:
        capping = Activation(Function.SCALED_TANH, (block.softcap, 1 / block.softcap))
        scores = math.activate((site, "softcap"), capping, scores)

    positions = np.arange(cache.shape[1])
    distance = positions[past.shape[1] :, None] - positions
    visible = ((distance >= 0) | (not block.causal)) & (distance < (block.window or np.inf))
    scores = np.where(visible, scores, -np.inf)
    scores = scores - scores.max(axis=-1, keepdims=True)
    weights = np.exp(scores)
    weights = weights / weights.sum(axis=-1, keepdims=True)
    # exp turns the rounding of its argument into a relative error. It and the division add theirs.
    weights = math.rounded((site, "softmax"), weights, weights * (2 - np.where(visible, scores, 0)))
    mixed = math.matmul((site, "output"), weights * visible, values)
    return _flat(mixed.transpose(0, 3, 1, 2, 4)), cache


def _convolve(
    math: Exact, site: Hashable, block: Convolution, x: Array, buffer: Array
) -> tuple[Array, Array]:
    padded, time = _joined(buffer, x), x.shape[1]
    starts = range(0, block.history + 1, block.dilation)
    windows = np.stack([padded[:, start : start + time] for start in starts], axis=-1)
    if block.depthwise:
        y = math.weigh((site, "taps"), block.taps[:, 0], windows)
        y = y if block.offset is None else math.add((site, "offset"), y, block.offset)
    else:
        product = (_flat(block.taps)[None], _flat(windows))
        biases = None if block.offset is None else block.offset[None, None]
        y = math.dot((site, "taps"), [product], biases)[..., 0, :]
    y = math.rounded((site, "transform"), y, _transform_size(block, padded))
    if block.silu:
        y = math.multiply(y, math.activate((site, "silu"), Activation(Function.SIGMOID), y))
    return y, padded[:, time:]


def _transform_size(block: Convolution, padded: Array) -> Array:
    """An FFT or Winograd kernel spreads its rounding over a tile, past each output's own window."""
    typical = abs(padded).max(axis=1, keepdims=True, initial=0) / 2
    norms = np.sqrt((block.taps**2).sum(axis=-1))
    return np.asarray(
        typical * norms[:, 0] if block.depthwise else np.sqrt(typical**2 @ norms.T**2)
    )


def _scan(
    math: Exact, site: Hashable, block: StateSpace, x: Array, state: Array
) -> tuple[Array, Array]:
    state, y = np.moveaxis(state, 1, -1), np.zeros(x.shape)
    for time in range(x.shape[1]):
        state = math.add((site, "state"), block.decay * state, block.drive * x[:, time, ..., None])
        y[:, time] = math.weigh((site, "readout"), block.readout, state)
    return y, np.moveaxis(state, -1, 1)


def normalise(math: Exact, site: Hashable, block: Normalisation, x: Array) -> Array:
    share = np.full(x.shape[-1], 1 / x.shape[-1])
    centred = x
    if not block.rms:
        centred = math.add((site, "centred"), x, -math.weigh((site, "mean"), share, x)[..., None])
    variance = math.weigh((site, "variance"), share, math.multiply(centred, centred))[..., None]
    # Runtimes also take the mean's square from the mean square, which rounds both in full.
    squares = math.multiply(x, x).mean(axis=-1, keepdims=True)
    variance = math.rounded((site, "one pass"), variance, 2 * squares + block.epsilon)
    y = centred / np.sqrt(variance + block.epsilon) * block.gain
    y = math.rounded((site, "scaled"), y, 2 * abs(y))
    return y if block.shift is None else math.add((site, "shift"), y, block.shift)
