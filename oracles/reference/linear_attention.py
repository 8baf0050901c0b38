"""What linear attention returns."""

from collections.abc import Hashable

import numpy as np

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.mixing import flattened, mix
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.linear_attention import KEY_EPSILON, LinearAttention

_SIGMOID = Activation(Function.SIGMOID)


@mix.register
def _attend(
    block: LinearAttention, math: Exact, site: Hashable, x: Array, state: Array
) -> tuple[Array, Array]:
    # Each is [run, time, batch, head, size], and the state [run, batch, head, value, key].
    parts = {n: math.dot((site, n), [(w, x)], None) for n, w in block.projections.items()}
    heads, size, _ = block.state_size
    state = state.reshape(*state.shape[:3], heads, size).transpose(0, 2, 3, 1, 4)
    if "g" in parts:  # Operators take its logarithm, whose rounding exp makes a relative error.
        gates = math.activate((site, "gate"), _SIGMOID, parts["g"])
        terms = np.logaddexp(0, -parts["g"]) + math.softplus_terms(-parts["g"])
        parts["g"] = math.rounded((site, "log"), gates, gates * (2 + terms))
    if "b" in parts:
        parts["b"] = math.activate((site, "rate"), _SIGMOID, parts["b"])
        squares = math.weigh((site, "length"), parts["k"], parts["k"])[..., None]
        unit = parts["k"] / np.sqrt(squares + KEY_EPSILON)
        parts["k"] = math.rounded((site, "unit"), unit, 2 * abs(unit))

    steps = []
    for time in range(x.shape[1]):
        now = {name: values[:, time] for name, values in parts.items()}
        keys, update = now["k"][..., None, :], now["v"]
        if "g" in now:
            state = state * now["g"][..., None, :]
        if "b" in now:
            recalled = math.weigh((site, "recall"), keys, state)
            update = now["b"] * math.add((site, "delta"), update, -recalled)
        state = math.add((site, "state"), state, math.multiply(update[..., None], keys))
        read = math.weigh((site, "y"), now["q"][..., None, :], state) * size**-0.5
        steps.append(flattened(math.rounded((site, "scaled"), read, abs(read))))
    return np.stack(steps, axis=1), flattened(state.transpose(0, 3, 1, 2, 4))
