"""A known bug has to predict a failure, or the failure has to go with its trigger."""

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.findings.attribute import attribute, is_aftermath
from seqfuzz.fuzz.findings.audits import Audits
from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.findings.known import KnownBugs, is_triggered
from seqfuzz.fuzz.findings.probe import Probe
from seqfuzz.fuzz.store.corpus import BUNDLED, known_bugs, load_corpus
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.signature import Signature, Symptom
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.diagnosis.explain import reproduces
from seqfuzz.oracles.diagnosis.misreadings import Misreading
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.relatives import other_operators, other_pasts
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import closure
from tests.support import case_of, entry_of, infer, layer, ones, planted

WRONG, CRASH = Outcome(Verdict.MISMATCH, Wrong.VALUES), Outcome(Verdict.CRASH)
BOTH = case_of([layer(Cell.LSTM, clip=1.0, input_forget=True)], infer(1, 2, length=1))
CLIP = Signature("onnxruntime", Symptom.of(WRONG), closure([F.CLIP, F.RAGGED]))
PRESUMED = Match("clip", Basis.PRESUMED)
ON_ORT = Target(ROUTES["onnx/onnxruntime"])
SHIPPED = known_bugs([BUNDLED])


def attributed(outcome, *bugs, known=CLIP):
    """On a runtime that fails in that way wherever it has all the features of one of its bugs."""

    def run(case):
        return Failure(case, outcome) if any(bug <= features_of(case) for bug in bugs) else None

    return attribute(Failure(BOTH, outcome), KnownBugs.on(ON_ORT, {"clip": known}), run)


def test_a_failure_that_needs_a_known_trigger_is_presumed_to_be_that_bug():
    assert attributed(WRONG, {F.CLIP, F.RAGGED})[0] == PRESUMED


@pytest.mark.parametrize("second", [{F.INPUT_FORGET}, {F.CLIP, F.INPUT_FORGET}])
def test_a_known_bug_does_not_hide_a_second_one_in_the_same_case(second):
    match, left = attributed(WRONG, {F.CLIP, F.RAGGED}, second)
    assert match is None and second <= features_of(left.case)
    assert not {F.CLIP, F.RAGGED} <= features_of(left.case)


@pytest.mark.parametrize(("needs_its_operator", "match"), [(True, PRESUMED), (False, None)])
def test_a_failure_that_stays_with_an_operator_that_the_bug_spares_is_new(
    needs_its_operator, match
):
    def run(case):
        spared = F.STATEFUL not in case.options or (needs_its_operator and F.SCAN in case.options)
        return None if spared else Failure(case, WRONG)

    bug = attrs.evolve(CLIP, trigger=closure([F.STATEFUL]), spared_by=frozenset({F.SCAN}))
    failure = run(case_of([layer(Cell.RNN)], infer(1), options=[F.STATEFUL]))
    assert attribute(failure, KnownBugs.on(ON_ORT, {"clip": bug}), run)[0] == match


def test_another_symptom_is_another_bug_unless_the_entry_declares_it():
    corrupting = attrs.evolve(CLIP, also=frozenset({Verdict.CRASH}))
    assert attributed(CRASH)[0] is None
    assert attributed(CRASH, known=corrupting)[0] == PRESUMED
    assert attributed(Outcome(Verdict.TIMEOUT), known=corrupting)[0] is None


def test_an_error_is_explained_by_its_words_only_where_its_trigger_is():
    raised = Outcome(Verdict.ERROR, message="RuntimeError: Invalid graph status")
    known = attrs.evolve(CLIP, symptom=Symptom.of(raised))
    assert attributed(raised, known=known)[0] == Match("clip", Basis.EXPLAINED)
    elsewhere = attrs.evolve(known, trigger=closure([F.ATTENTION]))
    assert attributed(raised, known=elsewhere)[0] is None
    assert attributed(attrs.evolve(raised, message="Invalid graph statue"), known=known)[0] is None


def test_the_1st_2nd_4th_and_8th_hit_are_shrunk_as_far_as_there_is_time():
    unlimited, limited = Audits(), Audits(duration=0)
    assert [n for n in range(1, 12) if unlimited.begin("torch", "kind")] == [1, 2, 4, 8]
    limited.earn("torch", -100)
    assert limited.begin("torch", "kind") is None
    limited.earn("torch", 100)
    assert limited.begin("torch", "kind")


