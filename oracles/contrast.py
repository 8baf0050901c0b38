"""Two installations side by side: only what one gets right and the other wrong is a failure."""

from collections.abc import Callable, Sequence

from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.data.case import Case


class ContrastRunner(Runner):
    """Shrinking goes through `check` too, so it cannot slip to a bug that both have."""

    def __init__(
        self, settings: WorkerSettings, baseline: WorkerSettings, out_of_time: Callable[[], bool]
    ) -> None:
        super().__init__(settings, out_of_time)
        self._baseline = Runner(baseline, out_of_time)
        self._baseline.meter = self.meter

    def check(
        self, case: Case, target: Target, timeout: float | None = None, with_kernels: bool = False
    ) -> Outcome:
        outcome = super().check(case, target, timeout, with_kernels)
        if not outcome.verdict.is_failure:
            return outcome
        if self._baseline.check(case, target, timeout).verdict is Verdict.AGREE:
            return outcome
        return Outcome(Verdict.INCONCLUSIVE, message="the other installation does not agree either")

    def keep_only(self, targets: Sequence[Target]) -> None:
        super().keep_only(targets)
        self._baseline.keep_only(targets)
