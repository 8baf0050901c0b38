"""What a campaign does about a GPU's failures and costs. A plugin stands in for the card."""

import json
import math
import types

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.campaign.scheduling import allowance
from seqfuzz.fuzz.campaign.scheduling.allowance import Allowance
from seqfuzz.fuzz.errors import BadInput
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.findings.known import KnownBugs
from seqfuzz.fuzz.installation import emulator
from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.fuzz.store.entry import Hardware, Status
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.fuzz.store.lies_in import LiesIn, by_experiment, by_symptom
from seqfuzz.fuzz.store.signature import Signature, Symptom
from seqfuzz.oracles.availability import find_gpus
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import root_cause
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Outcome, Verdict, Wrong
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent
from seqfuzz.strategies.data.script import Infer, Query, Reset, ResetAll, Set
from seqfuzz.strategies.data.validate import is_valid
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.editing.edits import with_other_inputs, with_script
from seqfuzz.strategies.features import F
from seqfuzz.strategies.rules.table import closure
from tests.support import (
    ROOT,
    campaign,
    case_of,
    entry_of,
    folders,
    in_process,
    infer,
    layer,
    ones,
    planted,
    seqfuzz,
    store,
    wrong_entry,
)

PLAIN, CLIPPED = (case_of([layer(Cell.LSTM, clip=clip)], infer(1)) for clip in (None, 1.0))


def mock_card(on_gpu="", on_cpu=""):
    """ONNX Runtime's CPU provider as a GPU, with code that plants a fault on either device."""

    def open_session(builder, device):
        fault = on_gpu if device is Device.GPU else on_cpu
        return f"session = Session(on_cpu(model, 1))\ntext = model.SerializeToString()\n{fault}"

    real = ROUTES["onnx/onnxruntime"].runtime
    stage = attrs.evolve(real.stage, limits=())
    runtime = attrs.evolve(real, stage=stage, open=open_session, reopen=None, needs_cuda=False)
    return Target(attrs.evolve(ROUTES["onnx/onnxruntime"], runtime=runtime), Device.GPU)


def known(words, *features, gpu_only=False):
    symptom = Symptom.of(Outcome(Verdict.ERROR, message=f"OSError: {words}"))
    return Signature("onnxruntime", symptom, closure(features), gpu_only)


def attributed(runner, where, case, bugs):
    investigator = Investigator(runner, where, "a card", [], bugs, lambda: False)
    return investigator.attribute(Failure(case, runner.check(case, where)))


def test_an_error_that_sticks_to_its_process_does_not_fail_the_next_case(runner):
    where = mock_card(
        "import sys\nif b'clip' in text: sys.poisoned = True\n"
        "if hasattr(sys, 'poisoned'): raise OSError('an illegal memory access')"
    )
    verdicts = [runner.check(case, where).verdict for case in (PLAIN, CLIPPED, PLAIN)]
    assert verdicts == [Verdict.AGREE, Verdict.ERROR, Verdict.AGREE]


@pytest.mark.parametrize("fault", ["", "raise OSError('no kernel image')"])
def test_a_card_that_a_cuda_build_has_no_kernels_for_is_left_out(runner, installation, fault):
    route = mock_card(fault).route
    runtime = attrs.evolve(route.runtime, needs_cuda=True, find_gpu="'a card'")
    with_driver = attrs.evolve(installation, has_cuda_driver=True)
    [gpu] = find_gpus([attrs.evolve(route, runtime=runtime)], with_driver, runner).values()
    assert (gpu.name, "no kernel image" in gpu.why_not) == (
        (None, True) if fault else ("a card", False)
    )


def test_a_failure_that_the_cpu_shares_is_its_known_bug_whatever_the_gpus_words(runner):
    where = mock_card(*(f"if b'clip' in text: raise OSError('{w}')" for w in ("card", "core")))
    assert attributed(runner, where, CLIPPED, {"cpu": known("core", F.CLIP)}).id == "cpu"


def test_a_gpus_own_failure_does_not_hide_behind_a_cpu_bug_in_the_same_case(runner):
    where = mock_card("raise OSError('card')", "if b'clip' in text: raise OSError('core')")
    found = attributed(runner, where, CLIPPED, {"cpu": known("core", F.CLIP)})
    assert (found.outcome.message, found.case.model.of_kind(Recurrent)[0].clip) == (
        "OSError: card",
        None,
    )


