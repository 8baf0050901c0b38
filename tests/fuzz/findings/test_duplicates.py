"""One bug is one entry, and two bugs are two."""

import itertools

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.findings.hits import Basis, Match
from seqfuzz.fuzz.findings.ledger import Findings
from seqfuzz.fuzz.store.corpus import BUNDLED, find_entry, load_corpus
from seqfuzz.fuzz.store.entry import Diagnosis, Status
from seqfuzz.fuzz.store.signature import Symptom, scrub, trigger_of
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import root_cause
from seqfuzz.oracles.verdict import Outcome, Verdict
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.relatives import relatives
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import closure
from tests.support import case_of, entry_of, infer, layer, ones, wrong_entry

CLIPPED_GRU = case_of([layer(Cell.GRU, clip=1.0)], infer(1))
CLIPPED_RNN = case_of([layer(Cell.RNN, clip=1.0)], infer(1))


def stored(folder, *entries):
    findings = Findings(folder)
    return [findings.add(entry)[1] for entry in entries]


def raising(words, case, *features):
    failure = Outcome(Verdict.ERROR, message=f"OSError: {words}")
    entry = entry_of(failure=failure, case=case, features=closure(features))
    return attrs.evolve(entry, id=entry.signature.id)


def test_a_past_names_a_bug_only_when_any_way_to_it_will_do():
    given = case_of([layer(Cell.GRU, initial_h=np.ones((1, 1, 1)))], infer(1))
    assert F.PAST not in trigger_of(features_of(given))
    ways = [features_of(other) for other in relatives(given) if F.STATEFUL in features_of(other)]
    assert [F.SET in way for way in ways] == [True, False]
    assert F.PAST in trigger_of(features_of(given).intersection(*ways))


def test_scrubbing_keeps_the_cause_and_drops_the_rest():
    first = "LSTM_12 at /src/cpu/node.cpp:118 (0x7f3a): bad rank [1,?,3], scale 1.5e-3"
    second = "GRU_7 at /build/x/node.cpp:90 (0x55aa): bad rank [2,2], scale -4"
    assert scrub(first) == scrub(second) != scrub(first.replace("rank", "stride"))
    kernel = "{{function_node __wrapped__%s_N_2_device_/job:localhost/device:CPU:0}} bad axis"
    assert scrub(kernel % "Einsum") == scrub(kernel % "_MklEinsum") == "bad axis"
    assert scrub("no output in ['', 'W0']") == scrub("no output in ['B0', 'lengths', 'x")


def test_the_operands_of_a_failing_node_do_not_tell_errors_apart():
    node = "no kernel for opset5::%s x_4 (opset1::%s y_7[0]:f32[2,1,10]) -> (f32[2,1])"
    assert scrub(node % ("Gather", "Reshape")) == scrub(node % ("Gather", "Parameter"))
    assert scrub(node % ("Gather", "Reshape")) != scrub(node % ("Concat", "Reshape"))


def test_a_long_error_is_cut_at_one_place_whatever_the_sizes():
    stage = ROUTES["torch"].runtime.stage
    small, large = (root_cause(f"Error: size {n}, " + "and so on " * 99, stage) for n in (1, 1000))
    assert len(small) < 500 and scrub(small) == scrub(large)


def test_two_passes_that_fail_one_check_are_two_errors():
    def symptom(name):
        text = f"""RuntimeError: Exception from src/core/src/pass/graph_rewrite.cpp:298:
[{name}] END: node: opset1::Relu r (opset1::Split s[1]:f32[1]) CALLBACK HAS THROWN: Check failed:
While validating node 'opset1::Split s' with friendly_name 's':
Default output not supported\n\n"""
        message = root_cause(text, ROUTES["openvino"].runtime.stage)
        return Symptom.of(Outcome(Verdict.ERROR, message=message))

    assert symptom("FuseThis") != symptom("SplitThat") and "FuseThis" in symptom("FuseThis").error
    stored = Outcome(Verdict.ERROR, message="RuntimeError: Default output not supported")
    assert symptom("FuseThis").continues(Symptom.of(stored))


@pytest.mark.parametrize("leftovers", ["", "-- SequenceMark with a message:\nInternal type.\n"])
def test_a_conversion_that_fails_in_its_last_step_keeps_the_cause(leftovers):
    text = f"""OpConversionFailure: Check 'false' failed:
Model wasn't fully converted.
{leftovers}Summary:
-- normalize step failed with: Check 'equal' failed:
While validating node 'r':
Requested output shape [1,2] is incompatible

-- Conversion is failed for: SequenceMark
"""
    message = root_cause(text, ROUTES["openvino"].runtime.stage)
    assert message.endswith(". | Requested output shape [1,2] is incompatible")


