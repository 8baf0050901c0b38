"""What the blocks without state return. Tensors have the axis of runs in front."""

import functools
from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.protocol.block import Feedforward
from seqfuzz.strategies.blocks.reshaping import Reshaping, Transpose


@functools.singledispatch
def transform(block: Feedforward, math: Exact, site: Hashable, x: Array) -> Array:
    raise NotImplementedError(f"{type(block).__name__} has no reference")


@transform.register
def _map(block: Linear, math: Exact, site: Hashable, x: Array) -> Array:
    math.expect(x)
    offsets = None if block.offset is None else block.offset[None, None]
    return math.dot(site, [(block.weight[None], x)], offsets)[..., 0, :]


@transform.register
def _look_up(block: Embedding, math: Exact, site: Hashable, x: Array) -> Array:
    return np.asarray(block.table[x[..., 0].astype(int)])


@transform.register
def _transpose(block: Transpose, math: Exact, site: Hashable, x: Array) -> Array:
    return x.swapaxes(block.first + 1, block.second + 1)


@transform.register
def _reshape(block: Reshaping, math: Exact, site: Hashable, x: Array) -> Array:
    return x.reshape(len(x), *block.output_shape(x.shape[1:]))


@transform.register
def _normalise(block: Normalisation, math: Exact, site: Hashable, x: Array) -> Array:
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
