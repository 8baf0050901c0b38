"""The ways in which an investigation runs a case on its target."""

import attrs

from seqfuzz.fuzz.known import Failure
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.verdict import Wrong
from seqfuzz.strategies.case import Case

FRESH_TRIES = 3


@attrs.frozen
class Probe:
    runner: Runner
    target: Target

    def run(self, case: Case, timeout: float | None = None) -> Failure | None:
        outcome = self.runner.check(case, self.target, timeout)
        if not outcome.verdict.is_failure:
            return None
        return Failure(case, outcome, self.runner.history(self.target))

    def again(self, failure: Failure) -> Failure | None:
        """The failure in a fresh process, if it has the same symptom there."""
        again = self.fresh(failure)
        return again if again and again.symptom == failure.symptom else None

    def fresh(self, failure: Failure) -> Failure | None:
        """However its case fails in a fresh process."""
        outcome = self.runner.check_fresh(failure.case, self.target, failure.history)
        return attrs.evolve(failure, outcome=outcome) if outcome.verdict.is_failure else None

    def reads_uninitialised(self, failure: Failure) -> bool:
        if failure.outcome.wrong is not Wrong.VALUES or failure.history:
            return False
        return self.runner.reads_uninitialised(failure.case, self.target, failure.outcome)
