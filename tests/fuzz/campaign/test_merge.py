import json
import shutil

import pytest

from seqfuzz.fuzz.campaign.job import Shard
from seqfuzz.fuzz.store.corpus import load_corpus
from tests.support import SOUND_ON_ORT, campaign, folders, in_process, planted

UNSTEERED = ["--routes=onnx/onnxruntime", SOUND_ON_ORT, "--with=gru", "--steer=none", "--seed=2"]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Two jobs' folders, and the summary of one job that ran all of their cases."""
    folder = tmp_path_factory.mktemp("shards")
    arguments = [*UNSTEERED, "--cases=31", "--workers=1", "--python", planted(folder, "wrong")]
    for number in (1, 2):
        assert campaign(folder / f"jobs/{number}", *arguments, f"--shard={number}/2")[0] == 1
    return folder / "jobs", campaign(folder / "whole", *arguments)[1]


def merge(folder, *runs):
    done = in_process("merge", "--json", *folders(folder), *runs)
    return done.returncode, json.loads(done.stdout) if done.stdout else done.stderr


def test_shards_share_out_every_case_once():
    parts = [Shard(number, 8) for number in range(1, 9)]
    taken = [p.index("torch", i) for p in parts for i in range(p.share("torch", 21))]
    assert sorted(taken) == list(range(21))


def test_merged_shards_are_the_whole_run_with_each_bug_once(tmp_path, shards):
    jobs, whole = shards
    code, summary = merge(tmp_path, jobs)
    assert all(summary[key] == whole[key] for key in ("cases", "routes", "pairs", "with"))
    [finding], [expected] = summary["findings"], whole["findings"]
    assert (code, finding["id"], finding["hits"]) == (1, expected["id"], expected["hits"])
    assert (tmp_path / "run/report.html").exists()
    assert merge(tmp_path, jobs) == (code, summary)
    assert len(load_corpus([tmp_path / "corpus"]).entries) == 1
    in_process("mark", finding["id"], "open", "--corpus", tmp_path / "corpus")
    assert merge(tmp_path, jobs)[0] == 0


def test_a_missing_shard_fails_the_merge_which_still_stores_the_rest(tmp_path, shards):
    code, summary = merge(tmp_path, shards[0] / "2/run")
    assert (code, summary["harness_faults"]) == (3, ["no run folder was given for shard 1/2"])
    assert len(load_corpus([tmp_path / "corpus"]).entries) == 1


def test_runs_that_do_not_add_up_are_refused(tmp_path, shards):
    first = shards[0] / "1/run"
    code, message = merge(tmp_path, first, shutil.copytree(first, tmp_path / "copy"))
    assert code == 2 and "ran the same cases" in message
    campaign(tmp_path / "other", "--routes=onnx/onnxruntime", SOUND_ON_ORT, "--cases=1")
    code, message = merge(tmp_path, first, tmp_path / "other")
    assert code == 2 and "differ in --with" in message
    assert merge(tmp_path, tmp_path / "nowhere")[0] == 2 and not (tmp_path / "corpus").exists()


@pytest.mark.parametrize("text", ["0/8", "9/8", "3", "1/0", "a/b", "", "-1/2"])
def test_a_bad_shard_is_refused(tmp_path, text):
    done = in_process("run", *folders(tmp_path), f"--shard={text}")
    assert done.returncode == 2 and "--shard takes" in done.stderr
