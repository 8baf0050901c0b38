"""What a convolution returns."""

from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.mixing import flattened, joined_in_time, mix
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.convolution import Convolution


@mix.register
def _convolve(
    block: Convolution, math: Exact, site: Hashable, x: Array, buffer: Array
) -> tuple[Array, Array]:
    padded, time = joined_in_time(buffer, x), x.shape[1]
    starts = range(0, block.history + 1, block.dilation)
    windows = np.stack(
        [padded[:, start : start + time : block.stride] for start in starts], axis=-1
    )
    if block.depthwise:
        y = math.weigh((site, "taps"), block.taps[:, 0], windows)
        y = y if block.offset is None else math.add((site, "offset"), y, block.offset)
    else:
        product = (flattened(block.taps)[None], flattened(windows))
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