def test_an_error_is_the_same_in_a_tracers_own_exception():
    plain, wrapped, other = (
        Symptom.of(Outcome(Verdict.ERROR, message=text))
        for text in ("IndexError: out of range", "StagingError: out of range", "IndexError: no")
    )
    assert plain == wrapped != other


def test_sizes_name_a_bug_only_when_nothing_else_does():
    assert trigger_of(closure([F.PEEPHOLES, F.WIDE, F.FLOAT32])) == closure([F.PEEPHOLES])
    assert trigger_of(closure([F.LSTM, F.WIDE, F.FLOAT32])) == closure([F.LSTM, F.WIDE])


def test_an_empty_axis_names_a_bug_whichever_option_led_to_it():
    assert trigger_of(closure([F.GRU, F.ZERO_INPUT, F.CLIP])) == closure([F.GRU, F.ZERO_INPUT])


def test_an_accepted_mistake_is_named_by_the_setting_that_it_needs_and_not_by_its_model():
    named = closure([F.WRONG_SHAPE, F.ONE_THREAD])
    assert trigger_of(named | closure([F.GRU])) == named


def test_a_longer_sequence_can_stand_in_for_a_past_and_for_an_empty_row():
    given = case_of([layer(Cell.GRU, initial_h=np.ones((1, 1, 1)))], infer(1))
    assert [len(r.infers[0].x) for r in relatives(given) if F.PAST not in features_of(r)] == [2]
    empty = case_of([layer(Cell.GRU)], infer(1, length=0), infer(1, length=1))
    [longer] = [r for r in relatives(empty) if F.ZERO_LENGTH not in features_of(r)]
    assert [int(step.lengths[0]) for step in longer.infers] == [1, 2]


def test_one_empty_axis_is_filled_without_the_other():
    plain = case_of([layer(Cell.GRU)], infer(1))
    both = edits.map_shapes(plain, lambda _: (0, 0, 1))
    for filled, left in itertools.permutations([F.ZERO_TIME, F.ZERO_BATCH]):
        assert features_of(switch_off(both, filled)) & {filled, left} == {left}


def test_two_lanes_that_find_one_bug_store_it_once(tmp_path):
    assert stored(tmp_path, entry_of(), entry_of(id="again")) == [True, False]


@pytest.mark.parametrize("order", [1, -1])
def test_a_crash_that_needs_one_feature_more_is_another_bug(tmp_path, order):
    narrower = entry_of(id="narrower", case=CLIPPED_GRU, features=closure([F.GRU, F.CLIP]))
    assert stored(tmp_path, *[entry_of(), narrower][::order]) == [True, True]
    assert len(load_corpus([tmp_path]).entries) == 2


def test_a_relative_that_can_stand_in_makes_no_second_bug(tmp_path):
    entries = (entry_of(case=c, features=closure([F.CLIP])) for c in (CLIPPED_GRU, CLIPPED_RNN))
    assert stored(tmp_path, *entries) == [True, False]


def test_an_error_is_known_by_its_words_together_with_its_trigger(tmp_path):
    known = raising("bad status", CLIPPED_RNN, F.CLIP)
    within = raising("bad status", CLIPPED_GRU, F.CLIP, F.GRU)
    outside = raising("bad status", entry_of().case, F.GRU)
    reworded = raising("bad statue", CLIPPED_RNN, F.CLIP)
    assert stored(tmp_path, known, within, outside, reworded) == [True, False, True, True]
    assert len({entry.id for entry in load_corpus([tmp_path]).entries.values()}) == 3


def test_a_bug_that_needs_a_converter_is_not_one_that_does_not(tmp_path):
    direct, converted = entry_of(), entry_of(id="converted", via="tflite")
    assert stored(tmp_path / "a", direct, converted) == [True, False]
    assert stored(tmp_path / "b", converted, direct) == [True, True]


def test_two_diagnoses_under_one_trigger_are_two_entries(tmp_path):
    names = ["halves_swapped", "directions_swapped", ""] * 2
    entries = (wrong_entry(diagnosis=Diagnosis(n, n, 3) if n else None) for n in names)
    assert stored(tmp_path, *entries) == [True, True, True, False, False, False]


