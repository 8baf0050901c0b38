"""Each way of being wrong, against values worked out by hand."""

import functools

import attrs
import numpy as np
import pytest

from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.diagnosis.explain import Observation, explanations, reproduces
from seqfuzz.oracles.diagnosis.misreadings import Misreading, catalogue, named
from seqfuzz.oracles.diagnosis.partly import with_one_in_some_blocks, with_one_in_some_calls
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.script import Reset, Set, Trim
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, layer, ones, summing

LINEAR = Activation(Function.LINEAR)
SUM = summing().forward
BACKWARD = attrs.evolve(summing(), forward=None, backward=SUM)
BOTH = attrs.evolve(summing(), backward=attrs.evolve(SUM, input=10 * SUM.input))
# Its gates are input 2, forget 3, candidate 5 and output 7, for x = 1.
PRIMES = ones(
    Cell.LSTM,
    input=np.array([2.0, 3, 5, 7]).reshape(4, 1, 1),
    recurrent=np.zeros((4, 1, 1)),
    activations=(LINEAR,) * 3,
)
LSTM = case_of([layer(Cell.LSTM, forward=PRIMES)], infer(1, 1))
PEEPING = layer(Cell.LSTM, forward=attrs.evolve(PRIMES, peepholes=np.ones((3, 1))), clip=4.0)
# h grows by 1 in each step, whatever the input: only the candidate reads it, and nothing is kept.
COUNTING = layer(
    Cell.LSTM,
    forward=attrs.evolve(
        PRIMES,
        input=np.zeros((4, 1, 1)),
        recurrent=np.array([0.0, 0, 1, 0]).reshape(4, 1, 1),
        bias=np.array([[1.0, 0, 1, 1], [0, 0, 0, 0]]).reshape(2, 4, 1),
    ),
)
SOFTPLUS = layer(Cell.RNN, forward=ones(Cell.RNN, activations=(Activation(Function.SOFTPLUS),)))
TEN = np.full((1, 1, 1), 10.0)


def stateful(block, *script):
    return case_of([block], *script, options=[F.STATEFUL])


AVERAGING = Attention(np.zeros((1, 1, 1)), *np.ones((2, 1, 1, 1)))
LEFT_PADDED = attrs.evolve(infer(8, 2), attention_mask=np.array([[0.0], [1]]))


def outputs(name, case):
    # Those that take a number get the bound 90, or the factor -0.5.
    [misreading] = (m for m in catalogue(np.array([180.0]), np.array([-90.0])) if m.name == name)
    exact = Expectation(misreading.edit(case), frozenset(), misreading.reference).exact
    return [value for step in exact if step for value in step["y"].ravel().tolist()]


