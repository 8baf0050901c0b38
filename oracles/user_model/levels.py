"""How much noise stands for each kind of arithmetic."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import attrs
import numpy as np

from seqfuzz.oracles.reference.precision import Arithmetic
from seqfuzz.strategies.text import listed
from seqfuzz.strategies.user_model.case import UserCase
from seqfuzz.strategies.user_model.interface import Compression, Rounding

# What a failure's details say of its budget, which a reproducer has to apply in the same way.
BY_ROW = "The budget is for the root mean square of a row's errors."
CENTRED = "Each row's mean is taken off, since softmax ignores it."


@attrs.frozen
class Level:
    noise: float  # Relative, on each operation's result. A long sum errs by several roundings.
    factor: float  # The budget, in standard deviations of the noisy runs.
    cap: float  # A budget above this share of a tensor's largest value is inconclusive.


LEVELS = {
    Rounding.FLOAT32: Level(16 * 2.0**-24, factor=8, cap=0.01),
    Rounding.FLOAT16: Level(2.0**-11, factor=8, cap=0.25),
    Rounding.BFLOAT16: Level(2.0**-8, factor=6, cap=0.25),
    Rounding.INT8: Level(2.0**-8, factor=6, cap=0.25),
}


# The error of a weight in these types, as a share of its size. An integer's is measured.
_STORED_FLOATS = {"float16": 2.0**-12, "bfloat16": 2.0**-9, "float8": 2.0**-5, "float4": 0.12}
_UNMEASURED, _LARGEST_ERROR = 0.02, 0.3
_ACTIVATIONS = 0.02  # What quantising those adds, where the noise cannot follow their range.
_COARSEST_FIRST = ("int4", "uint4", "float4", "float8", "int8", "uint8", "bfloat16", "float16")


def compression_of(
    stored: Sequence[tuple[str, Sequence[int]]], activations: bool
) -> Compression | None:
    """From the type of each tensor of weights that is not float32, and a sample of its bytes."""
    if not stored:
        return None
    kind = min((kind for kind, _ in stored), key=_COARSEST_FIRST.index)
    errors = [_error(*tensor) for tensor in stored if ("int" in tensor[0]) == ("int" in kind)]
    error = float(f"{math.sqrt(np.mean(np.square(errors))):.2g}")
    return Compression(kind.removeprefix("u"), error, activations)


def _error(kind: str, sample: Sequence[int]) -> float:
    """Rounding to an integer errs by 1 / sqrt(12), whatever the scale."""
    if kind in _STORED_FLOATS or not sample:
        return _STORED_FLOATS.get(kind, _UNMEASURED)
    values, span = np.array(sample), 16 if kind.endswith("4") else 256
    values = np.concatenate([values % 16, values // 16]) if span == 16 else values
    if not kind.startswith("u"):
        values = (values + span // 2) % span
    return 1 / max(math.sqrt(12) * float(values.std()), 1 / _LARGEST_ERROR)


@attrs.frozen
class Loss:
    """What may set two runs apart, where that is more than the order of their sums."""

    arithmetic: float  # Relative, on each operation's result.
    weights: float = 0
    activations: bool = False
    words: str = ""

    @classmethod
    def of(cls, case: UserCase, in_effect: Mapping[str, str], own_weights: bool) -> Self | None:
        """Of a route with those settings. With `own_weights`, both runs are of one file."""
        said = Arithmetic.of(f"{name}: {value}" for name, value in in_effect.items())
        roundings = {side.rounding for side in case.sides if case.against}
        roundings |= {Rounding(said.dtype.value)} if said.dtype else set()
        levels = {f"{r} arithmetic": LEVELS[r].noise for r in roundings - {Rounding.FLOAT32}}
        if cache := said.cache:
            levels[f"a {in_effect['cache precision']} cache"] = cache.unit or 2.0**-cache.bits
        packed = [side.compression for side in case.sides if side.compression]
        if in_effect.get("activations") and any("int" in stored.kind for stored in packed):
            levels["int8 arithmetic"] = LEVELS[Rounding.INT8].noise
        lost = [] if own_weights or not case.against else packed
        if not (levels or lost):
            return None
        words = [*(f"{stored.kind} weights" for stored in lost), *sorted(levels)]
        return cls(
            max([LEVELS[case.interface.rounding].noise, *levels.values()]),
            math.hypot(*(stored.error for stored in lost)),
            any(stored.activations for stored in packed),
            listed(list(dict.fromkeys(words))),
        )

    @property
    def overall(self) -> float:
        """As one level of noise, for a twin that cannot tell weights from the rest."""
        return math.hypot(self.arithmetic, self.weights, _ACTIVATIONS * self.activations)
