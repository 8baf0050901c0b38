"""What a state-space scan returns."""

from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.mixing import mix
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.state_space import StateSpace


@mix.register
def _scan(
    block: StateSpace, math: Exact, site: Hashable, x: Array, state: Array
) -> tuple[Array, Array]:
    state, y = np.moveaxis(state, 1, -1), np.zeros(x.shape)
    for time in range(x.shape[1]):
        state = math.add((site, "state"), block.decay * state, block.drive * x[:, time, ..., None])
        y[:, time] = math.weigh((site, "readout"), block.readout, state)
    return y, np.moveaxis(state, -1, 1)
