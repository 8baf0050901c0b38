"""What the mixers' references share. Sequences and states have the axis of runs in front."""

import functools
from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.block import Mixer


@functools.singledispatch
def mix(block: Mixer, math: Exact, site: Hashable, x: Array, state: Array) -> tuple[Array, Array]:
    """Return the output and the next state. `site` tells this block's rounding from others'."""
    raise NotImplementedError(
        f"{type(block).__name__} has no reference that interpreter.py imports"
    )


def joined_in_time(earlier: Array, later: Array) -> Array:
    return np.concatenate([earlier, later], axis=1)


def flattened(values: Array) -> Array:
    """Join the last two axes."""
    return values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])
