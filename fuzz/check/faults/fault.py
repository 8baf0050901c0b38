"""What tells two faults of one model apart: the symptom, the place, and what each needs.

For ONNX, the place is a node's operator, attributes, weight shapes and wrong result, so that one
entry covers that node in each layer. Elsewhere it is the first wrong output. A fault needs the
attributes without which that node is right, and what it cannot be shrunk below: several rows or
steps, a larger axis, padding, a past, a move of a serving loop, or a used process.

An entry from before faults were told apart keeps its id, and is run to see which one it holds.
"""

import hashlib

import attrs

from seqfuzz.fuzz.check.faults.failing import Failing, Trial
from seqfuzz.fuzz.check.faults.locate import Cut, Locator, Place
from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.process.zygote import OutOfTime
from seqfuzz.oracles.user_model.graphs import editing
from seqfuzz.strategies.features import Feature
from seqfuzz.strategies.user_model.conditions import conditions_of


@attrs.frozen
class Fault:
    symptom: Symptom
    relation: Feature | None
    conditions: frozenset[str]
    place: Place | None
    output: str  # The first that is wrong, if no node was found.

    @property
    def needs(self) -> list[str]:
        return [*(self.place.settings if self.place else ()), *sorted(self.conditions)]

    @property
    def parts(self) -> tuple[object, ...]:
        """For an id."""
        symptom, place = self.symptom, self.place and attrs.astuple(self.place)
        what = (symptom.verdict, symptom.wrong, symptom.error, self.relation)
        return (*what, place, self.output, sorted(self.conditions))


@attrs.frozen(eq=False)
class Traced:
    fault: Fault
    failing: Failing  # With as few calls and as small sizes as it can have.
    cut: Cut | None
    finished: bool
    problem: str = ""  # What kept it from being narrowed down any further.


def trace(trial: Trial, failing: Failing, places: dict[bytes, Place]) -> Traced:
    """Narrow a confirmed failure down far enough to say which fault it is."""
    needed, cut, place, problem = conditions_of(failing.case), None, None, ""
    try:
        failing, needed = trial.narrowed(failing)
        source, locator = failing.case.source, Locator(trial, failing, places)
        if failing.can_be_located and (cut := locator.locate()):
            place = locator.place(cut, editing.light_copy(source, trial.judge.hosts.scratch))
    except OutOfTime:
        pass
    except Exception as error:  # A graph can hold anything, and the failure is confirmed.
        problem = f"{type(error).__name__}: {error}"
    output = "" if place else failing.outcome.tensor
    fault = Fault(failing.symptom, failing.case.relation, needed, place, output)
    return Traced(fault, failing, cut, not trial.must_hurry(), problem)


def id_of(*parts: object) -> str:
    text = "\n".join(map(str, parts))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
