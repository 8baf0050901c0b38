"""A catalogue of general ways to get a model wrong. It knows no runtime and no particular bug."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from seqfuzz.oracles.diagnosis import faulty_attention
from seqfuzz.oracles.diagnosis import faulty_references as faulty
from seqfuzz.oracles.reference.interpreter import Reference
from seqfuzz.oracles.reference.precision import PRECISIONS, Precision
from seqfuzz.strategies.arrays import Array, DType
from seqfuzz.strategies.blocks.activations import DEFAULT_PARAMETERS, Activation, Function
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.recurrent import (
    DEFAULT_ACTIVATIONS,
    GATES,
    PEEPHOLE_GATES,
    Cell,
    Gate,
    Recurrent,
    Weights,
)
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.script import Reset, ResetAll, Set, Trim
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import F, Feature

Edit = Callable[[Case], Case | None]

JOINT = "+"
_EQUALS = "The output equals the model"
ROUND_BOUNDS = (1, 2, 3, 4, 5, 6, 8, 10, 16, 20, 32, 50, 64, 100, 128)


@attrs.frozen
class Misreading:
    """Entries store the name. One that starts with output_ describes the result, not its cause."""

    name: str
    finding: str
    needs: Feature | None = None  # On a case without it, the misreading changes nothing.
    edit: Edit = lambda case: case
    reference: faulty.FaultyReference = Reference
    precision: Precision | None = None
    parts: tuple["Misreading", ...] = ()  # Of one that is several at once.
    # It changes the results and not the model. A caller may feed those back as the next state.
    is_of_results: bool = False

    def applies_to(self, case: Case) -> bool:
        return self.needs is None or self.needs in features_of(case)


def composed(misreadings: Sequence[Misreading]) -> Misreading:
    """The model with all of these faults."""
    parts = tuple({p.name: p for m in misreadings for p in m.parts or (m,)}.values())
    if len(parts) == 1:
        return parts[0]

    def edit(case: Case) -> Case | None:
        edited: Case | None = case
        for part in parts:
            edited = part.edit(edited) if edited and part.applies_to(edited) else edited
        return edited

    first, *later = (part.finding for part in parts)
    further = (f.replace(_EQUALS, "It is also the model", 1) for f in later)
    return Misreading(
        JOINT.join(part.name for part in parts),
        " ".join([first, *further]),
        edit=edit,
        reference=faulty.joined(*(part.reference for part in parts)),
        precision=next((part.precision for part in parts if part.precision), None),
        parts=parts,
    )


def _of_layers(change: Callable[[Recurrent], Recurrent]) -> Edit:
    return lambda case: edits.map_blocks(case, Recurrent, change)


def _of_sides(change: Callable[[Weights], Weights]) -> Edit:
    return _of_layers(lambda layer: layer.map_directions(change))


def _as_model(name: str, how: str, needs: Feature, edit: Edit) -> Misreading:
    return Misreading(name, f"{_EQUALS} {how}.", needs, edit)


def _as_reference(
    name: str, how: str, needs: Feature, reference: faulty.FaultyReference
) -> Misreading:
    return Misreading(name, f"{_EQUALS} {how}.", needs, reference=reference)


def _of_results(name: str, finding: str, change: Callable[[Array], Array]) -> Misreading:
    return Misreading(name, finding, reference=faulty.with_results(change), is_of_results=True)


def _ignoring(feature: Feature, how: str) -> Misreading:
    return _as_model(f"ignores_{feature}", how, feature, lambda case: switch_off(case, feature))


def _parameters(change: Callable[[Activation], tuple[float, ...]]) -> Edit:
    def changed(_: int, given: Activation) -> Activation:
        return Activation(given.function, change(given))

    return _of_layers(lambda layer: layer.map_activations(changed))


def _zero_defaults(*functions: Function) -> Edit:
    """Parameters are listed in order, so only those after the last given one can be left out."""

    def change_layer(layer: Recurrent) -> Recurrent:
        unusual = enumerate(layer.unusual_activations)
        last = max(
            (i for i, a in unusual if a.parameters or a.function is Function.LINEAR), default=-1
        )
        positions = itertools.count()

        def change(_: int, given: Activation) -> Activation:
            is_zeroed = next(positions) > last and given.function in functions
            zeros = (0.0,) * len(given.effective_parameters)
            return Activation(given.function, zeros) if is_zeroed else given

        return layer.map_activations(change)

    return _of_layers(change_layer)


def _ignored_features() -> Iterator[Misreading]:
    yield _ignoring(F.PEEPHOLES, "without its peepholes")
    yield _ignoring(F.CLIP, "without its clip")
    yield _ignoring(F.INPUT_FORGET, "with a forget gate of its own, as if input_forget were 0")
    yield _ignoring(F.BIAS, "without its bias")
    yield _ignoring(F.INITIAL_STATE, "started from zero, and not from its initial state")
    yield _ignoring(F.LINEAR_BEFORE_RESET, "with linear_before_reset=0")
    yield _ignoring(F.LINEAR_AFTER_RESET, "with linear_before_reset=1")
    yield _ignoring(F.NEGATIVE_PADDING, "with zero, and not its padding value, at padded steps")
    yield _ignoring(F.REPEAT_PADDING, "with zero, and not the last output, at padded steps")
    yield _ignoring(F.PADDING, "run on every time step, as if none were padding")
    yield _ignoring(F.DIRECTIONAL_ACTIVATIONS, "with the forward activations in both directions")
    yield _ignoring(F.ACTIVATIONS, "with the default activations")
    yield _ignoring(F.GATE_ACTIVATIONS, "with sigmoid on its gates")
    yield _ignoring(F.SPLIT_ACTIVATIONS, "with the candidate's activation on its cell too")
    yield _ignoring(F.WINDOW, "without its attention window")
    yield _ignoring(F.GIVEN_SCALE, "with the default scale on its attention scores")
    yield _ignoring(F.SOFTCAP, "without the softcap on its attention scores")
    yield _ignoring(F.NON_CAUSAL, "with causal attention")
    yield _ignoring(F.REORDERED, "with its cache not reordered by the beams")
    yield _ignoring(F.SILU, "without the SiLU after its convolution")
    yield _ignoring(F.PROJECTION_BIAS, "without the bias of its queries, keys and values")
    yield _ignoring(F.QK_NORM, "without the norms on its queries and keys")
    yield _ignoring(F.ROTARY, "without its rotary embedding")
    yield _ignoring(F.INTERLEAVED_ROTARY, "with the halves of a head rotated, and not its pairs")
    yield _ignoring(F.PARTIAL_ROTARY, "with the whole of each head rotated")
    yield _ignoring(F.SINKS, "without its attention sinks")
    yield _ignoring(F.GATED, "without the decay of its state")
    yield _ignoring(F.DELTA_RULE, "without the delta rule")
    yield _as_model(
        "ignores_initial_cell",
        "with its initial h, but with c started from zero",
        F.INITIAL_STATE,
        _of_layers(lambda layer: attrs.evolve(layer, initial_c=None)),
    )
    yield _as_model(
        "ignores_recurrent_bias",
        "without the bias of its recurrent side",
        F.BIAS,
        _of_sides(lambda s: s if s.bias is None else attrs.evolve(s, bias=s.bias * [[[1]], [[0]]])),
    )


def _activations() -> Iterator[Misreading]:
    def tanh_on_cell(side: Weights) -> Weights:
        chosen = side.activations
        return attrs.evolve(
            side, activations=chosen[:2] + DEFAULT_ACTIVATIONS[Cell.LSTM][2 : len(chosen)]
        )

    yield _as_model(
        "parameters_default",
        "with the default alpha and beta, in place of the given ones",
        F.GIVEN_PARAMETERS,
        _parameters(
            lambda given: Activation(given.function).effective_parameters or given.parameters
        ),
    )
    for function in DEFAULT_PARAMETERS:
        how, edit = f"with 0 in place of {function}'s default parameters", _zero_defaults(function)
        yield _as_model(f"{function}_parameters_zero", how, Feature(function), edit)
    how = "with 0 in place of the default alpha and beta"
    yield _as_model("parameters_zero", how, F.DEFAULT_PARAMETERS, _zero_defaults(*Function))
    yield _as_model(
        "cell_through_tanh",
        "with tanh, and not its own activation, on the cell's way out",
        F.ACTIVATIONS,
        _of_sides(tanh_on_cell),
    )
    how = "with softplus as log(1 + exp(x)), in which exp overflows"
    yield _as_reference("softplus_overflows", how, F.SOFTPLUS, faulty.SoftplusOverflows)


def _other_functions() -> Iterator[Misreading]:
    def swapping(given: Function, used: Function) -> Edit:
        def change(_: int, old: Activation) -> Activation:
            return Activation(used) if old.function is given else old

        return _of_layers(lambda layer: layer.map_activations(change))

    plain = (Function.RELU, Function.LINEAR, Function.TANH, Function.SIGMOID)
    for given, used in itertools.product(Function, plain):
        if given is not used:
            how, edit = f"with {used} in place of {given}", swapping(given, used)
            yield _as_model(f"{given}_as_{used}", how, Feature(given), edit)


def _gates() -> Iterator[Misreading]:
    for cell in (Cell.GRU, Cell.LSTM):
        gates = GATES[cell]
        orders = (_gate_order(cell, order) for order in itertools.permutations(gates))
        yield from itertools.islice(orders, 1, None)
        for gate in (gate for gate in gates if gate is not Gate.CANDIDATE):
            how = f"without its {gate} gate"
            yield _as_reference(f"no_{gate}_gate", how, Feature(cell), faulty.left_out(gate))
    for late in PEEPHOLE_GATES:
        how = f"with its {late} gate's peephole added after the clip"
        reference = faulty.peephole_after_clip(late)
        yield _as_reference(f"{late}_peephole_after_clip", how, F.PEEPHOLES, reference)
    how = "with h set to the output gate alone, without the cell"
    yield _as_reference("cell_left_out", how, F.LSTM, faulty.left_out("cell"))
    how = "with the candidate, in place of the cell, going through the output gate"
    yield _as_reference("candidate_for_cell", how, F.LSTM, faulty.CANDIDATE_FOR_CELL)
    how = "with no recurrent product in its candidate, in a step whose input is all zero"
    yield _as_reference("zero_input_skipped", how, F.LSTM, faulty.CANDIDATE_SKIPS_ZERO_INPUT)
    how = "with 1 - z in place of its update gate z"
    yield _as_reference("update_gate_inverted", how, F.GRU, faulty.UPDATE_GATE_INVERTED)


def _gate_order(cell: Cell, order: tuple[Gate, ...]) -> Misreading:
    gates = GATES[cell]
    moved = [right for right, read in zip(gates, order, strict=True) if right is not read]
    how = f"with the weights of its {', '.join(order)} gates used for {', '.join(gates)}"
    if len(moved) == 2:
        how = f"with its {' and '.join(moved)} gates swapped"
    edit = _reordered(cell, [gates.index(gate) for gate in order])
    return _as_model(f"gates_{'_'.join(order)}", how, Feature(cell), edit)


def _reordered(cell: Cell, rows: list[int]) -> Edit:
    def reorder(side: Weights) -> Weights:
        bias = None if side.bias is None else side.bias[:, rows]
        return attrs.evolve(side, input=side.input[rows], recurrent=side.recurrent[rows], bias=bias)

    return _of_layers(lambda layer: layer.map_directions(reorder) if layer.cell is cell else layer)


def _directions() -> Iterator[Misreading]:
    def exchanged(layer: Recurrent) -> Recurrent:
        both = layer.forward and layer.backward
        return (
            attrs.evolve(layer, forward=layer.backward, backward=layer.forward) if both else layer
        )

    how = "with its backward pass run forwards"
    yield _as_reference("backward_runs_forwards", how, F.BACKWARD, faulty.BackwardRunsForwards)
    how = "with the backward pass's output left in reverse order"
    yield _as_reference("backward_left_reversed", how, F.BACKWARD, faulty.BackwardOutputReversed)
    how = "with its forward and backward weights swapped"
    yield _as_model("directions_swapped", how, F.BIDIRECTIONAL, _of_layers(exchanged))
    how = "with the backward half of its output first"
    yield _as_reference(
        "halves_swapped", how, F.BIDIRECTIONAL, faulty.DirectionsJoinedBackwardFirst
    )


def _padding() -> Iterator[Misreading]:
    how = "with padding honoured by its first layer alone"
    yield _as_reference("padding_first_layer_only", how, F.RAGGED, faulty.PaddingOnlyInFirstLayer)
    how = "run on every time step, with zeros as the input of the padded ones"
    yield _as_reference("padding_run_as_zeros", how, F.RAGGED, faulty.PaddingRunAsZeros)
    how = "with padded steps zeroed in the output, but still run on the state"
    yield _as_reference("padding_moves_state", how, F.RAGGED, faulty.PaddingMovesState)
    how = "with its backward output zeroed by the unreversed mask"
    yield _as_reference("mask_not_reversed", how, F.RAGGED, faulty.BackwardZeroedByForwardMask)
    yield _as_model(
        "padding_repeats",
        "with the last output repeated at padded steps",
        F.RAGGED,
        lambda case: edits.with_options(case, case.options | {F.REPEAT_PADDING}),
    )


def _state() -> Iterator[Misreading]:
    def transposed(side: Weights) -> Weights:
        square = side.projection is None
        return attrs.evolve(side, recurrent=side.recurrent.swapaxes(1, 2)) if square else side

    for name, how, reference in (
        ("state_not_carried", "with no state carried between inferences", faulty.StateNotCarried),
        ("state_late", "with its state updated one inference late", faulty.StateOneInferenceLate),
        ("state_early", "with its variable assigned before it is read", faulty.AssignedBeforeRead),
        ("reset_ignored", "with its state never reset", faulty.skipping(Reset, ResetAll)),
        ("reset_to_zero", "reset to zero, and not to its initial state", faulty.ResetToZero),
        ("set_ignored", "with its state never set", faulty.skipping(Set)),
    ):
        yield _as_reference(name, how, F.STATEFUL, reference)
    how = "with each inference returning the state that it was given"
    yield _as_reference("state_returned_as_given", how, F.STATEFUL, faulty.StateReturnedAsGiven)
    how = "with every inference started from a state of zeros"
    yield _as_reference("state_never_read", how, F.PAST, faulty.StartsFromZero)
    how = "with each output one time step late"
    yield _as_reference("sequence_late", how, F.RECURRENT, faulty.OutputOneStepLate)
    how = "with its recurrent weights transposed"
    yield _as_model("recurrent_transposed", how, F.RECURRENT, _of_sides(transposed))
    yield _as_model(
        "ignores_recurrent_weights",
        "without its recurrent weights",
        F.RECURRENT,
        _of_sides(lambda side: attrs.evolve(side, recurrent=0 * side.recurrent)),
    )


def _attention() -> Iterator[Misreading]:
    wrong = faulty_attention
    for name, how, needs, reference in (
        (
            "one_rotary_position",
            "with each step of a call rotated as its first is",
            F.ROTARY,
            wrong.attending(wrong.OnePositionForAll),
        ),
        (
            "rotary_restarts",
            "with its rotation starting from position 0 in each call",
            F.ROTARY,
            wrong.attending(wrong.PositionsStartAgain),
        ),
        (
            "rotary_counts_padding",
            "with padding counted among the rotary positions",
            F.ROTARY,
            wrong.attending(wrong.PaddingHasPositions),
        ),
        (
            "rotation_repeated",
            "with the rest of each head rotated as its first part is",
            F.PARTIAL_ROTARY,
            wrong.attending(wrong.RotationRepeated),
        ),
        (
            "causal_from_first_key",
            "with its causal mask not moved past the cache",
            F.ATTENTION,
            wrong.attending(wrong.CausalFromFirstKey),
        ),
        (
            "padding_seen",
            "with its padding attended to",
            F.ATTENTION_MASK,
            wrong.attending(wrong.PaddingSeen),
        ),
        (
            "masked_row_nan",
            "with NaN for a query that sees no key",
            F.PADDED_QUERIES,
            wrong.MASKED_ROW_IS_NAN,
        ),
        (
            "masked_row_mean",
            "with the mean of all values for a query that sees no key",
            F.PADDED_QUERIES,
            wrong.MASKED_ROW_IS_MEAN,
        ),
        (
            "cache_loses_last",
            "without the last position of its cache",
            F.ATTENTION,
            wrong.attending(wrong.LastOfPastUnseen),
        ),
        (
            "cache_loses_first",
            "without the first position of its cache",
            F.ATTENTION,
            wrong.attending(wrong.FirstKeyUnseen),
        ),
        (
            "chunk_loses_first",
            "with zeros cached for the first of several steps",
            F.CHUNKED,
            wrong.FirstOfChunkLost,
        ),
        ("trim_ignored", "with its cache never trimmed", F.TRIM, faulty.skipping(Trim)),
    ):
        yield _as_reference(name, how, needs, reference)
    for name, more in (("wider", 1), ("narrower", -1)):
        yield _as_model(
            f"window_one_{name}",
            f"with a window that is one {name}",
            F.WINDOW,
            _resized_window(more),
        )


def _resized_window(more: int) -> Edit:
    def change(block: Attention) -> Attention:
        return block.but(window=block.window and max(1, block.window + more))

    return lambda case: edits.map_blocks(case, Attention, change)


def _ranges() -> Iterator[Misreading]:
    for bound in ROUND_BOUNDS:
        how = f"with its cell clipped to ±{bound}"
        yield _as_reference(f"cell_clipped_{bound}", how, F.LSTM, faulty.cell_clipped(bound))
        how = f"with relu capped at {bound}"
        yield _as_reference(
            f"relu_capped_{bound}", how, F.RELU, faulty.capped(Function.RELU, bound)
        )


def _zeros() -> Iterator[Misreading]:
    """These come before the gates, since a gate that is stuck gives zeros too."""
    yield _of_results("output_zero", "The output is all zeros.", np.zeros_like)
    finding = "The output sequence is all zeros, though the state is right."
    yield Misreading("output_sequence_zero", finding, reference=faulty.SequenceIsZero)


def _lower_precisions() -> Iterator[Misreading]:
    for dtype in (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16):
        finding = f"The output is only as accurate as if it were computed in {dtype}."
        yield Misreading(f"output_in_{dtype}", finding, precision=PRECISIONS[dtype])


def _clipped(bound: float) -> Misreading:
    finding = f"The output equals the right one clipped to ±{bound:g}."
    return _of_results("output_clipped", finding, lambda values: np.clip(values, -bound, bound))


def _softplus_capped(bound: float) -> Misreading:
    how, reference = f"with softplus capped at {bound:g}", faulty.capped(Function.SOFTPLUS, bound)
    return _as_reference("softplus_capped", how, F.SOFTPLUS, reference)


def _scaled(factor: float) -> Misreading:
    finding = f"The output equals the right one times {factor:g}."
    return _of_results("output_scaled", finding, lambda values: values * factor)


_SHARP = tuple(
    itertools.chain(
        _ignored_features(),
        _padding(),
        _state(),
        _attention(),
        _zeros(),
        _activations(),
        _directions(),
        _gates(),
        _ranges(),
        _other_functions(),
    )
)
_BLUNT = tuple(_lower_precisions())


def catalogue(expected: Array, actual: Array) -> Iterator[Misreading]:
    """The most specific first. Some take their number from the wrong tensor that is given."""
    yield from _SHARP
    if np.isfinite(actual).all() and actual.any() and expected.any():
        largest = abs(expected).argmax()
        bound = float(f"{abs(actual).max():.6g}")
        yield _softplus_capped(bound)
        yield _clipped(bound)
        factor = float(actual.flat[largest]) / float(expected.flat[largest])
        if np.isfinite(factor):
            yield _scaled(float(f"{factor:.5g}"))
    yield from _BLUNT


def named(name: str, expected: Array, actual: Array) -> Misreading | None:
    """A stored diagnosis, with any number that it takes from the stored wrong tensor."""
    known = {misreading.name: misreading for misreading in catalogue(expected, actual)}
    names = name.split(JOINT)
    return composed([known[part] for part in names]) if known.keys() >= {*names} else None
