import pytest
from hypothesis import given, settings

from seqfuzz.strategies.blocks.recurrent import Recurrent
from seqfuzz.strategies.data.codec import digest
from seqfuzz.strategies.data.refit import refit
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.drawing.in_scope import cases_in
from seqfuzz.strategies.drawing.keyed import CaseSource, drawer
from seqfuzz.strategies.features import F, Feature
from seqfuzz.strategies.rules.general import ON_REQUEST
from seqfuzz.strategies.rules.pairs import possible_pairs
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import NEEDS, RULES, closure


@pytest.fixture(scope="module")
def sample():
    source = CaseSource(Scope())
    return [source.draw(str(index)) for index in range(1200)]


@given(cases_in(Scope()))
@settings(max_examples=150)
def test_the_strategy_gives_valid_cases_under_given(case):
    validate(case)
    assert digest(refit(case)) == digest(case)


def test_a_key_always_draws_the_same_case_and_keys_differ(sample):
    other = CaseSource(Scope())
    assert [digest(other.draw(str(i))) for i in (7, 3)] == [digest(sample[i]) for i in (7, 3)]
    assert len(set(map(digest, sample))) == len(sample)


@pytest.mark.parametrize("feature", [f for f in Feature if f is not F.OWN_SETTINGS])
def test_every_feature_can_be_required(feature):
    case = CaseSource(Scope(required=frozenset({feature}))).draw("key")
    validate(case)
    assert feature in features_of(case)


def test_an_excluded_combination_is_never_drawn_but_its_parts_are():
    banned = frozenset({F.GRU, F.BIAS})
    source = CaseSource(Scope(excluded=(banned,)))
    seen = {features_of(source.draw(str(index))) & banned for index in range(100)}
    assert seen == {frozenset(), frozenset({F.GRU}), frozenset({F.BIAS})}


def test_sizes_cover_the_small_ones_and_the_edges(sample):
    models = [case.model for case in sample if case.model.of_kind(Recurrent)]
    time, batch, width = (
        set(sizes) for sizes in zip(*(m.input_shape for m in models), strict=True)
    )
    hidden = {layer.hidden_size for model in models for layer in model.of_kind(Recurrent)}
    assert time >= set(range(7)) and batch >= set(range(6))
    assert width >= {1, *range(5, 11)} and hidden >= {0, 1, *range(3, 8)}
    assert min(map(max, (time, batch, width, hidden))) >= 64
    assert {len(model.of_kind(Recurrent)) for model in models} == {1, 2, 3, 4}


def test_memory_shapes_and_long_scripts_are_drawn(sample):
    shapes = {case.model.input_shape for case in sample if F.MEMORY in features_of(case)}
    assert shapes >= {(10,), (10, 10), (10, 10, 10), (2, 10, 10, 10)}
    assert max(len(case.infers) for case in sample) >= 20


def test_an_aimed_case_is_built_and_seldom_rejected():
    scope, before = Scope(), drawer.attempts
    aims = possible_pairs(scope)[::61]
    drawn = [CaseSource(scope).draw("key", 4, frozenset(aim)) for aim in aims]
    assert drawer.attempts - before < 1.2 * len(aims) and drawn.count(None) < len(aims) / 30


def test_every_feature_has_a_way_to_be_drawn_unasked():
    by_odds = {f for rule in RULES.values() for f in (rule.odds and rule.feature, *rule.favours)}
    reached = closure(filter(None, by_odds.union(*(need.one_of for need in NEEDS))))
    # A route that quantises asks for dynamic_int8 itself.
    assert set(Feature) - reached == {F.DYNAMIC_INT8, *ON_REQUEST}, "give its rule some odds"
