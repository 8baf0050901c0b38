"""A drawn case that failed, with what ran before it."""

from collections.abc import Sequence
from typing import Self

import attrs

from seqfuzz.fuzz.store.signature import Symptom
from seqfuzz.oracles.diagnosis.explain import Observation
from seqfuzz.oracles.verdict import Outcome
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.editing import edits


@attrs.frozen(eq=False)
class Failure:
    case: Case
    outcome: Outcome
    history: tuple[Case, ...] = ()  # What ran before it, in the same process.
    seen: Observation | None = None  # All that the route returned. It stays in its lane.
    is_doubted: bool = False  # It was presumed known, and shrank to something else.

    @property
    def symptom(self) -> Symptom:
        return Symptom.of(self.outcome)

    @property
    def follows_own_model(self) -> bool:
        """Whether it may have run on a compiled model that another script had used."""
        blocks = self.case.model.blocks
        return bool(self.history) and digest(self.history[-1].model.blocks) == digest(blocks)

    def needs_used_model(self, on_gpu: bool) -> bool:
        """Of a confirmed one, whose history is no longer than it must be."""
        return (on_gpu or self.case.shares_model) and self.follows_own_model

    @property
    def is_second_run(self) -> bool:
        """Whether all that it needs is a first run of its own script, on other inputs."""
        return len(self.history) == 1 and digest(self.history[0]) == digest(
            edits.with_other_inputs(self.case)
        )

    def after(self, history: Sequence[Case]) -> Self:
        return attrs.evolve(self, history=tuple(history))

    def as_second_run(self) -> "Failure":
        return attrs.evolve(self, history=(edits.with_other_inputs(self.case),))

    def with_case(self, case: Case) -> "Failure":
        edited = attrs.evolve(self, case=case)
        return edited.as_second_run() if self.is_second_run else edited
