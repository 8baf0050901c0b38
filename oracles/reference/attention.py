"""What an attention block returns."""

from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.mixing import flattened, joined_in_time, mix
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.attention import Attention


@mix.register
def _attend(
    block: Attention, math: Exact, site: Hashable, x: Array, past: Array
) -> tuple[Array, Array]:
    queries, keys, values = (
        math.dot((site, name), [(getattr(block, name), x)], None)
        for name in ("queries", "keys", "values")
    )
    cache = joined_in_time(past, np.concatenate([flattened(keys), flattened(values)], axis=-1))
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
    return flattened(mixed.transpose(0, 3, 1, 2, 4)), cache
