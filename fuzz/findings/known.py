"""What the known bugs predict of a failure, and when two findings are one bug."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Self

import attrs

from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature
from seqfuzz.oracles.diagnosis.explain import is_sharp, misfit, reproduces, shows_on
from seqfuzz.oracles.diagnosis.misreadings import Misreading, composed, named
from seqfuzz.oracles.diagnosis.partly import with_one_in_some_blocks, with_one_in_some_calls
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import Feature, Features
from seqfuzz.strategies.rules.table import closure

MOST_AT_ONCE = 5  # Faulty models in one composition.


@functools.lru_cache(maxsize=1024)
def faulty_model(bug: Signature) -> Misreading | None:
    outcome = bug.outcome
    if not bug.diagnosis or not outcome or outcome.expected is None or outcome.actual is None:
        return None
    return named(bug.diagnosis, outcome.expected, outcome.actual)


def predicts_values(bug: Signature) -> bool:
    return bool(bug.cause and faulty_model(bug))


@functools.lru_cache(maxsize=1024)
def _ground(bug: Signature) -> Features:
    """The trigger, less what only lets the faulty model show, as a long input does a clamp."""
    model, example = faulty_model(bug), bug.example
    if not (model and example and bug.cause):
        return bug.trigger

    def is_needed(feature: Feature) -> bool:
        """It is, if the model shows without it. Shrinking tried those cases, and they passed."""
        if (plain := switch_off(example, feature)) is None or shows_on(model, plain):
            return True
        others = (other for other in relatives(example) if feature not in features_of(other))
        return any(shows_on(model, other) for other in others)

    return closure(filter(is_needed, bug.trigger))


def is_triggered(bug: Signature, case: Case, route: Route | None = None) -> bool:
    """A route ignores the switches that it lacks, so those spare no case on it."""
    features = features_of(case)
    sparing = bug.spared_by & route.switches if route else bug.spared_by
    return _ground(bug) <= features and features.isdisjoint(sparing)


def is_same_bug(known: Signature, found: Signature) -> bool:
    """Stage, symptom, diagnosis and necessary features are equal.

    Features are equal if each one's smallest case has all that the other needs. The known bug's
    trigger is enough where it predicts the other: by its words, or by its faulty model.
    """
    places = ((s.stage, s.gpu_only, s.needs_used_model, s.cause) for s in (known, found))
    if len(set(places)) > 1 or known.via not in ("", found.via):
        return False
    if not (known.shows_as(found.symptom) and found.example and is_triggered(known, found.example)):
        return False
    is_predicted = known.cause or known.has_the_words_of(found.symptom)
    return bool(is_predicted) or found.trigger <= known.shown_features


@attrs.frozen(eq=False)
class KnownBugs:
    """Those that can show on one target."""

    route: Route
    bugs: Mapping[str, Signature]

    @classmethod
    def on(cls, target: Target, known: Mapping[str, Signature]) -> Self:
        stages, on_gpu = {*target.route.blamable, ""}, target.device is Device.GPU
        ours = (
            (identifier, bug)
            for identifier, bug in known.items()
            if {bug.stage, bug.via} <= stages and bug.gpu_only == on_gpu
        )
        # What shows only after a converter comes last, since nearly any case may trigger it.
        return cls(target.route, dict(sorted(ours, key=lambda item: bool(item[1].via))))

    def triggered_by(self, case: Case) -> dict[str, Signature]:
        return {i: bug for i, bug in self.bugs.items() if is_triggered(bug, case, self.route)}

    def explaining(self, failure: Failure) -> str | None:
        """The bug that predicts this very failure. Of several, the last that changes a result."""
        if failure.symptom.error:
            present = self._present(failure).items()
            return next((i for i, bug in present if bug.has_the_words_of(failure.symptom)), None)
        if failure.seen is None or failure.outcome.wrong not in (Wrong.VALUES, Wrong.SHAPE):
            return None
        models, seen = self.models_for(failure), failure.seen

        def at_work(together: tuple[str, ...]) -> str:
            last = (i for i in reversed(together) if shows_on(models[i], seen.case))
            return next(last, together[0]) if together[1:] else together[0]

        counts = range(1, MOST_AT_ONCE + 1)
        sets = [together for count in counts for together in itertools.combinations(models, count)]
        for together in sets:
            if reproduces(composed([models[i] for i in together]), seen):
                return at_work(together)

        def in_part(together: tuple[str, ...]) -> Iterator[Misreading]:
            faults = [models[i] for i in together]
            yield from with_one_in_some_blocks(faults, seen.case)
            if all(self.bugs[i].cause for i in together):
                yield from with_one_in_some_calls(faults, seen)

        # A budget costs dozens of runs, so only the nearest of these many gets one.
        showing = {i for i in models if shows_on(models[i], seen.case)}
        partly = {
            model: each for each in filter(showing.issuperset, sets) for model in in_part(each)
        }
        nearest = min(partly, key=lambda model: misfit(model, seen), default=None)
        return at_work(partly[nearest]) if nearest and reproduces(nearest, seen) else None

    def models_for(self, failure: Failure) -> dict[str, Misreading]:
        """The faulty models of the bugs whose triggers are present, each once, plain ones first."""
        models: dict[str, tuple[str, Misreading]] = {}
        for identifier, bug in self._present(failure).items():
            if (model := faulty_model(bug)) and model.applies_to(failure.case):
                models.setdefault(model.name, (identifier, model))
        return dict(sorted(models.values(), key=lambda item: len(item[1].parts)))

    def causes_for(self, failure: Failure) -> list[Misreading]:
        return [model for i, model in self.models_for(failure).items() if self.bugs[i].cause]

    def can_predict(self, failure: Failure) -> bool:
        """Whether the faulty models would explain these values, if they were their bugs'."""
        if failure.seen is None or failure.outcome.wrong is not Wrong.VALUES:
            return False
        causes = self.causes_for(failure)
        return not causes or is_sharp(composed(causes), failure.seen)

    def suspects(self, failure: Failure) -> list[str]:
        """The bugs to which an unexplained failure may be put down, if it goes with the trigger."""
        features, symptom = features_of(failure.case), failure.symptom
        # Values can hide a fault from the first run by chance, and leave it to the second.
        twice = symptom.wrong is Wrong.INCONSISTENT
        suspects = {
            identifier: bug
            for identifier, bug in self._present(failure).items()
            if bug.trigger <= features
            and (bug.shows_as(symptom) or (twice and bug.symptom.wrong is Wrong.VALUES))
        }
        diagnosed = {i for i, bug in suspects.items() if predicts_values(bug)}
        ruled_out = diagnosed if diagnosed and self.can_predict(failure) else ()
        left = (identifier for identifier in suspects if identifier not in ruled_out)
        return sorted(left, key=lambda identifier: suspects[identifier].symptom != symptom)

    def may_corrupt(self, case: Case) -> bool:
        """Whether a known bug may have damaged the process that ran the case, seen or not."""
        crashing = (b for b in self.bugs.values() if Verdict.CRASH in (b.symptom.verdict, *b.also))
        return any(is_triggered(bug, case, self.route) for bug in crashing)

    def _present(self, failure: Failure) -> dict[str, Signature]:
        triggered = self.triggered_by(failure.case)
        if not any(bug.needs_used_model for bug in triggered.values()):
            return triggered
        used = failure.follows_own_model or failure.outcome.wrong is Wrong.INCONSISTENT
        return {i: bug for i, bug in triggered.items() if used or not bug.needs_used_model}
