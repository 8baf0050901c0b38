"""Choosing which features a case will have."""

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.drawing.swarm import Swarm
from seqfuzz.strategies.features import IMPLIES, MISTAKES, MIXERS, RELATIONS, F, Feature, ordered
from seqfuzz.strategies.rules.compatibility import NEEDS_ONE_OF, lacks_basis

CELL_WEIGHTS = {F.RNN: 3, F.GRU: 3, F.LSTM: 4}
MIXER_WEIGHTS = {F.ATTENTION: 7, F.CONVOLUTION: 3, F.STATE_SPACE: 2}
_FAMILIES = {F.RECURRENT: 24, F.MEMORY: 6, **MIXER_WEIGHTS, F.FEEDFORWARD: 1}
_DTYPES = {F.FLOAT32: 14, F.FLOAT16: 3, F.BFLOAT16: 1, F.FLOAT64: 1}
_MEMORY_DTYPES = {F.FLOAT32: 3, F.FLOAT16: 2, F.INT32: 2, F.INT64: 2}
_PLAIN_BLOCKS = {
    F.LINEAR_LAYER: 3,
    F.EMBEDDING: 2,
    F.TRANSPOSE: 2,
    F.UNSQUEEZE: 1,
    F.SQUEEZE: 1,
    F.NORMALISATION: 3,
    F.RESIDUAL: 3,
}

# How often a case has each feature, where what the feature implies is already there.
_ODDS: dict[Feature, float] = {
    F.INT8: 0.45,
    F.UNUSUAL_CELL: 0.1,
    F.AUTOCAST: 0.08,
    F.UNBATCHED: 0.08,
    F.CELL_LIST: 0.15,
    F.LOOPED: 0.1,
    F.FEEDFORWARD: 0.2,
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
    F.ATTENTION_LAYER: 0.3,
    F.WITH_SCORES: 0.4,
    F.SEVERAL_HEADS: 0.75,
    F.GROUPED_HEADS: 0.5,
    F.ALIGNED_HEADS: 0.55,
    F.GROUP_QUERY: 0.6,
    F.VALUE_SIZE: 0.2,
    F.WINDOW: 0.35,
    F.NON_CAUSAL: 0.12,
    F.GIVEN_SCALE: 0.3,
    F.SOFTCAP: 0.15,
    F.BEAMS: 0.6,
    F.EXPLICIT_MASK: 0.35,
    F.FLAT_HEADS: 0.4,
    F.DILATED: 0.45,
    F.DEPTHWISE: 0.55,
    F.FUSED_CONVOLUTION: 0.6,
    F.SILU: 0.3,
    F.SEQUENCE_ONLY: 0.12,
    F.STATE_ONLY: 0.12,
    F.WITHOUT_H: 0.08,
    F.WITHOUT_C: 0.08,
    F.DYNAMIC_AXES: 0.35,
    F.BATCH_FIRST: 0.3,
    F.FED_STATE: 0.5,
    F.FED_INITIALISER: 0.25,
    F.COMPUTED_INITIALISER: 0.3,
    F.FED_WEIGHTS: 0.1,
    F.INFERRED_SIZE: 0.04,
    F.COMPILED_MODEL: 0.35,
    F.SHARED_INPUTS: 0.3,
    F.STRIDED_INPUT: 0.1,
    F.NO_ONEDNN: 0.4,
    F.IN_PLACE: 0.35,
    F.RELOADED: 0.15,
    F.DROPOUT: 0.1,
    F.UNROLL: 0.15,
    F.CELL_LAYER: 0.2,
    F.TRACED: 0.3,
    F.REFERENCE_KERNELS: 0.3,
    F.STANDARD_LSTM: 0.4,
    F.MISUSE: 0.12,
    F.EMPTY: 0.05,
    F.WIDE: 0.1,
    F.LONG: 0.06,
}
# A long input is nearly free beside a conversion.
_COSTLY_ODDS = {F.LONG: 0.3}
# These blocks are nearly always run step by step, and between others.
_MIXER_ODDS = {F.STATEFUL: 0.7, F.DYNAMIC_AXES: 0.6, F.FEEDFORWARD: 0.3, F.WIDE: 0.2, F.LOOPED: 0.4}


