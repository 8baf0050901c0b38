"""Choosing which features a case will have."""

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.features import IMPLIES, MISTAKES, F, Feature
from seqfuzz.strategies.swarm import Swarm

CELL_WEIGHTS = {F.RNN: 3, F.GRU: 3, F.LSTM: 4}
_DTYPES = {F.FLOAT32: 14, F.FLOAT16: 3, F.BFLOAT16: 1, F.FLOAT64: 1}
_MEMORY_DTYPES = {F.FLOAT32: 3, F.FLOAT16: 2, F.INT32: 2, F.INT64: 2}

# How often a case has each feature, where what the feature implies is already there.
_ODDS: dict[Feature, float] = {
    F.INT8: 0.45,
    F.UNUSUAL_CELL: 0.1,
    F.AUTOCAST: 0.08,
    F.FULL_RANGE: 0.3,
    F.UNBATCHED: 0.08,
    F.CELL_LIST: 0.15,
    F.FEEDFORWARD: 0.18,
    F.STATEFUL: 0.3,
    F.STACKED: 0.3,
    F.CHAIN: 0.35,
    F.BIAS: 0.6,
    F.INITIAL_STATE: 0.45,
    F.PROJECTION: 0.3,
    F.PEEPHOLES: 0.2,
    F.INPUT_FORGET: 0.12,
    F.CLIP: 0.12,
    F.ACTIVATIONS: 0.3,
    F.PADDING: 0.4,
    F.REPEAT_PADDING: 0.3,
    F.NEGATIVE_PADDING: 0.3,
    F.MASKING_LAYER: 0.4,
    F.SEQUENCE_ONLY: 0.12,
    F.STATE_ONLY: 0.12,
    F.DYNAMIC_AXES: 0.35,
    F.BATCH_FIRST: 0.3,
    F.FED_STATE: 0.5,
    F.FED_WEIGHTS: 0.1,
    F.COMPILED_MODEL: 0.4,
    F.NO_ONEDNN: 0.4,
    F.UNROLL: 0.15,
    F.CELL_LAYER: 0.2,
    F.TRACED: 0.3,
    F.REFERENCE_KERNELS: 0.3,
    F.STANDARD_LSTM: 0.4,
    F.MISUSE: 0.12,
    F.EMPTY: 0.04,
    F.WIDE: 0.1,
    F.LONG: 0.06,
}
# A long input is nearly free beside a conversion.
_COSTLY_ODDS = {**_ODDS, F.LONG: 0.3}


def choose_features(swarm: Swarm) -> DType:
    """Settle what kind of model this is, and which features it has."""
    if F.FEEDFORWARD in swarm.chosen:
        swarm.wants(F.RECURRENT, 0.8)
    elif not swarm.chosen & {F.RECURRENT, F.MEMORY}:
        swarm.pick({F.RECURRENT: 24, F.MEMORY: 6, F.FEEDFORWARD: 1})
    if F.RECURRENT in swarm.chosen:
        swarm.pick(CELL_WEIGHTS)
        swarm.wants(F.MEMORY, 0.04)
    dtypes = _DTYPES if swarm.chosen & {F.RECURRENT, F.FEEDFORWARD} else _MEMORY_DTYPES
    narrowed = {f: n for f, n in dtypes.items() if IMPLIES[f] & swarm.chosen & {F.HALF, F.INTEGER}}
    dtype = DType(swarm.pick(narrowed or dtypes))
    for feature, probability in (_COSTLY_ODDS if swarm.costly else _ODDS).items():
        if IMPLIES[feature] <= swarm.chosen:
            swarm.wants(feature, probability)
    if F.PADDING in swarm.chosen and swarm.pick({F.LENGTHS: 1, F.MASK: 2}) is F.LENGTHS:
        swarm.wants(F.CONSTANT_LENGTHS, 0.25)
    if F.DYNAMIC_AXES in swarm.chosen:
        for _ in range(2):
            swarm.pick({F.DYNAMIC_TIME: 1, F.DYNAMIC_BATCH: 1})
    if F.FEEDFORWARD in swarm.chosen:
        _pick_some(
            swarm, {F.LINEAR_LAYER: 3, F.EMBEDDING: 2, F.TRANSPOSE: 2, F.UNSQUEEZE: 1, F.SQUEEZE: 1}
        )
    if F.RESHAPING in swarm.chosen and not swarm.chosen & {F.TRANSPOSE, F.UNSQUEEZE}:
        swarm.pick({F.TRANSPOSE: 1, F.UNSQUEEZE: 1})
    if F.MISUSE in swarm.chosen:
        possible = (m for m in MISTAKES if IMPLIES[m] <= swarm.chosen)
        _pick_some(swarm, dict.fromkeys(possible, 1))
    if F.TRACED in swarm.chosen:
        swarm.pick({F.TF_FUNCTION: 3, F.PREDICT: 2, F.XLA: 2})
    if F.EMPTY in swarm.chosen and F.RECURRENT in swarm.chosen:
        swarm.pick({F.ZERO_TIME: 4, F.ZERO_BATCH: 2, F.ZERO_INPUT: 1, F.ZERO_HIDDEN: 1})
    return dtype


def _pick_some(swarm: Swarm, weights: dict[Feature, int]) -> None:
    for _ in range(swarm.one_of((1, 2, 3))):
        swarm.pick(weights)
