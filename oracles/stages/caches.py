"""How a model lays out an attention block's cache, and what it keeps beside it."""

from collections.abc import Iterator
from enum import Enum, auto

import attrs
import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.protocol.block import present
from seqfuzz.strategies.data.case import TIME, Case
from seqfuzz.strategies.data.held import longest_cache
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F

POSITION_AXIS = 2  # Of [batch, group, position, size].


class Layout(Enum):
    GROWING = auto()
    PREALLOCATED = auto()  # Position p is in slot p.
    RING = auto()  # Position p is in slot p modulo the capacity.
    SLIDING = auto()  # The oldest positions drop out as new ones come in.


@attrs.frozen
class Cache:
    """Beside `key` and `value`, its parts are int32, with the batch first."""

    index: str  # Each part's name ends with it.
    layout: Layout = Layout.GROWING
    capacity: int = 0
    has_length: bool = False  # `length`: how many tokens each row has had.
    has_tokens: bool = False  # `tokens` [batch, 1, position]: 0 where it holds padding.
    has_origins: bool = False  # `origins` [batch, position]: the row that holds each of a beam's.
    step: float = 0  # If keys and values are int8, what 1 stands for.

    @property
    def kinds(self) -> list[str]:
        beside = {"length": self.has_length, "tokens": self.has_tokens, "origins": self.has_origins}
        return ["key", "value", *present(beside)]

    def grows(self, part: str) -> bool:
        return self.layout is Layout.GROWING and not part.startswith("length")

    def parts(self, keys: Array, values: Array) -> Tensors:
        rows, _, length, _ = keys.shape
        spare = [(0, 0), (0, 0), (0, max(0, self.capacity - length)), (0, 0)]
        keys, values = (np.pad(part, spare) for part in (keys, values))
        if self.step:
            keys, values = (np.rint(part / self.step).astype(np.int8) for part in (keys, values))
        every = {
            "key": keys,
            "value": values,
            "length": np.full(rows, length, np.int32),
            "tokens": np.ones((rows, 1, length), np.int32),
            "origins": np.indices((rows, self.capacity), np.int32)[0],
        }
        return {kind + self.index: every[kind] for kind in self.kinds}

    def trimming(self, count: int) -> Iterator[str]:
        """Code for a session whose `state` was just read. A buffer keeps its stale positions."""
        for name in (kind + self.index for kind in self.kinds):
            if name.startswith("length"):
                yield f'session.set("{name}", state["{name}"] - {count})'
            elif self.grows(name):
                yield f'session.set("{name}", state["{name}"][:, :, :-{count}].copy())'


def room_for(case: Case) -> int:
    """Positions enough for any session of the case. Now and then they are all filled."""
    # A converter's example follows the initial cache, and is one step longer on a dynamic axis.
    example = case.model.input_shape[TIME] + (F.DYNAMIC_TIME in case.options)
    example += max((len(cache.initial) for cache in case.model.caches), default=0)
    longest = max(longest_cache(case), example)
    if F.METAMORPHIC in features_of(case):  # A neighbour runs each inference twice, with no reset.
        longest += 2 * sum(len(infer.x) for infer in case.infers)
    return -(-longest // 4) * 4


def rotary_tables(block: Attention, positions: int) -> dict[str, Array]:
    """[position, pair]"""
    angles = block.angles(np.arange(positions))
    return {"cos": np.cos(angles), "sin": np.sin(angles)}
