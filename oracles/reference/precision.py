"""How much a correct runtime may round: by the model's type, and by the settings in effect.

A float16 or bfloat16 cache adds u times each key and value in noise. A u8 or u4 cache adds half a
step, which is the range of a head or group over 255 or 15. For keys the range is at least their
channel's over time, since runtimes may quantise either way. That noise is as large as the error can
be, so its factor is lower. Part of it is shared by all positions, since equal values round alike.

Dynamic int8 is judged against the float model, so that no runtime's own quantiser is trusted. Each
product gets the noise of rounding both its sides to 7 bits.

CUDA and WebGPU may sum in a half type, so there the noisy runs round each sum to it.
"""

import functools
from collections.abc import Iterable
from typing import Self

import attrs

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.features import F

# The noise of a cache is as large as its error can be, so a few times that is beyond doubt.
CACHE_FACTOR, CACHE_CAP = 5, 0.75
_TYPES = {"f16": DType.FLOAT16, "bf16": DType.BFLOAT16}
_CACHE_BITS = {"u8": 8, "i8": 8, "u4": 4, "i4": 4}


@attrs.frozen
class CacheFormat:
    """How keys and values are rounded when they are stored."""

    unit: float = 0  # Relative, of a float type.
    bits: int = 0  # Of integers that span the range of a head, or of a channel of the keys.
    group: int = 0  # How many of a head's elements share a range. 0 is all.
    step: float = 0  # Of integers with one given scale.


@attrs.frozen
class Precision:
    """How much a correct runtime may round in one type."""

    unit: float  # Relative error of one rounding.
    tiny: float  # What underflow may lose.
    largest: float
    factor: float  # The budget, in standard deviations of the noisy runs.
    cap: float  # A wider budget than this proves nothing.
    activation: float = 2 * 2.0**-24  # Absolute error of a fast tanh or sigmoid.
    summation: float = 0.5  # Zero for half types, which a CPU accumulates in float32.
    quantises: bool = False  # Whether both sides of each product are rounded to 7 bits.
    cache: CacheFormat | None = None


PRECISIONS = {
    DType.FLOAT32: Precision(2.0**-24, 2.0**-126, 3.4e38, factor=16, cap=0.01),
    DType.FLOAT16: Precision(2.0**-11, 2.0**-25, 65504, factor=8, cap=0.25, summation=0),
    DType.BFLOAT16: Precision(2.0**-8, 2.0**-126, 3.3e38, factor=4, cap=0.25, summation=0),
    # Twice the unit, since here the reference rounds as much as the runtime does.
    DType.FLOAT64: Precision(2.0**-52, 2.0**-1022, 1e150, 16, cap=0.01, activation=2 * 2.0**-52),
}
DYNAMIC_INT8 = attrs.evolve(PRECISIONS[DType.FLOAT32], factor=8, cap=0.25, quantises=True)
# Results are integers. Every budget is at least one step, and the cap is a share of the range.
FULL_INTEGER = Precision(0, 0, 1e30, factor=5, cap=0.1, activation=0)


@attrs.frozen
class Arithmetic:
    """What a runtime says of how it computes, where that is not just the model's type."""

    dtype: DType | None = None
    cache: CacheFormat | None = None
    sums_in_half: bool = False  # GPU kernels may, and work out an activation in it too.

    @classmethod
    def of(cls, remarks: Iterable[str], sums_in_half: bool = False) -> Self:
        """From lines such as `precision: bf16`, `cache precision: u8` and `cache group: 32`."""
        said = dict(line.partition(": ")[::2] for line in remarks)
        cache, stored = None, said.get("cache precision", "").split(", ")
        if step := said.get("cache step"):
            cache = CacheFormat(step=float(step))
        elif bits := [_CACHE_BITS[name] for name in stored if name in _CACHE_BITS]:
            cache = CacheFormat(bits=min(bits), group=int(said.get("cache group", 0)))
        elif units := [PRECISIONS[_TYPES[name]].unit for name in stored if name in _TYPES]:
            cache = CacheFormat(unit=max(units))
        dtype = _TYPES.get(said.get("precision", ""))
        return cls(dtype, cache, sums_in_half or said.get("sums") in _TYPES)

    def applied_to(self, plain: Precision) -> Precision:
        precision = _coarser(plain, PRECISIONS[self.dtype]) if self.dtype else plain
        if self.sums_in_half and not precision.summation:
            precision = attrs.evolve(precision, summation=0.5, activation=2 * precision.unit)
        if self.cache is None or 0 < self.cache.unit <= precision.unit / 2:
            return precision
        more = precision.factor / CACHE_FACTOR  # So that all other rounding keeps its budget.
        return attrs.evolve(
            precision,
            unit=precision.unit * more,
            tiny=max(precision.tiny * more, 2.0**-25 if self.cache.unit else 0),
            activation=precision.activation * more,
            factor=CACHE_FACTOR,
            cap=CACHE_CAP,
            cache=self.cache,
        )


def _coarser(first: Precision, second: Precision) -> Precision:
    coarse = max(first, second, key=lambda precision: precision.unit)
    tiny, largest = max(first.tiny, second.tiny), min(first.largest, second.largest)
    return attrs.evolve(coarse, tiny=tiny, largest=largest, quantises=first.quantises)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class _Computed(Case):
    """A class of its own, so that it outlasts `attrs.evolve` and no stored case has the field."""

    arithmetic: Arithmetic


@functools.lru_cache(maxsize=4)  # Reference runs are shared by the identity of their case.
def as_computed(case: Case, arithmetic: Arithmetic) -> Case:
    """The case as it is judged on a runtime that computes so."""
    if isinstance(case, _Computed):
        case = Case(case.model, case.script, case.options, case.settings, case.shares_model)
    if case.model.dtype.is_integer or case.model.quantisation:
        return case
    if arithmetic.applied_to(precision_of(case)) == precision_of(case):
        return case
    return _Computed(**attrs.asdict(case, recurse=False), arithmetic=arithmetic)


def precision_of(case: Case) -> Precision:
    if case.model.quantisation:
        return FULL_INTEGER
    plain = PRECISIONS[DType.BFLOAT16 if F.AUTOCAST in case.options else case.model.dtype]
    plain = DYNAMIC_INT8 if F.DYNAMIC_INT8 in case.options else plain
    return case.arithmetic.applied_to(plain) if isinstance(case, _Computed) else plain