@pytest.mark.parametrize(("needs_more", "is_new"), [(True, True), (False, False)])
def test_a_presumed_hit_that_needs_more_than_the_known_bug_is_new(tmp_path, needs_more, is_new):
    """The planted crash needs a GRU with both directions."""
    both = layer(Cell.GRU, backward=ones(Cell.GRU))
    known = entry_of()
    if not needs_more:
        known = entry_of(case=case_of([both], infer(1)), features=closure([F.GRU, F.BIDIRECTIONAL]))
    case = case_of([attrs.evolve(both, clip=1.0)], infer(1, 2))
    with Runner(WorkerSettings(str(planted(tmp_path, "crash")))) as runner:
        investigator = Investigator(runner, ON_ORT, None, [], {"clip": known.signature}, bool)
        found = investigator.attribute(Probe(runner, ON_ORT).run(case))
    assert (F.BIDIRECTIONAL in features_of(found.case)) if is_new else found == PRESUMED


def peeping(**changes):
    side = ones(Cell.LSTM, peepholes=np.ones((3, 1)), bias=np.full((2, 4, 1), 0.25))
    return case_of([layer(Cell.LSTM, forward=side, **changes)], infer(0.5, 1))


def test_the_faulty_models_of_several_bugs_explain_a_case_together(runner, target):
    where = target("onnx/openvino")
    failure = Probe(runner, where).run(peeping(input_forget=True))
    both = {i: SHIPPED[i] for i in ("320f5f6e", "a5d64e7d")}
    assert KnownBugs.on(where, both).explaining(failure) in both
    for identifier, bug in both.items():
        assert KnownBugs.on(where, {identifier: bug}).explaining(failure) is None


def test_a_faulty_model_may_spare_some_layers_of_a_stack(runner, target):
    """LiteRT is wrong in the layer without an activation, and right in the other."""
    linear = tuple(map(Activation, (Function.SIGMOID, Function.LINEAR, Function.LINEAR)))
    wrong = layer(Cell.LSTM, forward=ones(Cell.LSTM, activations=linear))
    where, case = target("flatbuffer/litert"), case_of([layer(Cell.LSTM), wrong], infer(1, 2))
    assert KnownBugs.on(where, SHIPPED).explaining(Probe(runner, where).run(case)) == "d6b506d6"


def test_some_of_the_faults_that_are_present_may_be_at_work_in_some_layers(runner, target):
    """The LSTM loses its activations and both lose their clip. The direction is mended."""
    affine = Activation(Function.AFFINE, (0.75, 0.75))
    sides = {Cell.LSTM: (Activation(Function.SIGMOID), affine, affine), Cell.RNN: (affine,)}
    layers = [
        layer(cell, forward=None, backward=ones(cell, activations=chosen), clip=1.0)
        for cell, chosen in sides.items()
    ]
    where, entries = target("onnx/reference"), load_corpus([BUNDLED]).entries.values()
    present = {e.id: e.signature for e in entries if e.id in ("809001f3", "abac36c9", "8aceb71b")}
    failure = Probe(runner, where).run(case_of(layers, infer(1, 2)))
    assert KnownBugs.on(where, present).explaining(failure) in ("809001f3", "abac36c9")
    del present["abac36c9"]
    assert KnownBugs.on(where, present).explaining(failure) is None


def test_a_spared_layer_may_follow_the_other_reading_of_an_empty_row(runner, target):
    clipped = layer(Cell.RNN, clip=3.0, initial_h=np.ones((1, 1, 1)))
    case = case_of([layer(Cell.RNN), clipped], infer(1, length=0), options=[F.DYNAMIC_BATCH])
    where = target("openvino")
    known = KnownBugs.on(where, {"383f9a27": SHIPPED["383f9a27"]})
    assert known.explaining(Probe(runner, where).run(case)) == "383f9a27"


