"""A night's run: stopped in each way, short of disk, and failing over and over."""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from seqfuzz.fuzz.campaign import journal
from seqfuzz.fuzz.campaign.checkpoint import read_checkpoint
from seqfuzz.fuzz.campaign.scheduling.backlog import KEPT_OF_A_KIND
from seqfuzz.fuzz.store.corpus import load_corpus
from tests import models
from tests.support import (
    ROOT,
    SEQFUZZ,
    SMALL,
    SOUND_ON_ORT,
    campaign,
    folders,
    in_process,
    interpreter,
    planted,
    seqfuzz,
    wait_until,
)

CLEAN = ["--routes=onnx/onnxruntime", SOUND_ON_ORT, SMALL, "--seed=3"]
SAME = ("cases", "routes", "pairs", "seed", "without")


@contextlib.contextmanager
def running(folder, *arguments):
    command = [*SEQFUZZ, "run", *CLEAN, *folders(folder), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def jobs_in(folder):
    path = folder / "run/tasks.jsonl"
    return sorted(path.read_text().splitlines()) if path.exists() else []


def resume(folder, *arguments):
    done = seqfuzz("run", "--json", "--resume", folder / "run", *arguments, cwd=folder)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def outline(summary):
    return [summary[key] for key in SAME], [(f["id"], f["new"]) for f in summary["findings"]]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A run that nothing stopped. It is longer than the lag of its steering."""
    folder = tmp_path_factory.mktemp("whole")
    arguments = ["--cases=170", "--with=gru", "--workers=1", "--python", planted(folder, "error")]
    code, summary = campaign(folder, *CLEAN, *arguments)
    assert code == 1
    return folder, arguments, summary


@pytest.mark.parametrize(
    "number",
    [
        *(pytest.param(n, marks=pytest.mark.slow) for n in (signal.SIGINT, signal.SIGTERM)),
        signal.SIGKILL,
    ],
)
@pytest.mark.long
def test_a_resumed_run_ends_as_if_nothing_had_stopped_it(tmp_path, whole, number):
    folder, arguments, expected = whole
    with running(tmp_path, *arguments) as process:
        wait_until(lambda: len(jobs_in(tmp_path)) > 60)
        process.send_signal(number)
        out = process.communicate(timeout=60)[0]
    assert 0 < read_checkpoint(tmp_path / "run").tally.cases < 170
    if number == signal.SIGKILL:  # As a power cut leaves a file that was not synced.
        with (tmp_path / "run/tasks.jsonl").open("ab") as file:
            file.write(bytes(100))
    else:
        assert f"run --resume {tmp_path}/run" in out
    code, summary = resume(tmp_path)
    assert (code, outline(summary), summary["interrupted"]) == (1, outline(expected), False)
    assert summary["findings"][0]["hits"] == expected["findings"][0]["hits"]
    assert jobs_in(tmp_path) == jobs_in(folder)


@pytest.mark.slow
@pytest.mark.long
def test_a_failure_that_a_kill_left_unshrunk_is_shrunk_on_resuming(tmp_path):
    python = planted(tmp_path, "hang")
    arguments = ["--cases=1", "--with=gru,bidirectional", "--python", python, "--timeout=2s"]
    with running(tmp_path, *arguments):
        wait_until(lambda: (tmp_path / "run/failures").exists())
        wait_until(lambda: read_checkpoint(tmp_path / "run").backlog.waiting)
    assert not list(tmp_path.glob("corpus/*/*"))
    (tmp_path / f"run/.{uuid.uuid4().hex}.tmp").touch()  # Killed while replacing the checkpoint.
    (tmp_path / "run/.notes.tmp").touch()
    code, summary = resume(tmp_path, "--timeout=0.2s")
    assert [path.name for path in tmp_path.rglob("*.tmp")] == [".notes.tmp"]
    [entry] = load_corpus([tmp_path / "corpus"]).entries.values()
    assert (code, summary["cases"], summary["unconfirmed"], entry.shrunk) == (1, 1, [], True)


@pytest.mark.slow
@pytest.mark.long
def test_a_duration_on_resuming_is_further_time_and_one_campaign_has_the_folder(tmp_path):
    with running(tmp_path, "--duration=1h", "--workers=1") as process:
        wait_until(lambda: len(jobs_in(tmp_path)) > 5)
        second = seqfuzz("run", "--resume", tmp_path / "run")
        process.terminate()
        process.wait()
    assert second.returncode == 2 and "another campaign is running" in second.stderr
    before = read_checkpoint(tmp_path / "run").tally
    summary = resume(tmp_path, "--duration=4")[1]
    assert summary["cases"] >= before.cases and summary["seconds"] >= before.seconds + 3.9
    assert read_checkpoint(tmp_path / "run").terms.duration == pytest.approx(before.seconds + 4)


def test_a_folder_from_elsewhere_runs_no_interpreter_that_it_names(tmp_path, whole):
    folder, arguments, expected = whole
    shutil.copytree(folder / "run", tmp_path / "run")
    refused = in_process("run", "--resume", tmp_path / "run")
    assert refused.returncode == 2 and f"--python {arguments[-1]}" in refused.stderr
    code, summary = resume(tmp_path, "--python", arguments[-1])
    assert (code, outline(summary)) == (1, outline(expected))
    assert len(load_corpus([tmp_path / "corpus"]).entries) == 1


@pytest.mark.parametrize(
    ("damage", "arguments", "message"),
    [
        (lambda run: None, ["--seed=1"], "Leave --seed out"),
        (shutil.rmtree, [], "there is no run folder"),
        (lambda run: (run / "checkpoint.npz").unlink(), [], "again with --repeat"),
        (lambda run: (run / "checkpoint.npz").write_bytes(b"PK"), [], "npz cannot be used"),
        (lambda run: (run / "drawing.json").unlink(), ["--python=x"], "json cannot be used"),
    ],
)
def test_what_cannot_be_resumed_says_why(tmp_path, whole, damage, arguments, message):
    damage(shutil.copytree(whole[0] / "run", tmp_path / "run"))
    done = in_process("run", "--resume", tmp_path / "run", *arguments)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize("command", ["run", "check", "merge", "diff"])
def test_no_command_writes_over_a_campaign(tmp_path, whole, command):
    def contents():
        return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}

    run = shutil.copytree(whole[0] / "run", tmp_path / "run")
    arguments = {
        "run": [*CLEAN, "--cases=1"],
        "check": [models.layered(tmp_path / "m.onnx"), "--cases=1"],
        "merge": [whole[0] / "run"],
        "diff": [*["--python", sys.executable] * 2, *CLEAN, "--cases=1"],
    }[command]
    before = contents()
    done = in_process(command, *arguments, *folders(tmp_path))
    assert done.returncode == 2 and f"seqfuzz run --resume {run}" in done.stderr
    assert contents() == before


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("a file system cannot be mounted")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**16))


@pytest.mark.slow
@pytest.mark.parametrize("full", ["corpus and run folder", "temporary folder"])
@pytest.mark.long
def test_a_full_disk_ends_the_run_which_goes_on_once_there_is_room(
    tmp_path, small_disk, whole, monkeypatch, full
):
    _, arguments, expected = whole
    folder = tmp_path if full == "temporary folder" else small_disk
    if full == "temporary folder":
        monkeypatch.setenv("TMPDIR", str(small_disk))
    command = [*SEQFUZZ, "run", *CLEAN, *folders(folder), *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(jobs_in(folder)) > 20)
        fill(small_disk)
        err = process.communicate(timeout=60)[1]
    assert process.returncode == 2 and "Traceback" not in err
    assert f"the disk that holds {small_disk}" in err and "--resume" in err
    assert not load_corpus([folder / "corpus"]).damaged
    (small_disk / "filler").unlink()
    assert outline(resume(folder)[1]) == outline(expected)


@pytest.mark.slow
@pytest.mark.long
def test_a_lane_that_is_killed_is_replaced_and_its_cases_are_run(tmp_path, whole):
    _, arguments, expected = whole
    with running(tmp_path, "--json", *arguments) as process:
        wait_until(lambda: len(jobs_in(tmp_path)) > 60)
        [lane] = psutil.Process(process.pid).children()
        lane.kill()
        summary = json.loads(process.communicate(timeout=120)[0])
    assert outline(summary) == outline(expected)
    assert process.returncode == 3 and "lane's process died" in summary["harness_faults"][0]


@pytest.mark.slow
@pytest.mark.long
def test_the_run_folder_keeps_only_a_few_of_each_failure(tmp_path, whole):
    assert whole[2]["findings"][0]["hits"] > 20
    assert len(list(whole[0].glob("run/failures/*.json"))) == 1
    planting = {"PLANT": "unrepeatable", "PYTHONPATH": ROOT / "tests/planted", "MARKS": tmp_path}
    python = interpreter(tmp_path / "python", **planting)
    plain = "--without=stacked,several_infers,feedforward"
    code, summary = campaign(
        tmp_path, *CLEAN, plain, "--cases=60", "--workers=1", "--python", python
    )
    kept = list(tmp_path.glob("run/failures/*.json"))
    assert summary["routes"]["onnx/onnxruntime"]["mismatch"] > KEPT_OF_A_KIND
    assert len(kept) == len(summary["unconfirmed"]) == KEPT_OF_A_KIND
    assert code == 1 and any("history" in json.loads(path.read_text()) for path in kept)


def test_the_list_of_cases_stops_growing_and_a_repeat_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "LARGEST_JOURNAL", 200)
    assert in_process("run", *CLEAN, *folders(tmp_path), "--cases=12").returncode == 0
    assert (tmp_path / "run/tasks.jsonl").stat().st_size < 400
    done = in_process("run", "--repeat", tmp_path / "run", *folders(tmp_path / "again"))
    assert done.returncode == 0 and "kept only its first" in done.stderr
