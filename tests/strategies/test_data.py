import json

import attrs
import numpy as np
import pytest
from hypothesis import given, settings

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.linear import Linear
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose
from seqfuzz.strategies.data import codec
from seqfuzz.strategies.data.case import Case
from seqfuzz.strategies.data.decoding import decode
from seqfuzz.strategies.data.script import Query, Reset
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.drawing.in_scope import cases_in
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.errors import InvalidCase
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import MIXERS, closure
from tests.support import case_of, infer, layer, ones


@given(cases_in(Scope()))
@settings(max_examples=60)
def test_a_case_survives_the_codec(case):
    large = {}
    text = codec.dumps(codec.encode(case, large))
    assert codec.digest(decode(json.loads(text), Case, large)) == codec.digest(case)


def test_defaults_are_left_out():
    [block] = codec.encode(case_of([layer(Cell.RNN)], infer(1)), {})["model"]["blocks"]
    weights = {"input": [[[1]]], "recurrent": [[[1]]]}
    assert block == {"kind": "recurrent", "cell": "rnn", "forward": weights}


def test_bfloat16_rounds_to_eight_bits_with_ties_to_even():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, 3.14159, -257.0])
    assert DType.BFLOAT16.round(values).tolist() == [1, 1 + 2**-6, 3.140625, -256]


@pytest.mark.parametrize(
    ("script", "options", "problem"),
    [
        ((), (), "no steps"),
        ((infer(1, 2),), (), r"script\[0\].x has shape \(2, 1, 1\)"),
        ((infer(1, length=2),), (), "whole numbers up to 1"),
        ((infer(0.1),), (), "exact in float32"),
        ((infer(np.inf),), (), "finite"),
        ((Query(),), (), "need the option stateful"),
        ((Reset('h0"); import os #'),), (F.STATEFUL,), "no state"),
        ((infer(1),), (F.LSTM,), "not an option"),
        ((infer(1),), (F.CONSTANT_LENGTHS,), "needs recurrent, padding, lengths"),
    ],
)
def test_an_invalid_case_is_refused_with_its_cause(script, options, problem):
    case = case_of([layer(Cell.RNN)], infer(1))
    with pytest.raises(InvalidCase, match=problem):
        validate(attrs.evolve(case, script=script, options=frozenset(options)))


@pytest.mark.parametrize(
    ("blocks", "x", "problem"),
    [
        ([Transpose(0, 1), layer(Cell.RNN)], 1, "cannot take the axes batch, time, feature"),
        (
            [Transpose(1, 2), Linear(np.ones((1, 1)))],
            1,
            "cannot take the axes time, feature, batch",
        ),
        ([Squeeze(2)], 1, "cannot take"),
        ([Transpose(0, 7)], 1, "cannot take"),
        ([Linear(np.ones((1, 2)))], 1, r"weight has shape \(1, 2\)"),
        ([layer(Cell.RNN), Embedding(np.ones((2, 1)))], 1, "must come first"),
        ([Embedding(np.ones((2, 1)))], 2, "indices below 2"),
    ],
)
def test_blocks_must_fit_the_axes_that_they_get(blocks, x, problem):
    with pytest.raises(InvalidCase, match=problem):
        case_of(blocks, infer(x))


# Every case is of some kind and some type, so these have no "off" in general.
UNAVOIDABLE = {F.RECURRENT, F.MEMORY, F.RNN, F.FLOAT32}


@pytest.mark.parametrize("feature", sorted(set(Feature) - UNAVOIDABLE))
def test_every_feature_can_be_switched_off(feature):
    if feature is F.OWN_SETTINGS:  # It is never drawn.
        pinned = attrs.evolve(CaseSource(Scope()).draw("a"), settings=("openvino:NUM_STREAMS=2",))
        assert switch_off(pinned, feature).settings == ()
        return
    needs_a_layer = feature in (F.STATEFUL, *MIXERS) or F.FEEDFORWARD in closure([feature])
    required = {feature, F.RECURRENT} if needs_a_layer else {feature}
    excluded = [{F.MEMORY, F.RECURRENT}, *([{F.INT8}] if feature is F.LSTM else [])]
    source = CaseSource(Scope(frozenset(required), tuple(map(frozenset, excluded))))
    for key in "abc":
        without = switch_off(source.draw(key), feature)
        assert without, f"the rule of {feature} needs an `off` that leaves a valid case"
        validate(without)
        assert feature not in features_of(without)


def test_relatives_swap_one_feature_for_another_of_its_family():
    reverse = layer(Cell.LSTM, forward=None, backward=ones(Cell.LSTM))
    case = case_of([reverse], infer(1, 2, length=1), options=[F.DYNAMIC_TIME])
    gained = set().union(*(features_of(other) - features_of(case) for other in relatives(case)))
    assert gained == {
        F.BATCHED,
        F.RNN,
        F.GRU,
        F.LINEAR_AFTER_RESET,
        F.LINEAR_BEFORE_RESET,
        F.BIDIRECTIONAL,
        F.MASK,
        F.DYNAMIC_BATCH,
    }
