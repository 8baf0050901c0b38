"""The real ONNX Runtime is handed another model than the one that it is judged on."""

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.findings.diagnose import contradicts, diagnose
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.store.corpus import BUNDLED, find_entry, load_entry
from seqfuzz.fuzz.store.entry import Diagnosis, Status
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.compare import compare
from seqfuzz.oracles.diagnosis.explain import explanations
from seqfuzz.oracles.diagnosis.trace import trace_of
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent
from seqfuzz.strategies.data.script import Mistake, Misuse, ResetAll, Set
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.editing import edits
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import closure
from tests.support import (
    case_of,
    in_process,
    infer,
    layer,
    ones,
    planted,
    store,
    summing,
    wrong_entry,
)

ON_ORT = Target(ROUTES["onnx/onnxruntime"])
PEEPING = case_of([layer(Cell.LSTM, forward=ones(Cell.LSTM, peepholes=np.ones((3, 1))))], infer(1))


@pytest.fixture
def misreading(runner):
    def make(edit=lambda case: case, spoil=lambda values: values):
        def observe(case):
            seen = runner.observe(edit(case), ON_ORT)
            results = [{name: spoil(v) for name, v in step.items()} for step in seen.results]
            return attrs.evolve(
                seen, case=case, results=results, outcome=compare(case, results, seen.present)
            )

        return observe

    return make


def test_an_ignored_feature_is_named(misreading):
    observe = misreading(lambda case: switch_off(case, F.PEEPHOLES))
    found = diagnose(observe(PEEPING), observe)
    assert found.finding == "The output equals the model without its peepholes."
    assert found.fresh_inputs >= 3


def test_a_coincidence_on_the_stored_values_is_not_reported(misreading):
    def less_one(side):
        return attrs.evolve(side, peepholes=side.peepholes - 1)

    observe = misreading(
        lambda c: edits.map_blocks(c, Recurrent, lambda r: r.map_directions(less_one))
    )
    assert "ignores_peepholes" in [m.name for m in explanations(observe(PEEPING))]
    assert diagnose(observe(PEEPING), observe) is None


@pytest.mark.parametrize(
    ("feature", "name"), [(F.INITIAL_STATE, "ignores_initial_state"), (F.PAST, "state_never_read")]
)
def test_other_ways_to_a_state_tell_how_much_of_it_is_ignored(misreading, feature, name):
    def edit(case):
        bare = switch_off(case, F.INITIAL_STATE)
        if feature is F.INITIAL_STATE:
            return bare
        if F.SET not in features_of(case):
            return attrs.evolve(bare, options=frozenset())
        return attrs.evolve(
            bare, script=tuple(ResetAll() if isinstance(s, Set) else s for s in bare.script)
        )

    observe = misreading(edit)
    case = case_of([layer(Cell.RNN, initial_h=np.ones((1, 1, 1)))], infer(1))
    assert diagnose(observe(case), observe).name == name


def test_lower_precision_is_named(misreading):
    observe = misreading(spoil=lambda values: values.astype(np.float16).astype(np.float32))
    assert diagnose(observe(PEEPING), observe).name == "output_in_float16"


def test_the_trace_shows_the_time_step_at_which_it_goes_wrong(misreading):
    observe = misreading(spoil=lambda values: np.minimum(values, 4))
    trace = trace_of(observe(case_of([summing()], infer(1, 2, 4), options=[F.DYNAMIC_TIME])))
    assert trace[:, :3].tolist() == [[0, 0, 0], [0, 1, 0], [0, 2, 3], [0, -1, 3]]
    assert (trace[:, 3] < 1e-4).all()


def test_the_command_stores_the_diagnosis_and_other_routes_verdicts(tmp_path):
    path, python = store(tmp_path / "corpus", wrong_entry()), planted(tmp_path, "wrong")
    unplanted = in_process("diagnose", path)
    assert unplanted.returncode == 3 and "does not fail here" in unplanted.stdout
    done = in_process("diagnose", path, "--python", python, "--routes=onnx/reference")
    entry = load_entry(path)
    assert "times 1.5" in done.stdout and entry.diagnosis.name == "output_scaled"
    assert entry.routes["onnx/reference"] is Verdict.AGREE and len(entry.trace) == 2


def test_the_command_diagnoses_a_fault_on_top_of_a_known_one(target, tmp_path):
    target("flatbuffer/litert")
    known, both = (find_entry(name, BUNDLED)[1] for name in ("d6b506d6", "6f7e0ddb"))
    store(tmp_path, known)
    path = store(tmp_path, attrs.evolve(both, diagnosis=None))
    assert in_process("diagnose", path, "--corpus", tmp_path).returncode == 0
    assert load_entry(path).diagnosis.name == "candidate_for_cell+zero_input_skipped"


def diagnosed(name, *features, **changes):
    wanted = {"features": closure(features)} if features else {}
    return wrong_entry(diagnosis=Diagnosis(name, name, 3), status=Status.NEW, **wanted, **changes)


def test_a_failure_with_a_known_trigger_and_other_values_is_not_put_down_to_it(tmp_path):
    case = wrong_entry().case
    with Runner(WorkerSettings(str(planted(tmp_path, "wrong")))) as runner:
        failure = Failure(case, runner.check(case, ON_ORT))

        def attributed(name):
            known = {"known": diagnosed(name).signature}
            return Investigator(runner, ON_ORT, None, [], known, lambda: False).attribute(failure)

        assert attributed("output_scaled").id == "known"
        assert isinstance(attributed("halves_swapped"), Failure)


def test_a_mistake_that_may_have_run_as_an_inference_contradicts_nothing():
    entry, bug = wrong_entry(), diagnosed("update_gate_inverted").signature
    case = attrs.evolve(entry.case, script=(Misuse(Mistake.WRONG_DTYPE), *entry.case.script))
    assert contradicts(bug, entry.case, entry.failure, ROUTES["onnx/openvino"])
    assert not contradicts(bug, case, entry.failure, ROUTES["onnx/openvino"])


def test_a_write_into_the_callers_array_is_one_bug_whatever_the_model(runner, target):
    where, options = target("openvino"), [F.STATEFUL, F.DYNAMIC_BATCH, F.FRESH_RESET]
    copying = case_of([layer(Cell.RNN, clip=0.25)], infer(1), options=options)
    assert not runner.overwrites_an_argument(copying, where)
    sharing = edits.with_options(copying, copying.options | {F.SHARED_INPUTS})
    known = {"f1136436": find_entry("f1136436", BUNDLED)[1].signature}
    investigator = Investigator(runner, where, None, [where.route], known, lambda: False)
    _, studied = investigator.study(Failure(sharing, runner.check_fresh(sharing, where)))
    assert studied.values.diagnosis.name == "argument_overwritten" and F.CLIP in studied.needed
    assert studied.known_as().id == "f1136436"
