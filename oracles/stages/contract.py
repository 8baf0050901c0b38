"""The contract oracle: a call with a mistake must be refused, and must change nothing.

A misuse is a step of the script, so the steps after it show whether the session survived. The
reference returns nothing for it, and so does a program whose call raised.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import Builder, mapping
from seqfuzz.oracles.stages.runtime import Runtime
from seqfuzz.strategies.arrays import Array, fit
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Mistake, Misuse


def write_misuse(builder: Builder, index: int, mistake: Mistake, state_is_input: bool) -> str:
    feeds = builder.feeds(builder.case.infers[0])
    x = feeds.pop("x")
    match mistake:
        case Mistake.EXTRA_INPUT:
            feeds |= {"x": x, "extra": x}
        case Mistake.MISNAMED_INPUT:
            feeds["misnamed"] = x
        case Mistake.WRONG_DTYPE:
            feeds["x"] = x.astype(np.float64)
        case Mistake.WRONG_SHAPE:
            feeds["x"] = _too_wide(x)
        case Mistake.WRONG_STATE_SHAPE:
            name, state = list(builder.all_initial.items())[-1]
            if not state_is_input:
                [variable] = builder.named(f"{{}}_{index}", {name: _too_wide(state)}).values()
                return f'seen = attempt(session.set, "{name}", {variable})'
            feeds |= {"x": x, name: _too_wide(state)}
    variables = builder.named(f"{{}}_{index}", feeds) | builder.named("{}_fed", builder.fed)
    return f"seen = attempt(session.infer, {mapping(variables)})"


def _too_wide(values: Array) -> Array:
    return fit(values, (*values.shape[:-1], values.shape[-1] + 1))


def as_converted(case: Case, runtime: Runtime, results: Sequence[Tensors]) -> Case:
    """Where a runtime took another type, and documents that it converts, it ran an inference."""
    converted = {
        index
        for index, (step, seen) in enumerate(zip(case.script, results, strict=False))
        if runtime.converts_dtypes and step == Misuse(Mistake.WRONG_DTYPE) and seen
    }
    if not converted:
        return case
    script = (case.infers[0] if i in converted else step for i, step in enumerate(case.script))
    return attrs.evolve(case, script=tuple(script))
