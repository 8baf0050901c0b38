"""The ways in which an investigation runs a case on its target."""

import attrs

from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.editing import edits


@attrs.frozen
class Probe:
    runner: Runner
    target: Target

    def run(self, case: Case, timeout: float | None = None) -> Failure | None:
        return self._own(self.latest(case, self.runner.check(case, self.target, timeout)))

    def latest(self, case: Case, outcome: Outcome) -> Failure:
        """The case that has just run, with what ran before it and all that it returned."""
        return Failure(case, outcome, self.runner.history(self.target), self._seen(outcome))

    def with_results(self, failure: Failure) -> Failure:
        """One that was stored or sent has only its first wrong tensor, which is too little."""
        if failure.seen or failure.outcome.verdict is not Verdict.MISMATCH:
            return failure
        again = self.latest(failure.case, self.runner.check(failure.case, self.target))
        if again.symptom != failure.symptom:
            return failure
        return attrs.evolve(failure, outcome=again.outcome, seen=again.seen)

    def _seen(self, outcome: Outcome) -> Observation | None:
        latest = self.runner.latest
        return latest if latest and latest.outcome is outcome else None

    def on_own_model(self, failure: Failure) -> Failure:
        """A case that shared its compiled model does without that, unless the failure needs it."""
        alone = attrs.evolve(failure.case, shares_model=False)
        if self.target.reuses_models or not failure.follows_own_model:
            return attrs.evolve(failure, case=alone)
        return self.run(alone) or failure

    def run_on_used_model(self, case: Case) -> Failure | None:
        """Also as a compiled model's second script, since some faults spare the first."""
        return self.run(case) or self.run(edits.with_other_inputs(case))

    def on_cpu(self, failure: Failure) -> Failure | None:
        """How the case of a GPU's failure fails on the CPU, if it does."""
        if self.target.device is not Device.GPU:
            return None
        twin = self.target.on_cpu
        # Not `check`, which in a comparison hides what fails on both sides.
        seen = self.runner.observe(failure.case, twin)
        if not seen.outcome.verdict.is_failure:
            return None
        return Failure(
            failure.case, seen.outcome, self.runner.history(twin), seen, failure.is_doubted
        )

    def _own(self, failure: Failure) -> Failure | None:
        """A case that fails on the CPU too does not count, or shrinking would slip to its bugs."""
        return failure if failure.outcome.verdict.is_failure and not self.on_cpu(failure) else None

    def again(self, failure: Failure) -> Failure | None:
        """The failure in a fresh process, if it has the same symptom there."""
        again = self.fresh(failure)
        return again if again and again.symptom == failure.symptom else None

    def fresh(self, failure: Failure) -> Failure | None:
        """However its case fails in a fresh process."""
        outcome = self.runner.check_fresh(failure.case, self.target, failure.history)
        return self._own(attrs.evolve(failure, outcome=outcome, seen=self._seen(outcome)))

    def reads_uninitialised(self, failure: Failure) -> bool:
        if failure.outcome.wrong is not Wrong.VALUES or failure.history:
            return False
        return self.runner.reads_uninitialised(failure.case, self.target, failure.outcome)
