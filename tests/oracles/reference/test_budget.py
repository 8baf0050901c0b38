import numpy as np
import pytest

from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.linear_attention import LinearAttention
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan
from seqfuzz.strategies.data.case import map_values
from seqfuzz.strategies.data.script import Infer, Query
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.scope import Scope
from tests.support import case_of, infer, layer, ones, summing


def gru(width, scale, *times):
    random = np.random.default_rng(0)

    def normal(*shape):
        return DType.FLOAT32.round(scale * random.standard_normal(shape))

    weights = Weights(normal(3, width, width), normal(3, width, width))
    script = [Infer(normal(time, 1, width)) for time in times]
    return case_of([Recurrent(Cell.GRU, weights)], *script, options=[F.STATEFUL, F.DYNAMIC_TIME])


def rounded_results(case):
    """What a correctly rounding runtime returns."""
    steps = Expectation(case, frozenset()).exact
    return [{n: v.astype(case.model.dtype.carrier) for n, v in step.items()} for step in steps]


def judged(case, results):
    return compare(case, results, lambda tensors: tensors)


def test_a_wrong_state_is_named_before_an_output_that_is_wrong_only_past_its_length():
    case = case_of([layer(Cell.RNN)], infer(1, 1, length=1))
    [results] = rounded_results(case)
    results["y"][1] = 0.9
    assert judged(case, [results]).tensor == "y"
    results["h0_out"] += np.float32(0.1)
    assert judged(case, [results]).tensor == "h0_out"
    results["y"][0] = 0.9
    assert judged(case, [results]).tensor == "y"


def test_rounding_passes_and_one_element_off_by_a_ten_thousandth_does_not():
    case = gru(5, 0.5, 4)
    results = rounded_results(case)
    results[0]["y"] += np.float32(2e-7)
    assert judged(case, results).verdict is Verdict.AGREE
    results[0]["y"][2, 0, 3] += 1e-4
    outcome = judged(case, results)
    assert (outcome.wrong, outcome.step, outcome.tensor) == (Wrong.VALUES, 0, "y")
    assert outcome.message.startswith("y[2, 0, 3] is")


def test_weights_rounded_to_float16_are_caught():
    case = gru(5, 0.5, 4)
    coarse = map_values(case, lambda name, v: v if name == "x" else DType.FLOAT16.round(v))
    assert judged(case, rounded_results(coarse)).verdict is Verdict.MISMATCH


def test_a_chaotic_case_is_inconclusive_but_its_calm_start_is_still_judged():
    case = gru(64, 1.0, 1, 60)
    results = rounded_results(case)
    results[1]["y"] += 1
    assert judged(case, results).verdict is Verdict.INCONCLUSIVE
    results[0]["y"] += 1
    assert judged(case, results).verdict is Verdict.MISMATCH


def test_a_case_near_overflow_is_inconclusive():
    case = case_of([summing()], infer(16384, 16384), dtype=DType.FLOAT16)
    results = rounded_results(case)
    results[0]["y"][1] = np.inf
    assert judged(case, results).verdict is Verdict.INCONCLUSIVE


def test_an_output_gate_that_overflows_the_cell_is_inconclusive():
    weights = ones(Cell.LSTM, activations=(Activation(Function.RELU),) * 3)
    case = case_of([layer(Cell.LSTM, forward=weights)], infer(64), dtype=DType.FLOAT16)
    h, c = (np.full((1, 1, 1), value, np.float16) for value in (np.inf, 64 * 64))
    assert judged(case, [{"y": h, "h0_out": h, "c0_out": c}]).verdict is Verdict.INCONCLUSIVE


def test_a_value_at_a_jump_is_inconclusive():
    weights = ones(Cell.RNN, activations=(Activation(Function.THRESHOLDED_RELU, (1.0,)),))
    case = case_of([layer(Cell.RNN, forward=weights)], infer(1))
    other_side = [{name: 0 * values for name, values in rounded_results(case)[0].items()}]
    assert judged(case, other_side).verdict is Verdict.INCONCLUSIVE


