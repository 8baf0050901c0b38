"""The steps of a script."""

from enum import StrEnum, auto

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array


@attrs.frozen(eq=False)
class Infer:
    """Run the model. A recurrent model takes [time, batch, input], and may be told of padding."""

    x: Array
    lengths: Array | None = None  # [batch]
    mask: Array | None = None  # [time, batch]; 1 where a step counts
    beams: Array | None = None  # [batch]; first, each row of a cache becomes the row named here
    # [time, batch]; 0 where a token is padding, which attention never sees. Other blocks ignore it.
    attention_mask: Array | None = None

    @property
    def valid(self) -> Array:
        """Which [time, batch] positions count."""
        if self.lengths is not None:
            return np.asarray(np.arange(len(self.x))[:, None] < self.lengths)
        if self.mask is not None:
            return np.asarray(self.mask != 0)
        return np.ones(self.x.shape[:2], bool)


@attrs.frozen
class Query:
    """Read every state, with its name, type and shape."""


@attrs.frozen(eq=False)
class Set:
    state: str
    value: Array


@attrs.frozen
class Reset:
    state: str


@attrs.frozen
class ResetAll:
    """Return every state to its initial value."""


@attrs.frozen
class Trim:
    """Take the last positions back from every cache of keys and values."""

    count: int


class Mistake(StrEnum):
    EXTRA_INPUT = auto()
    MISSING_INPUT = auto()
    MISNAMED_INPUT = auto()
    WRONG_DTYPE = auto()
    WRONG_SHAPE = auto()
    WRONG_STATE_SHAPE = auto()


@attrs.frozen
class Misuse:
    """Repeat the script's first inference, or set a state, with a mistake that must be refused."""

    mistake: Mistake


Step = Infer | Query | Set | Reset | ResetAll | Trim | Misuse