def test_a_bug_that_changes_nothing_in_the_case_gets_no_hit(runner, target):
    """With one time step, a backward pass that runs forwards is right."""
    linear = tuple(map(Activation, (Function.SIGMOID, Function.LINEAR, Function.LINEAR)))
    honoured = layer(Cell.RNN, forward=None, backward=ones(Cell.RNN, activations=linear[1:2]))
    ignored = layer(Cell.LSTM, forward=None, backward=ones(Cell.LSTM, activations=linear))
    where, entries = target("onnx/reference"), load_corpus([BUNDLED]).entries.values()
    signatures = {entry.id: entry.signature for entry in entries}
    known = KnownBugs.on(where, {i: signatures[i] for i in ("809001f3", "8aceb71b")})
    failure = Probe(runner, where).run(case_of([honoured, ignored], infer(0.5)))
    assert known.explaining(failure) == "809001f3"


def test_a_faulty_model_that_has_to_drop_a_step_explains_nothing(runner, target):
    case = attrs.evolve(peeping(), script=(infer(-20, -20), infer(0.5, 1)))
    shorter = Misreading("shorter", "", edit=lambda c: attrs.evolve(c, script=c.script[:1]))
    seen = runner.observe(case, target("onnx/openvino"))
    assert seen.outcome.step == 1 and not reproduces(shorter, seen)


def test_a_second_fault_on_top_of_a_known_one_is_not_explained(runner, target, monkeypatch):
    where, real = target("onnx/openvino"), Runner._execute

    def losing_the_bias(self, program, *rest):
        arrays = {n: 0 * v if v.size == 8 else v for n, v in program.arrays.items()}
        return real(self, attrs.evolve(program, arrays=arrays), *rest)

    monkeypatch.setattr(Runner, "_execute", losing_the_bias)
    investigator = Investigator(runner, where, None, [], SHIPPED, bool)
    failure = Probe(runner, where).run(peeping())
    assert isinstance(investigator.attribute(failure), Failure)
    without = Probe(runner, where).run(switch_off(peeping(), F.BIAS))
    assert investigator.attribute(without) == Match("320f5f6e", Basis.EXPLAINED)


def test_a_bug_of_one_operator_has_no_say_on_another():
    window = SHIPPED["0d56c7fc"]
    [(without, fused)] = [c for s, *c in other_operators(window.example) if s is F.GROUP_QUERY]
    route = ROUTES["onnx/openvino"]
    assert is_triggered(window, without, route) and not is_triggered(window, fused, route)


def test_a_process_is_not_trusted_after_a_case_that_may_have_corrupted_it():
    known = KnownBugs.on(Target(ROUTES["onnx/openvino"]), SHIPPED)
    sharing = SHIPPED["f1136436"].example
    assert known.may_corrupt(sharing) and not known.may_corrupt(edits.with_options(sharing, ()))


def test_a_bug_that_needs_its_state_given_does_not_explain_a_carried_one():
    bug = known_bugs([BUNDLED])["d5bdab48"]
    carried = [
        case for case in other_pasts(bug.example) if F.INITIAL_STATE not in features_of(case)
    ]
    assert is_triggered(bug, bug.example) and len(carried) > 1
    assert not any(is_triggered(bug, case) for case in carried)


def test_what_a_route_gives_every_case_does_not_make_a_second_bug(runner, target):
    """MakeStateful runs only stateful models. Without its diagnosis, the bug predicts nothing."""
    where = target("onnx/make-stateful/openvino")
    known = {"320f5f6e": attrs.evolve(SHIPPED["320f5f6e"], diagnosis="")}
    case = edits.with_options(SHIPPED["320f5f6e"].example, {F.STATEFUL})
    investigator = Investigator(runner, where, None, [where.route], known, lambda: False)
    _, studied = investigator.study(Probe(runner, where).run(case))
    assert F.STATEFUL in studied.needed and studied.known_as().id == "320f5f6e"


@pytest.mark.parametrize(
    ("also", "when_bare", "expected"),
    [({Verdict.CRASH}, WRONG, True), ({Verdict.CRASH}, None, False), (set(), WRONG, False)],
)
def test_an_ending_is_aftermath_only_if_listed_and_the_bug_shows(also, when_bare, expected):
    bug, bare = attrs.evolve(CLIP, also=frozenset(also)), switch_off(BOTH, F.INPUT_FORGET)

    def run(case):
        return when_bare and Failure(case, when_bare)

    assert is_aftermath(Failure(BOTH, CRASH), bare, bug, run) is expected
