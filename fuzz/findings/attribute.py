"""Attribute a failure to a known bug by experiment."""

import itertools
from collections.abc import Callable, Mapping

import attrs

from seqfuzz.fuzz.failure import Failure
from seqfuzz.fuzz.signature import Signature, Symptom
from seqfuzz.oracles.verdict import Outcome, Wrong
from seqfuzz.strategies import edits
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.codec import digest
from seqfuzz.strategies.features import RELATIONS, F, Features, most_specific
from seqfuzz.strategies.switch_off import switch_off
from seqfuzz.strategies.traits import features_of
from seqfuzz.strategies.variants import variants

OTHER_VALUES_TRIED = 4


def attribute(
    failure: Failure,
    known: Mapping[str, Signature],
    run: Callable[[Case], Failure | None],
    differs: Callable[[Failure, str], bool] = lambda failure, identifier: False,
) -> str | Failure:
    """Return the id of the known bug behind `failure`, or a failure that no known bug explains.

    Having a bug's features is not enough, since the case may hold a second bug as well. The
    failure has to go when any one of them is switched off. If it stays, what is left is looked at.
    `differs` can still tell the failure from that bug, by its values.
    """
    untried = dict(known)
    while suspect := _suspect(failure, untried):
        signature = untried.pop(suspect)
        if signature.has_the_words_of(failure.symptom):
            return suspect
        neighbours = (switch_off(failure.case, f) for f in most_specific(signature.trigger))
        remaining = next(filter(None, map(run, filter(None, neighbours))), None)
        if remaining is None and not differs(failure, suspect):
            return suspect
        failure = remaining or failure
    return failure


def attribute_inconsistency(
    failure: Failure, known: Mapping[str, Signature], run: Callable[[Case], Failure | None]
) -> str | Failure:
    """As `attribute`, for known wrong values that only a second run showed.

    Zero weights or saturated gates can make the first run right by chance. It then has to show the
    known bug with other values, and the inconsistency has to go with that bug's features.
    """
    first_run = edits.with_options(failure.case, failure.case.options.difference(RELATIONS))
    for plain in filter(None, map(run, itertools.islice(variants(first_run), OTHER_VALUES_TRIED))):
        if plain.outcome.wrong is not Wrong.VALUES:
            continue
        if isinstance(suspect := attribute(plain, known, run), str):
            inconsistent = attrs.evolve(known[suspect], symptom=failure.symptom)
            return attribute(failure, {suspect: inconsistent}, run)
    return failure


def attribute_aftermath(
    failure: Failure, known: Mapping[str, Signature], repeats: Callable[[Failure], bool]
) -> str | None:
    """The known bug that an earlier case set off unseen, if the failure is what that left behind.

    The bug must be declared to end in this way too, and the failure has to go when any one of its
    features is switched off in the earlier cases.
    """
    for identifier, signature in known.items():
        trigger = signature.trigger
        set_off = any(trigger <= features_of(case) for case in failure.history)
        if not set_off or failure.symptom.verdict not in signature.also:
            continue
        spared = (_earlier_without(failure, trigger, f) for f in most_specific(trigger))
        if not any(map(repeats, spared)):
            return identifier
    return None


def _earlier_without(failure: Failure, trigger: Features, feature: F) -> Failure:
    history = (
        switch_off(case, feature) if trigger <= features_of(case) else case
        for case in failure.history
    )
    return attrs.evolve(failure, history=tuple(filter(None, history)))


def _suspect(failure: Failure, known: Mapping[str, Signature]) -> str | None:
    symptom, features = failure.symptom, features_of(failure.case)
    # What shows only after a converter comes last, since nearly any case may trigger it.
    for identifier, signature in sorted(known.items(), key=lambda item: bool(item[1].via)):
        undiagnosed = attrs.evolve(signature, symptom=symptom, trigger=features, diagnosis="")
        if signature.needs_used_model and not failure.follows_own_model:
            continue
        if signature.covers(undiagnosed):
            return identifier
    return None
