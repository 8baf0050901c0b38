"""The code for a script's steps."""

import itertools
import json
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.stages.builder import Builder, mapping
from seqfuzz.oracles.stages.contract import write_misuse
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.data.case import BATCH
from seqfuzz.strategies.data.held import held_before
from seqfuzz.strategies.data.script import Infer, Misuse, Query, Reset, ResetAll, Set, Step, Trim
from seqfuzz.strategies.features import F


@attrs.frozen(eq=False)
class StepWriter:
    builder: Builder
    wrapped: bool  # Whether the state is carried around the runtime's session.
    undefined: Sequence[frozenset[str]] = ()  # For each step, the states that it must not read.

    def feeds(self, label: object, infer: Infer) -> str:
        """A dict of the inference's inputs, whose variables have `label` in their names."""
        feeds = self.builder.named(f"{{}}_{label}", self.builder.feeds(infer))
        if self.builder.has(F.STRIDED_INPUT):
            feeds["x"] = f"np.asfortranarray({feeds['x']})"
        return mapping(feeds | self.builder.named("{}_fed", self.builder.fed))

    def step(self, index: int, step: Step) -> str:
        builder = self.builder
        match step:
            case Infer():
                inferring = f"seen = session.infer({self.feeds(index, step)})"
                return "\n".join([*self._emptied(index, step), inferring])
            case Query():
                unread = sorted(self.undefined[index]) if self.undefined else []
                return f"seen = session.query({', '.join(map(json.dumps, unread))})"
            case Set(state, value):
                return "\n".join(self._setting(index, state, value))
            case Trim(count):
                return builder.trimming(count)
            case Reset(state):
                names = builder.initial(builder.case.model.states[state])
                return "\n".join(f'session.reset("{name}")' for name in names)
            case ResetAll():
                return "session.reset_all()"
            case Misuse(mistake):
                return write_misuse(builder, index, mistake, state_is_input=self.wrapped)

    def _setting(self, index: int, state: str, value: Array) -> list[str]:
        parts = self.builder.named(f"{{}}_{index}", self.builder.state_values(state, value))
        return [f'session.set("{name}", {held})' for name, held in parts.items()]

    def _emptied(self, index: int, infer: Infer) -> Iterator[str]:
        """An empty cache that the caller carries has a batch size too."""
        case, rows = self.builder.case, infer.x.shape[BATCH : BATCH + 1]
        if self.wrapped and rows != case.model.input_shape[BATCH : BATCH + 1]:
            held = next(itertools.islice(held_before(case), index, None))[1]
            for cache in case.model.caches if held.rows is None else ():
                yield from self._setting(index, cache.name, np.zeros((0, *rows, cache.shape[-1])))


def unwritten_states(builder: Builder) -> Iterator[frozenset[str]]:
    """For each step, the states that it reads although nothing wrote them since their reset."""
    states = builder.case.model.states
    unwritten = set(states)
    for step in builder.case.script:
        match step:
            case Infer():
                unwritten = set()
            case Set(state, _):
                unwritten.discard(state)
            case Reset(state):
                unwritten.add(state)
            case ResetAll():
                unwritten = set(states)
        read = unwritten if isinstance(step, Query) else ()
        yield frozenset(name for state in read for name in builder.initial(states[state]))
