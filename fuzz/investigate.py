"""From a failing case to a corpus entry: attribute, confirm, shrink, generalise, blame."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from seqfuzz.fuzz.blame import Blame, blame
from seqfuzz.fuzz.entry import Entry, Status, this_hardware
from seqfuzz.fuzz.known import Failure, attribute
from seqfuzz.fuzz.reduce import reduce
from seqfuzz.fuzz.signature import Signature, Symptom, trigger_of
from seqfuzz.oracles.differential import Runner, Target
from seqfuzz.oracles.gates import gate_table
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.verdict import HarnessFault, Outcome, Verdict, Wrong
from seqfuzz.oracles.zygote import OutOfTime
from seqfuzz.strategies import edits
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.features import Features
from seqfuzz.strategies.switch_off import relatives
from seqfuzz.strategies.traits import features_of

FRESH_TRIES = 3
SHRINK_SECONDS = 180
# Shrinking keeps a wrong value this many budgets out, so that it cannot pass for rounding.
CLEAR_EXCESS = 50.0


@attrs.define
class _Facts:
    failure: Failure
    needed: Features
    gpu_only: bool
    blamed: Blame
    shrunk: bool = False
    flaky: bool = False
    uninitialised: bool = False
    elsewhere: dict[Route, Outcome] = attrs.field(factory=dict)


@attrs.frozen
class Investigator:
    """Looks into the failures of one target."""

    runner: Runner
    target: Target
    gpu: str | None
    routes: Sequence[Route]  # A finding runs on all of these, whose workers are at hand.
    known: Mapping[str, Signature]
    must_hurry: Callable[[], bool]
    witnesses: Sequence[Route] = ()  # It runs on these where that tells which stage to blame.

    def attribute(self, failure: Failure) -> str | Failure:
        return attribute(failure, self._suspects(self._gpu_only(failure)), self._run)

    def confirm(self, failure: Failure) -> Failure | None:
        """Fail again in a fresh process: alone, or else after the fewest earlier cases."""
        alone = attrs.evolve(failure, history=())
        for _ in range(1 if failure.symptom.verdict is Verdict.TIMEOUT else FRESH_TRIES):
            if confirmed := self._again(alone):
                return confirmed
        confirmed = self._again(failure) if failure.history else None
        run = len(failure.history) // 2
        while confirmed and run and not self.must_hurry():
            history = confirmed.history
            shorter = (history[:i] + history[i + run :] for i in range(0, len(history), run))
            trials = (self._again(attrs.evolve(failure, history=rest)) for rest in shorter if rest)
            if improved := next(filter(None, trials), None):
                confirmed = improved
            else:
                run //= 2
        return confirmed

    def write_up(self, confirmed: Failure) -> Entry:
        """Make the best entry that the time allows. A confirmed failure is never dropped."""
        route, device = self.target.route, self.target.device
        versions = self.runner.worker(self.target).versions()
        unasked = blame(route, confirmed.outcome, (), lambda _: None)
        facts = _Facts(confirmed, features_of(confirmed.case), device is Device.GPU, unasked)
        with contextlib.suppress(OutOfTime):
            self._establish(facts)
        failure = facts.failure
        outcomes = {route: failure.outcome, **facts.elsewhere}
        trigger = trigger_of(facts.needed)
        signature = Signature(
            facts.blamed.stage, failure.symptom, trigger, facts.gpu_only, facts.blamed.via
        )
        present = write_program(failure.case, route, device)[1].present_all
        details = (*failure.outcome.details, *gate_table(failure.case, failure.outcome, present))
        return Entry(
            id=signature.id,
            title=signature.title,
            status=Status.NEW,
            stage=signature.stage,
            via=signature.via,
            route=route.name,
            device=device,
            gpu_only=facts.gpu_only,
            flaky=facts.flaky,
            uninitialised=facts.uninitialised,
            shrunk=facts.shrunk,
            features=signature.trigger,
            routes={other.name: outcome.verdict for other, outcome in outcomes.items()},
            versions=versions,
            hardware=this_hardware(self.gpu),
            failure=attrs.evolve(failure.outcome, details=details),
            case=failure.case,
            history=failure.history,
        )

    def _establish(self, facts: _Facts) -> None:
        """Fill in the facts, the most needed first, since time can run out at any point."""
        facts.gpu_only = self._gpu_only(facts.failure)
        failure, finished = self._shrink(facts.failure)
        facts.failure, facts.needed = failure, features_of(failure.case)
        if failure.outcome.wrong is Wrong.VALUES and not failure.history:
            facts.uninitialised = self.runner.reads_uninitialised(
                failure.case, self.target, failure.outcome
            )
        facts.gpu_only = self._gpu_only(failure)
        if finished:
            facts.needed = self._generalise(failure)
        if failure.outcome.verdict is not Verdict.TIMEOUT:
            facts.flaky = not all(self._again(failure) for _ in range(FRESH_TRIES))

        def ask(route: Route) -> Outcome | None:
            if route != self.target.route and route not in facts.elsewhere:
                # A broken route reports itself when its own turn comes.
                with contextlib.suppress(HarnessFault):
                    target = Target(route, self.target.device)
                    facts.elsewhere[route] = self.runner.check_fresh(failure.case, target)
            return facts.elsewhere.get(route)

        for route in self.routes:
            ask(route)
        facts.blamed = blame(self.target.route, failure.outcome, self.witnesses, ask)
        facts.shrunk = finished  # Until it is blamed, a later campaign can do better.

    def _suspects(self, gpu_only: bool) -> dict[str, Signature]:
        stages = {*self.target.route.blamable, ""}
        return {
            i: s
            for i, s in self.known.items()
            if {s.stage, s.via} <= stages and s.gpu_only == gpu_only
        }

    def _gpu_only(self, failure: Failure) -> bool:
        if self.target.device is Device.CPU:
            return False
        on_cpu = self.runner.check(failure.case, Target(self.target.route, Device.CPU))
        return Symptom.of(on_cpu) != failure.symptom

    def _run(self, case: Case, timeout: float | None = None) -> Failure | None:
        outcome = self.runner.check(case, self.target, timeout)
        if not outcome.verdict.is_failure:
            return None
        return Failure(case, outcome, self.runner.history(self.target))

    def _again(self, failure: Failure) -> Failure | None:
        outcome = self.runner.check_fresh(failure.case, self.target, failure.history)
        again = attrs.evolve(failure, outcome=outcome)
        return again if again.symptom == failure.symptom else None

    def _still_fails(self, failure: Failure, fresh: bool) -> Callable[[Case], bool]:
        """The test for edits of a case: the same symptom, clearly, and not a known bug's."""
        features = features_of(failure.case)
        symptom = failure.symptom
        others = [
            signature.trigger
            for signature in self._suspects(gpu_only=False).values()
            if signature.symptom == symptom and not signature.trigger <= features
        ]
        least_excess = min(CLEAR_EXCESS, _excess(failure.outcome) / 4)
        # Every successful step on a hang waits out the timeout. The result gets the full one.
        patience = self.runner.settings.timeout
        timeout = (
            min(patience, max(1, patience / 10)) if symptom.verdict is Verdict.TIMEOUT else None
        )

        def still_fails(case: Case) -> bool:
            if any(trigger <= features_of(case) for trigger in others):
                return False
            if fresh or failure.history:
                found = self._again(attrs.evolve(failure, case=case))
            else:
                found = self._run(case, timeout)
            if found is None or found.symptom != symptom:
                return False
            return _excess(found.outcome) >= least_excess

        return still_fails

    def _shrink(self, failure: Failure) -> tuple[Failure, bool]:
        """Return the smallest failure that a fresh process repeats, and whether shrinking ended."""
        hangs = failure.symptom.verdict is Verdict.TIMEOUT
        rounds = 1 if hangs else min(3, self.target.route.patience)
        give_up = time.monotonic() + SHRINK_SECONDS * rounds

        def should_stop() -> bool:
            return self.must_hurry() or time.monotonic() > give_up

        # One warm process is quickest, but what earlier tries left in it can mislead.
        for fresh in (False, True):
            case = reduce(failure.case, self._still_fails(failure, fresh), should_stop)
            smallest = attrs.evolve(failure, case=case)
            for position in range(len(failure.history)):
                smallest = self._shrink_earlier(smallest, position, should_stop)
            finished = not should_stop()
            for _ in range(FRESH_TRIES):
                if verified := self._again(smallest):
                    return verified, finished
        return failure, False

    def _shrink_earlier(
        self, failure: Failure, position: int, should_stop: Callable[[], bool]
    ) -> Failure:
        def after(earlier: Case) -> Failure:
            history = (*failure.history[:position], earlier, *failure.history[position + 1 :])
            return attrs.evolve(failure, history=history)

        def still_leaks(earlier: Case) -> bool:
            return self._again(after(earlier)) is not None

        return after(reduce(failure.history[position], still_leaks, should_stop))

    def _generalise(self, failure: Failure) -> Features:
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


def _excess(outcome: Outcome) -> float:
    """The largest error, in budgets."""
    if outcome.actual is None or outcome.expected is None or outcome.budget is None:
        return np.inf
    with np.errstate(all="ignore"):
        error = np.abs(outcome.actual - outcome.expected)
        ratio = np.where(error == 0, 0, error / outcome.budget)
    return float(np.nan_to_num(ratio, nan=np.inf, posinf=np.inf).max())
