"""The reference's newer blocks, against values that are worked out by hand."""

from math import exp, sqrt, tanh

import attrs
import numpy as np
import pytest

from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.normalisation import Normalisation
from seqfuzz.strategies.blocks.residual import Residual
from seqfuzz.strategies.blocks.state_space import StateSpace
from seqfuzz.strategies.data.script import Infer, Query, ResetAll, Set
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, run_altered, summing

ONE = np.ones((1, 1, 1))
AVERAGING = Attention(0 * ONE, ONE, ONE)  # Every score is 0.


def seen(case, name="y"):
    steps = Expectation(case, frozenset()).exact
    return [value for step in steps if name in step for value in step[name].ravel().tolist()]


def streamed(block, *script):
    return case_of([block], *script, options=[F.STATEFUL])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, [1, 2, 4]), ({"window": 2}, [1, 2, 5.5]), ({"causal": False}, [4, 4, 4])],
)
def test_a_step_sees_the_positions_that_its_mask_leaves(changes, expected):
    case = case_of([attrs.evolve(AVERAGING, **changes)], infer(1, 3, 8))
    assert seen(case) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "scores"),
    [
        ({}, (2, 4)),
        ({"scale": 0.25}, (0.5, 1)),
        ({"softcap": 2.0}, (2 * tanh(1), 2 * tanh(2))),
        ({"queries": np.ones((1, 4, 1)), "keys": np.ones((1, 4, 1))}, (8 / sqrt(4), 16 / sqrt(4))),
    ],
)
def test_scores_are_scaled_and_capped_before_the_softmax(changes, scores):
    first, second = map(exp, scores)
    case = case_of([attrs.evolve(Attention(ONE, ONE, ONE), **changes)], infer(1, 2))
    assert seen(case) == pytest.approx([1, (first + 2 * second) / (first + second)])


def test_neighbouring_heads_share_a_group():
    block = Attention(np.zeros((4, 1, 1)), np.ones((2, 1, 1)), np.array([[[1.0]], [[10.0]]]))
    assert seen(case_of([block], infer(2))) == [2, 2, 20, 20]


def test_the_cache_grows_can_be_set_to_any_length_and_is_emptied_by_a_reset():
    cache = np.array([[[0.0, 10.0]]] * 3)
    script = [infer(1), infer(3), Query(), Set("k0", cache), infer(2), ResetAll(), infer(7)]
    case = streamed(AVERAGING, *script)
    assert seen(case) == pytest.approx([1, 2, 8, 7])
    assert seen(case, "k0") == [1, 1, 3, 3]


def test_beams_say_which_row_each_row_continues():
    def rows(*x, beams):
        return Infer(np.array(x, float).reshape(1, 3, 1), beams=np.array(beams, float))

    case = streamed(AVERAGING, rows(2, 4, 6, beams=[0, 1, 2]), rows(0, 0, 0, beams=[2, 0, 0]))
    assert seen(case)[3:] == [3, 1, 1]


def test_a_dilated_convolution_reads_its_buffer_with_the_last_tap_on_the_latest_step():
    case = streamed(
        Convolution(np.array([[[10.0, 1.0]]]), dilation=2), *map(infer, (1, 2, 3)), Query()
    )
    assert (seen(case), seen(case, "r0")) == ([1, 2, 13], [2, 3])


def test_a_depthwise_convolution_keeps_channels_apart_and_applies_silu_after_its_offset():
    block = Convolution(np.array([[[0.0, 1.0]], [[0.0, 2.0]]]), np.ones(2), 1, True, True)
    case = case_of([block], Infer(np.array([[[1.0, -1.0]]])))
    assert seen(case) == pytest.approx([2 / (1 + exp(-2)), -1 / (1 + exp(1))])


def test_a_state_space_scan_sums_its_modes_after_their_update():
    block = StateSpace(np.array([[0.5, 0.0]]), np.array([[1.0, 2.0]]), np.array([[1.0, 10.0]]))
    assert seen(case_of([block], infer(4, 1))) == [4 + 80, 3 + 20]


@pytest.mark.parametrize(
    ("norm", "expected"),
    [
        (Normalisation(np.array([1.0, 2.0]), np.ones(2), epsilon=7.0), [0.25, 2.5]),
        (Normalisation(np.array([1.0, 2.0]), rms=True, epsilon=11.0), [1 / 6, 14 / 6]),
    ],
)
def test_a_norm_adds_epsilon_under_the_root(norm, expected):
    assert seen(case_of([norm], Infer(np.array([[[1.0, 7.0]]])))) == pytest.approx(expected)


def test_a_shortcut_adds_what_went_into_the_first_block_of_its_span():
    doubling = Linear(np.full((1, 1), 2.0))
    assert seen(case_of([doubling, summing(), doubling, Residual(2)], infer(1, 2))) == [6, 16]


def test_a_growing_variable_keeps_every_input():
    case = streamed(Memory(Topology.GROW), infer(1), infer(2), infer(4), Query())
    assert (seen(case), seen(case, "m0")) == ([1, 3, 7], [0, 1, 2, 4])


def decoding():
    random = np.random.default_rng(0)
    weights = [random.integers(-4, 5, (heads, 8, 3)) / 8 for heads in (4, 2, 2)]
    steps = (Infer(random.integers(-4, 5, (n, 2, 3)) / 4, beams=np.array([1.0, 0])) for n in (3, 1))
    return case_of([Attention(*weights)], *steps, options=[F.STATEFUL, F.DYNAMIC_TIME])


def test_openvino_fuses_the_attention_with_its_cache(runner, target):
    where = target("openvino")
    program, _ = write_program(decoding(), where.route, Device.CPU)
    kinds = "[op.rt_info['layerType'].astype(str) for op in compiled.get_runtime_model().get_ops()]"
    execution = runner.worker(where).run(
        [*program.segments, f"seen = {{'kinds': {kinds}}}"], program.arrays
    )
    kinds = set(execution.results[-1]["kinds"])
    assert "ScaledDotProductAttention" in kinds and not kinds & {"Concatenation", "Broadcast"}


def test_the_budget_is_tight_enough_to_catch_a_cache_in_eight_bits(runner, target):
    where = target("openvino")
    assert runner.check(decoding(), where).verdict is Verdict.AGREE
    setting = '"KV_CACHE_PRECISION": "{}"'
    outcome = run_altered(
        runner, where, decoding(), Device.CPU, *map(setting.format, ("f32", "u8"))
    )
    assert outcome.verdict is Verdict.MISMATCH
