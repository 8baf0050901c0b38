"""Which features a case has."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from seqfuzz.strategies.blocks.feedforward import (
    Embedding,
    Linear,
    Normalisation,
    Residual,
    Squeeze,
    Transpose,
    Unsqueeze,
)
from seqfuzz.strategies.blocks.layers import (
    DEFAULT_ACTIVATIONS,
    Block,
    Cell,
    Memory,
    Recurrent,
    Weights,
)
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, Mixer, StateSpace
from seqfuzz.strategies.data.case import BATCH, TIME, Case, flat_values
from seqfuzz.strategies.data.quantisation import USUAL_CELL_EXPONENTS
from seqfuzz.strategies.data.script import Infer, Misuse, Query, Reset, ResetAll, Set
from seqfuzz.strategies.features import F, Feature, Features, closure

LONG_FROM = 12
WIDE_FROM = 15
LARGE_FROM = 8.0
HEAD_ALIGNMENT = 8

STEP_FEATURES = {Query: F.QUERY, Set: F.SET, Reset: F.RESET, ResetAll: F.RESET_ALL}
BLOCK_FEATURES = {
    Linear: F.LINEAR_LAYER,
    Embedding: F.EMBEDDING,
    Unsqueeze: F.UNSQUEEZE,
    Squeeze: F.SQUEEZE,
    Transpose: F.TRANSPOSE,
    Residual: F.RESIDUAL,
    Attention: F.ATTENTION,
    Convolution: F.CONVOLUTION,
    StateSpace: F.STATE_SPACE,
}


@functools.lru_cache(maxsize=16)
def features_of(case: Case) -> Features:
    return closure(case.options) | data_features(case)


@functools.lru_cache(maxsize=2)
def data_features(case: Case) -> Features:
    """The features of the model and the script, without the options."""
    return closure(_data_features(case))


def _data_features(case: Case) -> Iterator[Feature]:
    model = case.model
    memories = [block for block in model.blocks if isinstance(block, Memory)]
    yield Feature(model.dtype)
    yield from (Feature(memory.topology) for memory in memories)
    yield from (BLOCK_FEATURES[type(b)] for b in model.blocks if type(b) in BLOCK_FEATURES)
    yield from (STEP_FEATURES[type(s)] for s in case.script if type(s) in STEP_FEATURES)
    yield from (Feature(step.mistake) for step in case.script if isinstance(step, Misuse))
    norms = (block for block in model.blocks if isinstance(block, Normalisation))
    yield from (F.RMS_NORM if norm.rms else F.LAYER_NORM for norm in norms)
    if model.quantisation:
        exponent, usual = model.quantisation.cell_exponent, USUAL_CELL_EXPONENTS
        yield F.INT8
        yield from _present({F.COARSE_CELL: exponent > usual[-1], F.FINE_CELL: exponent < usual[0]})
    shapes = [model.input_shape, *(infer.x.shape for infer in case.infers)]
    widths = [size for shape in shapes for size in (shape[1:] if model.is_timed else shape)]
    yield from _present(
        {
            F.CHAIN: len(memories) > 1,
            F.STACKED: len(model.layers) > 1,
            F.INITIAL_STATE: any(state.given is not None for state in model.states.values()),
            F.SEVERAL_INFERS: len(case.infers) > 1,
            F.PAST: any(True for _ in _with_past(case, model.blocks)),
            F.VARYING_SHAPES: len({infer.x.shape for infer in case.infers}) > 1,
            F.EMPTY: any(0 in shape for shape in shapes),
            F.WIDE: max(widths) >= WIDE_FROM,
            F.LARGE_VALUES: np.abs(flat_values(case)).max(initial=0) >= LARGE_FROM,
        }
    )
    if not model.is_timed:
        return
    yield from _mixing_features(case)
    for shape in set(shapes):
        yield from _present(
            {
                F.ZERO_TIME: shape[TIME] == 0,
                F.ZERO_BATCH: shape[BATCH] == 0,
                F.ZERO_INPUT: shape[-1] == 0,
                F.BATCHED: shape[BATCH] > 1,
                F.LONG: shape[TIME] >= LONG_FROM,
            }
        )
    for layer in model.layers:
        yield from _layer_features(layer)
    for infer in case.infers:
        if infer.lengths is not None or infer.mask is not None:
            yield from _padding_features(infer)


def _present(conditions: dict[Feature, bool]) -> Iterator[Feature]:
    return (feature for feature, holds in conditions.items() if holds)


def _mixing_features(case: Case) -> Iterator[Feature]:
    mixers = case.model.mixers
    cached = [mixer for mixer in mixers if isinstance(mixer, Attention)]
    sizes = [mixer.key_size for mixer in cached]
    beams = [infer.beams for infer in case.infers if infer.beams is not None]
    yield from _present(
        {
            F.MIXED: bool(mixers) and len(mixers) + len(case.model.layers) > 1,
            F.ALIGNED_HEADS: bool(sizes) and not any(size % HEAD_ALIGNMENT for size in sizes),
            F.CHUNKED: bool(cached) and any(len(infer.x) > 1 for infer in _with_past(case, cached)),
            F.BEAMS: bool(beams),
            F.REORDERED: any((rows != np.arange(len(rows))).any() for rows in beams),
        }
    )
    for mixer in mixers:
        yield from _present(_mixer_features(mixer))


def _with_past(case: Case, blocks: Sequence[Block]) -> Iterator[Infer]:
    """The inferences before which the state of these blocks may hold something."""
    filled = any(given is not None for block in blocks for given in block.initial.values())
    for step in case.script:
        if filled and isinstance(step, Infer):
            yield step
        filled |= F.STATEFUL in case.options and isinstance(step, Infer | Set)


def _mixer_features(mixer: Mixer) -> dict[Feature, bool]:
    if isinstance(mixer, StateSpace):
        return {F.WIDE: mixer.modes >= WIDE_FROM}
    if isinstance(mixer, Convolution):
        return {
            F.DILATED: mixer.dilation > 1,
            F.DEPTHWISE: mixer.depthwise,
            F.SILU: mixer.silu,
            F.WIDE: len(mixer.taps) >= WIDE_FROM,
        }
    return {
        F.SEVERAL_HEADS: mixer.heads > 1,
        F.GROUPED_HEADS: mixer.heads > mixer.groups,
        F.VALUE_SIZE: mixer.value_size != mixer.key_size,
        F.WINDOW: mixer.window is not None,
        F.NON_CAUSAL: not mixer.causal,
        F.GIVEN_SCALE: mixer.scale is not None,
        F.SOFTCAP: mixer.softcap is not None,
        F.WIDE: max(mixer.key_size, mixer.value_size) >= WIDE_FROM,
    }


def _layer_features(layer: Recurrent) -> Iterator[Feature]:
    first = layer.directions[0]
    yield Feature(layer.cell)
    yield from _present(
        {
            F.REVERSE: layer.forward is None,
            F.BIDIRECTIONAL: len(layer.directions) == 2,
            F.BIAS: first.bias is not None,
            F.PROJECTION: first.projection is not None,
            F.PEEPHOLES: first.peepholes is not None,
            F.CLIP: layer.clip is not None,
            F.INPUT_FORGET: layer.input_forget,
            F.LINEAR_BEFORE_RESET: layer.linear_before_reset,
            F.LINEAR_AFTER_RESET: layer.cell is Cell.GRU and not layer.linear_before_reset,
            F.DIRECTIONAL_ACTIVATIONS: len(set(map(layer.activations, layer.directions))) > 1,
            F.PRUNED: any(map(_has_zero_matrix, layer.directions)),
            F.ZERO_HIDDEN: layer.hidden_size == 0,
            F.WIDE: layer.hidden_size >= WIDE_FROM,
        }
    )
    for chosen in map(layer.activations, layer.directions):
        if layer.cell is Cell.LSTM and chosen[1] != chosen[2]:
            yield F.SPLIT_ACTIVATIONS
        if layer.cell is not Cell.RNN and chosen[0] != DEFAULT_ACTIVATIONS[layer.cell][0]:
            yield F.GATE_ACTIVATIONS
        for activation, default in zip(chosen, DEFAULT_ACTIVATIONS[layer.cell], strict=True):
            if activation != default:
                yield Feature(activation.function)
            if activation.parameters:
                yield F.GIVEN_PARAMETERS
            if activation.uses_defaults:
                yield F.DEFAULT_PARAMETERS


def _has_zero_matrix(side: Weights) -> bool:
    return any(m.size and not m.any(axis=(1, 2)).all() for m in (side.input, side.recurrent))


def _padding_features(infer: Infer) -> Iterator[Feature]:
    valid = infer.valid
    return _present(
        {
            F.LENGTHS: infer.lengths is not None,
            F.MASK: infer.mask is not None,
            F.RAGGED: not valid.all(),
            F.ZERO_LENGTH: len(valid) > 0 and not valid.any(axis=0).all(),
            F.ALL_SHORT: valid.size > 0 and not valid.all(axis=0).any(),
            F.HOLES: bool((valid[1:] & ~valid[:-1]).any()),
        }
    )
