"""Blame a stage, by comparing routes that differ in their later stages."""

from collections.abc import Mapping

import numpy as np

from seqfuzz.fuzz.signature import Symptom
from seqfuzz.oracles.routes import Route
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong


def blame(route: Route, outcomes: Mapping[Route, Outcome]) -> str:
    """Return the first stage after which every route fails alike, or else the runtime."""
    names = route.stage_names
    for depth in range(1, len(names)):
        swapped = [
            outcome
            for other, outcome in outcomes.items()
            if other != route
            and other.stage_names[:depth] == names[:depth]
            and outcome.verdict not in (Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE)
        ]
        if swapped and all(_alike(outcomes[route], outcome) for outcome in swapped):
            return names[depth - 1]
    return names[-1]


def _alike(ours: Outcome, theirs: Outcome) -> bool:
    """Two runtimes can each have a bug in one corner, so only the same wrong answer counts."""
    if Symptom.of(ours) != Symptom.of(theirs) or ours.step != theirs.step:
        return False
    if ours.wrong is not Wrong.VALUES:
        return ours.verdict in (Verdict.MISMATCH, Verdict.ERROR) and ours.message == theirs.message
    if ours.actual is None or theirs.actual is None or ours.budget is None:
        return False
    if (ours.tensor, ours.actual.shape) != (theirs.tensor, theirs.actual.shape):
        return False
    return bool(np.isclose(theirs.actual, ours.actual, 1e-3, ours.budget, equal_nan=True).all())
