"""Plain layers that are the same on every machine, and that cuDNN and tensor cores take."""

import numpy as np

from seqfuzz.oracles.stages.route import Route
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.recurrent import GATES, Cell, Recurrent, Weights
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.rules.table import OPTIONS

STEPS, BATCH, WIDTH = 4, 16, 64

# Small enough for even bfloat16's budget to stay under its cap.
SCALES = {DType.FLOAT32: 1 / 8, DType.FLOAT16: 1 / 32, DType.BFLOAT16: 1 / 128}


def plain_case(cell: Cell, dtype: DType, route: Route) -> Case:
    random, gates = np.random.default_rng(0), len(GATES[cell])

    def values(*shape: int, scale: float = SCALES[dtype]) -> Array:
        return dtype.round(scale * random.standard_normal(shape))

    square = (gates, WIDTH, WIDTH)
    weights = Weights(values(*square), values(*square), values(2, gates, WIDTH))
    layer = Recurrent(cell, weights, linear_before_reset=cell is Cell.GRU)
    x = values(STEPS, BATCH, WIDTH, scale=1)
    return Case(Model(x.shape, (layer,), dtype), (Infer(x),), route.needs & OPTIONS)
