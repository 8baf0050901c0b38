"""What a busy machine or a full GPU does to a worker is no finding."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from seqfuzz.fuzz.installation.machine import lanes_that_fit
from seqfuzz.oracles import differential
from seqfuzz.oracles.backends.named_routes import route_named
from seqfuzz.oracles.backends.routes import ROUTES
from seqfuzz.oracles.differential import Runner
from seqfuzz.oracles.errors import HarnessFault
from seqfuzz.oracles.process.pool import WorkerSettings
from seqfuzz.oracles.stages.stage import Device
from seqfuzz.oracles.stages.target import Target
from seqfuzz.oracles.verdict import Verdict
from seqfuzz.strategies.blocks.recurrent import Cell
from tests.support import case_of, infer, layer, ones, planted

ON_ORT = Target(ROUTES["onnx/onnxruntime"])
TRIGGER = case_of([layer(Cell.GRU, backward=ones(Cell.GRU))], infer(1))
COMPUTING = "import time\nend = time.process_time() + 0.15\nwhile time.process_time() < end: pass"


@pytest.fixture
def impatient():
    with Runner(WorkerSettings(timeout=0.4)) as runner:
        worker = runner.worker(ON_ORT)
        asked = worker.run(["import os, numpy\nseen = {'pid': numpy.array(os.getpid())}"], {})
        yield worker, psutil.Process(int(asked.results[0]["pid"]))


@pytest.mark.parametrize(
    "code",
    [
        COMPUTING,
        f"import subprocess, sys\nsubprocess.run([sys.executable, '-S', '-c', {COMPUTING!r}])",
    ],
    ids=["itself", "its child"],
)
def test_a_worker_that_gets_a_tenth_of_a_core_does_not_time_out(impatient, code):
    worker, process = impatient
    core = process.cpu_affinity()[:1]
    with contextlib.ExitStack() as stack:
        for _ in range(9):
            # Linux shares a core out among sessions first.
            rival = stack.enter_context(
                subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            )
            stack.callback(rival.kill)
            os.sched_setaffinity(rival.pid, core)
        process.cpu_affinity(core)
        assert worker.run([code], {}).failed is None


def test_a_worker_that_is_stopped_for_a_while_does_not_time_out(impatient):
    worker, process = impatient
    process.send_signal(signal.SIGSTOP)
    threading.Timer(1.2, process.resume).start()
    assert worker.run(["pass"], {}).failed is None


@pytest.mark.parametrize("fault", ["hang", "spin"])
def test_a_worker_that_sleeps_or_spins_for_ever_does(tmp_path, fault):
    with Runner(WorkerSettings(str(planted(tmp_path, fault)), timeout=0.3)) as runner:
        assert runner.check(TRIGGER, ON_ORT).verdict is Verdict.TIMEOUT


@pytest.fixture
def card_with(tmp_path, monkeypatch):
    def set_free_memory(mib):
        (tmp_path / "nvidia-smi").write_text(f"#!{sys.executable}\nprint('{mib} MiB')")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return set_free_memory


def test_lack_of_gpu_memory_is_a_finding_only_on_a_card_with_room(tmp_path, card_with, monkeypatch):
    monkeypatch.setattr(differential, "GPU_PAUSES", (0, 0))
    monkeypatch.setitem(ROUTES, name := "onnx/onnxruntime@CPUExecutionProvider", None)
    del ROUTES[name]
    named = Target(route_named(name))
    with Runner(WorkerSettings(str(planted(tmp_path, "gpu_full")))) as runner:
        card_with(300)
        with pytest.raises(HarnessFault, match="fewer --workers"):
            runner.check(TRIGGER, named)
        card_with(30_000)
        assert runner.check(TRIGGER, named).verdict is Verdict.ERROR


def test_a_small_card_gets_few_lanes(card_with):
    card_with(5000)
    assert lanes_that_fit(Device.GPU, cores=8) == 1 < lanes_that_fit(Device.CPU, cores=8)
