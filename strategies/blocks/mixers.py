"""The blocks that mix time steps without a recurrent cell: attention, convolution, state space.

Like a recurrent layer, each takes [time, batch, input], and has the batch second in its state.
"""

import attrs

from seqfuzz.strategies.arrays import Array, Shape


@attrs.frozen(eq=False)
class Attention:
    """Self-attention over a cache that grows. The state `k` has the keys and then the values."""

    queries: Array  # [head, key size, input]
    keys: Array  # [group, key size, input]. Neighbouring heads share a group.
    values: Array  # [group, value size, input]
    causal: bool = True  # If not, a step also sees the later steps of its own inference.
    window: int | None = None  # How many positions a step sees, with its own.
    scale: float | None = None  # None is 1 / sqrt(key size).
    softcap: float | None = None
    initial_k: Array | None = None  # [position, batch, group * (key size + value size)]

    @property
    def heads(self) -> int:
        return len(self.queries)

    @property
    def groups(self) -> int:
        return len(self.keys)

    @property
    def key_size(self) -> int:
        return int(self.keys.shape[1])

    @property
    def value_size(self) -> int:
        return int(self.values.shape[1])

    @property
    def initial(self) -> dict[str, Array | None]:
        return {"k": self.initial_k}

    def split(self, cache: Array) -> tuple[Array, Array]:
        """The keys and the values, each with its last axis split into [group, size]."""
        rest, keys = cache.shape[:-1], self.groups * self.key_size
        return (
            cache[..., :keys].reshape(*rest, self.groups, self.key_size),
            cache[..., keys:].reshape(*rest, self.groups, self.value_size),
        )

    def weight_shapes(self, input_size: int) -> dict[str, Shape]:
        return {
            "queries": (self.heads, self.key_size, input_size),
            "keys": (self.groups, self.key_size, input_size),
            "values": (self.groups, self.value_size, input_size),
        }

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        past = 0 if self.initial_k is None or not self.initial_k.ndim else len(self.initial_k)
        return {"k": (past, input_shape[1], self.groups * (self.key_size + self.value_size))}

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], self.heads * self.value_size)


@attrs.frozen(eq=False)
class Convolution:
    """A causal convolution. The state `r` is a buffer of the latest inputs, the oldest first."""

    taps: Array  # [output, input, tap], or [input, 1, tap] if it is depthwise
    offset: Array | None = None  # [output]
    dilation: int = 1
    depthwise: bool = False
    silu: bool = False
    initial_r: Array | None = None  # [history, batch, input]

    @property
    def history(self) -> int:
        return (int(self.taps.shape[2]) - 1) * self.dilation

    @property
    def initial(self) -> dict[str, Array | None]:
        return {"r": self.initial_r}

    def weight_shapes(self, input_size: int) -> dict[str, Shape]:
        channels = (input_size, 1) if self.depthwise else (len(self.taps), input_size)
        return {"taps": (*channels, self.taps.shape[2]), "offset": channels[:1]}

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        return {"r": (self.history, *input_shape[1:])}

    def output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], len(self.taps))


@attrs.frozen(eq=False)
class StateSpace:
    """A diagonal linear scan: s = decay * s + drive * x, and y sums readout * s over the modes."""

    decay: Array  # [input, mode]
    drive: Array  # [input, mode]
    readout: Array  # [input, mode]
    initial_s: Array | None = None  # [mode, batch, input]

    @property
    def modes(self) -> int:
        return int(self.decay.shape[1])

    @property
    def initial(self) -> dict[str, Array | None]:
        return {"s": self.initial_s}

    def weight_shapes(self, input_size: int) -> dict[str, Shape]:
        return dict.fromkeys(("decay", "drive", "readout"), (input_size, self.modes))

    def state_shapes(self, input_shape: Shape) -> dict[str, Shape]:
        return {"s": (self.modes, *input_shape[1:])}

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


Mixer = Attention | Convolution | StateSpace
