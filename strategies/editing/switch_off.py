"""The same case without one of its features."""

from collections.abc import Callable
from types import UnionType

import attrs
import numpy as np

from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.feedforward import (
    Embedding,
    Linear,
    Normalisation,
    Reshaping,
    Residual,
    Squeeze,
    Transpose,
    Unsqueeze,
)
from seqfuzz.strategies.blocks.layers import (
    Cell,
    Memory,
    Recurrent,
    Topology,
    Weights,
    with_initial,
)
from seqfuzz.strategies.blocks.mixers import Attention, Convolution, Mixer, StateSpace
from seqfuzz.strategies.data.case import BATCH, TIME, Case, map_values
from seqfuzz.strategies.data.quantisation import Quantisation
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Set
from seqfuzz.strategies.data.traits import LONG_FROM, STEP_FEATURES, WIDE_FROM, features_of
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import FUNCTIONS, IMPLIES, MISTAKES, OPTIONS, F, Feature, ordered

Edit = Callable[[Case], Case]


def switch_off(case: Case, feature: Feature) -> Case | None:
    """Return a valid case that lacks `feature`, or None where there is no such neighbour."""
    if feature in _EDITS:
        case = _EDITS[feature](case)
    else:
        for specific in ordered(features_of(case) & _EDITS.keys()):
            if feature in IMPLIES[specific]:
                case = _EDITS[specific](case)
    return case if is_valid(case) and feature not in features_of(case) else None


def toggle_reset(layer: Recurrent) -> Recurrent:
    before = layer.cell is Cell.GRU and not layer.linear_before_reset
    return attrs.evolve(layer, linear_before_reset=before)


def other_padding(infer: Infer) -> Infer:
    if infer.mask is not None:
        return Infer(infer.x, lengths=infer.mask.sum(axis=TIME))
    return infer if infer.lengths is None else Infer(infer.x, mask=infer.valid.astype(float))


def _activations(change: Callable[[Activation], Activation | None]) -> Edit:
    return lambda case: edits.map_activations(case, lambda _, activation: change(activation))


def _without_function(feature: Feature) -> Edit:
    return _activations(lambda given: None if given.function == Function(feature) else given)


def _without_option(option: Feature) -> Edit:
    return lambda case: edits.with_options(case, case.options - {option})


def _stateless(case: Case) -> Case:
    """A script that only reads the state would be left without a step."""
    script = case.script if case.infers else (Infer(np.ones(case.model.input_shape)),)
    return _without_option(F.STATEFUL)(attrs.evolve(case, script=script))


def _without_steps(kind: type) -> Edit:
    return lambda case: edits.with_script(case, (s for s in case.script if type(s) is not kind))


def _without_mistake(feature: Feature) -> Edit:
    misuse = Misuse(Mistake(feature))
    return lambda case: edits.with_script(case, (step for step in case.script if step != misuse))


def _without_moves(kind: type | UnionType) -> Edit:
    """The other moves go too, if they cannot stand without these."""

    def edit(case: Case) -> Case:
        fewer = _keep_blocks(kind, 0)(case)
        return fewer if is_valid(fewer) else _keep_blocks(Reshaping, 0)(case)

    return edit


def _usual_cell(case: Case) -> Case:
    usual = Quantisation().cell_exponent
    given = case.model.quantisation
    return edits.with_quantisation(case, given and attrs.evolve(given, cell_exponent=usual))


def _default_gates(side: Weights) -> Weights:
    chosen, sigmoid = side.activations, Activation(Function.SIGMOID)
    return attrs.evolve(side, activations=(sigmoid, *chosen[1:])) if len(chosen) > 1 else side


def _unpruned(side: Weights) -> Weights:
    def fill(gates: Array) -> Array:
        return np.where(gates.any(axis=(1, 2), keepdims=True), gates, 1 / max(1, gates.shape[-1]))

    return attrs.evolve(side, input=fill(side.input), recurrent=fill(side.recurrent))


def _keep_blocks(kind: type | UnionType, count: int) -> Edit:
    def edit(case: Case) -> Case:
        dropped = [i for i, b in enumerate(case.model.blocks) if isinstance(b, kind)][count:]
        kept = [index for index in range(len(case.model.blocks)) if index not in dropped]
        return edits.keep_blocks(case, kept) if kept else case

    return edit


def _with_lengths(change: Callable[[Infer], np.ndarray]) -> Edit:
    """Give each row a new number of leading steps, spelled as the case spells its padding."""

    def edit(infer: Infer) -> Infer:
        padded = Infer(infer.x, lengths=change(infer).astype(float))
        return padded if infer.mask is None else other_padding(padded)

    return lambda case: edits.map_infers(case, edit)


def _no_empty_rows(case: Case) -> Case:
    """A single time step would leave no room for padding, which would switch that off too."""
    longer = edits.map_axis(case, TIME, lambda size: 2 if size == 1 else size)
    return _with_lengths(lambda infer: np.maximum(infer.valid.sum(axis=TIME), 1))(longer)


