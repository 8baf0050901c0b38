"""Builders write strings, which mypy cannot see into."""

import ast
import os
import subprocess
import sys

import numpy as np
import pytest

from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.process import worker
from seqfuzz.oracles.program import write_program
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.strategies.blocks.attention import Attention
from seqfuzz.strategies.blocks.embedding import Embedding
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights
from seqfuzz.strategies.data.script import Query, Reset, ResetAll, Set, Trim
from seqfuzz.strategies.data.traits import features_of
from seqfuzz.strategies.drawing.keyed import CaseSource
from seqfuzz.strategies.editing.switch_off import switch_off
from seqfuzz.strategies.features import F, ordered
from tests.support import ROOT, case_of, infer, layer


def text_of(case, name, device=Device.CPU):
    return "\n".join(write_program(case, ROUTES[name], device)[0].segments) + "\n"


# One route for each builder. The other stages are typed files, with a line or two of glue.
@pytest.mark.parametrize("name", {r.builder: n for n, r in reversed(ROUTES.items())}.values())
def test_the_program_matches_its_golden_file(name):
    """After a deliberate change, run this with UPDATE_GOLDEN=1 and read the diff."""

    def lstm(width):
        side = Weights(np.ones((4, 1, width)), np.ones((4, 1, 1)), np.ones((2, 4, 1)))
        return Recurrent(Cell.LSTM, side, side)

    script = [
        infer(1, 2, length=1),
        Query(),
        Set("c1", np.ones((2, 1, 1))),
        Reset("h0"),
        ResetAll(),
    ]
    case = case_of([lstm(1), lstm(2)], *script, options=[F.STATEFUL, F.DYNAMIC_TIME])
    if F.ATTENTION in ROUTES[name].needs:
        blocks = [Embedding(np.ones((2, 1))), Attention(*np.ones((3, 1, 8, 1)))]
        case = case_of(blocks, infer(1, 1), Trim(1), infer(1, 1), ResetAll(), options=[F.STATEFUL])
    for limit in ROUTES[name].limits(Device.CPU):
        if limit.features <= features_of(case):
            case = switch_off(case, ordered(limit.features)[-1])
    text = text_of(case, name)
    golden = ROOT / "tests/golden" / f"{name.replace('/', '-')}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(text)
    assert text == golden.read_text()


@pytest.mark.parametrize("device", Device)
@pytest.mark.parametrize("name", ROUTES)
def test_programs_keep_to_python_3_8_and_never_import_seqfuzz(name, device):
    source = CaseSource(ROUTES[name].scope(device, frozenset(), frozenset()))
    for key in range(6):
        text = text_of(source.draw(str(key)), name, device)
        tree = ast.parse(text, feature_version=(3, 8))
        assert not any(getattr(node, "annotation", None) for node in ast.walk(tree))
        assert "seqfuzz" not in text


def test_a_program_has_no_helper_that_it_does_not_call():
    text = text_of(case_of([layer(Cell.RNN)], infer(1)), "openvino")
    defined = {n.name for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef)}
    assert defined == {"on_cpu", "__init__", "infer"}


@pytest.mark.parametrize("name", ["onnx/onnxruntime", "onnx/openvino"])
def test_onnx_graphs_pass_the_checker(runner, target, name):
    where = target(name)
    source = CaseSource(where.route.scope(Device.CPU, frozenset(), frozenset({F.EMPTY})))
    for key in range(100):
        program, _ = write_program(source.draw(str(key)), where.route, Device.CPU)
        checking = "import onnx; onnx.checker.check_model(model, full_check=True)"
        execution = runner.worker(where).run([program.segments[0], checking], program.arrays)
        assert execution.failed is None, execution.message


@pytest.mark.parametrize(
    ("code", "failed"),
    [
        ("undefined_name", "harness"),
        ("import numpy; numpy.zeros(3).reshape(2)", "harness"),
        ("assert False, 'not on the GPU'", "harness"),
        ("raise NotImplementedError('no kernel')", "unsupported"),
        ("import onnxruntime; onnxruntime.InferenceSession(b'nonsense')", "error"),
        ("import os; os._exit(0)", "crash"),
        ("print('noise' * 100000)", None),
    ],
)
def test_a_worker_tells_our_mistakes_from_the_runtimes(runner, target, code, failed):
    assert runner.worker(target("onnx/onnxruntime")).run([code], {}).failed == failed


def test_workers_have_telemetry_off_and_no_seqfuzz(runner, target):
    for name, variable in [
        ("onnx/onnxruntime", "ORT_DISABLE_TELEMETRY"),
        ("openvino", "OPENVINO_TELEMETRY_OPTOUT"),
    ]:
        code = f"import os, sys; assert os.environ['{variable}'] and 'seqfuzz' not in sys.modules"
        assert runner.worker(target(name)).run([code], {}).failed is None


def test_a_zygote_that_was_killed_is_replaced(runner, target):
    where, sharing = target("onnx/openvino"), target("onnx/low-latency/openvino")
    assert runner.worker(sharing).zygote is runner.worker(where).zygote
    assert runner.worker(sharing).run(["pass"], {}).failed is None
    dying = "import os, time; os.kill(os.getppid(), 9); time.sleep(5); os._exit(1)"
    assert runner.worker(where).run([dying], {}).failed == "crash"
    assert runner.check(case_of([layer(Cell.RNN)], infer(1)), where).verdict == "agree"
    runner.keep_only([where])


def test_the_worker_keeps_to_python_3_8():
    with open(worker.__file__) as file:
        assert ast.parse(file.read(), feature_version=(3, 8)).body


def test_the_coordinator_imports_no_runtime():
    code = "import sys, seqfuzz.fuzz.cli.running, seqfuzz.fuzz.cli.replaying; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {module for route in ROUTES.values() for module in route.packages} & set(loaded)
