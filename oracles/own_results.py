"""Judging results that a user's own Python code gives for a case, in this process."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from seqfuzz.oracles.compare import compare, expectation_of
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.block import SEQUENCE
from seqfuzz.strategies.data.case import OUTPUT, Case
from seqfuzz.strategies.data.script import Infer, Query, Reset, ResetAll, Set, Trim
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.errors import SeqfuzzError
from seqfuzz.strategies.features import F
from seqfuzz.strategies.text import counted, suggestion

_METHODS: dict[type, str] = {
    Infer: "infer",
    Query: "query",
    Set: "set",
    Reset: "reset",
    ResetAll: "reset_all",
    Trim: "trim",
}


def laid_out(case: Case, tensors: Tensors) -> Tensors:
    """As the reference has them, but `y` has the batch first if the case says so."""
    if F.BATCH_FIRST not in case.options or OUTPUT not in tensors:
        return tensors
    return tensors | {OUTPUT: _swapped(case, tensors[OUTPUT])}


def _swapped(case: Case, y: Array) -> Array:
    return y.swapaxes(0, 1) if case.model.output_axes == SEQUENCE else y


def run_own(subject: Callable[..., Any], case: Case) -> list[Any]:
    """Run the script on a function, `f(model, x)`, or on an instance of a class, `C(model)`."""
    if F.MISUSE in features_of(case):
        raise SeqfuzzError("only a route can take a case with a misuse")
    if not inspect.isclass(subject):
        if F.STATEFUL in case.options:
            raise SeqfuzzError("a function keeps no state, so a stateful case needs a class")
        return [_infer(functools.partial(subject, case.model), case, step) for step in case.infers]
    make: Any = subject
    session, results = make(case.model), []
    for step in case.script:
        if (method := getattr(session, name := _METHODS[type(step)], None)) is None:
            raise SeqfuzzError(f"this case needs a method {name}, which {subject.__name__} lacks")
        if isinstance(step, Infer):
            results.append(_infer(method, case, step))
        else:
            given = attrs.astuple(step, recurse=False)
            returned = method(*(_typed(case, v) if isinstance(v, np.ndarray) else v for v in given))
            results.append(returned if isinstance(step, Query) else None)
    return results


def _infer(call: Callable[..., Any], case: Case, infer: Infer) -> Any:
    order = (1, 0) if F.BATCH_FIRST in case.options else (0, 0)
    x = infer.x.swapaxes(*order)
    x = x[..., 0].astype(np.int64) if case.model.vocabulary else _typed(case, x)
    mask, tokens = (
        m if m is None else m.swapaxes(*order) for m in (infer.mask, infer.attention_mask)
    )
    others = {
        "lengths": infer.lengths,
        "mask": mask,
        "beams": infer.beams,
        "attention_mask": tokens,
    }
    return call(x, **{name: v.astype(np.int64) for name, v in others.items() if v is not None})


def _typed(case: Case, values: Array) -> Array:
    return np.array(values, case.model.dtype.carrier, order="C")


def judge_own(case: Case, results: Sequence[Any]) -> Outcome:
    """One result for each step: an array for `y`, a dict with any of its tensors, or None."""
    if len(results) != len(case.script):
        steps = counted(len(case.script), "step")
        raise SeqfuzzError(f"the script has {steps}, each with one result, and not {len(results)}")
    expected = expectation_of(case, frozenset()).exact
    given = [_tensors(*step) for step in zip(range(len(results)), results, expected, strict=True)]
    if not any(given):
        raise SeqfuzzError("there is no result to judge")
    left_out = [
        wanted.keys() - tensors.keys() for wanted, tensors in zip(expected, given, strict=True)
    ]
    return compare(case, given, functools.partial(laid_out, case), left_out, any_dtype=True)


def _tensors(step: int, result: Any, expected: Tensors) -> Tensors:
    if result is None and OUTPUT not in expected:
        return {}
    named = result if isinstance(result, Mapping) else {OUTPUT: result}
    for name in named.keys() - expected.keys():
        raise SeqfuzzError(f"step {step} has no result {name!r}. {suggestion(str(name), expected)}")
    try:
        if any(value is None or isinstance(value, tuple) for value in named.values()):
            raise TypeError("it is None or a tuple")
        return {name: np.asarray(value).astype(np.float64) for name, value in named.items()}
    except (TypeError, ValueError, RuntimeError) as error:
        raise SeqfuzzError(
            f"step {step} needs an array, or a dict of arrays by name: {error}"
        ) from None
