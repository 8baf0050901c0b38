"""What a selective scan returns."""

from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.mixing import mix
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan


@mix.register
def _scan(
    block: SelectiveScan, math: Exact, site: Hashable, x: Array, state: Array
) -> tuple[Array, Array]:
    # Each is [run, time, batch, 1, size].
    step, drive, readout = (
        math.dot((site, name), [(getattr(block, name)[None], x)], None)
        for name in ("step", "drive", "readout")
    )
    step = math.activate((site, "softplus"), Activation(Function.SOFTPLUS), step).swapaxes(-1, -2)
    exponent = step * abs(block.rate)
    decay = math.rounded((site, "decay"), np.exp(-exponent), np.exp(-exponent) * (2 + exponent))
    driven = math.multiply(math.multiply(step, x[..., None]), drive)
    driven = math.rounded((site, "driven"), driven, 2 * abs(driven))

    state, y = np.moveaxis(state, 1, -1), np.zeros(x.shape)
    for time in range(x.shape[1]):
        state = math.add((site, "state"), decay[:, time] * state, driven[:, time])
        y[:, time] = math.weigh((site, "y"), readout[:, time], state)
    return y, np.moveaxis(state, -1, 1)
