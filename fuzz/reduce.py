"""Shrink a failing case. Hypothesis can only shrink what it is drawing, so this edits the data."""

from collections.abc import Callable

from seqfuzz.fuzz.simpler import STRUCTURE, Pass, complexity, simpler_values, with_other_values
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.codec import digest
from seqfuzz.strategies.validate import is_valid


def reduce(
    case: Case, still_fails: Callable[[Case], bool], should_stop: Callable[[], bool]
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

    def exhaust(*passes: Pass) -> None:
        before = None
        while case is not before:
            before = case
            for simplify in passes:
                while improve(simplify):
                    pass

    exhaust(*STRUCTURE)
    while improve(with_other_values):
        exhaust(*STRUCTURE)
    # Values come last: simple ones would hide the fault from the passes above.
    exhaust(simpler_values)
    return case
