import contextlib
import json
import os
import pty
import signal
import subprocess

import psutil
import pytest

from seqfuzz.fuzz.store.corpus import load_corpus
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.verdict import Verdict
from tests.support import (
    ROOT,
    SEQFUZZ,
    SMALL,
    SOUND_ON_ORT,
    alive,
    campaign,
    folders,
    interpreter,
    planted,
    seqfuzz,
    wait_until,
)

[ON_ORT] = ROOT.glob("corpus/onnxruntime/*709e13bf.json")
CLEAN = ["--routes=onnx/onnxruntime", SOUND_ON_ORT]


@contextlib.contextmanager
def running(folder, *arguments, **streams):
    command = [*SEQFUZZ, "run", *CLEAN, *folders(folder), "--duration=1h", *map(str, arguments)]
    streams = streams or {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_the_same_seed_gives_the_same_run_with_any_number_of_workers(tmp_path):
    def run(name, *arguments):
        python = planted(tmp_path, "wrong")
        flags = [*CLEAN, SMALL, "--with=gru", "--cases=60", "--python", python, *arguments]
        summary = campaign(tmp_path / name, *flags)[1]
        failures = sorted((tmp_path / name / "run/failures").glob("*.json"))
        return summary["routes"], min(failures, key=lambda p: int(p.name.split("-")[1])).read_text()

    first = run("a", "--seed=5", "--workers=1")
    assert run("b", "--seed=5", "--workers=3") == first
    assert run("c", "--seed=6", "--workers=1") != first


def test_the_summary_has_its_documented_keys_and_a_case_runs_on_other_routes(tmp_path):
    arguments = [
        "--routes=openvino,onnx/openvino",
        "--with=gru",
        "--without=padding,empty,activations,dynamic_axes,misuse,mixed,looped,metamorphic",
        "--without=inferred_size,memory",
    ]
    code, summary = campaign(tmp_path, *arguments, "--cases=8", "--seed=1")
    assert (code, summary["format"], summary["seed"], summary["cases"]) == (0, 1, 1, 8)
    assert list(summary["routes"]) == ["openvino", "onnx/openvino"]
    for counts in summary["routes"].values():
        assert list(counts) == list(Verdict) and sum(counts.values()) == 8
    assert min(summary["cpu_split"][part] for part in ("draw", "runtime", "import")) > 0
    assert sum(summary["cpu_split"].values()) <= summary["cpu_seconds"] + 0.2
    assert json.loads((tmp_path / "run/run.json").read_text()) == summary


def test_the_deadline_ends_a_campaign_whose_worker_hangs(tmp_path):
    hanging = ["--with=gru,bidirectional", "--python", planted(tmp_path, "hang"), "--timeout=1h"]
    code, summary = campaign(
        tmp_path, *CLEAN, *hanging, "--without=mixed", "--seed=1", "--duration=3"
    )
    assert (code, summary["cases"]) == (3, 0)


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
@pytest.mark.long
def test_an_interrupt_ends_it_with_a_summary(tmp_path, number):
    with running(tmp_path, "--seed=3", "--python", planted(tmp_path, "wrong")) as process:
        wait_until(lambda: list(tmp_path.glob("corpus/*/*.json")))
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, number)
        out, err = process.communicate(timeout=120)
    assert process.returncode == 1 and "Traceback" not in err and "\x1b" not in out + err
    for part in ("Interrupted after", "seed 3", "onnx/onnxruntime", "1 new finding", "triage"):
        assert part in out
    assert "Interrupted after" in (tmp_path / "run/report.html").read_text()
    wait_until(lambda: not alive(family))


def test_kill_9_keeps_the_findings_and_leaves_no_worker(tmp_path):
    hanging = ["--python", planted(tmp_path, "hang"), "--timeout=0.3s", "--with=gru,bidirectional"]
    with running(tmp_path, "--seed=3", "--workers=2", *hanging) as process:
        wait_until(lambda: list(tmp_path.glob("corpus/*/*.json")))
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(family) >= 4
    wait_until(lambda: not alive(family))
    corpus = load_corpus([tmp_path / "corpus"])
    assert len(corpus.entries) == 1 and not corpus.damaged
    assert not list(tmp_path.glob("corpus/**/*.tmp"))
    assert all(json.loads(path.read_text())["format"] == 1 for path in tmp_path.rglob("*.json"))


def test_a_terminal_gets_a_live_table(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    shown = bytearray()
    with running(tmp_path, stdout=theirs, stderr=theirs):
        wait_until(lambda: shown.extend(os.read(ours, 65536)) or shown.count(b"inconclusive") > 2)
    assert b"of 1:00:00" in shown and b"\x1b[" in shown


@pytest.fixture
def hiding(tmp_path):
    """Returns an interpreter in which the modules are not installed."""

    def hide(*modules):
        code = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
        (tmp_path / "sitecustomize.py").write_text(code)
        return interpreter(tmp_path / "python", PYTHONPATH=tmp_path)

    return hide


def test_missing_runtimes_are_left_out_unless_they_were_named(tmp_path, hiding):
    others = {package for route in ROUTES.values() for package in route.packages}
    python = hiding(*others - {"onnx", "onnxruntime"}, "onnx.reference", "onnxruntime.quantization")
    arguments = ["--cases=1", "--with=gru", *CLEAN[1:], "--python", python]
    code, summary = campaign(tmp_path, *arguments, "--routes=*x/onnxruntime,t*h")
    assert (code, list(summary["routes"])) == (0, ["onnx/onnxruntime"])
    assert summary["left_out"]["torch"] == "torch not installed: pip install torch"

    named = seqfuzz("run", "--routes=torch,onnx/*", "--python", python, *folders(tmp_path / "b"))
    assert named.returncode == 2 and "pip install torch" in named.stderr

    routes = json.loads(seqfuzz("routes", "--json", "--python", python).stdout)["routes"]
    assert [name for name, route in routes.items() if route["ready"]] == ["onnx/onnxruntime"]
    assert "cannot be imported" in routes["onnx/reference"]["problem"]
    assert "make legacy" in routes["caffe2"]["problem"]
    assert set(routes["onnx/onnxruntime"]["versions"]) == {"onnx", "onnxruntime"}


def test_a_runtime_that_cannot_be_imported_fails_the_run_and_the_replay(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise OSError('libonnxruntime.so is truncated')")
    python = interpreter(tmp_path / "python", PYTHONPATH=tmp_path)
    code, summary = campaign(tmp_path, *CLEAN, "--duration=1h", "--python", python)
    assert code == 3 and "truncated" in summary["harness_faults"][0]
    replay = seqfuzz("replay", ON_ORT, "--python", python)
    assert replay.returncode == 3 and "truncated" in replay.stdout


def test_a_replay_skips_what_is_missing_but_not_everything_and_not_when_required(hiding):
    python = hiding("keras")
    both = ["replay", "corpus/keras", ON_ORT, "--python", python]
    assert seqfuzz(*both).returncode == 0
    assert seqfuzz(*both, "--require").returncode == 1
    assert seqfuzz("replay", "--corpus", "corpus/keras", "--python", python).returncode == 3
