"""One bug is one entry, and two bugs are two."""

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.findings.ledger import Findings
from seqfuzz.fuzz.failure import Failure
from seqfuzz.fuzz.findings.attribute import attribute, attribute_aftermath, attribute_inconsistency
from seqfuzz.fuzz.signature import Signature, Symptom, scrub, trigger_of
from seqfuzz.fuzz.store import load_corpus
from seqfuzz.oracles.differential import root_cause
from seqfuzz.oracles.routes import ROUTES
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.features import F, closure
from seqfuzz.strategies.layers import Cell
from seqfuzz.strategies.relatives import relatives
from seqfuzz.strategies.traits import features_of
from tests.support import case_of, entry_of, infer, layer

WRONG = Outcome(Verdict.MISMATCH, Wrong.VALUES)
BOTH = case_of([layer(Cell.LSTM, clip=1.0, input_forget=True)], infer(1, 2, length=1))
KNOWN = {"clip": Signature("openvino", Symptom.of(WRONG), closure([F.CLIP, F.RAGGED]))}


def runtime_with(*bugs):
    return lambda c: Failure(c, WRONG) if any(bug <= features_of(c) for bug in bugs) else None


def test_a_failure_that_needs_a_known_trigger_is_that_bug():
    assert attribute(Failure(BOTH, WRONG), KNOWN, runtime_with({F.CLIP, F.RAGGED})) == "clip"


@pytest.mark.parametrize("second", [{F.INPUT_FORGET}, {F.CLIP, F.INPUT_FORGET}])
def test_a_known_bug_does_not_hide_a_second_one_in_the_same_case(second):
    left = attribute(Failure(BOTH, WRONG), KNOWN, runtime_with({F.CLIP, F.RAGGED}, second))
    assert second <= features_of(left.case) and not {F.CLIP, F.RAGGED} <= features_of(left.case)


def test_another_symptom_is_another_bug():
    crash = Failure(BOTH, Outcome(Verdict.CRASH))
    assert attribute(crash, KNOWN, runtime_with()) is crash


def test_a_bug_that_corrupts_memory_may_be_declared_to_crash_too():
    known = {"clip": attrs.evolve(KNOWN["clip"], also=frozenset({Verdict.CRASH}))}
    assert attribute(Failure(BOTH, Outcome(Verdict.CRASH)), known, runtime_with()) == "clip"
    assert attribute(Failure(BOTH, Outcome(Verdict.TIMEOUT)), known, runtime_with()) != "clip"


@pytest.mark.parametrize("verdict", [Verdict.CRASH, Verdict.ERROR])
def test_a_known_errors_other_ending_needs_its_trigger(verdict):
    raises = Symptom.of(Outcome(Verdict.ERROR, message="bad rank"))
    signature = attrs.evolve(KNOWN["clip"], symptom=raises, also=frozenset({verdict}))
    known, other = {"clip": signature}, Failure(BOTH, Outcome(verdict, message="out of range"))
    assert attribute(other, known, runtime_with()) == "clip"
    assert attribute(other, known, runtime_with({F.LSTM})) != "clip"
    elsewhere = Signature(signature.stage, other.symptom, closure([F.LSTM]))
    assert not signature.covers(elsewhere)


def test_an_error_belongs_to_a_known_wrong_shape_only_if_it_goes_with_the_trigger():
    shape = Symptom.of(Outcome(Verdict.MISMATCH, Wrong.SHAPE))
    known = {"clip": attrs.evolve(KNOWN["clip"], symptom=shape)}
    error = Failure(BOTH, Outcome(Verdict.ERROR, message="rank 4, not 3"))
    assert attribute(error, known, runtime_with()) == "clip"
    assert attribute(error, known, runtime_with({F.LSTM})) != "clip"


def test_a_state_that_is_kept_wrongly_may_have_the_wrong_length_if_it_grows():
    values = Signature("openvino", Symptom.of(WRONG), closure([F.SET]))
    shape = Symptom.of(Outcome(Verdict.MISMATCH, Wrong.SHAPE))
    cache, cell = (Signature("openvino", shape, closure([F.SET, f])) for f in (F.GROW, F.GRU))
    assert values.covers(cache) and not values.covers(cell)
    assert not attrs.evolve(values, trigger=cache.trigger).covers(cache)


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


def test_nearly_the_same_words_are_one_bug_if_one_trigger_holds_the_other():
    def raising(axis, *features):
        message = f"the shape of the output does not match the real one along the axis {axis}"
        outcome = Outcome(Verdict.ERROR, message=message)
        return Signature("torch", Symptom.of(outcome), closure(features))

    known = raising("dense", F.CLIP, F.RAGGED)
    assert known.covers(raising("sparse", F.CLIP))
    assert known.covers(raising("sparse", F.CLIP, F.RAGGED, F.FLOAT16))
    assert not known.covers(raising("sparse", F.CLIP, F.FLOAT16))


