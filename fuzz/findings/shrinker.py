"""Shrink a failure on its route without slipping to another bug, and find what it needs."""

import time
from collections.abc import Callable

import attrs
import numpy as np

from seqfuzz.fuzz.findings.confirm import CLEAR_EXCESS, FRESH_TRIES
from seqfuzz.fuzz.findings.known import KnownBugs, predicts_values
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, excess_of
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.shrinking import ORDINARY, ROUGH, Passes, shrink
from seqfuzz.strategies.editing.simpler import (
    fewer_steps,
    rounder_script,
)
from seqfuzz.strategies.features import Features

SHRINK_SECONDS = 180
CLEAR_SHARE = 0.05


@attrs.frozen
class Shrinker:
    probe: Probe
    known: KnownBugs
    must_hurry: Callable[[], bool]

    def shrink(self, failure: Failure) -> tuple[Failure, bool]:
        """Return the smallest failure that a fresh process repeats, and whether shrinking ended."""
        hangs = failure.symptom.verdict is Verdict.TIMEOUT
        compiles = self.probe.target.device is Device.GPU
        rounds = 1 if hangs else 3 if compiles else min(3, self.probe.target.route.slowness)
        passes = passes_for(failure.symptom.verdict) if compiles else ORDINARY
        give_up = time.monotonic() + SHRINK_SECONDS * rounds

        def should_stop() -> bool:
            return self.must_hurry() or time.monotonic() > give_up

        if should_stop():
            return failure, False
        if failure.history and self.probe.target.reuses_model_of(failure.case):
            # Edits of the model would part it from the earlier script's, and the leak with it.
            failure = self.probe.again(failure.as_second_run()) or failure
        # One warm process is quickest, but what earlier tries left in it can mislead.
        repeats_when_warm = hangs or self._still_fails(failure, fresh=False)(failure.case)
        for fresh in (False, True) if repeats_when_warm else (True,):
            case = shrink(failure.case, self._still_fails(failure, fresh), should_stop, passes)
            smallest = failure.with_case(case)
            for position in range(0 if failure.is_second_run else len(failure.history)):
                smallest = self._shrink_earlier(smallest, position, should_stop)
            finished = not should_stop()
            for _ in range(FRESH_TRIES):
                if verified := self.probe.again(smallest):
                    return verified, finished
        return failure, False

    def shrink_roughly(self, failure: Failure, run: Callable[[Case], Failure | None]) -> Failure:
        """Only its structure, and in the process at hand."""
        is_alike, smallest = self._is_alike(failure), failure

        def still_fails(case: Case) -> bool:
            nonlocal smallest
            found = run(case)
            smallest = found if found and is_alike(found) else smallest
            return smallest is found

        shrink(failure.case, still_fails, self.must_hurry, ROUGH)
        return smallest

    def _shrink_earlier(
        self, failure: Failure, position: int, should_stop: Callable[[], bool]
    ) -> Failure:
        def after(earlier: Case) -> Failure:
            history = (*failure.history[:position], earlier, *failure.history[position + 1 :])
            return attrs.evolve(failure, history=history)

        def still_leaks(earlier: Case) -> bool:
            return self.probe.again(after(earlier)) is not None

        return after(shrink(failure.history[position], still_leaks, should_stop))

    def generalise(self, failure: Failure) -> Features:
        """Keep the features that no relative can stand in for, so that a GRU is no second bug."""
        needed = features_of(failure.case)
        still_fails = self._still_fails(failure, fresh=False)
        depends_on_values = failure.symptom.verdict in (Verdict.MISMATCH, Verdict.CRASH)
        for relative in relatives(failure.case):
            if needed <= features_of(relative):
                continue
            refills = edits.refills(relative) if depends_on_values else ()
            if any(map(still_fails, (relative, *refills))):
                needed &= features_of(relative)
        return needed

    def _still_fails(self, failure: Failure, fresh: bool) -> Callable[[Case], bool]:
        is_alike = self._is_alike(failure)
        # Every successful step on a hang waits out the timeout. The result gets the full one.
        usual, hangs = (
            self.probe.runner.settings.timeout,
            failure.symptom.verdict is Verdict.TIMEOUT,
        )
        timeout = min(usual, max(1, usual / 10)) if hangs else None

        def still_fails(case: Case) -> bool:
            if fresh or failure.history:
                found = self.probe.again(failure.with_case(case))
            else:
                found = self.probe.run(case, timeout)
                # An error may leave something behind that gives the next one other words.
                reworded = found and found.symptom.error not in ("", failure.symptom.error)
                if found and reworded and failure.symptom.error and found.history:
                    found = self.probe.again(failure.with_case(case))
            return found is not None and is_alike(found)

        return still_fails

    def _is_alike(self, failure: Failure) -> Callable[[Failure], bool]:
        """The test for an edited case: the same symptom, clearly, and no slip to a known bug."""
        known, symptom = self.known, failure.symptom
        triggered = known.triggered_by(failure.case)
        # These say nothing of the state, so missing a larger case does not count against them.
        vague = {i for i, model in known.models_for(failure).items() if model.is_of_results}
        least_excess = min(CLEAR_EXCESS, _excess(failure.outcome) / 4)
        # Plain values can make a wide budget narrow, and a slight error far outside it.
        least_share = (
            min(CLEAR_SHARE, _share(failure.outcome) / 4) if least_excess < CLEAR_EXCESS else 0
        )
        defies_known = known.can_predict(failure) and not known.explaining(failure)

        def is_alike(found: Failure) -> bool:
            if found.symptom != symptom or _excess(found.outcome) < least_excess:
                return False
            if _share(found.outcome) < least_share:
                return False
            met = (bug for i, bug in known.triggered_by(found.case).items() if i not in triggered)
            if any(symptom.continues(bug.symptom) and not predicts_values(bug) for bug in met):
                return False
            if not defies_known:
                return True
            explaining = known.explaining(found)
            return known.can_predict(found) and (explaining is None or explaining in vague)

        return is_alike


def _excess(outcome: Outcome) -> float:
    """The largest error, in budgets."""
    if outcome.actual is None or outcome.expected is None or outcome.budget is None:
        return np.inf
    return float(excess_of(outcome.actual, outcome.expected, outcome.budget).max())


def _share(outcome: Outcome) -> float:
    """The largest error, as a share of the largest right value."""
    if outcome.actual is None or outcome.expected is None or not outcome.expected.any():
        return np.inf
    scale = np.full(outcome.expected.shape, abs(outcome.expected).max())
    return float(excess_of(outcome.actual, outcome.expected, scale).max())


def passes_for(verdict: Verdict) -> Passes:
    """Where compiling is the cost. The script goes first, as its edits keep the compiled model."""
    return Passes((fewer_steps, rounder_script), values_matter=verdict is not Verdict.ERROR)
