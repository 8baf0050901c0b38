"""Expected values are worked out from the operators' equations, with no help from the reference."""

from math import exp, tanh

import numpy as np
import pytest

from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.reference.interpreter import Reading
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell, Weights
from seqfuzz.strategies.blocks.reshaping import Transpose, Unsqueeze
from seqfuzz.strategies.data.script import Query, Reset, ResetAll, Set
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, layer, ones, summing

ONE = np.ones((1, 1, 1))


def sigmoid(x):
    return 1 / (1 + exp(-x))


def seen(case, name, *readings):
    """Every value of the named tensor, over all steps."""
    steps = Expectation(case, frozenset(readings)).exact
    return [value for step in steps if name in step for value in step[name].ravel().tolist()]


def test_padding_keeps_the_state_and_outputs_zero():
    case = case_of([layer(Cell.RNN)], infer(1, -3, length=1))
    assert seen(case, "y") == pytest.approx([tanh(1), 0])
    assert seen(case, "h0_out") == pytest.approx([tanh(1)])


def test_the_reverse_pass_starts_at_the_rows_last_step():
    both = layer(Cell.RNN, forward=summing().forward, backward=summing().forward)
    case = case_of([both], infer(1, 2, 4, length=2))
    assert seen(case, "y") == [1, 3, 3, 2, 0, 0]
    assert seen(case, "h0_out") == [3, 3]


def test_a_mask_holds_through_a_stack():
    case = case_of([summing()] * 2, infer(1, 9, 2, mask=[1, 0, 1]), options=[F.REPEAT_PADDING])
    assert seen(case, "y") == [1, 1, 4]


def test_lstm_gates_are_input_forget_candidate_output():
    weights = ones(Cell.LSTM, input=np.array([1.0, 2, 3, 4]).reshape(4, 1, 1))
    case = case_of([layer(Cell.LSTM, forward=weights, initial_c=ONE)], infer(0.5))
    c = sigmoid(1) + sigmoid(0.5) * tanh(1.5)
    assert seen(case, "c0_out") == pytest.approx([c])
    assert seen(case, "y") == pytest.approx([sigmoid(2) * tanh(c)])


def test_the_output_peephole_sees_the_new_cell():
    weights = ones(Cell.LSTM, peepholes=np.array([[0.0], [0], [-5]]))
    case = case_of([layer(Cell.LSTM, forward=weights)], infer(1))
    assert seen(case, "y") == pytest.approx([0.073], abs=5e-4)


def test_input_forget_couples_the_gates():
    case = case_of([layer(Cell.LSTM, input_forget=True, initial_c=ONE)], infer(1))
    assert seen(case, "c0_out") == pytest.approx([0.826], abs=5e-4)


def test_a_projection_narrows_h_but_not_c():
    weights = Weights(np.ones((4, 2, 1)), np.ones((4, 2, 1)), projection=np.array([[1.0, 2]]))
    case = case_of([layer(Cell.LSTM, forward=weights)], infer(1))
    c = sigmoid(1) * tanh(1)
    assert seen(case, "c0_out") == pytest.approx([c, c])
    assert seen(case, "h0_out") == pytest.approx([3 * sigmoid(1) * tanh(c)])


@pytest.mark.parametrize("before", [False, True])
def test_the_gru_resets_before_or_after_its_recurrent_bias(before):
    bias = np.array([[0.0, 0, 0], [0, 0, 2]]).reshape(2, 3, 1)
    gru = layer(
        Cell.GRU, forward=ones(Cell.GRU, bias=bias), linear_before_reset=before, initial_h=ONE
    )
    gate = sigmoid(1 - 0.5)
    candidate = tanh(-0.5 + (gate * (1 + 2) if before else gate * 1 + 2))
    assert seen(case_of([gru], infer(-0.5)), "y") == pytest.approx([(1 - gate) * candidate + gate])