def one_full_row(case: Case) -> Case:
    """A single row would leave none to pad, so it gets a full one beside it."""

    def fill_last(infer: Infer) -> Infer:
        valid = infer.valid
        valid[:, -1:] = True
        masked = Infer(infer.x, mask=valid.astype(float))
        return masked if infer.lengths is None else other_padding(masked)

    return edits.map_infers(edits.map_axis(case, BATCH, lambda size: max(size, 2)), fill_last)


def _uniform_shapes(case: Case) -> Case:
    largest = tuple(map(max, zip(*(infer.x.shape for infer in case.infers), strict=True)))
    return edits.map_shapes(case, lambda shape: largest or shape)


def _static(option: Feature) -> Edit:
    return lambda case: _without_option(option)(_uniform_shapes(case))


def _every_size(change: Callable[[int], int]) -> Edit:
    def edit(case: Case) -> Case:
        resized = edits.map_shapes(case, lambda shape: tuple(map(change, shape)))
        return edits.map_hidden(resized, change)

    return edit


def _at_least_one(size: int) -> int:
    return max(size, 1)


def _one_input_at_least(case: Case) -> Case:
    return edits.map_axis(case, len(case.model.input_shape) - 1, _at_least_one)


def _filling(empty: Feature, own_axis: Edit) -> Edit:
    """The other empty axes stay, unless a move or an earlier layer ties them to this one."""

    def edit(case: Case) -> Case:
        filled = own_axis(case)
        suffices = is_valid(filled) and empty not in features_of(filled)
        return filled if suffices else _every_size(_at_least_one)(case)

    return edit


def _one_infer(case: Case) -> Case:
    return edits.with_script(case, (s for s in case.script if s not in case.infers[:-1]))


def without_initial_state(case: Case) -> Case:
    return edits.with_blocks(case, (with_initial(block, {}) for block in case.model.blocks))


def _no_past(case: Case) -> Case:
    return without_initial_state(_without_steps(Set)(_one_infer(case)))


def _one_candidate_function(side: Weights) -> Weights:
    chosen = side.activations
    return attrs.evolve(side, activations=(*chosen[:2], chosen[1])) if len(chosen) == 3 else side


def _same_activations(layer: Recurrent) -> Recurrent:
    chosen = layer.directions[0].activations
    return layer.map_directions(lambda side: attrs.evolve(side, activations=chosen))


def _forward(layer: Recurrent) -> Recurrent:
    return attrs.evolve(layer, forward=layer.directions[0], backward=None)


def _one_mixer(case: Case) -> Case:
    return _keep_blocks(Mixer, 1)(_keep_blocks(Recurrent, 0)(case))


def without_norm(rms: bool) -> Edit:
    return edits.of_blocks(Normalisation, lambda n: attrs.evolve(n, rms=not rms, shift=None))


def _of_attention(change: Callable[[Attention], Attention]) -> Edit:
    return edits.of_blocks(Attention, change)


def _in_place(infer: Infer) -> Infer:
    return attrs.evolve(infer, beams=np.arange(float(infer.x.shape[BATCH])))


def _unpadded(case: Case) -> Case:
    return edits.map_infers(case, lambda infer: Infer(infer.x))


