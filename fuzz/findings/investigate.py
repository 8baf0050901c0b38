"""A drawn case's way from a failure to an entry: attribute, confirm, study, blame."""

import contextlib
import datetime
import functools
import time
from collections.abc import Callable, Mapping, Sequence

import attrs

from seqfuzz.fuzz.findings.attribute import (
    Run,
    attribute,
    fails_alike,
    foreign_features,
    is_aftermath,
    stripped,
    without_needless_settings,
)
from seqfuzz.fuzz.findings.audits import Audits
from seqfuzz.fuzz.findings.blame import Ask, Blame, alike, blame, blame_on_gpu
from seqfuzz.fuzz.findings.confirm import FRESH_TRIES, confirm
from seqfuzz.fuzz.findings.diagnose import may_have_a_cause
from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.known import KnownBugs
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.findings.shrinker import Shrinker
from seqfuzz.fuzz.findings.study import Study
from seqfuzz.fuzz.store.entry import Entry, Status, this_hardware
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.lies_in import LiesIn, by_experiment, by_symptom
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.diagnosis.gates import gate_table
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.metamorphic.relations import plainer_forms
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.rules.table import most_specific


@attrs.define
class _Blamed:
    blame: Blame
    lies_in: LiesIn | None = None
    is_settled: bool = False
    flaky: bool = False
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
    for_blame: Sequence[Route] = ()  # It runs on these where that tells which stage to blame.
    audits: Audits = attrs.field(factory=Audits)

    @property
    def _probe(self) -> Probe:
        return Probe(self.runner, self.target)

    @functools.cached_property
    def _bugs(self) -> KnownBugs:
        return KnownBugs.on(self.target, self.known)

    @property
    def shrinker(self) -> Shrinker:
        return Shrinker(self._probe, self._bugs, self.must_hurry)

    @property
    def _on_gpu(self) -> bool:
        return self.target.device is Device.GPU

    def responsible(self, failure: Failure) -> tuple["Investigator", Failure]:
        """A GPU's failure that the CPU shares is the CPU's, where it is far cheaper to study."""
        if (shared := self._probe.on_cpu(failure)) is None:
            return self, failure
        twin = self.target.on_cpu
        return attrs.evolve(self, target=twin, gpu=None, routes=[twin.route]), shared

    def attribute(self, failure: Failure) -> Match | Failure:
        """Its known bug, or a failure that has none: this one, or what is left of it."""
        if self._on_gpu and (identifier := explained_on(self.target, failure, self.known)):
            return Match(identifier, Basis.EXPLAINED)
        investigator, theirs = self.responsible(failure)
        found = investigator._attribute(theirs)
        if investigator is self or isinstance(found, Failure):
            return found
        if alike(failure.outcome, theirs.outcome):
            return found
        # They fail in different ways. A failure that outlasts the known bug belongs to the GPU.
        features = most_specific(self.known[found.id].trigger)
        spared = filter(None, (switch_off(failure.case, feature) for feature in features))
        own = next(filter(None, map(self._probe.run, spared)), None)
        return self.attribute(own) if own else Match(found.id, Basis.PRESUMED)

    def _attribute(self, failure: Failure) -> Match | Failure:
        if failure.case.shares_model and not self._bugs.explaining(failure):
            failure = self._probe.on_own_model(failure)
        inconsistent = failure.outcome.wrong is Wrong.INCONSISTENT
        # An edited model is compiled anew, and that alone must not pass for a cure.
        reuses = self.target.reuses_model_of(failure.case)
        used = reuses and (inconsistent or failure.follows_own_model)
        run = self._probe.run_on_used_model if used else self._probe.run
        if inconsistent:
            failure = next(filter(None, map(run, plainer_forms(failure.case))), failure)
        failure = self._probe.with_results(failure)
        if not (failure.is_doubted or self._bugs.explaining(failure)):
            failure = without_needless_settings(failure, self.target.route, run)
        match, failure = attribute(failure, self._bugs, run)
        if match and match.basis is Basis.PRESUMED:
            return self._audit(match, failure, run) or match
        return match or failure

    def _audit(self, match: Match, failure: Failure, run: Run) -> Match | Failure | None:
        """Where a presumed hit lands once it is shrunk, if it is its turn and there is time."""
        bare = stripped(failure.case, bug := self.known[match.id])
        if is_aftermath(failure, bare, bug, run):
            return None
        plain = failure if bare is failure.case else fails_alike(failure, bare, self._bugs, run)
        needs_no_more = plain is not None and not foreign_features(bare, bug)
        if needs_no_more and failure.outcome.wrong is not Wrong.VALUES:
            return None
        # Those that need more than the bug are counted apart, or its many hits would bury them.
        route, kind = self.target.route.name, (match.id, failure.symptom, plain is None)
        if (until := self.audits.begin(route, kind)) is None:
            return None

        def must_hurry() -> bool:
            return self.must_hurry() or time.monotonic() > until

        try:
            shrinker = attrs.evolve(self.shrinker, must_hurry=must_hurry)
            return self._landing(plain or failure, bug, shrinker, run)
        except OutOfTime:
            return None
        finally:
            self.audits.end(route)

    def _landing(
        self, failure: Failure, bug: Signature, shrinker: Shrinker, run: Run
    ) -> Match | Failure | None:
        small = shrinker.shrink_roughly(failure, run)
        is_plain = not foreign_features(small.case, bug) and bug.shows_as(small.symptom)
        if shrinker.must_hurry() or (is_plain and not may_have_a_cause(small, self._bugs)):
            return None
        confirmed = confirm(small, self._probe.fresh, shrinker.must_hurry)
        if confirmed is None or confirmed.symptom != small.symptom:
            return None
        study = Study(shrinker, confirmed)
        study.carry_out()
        doubted = attrs.evolve(study.failure, is_doubted=True) if study.is_complete else None
        return study.known_as() or doubted

    def confirm(self, failure: Failure) -> Failure | None:
        return confirm(failure, self._probe.fresh, self.must_hurry)

    def write_up(self, confirmed: Failure) -> Entry:
        """Make the best entry that the time allows. A confirmed failure is never dropped."""
        investigator, studied = self.study(confirmed)
        return investigator.entry(studied)

    def study(self, confirmed: Failure) -> tuple["Investigator", Study]:
        investigator, theirs = self.responsible(confirmed)
        study = Study(investigator.shrinker, investigator._probe.with_results(theirs))
        with contextlib.suppress(OutOfTime):
            study.carry_out()
        return investigator, study

    def entry(self, study: Study) -> Entry:
        route, device, failure = self.target.route, self.target.device, study.failure
        versions = self.runner.worker(self.target).versions()
        lies_in = by_symptom(failure.outcome) if self._on_gpu else None
        blamed = _Blamed(self._blame(failure.outcome, lambda _: None), lies_in)
        if study.is_complete or not self.must_hurry():
            with contextlib.suppress(OutOfTime):
                self._settle_blame(failure, blamed)
        # Until it is blamed, a later campaign can do better.
        shrunk = study.is_complete and blamed.is_settled
        outcomes = {route: failure.outcome, **blamed.elsewhere}
        signature = study.signature(blamed.blame.stage, blamed.blame.via)
        present = write_program(failure.case, route, device)[1].present_all
        details = (*failure.outcome.details, *gate_table(failure.case, failure.outcome, present))
        return Entry(
            id=signature.id,
            title=signature.title if shrunk else signature.short_title,
            status=Status.NEW,
            stage=signature.stage,
            via=signature.via,
            route=route.name,
            device=device,
            gpu_only=self._on_gpu,
            lies_in=blamed.lies_in,
            flaky=blamed.flaky,
            **attrs.asdict(study.values, recurse=False),
            found=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
            shrunk=shrunk,
            features=signature.trigger,
            routes={other.name: outcome.verdict for other, outcome in outcomes.items()},
            versions=versions,
            hardware=this_hardware(self.gpu, self.runner.worker(self.target).zygote.architecture),
            failure=attrs.evolve(failure.outcome, details=details),
            case=failure.case,
            history=failure.history,
        )

    def _settle_blame(self, failure: Failure, blamed: _Blamed) -> None:
        if failure.outcome.verdict is not Verdict.TIMEOUT:
            blamed.flaky = not all(self._probe.again(failure) for _ in range(FRESH_TRIES))
        if self._on_gpu and not blamed.flaky:
            blamed.lies_in = by_experiment(failure.case, failure.outcome, self._agrees)

        def ask(route: Route) -> Outcome | None:
            if route != self.target.route and route not in blamed.elsewhere:
                # A broken route reports itself when its own turn comes.
                with contextlib.suppress(HarnessFault):
                    target = self.target.beside(route)
                    self.runner.restart(target, failure.history)
                    # Not `check`, which in a comparison hides what fails on both sides.
                    blamed.elsewhere[route] = self.runner.observe(failure.case, target).outcome
            return blamed.elsewhere.get(route)

        for route in self.routes:
            if self._on_gpu or not route.gpu_only:
                ask(route)
        blamed.blame, blamed.is_settled = self._blame(failure.outcome, ask), True

    def _blame(self, outcome: Outcome, ask: Ask) -> Blame:
        if self._on_gpu:
            return blame_on_gpu(self.target.route, outcome, [*self.routes, *self.for_blame], ask)
        return blame(self.target.route, outcome, self.for_blame, ask)

    def _agrees(self, case: Case) -> bool:
        self.runner.restart(self.target)  # What an earlier run left in a buffer can be right.
        return self.runner.observe(case, self.target).outcome.verdict is Verdict.AGREE


def explained_on(target: Target, failure: Failure, known: Mapping[str, Signature]) -> str | None:
    """The known bug of the target, or of the CPU beside it, that predicts the failure."""
    sides = (KnownBugs.on(side, known) for side in dict.fromkeys([target, target.on_cpu]))
    return next(filter(None, (side.explaining(failure) for side in sides)), None)
