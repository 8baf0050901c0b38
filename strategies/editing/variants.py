"""Cases like a given one, with fresh weights, states and inputs."""

from collections.abc import Iterator

import numpy as np

from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import TIME, Case, map_values
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits

ROUNDS = 3


def variants(case: Case, key: str = "") -> Iterator[Case]:
    """The same for each key. Some are near the case, for faults that need that."""
    random = np.random.default_rng([int.from_bytes(digest(case)[:8]), *key.encode()])
    spread = 5 if case.model.dtype.is_integer else 1

    def nearby(_: str, values: Array) -> Array:
        shift = random.uniform(-0.25, 0.25, values.shape) * spread**2
        return np.asarray(values * random.uniform(0.85, 1.25, values.shape) + shift)

    def anew(_: str, values: Array) -> Array:
        scale = max(spread, abs(values).max(initial=0))
        return np.asarray(random.uniform(-1.5, 1.5, values.shape) * scale)

    def as_sparse(field: str, values: Array) -> Array:
        """A kernel may have a short cut for an input that is zero."""
        return nearby(field, values) * ((values != 0) if field == "x" else 1)

    larger = _larger(case)
    kinds = [(case, nearby), (larger, nearby), (case, anew), (larger, anew), (case, as_sparse)]
    for base, change in kinds * ROUNDS:
        fresh = refit(map_values(base, change))
        if is_valid(fresh):
            yield fresh


def _larger(case: Case) -> Case:
    """With one unit and one time step, many wrong models give the same output."""
    larger = edits.map_widths(case, lambda size: size and max(size, 3))
    if case.model.is_timed:
        larger = edits.map_axis(larger, TIME, lambda size: size and size + 2)
    return larger if is_valid(larger) else case
