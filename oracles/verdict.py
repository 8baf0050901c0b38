"""What can come of running a case on a route."""

from enum import StrEnum, auto

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array

NEXT_LINE = " | "  # Joins two lines of an error, where one alone does not give the cause.


class Verdict(StrEnum):
    AGREE = auto()
    MISMATCH = auto()
    ERROR = auto()
    CRASH = auto()
    TIMEOUT = auto()
    INCONCLUSIVE = auto()
    UNSUPPORTED = auto()

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.MISMATCH, Verdict.ERROR, Verdict.CRASH, Verdict.TIMEOUT)

    @property
    def is_decided(self) -> bool:
        return self is Verdict.AGREE or self.is_failure


class Wrong(StrEnum):
    """What was wrong in a mismatch, or that a crash was a worker passing its memory cap."""

    VALUES = auto()
    SHAPE = auto()
    DTYPE = auto()
    NAMES = auto()
    INCONSISTENT = auto()  # A metamorphic oracle's second pass gave other results than the first.
    ACCEPTED = auto()  # A misuse was not refused.
    MEMORY = auto()


@attrs.frozen(eq=False)
class Outcome:
    """A verdict with its evidence. Tensors have the names and layout of the route."""

    verdict: Verdict  #: `mismatch`, `error`, `crash` or `timeout`, in an entry
    #: `values`, `shape`, `dtype`, `names`, `accepted` for a misuse, `inconsistent` for a second
    #: pass, or `memory`
    wrong: Wrong | None = None
    step: int | None = None  #: None while the model is being built or compiled
    message: str = ""  #: In words
    tensor: str = ""  #: The wrong one's name
    expected_names: tuple[str, ...] = ()  #: Where the names are wrong
    expected: Array | None = None  #: In the route's layout. For `check`, the other route's result.
    actual: Array | None = None  #: In the same layout
    budget: Array | None = None  #: Infinite for an element that is not compared
    during: str = ""  #: The stage that was building or converting the model when it failed
    #: The precision in effect, a converter's operators, or a quantised LSTM's gates
    details: tuple[str, ...] = ()
    expected_dtype: str = ""  #: Of a user's model's output. A drawn model says it itself.


def digits(budget: Array | float, expected: Array | float) -> int:
    """How many significant digits show an error as small as the budget."""
    return 16 if np.any(budget < 1e-7 * np.abs(expected)) else 7


def beyond_budget(actual: Array, expected: Array, budget: Array) -> Array:
    """Which elements are wrong. NaN always is, unless the budget is infinite."""
    with np.errstate(all="ignore"):
        return np.asarray(~(abs(actual - expected) <= budget) & np.isfinite(budget))


def excess_of(actual: Array, expected: Array, budget: Array) -> Array:
    """Each element's error, in budgets. That of a NaN is infinite."""
    with np.errstate(all="ignore"):
        error = abs(actual - expected)
        ratio = np.where((error == 0) | np.isinf(budget), 0, error / budget)
    return np.asarray(np.nan_to_num(ratio, nan=np.inf, posinf=np.inf))
