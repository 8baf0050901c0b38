"""Each way of being wrong, against values worked out by hand."""

import attrs
import numpy as np
import pytest

from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.diagnosis.misreadings import catalogue
from seqfuzz.oracles.reference.budget import Expectation
from seqfuzz.oracles.stages.stage import Device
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
        ("no_output_gate", LSTM, [10, 40]),
        ("cell_left_out", LSTM, [7, 7]),
        ("candidate_for_cell", LSTM, [35, 35]),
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
