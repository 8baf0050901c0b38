"""Say what a runtime did instead of the right thing, but only where fresh inputs bear it out."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import attrs

from seqfuzz.fuzz.findings.known import KnownBugs, faulty_model
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.store.entry import Diagnosis
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature, names_a_cause
from seqfuzz.oracles.diagnosis.explain import Observation, explanations, reproduces
from seqfuzz.oracles.diagnosis.misreadings import Misreading
from seqfuzz.oracles.diagnosis.trace import trace_of
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.reference.precision import Arithmetic, as_computed
from seqfuzz.oracles.stages.route import Route
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Mistake, Misuse
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing.relatives import other_operators, other_pasts
from seqfuzz.strategies.editing.variants import variants
from seqfuzz.strategies.features import Feature, Features

LEAST_TRIES = 5
ENOUGH_EVIDENCE = 3  # Fresh inputs on which the runtime is wrong, and in the same way.


@attrs.frozen(eq=False)
class WrongValues:
    """What an entry records of wrong values, beyond the first wrong tensor."""

    uninitialised: bool = False
    diagnosis: Diagnosis | None = None
    trace: Array | None = None
    spared_by: Features = frozenset()  # Switches with which another operator gets it right.


def study(failure: Failure, probe: Probe, beside: Sequence[Misreading] = ()) -> WrongValues:
    """`beside` are the faulty models of known bugs that may be at work in the case too."""
    if failure.outcome.wrong is Wrong.INCONSISTENT:
        return WrongValues(diagnosis=_diagnose_overwriting(failure, probe))
    if failure.outcome.wrong is not Wrong.VALUES:
        return WrongValues()

    def observe(case: Case) -> Observation:
        if failure.history or case is failure.case:
            probe.runner.restart(probe.target, failure.with_case(case).history)
        return probe.runner.observe(case, probe.target)

    def follows_fill(case: Case) -> bool:
        fresh = probe.again(failure.with_case(case))
        return fresh is not None and probe.reads_uninitialised(fresh)

    uninitialised, seen = probe.reads_uninitialised(failure), observe(failure.case)
    if seen.outcome.wrong is not Wrong.VALUES:
        return WrongValues(uninitialised)
    if uninitialised:
        diagnosis = _diagnose_uninitialised(failure.case, follows_fill)
    else:
        diagnosis = diagnose(seen, observe, beside)
    # An operator that raises has not been shown to share a misreading, and may have its own.
    clear = {Verdict.AGREE, *[Verdict.ERROR] * bool(diagnosis and names_a_cause(diagnosis.name))}
    spared_by = frozenset(_sparing(failure.case, probe.target.route, observe, clear))
    return WrongValues(uninitialised, diagnosis, trace_of(seen), spared_by)


def _sparing(
    case: Case, route: Route, observe: Callable[[Case], Observation], clear: set[Verdict]
) -> Iterator[Feature]:
    for switch, without, switched in other_operators(case):
        if switch not in route.switches or observe(switched).outcome.verdict not in clear:
            continue
        if without is case or observe(without).outcome.wrong is Wrong.VALUES:
            yield switch


def may_have_a_cause(failure: Failure, known: KnownBugs) -> bool:
    """Whether any misreading gives these values, if only by chance."""
    seen = failure.seen
    if seen is None or failure.outcome.wrong is not Wrong.VALUES:
        return False
    return any(names_a_cause(m.name) for m in explanations(seen, known.causes_for(failure)))


def diagnose(
    seen: Observation, observe: Callable[[Case], Observation], beside: Sequence[Misreading] = ()
) -> Diagnosis | None:
    """A misreading has to predict every fresh input, also those that the runtime gets right."""
    candidates, evidence = list(explanations(seen, beside)), 0
    for tries, case in enumerate(variants(seen.case), 1):
        if not candidates:
            break
        fresh = observe(case)
        wrong = fresh.outcome.wrong is Wrong.VALUES
        # A larger case may be past the bug's reach, which says nothing about this one.
        same_size = case.model.input_shape == seen.case.model.input_shape
        if wrong or (fresh.outcome.verdict is Verdict.AGREE and same_size):
            candidates = [misreading for misreading in candidates if reproduces(misreading, fresh)]
            evidence += wrong
        if candidates and tries >= LEAST_TRIES and evidence >= ENOUGH_EVIDENCE:
            best = _widest(candidates, seen.case, observe)
            return Diagnosis(best.name, best.finding, evidence)
    return None


def _widest(
    candidates: list[Misreading], case: Case, observe: Callable[[Case], Observation]
) -> Misreading:
    """A smallest case has one kind of past, or none. Others tell which misreading is the whole."""
    for other in filter(is_valid, other_pasts(case)) if case.infers and case.model.states else ():
        if len(candidates) > 1 and (fresh := observe(other)).outcome.wrong is Wrong.VALUES:
            causes = (m for m in candidates if names_a_cause(m.name) and reproduces(m, fresh))
            candidates = list(causes) or candidates
    return candidates[0]


def _diagnose_uninitialised(case: Case, follows_fill: Callable[[Case], bool]) -> Diagnosis | None:
    """`follows_fill` tells whether a case's wrong value changes with what new memory holds."""
    fresh = itertools.islice(variants(case), LEAST_TRIES)
    evidence = sum(map(follows_fill, fresh))
    if evidence < ENOUGH_EVIDENCE:
        return None
    finding = "The output comes from memory that was never written, and changes with its fill."
    return Diagnosis("output_uninitialised", finding, evidence)


def _diagnose_overwriting(failure: Failure, probe: Probe) -> Diagnosis | None:
    """A second pass shares its arrays with the first, so it shows a write into one of them."""

    def overwrites(case: Case) -> bool:
        return probe.runner.overwrites_an_argument(case, probe.target)

    if failure.history or not overwrites(failure.case):
        return None
    evidence = sum(map(overwrites, itertools.islice(variants(failure.case), LEAST_TRIES)))
    if evidence < ENOUGH_EVIDENCE:
        return None
    finding = "An array that the caller passed in holds other values afterwards."
    return Diagnosis("argument_overwritten", finding, evidence)


def wrong_tensor(case: Case, outcome: Outcome, route: Route) -> Observation | None:
    """What can be told from an outcome alone, if it is of wrong values."""
    if outcome.wrong is not Wrong.VALUES or outcome.actual is None:
        return None
    if route.runtime.converts_dtypes and Misuse(Mistake.WRONG_DTYPE) in case.script:
        return None  # The outcome does not say whether that step ran as an inference.
    present = write_program(case, route, Device.CPU)[1].present_all
    return Observation.of_failure(
        as_computed(case, Arithmetic.of(outcome.details)), outcome, present
    )


def contradicts(bug: Signature, case: Case, outcome: Outcome, route: Route) -> bool:
    """Whether the outcome has wrong values, and other ones than the bug's cause gives."""
    model = faulty_model(bug) if bug.cause else None
    seen = wrong_tensor(case, outcome, route) if model else None
    return bool(model and seen and not reproduces(model, seen))
