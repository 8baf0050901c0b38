"""How much noise stands for each kind of arithmetic. docs/check.md gives the measurements."""

import attrs

from seqfuzz.strategies.user_model.interface import Rounding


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
