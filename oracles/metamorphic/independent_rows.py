"""A row's results do not depend on what the batch's other rows hold, even if that is NaN."""

import attrs
import numpy as np

from seqfuzz.oracles.metamorphic.relation import Relation, other_input
from seqfuzz.strategies.arrays import Array
from seqfuzz.strategies.blocks.protocol.block import Axis
from seqfuzz.strategies.data.case import BATCH, OUTPUT
from seqfuzz.strategies.data.script import Infer


class IndependentRows(Relation):
    promise = "with other values in the other rows"

    def infer(self, index: int, step: Infer) -> str:
        model = self.case.model
        other = other_input(self.case, step).x if model.vocabulary or model.quantisation else np.nan
        x = np.where(_kept(step.x, BATCH), step.x, other)
        return (
            f"seen = session.infer({self.writer.feeds(f'{index}_again', attrs.evolve(step, x=x))})"
        )

    def budget(self, name: str, budget: Array) -> Array:
        axis = self.case.model.output_axes.index(Axis.BATCH) if name == OUTPUT else BATCH
        return np.where(_kept(budget, axis), budget, np.inf)


def _kept(values: Array, axis: int) -> Array:
    """Every third row from the second on, so that each has changed neighbours on both sides."""
    return np.asarray(np.indices(values.shape)[axis] % 3 == 1)