def test_a_known_error_needs_no_run_on_the_cpu(runner):
    where = mock_card("raise OSError('card')", "raise AssertionError")  # That is a harness fault.
    assert attributed(runner, where, PLAIN, {"gpu": known("card", gpu_only=True)}).id == "gpu"


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("openvino@GPU.1", Device.GPU),
        ("openvino@NPU", Device.OTHER),
        ("openvino@AVX2", Device.CPU),
        ("onnx/onnxruntime@CUDA", Device.GPU),
        ("onnx/onnxruntime@CoreML", Device.OTHER),
        ("onnx/polygraphy@trt", Device.GPU),
    ],
)
def test_a_route_that_names_its_device_runs_there_whatever_is_asked(name, device):
    where = Target(route_named(name))
    assert where.device is device
    assert device is not Device.GPU or where.on_cpu.route.name in ROUTES.keys() - {where.route.name}


@pytest.mark.parametrize(
    ("vendor", "expected"), [("0x8086", "a card"), ("0x10de", "does not support a card")]
)
def test_openvino_takes_only_intels_cards(runner, target, vendor, expected):
    code = f"""
import numpy, types
told = {{"FULL_DEVICE_NAME": "a card", "DEVICE_ARCHITECTURE": "GPU: vendor={vendor} arch=v12"}}
core = types.SimpleNamespace(available_devices=["CPU", "GPU"], get_property=lambda _, k: told[k])
ov = types.SimpleNamespace(Core=lambda: core)
seen = {{"name": numpy.array(find_gpu())}}"""
    execution = runner.ask(target("openvino"), code)
    assert (execution.message or str(execution.results[0]["name"])).endswith(expected)


def test_a_provider_that_cannot_load_the_model_is_not_retried_on_the_cpu(runner, target):
    code = """
import numpy
real, tries = ort.InferenceSession._create_inference_session, []
def failing(self, *arguments):
    tries.append(arguments)
    self._fallback_providers = ["CPUExecutionProvider"]
    raise RuntimeError("out of memory")
ort.InferenceSession._create_inference_session = failing
try:
    Proven(b"model", ort.SessionOptions(), "CUDAExecutionProvider", ["CPUExecutionProvider"])
except RuntimeError:
    seen = {"tries": numpy.array(len(tries))}
finally:
    ort.InferenceSession._create_inference_session = real"""
    assert runner.ask(target("onnx/onnxruntime"), code).results[0]["tries"] == 1


@pytest.mark.parametrize(
    ("on_cpu", "left"),
    [
        ([("Shape", "float", "int64"), ("Gather", "int64", "int64")], []),
        ([("ConstantOfShape", "int64", "float"), ("LSTM", "float", "float")], ["LSTM"]),
        ([("Add", "int32", "int32")], ["Add"]),
    ],
)
def test_only_computing_nodes_have_to_be_on_the_provider(runner, target, tmp_path, on_cpu, left):
    def event(provider, operator, takes, gives):
        sides = {"input_type_shape": [{takes: [1]}], "output_type_shape": [{gives: [1]}]}
        return {"args": {"provider": provider, "op_name": operator, **sides}}

    events = [event("card", "Mul", "float", "float"), *(event("CPU", *node) for node in on_cpu)]
    (profile := tmp_path / "profile").write_text(json.dumps(events))
    code = f"import numpy\nseen = {{'left': numpy.array(computed_elsewhere('{profile}', 'card'))}}"
    assert runner.ask(target("onnx/onnxruntime"), code).results[0]["left"].tolist() == left


def test_one_limit_is_one_symptom_whichever_cell_and_function_meet_it():
    stage = ROUTES["onnx/onnxruntime-webgpu"].runtime.stage
    place = "/src/webgpu/rnn/{}.cc:28 std::string webgpu::Fn(const std::string&)"
    messages = (
        f"EPFail: 11 : EP_FAIL : {place.format('gru')} Unsupported GRU activation for it: Elu",
        f"Other: while running. {place.format('lstm')} Unsupported LSTM activation for it: Affine",
    )
    first, second = (Outcome(Verdict.ERROR, message=root_cause(m, stage)) for m in messages)
    assert Symptom.of(first) == Symptom.of(second)


