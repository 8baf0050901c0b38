"""What a metamorphic oracle declares."""

from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar

import attrs

from seqfuzz.oracles.reference.arithmetic import Exact
from seqfuzz.oracles.reference.interpreter import Reference, Tensors
from seqfuzz.oracles.stages.steps import StepWriter
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Infer, Query, Set, Step


@attrs.frozen
class Sessions:
    """Two pieces of code that each bind `session` to a new one, in its initial state."""

    another: str  # On the model that is already loaded, where the runtime can do that.
    reloaded: str


class Relation:
    """Writes the second pass. Left as it is, that repeats each step in another session."""

    promise: ClassVar[str]  # What the second pass does, and must not show.
    exact: ClassVar[bool] = False  # Whether nothing is computed again, so that nothing may round.
    sources: ClassVar[tuple[str, ...]] = ()

    def __init__(self, writer: StepWriter) -> None:
        self.writer, self.builder, self.case = writer, writer.builder, writer.builder.case

    def open(self, sessions: Sessions) -> str:
        return sessions.another

    def first(self, index: int, step: Step) -> str:
        """A step of the first pass."""
        return self.writer.step(index, step)

    def second(self, index: int, step: Step) -> str:
        return self.infer(index, step) if isinstance(step, Infer) else self.writer.step(index, step)

    def infer(self, index: int, step: Infer) -> str:
        return self.writer.step(index, step)

    def given(self, index: int) -> Tensors | None:
        """What a step of the second pass must return, if that is not what the first one did."""
        return None

    def budget(self, name: str, budget: Array) -> Array:
        """The budget of a tensor in the reference's layout. An infinite one is not judged."""
        return budget

    @staticmethod
    def as_script(case: Case) -> Iterable[Step]:
        """The second pass as ordinary steps, or none where those cannot say it."""
        return ()

    def other_feeds(self, index: int, infer: Infer) -> str:
        return self.writer.feeds(f"{index}_other", other_input(self.case, infer))


def other_input(case: Case, infer: Infer) -> Infer:
    """An inference like this one, on other values."""
    if tokens := case.model.vocabulary:
        return attrs.evolve(infer, x=(infer.x + 1) % tokens)
    return attrs.evolve(infer, x=-1 - infer.x[::-1])


def restoring(case: Case, detour: Callable[[Infer], list[Step]]) -> Iterator[Step]:
    """The script with a detour after each inference, and then each state set back."""
    reference, quantisation = Reference(case, Exact()), case.model.quantisation
    for step in case.script:
        reference.run(step)
        yield step
        if isinstance(step, Infer):
            yield from detour(step)
            for name, [values] in reference.run(Query()).items():
                yield Set(
                    name, quantisation.of(name)[0].dequantise(values) if quantisation else values
                )
