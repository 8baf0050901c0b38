"""From a failure to an entry: attribute, confirm, shrink, generalise, blame, diagnose."""

import contextlib
import datetime
from collections.abc import Callable, Mapping, Sequence

import attrs

from seqfuzz.fuzz.findings.blame import Ask, Blame, alike, blame, blame_on_gpu
from seqfuzz.fuzz.findings.diagnose import WrongValues, contradicts, study, wrong_tensor
from seqfuzz.fuzz.entry import Entry, Status, this_hardware
from seqfuzz.fuzz.failure import Failure
from seqfuzz.fuzz.findings.attribute import attribute, attribute_aftermath, attribute_inconsistency
from seqfuzz.fuzz.lies_in import LiesIn, by_experiment, by_symptom
from seqfuzz.fuzz.findings.confirm import FRESH_TRIES, confirm
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.findings.shrink import Shrinker
from seqfuzz.fuzz.signature import Signature, Symptom, trigger_of
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.explain import explanations
from seqfuzz.oracles.gates import gate_table
from seqfuzz.oracles.metamorphic.relations import plainer_forms
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.target import Target
from seqfuzz.oracles.verdict import HarnessFault, Outcome, Verdict, Wrong
from seqfuzz.oracles.zygote import OutOfTime
from seqfuzz.strategies.case import Case, flat_values
from seqfuzz.strategies.features import Features, most_specific
from seqfuzz.strategies.switch_off import switch_off
from seqfuzz.strategies.traits import features_of

# Values in a case. On a larger one, the catalogue of misreadings takes seconds.
LARGEST_SECOND_LOOK = 5000