def test_a_long_error_is_cut_at_one_place_whatever_the_sizes():
    stage = ROUTES["torch"].runtime.stage
    small, large = (root_cause(f"Error: size {n}, " + "and so on " * 99, stage) for n in (1, 1000))
    assert len(small) < 500 and scrub(small) == scrub(large)


def test_an_error_is_the_same_in_a_tracers_own_exception():
    plain, wrapped, other = (
        Symptom.of(Outcome(Verdict.ERROR, message=text))
        for text in ("IndexError: out of range", "StagingError: out of range", "IndexError: no")
    )
    assert plain == wrapped != other


def test_two_errors_are_one_bug_if_only_tracing_tells_their_triggers_apart():
    def raising(message, *features):
        symptom = Symptom.of(Outcome(Verdict.ERROR, message=message))
        return Signature("keras", symptom, closure([F.GROUPED_HEADS, *features]))

    assert raising("bad axis").covers(raising("dimensions differ", F.XLA))
    assert not raising("bad axis").covers(raising("dimensions differ", F.FLOAT16))


def test_sizes_name_a_bug_only_when_nothing_else_does():
    assert trigger_of(closure([F.PEEPHOLES, F.WIDE, F.FLOAT32])) == closure([F.PEEPHOLES])
    assert trigger_of(closure([F.LSTM, F.WIDE, F.FLOAT32])) == closure([F.LSTM, F.WIDE])


def test_an_empty_axis_names_a_bug_whichever_option_led_to_it():
    assert trigger_of(closure([F.GRU, F.ZERO_INPUT, F.CLIP])) == closure([F.GRU, F.ZERO_INPUT])


def test_two_lanes_that_find_one_bug_store_it_once(tmp_path):
    findings = Findings(tmp_path, tmp_path)
    assert findings.add(entry_of())[1]
    assert not findings.add(entry_of(id="narrower", features=closure([F.GRU, F.CLIP])))[1]
    assert findings.add(entry_of(id="other", features=closure([F.LSTM])))[1]
    assert sorted(finding.hits for finding in findings.hit) == [1, 2]
    assert len(load_corpus([tmp_path]).entries) == 2


def test_one_bug_on_several_routes_is_one_entry_that_lists_them(tmp_path):
    findings = Findings(tmp_path, tmp_path)
    findings.add(entry_of())
    findings.add(entry_of(route="onnx/polygraphy-onnxrt"))
    findings.count_hit("0123abcd", "torch/onnx-dynamo/onnxruntime", Verdict.CRASH, {})
    [entry] = load_corpus([tmp_path]).entries.values()
    assert len(entry.routes) == 3 and set(entry.routes.values()) == {Verdict.CRASH}


def test_an_entry_that_ran_out_of_time_is_finished_by_a_later_campaign(tmp_path):
    Findings(tmp_path, tmp_path).add(
        entry_of(shrunk=False, features=features_of(BOTH), note="seen in CI")
    )
    later = Findings(tmp_path, tmp_path)
    assert later.signatures == []
    assert not later.add(entry_of(id="another", stage="onnx", features=closure([F.CLIP])))[1]
    [entry] = load_corpus([tmp_path]).entries.values()
    assert (entry.id, entry.note, entry.shrunk) == ("0123abcd", "seen in CI", True)
    assert entry.features == closure([F.CLIP]) and not later.hit[0].new


def test_a_broader_entry_replaces_this_campaigns_narrower_one_but_no_older_one(tmp_path):
    corpus, merged = tmp_path / "corpus", tmp_path / "merged"
    corpus.mkdir()
    Findings(corpus, merged).add(entry_of(id="older", features=closure([F.GRU, F.BIAS])))
    findings = Findings(corpus, merged)
    findings.add(entry_of(id="narrower", features=closure([F.GRU, F.CLIP])))
    broader, _ = findings.add(entry_of())
    findings.count_hit("narrower", "onnx/onnxruntime", Verdict.CRASH, {})
    assert (findings.hit, broader.hits, broader.absorbed) == ([broader], 3, ["narrower"])
    assert {e.id for e in load_corpus([corpus]).entries.values()} == {"older", "0123abcd"}
    assert [e.id for e in load_corpus([merged]).entries.values()] == ["narrower"]