def test_elu_computed_as_exp_minus_one_in_float16_is_only_rounding():
    weights = ones(Cell.RNN, activations=(Activation(Function.ELU),))
    case = case_of([layer(Cell.RNN, forward=weights)], infer(-(2.0**-15)), dtype=DType.FLOAT16)
    y = np.exp(case.infers[0].x.astype(np.float16)) - np.float16(1)
    assert y == 0 and judged(case, [{"y": y, "h0_out": y}]).verdict is Verdict.AGREE


def test_a_float16_sigmoid_whose_exp_overflows_is_only_rounding():
    weights = ones(Cell.RNN, activations=(Activation(Function.SIGMOID),))
    case = case_of([layer(Cell.RNN, forward=weights)], infer(-11.5), dtype=DType.FLOAT16)
    zero = np.zeros((1, 1, 1), np.float16)
    assert judged(case, [{"y": zero, "h0_out": zero}]).verdict is Verdict.AGREE
    assert judged(case, [{"y": zero + 0.001, "h0_out": zero}]).verdict is Verdict.MISMATCH


def test_many_small_terms_added_to_a_large_bias_one_by_one_are_only_rounding():
    tap = np.float32(4.65e-7)
    block = Convolution(np.full((1, 124, 4), float(tap)), offset=np.ones(1))
    case = case_of([block], Infer(np.ones((4, 1, 124))))
    (results,) = rounded_results(case)
    sums = np.cumsum([np.float32(1), *[tap] * 496], dtype=np.float32)[124::124]
    assert abs(sums - results["y"].ravel()).max() > 5e-6
    assert judged(case, [results | {"y": sums.reshape(4, 1, 1)}]).verdict is Verdict.AGREE
    assert judged(case, [results | {"y": results["y"] + 1e-4}]).verdict is Verdict.MISMATCH


@pytest.mark.route("torch/quantize-dynamic")
def test_a_quantised_grus_candidate_is_rounded_on_the_scale_of_all_gates(runner, target):
    under_half_a_step = np.array([0, 2**-4, 2**-12]).reshape(3, 1, 1)
    weights = Weights(under_half_a_step, np.zeros((3, 1, 1)), np.full((2, 3, 1), 0.25))
    block = Recurrent(Cell.GRU, weights, linear_before_reset=True)
    case = case_of([block], infer(*[1] * 8), options=[F.DYNAMIC_INT8])
    outcome = runner.check(case, target("torch/quantize-dynamic"))
    assert outcome.verdict is Verdict.AGREE, outcome.message
    (results,) = rounded_results(case)
    assert judged(case, [results | {"y": results["y"] + 0.01}]).verdict is Verdict.MISMATCH


def test_a_convolution_by_transform_may_round_outside_its_window(runner, target):
    """Without oneDNN, torch gives a batch of 16 to NNPACK."""
    x = np.zeros((2, 16, 1))
    x[1] = 2
    case = case_of([Convolution(np.full((1, 1, 5), 0.75))], Infer(x), options=[F.NO_ONEDNN])
    assert runner.check(case, target("torch")).verdict is Verdict.AGREE
    (results,) = rounded_results(case)
    for leak, verdict in ((1e-7, Verdict.AGREE), (1e-4, Verdict.MISMATCH)):
        assert judged(case, [results | {"y": results["y"] + leak}]).verdict is verdict


def test_a_quantised_sum_just_past_a_clip_may_come_back_inside():
    def verdict(beyond, inside):
        # The other gate's weight sets the step, so the candidate's sum has a deviation of 0.005.
        weights = Weights(np.array([1, 0, 0.25 + beyond]).reshape(3, 1, 1), np.zeros((3, 1, 1)))
        case = case_of(
            [Recurrent(Cell.GRU, weights, clip=0.25)], infer(1), options=[F.DYNAMIC_INT8]
        )
        (results,) = rounded_results(case)
        shrunk = np.float32(np.tanh(0.25 - inside) / np.tanh(0.25))
        return judged(case, [{name: values * shrunk for name, values in results.items()}]).verdict

    assert verdict(beyond=2**-6, inside=2**-6) is Verdict.AGREE
    assert verdict(beyond=0.25, inside=2**-6) is Verdict.MISMATCH