@pytest.mark.parametrize(("options", "is_second"), [([], False), ([F.UNROLL], True)])
def test_a_clamp_is_one_bug_however_the_cell_gets_large(tmp_path, options, is_second):
    def clamping(case):
        diagnosis = Diagnosis("cell_clipped_10", "", 3)
        return wrong_entry(case=case, features=features_of(case), diagnosis=diagnosis)

    biased = layer(Cell.LSTM, forward=ones(Cell.LSTM, bias=np.ones((2, 4, 1))))
    by_length = case_of([biased], infer(*[1] * 12), options=options)
    by_value = case_of([layer(Cell.LSTM, initial_c=np.full((1, 1, 1), 50.0))], infer(1))
    assert stored(tmp_path, clamping(by_length), clamping(by_value)) == [True, is_second]


def test_one_bug_on_several_routes_is_one_entry_that_lists_them(tmp_path):
    findings = Findings(tmp_path)
    findings.add(entry_of())
    findings.add(entry_of(route="onnx/polygraphy-onnxrt"))
    hit = Match("0123abcd", Basis.PRESUMED)
    findings.count_hit(hit, "torch/onnx-dynamo/onnxruntime", Verdict.CRASH, {})
    [entry] = load_corpus([tmp_path]).entries.values()
    assert len(entry.routes) == 3 and set(entry.routes.values()) == {Verdict.CRASH}


def test_shrinking_that_runs_out_of_time_again_loses_nothing(tmp_path):
    asked = {"onnx/onnxruntime": Verdict.CRASH, "torch": Verdict.AGREE}
    findings, bare = Findings(tmp_path), entry_of(shrunk=False, status=Status.NEW)
    path = findings.add(attrs.evolve(bare, routes=asked))[0].path
    before = path.read_text()
    findings.finish(bare.id, bare)
    assert path.read_text() == before
    finished = findings.finish(bare.id, attrs.evolve(bare, shrunk=True)).entry
    assert finished.shrunk and finished.routes["torch"] is Verdict.AGREE


def test_an_entry_that_ran_out_of_time_is_finished_by_one_that_predicts_it(tmp_path):
    unfinished = raising("bad status", CLIPPED_GRU, *features_of(CLIPPED_GRU))
    Findings(tmp_path).add(attrs.evolve(unfinished, shrunk=False, note="seen in CI"))
    later = Findings(tmp_path)
    assert later.signatures == []
    assert not later.add(attrs.evolve(raising("bad status", CLIPPED_RNN, F.CLIP), stage="onnx"))[1]
    [entry] = load_corpus([tmp_path]).entries.values()
    assert (entry.id, entry.note, entry.shrunk) == (unfinished.id, "seen in CI", True)
    assert entry.features == closure([F.CLIP]) and not later.hit[0].new


def test_a_finding_that_seqfuzzs_own_corpus_has_gets_its_texts(tmp_path):
    _, bundled = find_entry("320f5f6e", BUNDLED)
    bare = attrs.evolve(bundled, status=Status.NEW, note="", spec="", upstream="")
    finding, _ = Findings(tmp_path).add(attrs.evolve(bare, title=bare.signature.title))
    [entry] = load_corpus([tmp_path]).entries.values()
    assert (finding.new, finding.bundled.id, entry.status) == (True, bundled.id, Status.NEW)
    assert (entry.title, entry.upstream) == (bundled.title, bundled.upstream)
    assert bundled.note in entry.note and Findings(tmp_path).add(wrong_entry())[0].bundled is None


@pytest.mark.parametrize("shrunk_at_once", [True, False])
def test_two_forms_of_a_bug_in_seqfuzzs_own_corpus_are_one_finding(tmp_path, shrunk_at_once):
    def found(identifier):
        return attrs.evolve(find_entry(identifier, BUNDLED)[1], status=Status.NEW, duplicate_of="")

    first, second, unrelated = map(found, ["602c5231", "7fa92d32", "3311294c"])
    findings = Findings(tmp_path)
    findings.add(first)
    assert findings.add(attrs.evolve(second, shrunk=shrunk_at_once))[1] is not shrunk_at_once
    if not shrunk_at_once:
        findings.finish(second.id, second)
    assert findings.add(unrelated)[1]
    assert {f.entry.id: f.hits for f in findings.hit} == {first.id: 2, unrelated.id: 1}
    kept = find_entry(second.id, tmp_path)[1]
    assert (kept.status, kept.duplicate_of) == (Status.DUPLICATE, first.id)