def test_a_converters_error_is_known_again_where_a_dynamic_axis_puts_it_off():
    def raising(stage, message, *features, via=""):
        symptom = Symptom(Verdict.ERROR, None, message)
        return Signature(stage, symptom, closure({F.DILATED, *features}), via=via)

    known = raising("ov-convert", "shapes are not compatible")
    late = raising("openvino", "channels must match", F.DYNAMIC_TIME, via="ov-convert")
    assert known.covers(late)
    assert not known.covers(attrs.evolve(late, via=""))
    assert not known.covers(attrs.evolve(late, trigger=known.trigger))
    assert not known.covers(attrs.evolve(late, trigger=late.trigger | {F.FLOAT16}))


def test_wrong_values_are_known_again_where_only_a_second_run_shows_them():
    def failing(wrong, *features):
        return Signature("openvino", Symptom(Verdict.MISMATCH, wrong, ""), closure(features))

    known = failing(Wrong.VALUES, F.DELAY)
    assert known.covers(failing(Wrong.INCONSISTENT, F.DELAY, F.INTERLEAVED))
    assert not known.covers(failing(Wrong.INCONSISTENT, F.DELAY, F.INTERLEAVED, F.FLOAT16))


def test_an_inconsistency_is_a_known_bug_that_the_values_hid_from_the_first_run():
    twice = attrs.evolve(BOTH, options=frozenset({F.NAN_PADDING}))
    failure = Failure(twice, Outcome(Verdict.MISMATCH, Wrong.INCONSISTENT))

    def runtime(wrong_values, inconsistent):
        def run(case):
            if F.NAN_PADDING not in case.options:
                return runtime_with(*wrong_values)(case)
            return attrs.evolve(failure, case=case) if inconsistent <= features_of(case) else None

        return run

    bug = {F.CLIP, F.RAGGED}
    assert attribute_inconsistency(failure, KNOWN, runtime([bug], bug)) == "clip"
    assert attribute_inconsistency(failure, KNOWN, runtime([], bug)) is failure
    second = attribute_inconsistency(failure, KNOWN, runtime([bug], {F.INPUT_FORGET}))
    assert second.symptom == failure.symptom and F.CLIP not in features_of(second.case)


def test_an_error_belongs_to_a_known_inconsistency_only_if_it_needs_the_second_run():
    inconsistent = Symptom(Verdict.MISMATCH, Wrong.INCONSISTENT, "")
    known = {"twice": Signature("openvino", inconsistent, closure([F.CLIP, F.INTERLEAVED]))}
    twice = attrs.evolve(BOTH, options=frozenset({F.INTERLEAVED}))
    error = Failure(twice, Outcome(Verdict.ERROR, message="bad lengths"))
    assert attribute(error, known, runtime_with({F.CLIP, F.INTERLEAVED})) == "twice"
    assert attribute(error, known, runtime_with({F.CLIP})) != "twice"


def test_a_crash_after_a_known_corruption_in_an_earlier_case_is_that_bug():
    victim = case_of([layer(Cell.GRU)], infer(1, 2))
    crash = Failure(victim, Outcome(Verdict.CRASH), (victim, BOTH))
    corrupts = {"clip": attrs.evolve(KNOWN["clip"], also=frozenset({Verdict.CRASH}))}

    def after(*bug):
        return lambda failure: any({*bug} <= features_of(case) for case in failure.history)

    assert attribute_aftermath(crash, corrupts, after(F.CLIP, F.RAGGED)) == "clip"
    assert attribute_aftermath(crash, corrupts, after(F.CLIP, F.INPUT_FORGET)) is None
    assert attribute_aftermath(crash, KNOWN, after(F.CLIP, F.RAGGED)) is None


def test_a_converters_bad_output_is_known_in_any_runtimes_words():
    def raising(message, *features, during="", stage="onnx-dynamo"):
        return entry_of(
            failure=Outcome(Verdict.ERROR, message=message, during=during),
            features=closure([F.CLIP, *features]),
            stage=stage,
            route="torch/onnx-dynamo/onnxruntime",
        )

    known, reworded = raising("bad reshape").signature, raising("patterns conflict", F.RAGGED)
    failure = Failure(BOTH, reworded.failure)
    assert known.covers(reworded.signature)
    assert attribute(failure, {"clip": known}, runtime_with()) == "clip"
    assert attribute(failure, {"clip": known}, runtime_with({F.LSTM})) != "clip"
    # What a stage says of its own work does tell its bugs apart.
    assert not known.covers(raising("cannot trace", F.RAGGED, during="onnx-dynamo").signature)
    assert not raising("cannot trace", during="onnx-dynamo").signature.covers(reworded.signature)
    own = raising("bad reshape", stage="onnxruntime").signature
    assert not own.covers(raising("patterns conflict", F.RAGGED, stage="onnxruntime").signature)
