"""The strategies as users call them."""

import inspect
import json
from random import Random

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.vendor.pretty import pretty

import seqfuzz
from seqfuzz import SeqfuzzError
from seqfuzz import strategies as sq
from seqfuzz.strategies.blocks.kinds import KIND_OF
from seqfuzz.strategies.data.case import flat_values
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import draw_by_key
from seqfuzz.strategies.features import F

MIXERS = sq.attentions() | sq.convolutions() | sq.state_spaces()
PLAIN = sq.linear_layers() | sq.normalisations() | sq.residuals(sq.linear_layers()) | MIXERS


def sample(strategy, count=30):
    return [draw_by_key(strategy, str(key)) for key in range(count)]


def test_every_kind_of_block_is_public_and_has_a_strategy():
    assert {kind.__name__ for kind in KIND_OF} <= set(dir(sq))
    makers = [getattr(sq, name) for name in dir(sq) if name.islower()]
    of_blocks = [make for make in makers if ".blocks." in make.__module__]
    drawn = [sample(sq.models(make(), max_blocks=1), 10) for make in of_blocks]
    assert {type(b) for models in drawn for model in models for b in model.blocks} == set(KIND_OF)


def test_an_argument_takes_a_value_or_a_strategy():
    layers = sample(sq.recurrent_layers(cell="gru", hidden_size=st.sampled_from([3, 20])))
    assert {(layer.cell, layer.hidden_size) for layer in layers} == {("gru", 3), ("gru", 20)}


@given(sq.cases(sq.models(st.one_of(sq.recurrent_layers(), PLAIN).filter(bool), max_blocks=4)))
@settings(max_examples=40)
def test_blocks_fit_their_input_through_any_combinator(case):
    assert seqfuzz.reference(case)[-1]["y"].shape[:2] == case.model.input_shape[:2]


def test_a_given_block_keeps_its_weights_and_sets_the_input_size():
    mine = sq.Linear(np.arange(26.0).reshape(2, 13))
    for model in sample(sq.models([mine, sq.recurrent_layers()]), 5):
        assert model.blocks[0] is mine and model.input_shape[-1] == 13


def test_options_shape_the_usual_script():
    options = {"stateful": True, "dynamic_time": True, "batch_first": st.booleans()}
    seen = [features_of(case) for case in sample(sq.cases(**options))]
    assert frozenset.union(*seen) >= {F.QUERY, F.SET, F.RESET, F.VARYING_SHAPES, F.BATCH_FIRST}
    assert frozenset.intersection(*seen) & {*options} == {F.STATEFUL, F.DYNAMIC_TIME}


def test_a_script_can_be_a_function_of_the_model():
    def padded(model):
        return sq.scripts(model, first=sq.inputs(model, lengths=True), set=True)

    for case in sample(sq.cases(sq.models(time=4, batch=3), padded), 10):
        assert features_of(case) >= {F.RAGGED, F.SET, F.STATEFUL}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sq.recurrent_layers(cell="lstn"), "Did you mean lstm?"),
        (lambda: sq.recurrent_layers(hiden_size=2), "Did you mean hidden_size?"),
        (lambda: sq.recurrent_layers(hidden_size=-1), "whole number"),
        (lambda: sq.recurrent_layers(bias="no"), "True or False"),
        (lambda: sq.recurrent_layers("lstm"), "positional"),
        (lambda: sq.models(dtype="float8"), "dtype cannot be"),
        (lambda: sq.models(sq.recurrent_layers), "blocks takes"),
        (lambda: sq.cases(batchfirst=True), "Did you mean batch_first?"),
        (lambda: sq.inputs(), "model"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(make, words):
    with pytest.raises(SeqfuzzError, match=words):
        make()


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (sq.recurrent_layers(hidden_size=st.just("3")), "hidden_size takes"),
        (sq.models(st.integers()), "blocks takes"),
        (sq.models(max_blocks=0), "max_blocks"),
        (sq.models(sq.recurrent_layers(cell="gru", peepholes=True)), "only an LSTM"),
        (sq.models(sq.attentions(heads=3, groups=2)), "each group"),
        (sq.cases(sq.models(sq.attentions()), batch_first=True), "batch_first needs recurrent"),
    ],
)
def test_what_shows_only_when_drawing_is_refused_then(strategy, words):
    with pytest.raises(SeqfuzzError, match=words):
        sample(strategy, 1)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
@pytest.mark.parametrize(("strategy", "layers"), [(sq.cases(), 1), (seqfuzz.cases("torch"), 2)])
@pytest.mark.long
def test_hypothesis_shrinks_to_the_smallest_case_and_simple_weights(strategy, layers, seed):
    def fails(case):
        return any({F.LSTM, F.BIDIRECTIONAL} <= {*block.features()} for block in case.model.blocks)

    patient = settings(max_examples=2000, derandomize=False)
    case = find(strategy, fails, random=Random(seed), settings=patient)
    assert (case.model.input_shape, len(case.script)) == ((1, 1, 1), 1), str(case)
    assert [block.hidden_size for block in case.model.blocks] in ([1], [1] * layers), str(case)
    assert set(flat_values(case)) == {1}, str(case)


@given(seqfuzz.cases(without_features="wide,long"))
@settings(max_examples=20)
def test_a_case_comes_back_from_its_data_and_from_how_hypothesis_prints_it(case):
    data = seqfuzz.case_data(case)
    as_json = json.loads(json.dumps(data, default=np.ndarray.tolist))
    forms = [sq.case_from_data(data), eval(pretty(case)), eval(repr(case))]
    forms += [sq.case_from_data(as_json)] * (F.EMPTY not in features_of(case))
    assert {str(form) for form in forms} == {str(case)} and f"# {case}\n" in pretty(case)
    assert all((flat_values(form) == flat_values(case)).all() for form in forms)
    assert digest(forms[0]) == digest(case)


def test_every_public_strategy_says_what_it_draws():
    assert all(inspect.getdoc(getattr(sq, name)) for name in dir(sq) if name.islower())