def test_the_cause_of_an_error_is_not_the_end_of_its_dump():
    message = "RuntimeError: Exception from a.cpp:1:\n[GPU] No layout \n{\n\tshape=[1];\n}, 0\n\n"
    assert root_cause(message, ROUTES["openvino"].runtime.stage) == "RuntimeError: [GPU] No layout"


def test_only_a_state_that_nothing_has_written_since_its_reset_is_left_unread(runner, target):
    x, blocks = Infer(np.ones(1)), [Memory(Topology.ACCUMULATE)] * 2
    steps = (Query(), x, Query(), Reset("m1"), Query(), ResetAll(), Set("m0", np.ones(1)), Query())
    case = case_of(blocks, *steps, options=[F.STATEFUL])
    seen = runner.observe(case, target("openvino"))
    assert seen.outcome.verdict is Verdict.AGREE
    assert [sorted(seen.results[i]) for i in (0, 2, 4, 7)] == [[], ["m0", "m1"], ["m0"], ["m0"]]
    assert not any(write_program(case, ROUTES["onnx/openvino"], Device.CPU)[0].undefined)


@pytest.mark.gpu
@pytest.mark.parametrize("option", [F.STREAMING, F.STATEFUL])
def test_a_bug_of_later_sessions_is_known_however_it_shows(runner, target, option):
    gpu, known = target("openvino", Device.GPU), {}
    for entry in load_corpus([ROOT / "corpus"]).entries.values():
        known[entry.id] = entry.signature
    options = {F.DYNAMIC_TIME, F.STATEFUL, option}
    case = case_of([layer(Cell.RNN)], infer(2), infer(1), options=options)
    outcome = runner.check_fresh(case, gpu, [] if option is F.STREAMING else [case])
    assert outcome.verdict is Verdict.MISMATCH
    investigator = Investigator(runner, gpu, None, [], known, lambda: False)
    assert known[
        investigator.attribute(Failure(case, outcome, runner.history(gpu))).id
    ].needs_used_model


def test_a_bug_of_later_sessions_does_not_explain_a_failure_of_the_first():
    wrong = Outcome(Verdict.MISMATCH, Wrong.VALUES)
    first = Signature("openvino", Symptom.of(wrong), closure([F.CLIP]), gpu_only=True)
    later = attrs.evolve(first, needs_used_model=True)
    failure = Failure(CLIPPED, wrong, (PLAIN,))
    known = KnownBugs.on(Target(ROUTES["openvino"], Device.GPU), {"later": later})
    assert (known.suspects(failure), known.suspects(failure.as_second_run())) == ([], ["later"])
    assert later.id != first.id


def test_other_inputs_keep_a_case_valid():
    source = CaseSource(ROUTES["openvino"].scope(Device.GPU, frozenset(), frozenset()))
    cases = [source.draw(str(key)) for key in range(200)]
    assert any(case.model.vocabulary for case in cases)
    assert all(is_valid(with_other_inputs(case)) for case in cases)


@pytest.mark.parametrize("name", ["openvino", "torch/onnx-torchscript/openvino"])
def test_most_further_scripts_need_no_compiling(name):
    route = ROUTES[name]
    source = CaseSource(route.scope(Device.GPU, frozenset(), frozenset({F.COMPILED_MODEL})))
    follows = []
    for key in map(str, range(30)):
        first = write_program(case := source.draw(key), route, Device.GPU)[0]
        for other in source.other_scripts(key, case, 3):
            follows.append(write_program(other, route, Device.GPU)[0].can_follow(first))
    assert sum(follows) >= 0.8 * 90


@pytest.mark.parametrize("name", ["openvino", "torch/onnx-torchscript/onnxruntime-webgpu"])
def test_a_case_from_the_corpus_gets_further_scripts_even_if_it_never_infers(name):
    source = CaseSource(ROUTES[name].scope(Device.GPU, frozenset(), frozenset()))
    case = with_script(case_of([layer(Cell.LSTM)], infer(1), options=[F.STATEFUL]), [Query()])
    assert [bool(other.infers) for other in source.other_scripts("", case, 2)] == [True, True]


