"""A sequence that is fed in chunks, with the state carried, gives what the whole does."""

import itertools
from collections.abc import Iterable

import numpy as np

from seqfuzz.oracles.metamorphic.relation import Relation
from seqfuzz.strategies.data.case import OUTPUT, TIME, Case
from seqfuzz.strategies.data.script import Infer, Step

SINGLE_STEPS = 3


class Streaming(Relation):
    promise = "fed in chunks"

    def infer(self, index: int, step: Infer) -> str:
        chunks = _chunks(step, index)
        feeds = (self.writer.feeds(f"{index}_{n}", chunk) for n, chunk in enumerate(chunks))
        lines = ["chunks = [", *(f"    session.infer({given})," for given in feeds), "]"]
        if OUTPUT not in self.case.outputs:
            return "\n".join([*lines, "seen = chunks[-1]"])
        joined = f'np.concatenate([chunk["y"] for chunk in chunks], {self._time_axis()})'
        return "\n".join([*lines, f'seen = {{**chunks[-1], "y": {joined}}}'])

    def _time_axis(self) -> int:
        """In the route's layout: the axis that is longer for a longer input."""
        model, shapes = self.case.model, []
        for time in (1, 2):
            shape = (*model.input_shape[:TIME], time, *model.input_shape[TIME + 1 :])
            for block in model.blocks:
                shape = block.output_shape(shape)
            shapes.append(self.builder.present(OUTPUT, np.zeros(shape))[OUTPUT].shape)
        return int(np.subtract(shapes[1], shapes[0]).argmax())

    @staticmethod
    def as_script(case: Case) -> Iterable[Step]:
        for index, step in enumerate(case.script):
            yield from _chunks(step, index) if isinstance(step, Infer) else [step]


def _chunks(infer: Infer, index: int) -> list[Infer]:
    """A long chunk and then single steps, as in decoding. Every other time, the reverse."""
    length = len(infer.x)
    singles = min(SINGLE_STEPS, (length + 1) // 2)
    cuts = range(1, singles + 1) if index % 2 else range(length - singles, length)
    return [Infer(infer.x[a:b]) for a, b in itertools.pairwise(sorted({0, *cuts, length}))]
