"""`make gpu-check`. Its measurements take any target, so here the CPU stands in for the card."""

import json
import subprocess
import sys
import time
import zipfile

import attrs
import numpy as np
import pytest

from benchmarks.gpu_check import budgets, commands, tf32
from benchmarks.gpu_check.cases import SCALES, plain_case
from benchmarks.gpu_check.part import Result
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.reference.budget import Effort, Expectation
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.recurrent import Cell
from seqfuzz.strategies.data.validate import validate
from tests.support import ROOT

ORT = ROUTES["onnx/onnxruntime"]


def with_results(expression):
    """ONNX Runtime, with each result `v` replaced. Its program has a switch like JAX's."""
    opening = f"""
def default_matmul_precision(name):
    return name
precision = default_matmul_precision("highest")
session = Session(on_cpu(model, 1))
real = session.infer
session.infer = lambda feeds: {{n: {expression} for n, v in real(feeds).items()}}"""
    return Target(attrs.evolve(ORT, runtime=attrs.evolve(ORT.runtime, open=lambda *_: opening)))


@pytest.mark.parametrize("dtype", SCALES)
@pytest.mark.parametrize("cell", [Cell.LSTM, Cell.GRU])
def test_the_plain_layers_can_be_judged_in_each_type(cell, dtype):
    validate(case := plain_case(cell, dtype, ORT))
    assert Expectation(case, frozenset()).budgets(Effort.CONFIRM)


def test_budgets_are_measured_for_each_type_that_a_route_takes(runner, target):
    part = budgets.measure_budgets([target(ORT.name)], runner, end=0)
    usages = part.data["routes"][ORT.name]
    assert part.result is Result.PASSED
    assert all(0 < usages[dtype]["shares"]["lstm"] < 1 for dtype in ("float32", "float16"))
    assert usages["bfloat16"]["unsupported"]


def test_a_plain_layer_beyond_its_budget_fails_the_check(runner):
    part = budgets.measure_budgets([with_results("v * v.dtype.type(1.001)")], runner, end=0)
    assert part.result is Result.FAILED
    assert "lstm" in part.data["routes"][ORT.name]["float32"]["beyond"]


def test_tf32_keeps_ten_bits():
    rounded = tf32.to_tf32(np.array([1 + 2**-10, 1 + 2**-12, 2.0**100]))
    assert rounded.tolist() == [1 + 2**-10, 1, 2.0**100]


@pytest.mark.parametrize(
    "route",
    [r for r in ROUTES.values() if r.runtime.needs_cuda and not r.cpu_only and not r.converters],
    ids=lambda route: route.name,
)
def test_each_cuda_program_has_a_switch_for_tf32(route):
    program, _ = write_program(plain_case(Cell.LSTM, DType.FLOAT32, route), route, Device.GPU)
    assert [*map(tf32.switched_on, program.segments)] != program.segments


@pytest.mark.parametrize(
    ("with_tf32", "way", "result"),
    [
        ("v.astype('float16').astype('float32')", tf32.Way.SWITCHED, Result.PASSED),
        ("np.nextafter(v, 1)", tf32.Way.SWITCHED, Result.FAILED),
        ("v", tf32.Way.ROUNDED_INSTEAD, Result.PASSED),
    ],
)
def test_tf32_is_tried_and_the_way_is_told(runner, with_tf32, way, result):
    part = tf32.try_tf32([with_results(f'v if precision == "highest" else {with_tf32}')], runner)
    assert (part.result, part.data["routes"][ORT.name]["way"]) == (result, way)


def test_without_cuda_tf32_is_simulated(runner, target):
    part = tf32.try_tf32([target("openvino")], runner)
    assert (part.result, part.data["routes"]["openvino"]["way"]) == (
        Result.PASSED,
        tf32.Way.ROUNDED,
    )


@pytest.mark.parametrize(
    ("bodies", "result"),
    [
        (["pass", "pytest.skip()"], Result.PASSED),
        (["pytest.skip()"], Result.NOT_RUN),
        (["pass", "assert False"], Result.FAILED),
        (["pass", "raise KeyboardInterrupt"], Result.INCOMPLETE),
    ],
)
def test_skipped_or_unfinished_tests_do_not_count_as_passed(tmp_path, bodies, result):
    tests = (f"def test_{index}(): {body}" for index, body in enumerate(bodies))
    (file := tmp_path / "test_some.py").write_text("\n".join(["import pytest", *tests]))
    arguments = [
        "pytest",
        f"--rootdir={tmp_path}",
        str(file),
        f"--junitxml={tmp_path / 'tests.xml'}",
    ]
    command = commands.Command(arguments, tmp_path / "tests")
    part = commands.finish_tests(command, tmp_path, time.monotonic() + 120)
    assert part.result is result
    assert len(part.data["passed"]) == bodies.count("pass")


def test_a_command_is_stopped_when_its_time_is_up(tmp_path):
    command = commands.Command(["timeit", "-n1", "import time; time.sleep(600)"], tmp_path / "log")
    assert command.finish(time.monotonic() + 0.5) != 0


def test_without_a_gpu_it_exits_2_and_the_file_says_why(gpus, tmp_path):
    if any(gpu.name for gpu in gpus.values()):
        pytest.skip("this machine has a GPU")
    command = [sys.executable, "-m", "benchmarks.gpu_check", f"--out={tmp_path / 'sent.zip'}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert (done.returncode, "EMULATE=1" in done.stderr) == (2, True)
    report = json.loads(zipfile.ZipFile(tmp_path / "sent.zip").read("report.json"))
    devices, *others = report["parts"].values()
    assert (report["format"], report["emulated"], devices["result"]) == (1, False, "failed")
    assert devices["details"]["left_out"]["openvino"]
    assert {part["result"] for part in others} == {"not run"}