def choose_features(swarm: Swarm) -> DType:
    """Settle what kind of model this is, and which features it has."""
    _choose_blocks(swarm)
    dtypes = _MEMORY_DTYPES if swarm.chosen & _FAMILIES.keys() == {F.MEMORY} else _DTYPES
    narrowed = {f: n for f, n in dtypes.items() if IMPLIES[f] & swarm.chosen & {F.HALF, F.INTEGER}}
    dtype = DType(swarm.pick(narrowed or dtypes))
    if swarm.wants(F.METAMORPHIC, 0.22):
        swarm.pick({relation: 1 for relation in RELATIONS if _has_basis(swarm, relation)})
    odds = _ODDS | (_COSTLY_ODDS if swarm.costly else {})
    for feature, probability in (odds | _MIXER_ODDS if _has_mixer(swarm) else odds).items():
        if IMPLIES[feature] <= swarm.chosen and not lacks_basis(feature, swarm.chosen):
            swarm.wants(feature, probability)
    _choose_kinds(swarm)
    return dtype


def _has_mixer(swarm: Swarm) -> bool:
    return not swarm.chosen.isdisjoint(MIXERS)


def _has_basis(swarm: Swarm, feature: Feature) -> bool:
    """Whether the blocks chosen so far are the ones that the feature is about."""
    blocks_there = IMPLIES[feature] & _FAMILIES.keys() <= swarm.chosen
    return blocks_there and not any(lacks_basis(f, swarm.chosen) for f in IMPLIES[feature])


def _choose_blocks(swarm: Swarm) -> None:
    if F.PAST in swarm.chosen:
        swarm.pick(dict.fromkeys(NEEDS_ONE_OF[F.PAST], 1))
    for feature in reversed(ordered(swarm.chosen & NEEDS_ONE_OF.keys())):
        if lacks_basis(feature, swarm.chosen):
            swarm.pick({family: _FAMILIES[family] for family in NEEDS_ONE_OF[feature]})
    chosen = swarm.chosen & _FAMILIES.keys()
    if not chosen or (chosen == {F.FEEDFORWARD} and swarm.chance(0.8)):
        swarm.pick(_FAMILIES)
    if _has_mixer(swarm) and swarm.wants(F.MIXED, 0.3):
        swarm.wants(F.RECURRENT, 0.4)
    if F.RECURRENT in swarm.chosen:
        swarm.pick(CELL_WEIGHTS)
        swarm.wants(F.MEMORY, 0.04)


def _choose_kinds(swarm: Swarm) -> None:
    """Pick the members of the groups that were chosen."""
    if F.PADDING in swarm.chosen and swarm.pick({F.LENGTHS: 1, F.MASK: 2}) is F.LENGTHS:
        swarm.wants(F.CONSTANT_LENGTHS, 0.25)
    if F.DYNAMIC_AXES in swarm.chosen:
        for _ in range(2):
            swarm.pick({F.DYNAMIC_TIME: 1, F.DYNAMIC_BATCH: 1})
    if F.FEEDFORWARD in swarm.chosen:
        _pick_some(swarm, _PLAIN_BLOCKS)
    if F.MISUSE in swarm.chosen:
        possible = (m for m in MISTAKES if IMPLIES[m] <= swarm.chosen)
        _pick_some(swarm, dict.fromkeys(possible, 1))
    recurrent = F.RECURRENT in swarm.chosen
    kinds: dict[Feature, dict[Feature, int]] = {
        F.ANY_RESET: {F.RESET: 1, F.RESET_ALL: 1},
        F.RESHAPING: {F.TRANSPOSE: 1, F.UNSQUEEZE: 1},
        F.TRACED: {F.TF_FUNCTION: 3, F.PREDICT: 2, F.XLA: 2},
        F.LOOPED: {F.SCAN: 1, F.LOOP: 1} if recurrent else {F.LOOP: 1},
        F.EXPLICIT_MASK: {F.BOOLEAN_MASK: 1, F.ADDITIVE_MASK: 1},
    }
    if recurrent:
        kinds[F.EMPTY] = {F.ZERO_TIME: 4, F.ZERO_BATCH: 2, F.ZERO_INPUT: 1, F.ZERO_HIDDEN: 1}
    for group, members in kinds.items():
        if group in swarm.chosen and swarm.chosen.isdisjoint(members):
            swarm.pick(members)


def _pick_some(swarm: Swarm, weights: dict[Feature, int]) -> None:
    for _ in range(swarm.one_of((1, 2, 3))):
        swarm.pick(weights)