@pytest.mark.parametrize(
    ("name", "case", "wrong"),
    [
        ("ignores_padding", case_of([summing()], infer(1, 2, 4, length=2)), [1, 3, 7]),
        ("padding_run_as_zeros", case_of([summing()], infer(1, 2, 4, length=2)), [1, 3, 3]),
        ("padding_moves_state", case_of([summing()], infer(1, 2, 4, mask=[1, 0, 1])), [1, 0, 7]),
        ("padding_first_layer_only", case_of([summing()] * 2, infer(1, 2, 4, length=2)), [1, 4, 4]),
        ("mask_not_reversed", case_of([BACKWARD], infer(1, 2, 4, length=2)), [0, 2, 0]),
        ("backward_runs_forwards", case_of([BACKWARD], infer(1, 2, 4)), [1, 3, 7]),
        ("backward_left_reversed", case_of([BACKWARD], infer(1, 2, 4)), [4, 6, 7]),
        ("directions_swapped", case_of([BOTH], infer(1, 2)), [10, 3, 30, 2]),
        ("halves_swapped", case_of([BOTH], infer(1, 2)), [30, 1, 20, 3]),
        ("sequence_late", case_of([summing()], infer(1, 2, 4)), [0, 1, 3]),
        ("ignores_recurrent_weights", case_of([summing()], infer(1, 2, 4)), [1, 2, 4]),
        ("state_not_carried", stateful(summing(), infer(1), infer(2), infer(4)), [1, 2, 4]),
        (
            "state_returned_as_given",
            stateful(summing(), Set("h0", TEN), infer(1), infer(2)),
            [11, 12],
        ),
        ("state_late", stateful(summing(), infer(1), infer(2), infer(4)), [1, 2, 5]),
        ("state_never_read", stateful(summing(), Set("h0", TEN), infer(1), infer(2)), [1, 2]),
        ("state_early", stateful(Memory(Topology.DELAY), infer(1), infer(2)), [1, 2]),
        ("reset_ignored", stateful(summing(), infer(1), Reset("h0"), infer(2)), [1, 3]),
        ("set_ignored", stateful(summing(), infer(1), Set("h0", TEN), infer(2)), [1, 3]),
        (
            "reset_to_zero",
            stateful(Memory(Topology.ACCUMULATE, TEN), infer(1), Reset("m0"), infer(2)),
            [11, 2],
        ),
        ("causal_from_first_key", stateful(AVERAGING, infer(2, 4), infer(6, 8)), [2, 3, 2, 3]),
        ("cache_loses_last", stateful(AVERAGING, infer(2), infer(4), infer(8)), [2, 4, 5]),
        ("cache_loses_first", stateful(AVERAGING, infer(2), infer(4), infer(8)), [2, 4, 6]),
        ("chunk_loses_first", stateful(AVERAGING, infer(2, 4), infer(9, 6)), [2, 3, 0, 3]),
        ("trim_ignored", stateful(AVERAGING, infer(2, 4), Trim(1), infer(2, 4)), [2, 3, 8 / 3, 3]),
        ("window_one_wider", case_of([AVERAGING.but(window=1)], infer(2, 4, 8)), [2, 3, 6]),
        ("padding_seen", case_of([AVERAGING], LEFT_PADDED), [0, 5]),
        ("masked_row_mean", case_of([AVERAGING], LEFT_PADDED, options=[F.PADDED_QUERIES]), [5, 2]),
        ("gates_forget_input_candidate_output", LSTM, [105, 315]),
        # Its gates are clipped to 4, so c is 2 * 4. The output gate is 4 + 8, and not 4.
        ("output_peephole_after_clip", case_of([PEEPING], infer(1)), [96]),
        ("no_output_gate", LSTM, [10, 40]),
        ("cell_left_out", LSTM, [7, 7]),
        ("candidate_for_cell", LSTM, [35, 35]),
        ("zero_input_skipped", case_of([COUNTING], infer(1, 1, 0, 1)), [1, 2, 1, 2]),
        ("cell_clipped_16", LSTM, [70, 112]),
        ("output_clipped", LSTM, [70, 90]),
        ("output_scaled", LSTM, [-35, -140]),
        ("softplus_overflows", case_of([SOFTPLUS], infer(80, 20)), [80, np.inf]),
        ("softplus_capped", case_of([SOFTPLUS], infer(80, 20)), [80, 90]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_misreading_gives_its_own_wrong_values(name, case, wrong):
    assert outputs(name, case) == pytest.approx(wrong)


def test_each_has_its_own_name_and_keeps_the_shapes_of_any_case():
    misreadings = list(catalogue(np.ones(1), np.full(1, 2.0)))
    assert (
        len({m.name for m in misreadings})
        == len({m.finding for m in misreadings})
        == len(misreadings)
    )
    for route in ("onnx/onnxruntime", "torch", "flatbuffer/litert"):
        source = CaseSource(
            ROUTES[route].scope(Device.CPU, frozenset(), frozenset({F.LONG, F.WIDE}))
        )
        for case in map(source.draw, "abcdef"):
            right = Expectation(case, frozenset()).exact
            for misreading in misreadings:
                if misreading.needs in (None, *features_of(case)) and (
                    misread := misreading.edit(case)
                ):
                    wrong = Expectation(misread, frozenset(), misreading.reference).exact
                    # A state that grows is as long as its history, which a misreading may change.
                    grows = features_of(case) & {F.ATTENTION, F.GROW}
                    form = np.ndim if grows else np.shape
                    for ours, theirs in zip(right, wrong, strict=True):
                        assert {n: form(v) for n, v in ours.items()} == {
                            n: form(v) for n, v in theirs.items()
                        }


@pytest.mark.filterwarnings("error")
def test_scaling_is_quiet_about_values_that_overflow():
    def scalings(expected, actual):
        return [
            m for m in catalogue(*map(np.array, (expected, actual))) if m.name == "output_scaled"
        ]

    assert not scalings([1e-300], [1e30])
    [by_zero] = scalings([2.0, 1.0], [0.0, 1.0])
    overflowing = case_of([summing()], infer(1e308, 1e308), dtype=DType.FLOAT64)
    assert np.isnan(Expectation(overflowing, frozenset(), by_zero.reference).exact[0]["y"]).any()


def judged(case, results):
    return Observation(case, compare(case, results, dict), results)


def results_with(misreading, case):
    exact = Expectation(misreading.edit(case), frozenset(), misreading.reference).exact
    return [{name: v.astype(np.float32) for name, v in step.items()} for step in exact]


def misreading_named(name):
    return named(name, np.ones(1), np.full(1, 2.0))


def test_a_fault_is_recognised_beside_values_whose_rounding_is_larger():
    case = case_of([summing()], infer(2**25, 3, 0, length=2), options=[F.NEGATIVE_PADDING])
    fault = misreading_named("ignores_negative_padding")
    seen = judged(case, results_with(fault, case))
    assert seen.outcome.verdict is Verdict.MISMATCH and reproduces(fault, seen)


def test_a_fault_may_spare_any_kind_of_block():
    case = case_of([summing(), AVERAGING], infer(2), infer(4), options=[F.STATEFUL])
    partly = with_one_in_some_blocks([misreading_named("state_returned_as_given")], case)
    second_outputs = [results_with(fault, case)[1]["y"].item() for fault in partly]
    assert second_outputs == [2 + 4, (2 + 4) / 2]


def with_outputs(case, *outputs):
    steps = zip(results_with(Misreading("", ""), case), outputs, strict=True)
    return judged(case, [{n: np.full_like(v, y) for n, v in step.items()} for step, y in steps])


def fits_some_calls(fault, seen):
    return any(reproduces(model, seen) for model in with_one_in_some_calls([fault], seen))


def test_a_fault_may_spare_a_step_only_by_leaving_it_right():
    case = stateful(summing(), infer(1), infer(2), infer(4))
    fault, seen = misreading_named("state_not_carried"), functools.partial(with_outputs, case)
    assert reproduces(fault, seen(1, 2, 4)) and not reproduces(fault, seen(1, 2, 7))
    assert fits_some_calls(fault, seen(1, 2, 7)) and not fits_some_calls(fault, seen(1, 2, 5))


def test_a_later_block_keeps_what_it_got_in_spared_steps_and_in_others():
    """The first block averages, with its window of 1 or without, and the second sums."""
    blocks = [AVERAGING.but(window=1), summing()]
    case = case_of(blocks, infer(2), infer(4), infer(6), options=[F.STATEFUL])
    fault = misreading_named("ignores_window")
    assert fits_some_calls(fault, with_outputs(case, 2, 2 + 3, 2 + 3 + 6))
    assert fits_some_calls(fault, with_outputs(case, 2, 2 + 4, 2 + 4 + 4))
    assert not fits_some_calls(fault, with_outputs(case, 2, 2 + 3, 2 + 4 + 6))


def test_a_fault_may_spare_one_of_two_layers_that_share_a_cache():
    """Each layer averages the values that it sees: 4 with its window, and 3 without."""
    block = AVERAGING.but(window=1, second_queries=np.zeros((1, 1, 1)))
    case = case_of([block], infer(2, 4))
    partly = with_one_in_some_blocks([misreading_named("ignores_window")], case)
    assert [results_with(fault, case)[0]["y"][1].item() for fault in partly] == [4 + 3, 3 + 4]


@pytest.mark.parametrize(("error", "is_named"), [(2**-9, True), (2**-16, False)])
def test_a_lower_precision_is_named_only_for_an_error_of_its_size(error, is_named):
    case = case_of([summing()], infer(1))
    [right] = results_with(Misreading("", ""), case)
    seen = judged(case, [{name: v + np.float32(error) for name, v in right.items()}])
    assert ("output_in_bfloat16" in [m.name for m in explanations(seen)]) == is_named


def test_a_repeated_rotation_turns_the_rest_of_a_head():
    """At position 1, the one angle of a rotated part of 2 is 1."""
    block = Attention(*np.ones((3, 1, 4, 1)), rotary_base=100.0, partial=True)
    [results] = results_with(misreading_named("rotation_repeated"), case_of([block], infer(1, 1)))
    turned = np.cos(1) + np.array([-1, 1, -1, 1]) * np.sin(1)
    assert results["k0_out"][1, 0, :4] == pytest.approx(turned)
