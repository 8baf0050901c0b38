"""A runtime does not write into the arrays that it was given."""

from seqfuzz.oracles.metamorphic.relation import Relation, Sessions
from seqfuzz.oracles.reference.interpreter import Tensors
from seqfuzz.oracles.stages.builder import mapping
from seqfuzz.strategies.data.script import Infer, Set, Step


class InputsKept(Relation):
    """The second pass runs nothing. It returns what each step of the first one was given."""

    promise = "in the caller's array, after the script"
    exact = True

    def open(self, sessions: Sessions) -> str:
        return ""

    def second(self, index: int, step: Step) -> str:
        return f"seen = {mapping({name: name for name in self.given(index)})}"

    def given(self, index: int) -> Tensors:
        step, builder = self.case.script[index], self.builder
        parts: dict[object, Tensors] = {}
        if isinstance(step, Infer):
            initial = builder.all_initial if self.writer.wrapped else {}
            parts = {index: builder.feeds(step), "fed": builder.fed, "initial": initial}
        elif isinstance(step, Set):
            parts = {index: builder.state_values(step.state, step.value)}
        return {f"{name}_{label}": v for label, part in parts.items() for name, v in part.items()}