@attrs.define
class _Facts:
    failure: Failure
    needed: Features
    blamed: Blame
    lies_in: LiesIn | None = None
    shrunk: bool = False
    flaky: bool = False
    values: WrongValues = attrs.field(factory=WrongValues)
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
    # Each known bug, with the other misreadings that one of its failures was shrunk for.
    doubted: set[tuple[str, str]] = attrs.field(factory=set)

    @property
    def _probe(self) -> Probe:
        return Probe(self.runner, self.target)

    @property
    def shrinker(self) -> Shrinker:
        return Shrinker(self._probe, [*self._suspects.values()], self.must_hurry)

    @property
    def _on_gpu(self) -> bool:
        return self.target.device is Device.GPU

    def responsible(self, failure: Failure) -> tuple["Investigator", Failure]:
        """A GPU's failure that the CPU shares is the CPU's, where it is far cheaper to study."""
        if (shared := self._probe.on_cpu(failure)) is None:
            return self, failure
        twin = self.target.on_cpu
        return attrs.evolve(self, target=twin, gpu=None, routes=[twin.route]), shared

    def attribute(self, failure: Failure) -> str | Failure:
        if self._on_gpu and (known := known_by_words(failure.symptom, self.target, self.known)):
            return known
        investigator, theirs = self.responsible(failure)
        found = investigator._attribute(theirs)
        if investigator is self or not isinstance(found, str):
            return found
        if alike(failure.outcome, theirs.outcome):
            return found
        # They fail in different ways. A failure that outlasts the known bug belongs to the GPU.
        features = most_specific(self.known[found].trigger)
        spared = filter(None, (switch_off(failure.case, feature) for feature in features))
        own = next(filter(None, map(self._probe.run, spared)), None)
        return self.attribute(own) if own else found

    def _attribute(self, failure: Failure) -> str | Failure:
        inconsistent = failure.outcome.wrong is Wrong.INCONSISTENT
        # An edited model is compiled anew, and that alone must not pass for a cure.
        used = self.target.reuses_models and (inconsistent or failure.follows_own_model)
        run = self._probe.run_on_used_model if used else self._probe.run
        if inconsistent:
            failure = next(filter(None, map(run, plainer_forms(failure.case))), failure)
        suspects = self._suspects
        found = attribute(failure, suspects, run, self._differs)
        if isinstance(found, Failure) and found.outcome.wrong is Wrong.INCONSISTENT:
            return attribute_inconsistency(found, suspects, run)
        return found

    def confirm(self, failure: Failure) -> Failure | None:
        return confirm(failure, self._probe.fresh, self.must_hurry)

    def known_aftermath(self, confirmed: Failure) -> str | None:
        def repeats(failure: Failure) -> bool:
            return any(self._probe.again(failure) for _ in range(FRESH_TRIES))

        if not confirmed.history:
            return None
        return attribute_aftermath(confirmed, self._suspects, repeats)

    def write_up(self, confirmed: Failure) -> Entry:
        """Make the best entry that the time allows. A confirmed failure is never dropped."""
        investigator, theirs = self.responsible(confirmed)
        return investigator._write_up(theirs)

    def _write_up(self, confirmed: Failure) -> Entry:
        route, device = self.target.route, self.target.device
        versions = self.runner.worker(self.target).versions()
        unasked = self._blame(confirmed.outcome, lambda _: None)
        lies_in = by_symptom(confirmed.outcome) if self._on_gpu else None
        facts = _Facts(confirmed, features_of(confirmed.case), unasked, lies_in)
        with contextlib.suppress(OutOfTime):
            self._establish(facts)
        failure = facts.failure
        outcomes = {route: failure.outcome, **facts.elsewhere}
        trigger = trigger_of(facts.needed)
        signature = Signature(
            facts.blamed.stage,
            failure.symptom,
            trigger,
            self._on_gpu,
            facts.blamed.via,
            needs_used_model=self._on_gpu and failure.follows_own_model,
        )
        present = write_program(failure.case, route, device)[1].present_all
        details = (*failure.outcome.details, *gate_table(failure.case, failure.outcome, present))
        return Entry(
            id=signature.id,
            title=signature.title if facts.shrunk else signature.short_title,
            status=Status.NEW,
            stage=signature.stage,
            via=signature.via,
            route=route.name,
            device=device,
            gpu_only=self._on_gpu,
            lies_in=facts.lies_in,
            flaky=facts.flaky,
            uninitialised=facts.values.uninitialised,
            diagnosis=facts.values.diagnosis,
            trace=facts.values.trace,
            found=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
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
        failure, finished = self.shrinker.shrink(facts.failure)
        facts.failure, facts.needed = failure, features_of(failure.case)
        facts.values = WrongValues(self._probe.reads_uninitialised(failure))
        if not finished and self.must_hurry():
            return
        if finished:
            facts.needed = self.shrinker.generalise(failure)
        if failure.outcome.verdict is not Verdict.TIMEOUT:
            facts.flaky = not all(self._probe.again(failure) for _ in range(FRESH_TRIES))
        if self._on_gpu and not facts.flaky:
            facts.lies_in = by_experiment(failure.case, failure.outcome, self._agrees)

        def ask(route: Route) -> Outcome | None:
            if route != self.target.route and route not in facts.elsewhere:
                # A broken route reports itself when its own turn comes.
                with contextlib.suppress(HarnessFault):
                    target = self.target.beside(route)
                    self.runner.restart(target, failure.history)
                    # Not `check`, which in a comparison hides what fails on both sides.
                    facts.elsewhere[route] = self.runner.observe(failure.case, target).outcome
            return facts.elsewhere.get(route)

        for route in self.routes:
            if self._on_gpu or not route.gpu_only:
                ask(route)
        facts.blamed = self._blame(failure.outcome, ask)
        facts.shrunk = finished  # Until it is blamed, a later campaign can do better.
        if not self.must_hurry():
            facts.values = study(failure, self._probe)
        if failure.is_second_run:  # What the first run left would pass for a flipped sign.
            facts.values = attrs.evolve(facts.values, diagnosis=None)

    def _blame(self, outcome: Outcome, ask: Ask) -> Blame:
        if self._on_gpu:
            return blame_on_gpu(self.target.route, outcome, [*self.routes, *self.witnesses], ask)
        return blame(self.target.route, outcome, self.witnesses, ask)

    def _agrees(self, case: Case) -> bool:
        self.runner.restart(self.target)  # What an earlier run left in a buffer can be right.
        return self.runner.observe(case, self.target).outcome.verdict is Verdict.AGREE

    def _differs(self, failure: Failure, identifier: str) -> bool:
        """Whether another misreading gives these values, and the known bug's does not."""
        route, diagnosis = self.target.route, self.known[identifier].diagnosis
        if flat_values(failure.case).size > LARGEST_SECOND_LOOK:
            return False
        if not contradicts(diagnosis, failure.case, failure.outcome, route):
            return False
        seen = wrong_tensor(failure.case, failure.outcome, route)
        if seen is None or (other := next(explanations(seen), None)) is None:
            return False
        features, suspects = features_of(failure.case), self._suspects.values()
        if any(s.diagnosis == other.name and s.trigger <= features for s in suspects):
            return True
        # A known bug can look different in a large case. Shrinking it once tells.
        first_time = (identifier, other.name) not in self.doubted
        self.doubted.add((identifier, other.name))
        return first_time

    @property
    def _suspects(self) -> dict[str, Signature]:
        return suspects_on(self.target, self.known)


def suspects_on(target: Target, known: Mapping[str, Signature]) -> dict[str, Signature]:
    stages, on_gpu = {*target.route.blamable, ""}, target.device is Device.GPU
    return {i: s for i, s in known.items() if {s.stage, s.via} <= stages and s.gpu_only == on_gpu}


def known_by_words(symptom: Symptom, target: Target, known: Mapping[str, Signature]) -> str | None:
    """The known bug of the target, or of the CPU beside it, that raises in just these words."""
    suspects = suspects_on(target, known) | suspects_on(target.on_cpu, known)
    return next((i for i, s in suspects.items() if s.has_the_words_of(symptom)), None)
