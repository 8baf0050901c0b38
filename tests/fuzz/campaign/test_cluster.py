"""A real Dask scheduler and workers, on 127.0.0.1."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from seqfuzz.fuzz.campaign.checkpoint import read_checkpoint
from seqfuzz.fuzz.store.corpus import load_corpus
from tests.support import (
    ROOT,
    SEQFUZZ,
    SMALL,
    SOUND_ON_ORT,
    alive,
    campaign,
    folders,
    in_process,
    planted,
    seqfuzz,
    wait_until,
)

pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
ON_ORT = ["--routes=onnx/onnxruntime", SOUND_ON_ORT, SMALL, "--with=gru", "--seed=3"]
LOCAL = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
PLUGIN = """
import onnxruntime
NAME = "mine"
FORMAT = "onnx"
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}
UNSUPPORTED = {"float64": "it has no such kernel"}
class Session:
    def __init__(self, path, device):
        self.loaded = onnxruntime.InferenceSession(path)
    def infer(self, feeds):
        names = [output.name for output in self.loaded.get_outputs()]
        return dict(zip(names, self.loaded.run(names, feeds)))
"""


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        contact = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={contact}")
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]

    def _start(self, *arguments, **environment):
        log = self._stack.enter_context((self._folder / "dask.log").open("a"))
        command = [sys.executable, "-m", "dask", *arguments, *LOCAL]
        process = subprocess.Popen(
            command, cwd=self._folder, stdout=log, stderr=log, env=os.environ | environment
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def add(self, name, **environment):
        flags = [f"--name={name}", "--nthreads=1", "--no-nanny"]
        worker = self._start("worker", self.address, *flags, **environment)
        registered = self.log().count("Registered to")
        wait_until(lambda: self.log().count("Registered to") > registered)
        return worker

    def log(self):
        return (self._folder / "dask.log").read_text()

    def run(self, *arguments):
        flags = ["--json", f"--scheduler={self.address}", *folders(self._folder), *arguments]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*SEQFUZZ, "run", *map(str, flags)], **streams)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path)


def ended(process):
    out, err = process.communicate(timeout=200)
    assert out and "Traceback" not in err, err
    return process.returncode, json.loads(out)


def started_by(worker):
    return psutil.Process(worker.pid).children(recursive=True)


def jobs_in(folder):
    path = folder / "run/tasks.jsonl"
    return sorted(path.read_text().splitlines()) if path.exists() else []


@pytest.mark.long
def test_a_cluster_that_loses_one_worker_and_gains_another_finds_what_one_machine_does(
    tmp_path, cluster
):
    arguments = [*ON_ORT, "--cases=350", "--python", planted(tmp_path, "wrong")]
    first, second = cluster.add("first"), cluster.add("second")
    process = cluster.run(*arguments)
    wait_until(lambda: len(jobs_in(tmp_path)) > 100)
    family = started_by(first)
    first.kill()
    cluster.add("third")
    code, summary = ended(process)

    _, local = campaign(tmp_path / "local", *arguments)
    assert all(summary[key] == local[key] for key in ("cases", "routes", "pairs", "harness_faults"))
    assert jobs_in(tmp_path) == jobs_in(tmp_path / "local")
    [finding], [expected] = summary["findings"], local["findings"]
    assert (code, finding["id"], finding["hits"]) == (1, expected["id"], expected["hits"])
    assert len(load_corpus([tmp_path / "corpus"]).entries) == 1
    assert {"second", "third"} <= set(summary["machines"])
    assert any(notice.startswith("first has left") for notice in summary["notices"])
    assert summary["cpu_seconds"] > sum(summary["cpu_split"].values()) / 2
    wait_until(lambda: not alive(family) and not started_by(second))


@pytest.mark.long
def test_a_failure_waits_for_a_machine_of_its_kind(tmp_path, cluster):
    # The other worker has another release of ONNX, by its metadata, and is free of the fault.
    (record := tmp_path / "other/onnx-0.1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: onnx\nVersion: 0.1\n")
    faulty = {"PYTHONPATH": f"{ROOT / 'tests/planted'}:{ROOT}", "PLANT": "hang"}
    first = cluster.add("first", **faulty)
    process = cluster.run(*ON_ORT, "--with=bidirectional", "--cases=1", "--timeout=0.5s")
    wait_until(lambda: (tmp_path / "run/failures").exists())
    first.kill()
    other = cluster.add("other", PYTHONPATH=f"{record.parent}:{ROOT}")
    wait_until(lambda: len(started_by(other)) > 1)
    cluster.add("twin", **faulty)
    code, summary = ended(process)
    [entry] = load_corpus([tmp_path / "corpus"]).entries.values()
    assert (code, entry.machine, entry.shrunk, summary["unconfirmed"]) == (1, "twin", True, [])
    assert summary["machines"] == {"first": 1} and summary["findings"][0]["machine"] == "twin"


@pytest.mark.long
def test_each_worker_gets_the_routes_that_it_can_run(tmp_path, cluster):
    for name, module in (("ort", "openvino"), ("vino", "onnxruntime")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sitecustomize.py").write_text(
            f"import sys; sys.modules[{module!r}] = None"
        )
        cluster.add(name, PYTHONPATH=f"{tmp_path / name}:{ROOT}")
    plain = "--without=padding,dynamic_axes,misuse,mixed,metamorphic,stateful,clip,feedforward"
    _, summary = ended(cluster.run(*ON_ORT, "--routes=openvino", plain, "--cases=7"))
    assert summary["machines"] == {"ort": 4, "vino": 3} and not summary["left_out"]
    on_gpu = cluster.run(*ON_ORT, "--device=GPU", "--out", tmp_path / "on-gpu")
    assert "no worker can take part" in on_gpu.communicate()[1] and on_gpu.returncode == 2


def test_the_users_plugin_travels_to_the_workers(tmp_path, cluster):
    cluster.add("only")
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)
    _, summary = ended(cluster.run("--plugin", plugin, *ON_ORT[1:], "--cases=3"))
    assert (summary["cases"], list(summary["routes"])) == (3, ["onnx/mine"])


def test_a_worker_with_another_seqfuzz_is_refused(tmp_path, cluster):
    for package in ("fuzz", "oracles", "strategies"):
        shutil.copytree(ROOT / package, tmp_path / "old/seqfuzz" / package)
    (tmp_path / "old/seqfuzz/__init__.py").write_text("__version__ = '0.0.1'")
    cluster.add("stale", PYTHONPATH=str(tmp_path / "old"))
    process = cluster.run(*ON_ORT)
    err = process.communicate(timeout=60)[1]
    assert process.returncode == 2 and "stale  it has seqfuzz 0.0.1" in err


@pytest.mark.long
def test_an_interrupted_run_on_a_cluster_is_resumed_there(tmp_path, cluster):
    cluster.add("only")
    process = cluster.run(*ON_ORT, "--cases=300")
    wait_until(lambda: len(jobs_in(tmp_path)) > 20)
    process.terminate()
    assert ended(process)[1]["interrupted"] and read_checkpoint(tmp_path / "run").tally.cases < 300
    done = seqfuzz("run", "--json", "--resume", tmp_path / "run")
    assert json.loads(done.stdout)["machines"] == {"only": 300}


@pytest.mark.long
def test_a_scheduler_that_dies_fails_the_run(tmp_path, cluster):
    cluster.add("only")
    process = cluster.run(*ON_ORT, "--duration=1h")
    wait_until(lambda: len(jobs_in(tmp_path)) > 20)
    cluster.scheduler.kill()
    code, summary = ended(process)
    assert code == 3 and "no machine is left" in summary["harness_faults"][0]
    assert summary["cases"] == read_checkpoint(tmp_path / "run").tally.cases > 0


def test_a_scheduler_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("seqfuzz.fuzz.campaign.cluster.remote_pool.CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = in_process("run", *folders(tmp_path), f"--scheduler={address}")
        insecure = seqfuzz(
            "run", *folders(tmp_path), f"--scheduler={address.replace('tcp', 'tls')}"
        )
    assert done.returncode == 2 and f"cannot reach the scheduler {address}" in done.stderr
    assert insecure.returncode == 2 and "TLS" in insecure.stderr
    assert "takes an address" in in_process("run", "--scheduler=127.0.0.1").stderr
