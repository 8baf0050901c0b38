"""Whether a planted fault is what makes a case fail, where a known bug may fail it too."""

import numpy as np

from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.strategies.arrays import Array

ROUNDING = 1e-5  # An edited graph may be fused in another way.


def is_planted_failure(patched: Observation, clean: Observation) -> bool:
    """The patched runtime fails, and the one without the patch does something else."""
    if not patched.outcome.verdict.is_failure:
        return False
    if Symptom.of(patched.outcome) != Symptom.of(clean.outcome):
        return True
    if len(patched.results) != len(clean.results):
        return True
    return not all(
        ours.keys() == theirs.keys() and all(_alike(ours[name], theirs[name]) for name in ours)
        for ours, theirs in zip(patched.results, clean.results, strict=True)
    )


def _alike(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape or ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    return np.allclose(ours, theirs, ROUNDING, ROUNDING, equal_nan=True)
