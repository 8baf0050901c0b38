"""The software GPUs: that they compute rightly, and that nothing takes them for hardware."""

import json
import subprocess
import sys

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.fuzz.store.entry import Kind
from seqfuzz.oracles.availability import find_gpus
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.process import emulation
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.memory import Memory, Topology
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.script import Infer, Query, Reset
from seqfuzz.strategies.features import F
from tests.support import ROOT, SEQFUZZ, campaign, case_of, infer, interpreter, layer, ones, seqfuzz

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

RUNTIMES = ("openvino", "onnx/onnxruntime-webgpu", "unrolled/litert")
GPU_ONLY = [e for e in load_corpus([ROOT / "corpus"]).entries.values() if e.hardware.emulated]


@pytest.fixture(autouse=True)
def _only_emulated(emulated):
    if not emulated:
        pytest.skip("it is about the emulated GPUs: give --emulate")


def test_each_runtime_names_its_device_as_emulated(gpus):
    assert all(gpus[name].name.startswith("emulated: ") for name in RUNTIMES)
    assert "cannot be emulated" in gpus["torch"].why_not


def test_software_drivers_in_the_users_environment_are_no_gpu(
    settings, installation, monkeypatch, tmp_path
):
    variables = emulation.in_scratch(emulation.variables(settings.emulator), str(tmp_path))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with Runner(settings) as runner:
        found = find_gpus([ROUTES[name] for name in RUNTIMES], installation, runner)
    assert [gpu.name for gpu in found.values()] == [None] * 3
    assert "emulated: PoCL" in found["openvino"].why_not


def test_a_broken_emulator_is_no_gpu_either(settings, installation, tmp_path):
    with Runner(attrs.evolve(settings, emulator=tmp_path)) as runner:
        found = find_gpus([ROUTES[name] for name in RUNTIMES], installation, runner, emulated=True)
    assert [gpu.name for gpu in found.values()] == [None] * 3


@pytest.mark.parametrize("shape", [(2, 4, 1), (8, 8, 8), (3, 16, 4)], ids=str)
def test_a_transpose_through_local_memory_is_right(runner, target, shape):
    where = target("openvino", Device.GPU)
    code = f"""
import numpy as np, openvino as ov, openvino.opset13 as ops
x = np.arange({np.prod(shape)}, dtype="f").reshape(1, *{shape})
given = ops.parameter(x.shape, np.float32)
model = ov.Model([ops.transpose(given, [0, 2, 1, 3])], [given])
compiled = on_gpu(model, {{"INFERENCE_PRECISION_HINT": "f32"}})
seen = {{"right": compiled(x)[0] == x.transpose(0, 2, 1, 3)}}"""
    execution = runner.ask(where, code)
    assert execution.results[0]["right"].all(), execution.message


def test_no_kernel_runs_ahead_of_a_barrier(runner, target):
    case = case_of([layer(Cell.RNN, backward=ones(Cell.RNN))], infer(1))
    where = target("openvino", Device.GPU)
    assert {runner.check_fresh(case, where).verdict for _ in range(4)} == {Verdict.AGREE}


def test_a_loop_with_a_barrier_on_later_turns_is_compiled_rightly(runner, target):
    weights = Weights(np.ones((4, 1, 5)), np.ones((4, 1, 1)))
    case = case_of([Recurrent(Cell.LSTM, weights)], Infer(np.ones((2, 1, 5))))
    assert runner.check(case, target("openvino", Device.GPU)).verdict is Verdict.AGREE


def test_wrong_values_of_a_kernel_that_needs_subgroups_are_not_judged(runner, target):
    random = np.random.default_rng(0)
    weights = DType.FLOAT32.round(random.uniform(-1, 1, (3, 1, 8, 8)))
    steps = [Infer(DType.FLOAT32.round(random.uniform(-1, 1, (4, 1, 8)))) for _ in range(5)]
    case = case_of([Attention(*weights)], *steps, options=[F.STATEFUL, F.GROUP_QUERY])
    outcome = runner.check(case, target("onnx/openvino", Device.GPU))
    assert (outcome.verdict, outcome.message) == (Verdict.INCONCLUSIVE, emulation.DOUBT)


def test_a_state_that_keeps_its_values_after_a_reset_is_no_finding(runner, target):
    step = Infer(np.ones(3))
    script = (step, Reset("m0"), Query(), step, Query())
    case = case_of([Memory(Topology.ACCUMULATE)], *script, options=[F.STATEFUL])
    seen = runner.observe(case, target("openvino", Device.GPU))
    assert seen.outcome.verdict is Verdict.AGREE
    assert (seen.results[2], seen.results[4]["m0"].tolist()) == ({}, [1, 1, 1])


@pytest.mark.parametrize("name", [*RUNTIMES, "torch/onnx-torchscript/openvino"])
def test_a_second_script_runs_on_the_compiled_model_from_its_initial_state(runner, target, name):
    where = target(name, Device.GPU)
    first, second = (
        case_of([layer(Cell.LSTM)], infer(1), infer(x), options=[F.STATEFUL]) for x in (2, 3)
    )
    assert runner.check_fresh(first, where).verdict is Verdict.AGREE
    marking = ["on_gpu = on_webgpu = None\nmodel = None"]  # Compiling again would now fail.
    assert not runner.worker(where).run(marking, {}, lasting=True, continues=True).failed
    assert runner.check(second, where).verdict is Verdict.AGREE
    probing = ['seen = {"kept": np.array(model is None)}']
    assert runner.worker(where).run(probing, {}, lasting=True, continues=True).results[0]["kept"]
    runner.restart(where)


def test_a_route_that_names_its_gpu_records_that_device(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\nos.environ['OPENVINO_TELEMETRY_OPTOUT'] = '1'\nimport openvino as ov\n"
        "real = ov.Core.compile_model\n"
        "def planted(core, model, device, config):\n"
        "    if device != 'CPU':\n        raise RuntimeError('planted')\n"
        "    return real(core, model, device, config)\n"
        "ov.Core.compile_model = planted\n"
    )
    python = interpreter(tmp_path / "python", PYTHONPATH=tmp_path)
    _, summary = campaign(
        *(tmp_path, "--device=GPU", "--emulate", "--routes=openvino@GPU.0", f"--python={python}"),
        *("--cases=1", "--duration=6s", "--seed=1", "--with=accumulate", "--without=empty"),
    )
    [entry] = load_corpus([tmp_path / "corpus"]).entries.values()
    assert (entry.device, entry.gpu_only, entry.hardware.emulated) == (Device.GPU, True, True)
    assert summary["findings"][0]["gpu"] == summary["gpus"]["openvino@GPU.0"] == entry.hardware.gpu
    assert "emulated: PoCL" in (tmp_path / "run/report.html").read_text()


def test_a_finding_says_that_it_was_emulated_and_its_reproducer_does_not_depend_on_it(tmp_path):
    entry = next(
        e for e in GPU_ONLY if e.route == "onnx/onnxruntime-webgpu" and e.kind is Kind.VALUES
    )
    for command in ("show", "repro", "draft"):
        assert "emulated: llvmpipe" in " ".join(seqfuzz(command, entry.id).stdout.split())
    assert json.loads(seqfuzz("show", entry.id, "--json").stdout)["emulated"]
    script = seqfuzz("repro", entry.id).stdout
    assert not any(name in script for name in emulation.variables(tmp_path))
    (tmp_path / "repro.py").write_text(script)
    command = [*SEQFUZZ, "env", "emulate", sys.executable, tmp_path / "repro.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (done.returncode, "AssertionError" in done.stderr) == (1, True)