# A feature that is not here is switched off through those that imply it.
_EDITS: dict[Feature, Edit] = {
    **{option: _without_option(option) for option in OPTIONS},
    **{function: _without_function(function) for function in FUNCTIONS},
    **{feature: _without_steps(kind) for kind, feature in STEP_FEATURES.items()},
    **dict.fromkeys((F.GRU, F.LSTM), lambda case: edits.with_cell(case, Cell.RNN)),
    **dict.fromkeys((F.LINEAR_BEFORE_RESET, F.LINEAR_AFTER_RESET), edits.of_layers(toggle_reset)),
    **dict.fromkeys((F.REVERSE, F.BIDIRECTIONAL), edits.of_layers(_forward)),
    **dict.fromkeys((F.PADDING, F.LENGTHS, F.MASK), _unpadded),
    **dict.fromkeys(
        (F.FLOAT16, F.BFLOAT16, F.FLOAT64, F.INT32, F.INT64),
        lambda case: edits.with_dtype(case, DType.FLOAT32),
    ),
    F.EMPTY: _every_size(_at_least_one),
    F.ZERO_TIME: _filling(F.ZERO_TIME, lambda case: edits.map_axis(case, TIME, _at_least_one)),
    F.ZERO_BATCH: _filling(F.ZERO_BATCH, lambda case: edits.map_axis(case, BATCH, _at_least_one)),
    F.ZERO_INPUT: _filling(F.ZERO_INPUT, _one_input_at_least),
    F.ZERO_HIDDEN: _filling(F.ZERO_HIDDEN, lambda case: edits.map_hidden(case, _at_least_one)),
    **{mistake: _without_mistake(mistake) for mistake in MISTAKES},
    **dict.fromkeys((F.COARSE_CELL, F.FINE_CELL), _usual_cell),
    F.STATEFUL: _stateless,
    F.INT8: lambda case: edits.with_quantisation(case, None),
    F.LINEAR_LAYER: _keep_blocks(Linear, 0),
    F.EMBEDDING: _keep_blocks(Embedding, 0),
    F.UNSQUEEZE: _without_moves(Unsqueeze | Squeeze),
    F.SQUEEZE: _without_moves(Squeeze),
    F.TRANSPOSE: _without_moves(Transpose),
    F.NORMALISATION: _keep_blocks(Normalisation, 0),
    F.LAYER_NORM: without_norm(rms=False),
    F.RMS_NORM: without_norm(rms=True),
    F.RESIDUAL: _keep_blocks(Residual, 0),
    F.ATTENTION: _keep_blocks(Attention, 0),
    F.SEVERAL_HEADS: _of_attention(lambda a: edits.with_heads(a, 1, 1)),
    F.GROUPED_HEADS: _of_attention(lambda a: edits.with_heads(a, a.heads, a.heads)),
    F.ALIGNED_HEADS: _of_attention(
        lambda a: edits.with_head_sizes(a, a.key_size - 1, max(1, a.value_size - 1))
    ),
    F.VALUE_SIZE: _of_attention(lambda a: edits.with_head_sizes(a, a.key_size, a.key_size)),
    F.WINDOW: _of_attention(lambda a: attrs.evolve(a, window=None)),
    F.NON_CAUSAL: _of_attention(lambda a: attrs.evolve(a, causal=True)),
    F.GIVEN_SCALE: _of_attention(lambda a: attrs.evolve(a, scale=None)),
    F.SOFTCAP: _of_attention(lambda a: attrs.evolve(a, softcap=None)),
    F.BEAMS: lambda case: edits.map_infers(case, lambda infer: attrs.evolve(infer, beams=None)),
    F.CHUNKED: lambda case: edits.map_axis(case, TIME, lambda _: 1),
    F.REORDERED: lambda case: edits.map_infers(case, _in_place),
    F.CONVOLUTION: _keep_blocks(Convolution, 0),
    F.DILATED: edits.of_blocks(Convolution, lambda c: attrs.evolve(c, dilation=1)),
    F.DEPTHWISE: edits.of_blocks(Convolution, lambda c: attrs.evolve(c, depthwise=False)),
    F.SILU: edits.of_blocks(Convolution, lambda c: attrs.evolve(c, silu=False)),
    F.STATE_SPACE: _keep_blocks(StateSpace, 0),
    F.MIXED: _one_mixer,
    F.GROW: lambda case: edits.with_topology(case, Topology.ACCUMULATE),
    F.GATE_ACTIVATIONS: edits.of_sides(_default_gates),
    F.RECURRENT: _keep_blocks(Recurrent, 0),
    F.STACKED: _keep_blocks(Recurrent, 1),
    F.MEMORY: _keep_blocks(Memory, 0),
    F.CHAIN: _keep_blocks(Memory, 1),
    F.DELAY: lambda case: edits.with_topology(case, Topology.ACCUMULATE),
    F.ACCUMULATE: lambda case: edits.with_topology(case, Topology.DELAY),
    F.BIAS: edits.of_sides(lambda side: attrs.evolve(side, bias=None)),
    F.PROJECTION: edits.of_sides(lambda side: attrs.evolve(side, projection=None)),
    F.PEEPHOLES: edits.of_sides(lambda side: attrs.evolve(side, peepholes=None)),
    F.CLIP: edits.of_layers(lambda layer: attrs.evolve(layer, clip=None)),
    F.INPUT_FORGET: edits.of_layers(lambda layer: attrs.evolve(layer, input_forget=False)),
    F.PRUNED: edits.of_sides(_unpruned),
    F.INITIAL_STATE: without_initial_state,
    F.PAST: _no_past,
    F.ACTIVATIONS: _activations(lambda _: None),
    F.GIVEN_PARAMETERS: _activations(lambda given: None if given.parameters else given),
    F.DEFAULT_PARAMETERS: _activations(lambda a: Activation(a.function, a.effective_parameters)),
    F.SPLIT_ACTIVATIONS: edits.of_sides(_one_candidate_function),
    F.DIRECTIONAL_ACTIVATIONS: edits.of_layers(_same_activations),
    F.RAGGED: _with_lengths(lambda infer: np.full(infer.x.shape[BATCH], len(infer.x))),
    F.ZERO_LENGTH: _no_empty_rows,
    F.ALL_SHORT: one_full_row,
    F.HOLES: _with_lengths(lambda infer: infer.valid.sum(axis=TIME)),
    F.BATCHED: lambda case: edits.map_axis(case, BATCH, lambda size: min(size, 1)),
    F.LONG: lambda case: edits.map_axis(case, TIME, lambda size: min(size, LONG_FROM - 1)),
    F.WIDE: _every_size(lambda size: min(size, WIDE_FROM - 1)),
    F.LARGE_VALUES: lambda case: refit(map_values(case, lambda _, v: np.clip(v, -2, 2))),
    F.SEVERAL_INFERS: _one_infer,
    F.VARYING_SHAPES: _uniform_shapes,
    F.DYNAMIC_TIME: _static(F.DYNAMIC_TIME),
    F.DYNAMIC_BATCH: _static(F.DYNAMIC_BATCH),
}
