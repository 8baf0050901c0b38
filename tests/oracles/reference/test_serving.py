"""Deployed attention and the newer scans in the reference, against values worked out by hand."""

from math import cos, exp, log, sin, sqrt

import numpy as np
import pytest

from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.strategies.blocks.attention import NORM_EPSILON, Attention
from seqfuzz.strategies.blocks.convolution import Convolution
from seqfuzz.strategies.blocks.linear_attention import KEY_EPSILON, LinearAttention
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan
from seqfuzz.strategies.data.script import Infer, Query, ResetAll, Trim
from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.features import F
from tests.support import case_of, infer

ONE = np.ones((1, 1, 1))
AVERAGING = Attention(0 * ONE, ONE, ONE)  # Every score is 0.
SERVED = [F.STATEFUL, F.DYNAMIC_TIME, F.DYNAMIC_BATCH]


def seen(block, *script, options=SERVED, name="y"):
    steps = Expectation(case_of([block], *script, options=options), frozenset()).exact
    return [value for step in steps if name in step for value in step[name].ravel().tolist()]


def masked(x, tokens):
    return Infer(infer(*x).x, attention_mask=np.array(tokens, float)[:, None])


def rows(x, beams=None):
    return Infer(np.array(x, float).reshape(1, -1, 1), beams=beams and np.array(beams, float))


def test_padding_is_never_attended_to_and_outputs_zero():
    script = [masked([9, 2, 4, 9], [0, 1, 1, 0]), masked([6], [1])]
    assert seen(AVERAGING, *script) == pytest.approx([0, 2, 3, 0, 4])


def test_a_padded_query_that_is_kept_sees_the_tokens_before_it_or_nothing():
    step = masked([9, 2, 4, 9], [0, 1, 1, 0])
    assert seen(AVERAGING, step, options=[F.PADDED_QUERIES]) == pytest.approx([0, 2, 3, 3])


def test_a_window_counts_tokens_and_not_padding():
    step = masked([2, 9, 4, 8], [1, 0, 1, 1])
    assert seen(AVERAGING.but(window=2), step) == pytest.approx([2, 0, 3, 6])


@pytest.mark.parametrize(
    ("changes", "turned"),
    [
        (
            {},
            [
                cos(1) - 3 * sin(1),
                2 * cos(0.1) - 4 * sin(0.1),
                3 * cos(1) + sin(1),
                4 * cos(0.1) + 2 * sin(0.1),
            ],
        ),
        (
            {"interleaved": True},
            [
                cos(1) - 2 * sin(1),
                2 * cos(1) + sin(1),
                3 * cos(0.1) - 4 * sin(0.1),
                4 * cos(0.1) + 3 * sin(0.1),
            ],
        ),
        ({"partial": True}, [cos(1) - 2 * sin(1), 2 * cos(1) + sin(1), 3, 4]),
    ],
)
def test_a_key_is_cached_turned_by_its_position(changes, turned):
    keys = np.arange(1.0, 5).reshape(1, 4, 1)
    block = Attention(keys, keys, ONE, rotary_base=100.0, **changes)
    cache = seen(block, infer(1), infer(1), Query(), name="k0")
    assert cache == pytest.approx([1, 2, 3, 4, 1, *turned, 1])


def test_padding_takes_no_rotary_position():
    block = Attention(np.ones((1, 2, 1)), np.ones((1, 2, 1)), ONE, rotary_base=100.0)
    plain = seen(block, infer(1, 2))
    assert seen(block, masked([1, 9, 2], [1, 0, 1]))[::2] == pytest.approx(plain)


def test_a_sink_takes_its_share_of_the_weights():
    assert seen(AVERAGING.but(sinks=np.ones(1)), infer(2, 4)) == pytest.approx(
        [2 / (1 + exp(1)), 6 / (2 + exp(1))]
    )


def test_keys_get_their_bias_and_then_their_norm():
    one = np.ones((1, 1))
    block = AVERAGING.but(query_offset=one, key_offset=one, value_offset=3 * one)
    block = block.but(query_gain=one[0], key_gain=5 * one[0])
    cache = seen(block, infer(1), Query(), name="k0")
    assert cache == pytest.approx([5 * 2 / sqrt(4 + NORM_EPSILON), 4])


def test_a_second_layer_reads_the_same_cache():
    # Its query is the first one's output 2, so it scores the keys 1 and 3 with 2 and 6.
    second = (exp(2) + 3 * exp(6)) / (exp(2) + exp(6))
    assert seen(AVERAGING.but(second_queries=ONE), infer(1, 3)) == pytest.approx([2, 2 + second])


def test_cross_attention_reads_its_cache_and_never_writes_it():
    cache = np.array([[[0.0, 2]], [[0, 6]]])
    block = AVERAGING.but(causal=False, cross=True, initial_k=cache)
    assert seen(block, infer(9), infer(7, 8)) == pytest.approx([4, 4, 4])


def test_a_trim_takes_the_last_positions_back():
    assert seen(AVERAGING, infer(2, 9, 7), Trim(2), infer(4))[-1] == pytest.approx(3)


def test_beams_fork_rows_and_a_reset_frees_the_batch():
    forks = [rows([10, 30], [0, 1]), rows([20, 20, 40], [1, 0, 1])]
    assert seen(AVERAGING, *forks) == pytest.approx([10, 30, 25, 15, 35])
    assert seen(AVERAGING, rows([1, 2]), ResetAll(), rows([7])) == pytest.approx([1, 2, 7])


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ([infer(1, 2), Trim(2)], "a trim needs"),
        ([infer(1, 2), ResetAll(), Trim(1)], "a trim needs"),
        ([rows([1, 2]), rows([1])], "another batch needs beams, or a reset"),
        ([rows([1], [0]), rows([1, 2], [0, 1])], "whole numbers below 1"),
    ],
)
def test_a_script_that_its_cache_cannot_follow_is_refused(script, words):
    with pytest.raises(InvalidCase, match=words):
        seen(AVERAGING, *script)


def test_a_stride_skips_outputs_and_keeps_the_latest_inputs():
    block = Convolution(np.array([[[1.0, 10]]]), stride=2)
    assert seen(block, infer(1, 2, 3, 4), infer(5, 6)) == pytest.approx([10, 32, 54])


def test_a_selective_scan_takes_its_step_from_the_input():
    one = np.ones((1, 1))
    block, step = SelectiveScan(one, 0 * one, one, one), log(2)
    first = step * 2 * 2
    assert seen(block, infer(2), infer(3)) == pytest.approx([2 * first, 3 * (first / 2 + step * 9)])


def test_linear_attention_with_a_gate_and_with_the_delta_rule():
    plain = LinearAttention(ONE, ONE, ONE)
    assert seen(plain, infer(2), infer(3)) == pytest.approx([2 * 4, 3 * 13])
    assert seen(plain.but(gates=0 * ONE), infer(2, 3)) == pytest.approx([2 * 4, 3 * 11])
    first, second = (x / sqrt(x * x + KEY_EPSILON) for x in (2, 3))
    state = first * 2 / 2
    following = state + second * (3 - second * state) / 2
    assert seen(plain.but(rates=0 * ONE), infer(2, 3)) == pytest.approx([2 * state, 3 * following])
