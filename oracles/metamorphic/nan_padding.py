"""What lies in the padding never shows, even if it is NaN."""

import attrs
import numpy as np

from seqfuzz.oracles.metamorphic.relation import Relation
from seqfuzz.strategies.data.script import Infer


class NanPadding(Relation):
    promise = "with NaN in the padding"

    def infer(self, index: int, step: Infer) -> str:
        poisoned = attrs.evolve(step, x=np.where(step.valid[..., None], step.x, np.nan))
        return f"seen = session.infer({self.writer.feeds(f'{index}_again', poisoned)})"
