"""Say what a runtime did instead of the right thing, but only where fresh inputs bear it out."""

import itertools
from collections.abc import Callable

import attrs

from seqfuzz.fuzz.entry import Diagnosis
from seqfuzz.fuzz.failure import Failure
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.signature import names_a_cause
from seqfuzz.oracles.explain import Observation, explanations, reproduces
from seqfuzz.oracles.misreadings import catalogue
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.route import Route
from seqfuzz.oracles.stage import Device
from seqfuzz.oracles.trace import trace_of
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.case import Case
from seqfuzz.strategies.script import Mistake, Misuse
from seqfuzz.strategies.variants import variants

LEAST_TRIES = 5
ENOUGH_EVIDENCE = 3  # Fresh inputs on which the runtime is wrong, and in the same way.


@attrs.frozen(eq=False)
class WrongValues:
    """What an entry records of wrong values, beyond the first wrong tensor."""

    uninitialised: bool = False
    diagnosis: Diagnosis | None = None
    trace: Array | None = None


def study(failure: Failure, probe: Probe) -> WrongValues:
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
        return WrongValues(
            True, _diagnose_uninitialised(failure.case, follows_fill), trace_of(seen)
        )
    return WrongValues(False, diagnose(seen, observe), trace_of(seen))


def diagnose(seen: Observation, observe: Callable[[Case], Observation]) -> Diagnosis | None:
    """A misreading has to predict every fresh input, also those that the runtime gets right."""
    candidates, evidence = list(explanations(seen)), 0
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
            return Diagnosis(candidates[0].name, candidates[0].finding, evidence)
    return None


def _diagnose_uninitialised(case: Case, follows_fill: Callable[[Case], bool]) -> Diagnosis | None:
    """`follows_fill` tells whether a case's wrong value changes with what new memory holds."""
    fresh = itertools.islice(variants(case), LEAST_TRIES)
    evidence = sum(map(follows_fill, fresh))
    if evidence < ENOUGH_EVIDENCE:
        return None
    finding = "The output comes from memory that was never written, and changes with its fill."
    return Diagnosis("output_uninitialised", finding, evidence)


def wrong_tensor(case: Case, outcome: Outcome, route: Route) -> Observation | None:
    """What can be told from an outcome alone, if it is of wrong values."""
    if outcome.wrong is not Wrong.VALUES or outcome.actual is None:
        return None
    if route.runtime.converts_dtypes and Misuse(Mistake.WRONG_DTYPE) in case.script:
        return None  # The outcome does not say whether that step ran as an inference.
    present = write_program(case, route, Device.CPU)[1].present_all
    return Observation.of_failure(case, outcome, present)


def contradicts(diagnosis: str, case: Case, outcome: Outcome, route: Route) -> bool:
    """Whether the outcome has wrong values, and other ones than the diagnosed cause gives."""
    if not names_a_cause(diagnosis) or (seen := wrong_tensor(case, outcome, route)) is None:
        return False
    assert outcome.expected is not None and outcome.actual is not None
    named = [m for m in catalogue(outcome.expected, outcome.actual) if m.name == diagnosis]
    return any(not reproduces(misreading, seen) for misreading in named)