def test_where_a_fault_lies():
    wrong = Outcome(Verdict.MISMATCH, Wrong.VALUES, 1)
    case = case_of([layer(Cell.RNN)], infer(1), infer(2), options=[F.STATEFUL])
    assert by_experiment(case, wrong, lambda alone: len(alone.script) == 1) is LiesIn.STATE
    assert by_experiment(case, wrong, lambda alone: alone.infers[0].x.max() < 2) is LiesIn.KERNEL
    assert by_symptom(Outcome(Verdict.MISMATCH, Wrong.SHAPE)) is LiesIn.SHAPES
    assert by_symptom(Outcome(Verdict.ERROR, message="no layout")) is LiesIn.COMPILING
    assert by_symptom(Outcome(Verdict.ERROR, message="CL_OUT_OF_RESOURCES")) is LiesIn.KERNEL
    assert by_symptom(Outcome(Verdict.CRASH)) is LiesIn.KERNEL


@pytest.mark.parametrize("lanes", [1, 2, 16])
def test_endless_shrinking_gets_its_share_and_some_of_it_late(monkeypatch, lanes):
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(allowance, "time", clock)
    hour, ends, starts = Allowance(3600), {}, []
    for now in range(4200):
        for lane in map(str, range(lanes)):
            if ends.get(lane, math.inf) <= now:
                hour.end(lane)
                del ends[lane]
            if lane not in ends and now < 3600 and (seconds := hour.offer(now, lanes)):
                hour.begin(lane, seconds := min(int(seconds), 200))
                ends[lane] = now + seconds
                starts.append(now)
    assert 0.27 <= hour.spent / 3600 / lanes <= 0.3
    assert max(starts) > 1800


def test_the_next_campaign_finishes_an_entry_that_it_does_not_draw(tmp_path):
    large = case_of([layer(Cell.LSTM), layer(Cell.GRU, backward=ones(Cell.GRU))], infer(1, 2, 3))
    entry = wrong_entry(case=large, shrunk=False, status=Status.NEW)
    store(tmp_path / "corpus", attrs.evolve(entry, title=entry.signature.short_title))
    python = planted(tmp_path, "wrong")
    campaign(
        tmp_path,
        f"--python={python}",
        "--routes=onnx/onnxruntime",
        "--cases=1",
        "--with=delay",
        "--without=recurrent",
    )
    [finished] = load_corpus([tmp_path / "corpus"]).entries.values()
    assert (finished.id, finished.shrunk, len(finished.case.model.blocks)) == (entry.id, True, 1)
    assert "bidirectional GRU" in finished.title


def test_require_does_not_ask_a_cpu_runner_for_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQFUZZ_ENVIRONMENTS", str(tmp_path / "none"))
    hardware = Hardware("x86_64", "", gpu="a card")
    on_card = wrong_entry(route="torch", device=Device.GPU, gpu_only=True, hardware=hardware)
    store(tmp_path / "corpus", entry_of(status=Status.FIXED), on_card)
    done = seqfuzz("replay", tmp_path / "corpus", "--require", "--json")
    results = {entry["id"]: entry for entry in json.loads(done.stdout)["entries"]}
    if results[on_card.id]["gpu"]:
        pytest.skip("this machine has a GPU")
    assert (done.returncode, results[on_card.id]["result"]) == (0, "skipped")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--emulate"], "add --device GPU"),
        (["--emulate", "--device=GPU"], "seqfuzz env create emulated"),
        (["--routes=onnx/onnxruntime-webgpu"], "give --device GPU"),
    ],
)
def test_a_campaign_that_lacks_its_device_says_how_to_get_it(tmp_path, monkeypatch, flags, said):
    monkeypatch.setenv("SEQFUZZ_ENVIRONMENTS", str(tmp_path / "none"))
    done = in_process("run", *flags, *folders(tmp_path))
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_the_set_up_names_the_tools_that_a_machine_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match=r"cc and ld cannot be found|need Linux on x86_64"):
        emulator.require_tools()
