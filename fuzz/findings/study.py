"""Find out what a failure is: its smallest case, what it needs, and what the runtime did."""

import itertools
from collections.abc import Callable

import attrs

from seqfuzz.fuzz.findings.diagnose import WrongValues, study
from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.known import KnownBugs, faulty_model, is_same_bug
from seqfuzz.fuzz.findings.shrinker import Shrinker
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature, trigger_of
from seqfuzz.oracles.diagnosis.explain import reproduces
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Wrong
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.variants import variants
from seqfuzz.strategies.features import RELATIONS, Features
from seqfuzz.strategies.rules.table import OPTIONS, closure

OTHER_VALUES_TRIED = 4


@attrs.define(eq=False)
class Study:
    """It is filled in step by step, since time can run out at any point."""

    shrinker: Shrinker
    failure: Failure
    needed: Features = attrs.field()
    values: WrongValues = attrs.field(factory=WrongValues)
    is_complete: bool = False

    @needed.default
    def _all_features(self) -> Features:
        return features_of(self.failure.case)

    def carry_out(self) -> None:
        shrinker, must_hurry = self.shrinker, self.shrinker.must_hurry
        finished = self._shrink(self.failure)
        if finished and (plain := self._in_one_run()):
            finished = self._shrink(plain)
        self.values = WrongValues(shrinker.probe.reads_uninitialised(self.failure))
        if finished:
            self.needed = shrinker.generalise(self.failure)
        if finished or not must_hurry():
            self.values = study(self.failure, shrinker.probe, self._known.causes_for(self.failure))
        if self.failure.is_second_run:  # What the first run left would pass for a flipped sign.
            self.values = attrs.evolve(self.values, diagnosis=None)
        self.is_complete = finished

    def signature(self, stage: str = "", via: str = "") -> Signature:
        on_gpu, diagnosis = self.shrinker.probe.target.device is Device.GPU, self.values.diagnosis
        return Signature(
            stage,
            self.failure.symptom,
            trigger_of(self.needed),
            on_gpu,
            via,
            diagnosis=diagnosis.name if diagnosis else "",
            needs_used_model=self.failure.needs_used_model(on_gpu),
            spared_by=self.values.spared_by,
            example=self.failure.case,
            outcome=self.failure.outcome,
        )

    def known_as(self) -> Match | None:
        """The route's known bug on which it has landed. That needs no stage to be blamed."""
        if identifier := self._known.explaining(self.failure):
            return Match(identifier, Basis.PRESUMED)
        for identifier, bug in self._known.bugs.items() if self.is_complete else ():
            found = self.signature(bug.stage, bug.via)
            # What the route gives every case was never shown to be needed.
            found = attrs.evolve(found, trigger=found.trigger - closure(self._known.route.needs))
            undiagnosed = attrs.evolve(found, diagnosis="")
            if is_same_bug(bug, found) or (
                is_same_bug(bug, undiagnosed) and self._has_the_same_cause(bug, found)
            ):
                return Match(identifier, Basis.PRESUMED)
        return None

    @property
    def _known(self) -> KnownBugs:
        return self.shrinker.known

    def _shrink(self, failure: Failure) -> bool:
        self.failure, finished = self.shrinker.shrink(failure)
        self.needed = features_of(self.failure.case)
        return finished

    def _in_one_run(self) -> Failure | None:
        """Zero weights or saturated gates can make a first run right by chance.

        And what a run leaves behind may show in a later inference of the same script.
        """
        case, probe = self.failure.case, self.shrinker.probe
        if self.failure.outcome.wrong is not Wrong.INCONSISTENT:
            return None
        run: Callable[..., Failure | None] = (
            probe.run_on_used_model if probe.target.reuses_model_of(case) else probe.run
        )
        once = edits.with_options(case, case.options.difference(RELATIONS))
        twice = edits.twice(once)
        longer = itertools.chain([twice], relatives(twice))
        others = itertools.chain(itertools.islice(variants(once), OTHER_VALUES_TRIED), longer)
        for found in filter(None, map(run, others)):
            if found.outcome.wrong is Wrong.VALUES and not self._known.explaining(found):
                return probe.again(found.after(())) or probe.again(found.as_second_run())
        return None

    def _has_the_same_cause(self, bug: Signature, found: Signature) -> bool:
        """An entry may be older than the misreading that describes it."""
        if not (model := faulty_model(found)) or not (example := bug.example):
            return False
        runnable = edits.with_options(example, example.options | self._known.route.needs & OPTIONS)
        again = self.shrinker.probe.run(runnable) if is_valid(runnable) else None
        return bool(again and again.seen and reproduces(model, again.seen))
