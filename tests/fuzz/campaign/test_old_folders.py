"""What seqfuzz 0.1.0 (commit 3dffeb4) left on disk.

Its campaign stored a finding for the planted fault `wrong`. It went on with the fault `error`, and
was killed while that failure waited to be shrunk. The two reports are left out.
"""

import json
import shutil

import pytest

from seqfuzz.fuzz.campaign.checkpoint import read_checkpoint
from seqfuzz.fuzz.store.corpus import load_corpus
from tests.support import ROOT, folders, in_process, planted, seqfuzz

FOUND = "60e1ce67"


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(ROOT / "tests/golden/run-0.1.0", tmp_path / "old"))
    return folder


def test_its_corpus_opens_and_replays(old):
    assert FOUND in in_process("list").stdout
    assert "times 1.5" in in_process("show", FOUND).stdout
    done = in_process("replay", "--require", "--json", "--python", planted(old, "wrong"))
    assert (done.returncode, json.loads(done.stdout)["entries"][0]["bug"]) == (0, "present")


def test_its_run_folder_merges(old):
    summary = json.loads(in_process("merge", "run", "--json", *folders(old / "merged")).stdout)
    assert (summary["cases"], [found["id"] for found in summary["findings"]]) == (2, [FOUND])


def test_its_run_goes_on_with_its_finding_and_shrinks_the_failure_that_waited(old):
    [waiting] = read_checkpoint(old / "run").backlog.waiting
    flags = ["--json", "--python", planted(old, "error")]
    done = seqfuzz("run", "--resume", "run", *flags, cwd=old)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["cases"], summary["harness_faults"]) == (1, 10, [])
    assert "its seed may give other cases" in done.stderr
    verdicts = {found["verdict"]: found for found in summary["findings"]}
    assert (verdicts["mismatch"]["id"], verdicts["mismatch"]["hits"]) == (FOUND, 1)
    # With the one that waited, every error is accounted for.
    assert verdicts["error"]["hits"] == summary["routes"][waiting.route]["error"]
    assert not read_checkpoint(old / "run").backlog.waiting and not summary["unconfirmed"]
    assert [e.shrunk for e in load_corpus([old / "corpus"]).entries.values()] == [True, True]
