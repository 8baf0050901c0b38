"""The fused LSTM in float and in full integer, and what the converter makes of Keras."""

from math import tanh

import attrs
import numpy as np
import pytest

from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.diagnosis.gates import gate_table
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.verdict import Verdict, Wrong
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.quantisation import Grid, Quantisation
from seqfuzz.strategies.data.script import Infer, Query, ResetAll, Set
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.features import F
from tests.support import case_of, infer, layer, on_routes, results_of

INTERPRETERS = on_routes("flatbuffer/litert", "flatbuffer/tflite-micro")

# Input 2, state 2, all weights 1, no bias, 20 streamed steps.
STREAMED = case_of(
    [Recurrent(Cell.LSTM, Weights(np.ones((4, 2, 2)), np.ones((4, 2, 2))))],
    *map(Infer, DType.FLOAT32.round(np.random.default_rng(0).uniform(-1, 1, (20, 1, 1, 2)))),
    options=[F.STATEFUL],
)
# The hidden range is ±1, and the cell's ±8.
RANGES = Quantisation(hidden=Grid(1 / 128), cell_exponent=-12)


def outputs(runner, where, case):
    return np.array([seen["y"].ravel() for seen in results_of(runner, where, case)], float)


def quantised(*script, **parameters):
    case = case_of([layer(Cell.LSTM)], *script, options=[F.STATEFUL])
    return edits.with_quantisation(case, Quantisation(**parameters))


@pytest.mark.parametrize("name", INTERPRETERS)
def test_20_streamed_steps_of_the_all_ones_lstm_match_stateful_keras_within_1e_6(
    runner, target, name
):
    fused, keras = (outputs(runner, target(route), STREAMED) for route in (name, "keras"))
    assert fused.shape == (20, 2) and np.ptp(fused) > 0.5
    assert abs(fused - keras).max() <= 1e-6


@pytest.mark.parametrize("name", INTERPRETERS)
def test_20_streamed_steps_of_the_all_ones_lstm_in_int8_follow_both_references(
    runner, target, name
):
    case = edits.with_quantisation(STREAMED, RANGES)
    assert runner.check(case, target(name)).verdict is Verdict.AGREE
    in_float = np.array([step["y"].ravel() for step in Expectation(STREAMED, frozenset()).exact])
    assert abs(outputs(runner, target(name), case) - in_float * 128).max() <= 3


def test_the_integer_reference_by_hand():
    # x = 0.5 and every weight is 1, so each gate gets 0.5: sigmoid 0.62246, tanh 0.46212.
    c = 0.62246 * 0.46212
    case = quantised(infer(0.5), Query(), hidden=Grid(1 / 256, zero_point=-20))
    inferred, queried = Expectation(case, frozenset()).exact
    assert inferred["y"].item() == queried["h0"].item() == round(0.62246 * tanh(c) * 256) - 20 == 25
    assert queried["c0"].item() == round(c * 4096) == 1178


def test_integers_saturate_and_a_reset_state_is_its_zero_point():
    script = [Set("c0", np.full((1, 1, 1), 100.0)), Query(), ResetAll(), Query(), infer(1)]
    steps = Expectation(quantised(*script, hidden=Grid(1 / 512, 5)), frozenset()).exact
    assert (steps[1]["c0"].item(), steps[3]["h0"].item(), steps[4]["y"].item()) == (32767, 5, 127)


def test_one_step_off_passes_and_five_do_not_and_the_gates_are_shown():
    case = quantised(infer(0.5, 0.25, -0.5))
    [exact] = Expectation(case, frozenset()).exact

    def judged(error):
        seen = {name: values.astype(case.model.carrier(name)) for name, values in exact.items()}
        seen["y"][1:] += error
        return compare(case, [seen], lambda tensors: tensors)

    assert judged(1).verdict is Verdict.AGREE and judged(5).wrong is Wrong.VALUES
    heading, _, *rows = gate_table(case, judged(5), lambda tensors: tensors)
    assert "time step 1," in heading
    table = {row[:16].strip(): [*map(float, row[16:].split())] for row in rows}
    assert list(table) == ["input gate", "forget gate", "candidate gate", "output gate", "c", "h"]
    assert table["h"][0] == exact["y"][1].item()
    assert all(abs(stands_for - real) < 0.01 for _, stands_for, real in table.values())
    assert not list(gate_table(edits.with_quantisation(case, None), judged(5), lambda t: t))


def test_float_results_from_an_integer_model_are_a_wrong_type():
    case = quantised(infer(0.5))
    seen = {n: v.astype(np.float32) for n, v in Expectation(case, frozenset()).exact[0].items()}
    assert compare(case, [seen], lambda tensors: tensors).wrong is Wrong.DTYPE


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        pytest.param(name, operator, marks=pytest.mark.route(name))
        for name, operator in [
            ("keras/tflite/litert", "WHILE"),
            ("tf-keras/tflite/tflite-micro", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        ]
    ],
)
def test_a_conversion_records_whether_it_fused(runner, target, name, operator):
    side = attrs.evolve(layer(Cell.LSTM).forward, bias=np.ones((2, 4, 1)))
    case = case_of(
        [Recurrent(Cell.LSTM, side)], infer(1, 2), infer(2, 1), options=[F.SEQUENCE_ONLY]
    )
    outcome = runner.check(case, target(name))
    assert outcome.verdict is Verdict.AGREE and operator in outcome.details[0]