@pytest.mark.parametrize(
    ("function", "parameters", "x", "y"),
    [
        (Function.SOFTPLUS, (), 1000, 1000),
        (Function.SOFTSIGN, (), -3, -0.75),
        (Function.RELU, (), -3, 0),
        (Function.LEAKY_RELU, (), -2, -0.02),
        (Function.THRESHOLDED_RELU, (), 0.5, 0),
        (Function.THRESHOLDED_RELU, (0.25,), 0.5, 0.5),
        (Function.HARD_SIGMOID, (), 1, 0.7),
        (Function.ELU, (2.0,), -1, 2 * (exp(-1) - 1)),
        (Function.AFFINE, (2.0, 3.0), 1, 5),
        (Function.SCALED_TANH, (2.0, 3.0), 1, 2 * tanh(3)),
    ],
)
def test_activation(function, parameters, x, y):
    weights = ones(Cell.RNN, activations=(Activation(function, parameters),))
    assert seen(case_of([layer(Cell.RNN, forward=weights)], infer(x)), "y") == pytest.approx([y])


def test_clip_bounds_the_cell_only_in_the_second_reading():
    case = case_of([layer(Cell.LSTM, clip=0.5, initial_c=4 * ONE)], infer(3))
    gate = sigmoid(0.5)
    assert seen(case, "y") == pytest.approx([gate * tanh(4 * gate + gate * tanh(0.5))])
    assert seen(case, "y", Reading.CLIP_CELL) == pytest.approx([gate * tanh(0.5)])


def test_an_empty_row_keeps_its_state_or_zeroes_it():
    case = case_of([layer(Cell.RNN, initial_h=ONE)], infer(3, length=0))
    assert (seen(case, "h0_out"), seen(case, "h0_out", Reading.EMPTY_ROW_IS_ZERO)) == ([1], [0])


@pytest.mark.parametrize(
    ("topologies", "y"),
    [
        ([Topology.ACCUMULATE], [1, 3, 7, 15]),
        ([Topology.DELAY], [0, 1, 2, 4]),
        ([Topology.DELAY] * 2, [0, 0, 1, 2]),
    ],
)
def test_memory(topologies, y):
    case = case_of(map(Memory, topologies), *map(infer, (1, 2, 4, 8)), options=[F.STATEFUL])
    assert seen(case, "y") == y


def test_set_and_reset_touch_only_their_own_state():
    blocks = [Memory(Topology.ACCUMULATE, 3 * ONE), Memory(Topology.DELAY)]
    script = [Set("m0", 5 * ONE), infer(1), Query(), Reset("m0"), Query(), ResetAll(), Query()]
    case = case_of(blocks, *script, options=[F.STATEFUL])
    assert (seen(case, "m0"), seen(case, "m1")) == ([6, 3, 3], [6, 6, 0])
    assert seen(case, "m0", Reading.LATE_INITIALISER) == [6, 0, 0]


def test_only_a_stateful_case_carries_its_state():
    assert seen(case_of([summing()], infer(1), infer(2)), "y") == [1, 2]
    assert seen(case_of([summing()], infer(1), infer(2), options=[F.STATEFUL]), "y") == [1, 3]


def test_blocks_without_state():
    looked_up = Embedding(np.array([[1.0, 2], [3, 4]]))
    mapped = Linear(np.array([[1.0, 0], [1, 1]]), np.array([10.0, 20]))
    case = case_of([looked_up, mapped, Transpose(0, 2), Unsqueeze(0)], infer(1, 0, 0))
    assert seen(case, "y") == [13, 11, 11, 27, 23, 23]
    assert Expectation(case, frozenset()).exact[0]["y"].shape == (1, 2, 1, 3)


def test_negative_padding_fills_the_output_but_not_the_state():
    case = case_of([summing()], infer(2, 3, length=1), options=[F.NEGATIVE_PADDING])
    assert (seen(case, "y"), seen(case, "h0_out")) == ([2, -1], [2])


def test_leading_padding_repeats_zero_or_the_initial_state():
    started = layer(Cell.RNN, forward=summing().forward, initial_h=5 * ONE)
    case = case_of([started], infer(9, 1, mask=[0, 1]), options=[F.REPEAT_PADDING])
    assert (seen(case, "y"), seen(case, "y", Reading.REPEATS_STATE)) == ([0, 6], [5, 6])
