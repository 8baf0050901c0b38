"""Selecting a GPU, and proving that a result came from it. Only the marked tests need one."""

import shutil

import attrs
import numpy as np
import pytest

from seqfuzz.fuzz.campaign import plan
from seqfuzz.fuzz.findings.investigate import Investigator
from seqfuzz.fuzz.store.failure import Failure
from seqfuzz.oracles.availability import Gpu, find_gpus
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.stages.stage import CHOOSABLE, Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.script import Infer
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.features import F
from tests.support import (
    ROOT,
    campaign,
    case_of,
    folders,
    infer,
    layer,
    on_routes,
    run_altered,
    seqfuzz,
)

PLAIN = case_of([layer(Cell.LSTM)], infer(1, 2))


@pytest.fixture(scope="module")
def without_gpu(installation, runner):
    if any(gpu.name for gpu in find_gpus(list(ROUTES.values()), installation, runner).values()):
        pytest.skip("this machine has a GPU")


@pytest.mark.parametrize("command", ["run", "replay"])
def test_without_any_gpu_it_exits_2_and_says_why_for_each_route(without_gpu, tmp_path, command):
    done = seqfuzz(command, "--device", "gpu", *(folders(tmp_path) if command == "run" else []))
    assert done.returncode == 2
    _, *reasons, way_out = done.stderr.splitlines()
    assert [line.split()[0] for line in reasons] == list(ROUTES)
    assert "make fuzz DEVICE=GPU EMULATE=1" in way_out
    assert not list(tmp_path.iterdir())


def test_a_driver_alone_is_no_gpu(without_gpu, installation, runner):
    with_driver = attrs.evolve(installation, has_cuda_driver=True)
    asked = [ROUTES[name] for name in ("onnx/onnxruntime", "openvino", "torch", "keras-jax")]
    answers = find_gpus(asked, with_driver, runner)
    assert all(gpu.name is None and gpu.why_not for gpu in answers.values())
    assert "CUDA" in answers["onnx/onnxruntime"].why_not
    assert answers["openvino"].why_not == "its devices are: CPU"


@pytest.mark.parametrize(
    "name", on_routes(*(n for n, r in ROUTES.items() if not (r.cpu_only or r.converters)))
)
def test_a_gpu_program_never_falls_back_to_the_cpu(without_gpu, installation, runner, name):
    if missing := installation.missing(ROUTES[name]):
        pytest.skip(missing)
    try:
        outcome = runner.check(PLAIN, Target(ROUTES[name], Device.GPU))
    except HarnessFault as fault:
        assert "AssertionError" in str(fault)
    else:
        assert outcome.verdict is Verdict.ERROR


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("openvino", 'model, "GPU"', 'model, "CPU"'),
        ("onnx/onnxruntime", "assert name in", "assert"),
        pytest.param(
            "keras",
            'list_physical_devices("GPU")',
            'list_physical_devices("CPU")',
            marks=pytest.mark.route("keras"),
        ),
    ],
)
def test_a_silent_fall_back_is_never_judged(without_gpu, runner, target, name, old, new):
    try:
        outcome = run_altered(runner, target(name), PLAIN, Device.GPU, old, new)
    except HarnessFault as fault:
        assert "AssertionError" in str(fault)
    else:
        assert outcome.verdict in (Verdict.UNSUPPORTED, Verdict.ERROR)


def test_a_torch_result_from_another_device_is_a_harness_fault(runner, target):
    elsewhere = 'results = {n: r.to("meta") for n, r in self.model(**inputs).items()}'
    with pytest.raises(HarnessFault, match="AssertionError"):
        run_altered(
            runner, target("torch"), PLAIN, Device.CPU, "results = self.model(**inputs)", elsewhere
        )


def test_routes_without_a_gpu_are_left_out_with_the_reason(monkeypatch, tmp_path):
    answers = {"onnx/onnxruntime": Gpu("a card"), "openvino": Gpu(None, "its devices are: CPU")}
    monkeypatch.setattr(plan, "find_gpus", lambda *_: answers)
    routes = {ROUTES[name]: False for name in answers}
    made = plan.make_plan(
        plan.Request(routes=routes, seed=0, corpus=tmp_path / "a", out=tmp_path, device=Device.GPU)
    )
    assert made.routes == {ROUTES["onnx/onnxruntime"]: "a card"}
    assert made.left_out == {"openvino": "its devices are: CPU"}


def test_a_limit_of_one_device_does_not_bind_the_other():
    clipped = features_of(case_of([layer(Cell.LSTM, clip=1.0)], infer(1)))
    refusals = [ROUTES["onnx/onnxruntime"].refusal(clipped, device) for device in CHOOSABLE]
    assert refusals == [None, "the CUDA provider leaves this to the CPU"]


@pytest.mark.parametrize("faulty", [{Device.GPU}, set(CHOOSABLE)], ids=["gpu-only", "both"])
def test_a_finding_is_the_gpus_only_if_the_cpu_does_not_share_it(runner, faulty):
    def open_session(builder, device):
        fault = "\nraise RuntimeError('planted')" if device in faulty else ""
        return "session = Session(on_cpu(model, 1))" + fault

    real = ROUTES["onnx/onnxruntime"]
    route = attrs.evolve(real, runtime=attrs.evolve(real.runtime, open=open_session, reopen=None))
    where = Target(route, Device.GPU)
    investigator = Investigator(runner, where, "a card", [route], {}, lambda: False)
    entry = investigator.write_up(Failure(PLAIN, runner.check(PLAIN, where)))
    owner = (Device.CPU, None) if Device.CPU in faulty else (Device.GPU, "a card")
    assert (entry.device, entry.hardware.gpu) == owner
    assert entry.gpu_only == ("on GPU only" in entry.title) == (faulty == {Device.GPU})


@pytest.mark.gpu
def test_tf32_is_caught(runner, target):
    random = np.random.default_rng(0)

    def values(*shape):
        return DType.FLOAT32.round(random.standard_normal(shape) / 8)

    lstm = Recurrent(Cell.LSTM, Weights(values(4, 64, 64), values(4, 64, 64)))
    case, where = case_of([lstm], Infer(8 * values(4, 64, 64))), target("torch", Device.GPU)
    assert runner.check(case, where).verdict is Verdict.AGREE
    assert (
        run_altered(runner, where, case, Device.GPU, '"ieee"', '"tf32"').verdict is Verdict.MISMATCH
    )


@pytest.mark.gpu
def test_a_campaign_runs_on_every_runtime_that_has_a_gpu(gpus, emulated, tmp_path):
    if not (ready := {name for name, gpu in gpus.items() if gpu.name}):
        pytest.skip("no route has a GPU")
    direct = [name for name in ready if not ROUTES[name].converters]
    shutil.copytree(ROOT / "corpus", tmp_path / "corpus")
    code, summary = campaign(
        *(tmp_path, "--device=GPU", *["--emulate"] * emulated, f"--routes={','.join(direct)}"),
        *(f"--cases={len(direct)}", "--duration=100s", "--with=lstm", f"--without={F.EMPTY}"),
    )
    assert (code in (0, 1), summary["emulated"]) == (True, emulated)
    assert summary["gpus"] == {name: gpus[name].name for name in direct}
    assert not summary["not_reached"]
