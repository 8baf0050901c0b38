import itertools

import numpy as np
import pytest
from hypothesis import given, settings

from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.script import Infer, Set
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.data.validate import validate
from seqfuzz.strategies.drawing.in_scope import cases_in
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.shrinking import shrink
from seqfuzz.strategies.editing.simpler import complexity
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.scope import Scope
from seqfuzz.strategies.rules.table import closure
from tests.support import case_of, infer, layer


def never():
    return False


def drawn(*features):
    return CaseSource(Scope(frozenset(features))).draw("key")


@given(cases_in(Scope()))
@settings(max_examples=25)
def test_every_candidate_is_valid_and_simpler(case):
    answers, current = itertools.cycle([False, False, True]), complexity(case)

    def still_fails(candidate):
        nonlocal current
        validate(candidate)
        assert complexity(candidate) < current
        if accepted := next(answers):
            current = complexity(candidate)
        return accepted

    assert complexity(shrink(case, still_fails, never)) == current


@pytest.mark.parametrize("needed", [{F.PEEPHOLES}, {F.GRU, F.REVERSE}, {F.DELAY, F.INT64}])
def test_only_the_needed_features_are_left(needed):
    case = drawn(*needed, F.WIDE, F.INITIAL_STATE, F.SET, F.SEVERAL_INFERS)
    smallest = shrink(case, lambda c: bool(c.infers) and needed <= features_of(c), never)
    plain = {F.FLOAT32, F.LINEAR_AFTER_RESET}
    assert features_of(smallest) - plain == closure(needed)
    assert set(smallest.model.input_shape) == {1} and len(smallest.script) == 1


def test_the_row_and_time_step_that_matter_are_kept():
    x = np.zeros((6, 5, 1))
    x[4, 3] = 7
    case = case_of([layer(Cell.RNN)], Infer(x))
    smallest = shrink(case, lambda c: any((i.x == 7).any() for i in c.infers), never)
    assert smallest.infers[0].x.tolist() == [[[7]]]


def test_a_step_follows_its_block_when_earlier_blocks_go():
    source = CaseSource(Scope(frozenset({F.CHAIN, F.SET}), (frozenset({F.RECURRENT}),)))
    sets_only_later = (
        case
        for case in map(source.draw, map(str, range(200)))
        if all(step.state != "m0" for step in case.script if isinstance(step, Set))
    )
    smallest = shrink(next(sets_only_later), lambda c: F.SET in features_of(c), never)
    assert (len(smallest.model.blocks), smallest.script[0].state) == (1, "m0")


def test_it_stops_when_told_to():
    case = drawn(F.STACKED)
    assert shrink(case, lambda _: True, lambda: True) is case


def test_one_dynamic_axis_goes_while_the_other_still_varies():
    options = [F.DYNAMIC_TIME, F.DYNAMIC_BATCH]
    case = case_of([layer(Cell.RNN)], infer(1, 2), infer(1), options=options)
    smallest = shrink(case, lambda c: F.VARYING_SHAPES in features_of(c), never)
    assert smallest.options == {F.DYNAMIC_TIME}


def test_an_empty_axis_goes_if_the_fault_can_do_without():
    case = case_of([layer(Cell.RNN)], infer(length=0))

    def has_an_empty_row(case):
        return any(step.lengths is not None and 0 in step.lengths for step in case.infers)

    assert F.EMPTY not in features_of(shrink(case, has_an_empty_row, never))


def test_a_variable_and_a_layer_can_stand_in_for_each_other():
    variable = case_of([Memory(Topology.ACCUMULATE)], Infer(np.ones(2)), options=[F.STATEFUL])
    recurrent = case_of([layer(Cell.RNN)], infer(1), options=[F.STATEFUL])
    assert any(F.RECURRENT in features_of(other) for other in relatives(variable))
    assert any(F.MEMORY in features_of(other) for other in relatives(recurrent))
