"""Shrink a failing case. Hypothesis can only shrink what it is drawing, so this edits the data."""

from collections.abc import Callable

import attrs

from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing.simpler import (
    STRUCTURE,
    Pass,
    complexity,
    simpler_values,
    with_other_values,
)


@attrs.frozen
class Passes:
    first: tuple[Pass, ...] = ()
    values_matter: bool = True
    last: tuple[Pass, ...] = (simpler_values,)


ORDINARY, ROUGH = Passes(), Passes(values_matter=False, last=())


def shrink(
    case: Case,
    still_fails: Callable[[Case], bool],
    should_stop: Callable[[], bool],
    passes: Passes = ORDINARY,
) -> Case:
    """Return the simplest case found, before `should_stop`, for which `still_fails` holds."""
    tried: set[bytes] = set()

    def improve(simplify: Pass) -> bool:
        nonlocal case
        current = complexity(case)
        for candidate in simplify(case):
            if should_stop():
                return False
            if not is_valid(candidate) or complexity(candidate) >= current:
                continue
            if (key := digest(candidate)) not in tried:
                tried.add(key)
                if still_fails(candidate):
                    case = candidate
                    return True
        return False

    def exhaust(*steps: Pass) -> None:
        before = None
        while case is not before:
            before = case
            for simplify in steps:
                while improve(simplify):
                    pass

    exhaust(*passes.first)
    exhaust(*STRUCTURE)
    while passes.values_matter and improve(with_other_values):
        exhaust(*STRUCTURE)
    # Values come last: simple ones would hide the fault from the passes above.
    exhaust(*passes.last)
    return case