def test_a_float64_error_is_shown_with_enough_digits_to_see_it():
    case = case_of([summing()], infer(1), dtype=DType.FLOAT64)
    (results,) = rounded_results(case)
    assert "is 1.000000001, not 1 " in judged(case, [results | {"y": results["y"] + 1e-9}]).message


def test_until_its_initialiser_has_run_a_growing_state_may_read_zeros_of_any_length():
    block = Memory(Topology.GROW, np.ones((1, 1, 1)))
    case = case_of([block], Query(), infer(1), options=[F.STATEFUL])
    verdicts = [
        judged(case, [{"m0": np.full((length, 1, 1), value, np.float32)}]).verdict
        for length, value in ((1, 1), (0, 0), (1, 0), (2, 0), (2, 1), (1, 2))
    ]
    assert verdicts == [Verdict.AGREE] * 4 + [Verdict.MISMATCH] * 2


def test_nan_is_wrong():
    case = gru(2, 0.5, 1)
    results = rounded_results(case)
    results[0]["h0_out"][...] = np.nan
    assert judged(case, results).tensor == "h0_out"


def test_integers_get_no_budget():
    blocks = [Memory(Topology.ACCUMULATE)]
    case = case_of(blocks, infer(2**30), options=[F.STATEFUL], dtype=DType.INT64)
    assert judged(case, [{"y": np.array([[[2**30 + 1]]])}]).verdict is Verdict.MISMATCH


@pytest.mark.parametrize(
    ("wrong", "spoil"),
    [
        (Wrong.SHAPE, lambda step: step | {"y": step["y"][0]}),
        (Wrong.DTYPE, lambda step: step | {"y": step["y"].astype(float)}),
        (Wrong.NAMES, lambda step: {"y": step["y"]}),
    ],
)
def test_shapes_types_and_names_count(wrong, spoil):
    case = gru(2, 0.5, 1)
    assert judged(case, [spoil(rounded_results(case)[0])]).wrong is wrong


def test_a_budget_repeats_and_never_falls_below_the_floor():
    first, second = (Expectation(gru(5, 0.5, 4), frozenset()) for _ in range(2))
    budget = first.budgets(Effort.QUICK)[0]["y"]
    assert (budget == second.budgets(Effort.QUICK)[0]["y"]).all()
    assert (first.budgets(Effort.FLOOR)[0]["y"] < budget).all() and budget.max() < 2e-5


def test_the_floor_is_within_the_full_budget_of_drawn_cases():
    source, compared = CaseSource(Scope(excluded=(frozenset({F.WIDE}), frozenset({F.LONG})))), 0
    for key in range(120):
        expectation = Expectation(source.draw(str(key)), frozenset())
        both = (expectation.budgets(effort) for effort in (Effort.FLOOR, Effort.CONFIRM))
        for floor, full in zip(*both, strict=False):
            assert all((floor[name] <= full[name]).all() for name in full), key
            compared += len(full)
    assert compared > 500


def test_a_copied_value_gets_no_room_from_its_larger_neighbours():
    x = np.array([1024, 2.0**-20]).reshape(1, 1, 2)
    case = case_of([Memory(Topology.DELAY)], Infer(x), Query(), options=[F.STATEFUL])
    results = rounded_results(case)
    assert judged(case, results).verdict is Verdict.AGREE
    results[1]["m0"][..., 1] = 0
    assert judged(case, results).verdict is Verdict.MISMATCH


@pytest.mark.route("onnx/openvino")
@pytest.mark.parametrize("x", [-35.0, -68.0, -85.0])
def test_softplus_of_a_negative_number_may_round_at_that_numbers_size(runner, target, x):
    """OpenVINO's is off by up to 128 roundings of 1, where the result is nearly 0."""
    one = np.ones((1, 1, 1))
    gated = LinearAttention(one, one, one, gates=-one)
    scan = SelectiveScan(*np.ones((4, 1, 1)))
    for block in (gated, scan):
        case = case_of([block], infer(-2 * x, x))
        assert runner.check(case, target("onnx/openvino")).verdict is Verdict.AGREE
    results = rounded_results(case := case_of([gated], infer(-2 * x, x)))
    results[0]["y"] *= np.float32(1.0002)
    assert judged(case, results).verdict is Verdict.MISMATCH
